"""Score a model on every example of a test set."""

import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, groupby

from iterdec.core.notes import current_log
from iterdec.core.steps import Example, Reformatted, Scheme, Tokens, fingerprint
from iterdec.core.terminal import progress
from iterdec.core.trace import Trace
from iterdec.evaluation.baseline import look_up_else_copy
from iterdec.evaluation.confidence import Confidence, judge_confidence
from iterdec.evaluation.diagnosis import Failure, count_right_steps, describe_failure, gold_steps
from iterdec.evaluation.mistakes import Confusion, TokenErrors, compare, typical
from iterdec.evaluation.scores import ANSWERED, Score, breakdown, by_source, is_right, row_answered
from iterdec.loop.known import KnownRows
from iterdec.loop.options import Options, Search
from iterdec.loop.predictor import Predictor
from iterdec.loop.tags import marked
from iterdec.tasks.splits import Tests

CHUNK_EXAMPLES = 4096
"""How many traces are held at once for diagnosis."""
TYPICAL_FAILURES = 12


@dataclass(frozen=True)
class Result(Score):
    """One test set's exact match, and what lies behind it."""

    did_not_halt: int
    cycle: int
    truncated: int
    seconds: float
    """Spent on prediction, without diagnosis."""
    overlap: int
    """Examples whose source is known, or was trained on as a source or as a later step's input."""
    unseen_words: int
    """Different words of the test set that training never had."""
    examples_with_unseen_words: int
    by_steps: dict[int, Score]
    """By the number of gold steps, or of steps taken where an example has no gold ones."""
    by_length: dict[int, Score]
    """By the number of tokens in the source."""
    by_case: dict[str, Score]
    """By the benchmark's own kinds of example, if it names any."""
    single_steps: Score | None
    """Each gold step, decoded from its gold input."""
    confidence: Confidence
    failures: list[Failure]
    typical_failures: list[int]
    """The numbers of a few that stand for the commonest mistakes."""
    token_errors: TokenErrors
    confusions: list[Confusion]
    known: int
    """Examples that got the training file's answer."""
    baseline: Score | None
    """For a user's rows: that of looking a source up in the training file, or else copying it."""
    any_answer: Score | None = None
    """Where a source has rows with different answers: each source once, right if any row is."""
    seen: Score | None = None
    """Of the examples that `overlap` counts. None unless there are others too."""
    unseen: Score | None = None
    """Of those others. None where `seen` is."""


@dataclass(frozen=True)
class Origin:
    """Where an evaluation's figures come from."""

    task: str
    scheme: str
    model: str
    training_data: str
    training_examples: int
    augmented_examples: int
    """Of the training examples."""
    seed: int
    updates: int
    seconds: float
    finished: bool
    hardware: str
    version: str
    checkpoint: str
    checkpoint_update: int
    test_data: str
    test_limit: int | None
    search: Search
    test_hardware: str
    ensemble: int = 1
    """How many models answer together. The updates and seconds are those of the first."""


@dataclass(frozen=True)
class Advice:
    """Why more training should help, and the command for it."""

    reasons: list[str]
    command: str


@dataclass(frozen=True)
class Evaluation:
    """Results by test set. `dataclasses.asdict` gives what `iterdec eval --json` prints."""

    tests: dict[str, Result]
    origin: Origin
    advice: Advice | None = None


@dataclass(frozen=True)
class Subject:
    """A model in the loop, and what is known of it that helps to explain its score."""

    predictor: Predictor
    scheme: Scheme | None
    """What gives gold steps."""
    vocabulary: Container[str] | None
    """None if it is not known, and then no word counts as unseen."""
    trained_on: Container[int]
    """The fingerprints of its training inputs."""
    known: KnownRows | None = None
    """The rows that answer before the model does."""
    baseline: KnownRows | None = None
    """Those that the baseline looks up, if there is to be one."""
    folds: Mapping[Tokens, Predictor] = field(default_factory=dict)
    """In a cross-validation, the model that trained without each source."""

    def predictor_for(self, source: Tokens) -> Predictor:
        return self.folds.get(source, self.predictor)

    def trace(self, sources: Iterable[Tokens], options: Options) -> Iterator[Trace]:
        if self.folds:
            return (found for one in sources for found in self.folds[one].trace([one], options))
        if self.known is None:
            return self.predictor.trace(sources, options)
        found = self.known.nbest(
            sources, lambda own: ([trace] for trace in self.predictor.trace(own, options))
        )
        return (traces[0] for traces in found)


