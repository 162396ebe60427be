"""Hold the answers of ONNX files against those of their runs.

    python benchmarks/onnx_agreement.py DATA RUNS

DATA holds pcfg/ and formats/. The runs are trained into RUNS, unless they are there.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from operator import eq
from pathlib import Path
from random import Random

import tyro
from speed import Row, isolated, print_table

PATHS = Path(__file__).parents[1] / "examples" / "paths"
UNSEEN = "é§Жж龘"


def agreement(data: Path, runs: Path) -> Iterator[Row]:
    rng = Random(0)

    def with_unseen(path: Path, separator: str) -> list[str]:
        sources = [line.rpartition(separator)[0] for line in path.read_text().splitlines()]
        sources = [one.strip('"') for one in sources[1:301]]
        return sources + [one.replace(rng.choice(one), rng.choice(UNSEEN), 1) for one in sources]

    [programs] = (data / "pcfg").rglob("productivity/test.src")
    grids, dates = runs / "6x6.src", data / "formats"
    command("export", "cartesian", "--split", "6x6", "--out", grids)
    for name, run, training, sources in (
        (
            "all of PCFG productivity",
            runs / "span",
            ["pcfg/productivity"],
            programs.read_text().splitlines(),
        ),
        (
            "Cartesian, 6 by 6",
            runs / "cartesian",
            ["cartesian", "--updates", 300],
            grids.read_text().splitlines()[:300],
        ),
        (
            "paths by characters, half with an unseen one",
            runs / "paths",
            [PATHS / "traces.jsonl", "--tokens", "characters", "--updates", 300],
            with_unseen(PATHS / "long.tsv", "\t"),
        ),
        (
            "dates by a transducer, half with an unseen character",
            runs / "dates",
            [dates / "dates-300.csv"],
            with_unseen(dates / "dates-test.csv", ","),
        ),
    ):
        if not run.exists():
            command("train", *training, "--out", run)
        command("onnx", run, "--out", file := run.with_suffix(".onnx"))
        ours, theirs = (command("predict", model, lines=sources) for model in (run, file))
        same = sum(map(eq, ours, theirs))
        figure = f"{same:,} of {len(sources):,} the same; {ours.count(''):,} have no answer"
        yield Row(f"ONNX against the run: {name}", figure, None, "all", same == len(sources))


def command(*arguments: object, lines: Sequence[str] = ()) -> list[str]:
    words = [sys.executable, "-m", "iterdec", *map(str, arguments)]
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(words, input=text, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()


def main(data: Path, runs: Path, /) -> None:
    print(f"On {isolated('hardware')[0]}.\n")
    print_table(agreement(data, runs))


if __name__ == "__main__":
    tyro.cli(main)
