"""Going on from a run, `reliability` and `unfamiliar`, against their targets.

    python benchmarks/everyday.py DATA RUNS [NAME ...]

DATA holds inflection/, g2p/ and formats/. RUNS is where models are trained; a finished one that
is already there is used again, except where it is timed. Every seed is 0.
"""

import csv
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from random import Random
from statistics import fmean

import tyro
from boltons.iterutils import bucketize

import iterdec
from iterdec.evaluation.confidence import auroc
from iterdec.files.writing import write_pairs

Row = tuple[str, float, float | None, float | None]
"""A figure's name and value, and the least and the most that it may be."""
Pairs = list[tuple[str, str]]


def read(path: Path) -> list[list[str]]:
    lines = path.read_text("utf-8").splitlines()
    return [*csv.reader(lines[1:])] if path.suffix == ".csv" else [one.split("\t") for one in lines]


def trained(task: object, out: Path, **settings: object) -> "iterdec.Run":
    if (out / "trust.json").exists():
        return iterdec.load(out)
    return iterdec.train(task, out, overwrite=True, quiet=True, **settings)


def exact_match(run: "iterdec.Run", pairs: Sequence[Sequence[str]]) -> float:
    return 100 * run.evaluate(list(pairs)).tests["test"].exact_match


def days(form: str, count: int) -> Pairs:
    drawn = (date(1950, 1, 1) + timedelta(day) for day in Random(form).sample(range(29_000), count))
    return [(form.format(day), day.isoformat()) for day in drawn]


def seconds_to_train(*arguments: object) -> float:
    began, flags = time.perf_counter(), [*map(str, arguments), "--overwrite", "--quiet"]
    subprocess.run([sys.executable, "-m", "iterdec", "train", *flags], check=True)
    return time.perf_counter() - began


def going_on(data: Path, runs: Path) -> Iterator[Row]:
    first = seconds_to_train(data / "formats/dates-300.csv", "--out", runs / "dates")
    old = read(data / "formats/dates-test.csv")
    before = exact_match(iterdec.load(runs / "dates"), old)
    yield "dates from 300 rows, seconds", first, None, None
    yield "its exact match", before, None, None
    for form in "{0.year}年{0.month}月{0.day}日", "{0:%d}|{0:%m}|{0:%Y}":
        new, path = days(form, 330), runs / "new.csv"
        write_pairs(path, new[:30])
        seconds = seconds_to_train(path, "--start-from", runs / "dates", "--out", runs / "on")
        run = iterdec.load(runs / "on")
        yield (
            f"going on with 30 rows like `{new[0][0]}`, share of the time",
            seconds / first,
            None,
            0.25,
        )
        yield "exact match on 300 more of those", exact_match(run, new[30:]), 95, None
        yield "points lost on the old formats", before - exact_match(run, old), None, 1


def calibration_error(chances: Sequence[float], rights: Sequence[bool]) -> float:
    """Over ten bins of equal width."""
    bins = bucketize(zip(chances, rights, strict=True), lambda pair: min(int(10 * pair[0]), 9))
    return sum(abs(sum(p - right for p, right in one)) for one in bins.values()) / len(chances)


def calibrated(name: str, run: "iterdec.Run", pairs: Pairs) -> Iterator[Row]:
    results = list(run.results(source for source, _ in pairs))
    rights = [one.answer == answer for one, (_, answer) in zip(results, pairs, strict=True)]
    yield f"{name}, exact match", 100 * fmean(rights), None, None
    areas = []
    for figure, most in ("confidence", None), ("reliability", 0.07):
        chances = [getattr(one, figure) for one in results]
        sides = bucketize(zip(rights, chances, strict=True), lambda p: p[0], lambda p: p[1])
        areas.append(auroc(sides[True], sides[False]))
        yield f"calibration error of `{figure}`", calibration_error(chances, rights), None, most
    rng = Random(0)
    draws = ([rng.random() < chance for chance in chances] for _ in range(200))
    noise = fmean(calibration_error(chances, drawn) for drawn in draws)
    yield f"what exact chances would show on {len(pairs):,} examples", noise, None, None
    yield "AUROC of `reliability`", areas[1], areas[0], None


def inflection(data: Path, runs: Path, language: str) -> tuple["iterdec.Run", Pairs]:
    parts = "train-medium", "dev", "uncovered-test"
    train, valid, test = (data / "inflection" / f"{language}-{part}" for part in parts)
    run = trained(train, runs / language, feature_column=3, valid=valid, test=test)
    return run, [(f"{lemma}\t{tags}", form) for lemma, form, tags in read(test)]


