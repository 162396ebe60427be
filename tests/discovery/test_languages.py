"""The small languages, against evaluators that read their text."""

from random import Random

import pytest
from languages import LANGUAGES

from iterdec.core.errors import InputError


def on_a_stack(words, operations, value):
    stack = []
    for word in words:
        if word in operations:
            count = operations[word].__code__.co_argcount
            stack[-count:] = [operations[word](*stack[-count:])]
        else:
            stack.append(value(word))
    [result] = stack
    return result


def prefix(source):
    operations = {
        "add": lambda b, a: (a + b) % 10,
        "sub": lambda b, a: (a - b) % 10,
        "max": lambda b, a: max(a, b),
        "min": lambda b, a: min(a, b),
        "neg": lambda a: -a % 10,
    }
    return on_a_stack(source[::-1], operations, int)


def postfix(source):
    operations = {
        "and": lambda a, b: a & b,
        "or": lambda a, b: a | b,
        "xor": lambda a, b: a ^ b,
        "implies": lambda a, b: a <= b,
        "not": lambda a: not a,
    }
    return "yes" if on_a_stack(source, operations, "T".__eq__) else "no"


def listops(source):
    functions = {
        "[MAX": lambda *v: max(v),
        "[MIN": lambda *v: min(v),
        "[SM": lambda *v: sum(v) % 10,
        "[MED": lambda *v: (sorted(v)[len(v) // 2] + sorted(v)[(len(v) - 1) // 2]) // 2,
    }
    words = (f"f['{w}'](" if w in functions else ")," if w == "]" else f"{w}," for w in source)
    return eval("".join(words), {"f": functions})[0]


SOLVERS = {
    "brackets": lambda source: eval("".join(source)) % 5,
    "infix": lambda source: eval("".join(source)) % 7,
    "parity": lambda source: source.count("1") % 2,
    "prefix": prefix,
    "postfix": postfix,
    "listops": listops,
}


@pytest.mark.parametrize("name", SOLVERS)
def test_answers_are_right(name):
    for example in LANGUAGES[name].train(0, 100) + LANGUAGES[name].test(0, 10):
        assert example.answer == (str(SOLVERS[name](example.source)),)


@pytest.mark.parametrize(
    ("name", "source", "answer"),
    [
        ("melodies", "do then re around mi", "C D E D"),
        ("melodies", "( do then re ) backwards", "D C"),
        ("melodies", "do around re paused", "C D REST C"),
        ("conditions", "1<2+3", "0"),
        ("conditions", "!0+2", "3"),
        ("conditions", "!(0+2)", "0"),
    ],
)
def test_operators_bind_as_documented(name, source, answer):
    rng, language = Random(0), LANGUAGES[name]
    joined = (" " if language.tokens == "words" else "").join
    drawn = (language.draw(rng, 2) for _ in range(200_000))
    assert joined(next(one for one in drawn if joined(one.source) == source).answer) == answer


@pytest.mark.parametrize("name", LANGUAGES)
def test_noise_changes_exactly_its_share_of_answers(name):
    clean, noisy = (LANGUAGES[name].train(1, 200, noise) for noise in (0, 0.02))
    assert len({one.source for one in clean}) == 200
    assert [one.source for one in clean] == [one.source for one in noisy]
    assert sum(a.answer != b.answer for a, b in zip(clean, noisy, strict=True)) == 4


def test_tests_have_four_times_the_operations():
    infix = LANGUAGES["infix"]
    assert max(len(one.source) // 2 for one in infix.train(0, 100)) == 6
    assert {len(one.source) // 2 for one in infix.test(0, 10)} == {24}


def test_asking_for_more_sources_than_there_are_is_an_error():
    tiny = type(LANGUAGES["parity"])("two bits", LANGUAGES["parity"].draw, trained_size=2)
    with pytest.raises(InputError, match="fewer than 7 sources"):
        tiny.train(0, 7)
