"""Write a copy of COGS on which settings can be chosen without looking at `gen`.

    python benchmarks/cogs_probe.py DATA/cogs PROBE
    iterdec train cogs --data PROBE --out runs/probe
    iterdec eval runs/probe --test-set gen

Training gains made-up names, each of which occurs once. The copy's gen.tsv is made from dev.tsv:
its sentences get those names in new roles, or a phrase on their subject.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

import tyro

from iterdec.core.steps import Example, join, spell
from iterdec.tasks.cogs import read
from iterdec.tasks.cogs.forms import MODIFIER, Entry, entries_of, is_label, label, restore

ALONE, SUBJECTS = ("Zelda", "Yusuf", "Xenia", "Wanda"), ("Quentin", "Ursula", "Tomasz", "Rhea")
PER_CASE = 300


def names_in(example: Example) -> dict[str, int]:
    """The place of each name that occurs once."""
    fillers = {filler for entry in entries_of(example.answer) for _, filler in entry.roles}
    once = (name for name in sorted(fillers) if example.source.count(name) == 1)
    return {name: example.source.index(name) for name in once}


def renamed(examples: list[Example], names: tuple[str, ...], first: bool) -> Iterator[Example]:
    """With one of `names` in place of a name that is, or is not, the sentence's first word."""
    for number, example in enumerate(examples):
        for old, place in names_in(example).items():
            if place == 0 if first else place > 0 and example.source[place - 1] != "that":
                new = {old: names[number % len(names)]}
                source, answer = example.source, example.answer
                yield Example(*(tuple(map(new.get, one, one)) for one in (source, answer)))
                break


def with_phrase_on_subject(examples: list[Example], rng: Random) -> Iterator[Example]:
    phrases = [
        example.source[entry.position + 1 : entry.position + 4]
        for example in examples
        for entry in entries_of(example.answer)
        if entry.roles and entry.roles[0][0].startswith(MODIFIER)
    ]
    for example in examples:
        if example.source[0] in ("A", "The"):
            preposition, article, noun = phrase = rng.choice(phrases)
            entries = [
                Entry(example.source[1], 1, ((MODIFIER + preposition, label(4)),)),
                Entry(noun, 4, definite=article == "the"),
                *map(_moved, entries_of(example.answer)),
            ]
            answer = restore(join([entry.tokens() for entry in entries], ()))
            yield Example((*example.source[:2], *phrase, *example.source[2:]), answer)


def _moved(entry: Entry) -> Entry:
    def place(old: int) -> int:
        return old + 3 * (old > 1)

    roles = [(r, label(place(int(one[1:]))) if is_label(one) else one) for r, one in entry.roles]
    return entry._replace(position=place(entry.position), roles=tuple(roles))


def _write(path: Path, examples: list[Example]) -> None:
    lines = (f"{spell(one.source)}\t{spell(one.answer)}\t{one.case}\n" for one in examples)
    path.write_text("".join(lines), "utf-8")


def main(cogs: Path, out: Path, /) -> None:
    train, dev = read(cogs / "train.tsv"), read(cogs / "dev.tsv")
    added = [Example((name,), (name,)) for name in ALONE]
    added += [next(renamed(train[100 * n :], (name,), True)) for n, name in enumerate(SUBJECTS)]
    cases = {
        "alone_to_subject": renamed(dev, ALONE, first=True),
        "alone_to_object": renamed(dev, ALONE, first=False),
        "subject_to_object": renamed(dev, SUBJECTS, first=False),
        "phrase_on_subject": with_phrase_on_subject(dev, Random(0)),
    }
    out.mkdir(parents=True)
    _write(out / "train.tsv", [*train, *(replace(one, case="added") for one in added)])
    _write(
        out / "gen.tsv",
        [replace(one, case=case) for case, made in cases.items() for one in [*made][:PER_CASE]],
    )
    for name in "dev.tsv", "test.tsv":
        shutil.copy(cogs / "dev.tsv", out / name)


if __name__ == "__main__":
    tyro.cli(main)
