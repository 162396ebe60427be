"""How well confidence tells right answers from wrong ones, on two models that make errors.

    python benchmarks/confidence.py

Cells are kept as files, as in length.py, which shares the `direct` one.
"""

from pathlib import Path

import tyro
from cells import ROOT, measure, print_table

from iterdec.evaluation.confidence import THRESHOLDS

MODELS = {
    "in steps, 150 updates": ("pcfg-productivity-brief-0", ("--updates", 150)),
    "`direct`": ("pcfg-productivity-direct-0", ("--scheme", "direct")),
}


def main(pcfg: str = "official", runs: Path = Path("runs/accuracy")) -> None:
    """Measure the table of confidence, on the official test of PCFG productivity.

    Args:
        pcfg: official, to download the test file, or a folder that holds it.
        runs: Where to keep the trained runs.
    """
    rows = []
    for label, (name, flags) in MODELS.items():
        result, training = ROOT / "results" / "accuracy" / f"{name}.json", ("pcfg/productivity",)
        cell = measure(result, runs / name, training + flags, ("--data", pcfg), "official", True)
        test = cell["tests"]["test"]
        row = [label, f"{test['correct'] / test['examples']:.1%}"]
        row.append(f"{test['confidence']['auroc']:.3f}")
        for kept in test["confidence"]["thresholds"]:
            right = f", {kept['correct'] / kept['examples']:.1%}" if kept["examples"] else ""
            row.append(f"{kept['examples'] / test['examples']:.1%}{right}")
        rows.append(row)
    print_table(["model", "exact match", "AUROC", *(f"≥ {one}" for one in THRESHOLDS)], rows)


if __name__ == "__main__":
    tyro.cli(main)
