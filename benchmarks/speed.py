"""Time iterdec beside transformers and CTranslate2, and hold each ratio against its target.

    pip install ".[benchmarks]"
    python benchmarks/speed.py

Run it on an idle machine. It takes about 75 minutes the first time, and keeps the runs it trains.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from operator import ne
from pathlib import Path
from statistics import median
from typing import Any, Literal, NamedTuple, get_args

import tyro

Part = Literal["training", "decoding", "learning", "streaming", "memory", "cores", "shares"]

DECODING_TARGETS = {
    "transformer": {"transformers": 5, "CTranslate2": 1},
    "span": {"transformers": 32, "CTranslate2": 8},
}
VARIANTS = {  # The run, and what to turn off.
    "transformer": {
        "transformer": ("transformer", ""),
        "transformer without drafting": ("transformer", "drafting"),
        "transformer without kernels": ("transformer", "kernels"),
    },
    "span": {
        "span": ("span", ""),
        "span without kernels": ("span", "kernels"),
    },
}
PEER_BATCH_TOKENS = (1024, 2048, 4096, 16_384)
SPAN_UPDATES = (300, 450, 650, 900, 1400, 2000)
PEER_RATES = (1e-3, 3e-3, 1e-2)
OURS, PUBLISHED = 0.995, 0.933
ONE_VALIDATION = {"valid_every": 10**9, "valid_examples": 16}


class Row(NamedTuple):
    work: str
    figure: str
    peak_mb: int | None = None
    target: str = ""
    met: bool = True


def isolated(case: str, *arguments: object, **keywords: object) -> tuple[Any, int]:
    """A case's result and its peak memory. This process imports no torch, so as not to add any."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call, case, arguments, keywords).result()


def _call(case: str, arguments: tuple, keywords: dict) -> tuple[Any, int]:
    import speed_cases

    result = getattr(speed_cases, case)(*arguments, **keywords)
    return result, megabytes(resource.getrusage(resource.RUSAGE_SELF))


