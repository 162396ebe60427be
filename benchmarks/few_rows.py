"""How far `reliability` can be trusted after training on 5 to 20 rows.

    python benchmarks/few_rows.py RUNS

Each of thirty small text tasks is trained with the plain command, on one core with seed 0. Half
need knowledge that their rows lack. A finished run that is already in RUNS is used again.
"""

import calendar
import os
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

import tyro

import iterdec
from iterdec.files.writing import write_pairs

Draw = Callable[[Random], tuple[str, str]]
NEW_ROWS = 40
TRUSTED = 0.8


def table(text: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in text.split())


CAPITALS = table(
    "France:Paris Peru:Lima Kenya:Nairobi Japan:Tokyo Chile:Santiago Egypt:Cairo "
    "Norway:Oslo Cuba:Havana Ghana:Accra Nepal:Kathmandu Spain:Madrid Italy:Rome Iran:Tehran "
    "Mali:Bamako Fiji:Suva Oman:Muscat Togo:Lome Laos:Vientiane Iraq:Baghdad Malta:Valletta"
)
STATES = table(
    "Texas:TX Ohio:OH Maine:ME Iowa:IA Utah:UT Idaho:ID Nevada:NV Alaska:AK Kansas:KS "
    "Oregon:OR Hawaii:HI Georgia:GA Florida:FL Montana:MT Vermont:VT Arizona:AZ"
)
VERBS = table(
    "go:went eat:ate see:saw run:ran walk:walked jump:jumped sing:sang talk:talked "
    "buy:bought cook:cooked swim:swam play:played take:took work:worked sit:sat call:called "
    "give:gave help:helped sleep:slept look:looked drink:drank wait:waited"
)
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Task(NamedTuple):
    name: str
    rows: int
    needs_knowledge: bool
    draw: Draw

    def pairs(self) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """Its training rows, and new ones with other sources."""
        rng, found = Random(self.name), {}
        while len(found) < self.rows + NEW_ROWS:
            source, answer = self.draw(rng)
            found[source] = answer
        rows = list(found.items())
        return rows[: self.rows], rows[self.rows :]


