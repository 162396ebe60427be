from random import Random

import pytest

from iterdec.files.pairs import read_examples
from iterdec.tasks import TASKS
from iterdec.tasks.chomsky import MAKERS
from iterdec.tasks.export import export
from iterdec.training.plan import resolve


def value(text):
    return str(eval(text) % 5)


def binary(text):
    a, b = text[::-1].replace("*", "+").split("+")
    return bin(int(a, 2) * int(b, 2) if "*" in text else int(a, 2) + int(b, 2))[:1:-1]


def root(text):
    found = 0
    for bit in reversed(range(len(text))):
        if (found + 2**bit) ** 2 <= int(text, 2):
            found += 2**bit
    return bin(found)[2:]


def stack(text):
    text = text.replace("push", "")
    while "pop" in text:
        at = text.index("pop")
        text = text[: max(at - 1, 0)] + text[at + 3 :]
    return text[::-1]


def solution(text):
    left, right = text.split("=")
    return "".join(x for x in "01234" if value(left.replace("x", x)) == right)


REFERENCES = {
    "parity": lambda text: str(sum(map(int, text)) % 2),
    "even-pairs": lambda text: str(1 - (text.count("01") + text.count("10")) % 2),
    "cycle-navigation": lambda text: str((text.count("+") - text.count("-")) % 5),
    "arithmetic": value,
    "bracketed-arithmetic": value,
    "reverse": lambda text: "".join(reversed(text)),
    "duplicate": lambda text: text + text,
    "odds-first": lambda text: "".join(
        bit for rest in (1, 0) for place, bit in enumerate(text, 1) if place % 2 == rest
    ),
    "missing-duplicate": lambda text: text[text.index("_") - len(text) // 2],
    "stack-manipulation": stack,
    "bucket-sort": lambda text: "".join(one * text.count(one) for one in "01234"),
    "binary-addition": binary,
    "solve-equation": solution,
    "binary-multiplication": binary,
    "square-root": root,
}


@pytest.mark.parametrize("name", MAKERS)
def test_answers_are_right_and_every_test_source_is_longer_than_training_has(name):
    task, rng = TASKS[f"chomsky/{name}"], Random(0)
    trained = [task.train(rng) for _ in range(200)]
    tested = [task.tests["41-to-500"](rng) for _ in range(10)]
    for one in trained + tested:
        assert "".join(one.answer) == REFERENCES[name]("".join(one.source))
    lengths = [len(one.source) for one in trained]
    assert min(lengths) <= 3
    assert 39 <= max(lengths) <= 40
    assert all(41 <= len(one.source) <= 500 for one in tested)
    assert 41 <= len(MAKERS[name][1](rng, 41)[0]) <= len(MAKERS[name][1](rng, 500)[0]) <= 500


def test_a_file_of_pairs_keeps_the_shortest_sources_and_the_empty_answers(tmp_path):
    task, settings = resolve("chomsky/stack-manipulation", "fast", {"examples": 500})
    export(task, settings, "train", "pairs", path := tmp_path / "train.tsv")
    pairs = {one.source: one.answer for one in read_examples(path)}
    assert pairs["1",] == ("1",)
    assert () in pairs.values()
