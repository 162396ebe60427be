"""The paper's tables and figures. Every number here is a published one.

The paper is "Iterative Decoding for Compositional Generalization in Transformers" (Ruiz, Ainslie
and Ontañón, 2021).
"""

from collections.abc import Iterator

from iterdec.core.settings import OFFICIAL, Overrides
from iterdec.experiments.experiment import (
    Curve,
    Entry,
    Experiment,
    Reading,
    Style,
    on_test,
    on_training_sample,
)

# A weak model runs on without end. These limits lie above all that a gold trace needs.
PCFG = {"model": "transformer", "test_data": OFFICIAL, "max_steps": 64, "max_length": 1024}
RELATIVE = {"model": "transformer", "positions": "relative", "max_steps": 64, "max_length": 256}
CFQ = {**RELATIVE, "data": OFFICIAL, "test_data": OFFICIAL}

PCFG_SPLITS = ("random", "productivity", "systematicity")
PCFG_SCHEMES = {"seq2seq": "direct", "iterative": "rightmost"}
PCFG_MODELS: dict[str, Overrides] = {
    "absolute": {"positions": "absolute"},
    "relative": {"positions": "relative"},
    "relative+copy": {"positions": "relative", "copy_decoder": True},
}
PUBLISHED_PCFG = {  # Train and test, for each split.
    ("seq2seq", "absolute"): ((87.2, 85.9), (90.6, 34.2), (89.5, 64.8)),
    ("seq2seq", "relative"): ((98.1, 97.4), (98.8, 65.1), (98.2, 85.7)),
    ("seq2seq", "relative+copy"): ((97.7, 97.0), (98.3, 63.9), (98.2, 85.1)),
    ("iterative", "absolute"): ((96.5, 93.2), (96.6, 45.7), (94.6, 82.9)),
    ("iterative", "relative"): ((99.8, 99.2), (100, 91.9), (99.7, 97.0)),
    ("iterative", "relative+copy"): ((99.7, 99.4), (100, 93.3), (99.8, 97.8)),
}

CARTESIAN_COLUMNS = ("train", "up-to-5x5", "6x5", "5x6", "6x6")
PUBLISHED_CARTESIAN = {
    "seq2seq": (100, 97.8, 14.3, 12.2, 1.1),
    "row-short": (100, 100, 89.2, 0, 0),
    "token-short": (100, 100, 100, 99.5, 98.7),
    "row-long": (100, 100, 100, 0, 0),
    "token-long": (100, 100, 100, 100, 100),
}

PUBLISHED_CFQ = {("seq2seq", "direct"): (99.8, 37.1), ("iterative", "clause"): (99.7, 32.5)}

PUBLISHED_COUNTS = {  # Train, test, step pairs, updates, and the two vocabularies.
    ("pcfg/random", "rightmost"): (82_662, 9_721, 426_558, 33_325, 534, 535),
    ("pcfg/productivity", "rightmost"): (81_010, 11_333, 346_222, 27_049, 534, 535),
    ("pcfg/systematicity", "rightmost"): (82_168, 10_175, 403_808, 31_458, 534, 535),
    ("cartesian", "row-short"): (200_000, 1_024, 600_036, 4_688, 26, 28),
    ("cartesian", "token-short"): (200_000, 1_024, 1_801_869, 14_077, 26, 28),
    ("cfq/mcd1", "clause"): (95_743, 11_968, 682_470, 53_318, 181, 186),
}


def _entry(
    row: tuple[str, ...],
    task: str,
    settings: Overrides,
    part: str,
    published: float | None = None,
    split: str = "",
) -> Entry:
    """The exact match on `part`, which is "train" or the name of a test set."""
    read = on_training_sample if part == "train" else on_test(part)
    benchmark = task.partition("/")[0]
    return Entry(row, f"{split} {part}".strip(), task, settings, read, benchmark, published)


def _pcfg(decoding: str, model: str) -> Overrides:
    return {**PCFG, "scheme": PCFG_SCHEMES[decoding], **PCFG_MODELS[model]}


def _pcfg_tests(splits: tuple[str, ...], decodings: tuple[str, ...], model: str) -> list[Entry]:
    return [
        _entry((split, decoding), f"pcfg/{split}", _pcfg(decoding, model), "test")
        for split in splits
        for decoding in decodings
    ]


