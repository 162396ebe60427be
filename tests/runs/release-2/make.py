"""How the runs in this folder were made, with release 2 installed, and what is noted of each.

Running it with a later release would replace them with runs that prove nothing.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from itertools import product
from pathlib import Path
from random import Random

import iterdec
from iterdec.cli import main

HERE = Path(__file__).parent
TINY = {"width": 16, "updates": 80, "learning_rate": 2e-2, "warmup": 5, "device": "cpu"}
SPAN = {"layers": 1, "feed_forward": 16, "batch_tokens": 128}
TAGS = {"tokens": "characters", "feature_column": "tags"}
LIMITS = {"max_steps": 8, "max_length": 24}
FORMS = {"N;NOM(SG)": "", "N;NOM(PL)": "ek", "N;ABL(SG;PSS(1,SG))": "imdan"}
NOUNS = ["bokal\tN;NOM(PL)", "tumi\tN;ABL(SG;PSS(1,SG))"]

RUNS = {  # The file, its settings, and sources to answer.
    "tags": ("nouns.tsv", {**TAGS, "test": "nouns-test.tsv"}, NOUNS),
    "few-rows": ("names.tsv", {}, ["Ida Voss", "Bo Lund"]),
    "ensemble": ("orders.tsv", {"ensemble": 2, **SPAN}, ["send K7 to Ode", "send Q1 to Pim"]),
    "discovered": ("logic.tsv", {"scheme": "discovered", **SPAN}, ["not ( t and not f )"]),
    "started": ("more-nouns.tsv", {"start_from": "tags", **TAGS}, NOUNS),
}


def rows():
    rng = Random(0)

    def word():
        return "".join(rng.choice("bdgklmt") + rng.choice("aiou") for _ in range(rng.randint(2, 3)))

    def formula(size):
        if size == 0:
            return rng.choice([("t", True), ("f", False)])
        if rng.random() < 0.4:
            text, value = formula(size - 1)
            return f"not {text}", not value
        (left, a), (right, b) = formula(split := rng.randrange(size)), formula(size - 1 - split)
        return f"( {left} and {right} )", a and b

    lemmas, formulas = [word() for _ in range(30)], (formula(1 + n % 4) for n in range(400))
    nouns = [(one, one + FORMS[tags], tags) for one, tags in product(lemmas, FORMS)]
    names = [(word().title(), word().title()) for _ in range(12)]
    orders = [(f"K{number}", word().title()) for number in range(60)]
    return {
        "nouns.tsv": nouns[:72],
        "nouns-test.tsv": nouns[70:80],
        "more-nouns.tsv": nouns[80:],
        "names.tsv": [(f"{first} {last}", f"{last} {first}") for first, last in names],
        "orders.tsv": [(f"send {code} to {name}", f"{name} gets {code}") for code, name in orders],
        "logic.tsv": [(text, "ft"[value]) for text, value in dict(formulas).items()],
    }


def observe(name, folder):
    """What a run answers and scores."""
    run, sources = iterdec.load(folder, device="cpu"), RUNS[name][2]
    results = list(run.results(sources, **LIMITS))
    return {
        "answers": [[one.answer, one.status, one.steps, one.unfamiliar] for one in results],
        "figures": [figure for one in results for figure in (one.score, one.reliability)],
        "tests": {
            key: [one.examples, one.correct, one.overlap]
            for key, one in run.evaluate(**LIMITS).tests.items()
        },
    }


if __name__ == "__main__":
    observed = {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for file, table in rows().items():
            lines = [("source", "target", "tags")[: len(table[0])], *table]
            Path(file).write_text("".join("\t".join(line) + "\n" for line in lines))
        for name, (file, settings, _) in RUNS.items():
            iterdec.train(file, name, **TINY, **settings)
            observed[name] = observe(name, name)
        main(["onnx", "tags", "--out", "tags.onnx"])
        # The manifests would name a folder that is gone, and they read as well with another.
        for path in Path().rglob("run.json"):
            path.write_text(path.read_text().replace(scratch, "/project"))
        shutil.copytree(".", HERE, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".lock"))
    (HERE / "observed.json").write_text(json.dumps(observed, indent=1) + "\n")