def command_peak(*arguments: object) -> int:
    """Run a command of iterdec, and return its peak memory."""
    command = [sys.executable, "-m", "iterdec", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return megabytes(usage)


def megabytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def spread(values: list[float], digits: int = 1) -> str:
    """The median and the range."""
    middle, least, most = (f"{f(values):,.{digits}f}" for f in (median, min, max))
    return f"{middle} ({least} to {most})" if len(values) > 1 else middle


def ratio(work: str, above: list[float], below: list[float], target: float | None) -> Row:
    """Each repeat gives a ratio of its own, so that a slow spell of the machine cancels."""
    ratios = [high / low for high, low in zip(above, below, strict=True)]
    met = target is None or median(ratios) >= target
    return Row(work, f"{spread(ratios, 2)} times", None, f"{target} times" if target else "", met)


def print_table(rows: Iterable[Row]) -> None:
    """Each row as it is measured. A missed target ends the program with an error."""
    print("| work | figure | peak MB | target |\n|---|---|---|---|")
    missed = []
    for row in rows:
        missed += [row.work] * (not row.met)
        peak = f"{row.peak_mb:,}" if row.peak_mb else ""
        target = row.target + ", missed" * (not row.met)
        print(f"| {row.work} | {row.figure} | {peak} | {target} |", flush=True)
    if missed:
        raise SystemExit(f"missed: {'; '.join(missed)}")


def describe_steps(own: dict[str, Any]) -> str:
    tokens = sum(length for steps in own["rounds"] for _, length in steps)
    return f"{tokens:,} tokens, {own['runaways']} runaways, {own['right']:.1%} right"


@dataclass(frozen=True)
class Benchmark:
    """Measure the speed table."""

    pcfg: str = "official"
    """official, to download the PCFG test file, or a folder that holds it."""
    runs: Path = Path("runs/speed")
    """Where to keep the trained runs."""
    only: tuple[Part, ...] = get_args(Part)
    """The parts to measure."""
    families: tuple[Literal["transformer", "span"], ...] = ("transformer", "span")
    """Those whose decoding is timed."""
    repeats: int = 3
    """Of each timing. The toolkits take turns."""
    sample: int = 1000
    """Test examples to decode."""
    transformer_updates: int = 4000
    """For the paper-size Transformer that is decoded."""

    def training(self) -> Iterator[Row]:
        peak_rate, _ = isolated("matmul_rate")
        for preset, updates, target in ("paper", 8, 1.5), ("fast", 64, None):
            turns = [
                [isolated("training_rate", peer, preset, updates) for peer in (False, True)]
                for _ in range(self.repeats)
            ]
            rates = []
            for name, found in zip(
                ("iterdec", "transformers"), zip(*turns, strict=True), strict=True
            ):
                rates.append([one["tokens"] for one, _ in found])
                share = median(one["flops"] for one, _ in found) / peak_rate
                figure = (
                    f"{spread(rates[-1], 0)} tokens/s, {share:.0%} of {peak_rate / 1e9:.0f} GFLOP/s"
                )
                yield Row(f"training, {preset} batches: {name}", figure, max(mb for _, mb in found))
            yield ratio(f"training, {preset} batches: against transformers", *rates, target)

    def decoding(self) -> Iterator[Row]:
        for family in self.families:
            yield from self._decoding(family)

    def learning(self) -> Iterator[Row]:
        """The budget is chosen on generated programs, and only then is the test file read."""
        folder = self.runs / "learning"
        shutil.rmtree(folder, ignore_errors=True)  # Times from another day would not compare.
        for updates in SPAN_UPDATES:
            run = folder / f"span-{updates}"
            seconds, peak = isolated("trained", run, updates=updates, **ONE_VALIDATION)
            if isolated("exact_match", run, "generated")[0] >= (1 + OURS) / 2:
                break
        score, _ = isolated("exact_match", run, self.pcfg)
        figure = f"{score:.2%} after {updates:,} updates, {seconds:.0f} s"
        yield Row("learning: span", figure, peak, f"{OURS:.1%}", score >= OURS)
        budget = round(10 * seconds)
        for rate in PEER_RATES:
            run = folder / f"t5-{rate}"
            settings = {"seconds": float(budget), "learning_rate": rate, **ONE_VALIDATION}
            found, peak = isolated("peer_exact_match", run, self.pcfg, PUBLISHED, **settings)
            below = found["wrong"] > (1 - PUBLISHED) * found["examples"]
            figure = f"{1 - found['wrong'] / found['scored']:.1%} of {found['scored']:,}"
            work = f"learning: transformers for {budget} s at rate {rate}"
            yield Row(work, figure, peak, f"under {PUBLISHED:.1%}", below)

    def streaming(self) -> Iterator[Row]:
        """Starting the program is timed apart and taken off. Fewer lines drown in its noise."""
        run, counts = self._run("span"), (0, 10 * self.sample, 100 * self.sample)
        seconds: dict[int, list[float]] = {count: [] for count in counts}
        peaks = {}
        for count in counts:
            isolated("write_sources", self.runs / f"{count}.txt", count)
        for count in counts * self.repeats:
            began = time.perf_counter()
            peaks[count] = command_peak(
                "predict", run, self.runs / f"{count}.txt", "--device", "cpu"
            )
            seconds[count].append(time.perf_counter() - began)
        for count in counts:
            yield Row(f"predict, {count:,} lines", f"{spread(seconds[count])} s", peaks[count])
        times = [
            (many - none) / (few - none) for none, few, many in zip(*seconds.values(), strict=True)
        ]
        memory = peaks[counts[2]] / peaks[counts[1]]
        work = "predict, 10 times the lines"
        yield Row(
            f"{work}: time", f"{spread(times)} times", None, "at most 11", median(times) <= 11
        )
        yield Row(f"{work}: memory", f"{memory:.2f} times", None, "at most 1.2", memory <= 1.2)

    def memory(self) -> Iterator[Row]:
        for model in DECODING_TARGETS:
            for work in "decoding", "training":
                _, peak = isolated("long_state", self._run(model), 4096, work == "training")
                yield Row(f"4,096 tokens, {model}: {work}", "", peak, "under 2 GB", peak < 2000)

    def cores(self) -> Iterator[Row]:
        def seconds(threads: int, part: slice = slice(None)) -> float:
            return isolated("answering", run, self.pcfg, 3000, part, threads)[0]

        def apart() -> float:
            with ThreadPoolExecutor(2) as pool:
                return max(pool.map(seconds, (1, 1), (slice(0, None, 2), slice(1, None, 2))))

        run = self._run("span")
        turns = [(seconds(1), seconds(2), apart()) for _ in range(self.repeats)]
        one, two, halves = zip(*turns, strict=True)
        yield Row("3,000 programs, on 1 core and on 2", f"{spread(one)} s, {spread(two)} s")
        yield ratio("2 cores against 1", one, two, 1.7)
        yield ratio(
            "two processes with half each, which shows what the cores allow", one, halves, None
        )

    def shares(self) -> Iterator[Row]:
        peak, _ = isolated("matmul_rate")
        training, _ = isolated("training_rate", False, "fast", 32, "span")
        decoding, _ = isolated("decoding_flops", self._run("span"), self.pcfg)
        for work, rate in ("training", training["flops"]), ("decoding", decoding):
            figure = f"{rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
            yield Row(f"{work} on PCFG, against a product of large matrices", figure)

    def _decoding(self, family: str) -> Iterator[Row]:
        """The peers replay the steps of the family's first variant, which alone has targets."""
        targets, variants = DECODING_TARGETS[family], VARIANTS[family]
        cases = {
            name: ("our_decoding", self._run(model), self.pcfg, self.sample, without)
            for name, (model, without) in variants.items()
        }
        found = {name: [isolated(*case)] for name, case in cases.items()}
        first = found[family][0][0]
        sizes = {peer: self._best_batch(peer, first) for peer in targets}
        cases |= {peer: self._replay(peer, first, sizes[peer]) for peer in targets}
        for turn in range(1, self.repeats + 1):
            for name, case in cases.items():
                if len(found.setdefault(name, [])) < turn:
                    found[name].append(isolated(*case))
        seconds = {name: [one["seconds"] for one, _ in found[name]] for name in cases}
        peaks = {name: max(mb for _, mb in found[name]) for name in cases}
        for name, (_, without) in variants.items():
            work, own, taken = f"decoding: {name}", found[name][0][0], spread(seconds[name])
            if without:
                differing = sum(map(ne, own["outputs"], first["outputs"]))
                figure = f"{taken} s, {differing} traces differ"
                yield Row(work, figure, peaks[name], "the same steps", not differing)
            else:
                yield Row(work, f"{taken} s, {describe_steps(own)}", peaks[name])
        for peer, size in sizes.items():
            figure = f"{spread(seconds[peer])} s, in batches of {size:,} tokens"
            yield Row(f"decoding: {family}'s steps by {peer}", figure, peaks[peer])
        for name, (peer, target) in product(variants, targets.items()):
            work, aim = f"decoding: {name} against {peer}", target if name == family else None
            yield ratio(work, seconds[peer], seconds[name], aim)
        # A runaway costs a peer a pass for each token, and so a worse model could look faster.
        for peer in targets if first["runaways"] else ():
            spared = [one["without_runaways"] for one, _ in found[peer]]
            work = f"decoding: {family} against {peer}, which alone is spared the runaways"
            yield ratio(work, spared, seconds[family], None)

    def _run(self, model: str) -> Path:
        run, settings = self.runs / model, {}
        if model == "transformer":
            run = self.runs / f"{model}-{self.transformer_updates}"
            settings = {"model": model, "updates": self.transformer_updates, "copy_decoder": True}
            settings |= ONE_VALIDATION
        isolated("trained", run, **settings)
        return run

    def _replay(self, peer: str, ours: dict[str, Any], size: int) -> tuple:
        return "peer_decoding", peer, ours["rounds"], ours["vocabulary"], size, self.runs / peer

    def _best_batch(self, peer: str, ours: dict[str, Any]) -> int:
        """The size of batch that the peer is fastest with, on one round."""
        trial = ours | {"rounds": ours["rounds"][4:5] or ours["rounds"]}
        return min(
            PEER_BATCH_TOKENS,
            key=lambda size: isolated(*self._replay(peer, trial, size))[0]["without_runaways"],
        )


def main() -> None:
    benchmark = tyro.cli(Benchmark)
    print(f"On {isolated('hardware')[0]}, in float32. Median and range of {benchmark.repeats}.\n")
    print_table(row for part in benchmark.only for row in getattr(benchmark, part)())


if __name__ == "__main__":
    main()
