"""From a plan's candidates to the one that is trained: look for steps, and then race the rest."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from statistics import fmean

from iterdec.core.errors import InputError, counted
from iterdec.core.task import DISCOVERED, Discovered
from iterdec.core.terminal import printable, progress
from iterdec.discovery import Discovery, describe
from iterdec.evaluation.scores import percent
from iterdec.models.families import family_of
from iterdec.models.redrawing import changes_any
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest, SavedChoices, Trial
from iterdec.tasks.splits import Splits
from iterdec.training.dataset import Dataset, prepare, split
from iterdec.training.finding_steps import find_steps
from iterdec.training.fit import Context, new_manifest
from iterdec.training.folds import count_folds, make_folds
from iterdec.training.plan import (
    Candidate,
    after_discovery,
    for_a_glance,
    for_a_race,
    not_augmented,
)
from iterdec.training.trials import Job, Verdict, together, try_out

MAX_WORDS = 100_000
"""For a new run. Each word adds to the time of an update, and 1.5 kB to each checkpoint."""
EXPLAINED = 0.9
"""Steps that explain this share of the pairs leave one step no chance on longer sources."""
AS_MUCH = 0.02
"""A program takes their place if it is right on all of validation, and on nearly as many pairs."""
MANY_ROWS, ROUNDS, ROUNDS_FOR_MANY = 1000, (0.15, 0.4), (0.04, 0.14)
"""The shares of its budget that a candidate has in the first round and in the second."""
LEAST_BUDGET = 100
"""With fewer updates no trial could tell anything, so the likeliest candidate is trained."""
MOST_SECONDS = 0.5
"""The share of a budget in seconds that trials may take."""
OUT_OF_REACH = 3
"""A lead in standard errors after which a candidate gets no second round."""


@dataclass
class Entrant:
    candidate: Candidate
    splits: Splits
    run: RunFolder
    context: Context
    verdict: Verdict | None = field(default=None, compare=False)

    @property
    def result(self) -> Verdict:
        """Of one that has been tried."""
        assert self.verdict is not None
        return self.verdict

    @cached_property
    def job(self) -> Job:
        task, settings = self.candidate.task, self.candidate.settings
        dataset = prepare(task, settings, self.splits, self.context.log)
        if (words := len(dataset.vocabulary.words)) > MAX_WORDS:
            raise InputError(
                f"{task.name}: {words:,} different words, over the limit of {MAX_WORDS:,}; "
                "use --tokens characters, or fewer --examples"
            )
        return dataset, replace(new_manifest(dataset, settings), folds=count_folds(task, settings))

    @cached_property
    def trials(self) -> list[Job]:
        """Its own training, unless that holds out no rows to judge it by."""
        if not self.splits.validates_on_train:
            return [self.job]
        return list(fold_jobs(*self.job, self.run, self.context))


def choose(
    candidates: Sequence[Candidate], asked: SavedChoices, run: RunFolder, context: Context
) -> Job:
    """The winner's data and manifest. Its trials stay in the run's folder, to be gone on from."""
    began, first = time.perf_counter(), candidates[0]
    if len(candidates) == 1 and not first.task.pairs:
        dataset, manifest = _enter(first, run, context).job
        return dataset, replace(manifest, origins=first.origins)
    with run.locked():
        run.write_choices(asked)
        try:
            entrants = _entrants(candidates, run, context)
            winner = _winner(entrants, run, context)
        except (KeyboardInterrupt, SystemExit):
            context.log.print("stopped while choosing how to train; continue with --resume")
            raise
        except Exception:  # There is nothing to resume.
            run.discard(run.work)
            raise
    dataset, manifest = winner.job
    if seconds := manifest.settings.seconds:  # The choice comes out of the budget.
        trial = run.trial(manifest)
        own = trial.read_manifest().seconds if trial.holds_run() else 0
        left = max(seconds - (time.perf_counter() - began), seconds / 4)
        if manifest.needs_folds and manifest.folds == 1:  # A second model takes as long again.
            left /= 2
        settings = manifest.settings.changed({"seconds": own + left})
        manifest = replace(manifest, settings=settings, seconds_asked=seconds)
    trials = [_record(one.candidate, one.verdict) for one in entrants if one.verdict]
    return dataset, replace(
        manifest, origins=winner.candidate.origins, flags=winner.candidate.flags, trials=trials
    )


def fold_jobs(
    dataset: Dataset, manifest: Manifest, run: RunFolder, context: Context
) -> Iterator[Job]:
    task, saved = dataset.task, run.folds(manifest)
    for number, (settings, splits) in enumerate(
        make_folds(task, manifest.settings, manifest.folds)
    ):
        if manifest.discovered and saved and saved[number].holds_run():
            splits = splits.traced(saved[number].read_traces(), manifest.discovered)
        elif manifest.discovered:  # Steps that were fitted on its test rows would flatter it.
            splits = find_steps(task, settings, splits, run, context.log, is_asked=True)[1]
        fold = prepare(task, settings, splits)
        yield fold, replace(manifest, settings=settings, data=fold.data, parts=None, folds=1)


def describe_choice(manifest: Manifest) -> Iterator[str]:
    if manifest.trials:
        yield f"tried {counted(len(manifest.trials), 'way')} to train, on rows that were held out:"
    for one in manifest.trials:
        score = f"{percent(one.right / one.rows):>6} of {one.rows:,}"
        loss = "" if one.loss is None else f", loss {one.loss:.2f}"
        yield f"  {score}{loss} after {counted(one.updates, 'update')}: {one.flags}"
    if manifest.flags:
        yield f"chose {manifest.flags}; these flags repeat it with no trials"


def _enter(candidate: Candidate, run: RunFolder, context: Context) -> Entrant:
    splits = split(candidate.task, candidate.settings, context.log)
    if candidate.settings.scheme == DISCOVERED and not candidate.searches:  # None were found.
        pairs = len(splits.train)
        splits = splits.traced(Discovery(pairs).traces(splits.train), Discovered(pairs, 0, 0))
    return Entrant(candidate, splits, run, context)


def _entrants(candidates: Sequence[Candidate], run: RunFolder, context: Context) -> list[Entrant]:
    """Those that can be trained and are not ruled out, the likeliest first."""
    in_one_step, entrants = [one for one in candidates if not one.searches], []
    programs = [one for one in in_one_step[1:] if family_of(one.settings).is_searched]
    in_one_step = [one for one in in_one_step if one not in programs]
    is_asked = in_one_step[0].settings.scheme == DISCOVERED
    for candidate in (one for one in candidates if one.searches):
        try:
            found, entrant = _search(candidate, run, context)
        except InputError:  # By other tokens than the likeliest, the rows may pass a limit.
            if candidate.settings.notation == in_one_step[0].settings.notation:
                raise
            continue
        if not found.found:
            continue
        for line in describe(found, candidate.settings.notation):
            context.log.print(printable(line))
        is_enough = found.explained >= EXPLAINED * found.pairs
        if is_asked:
            return [entrant]
        programs = for_a_glance(programs) if is_enough else programs
        if is_enough and not entrant.splits.validates_on_train:
            fitting = _fitting(programs, 1, run, context)
            return [one for one in fitting if _explains_as_much(one.result, found)] or [entrant]
        found, entrant = _search(for_a_race(candidate), run, context)
        entrants += [entrant] * found.found
        break
    if is_asked:
        context.log.print("found no steps in these pairs, so the model will answer in one step")
    is_decided = is_asked or (in_one_step[0].settings.updates or LEAST_BUDGET) < LEAST_BUDGET
    fitting = [] if is_decided else _fitting(programs, EXPLAINED, run, context)
    if fitting and all(fitting[0].result.rights.values()):
        return fitting
    networks = islice(_trainable(in_one_step, run, context), 1 if is_decided else None)
    return [*fitting, *networks, *entrants]


def _fitting(
    candidates: list[Candidate], least: float, run: RunFolder, context: Context
) -> list[Entrant]:
    """The likeliest, if its whole search finds a program with this share of right answers.

    A program that fits is likelier to hold on longer sources than a network, so it comes first.
    """
    if not candidates:
        return []
    try:
        with progress(context.log, "searching for a program"):
            entrant = _enter(candidates[0], run, context)
            dataset, manifest = entrant.trials[0]
            if seconds := manifest.settings.seconds:
                budget = {"seconds": seconds * MOST_SECONDS / 2}
                manifest = replace(manifest, settings=manifest.settings.changed(budget))
            [entrant.verdict] = try_out([(dataset, manifest)], 1, run, context)
    except InputError as error:
        context.log.print(printable(f"note: no program was searched for: {error}"))
        return []
    return [entrant] * (fmean(entrant.result.rights.values()) >= least)


def _explains_as_much(program: Verdict, steps: Discovery) -> bool:
    """A few validation rows can all be right by luck, but its loss tells its share of all rows."""
    return math.exp(-(program.loss or 0)) >= steps.explained / steps.pairs - AS_MUCH


def _trainable(candidates: list[Candidate], run: RunFolder, context: Context) -> Iterator[Entrant]:
    """One that passes a limit is left out, unless all do."""
    errors = []
    for candidate in candidates:
        try:
            (entrant := _enter(candidate, run, context)).job  # noqa: B018
        except InputError as error:
            errors.append(error)
        else:
            yield entrant
    if len(errors) == len(candidates):
        raise errors[0]


def _search(candidate: Candidate, run: RunFolder, context: Context) -> tuple[Discovery, Entrant]:
    task, settings = candidate.task, candidate.settings
    splits, is_asked = split(task, settings, context.log), candidate.origins["scheme"] != "pairs"
    found, splits = find_steps(task, settings, splits, run, context.log, is_asked)
    return found, Entrant(after_discovery(candidate, found), splits, run, context)


def _winner(entrants: list[Entrant], run: RunFolder, context: Context) -> Entrant:
    """Adds any further entrant to the list."""
    first = entrants[0]
    with progress(context.log, "trying ways to train"):
        if first.splits.validates_on_train and first.job[1].folds > 1:
            return _cross_validate(entrants, run, context)
        return _race(entrants, run, context)


def _race(entrants: list[Entrant], run: RunFolder, context: Context) -> Entrant:
    """All get a short trial. Then the best go on, beside the leader with no made-up pairs."""
    leader, finalists = entrants[0], entrants[:1]
    first, second = _shares(entrants)
    if len(entrants) > 1:
        leader = _round(entrants, first, run, context)
        if leader.result.is_unbeatable:
            return leader
        finalists = _finalists(entrants, leader)
    plain = _not_augmented(leader)
    entrants += plain
    finalists += plain
    return _round(finalists, second, run, context) if len(finalists) > 1 else leader


def _shares(entrants: list[Entrant]) -> tuple[float, float]:
    candidate = entrants[0].candidate
    first, second = ROUNDS if len(candidate.task.pairs) < MANY_ROWS else ROUNDS_FOR_MANY
    finalists = min(len(entrants), 2)
    most = (len(entrants) - finalists) * first + (finalists + 1) * second
    scale = min(MOST_SECONDS / most, 1) if candidate.settings.seconds else 1
    return scale * first, scale * second


def _round(running: list[Entrant], share: float, run: RunFolder, context: Context) -> Entrant:
    """The leader, once each has had this share of its budget."""
    verdicts = try_out([one.trials[0] for one in running], share, run, context)
    leader = running[0]
    for one, verdict in zip(running, verdicts, strict=True):
        one.verdict = verdict
        if verdict.beats(leader.result):
            leader = one
    return leader


def _finalists(entrants: list[Entrant], leader: Entrant) -> list[Entrant]:
    """The leader and at most one rival, the likelier first."""
    if leader is not entrants[0]:  # The likeliest may be slow to start, so it gets a second chance.
        return [entrants[0], leader]

    def gap(rival: Entrant) -> float:
        return leader.result.lead_over(rival.result)

    closest = min(entrants[1:], key=gap)
    return [leader, closest] if gap(closest) < OUT_OF_REACH else [leader]


def _cross_validate(entrants: list[Entrant], run: RunFolder, context: Context) -> Entrant:
    """The likeliest is tried on every fold, and a rival for as long as it keeps up."""
    leader = entrants[0]
    entrants[1:1] = _not_augmented(leader)
    deadline = time.perf_counter() + MOST_SECONDS * (leader.candidate.settings.seconds or math.inf)
    folds = try_out(leader.trials, 1, run, context)
    leader.verdict = together(folds)
    for rival in entrants[1:]:
        if leader.result.is_unbeatable or time.perf_counter() > deadline:
            break
        own: list[Verdict] = []
        for job in rival.trials[: len(folds)]:
            own += try_out([job], 1, run, context)
            rival.verdict = together(own)
            if not rival.result.keeps_up_with(together(folds[: len(own)])):
                break
        if len(own) == len(folds) and rival.result.beats(leader.result):
            leader, folds = rival, own
    return leader


def _not_augmented(entrant: Entrant) -> list[Entrant]:
    """Made-up pairs teach wrong answers where what is copied also decides the rest."""
    plain, settings = not_augmented(entrant.candidate), entrant.candidate.settings
    can_tell = (settings.updates or LEAST_BUDGET) >= LEAST_BUDGET
    if plain and can_tell and changes_any(entrant.job[0].steps, settings):
        return [Entrant(plain, entrant.splits, entrant.run, entrant.context)]
    return []


def _record(candidate: Candidate, verdict: Verdict) -> Trial:
    right, rows = sum(verdict.rights.values()), len(verdict.rights)
    return Trial(candidate.flags, verdict.updates, right, rows, verdict.loss)
