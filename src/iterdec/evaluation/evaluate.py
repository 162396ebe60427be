"""Score a model on every example of a test set."""

import time
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from iterdec.data.splits import fingerprint
from iterdec.decoding.limits import Limits
from iterdec.decoding.loop import CHUNK_EXAMPLES, Predictor
from iterdec.evaluation.diagnosis import Failure, count_right_steps, describe_failure, gold_steps
from iterdec.evaluation.scores import Score, breakdown, is_right
from iterdec.steps import Example, Scheme


@dataclass(frozen=True)
class Result(Score):
    """One test set's exact match, and what lies behind it."""

    did_not_halt: int
    cycle: int
    truncated: int
    seconds: float
    """Spent on prediction, without diagnosis."""
    overlap: int
    """Examples whose source was also trained on."""
    unseen_words: int
    """Different words of the test set that training never had."""
    examples_with_unseen_words: int
    by_steps: dict[int, Score]
    """By the number of gold steps, or of steps taken where an example has no gold ones."""
    by_length: dict[int, Score]
    """By the number of tokens in the source."""
    single_steps: Score | None
    """Each gold step, decoded from its gold input."""
    failures: list[Failure]


@dataclass(frozen=True)
class Origin:
    """Where an evaluation's figures come from."""

    task: str
    scheme: str
    model: str
    training_data: str
    training_examples: int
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
    test_hardware: str


@dataclass(frozen=True)
class Evaluation:
    """Results by test set. `dataclasses.asdict` gives what `iterdec eval --json` prints."""

    tests: dict[str, Result]
    origin: Origin


def evaluate(
    predictor: Predictor,
    scheme: Scheme,
    examples: Sequence[Example],
    limits: Limits,
    trained_on: Container[int],
    on_done: Callable[[int], object],
) -> Result:
    """`scheme` serves diagnosis only, and `trained_on` holds the training sources' fingerprints."""
    statuses: Counter[str] = Counter()
    rights, step_counts, failures = [], [], []
    seconds, steps, right_steps = 0.0, 0, 0
    for start in range(0, len(examples), CHUNK_EXAMPLES):
        chunk = examples[start : start + CHUNK_EXAMPLES]
        began = time.perf_counter()
        traces = predictor.trace([example.source for example in chunk], limits, on_done)
        seconds += time.perf_counter() - began
        golds = [gold_steps(scheme, example) for example in chunk]
        steps += sum(map(len, golds))
        right_steps += count_right_steps(predictor, traces, golds, limits)
        for example, trace, gold in zip(chunk, traces, golds, strict=True):
            statuses[trace.status] += 1
            rights.append(is_right(trace, example))
            step_counts.append(len(gold or trace.steps))
            if not rights[-1]:
                failures.append(describe_failure(len(rights), example, trace, gold))
    unseen = [
        {word for word in example.source + example.answer if word not in predictor.vocabulary}
        for example in examples
    ]
    return Result(
        examples=len(examples),
        correct=sum(rights),
        did_not_halt=statuses["did_not_halt"],
        cycle=statuses["cycle"],
        truncated=statuses["truncated"],
        seconds=seconds,
        overlap=sum(fingerprint(example.source) in trained_on for example in examples),
        unseen_words=len(set().union(*unseen)),
        examples_with_unseen_words=sum(map(bool, unseen)),
        by_steps=breakdown(zip(step_counts, rights, strict=True)),
        by_length=breakdown(zip((len(one.source) for one in examples), rights, strict=True)),
        single_steps=Score(steps, right_steps) if steps else None,
        failures=failures,
    )
