"""The default model and settings on the built-in tasks, held against targets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from iterdec.core.settings import OFFICIAL, Overrides
from iterdec.evaluation.confidence import THRESHOLDS
from iterdec.experiments.experiment import (
    EACH_SEED,
    MEAN,
    Entry,
    Experiment,
    Lengths,
    Style,
    Target,
    of_training,
    on_test,
    size_of,
)
from iterdec.experiments.records import Record

SEEDS, LANGUAGE_SEEDS = (0, 1, 2), (0, 1, 2, 3)
TRAINING = "longest training, s"

CARTESIAN_TESTS = ("up-to-5x5", "6x5", "5x6", "6x6")
ACCURACY = {
    ("pcfg/productivity", "rightmost"): ("test",),
    ("pcfg/systematicity", "rightmost"): ("test",),
    ("pcfg/random", "rightmost"): ("test",),
    ("cartesian", "token-short"): CARTESIAN_TESTS,
    ("cartesian", "token-long"): CARTESIAN_TESTS,
}


def accuracy(task: str, scheme: str, test: str) -> Entry:
    settings = {"scheme": scheme} | ({"test_data": OFFICIAL} if task.startswith("pcfg") else {})
    lowest, target = Style(min, 2, "seeds"), Target(least=99.5)
    row = (task, scheme, test)
    return Entry(row, "lowest seed", task, settings, on_test(test), style=lowest, target=target)


def _accuracy() -> Iterator[Entry]:
    for (task, scheme), tests in ACCURACY.items():
        for test in tests:
            score = accuracy(task, scheme, test)
            yield score.beside("examples", size_of(test))
            yield from (score, score.beside(TRAINING, of_training("seconds")))


OFFICIAL_TEST, SLOW = "official test", "1000-digits"
DIGITS = {"up-to-10-digits": 10, **{f"{n}-digits": n for n in (20, 50, 100, 1000)}}
SIDES = {"up-to-5x5": 5, **{f"{n}x{n}": n for n in range(6, 11)}}
# The official test's programs have 11.5 operations on average.
OPERATIONS = {OFFICIAL_TEST: 11.5, "50-operations": 50, "100-operations": 100}
PANELS = {
    "Addition": Lengths("digits", 10, DIGITS),
    "Cartesian product": Lengths("digits, and letters", 5, SIDES),
    "PCFG": Lengths("operations", 8, OPERATIONS),
}
LENGTH = {
    "Addition": ("addition", "column", [*DIGITS]),
    "Cartesian product": ("cartesian", "token-short", [*SIDES]),
    "PCFG": ("pcfg/productivity", "rightmost", [*OPERATIONS, "50-symbols"]),
}
LENGTH_TARGETS = {
    OFFICIAL_TEST: Target(least=99.95),
    **dict.fromkeys(("10x10", "100-operations", "50-symbols", "100-digits"), Target(least=99)),
}


def _length() -> Iterator[Entry]:
    for panel, (task, scheme, labels) in LENGTH.items():
        together = tuple(label for label in labels if label not in (OFFICIAL_TEST, SLOW))
        for label in labels:
            scoring: Overrides
            if label == OFFICIAL_TEST:
                test, scoring = "test", {"test_data": OFFICIAL}
            else:
                test, scoring = label, {"test_sets": together if label in together else (label,)}
            steps = Entry(
                (panel, label),
                "in steps",
                task,
                {"scheme": scheme, **scoring},
                on_test(test),
                style=EACH_SEED,
                target=LENGTH_TARGETS.get(label),
                seeds=1 if label == SLOW else None,
            )
            settings = {"scheme": "direct", **scoring}
            direct = replace(steps, column="direct", settings=settings, target=None, seeds=1)
            yield from (steps.beside("examples", size_of(test)), steps, direct)
            for one in steps, direct:
                yield one.beside(f"{TRAINING}, {one.column}", of_training("seconds"), 600)


# A weak model runs on without end. These limits lie above all that a gold trace needs.
LIMITS = {"max_steps": 64, "max_length": 256}
MOST_SECONDS = {"cfq": 3600, "scan": 600, "cogs": 1800}
BRIEF = {"updates": 1500, "average": None}
VARIANTS: dict[str, Overrides] = {
    "default": {},
    "not augmented": {"augment": False},
    "brief": BRIEF,
    "brief with shared layers": {**BRIEF, "share_layers": True},
}


def language(
    task: str, scheme: str, variant: str = "default", seeds: int = 1, target: Target | None = None
) -> Entry:
    settings = {"scheme": scheme, **VARIANTS[variant], **LIMITS}
    read = on_test("gen" if task == "cogs" else "test")
    row = (task, scheme, variant)
    return Entry(row, "mean", task, settings, read, style=EACH_SEED, target=target, seeds=seeds)


CFQ_ORDERS = ("clause", "any-clause", "sorted-groups", "question-order", "direct-grouped")
COGS = (
    language("cogs", "peel", seeds=3, target=Target(least=94)),
    language("cogs", "peel", "not augmented"),
    language("cogs", "direct"),
)
LANGUAGE = (
    language("cfq/mcd1", "parse", seeds=4, target=Target(least=90)),
    language("cfq/mcd1", "direct-grouped", target=Target(most=89)),  # So that steps beat it.
    *(language("cfq/mcd1", scheme, "brief") for scheme in CFQ_ORDERS),
    language("cfq/mcd1", "question-order", "brief with shared layers"),
    language("scan/length", "brackets", seeds=3, target=Target(least=99.5)),
    language("scan/length", "direct"),
    language("scan/addprim_jump", "brackets", seeds=3, target=Target(least=99)),
    language("scan/addprim_jump", "brackets", "not augmented"),
    language("scan/addprim_jump", "direct"),
    *(
        language(f"scan/{split}", scheme)
        for split in ("simple", "addprim_turn_left")
        for scheme in ("brackets", "direct")
    ),
    *COGS,
)


def _language() -> Iterator[Entry]:
    for score in LANGUAGE:
        most = MOST_SECONDS[score.row[0].partition("/")[0]]
        yield from (score, score.beside("updates", of_training("updates")))
        yield score.beside(TRAINING, of_training("seconds"), most)


FALLIBLE = {
    "CFQ MCD1, parse": (language("cfq/mcd1", "parse"), "test"),
    "COGS gen, peel": (language("cogs", "peel"), "gen"),
    "PCFG productivity, direct": (accuracy("pcfg/productivity", "direct", "test"), "test"),
}


def _auroc(test: str, record: Record) -> float | None:
    return found.auroc if (found := record.tests[test].confidence) else None


def _kept(test: str, place: int, right: bool, record: Record) -> float | None:
    """The share of examples that a threshold keeps, or the share of those that are right."""
    outcome = record.tests[test]
    if outcome.confidence is None:
        return None
    kept = outcome.confidence.thresholds[place]
    part, whole = (kept.correct, kept.examples) if right else (kept.examples, outcome.examples)
    return 100 * part / whole if whole else None


def _confidence() -> Iterator[Entry]:
    for column, (score, test) in FALLIBLE.items():
        entry = replace(score, row=("exact match",), column=column, style=MEAN, target=None)
        yield entry
        yield replace(entry, row=("AUROC",), read=partial(_auroc, test), style=Style(digits=3))
        for place, threshold in enumerate(THRESHOLDS):
            for label, right in ("kept", False), ("right", True):
                row = (f"{label} at {threshold}",)
                yield replace(entry, row=row, read=partial(_kept, test, place, right))


EXPERIMENTS = (
    Experiment(
        "accuracy",
        "Built-in benchmarks: exact match, in %",
        ("task", "scheme", "test set"),
        list(_accuracy()),
        seeds=SEEDS,
    ),
    Experiment(
        "length",
        "Far past the trained length: exact match, in %",
        ("task", "test set"),
        list(_length()),
        lengths=PANELS,
        seeds=SEEDS,
    ),
    Experiment(
        "language",
        "Language: exact match, in %",
        ("task", "scheme", "settings"),
        list(_language()),
        notes=["COGS is scored on gen. By default, COGS and add-jump are augmented."],
        seeds=LANGUAGE_SEEDS,
    ),
    Experiment(
        "cases",
        "COGS by case: exact match, in %",
        ("case",),
        [replace(one, row=("gen",), column=", ".join(one.row[1:]), target=None) for one in COGS],
        form="cases",
        seeds=SEEDS,
    ),
    Experiment(
        "confidence",
        "How well confidence tells right answers from wrong ones",
        ("figure",),
        list(_confidence()),
        notes=[
            "Kept: the share of examples whose confidence reaches the threshold, in %. Right: the "
            "share of those that are right. AUROC is over the traces that halted."
        ],
        seeds=SEEDS[:1],
    ),
)