def word(rng: Random) -> str:
    syllables = (rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") for _ in range(4))
    return "".join(syllables)[: rng.randint(3, 8)]


def name(rng: Random) -> str:
    return word(rng).title()


def digits(count: int) -> Callable[[Random], str]:
    return lambda rng: str(rng.randrange(10 ** (count - 1), 10**count))


def between(low: int, high: int) -> Callable[[Random], int]:
    return lambda rng: rng.randint(low, high)


def day(rng: Random) -> date:
    return date(1990, 1, 1) + timedelta(rng.randrange(13_000))


def one_of(items: dict[str, str]) -> Callable[[Random], str]:
    return lambda rng: rng.choice(list(items))


def roman(number: int) -> str:
    text = ""
    signs = "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"
    for value, sign in zip((100, 90, 50, 40, 10, 9, 5, 4, 1), signs, strict=True):
        count, number = divmod(number, value)
        text += sign * count
    return text


def made(rule: Callable[..., tuple[str, str]], *parts: Callable[[Random], object]) -> Draw:
    return lambda rng: rule(*(part(rng) for part in parts))


D2, D3, D4 = digits(2), digits(3), digits(4)
FROM_ROWS = {
    "surname first": (5, made(lambda a, b: (f"{a} {b}", f"{b}, {a}"), name, name)),
    "surname and initial": (8, made(lambda a, b: (f"{a} {b}", f"{b}, {a[0]}."), name, name)),
    "mail address": (10, made(lambda a, b: (f"{a} {b}", f"{a}.{b}@x.org".lower()), name, name)),
    "mail domain": (6, made(lambda a, b: (f"{a}@{b}.com", f"{b}.com"), word, word)),
    "phone": (5, made(lambda a, b, c: (a + b + c, f"({a}) {b}-{c}"), D3, D3, D4)),
    "area code": (7, made(lambda a, b, c: (f"+1 {a}-{b}-{c}", a), D3, D3, D4)),
    "date order": (12, made(lambda d: (f"{d:%d/%m/%Y}", f"{d:%Y-%m-%d}"), day)),
    "year": (6, made(lambda d: (f"{d:%m/%d/%Y}", f"{d:%Y}"), day)),
    "upper case": (10, made(lambda a, b: (f"{a} {b}", f"{a} {b}".upper()), word, word)),
    "slug": (14, made(lambda a, b: (f"{a} {b}", f"{a}-{b}".lower()), name, word)),
    "camel case": (20, made(lambda a, b: (f"{a}_{b}", a + b.title()), word, word)),
    "extension": (8, made(lambda a, b: (f"/{a}/{b}.txt", f"{b}.md"), word, word)),
    "price": (15, made(lambda a, b, c: (f"${a},{b}.{c}", f"{a}{b}.{c}"), D2, D3, D2)),
    "masked card": (9, made(lambda a, b: (f"{a} {b}", f"**** {b}"), D4, D4)),
    "bracketed": (18, made(lambda a, b, c: (f"{a} ({b}) {c}", b), word, name, D3)),
}
FROM_KNOWLEDGE = {
    "weekday": (20, made(lambda d: (f"{d}", calendar.day_name[d.weekday()]), day)),
    "month name": (8, made(lambda d: (f"{d}", f"{calendar.month_name[d.month]} {d.year}"), day)),
    "month number": (
        10,
        made(lambda d: (f"{d.day} {calendar.month_abbr[d.month]}", f"{d:%m-%d}"), day),
    ),
    "next day": (15, made(lambda d: (f"{d}", f"{d + timedelta(1)}"), day)),
    "rounding": (
        12,
        made(lambda a, b: (f"{a}.{b}", str(a + (b >= 5))), between(10, 99), between(1, 9)),
    ),
    "sum": (20, made(lambda a, b: (f"{a}+{b}", str(a + b)), between(10, 99), between(10, 99))),
    "double": (10, made(lambda a: (str(a), str(2 * a)), between(10, 499))),
    "roman": (18, made(lambda a: (str(a), roman(a)), between(1, 199))),
    "hexadecimal": (14, made(lambda a: (str(a), f"0x{a:x}"), between(16, 255))),
    "clock": (
        9,
        made(lambda h, m: (f"{h}:{m} pm", f"{h + 12}:{m}"), between(1, 11), between(10, 59)),
    ),
    "capital": (7, made(lambda a, b: (f"{a}, {b}", f"{a}, {CAPITALS[b]}"), name, one_of(CAPITALS))),
    "state": (12, made(lambda a, b: (f"{a}, {b}", f"{a} {STATES[b]}"), name, one_of(STATES))),
    "past tense": (
        16,
        made(lambda a, b: (f"{a} will {b}", f"{a} {VERBS[b]}"), name, one_of(VERBS)),
    ),
    "number word": (5, made(lambda a, b: (f"{NUMBERS[a]} {b}", f"{a} {b}"), between(0, 9), word)),
    "length": (6, made(lambda a: (a, f"{a}:{len(a)}"), word)),
}
TASKS = [
    Task(title, rows, tasks is FROM_KNOWLEDGE, draw)
    for tasks in (FROM_ROWS, FROM_KNOWLEDGE)
    for title, (rows, draw) in tasks.items()
]


def seconds_to_train(task: Task, run: Path) -> float:
    if not (timing := run.with_suffix(".seconds")).exists():
        write_pairs(file := run.with_suffix(".csv"), task.pairs()[0])
        command = [sys.executable, "-m", "iterdec", "train", file, "--out", run, "--overwrite"]
        began, one_core = time.perf_counter(), {**os.environ, "LOKY_MAX_CPU_COUNT": "1"}
        subprocess.run([*command, "--quiet"], check=True, env=one_core)
        timing.write_text(f"{time.perf_counter() - began}")
    return float(timing.read_text())


def main(runs: Path, /) -> None:
    runs.mkdir(parents=True, exist_ok=True)
    print(f"| task | rows | needs knowledge | right of {NEW_ROWS} | trusted | and right | s |")
    print("|---|---|---|---|---|---|---|")
    counts = []
    for task in TASKS:
        seconds = seconds_to_train(task, run := runs / task.name.replace(" ", "-"))
        sources, answers = zip(*task.pairs()[1], strict=True)
        found = zip(iterdec.load(run).results(list(sources)), answers, strict=True)
        marks = [(one.answer == gold, one.reliability >= TRUSTED) for one, gold in found]
        counts.append([*map(sum, zip(*marks, strict=True)), sum(map(all, marks))])
        cells = task.name, task.rows, "yes" * task.needs_knowledge, *counts[-1], round(seconds)
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    right, trusted, both = map(sum, zip(*counts, strict=True))
    print(
        f"\nOf the {trusted} answers with a reliability of {TRUSTED} or more, {both / trusted:.1%} "
        f"are right. They are {both / right:.1%} of all {right} right answers."
    )


if __name__ == "__main__":
    tyro.cli(main)