def _counts() -> Iterator[Entry]:
    benchmarks = {"pcfg": PCFG, "cartesian": RELATIVE, "cfq": CFQ}
    for row, published in PUBLISHED_COUNTS.items():
        task, scheme = row
        shared = {**benchmarks[task.partition("/")[0]], "preset": "paper"}
        for (column, (counted, read)), figure in zip(COUNTS.items(), published, strict=True):
            settings = {**shared, "scheme": counted or scheme}
            yield Entry(row, column, task, settings, read, published=figure, style=Style(digits=0))


COUNTS: dict[str, tuple[str | None, Reading]] = {
    "train": (None, lambda record: record.counts.examples),
    "test": (None, lambda record: max(record.counts.tests.values())),
    "step pairs": (None, lambda record: record.counts.steps),
    "updates": (None, lambda record: record.definition.settings.updates or 0),
    "seq2seq vocabulary": ("direct", lambda record: record.counts.vocabulary),
    "iterative vocabulary": (None, lambda record: record.counts.vocabulary),
}
"""Each column's scheme, if it is not the row's, and its figure."""

HARD_SPLITS, BOTH = PCFG_SPLITS[1:], tuple(PCFG_SCHEMES)
ONLY_OURS = "The paper gives no numbers for this figure, so all of these are ours."

EXPERIMENTS = (
    Experiment(
        "table1",
        "Table 1: exact match on PCFG SET, in %",
        ("decoding", "model"),
        [
            _entry(row, f"pcfg/{split}", _pcfg(*row), part, figure, split)
            for row, published in PUBLISHED_PCFG.items()
            for split, figures in zip(PCFG_SPLITS, published, strict=True)
            for part, figure in zip(("train", "test"), figures, strict=True)
        ],
    ),
    Experiment(
        "table2",
        "Table 2: exact match on the Cartesian product, by digits x letters, in %",
        ("decoding",),
        [
            _entry(
                (name,),
                "cartesian",
                {**RELATIVE, "scheme": "direct" if name == "seq2seq" else name},
                part,
                figure,
            )
            for name, published in PUBLISHED_CARTESIAN.items()
            for part, figure in zip(CARTESIAN_COLUMNS, published, strict=True)
        ],
    ),
    Experiment(
        "table3",
        "Table 3: exact match on CFQ MCD1, in %",
        ("decoding",),
        [
            _entry((name,), "cfq/mcd1", {**CFQ, "scheme": scheme}, part, figure)
            for (name, scheme), published in PUBLISHED_CFQ.items()
            for part, figure in zip(("train", "test"), published, strict=True)
        ],
    ),
    Experiment(
        "table4",
        "Table 4: the size of the data under the paper preset",
        ("task", "scheme"),
        list(_counts()),
        form="counts",
        notes=[
            "Our vocabularies include 5 reserved ids, one of which is the end marker.",
            "The updates, and the number of examples to generate, are settings.",
        ],
    ),
    *(
        Experiment(
            f"table{number}",
            f"Table {number}: wrong predictions on PCFG {split}, relative positions and copying",
            ("split", "decoding"),
            _pcfg_tests((split,), BOTH, "relative+copy"),
            form="failures",
        )
        for number, split in enumerate(HARD_SPLITS, 5)
    ),
    Experiment(
        "figure4",
        "Figure 4: correct predictions on PCFG SET, absolute positions",
        ("split", "decoding"),
        _pcfg_tests(HARD_SPLITS, BOTH, "absolute"),
        form="curves",
        curves=[
            Curve("correct predictions", lambda group, _: group.correct),
            Curve("exact match, %", lambda group, _: 100 * group.correct / group.examples),
        ],
        notes=[ONLY_OURS],
    ),
    Experiment(
        "figure5",
        "Figure 5: the error of one step on PCFG SET, absolute positions",
        ("split", "decoding"),
        _pcfg_tests(HARD_SPLITS, ("iterative",), "absolute"),
        form="curves",
        curves=[
            Curve(
                "the paper's (test error)^(1/N), %",
                lambda group, steps: 100 * (1 - group.correct / group.examples) ** (1 / steps),
            ),
            Curve(
                "measured error of a step, %",
                lambda group, _: 100 * (group.examples - group.correct) / group.steps_tried,
            ),
        ],
        notes=[
            ONLY_OURS,
            "N is the number of operations. The measured error is the share of steps that are "
            "wrong, with each trace counted up to its first wrong step.",
        ],
    ),
)
