"""How the runs in this folder were made, with release 1 installed, and what is noted of each.

Running it with a later release would replace them with runs that prove nothing.
"""

import json
import shutil
import tempfile
from pathlib import Path

import iterdec

HERE = Path(__file__).parent
TINY = {"width": 16, "layers": 1, "batch_tokens": 128, "updates": 80, "learning_rate": 1e-2}
TINY |= {"valid_examples": 4, "warmup": 5, "device": "cpu", "quiet": True}
LIMITS = {"max_steps": 6, "max_length": 24}
NARROW = {"feed_forward": 16}

RUNS = {  # The task, its settings, and sources to answer.
    "transformer": (
        "cartesian",
        {"model": "transformer", "copy_decoder": True, "dropout": 0.1, "examples": 60, **NARROW},
        ["1 2 [SEP] a", "7 [SEP] c z"],
    ),
    "rnn": (
        "addition",
        {"model": "rnn", "cell": "lstm", "optimiser": "adam", "examples": 60},
        ["1 2 + 7", "3 + 4"],
    ),
    "characters": (str(HERE / "words.csv"), {"tokens": "characters", **NARROW}, ["abé", "dxa"]),
    "python": (f"{HERE}/task.py:task", {"examples": 60, **NARROW}, ["a b c |", "f z |"]),
    "cogs": ("cogs", {"data": str(HERE / "cogs-data"), **NARROW}, ["Bo ran .", "The elk dozed ."]),
    "cfq": ("cfq/mcd1", {"data": str(HERE / "cfq-data"), **NARROW}, ["Did M0 edit M1 , and M2"]),
}


def observe(name, folder):
    """What a run answers and scores."""
    task, settings, sources = RUNS[name]
    data = {key: settings[key] for key in settings if key == "data"}
    run = iterdec.load(folder, task=task if name == "python" else None, device="cpu")
    traces = [run.trace(source, **LIMITS) for source in sources]
    tests = run.evaluate(limit=8, **data, **LIMITS).tests
    return {
        "answers": run.predict(sources, **LIMITS),
        "outputs": [[" ".join(step.output) for step in one.steps] for one in traces],
        "scores": [one.score for one in traces],
        "tests": {
            key: [
                one.examples,
                one.correct,
                one.overlap,
                one.single_steps and one.single_steps.correct,
            ]
            for key, one in tests.items()
        },
    }


def resumed(name, folder):
    """How a run goes on when its budget grows."""
    task, settings, _ = RUNS[name]
    data = {key: settings[key] for key in settings if key == "data"}
    iterdec.train(task, folder, resume=True, updates=82, quiet=True, **data)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    return [last["update"], last["train_loss"], last["valid_loss"]]


if __name__ == "__main__":
    observed = {}
    for name, (task, settings, _) in RUNS.items():
        iterdec.train(task, HERE / name, overwrite=True, **TINY, **settings)
        (HERE / name / ".lock").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(HERE / name, Path(scratch, name))
            observed[name] = observe(name, copy) | {"resumed": resumed(name, copy)}
    (HERE / "observed.json").write_text(json.dumps(observed, indent=1, ensure_ascii=False) + "\n")
