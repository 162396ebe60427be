"""The notes under a table, which say what its figures are and where they come from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from boltons.iterutils import bucketize, unique

from iterdec.core.terminal import span
from iterdec.experiments.budgets import BUDGETS
from iterdec.experiments.definition import Definition
from iterdec.experiments.experiment import on_training_sample
from iterdec.experiments.plan import Plan
from iterdec.experiments.records import Record, Records
from iterdec.experiments.spreads import measured, missed_targets
from iterdec.models.families import uses
from iterdec.training.presets import PRESETS

CAPPED = "†"


def notes(plan: Plan, records: Records) -> Iterator[str]:
    experiment, seeds = plan.experiment, len(plan.seeds)
    if experiment.form == "failures":
        yield f"Budget {plan.budget}. The shortest examples that the first measured seed got wrong."
    elif any(entry.style.beside == "seeds" for entry in experiment.entries):
        yield f"Budget {plan.budget}. In parentheses: each seed, from 0, where there are several."
    elif seeds == 1:
        yield f"Budget {plan.budget}. One seed, so no spread is given."
    else:
        others = "; other rows have one" * any(len(own) == 1 for _, own in plan.entries)
        yield f"Budget {plan.budget}. Mean ± sample standard deviation over {seeds} seeds{others}."
    if recipe := ", ".join(_recipe(plan)):
        yield f"The recipe differs from the paper's: {recipe}."
    if capped := "; ".join(_capped(plan, records)):
        yield f"{CAPPED} Stopped by its time limit, and not by validation: {capped}."
    if any(entry.published is not None for entry in experiment.entries):
        yield f"In parentheses: the published figure ({experiment.published_by})."
    yield from experiment.notes
    yield from (f"Missed its target: {miss}." for miss in missed_targets(plan, records))
    yield from other_settings(records)

    definitions = plan.definitions()
    groups = bucketize(definitions, lambda one: (_plain(one.task), *data_of_cell(one)))
    for (task, train, test), members in groups.items():
        found = [records[one] for one in members if one in records]
        yield f"Task {task}: {train} training data, {test} test data{_sizes(found)}."

    found = [records[one] for one in definitions if one in records]
    samples = [record.train.examples for record in found if record.train]
    if samples and any(entry.read is on_training_sample for entry in experiment.entries):
        yield (
            "Accuracy on training data is that of whole answers, on a fixed sample of "
            f"{span(samples)} examples."
        )
    if found:
        hardware = sorted({record.training.hardware for record in found if record.training})
        versions = ", ".join(sorted({record.version for record in found}))
        yield f"Measured by iterdec {versions}{' on ' * bool(hardware)}{'; '.join(hardware)}."


def other_settings(records: Records) -> Iterator[str]:
    tasks: dict[str, dict[str, None]] = defaultdict(dict)
    for today, record in records.items():
        for name, (then, now) in record.definition.changes(today).items():
            if uses(today.settings.model, name):
                change = f"{name} was {then}, and is now {now}"
                tasks[change][f"{_plain(today.task)} ({today.settings.scheme})"] = None
    for change, names in tasks.items():
        yield f"From other settings than today's, where {change}: {', '.join(names)}."


def _recipe(plan: Plan) -> Iterator[str]:
    """How the cells train unlike the paper, read from them since an entry may set its own."""
    base = BUDGETS[plan.budget].base
    if base.get("preset") != "paper":
        return
    cells = [one.settings for one in plan.definitions()]
    for name in unique([*base, *PRESETS["paper"]]):
        if name in ("preset", "model", "updates"):  # The table and its other notes give these.
            continue
        papers = PRESETS["paper"].get(name)
        ours = unique(getattr(one, name) for one in cells if uses(one.model, name))
        if any(value != papers for value in ours):
            yield f"{name} {' or '.join(map(_shown, ours))} (the paper's: {_shown(papers)})"


def _shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def _capped(plan: Plan, records: Records) -> Iterator[str]:
    """Each such cell, by the labels that all its places in the table share."""
    places = defaultdict(list)
    for entry, cells in plan.entries:
        for record in measured(cells, records):
            if record.is_capped:
                seed = [f"seed {record.definition.settings.seed}"] * (len(cells) > 1)
                labels = [*entry.row, entry.column, _plain(record.definition.task), *seed]
                places[record.definition].append(labels)
    for first, *others in places.values():
        yield ", ".join(label for label in unique(first) if all(label in one for one in others))


def data_of_cell(definition: Definition) -> tuple[str, str]:
    """What a cell trains on, and what it is tested on."""
    settings = definition.settings
    file = definition.test_file or settings.test or "held-out"
    return settings.data or "own", definition.scoring.test_data or _plain(file)


def _sizes(found: Sequence[Record]) -> str:
    if not (trainings := [record.training for record in found if record.training]):
        return ""
    scored = span(outcome.examples for record in found for outcome in record.tests.values())
    whole = span(size for record in found for size in record.counts.tests.values())
    tested = f"all {whole}" if scored == whole else f"a fixed sample of {scored} of the {whole}"
    if any(seen := [outcome.overlap for record in found for outcome in record.tests.values()]):
        tested += f" ({span(seen)} with a source that training has too)"
    added = [record.counts.augmented or 0 for record in found]
    augmented = f" ({span(added)} of them augmented)" if any(added) else ""
    return (
        f"; {span(one.updates for one in trainings)} updates on "
        f"{span(record.counts.examples for record in found)} examples{augmented}, in "
        f"{span(round(one.seconds) for one in trainings)} s; scored on {tested} in a test set"
    )


def _plain(name: str) -> str:
    """A file's name without its hash."""
    return name.rpartition("@")[0] or name
