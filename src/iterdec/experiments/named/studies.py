"""Our own experiments, on step order, on steps against depth, and on recurrent baselines."""

from iterdec.core.settings import OFFICIAL, Overrides
from iterdec.experiments.experiment import Entry, Experiment, on_test, on_training_sample

# A weak model runs on without end. These limits lie above all that a gold trace needs.
LIMITS = {"max_steps": 128, "max_length": 2048}

PCFG = "pcfg/productivity"
PCFG_TESTS = {"9 to 35 operations": "test", "50 operations": "50-operations"}
CARTESIAN_TESTS = {size: size for size in ("up-to-5x5", "6x6", "8x8")}
ORDERS = {
    ("PCFG", "rightmost"): (PCFG, "rightmost", PCFG_TESTS),
    ("PCFG", "leftmost-innermost"): (PCFG, "leftmost", PCFG_TESTS),
    ("PCFG", "random"): (PCFG, "random", PCFG_TESTS),
    ("Cartesian", "natural"): ("cartesian", "token-short", CARTESIAN_TESTS),
    ("Cartesian", "sorted"): ("cartesian/sorted", "token-short", CARTESIAN_TESTS),
}

DEPTHS = {"1 layer": 1, "2 layers": 2, "4 layers": 4}
STRIDES = {"1": "rightmost", "2": "rightmost-2", "4": "rightmost-4", "all": "direct"}
DEPTH_PARTS = {"training sample": on_training_sample, "9 to 35 operations": on_test("test")}

SCAN = {
    "model": "rnn",
    "cell": "gru",
    "scheme": "direct",
    "data": OFFICIAL,
    "test_data": OFFICIAL,
    "max_steps": 4,
    "max_length": 128,
}
LUONG = {"attention": "luong-general"}
RNN_MODELS: dict[str, Overrides] = {
    "no-attention": {"attention": "none"},
    "bahdanau": {"attention": "bahdanau"},
    "luong": LUONG,
    "luong+random-start": {**LUONG, "decoder_start": "random"},
    "luong+no-teacher-forcing": {**LUONG, "teacher_forcing": 0.0},
    "luong+beam5": {**LUONG, "beam": 5},
}
SCAN_PARTS = {"train": on_training_sample, "test": on_test("test")}

EXPERIMENTS = (
    Experiment(
        "order",
        "Step order: exact match, in %",
        ("task", "order"),
        [
            Entry(
                row,
                column,
                task,
                {**LIMITS, "scheme": scheme, "test_sets": tuple(tests.values())},
                on_test(test),
                recipe="order",
            )
            for row, (task, scheme, tests) in ORDERS.items()
            for column, test in tests.items()
        ],
    ),
    Experiment(
        "depth",
        "Steps against depth on PCFG productivity: exact match, in %",
        ("examples", "operations a step"),
        [
            Entry(
                (part, stride),
                column,
                PCFG,
                {**LIMITS, "scheme": scheme, "layers": layers},
                read,
                recipe="depth",
            )
            for part, read in DEPTH_PARTS.items()
            for stride, scheme in STRIDES.items()
            for column, layers in DEPTHS.items()
        ],
    ),
    Experiment(
        "rnn",
        "GRU encoder-decoders: exact match on SCAN, in %",
        ("model",),
        [
            Entry((name,), f"{split} {part}", f"scan/{split}", {**SCAN, **own}, read, "scan")
            for name, own in RNN_MODELS.items()
            for split in ("simple", "length")
            for part, read in SCAN_PARTS.items()
        ],
    ),
)