def g2p(data: Path, runs: Path, language: str) -> tuple["iterdec.Run", Pairs]:
    parts = "train", "dev", "test"
    train, valid, test = (data / "g2p" / f"{language}_{part}.tsv" for part in parts)
    return trained(train, runs / language, valid=valid, test=test), [*map(tuple, read(test))]


def sort_one(row: list[str]) -> list[str]:
    at = row.index("|") if "|" in row else 0
    done, rest = row[:at], [token for token in row[at:] if token != "|"]
    if not rest:
        return [*done, iterdec.END]
    least = rest.pop(rest.index(min(rest)))
    return [*done, least, "|", *rest]


def reliability(data: Path, runs: Path) -> Iterator[Row]:
    yield from calibrated("Navajo", *inflection(data, runs, "navajo"))
    yield from calibrated("Finnish", *inflection(data, runs, "finnish"))
    yield from calibrated("Khmer G2P", *g2p(data, runs, "khm"))


def sorting(data: Path, runs: Path) -> Iterator[Row]:
    task = iterdec.make_task(lambda rng: rng.choices("0123456789", k=rng.randint(1, 10)), sort_one)
    run, rng = trained(task, runs / "sort"), Random(0)
    sources = [rng.choices("0123456789", k=40) for _ in range(200)]
    results = zip(run.results(map(" ".join, sources)), sources, strict=True)
    right = [one for one, source in results if one.answer.split() == sorted(source)]
    yield "sorting 40 digits after training on 10, exact match", len(right) / 2, None, None
    for figure, least in ("confidence", None), ("reliability", 50):
        share = 100 * fmean(getattr(one, figure) >= 0.9 for one in right)
        yield f"right answers with `{figure}` of 0.9 or more, %", share, least, None


def flagged(
    name: str, run: "iterdec.Run", usual: Sequence[str], **other: list[str]
) -> Iterator[Row]:
    def share(sources: Sequence[str]) -> float:
        return 100 * fmean(one.unfamiliar for one in run.results(sources))

    yield f"{name}: test sources flagged, %", share(usual), None, 5
    for sources in other.values():
        yield f"those like `{sources[0].split(chr(9))[0]}`, %", share(sources), 90, None


def unfamiliar(data: Path, runs: Path) -> Iterator[Row]:
    run = trained(data / "formats/dates-300.csv", runs / "dates")
    usual = [source for source, _ in read(data / "formats/dates-test.csv")]
    forms = {"iso": "{:%Y-%m-%d}", "slashes": "{:%Y/%m/%d}", "time": "{:%d.%m.%Y %H:%M}"}
    other = {name: [source for source, _ in days(form, 100)] for name, form in forms.items()}
    yield from flagged("dates", run, usual, **other)

    run, pairs = inflection(data, runs, "finnish")
    usual = [source for source, _ in pairs]
    navajo = [f"{lemma}\t{tags}" for lemma, _, tags in read(data / "inflection/navajo-dev")]
    yield from flagged("Finnish", run, usual, capitals=[*map(str.upper, usual)], navajo=navajo)

    run, pairs = g2p(data, runs, "khm")
    greek = [source for source, _ in read(data / "g2p/gre_test.tsv")]
    yield from flagged("Khmer G2P", run, [source for source, _ in pairs], greek=greek)


CHECKS: dict[str, Callable[[Path, Path], Iterator[Row]]] = {
    "going-on": going_on,
    "reliability": reliability,
    "sorting": sorting,
    "unfamiliar": unfamiliar,
}


def main(data: Path, runs: Path, names: tuple[str, ...] = (), /) -> None:
    runs.mkdir(parents=True, exist_ok=True)
    print("| figure | measured | target |\n|---|---|---|")
    missed = 0
    for check in names or CHECKS:
        for name, value, least, most in CHECKS[check](data, runs):
            fails = (least is not None and value < least) or (most is not None and value > most)
            bounds = ("at least", least), ("at most", most)
            target = "".join(f"{words} {bound:.3g}" for words, bound in bounds if bound is not None)
            text = name.replace("|", "\\|")
            print(f"| {text} | {value:.3g} | {target}{', **missed**' * fails} |", flush=True)
            missed += fails
    sys.exit(f"{missed} targets were missed" if missed else 0)


if __name__ == "__main__":
    tyro.cli(main)
