"""Write a copy of COGS on which settings can be chosen without looking at `gen`.

    python benchmarks/cogs_probe.py DATA/cogs PROBE
    iterdec train cogs --data PROBE --out runs/probe
    iterdec eval runs/probe --test-set gen

Training gains made-up names, each of which occurs once. The copy's gen.tsv is made from dev.tsv:
its sentences get those names in new roles, a phrase on their subject, or deeper nesting.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

import tyro

from iterdec.core.steps import Example, Tokens, join, spell
from iterdec.tasks.cogs import read
from iterdec.tasks.cogs.forms import MODIFIER, Entry, entries_of, is_label, label, restore

ALONE, SUBJECTS = ("Zelda", "Yusuf", "Xenia", "Wanda"), ("Quentin", "Ursula", "Tomasz", "Rhea")
ARTICLES, DEPTHS, PER_CASE = ("A", "The"), (3, 10), 300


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


def with_name_as_theme(examples: list[Example]) -> Iterator[Example]:
    """In place of what is given to someone, which in training is never a name."""
    for number, example in enumerate(examples):
        entries, name = entries_of(example.answer), ALONE[number % len(ALONE)]
        verb = _verb(entries)
        roles = dict(verb.roles)
        if {"theme", "recipient"} <= roles.keys() and (at := int(roles["theme"][1:])) > 1:
            nouns = [one for one in entries if one.position == at]
            if len(nouns) == 1:  # It has no phrase.
                named = verb._replace(roles=tuple((roles | {"theme": name}).items()))
                rest = [named, *(one for one in entries if one not in (verb, *nouns))]
                source = (*example.source[: at - 1], name, *example.source[at + 1 :])
                yield _example(source, [_moved(one, at, -1) for one in rest])


def with_phrases(examples: list[Example], on_subject: bool) -> Iterator[Example]:
    """With one phrase on the subject, or a chain of them on the last word."""
    rng = Random(0)
    phrases = [
        example.source[entry.position + 1 : entry.position + 4]
        for example in examples
        for entry in entries_of(example.answer)
        if entry.roles and entry.roles[0][0].startswith(MODIFIER)
    ]
    phrases = [one for one in phrases if one[-1].islower()]  # The answers spell "TV" as "tv".
    for example in examples:
        if on_subject and example.source[0] in ARTICLES:
            yield _with_phrase(example, 1, rng.choice(phrases))
        elif not on_subject and example.source[-3] in ("a", "the"):
            for phrase in rng.choices(phrases, k=rng.randint(*DEPTHS)):
                example = _with_phrase(example, len(example.source) - 2, phrase)
            yield example


def with_clauses(examples: list[Example]) -> Iterator[Example]:
    """Inside a chain of clauses such as "Emma said that"."""
    rng = Random(0)
    heads = [one for one in examples if one.source[2] == "that"]
    for example in examples:
        for head in rng.choices(heads, k=rng.randint(*DEPTHS)):
            first, *rest = example.source
            entries = [_moved(entry, 0) for entry in entries_of(example.answer)]
            inner = ("ccomp", label(_verb(entries).position))
            outer = _verb(entries_of(head.answer))._replace(
                roles=(("agent", head.source[0]), inner)
            )
            source = (*head.source[:3], first.lower() if first in ARTICLES else first, *rest)
            example = _example(source, [outer, *entries])
        yield example


def _with_phrase(example: Example, at: int, phrase: Tokens) -> Example:
    (preposition, article, noun), words = phrase, example.source
    entries = [
        Entry(words[at], at, ((MODIFIER + preposition, label(at + 3)),)),
        Entry(noun, at + 3, definite=article == "the"),
        *(_moved(entry, at + 1) for entry in entries_of(example.answer)),
    ]
    return _example((*words[: at + 1], *phrase, *words[at + 1 :]), entries)


def _verb(entries: list[Entry]) -> Entry:
    verbs = (one for one in entries if one.roles and not one.roles[0][0].startswith(MODIFIER))
    return min(verbs, key=lambda one: one.position)


def _moved(entry: Entry, start: int, words: int = 3) -> Entry:
    """As it is when that many words are put in at `start`."""

    def place(old: int) -> int:
        return old + words * (old >= start)

    roles = [(r, label(place(int(one[1:]))) if is_label(one) else one) for r, one in entry.roles]
    return entry._replace(position=place(entry.position), roles=tuple(roles))


def _example(source: Tokens, entries: list[Entry]) -> Example:
    return Example(source, restore(join([entry.tokens() for entry in entries], ())))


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
        "alone_to_theme": with_name_as_theme(dev),
        "phrase_on_subject": with_phrases(dev, on_subject=True),
        "more_phrases": with_phrases(dev, on_subject=False),
        "more_clauses": with_clauses(dev),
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