def evaluate(
    subject: Subject, tests: Tests, options: Options, single_steps: bool = True
) -> dict[str, Result]:
    with progress(current_log(), "scoring", sum(map(len, tests.values()))) as show:
        on_done = partial(show, advance=1)
        return {
            name: _score(subject, examples, options, single_steps, on_done)
            for name, examples in tests.items()
        }


def _score(
    subject: Subject,
    examples: Sequence[Example],
    options: Options,
    single_steps: bool,
    on_done: Callable[[], object],
) -> Result:
    predictor, scheme, unit = subject.predictor, subject.scheme, subject.predictor.notation.answer
    known = subject.vocabulary
    statuses: Counter[str] = Counter()
    rights, step_counts, failures, answers, looked_up = [], [], [], [], []
    confidences: dict[bool, list[float]] = {True: [], False: []}
    seconds, steps, right_steps = 0.0, 0, 0
    for start in range(0, len(examples), CHUNK_EXAMPLES):
        chunk = examples[start : start + CHUNK_EXAMPLES]
        began = time.perf_counter()
        traces = []
        for trace in subject.trace((example.source for example in chunk), options):
            traces.append(trace if known is None else marked(trace, known).reported())
            on_done()
        seconds += time.perf_counter() - began
        chunk = [row_answered(*pair, unit) or pair[1] for pair in zip(traces, chunk, strict=True)]
        golds = [gold_steps(scheme, example) for example in chunk]
        if single_steps:
            steps += sum(map(len, golds))
            pairs = zip(traces, golds, strict=True)
            for own, run in groupby(pairs, lambda pair: subject.predictor_for(pair[0].source)):
                right_steps += count_right_steps(own, list(run), options)
        for example, trace, gold in zip(chunk, traces, golds, strict=True):
            statuses[trace.status] += 1
            rights.append(is_right(trace, example, unit))
            answers.append(trace.answer if trace.status in ANSWERED else ())
            looked_up.append(trace.known)
            step_counts.append(len(gold or trace.steps))
            if trace.status in ANSWERED:
                confidences[rights[-1]].append(trace.confidence)
            if not rights[-1]:
                number = len(rights)
                failures.append(describe_failure(number, example, trace, gold, predictor.notation))
    # A model never writes a reformatted answer's own words.
    reformatted = isinstance(predictor.feedback, Reformatted)
    texts = (one.source if reformatted else one.source + one.answer for one in examples)
    unseen = [] if known is None else [{word for word in one if word not in known} for one in texts]
    trained = [
        is_known or fingerprint(example.source) in subject.trained_on
        for example, is_known in zip(examples, looked_up, strict=True)
    ]
    apart = breakdown(zip(trained, rights, strict=True)) if len(set(trained)) > 1 else {}
    solved = {example.source for example in compress(examples, rights)}
    failures = [replace(one, listed=examples[one.number - 1].source in solved) for one in failures]
    token_errors, confusions, failures = compare(examples, answers, failures, unit)
    return Result(
        examples=len(examples),
        correct=sum(rights),
        did_not_halt=statuses["did_not_halt"],
        cycle=statuses["cycle"],
        truncated=statuses["truncated"],
        seconds=seconds,
        overlap=sum(trained),
        unseen_words=len(set().union(*unseen)),
        examples_with_unseen_words=sum(map(bool, unseen)),
        by_steps=breakdown(zip(step_counts, rights, strict=True)),
        by_length=breakdown(zip((len(one.source) for one in examples), rights, strict=True)),
        by_case=breakdown(
            (one.case, right) for one, right in zip(examples, rights, strict=True) if one.case
        ),
        single_steps=Score(steps, right_steps) if steps else None,
        confidence=judge_confidence(confidences[True], confidences[False]),
        failures=failures,
        typical_failures=[one.number for one in typical(failures)[:TYPICAL_FAILURES]],
        token_errors=token_errors,
        confusions=confusions,
        known=sum(looked_up),
        baseline=look_up_else_copy(subject.baseline, examples) if subject.baseline else None,
        any_answer=by_source(examples, rights),
        seen=apart.get(True),
        unseen=apart.get(False),
    )
