"""Time this version beside release 1 on the same weights, and hold ONNX files against their runs.

    git worktree add ../release-1 7c85ce2
    python benchmarks/beside_release.py ../release-1 DATA RUNS [NAME ...]

DATA holds pcfg/ and formats/. Release 1 trains its default models into RUNS, unless they are
there. Every timing has a fresh process, on one thread unless it says otherwise. Every seed is 0.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from operator import eq
from pathlib import Path
from random import Random
from statistics import median

import tyro
from speed import Row, isolated, print_table, ratio, spread

HERE = Path(__file__).parents[1]
TIMED = """
import json, sys, time
import iterdec
path, sources = sys.argv[1], json.load(sys.stdin)
{setup}
began = time.perf_counter()
result = {work}
print(json.dumps([time.perf_counter() - began, result]))
"""
RUN = "run = iterdec.load(path, device='cpu', threads={}); run.predict(['1'], max_length=1)"
ONNX = """
from pathlib import Path
from iterdec.shipping.answering import OnnxModel
model = OnnxModel(Path(path))
"""
UNSEEN = "é§Жж龘"


@dataclass(frozen=True)
class Comparison:
    release: Path
    data: Path
    runs: Path

    def one_sum(self) -> Iterator[Row]:
        first, second = (Random(seed).randrange(10**999, 10**1000) for seed in (0, 1))
        source, run = " ".join(f"{first}+{second}"), self._trained("addition", "addition")
        rows, answers = self._both("one sum of 1,000 digits", run, "run.predict(sources)", [source])
        yield from rows
        right = [one == [" ".join(str(first + second))] for one in answers]
        yield Row("the sum is right, then and now", f"{right[0]}, {right[1]}")

    def young(self) -> Iterator[Row]:
        run = self._trained("young", "pcfg/productivity", "--updates", 50)
        work = f"run.evaluate(data={str(self.data / 'pcfg')!r}, limit=200).tests['test'].truncated"
        rows, runaways = self._both("`eval` of 200 programs after 50 updates", run, work, [])
        yield from rows
        yield Row("of which run away, then and now", f"{runaways[0]}, {runaways[1]}")

    def cores(self) -> Iterator[Row]:
        def seconds(threads: int, sources: list[str]) -> float:
            setup = RUN.format(threads)
            return self._timed(HERE, self._span, setup, "run.predict(sources)", sources)[0]

        def apart() -> float:
            with ThreadPoolExecutor(2) as pool:
                return max(pool.map(seconds, (1, 1), (sources[::2], sources[1::2])))

        sources = self._programs[:3000]
        turns = [(seconds(1, sources), seconds(2, sources), apart()) for _ in range(5)]
        one, two, halves = zip(*turns, strict=True)
        yield Row("3,000 programs, on 1 core and on 2", f"{spread(one)} s, {spread(two)} s")
        yield ratio("2 cores against 1", one, two, 1.7)
        yield ratio(
            "two processes with half each, which shows what the cores allow", one, halves, None
        )

    def training(self) -> Iterator[Row]:
        """Both versions draw the same batches from a file, so seconds stand for tokens."""
        run = self.runs / "text"

        def seconds(version: Path, file: Path) -> float:
            flags = "--model", "span", "--updates", 100, "--valid-examples", 1, "--overwrite"
            self._command(version, "train", file, "--out", run, *flags)
            return json.loads((run / "run.json").read_text())["seconds"]

        for kind in "traces", "pairs":
            file = self.runs / f"{kind}.jsonl"
            flags = "--as", kind, "--examples", 3000, "--out", file
            self._command(HERE, "export", "pcfg/productivity", *flags)
            turns = [(seconds(self.release, file), seconds(HERE, file)) for _ in range(3)]
            yield from _rows(f"100 updates on PCFG {kind} as text", turns, 2)

    def shares(self) -> Iterator[Row]:
        peak, _ = isolated("matmul_rate")
        training, _ = isolated("training_rate", False, "fast", 32, "span")
        decoding, _ = isolated("decoding_flops", self._span, str(self.data / "pcfg"))
        for work, rate in ("training", training["flops"]), ("decoding", decoding):
            figure = f"{rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
            yield Row(f"{work} on PCFG, against a product of large matrices", figure)

    def onnx(self) -> Iterator[Row]:
        def started(version: Path, model: Path) -> float:
            began = time.perf_counter()
            self._command(version, "predict", model, lines=self._programs[:1])
            return time.perf_counter() - began

        file = self._exported(self._span)
        turns = [(started(self.release, self._span), started(HERE, file)) for _ in range(5)]
        yield from _rows("from the start to the first answer, now by ONNX", turns, 4)
        singly = "[run.predict([one]) for one in sources]"
        by_onnx = "[next(model.traces([tuple(one.split())])).answer for one in sources]"
        cases = (self.release, self._span, RUN.format(1), singly), (HERE, file, ONNX, by_onnx)
        turns = [[self._timed(*one, self._programs[:100])[0] for one in cases] for _ in range(3)]
        yield from _rows("100 programs one at a time, now by ONNX", turns, 4)

    def agreement(self) -> Iterator[Row]:
        rng = Random(0)

        def with_unseen(path: Path, separator: str) -> list[str]:
            sources = [line.rpartition(separator)[0] for line in path.read_text().splitlines()]
            sources = [one.strip('"') for one in sources[1:301]]
            return sources + [
                one.replace(rng.choice(one), rng.choice(UNSEEN), 1) for one in sources
            ]

        grids = self.runs / "6x6.src"
        self._command(HERE, "export", "cartesian", "--split", "6x6", "--out", grids)
        paths, dates = HERE / "examples" / "paths", self.data / "formats"
        brief = "--tokens", "characters", "--updates", 300
        for name, run, sources in (
            ("all of PCFG productivity", self._span, self._programs),
            (
                "Cartesian, 6 by 6",
                self._trained("cartesian", "cartesian", "--updates", 300),
                grids.read_text().splitlines()[:300],
            ),
            (
                "paths by characters, half with an unseen one",
                self._trained("paths", paths / "traces.jsonl", *brief),
                with_unseen(paths / "long.tsv", "\t"),
            ),
            (
                "dates by a transducer, half with an unseen character",
                self._trained("dates", dates / "dates-300.csv", version=HERE),
                with_unseen(dates / "dates-test.csv", ","),
            ),
        ):
            models = run, self._exported(run)
            ours, theirs = (self._command(HERE, "predict", one, lines=sources) for one in models)
            same = sum(map(eq, ours, theirs))
            figure = f"{same:,} of {len(sources):,} the same; {ours.count(''):,} have no answer"
            yield Row(f"ONNX against the run: {name}", figure, None, "all", same == len(sources))

    @cached_property
    def _programs(self) -> list[str]:
        [path] = (self.data / "pcfg").rglob("productivity/test.src")
        lines = path.read_text().splitlines()
        return Random(0).sample(lines, len(lines))

    @property
    def _span(self) -> Path:
        return self._trained("span", "pcfg/productivity")

    def _trained(self, name: str, *arguments: object, version: Path | None = None) -> Path:
        if not (run := self.runs / name).exists():
            self._command(version or self.release, "train", *arguments, "--out", run)
        return run

    def _exported(self, run: Path) -> Path:
        self._command(HERE, "onnx", run, "--out", run.with_suffix(".onnx"))
        return run.with_suffix(".onnx")

    def _both(self, name: str, run: Path, work: str, sources: list[str]) -> tuple[list[Row], list]:
        found = [
            self._timed(one, run, RUN.format(1), work, sources) for one in (self.release, HERE)
        ]
        return [*_rows(name, [[seconds for seconds, _ in found]], 10)], [one for _, one in found]

    def _timed(self, version: Path, model: Path, setup: str, work: str, sources: list[str]) -> list:
        code = TIMED.format(setup=setup, work=work)
        return json.loads(_python(version, ["-c", code, model], json.dumps(sources)))

    def _command(self, version: Path, *arguments: object, lines: list[str] | None = None) -> list:
        text = "".join(f"{line}\n" for line in lines or ())
        return _python(version, ["-m", "iterdec", *arguments], text).splitlines()


def _python(version: Path, arguments: list[object], text: str) -> str:
    environment = os.environ | {"PYTHONPATH": str(version / "src"), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, input=text, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def _rows(work: str, turns: list, target: float) -> Iterator[Row]:
    then, now = zip(*turns, strict=True)
    yield Row(work, f"{median(then):.2f} s then, {median(now):.2f} s now")
    yield ratio("against release 1", then, now, target)


def main(release: Path, data: Path, runs: Path, names: tuple[str, ...] = (), /) -> None:
    comparison = Comparison(release.absolute(), data.absolute(), runs.absolute())
    names = names or tuple(name for name in vars(Comparison) if not name.startswith("_"))
    print(f"On {isolated('hardware')[0]}. In brackets, the range of repeats.\n")
    print_table(row for name in names for row in getattr(comparison, name)())


if __name__ == "__main__":
    tyro.cli(main)
