"""How well confidence tells right answers from wrong ones, on models that make errors.

    python benchmarks/confidence.py

It reads the cells that length.py and language.py have measured.
"""

import json

from cells import ROOT, print_table

from iterdec.evaluation.confidence import THRESHOLDS

CELLS = {
    "CFQ MCD1, `parse`": ("language/cfq-mcd1-parse-0", "test"),
    "COGS `gen`, `peel`": ("language/cogs-peel-0", "gen"),
    "PCFG productivity, `direct`": ("accuracy/pcfg-productivity-direct-0", "test"),
}


def row(label: str, cell: str, test_set: str) -> list[str]:
    test = json.loads((ROOT / "results" / f"{cell}.json").read_text())["tests"][test_set]
    texts = [label, f"{test['correct'] / test['examples']:.1%}"]
    texts.append(f"{test['confidence']['auroc']:.3f}")
    for kept in test["confidence"]["thresholds"]:
        right = f", {kept['correct'] / kept['examples']:.1%}" if kept["examples"] else ""
        texts.append(f"{kept['examples'] / test['examples']:.1%}{right}")
    return texts


if __name__ == "__main__":
    headings = ["model", "exact match", "AUROC", *(f"≥ {one}" for one in THRESHOLDS)]
    print_table(headings, (row(label, *place) for label, place in CELLS.items()))
