"""Small languages in different notations, given as pairs alone, to test the search for steps.

A source's size is its number of operations, unless a language says otherwise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import add, mul, sub
from random import Random
from statistics import median

from iterdec.core.errors import InputError
from iterdec.core.steps import Example, Unit, tokenise

ARITHMETIC: dict[str, Callable[[int, int], int]] = {"+": add, "-": sub, "*": mul}


@dataclass(frozen=True)
class Language:
    summary: str
    draw: Callable[[Random, int], Example]
    """An example of the given size."""
    trained_size: int = 6
    test_size: int = 24
    tokens: Unit = "words"

    def train(self, seed: int, count: int, noise: float = 0.0) -> list[Example]:
        """Distinct sources up to the trained size. A share `noise` get another pair's answer."""
        rng = Random(f"train {seed}")
        examples = self._distinct(rng, count, range(1, self.trained_size + 1))
        answers = [example.answer for example in examples]
        for index in rng.sample(range(count), round(noise * count)):
            wrong = [one for one in rng.choices(answers, k=50) if one != answers[index]]
            examples[index] = replace(examples[index], answer=wrong[0])
        return examples

    def test(self, seed: int, count: int) -> list[Example]:
        return self._distinct(Random(f"test {seed}"), count, [self.test_size])

    def _distinct(self, rng: Random, count: int, sizes: Sequence[int]) -> list[Example]:
        found: dict[Example, None] = {}
        for _ in range(100 * count):
            found[self.draw(rng, rng.choice(sizes))] = None
            if len(found) == count:
                return list(found)
        raise InputError(f"the language has fewer than {count:,} sources; ask for fewer")


def _example(source: str, answer: object, unit: Unit = "words") -> Example:
    return Example(tokenise(source, unit), tokenise(str(answer), unit))


def _split(rng: Random, size: int) -> tuple[int, int]:
    """The sizes of a binary operation's arguments."""
    left = rng.randrange(size)
    return left, size - 1 - left


def brackets(rng: Random, size: int) -> Example:
    def tree(size: int) -> tuple[str, int]:
        if size == 0:
            return str(digit := rng.randrange(5)), digit
        sign = rng.choice(list(ARITHMETIC))
        (left, a), (right, b) = map(tree, _split(rng, size))
        return f"({left}{sign}{right})", ARITHMETIC[sign](a, b) % 5

    return _example(*tree(size), "characters")


def prefix(rng: Random, size: int) -> Example:
    binary: dict[str, Callable[[int, int], int]] = {"add": add, "sub": sub, "max": max, "min": min}

    def tree(size: int) -> tuple[str, int]:
        if size == 0:
            return str(digit := rng.randrange(10)), digit
        name = rng.choice([*binary, "neg"])
        if name == "neg":
            text, value = tree(size - 1)
            return f"neg {text}", -value % 10
        (left, a), (right, b) = map(tree, _split(rng, size))
        return f"{name} {left} {right}", binary[name](a, b) % 10

    return _example(*tree(size))


def postfix(rng: Random, size: int) -> Example:
    binary: dict[str, Callable[[bool, bool], bool]] = {
        "and": lambda a, b: a and b,
        "or": lambda a, b: a or b,
        "xor": lambda a, b: a != b,
        "implies": lambda a, b: b or not a,
    }

    def tree(size: int) -> tuple[str, bool]:
        if size == 0:
            return rng.choice([("F", False), ("T", True)])
        name = rng.choice([*binary, "not"])
        if name == "not":
            text, value = tree(size - 1)
            return f"{text} not", not value
        (left, a), (right, b) = map(tree, _split(rng, size))
        return f"{left} {right} {name}", binary[name](a, b)

    text, value = tree(size)
    return _example(text, "yes" if value else "no")


def infix(rng: Random, size: int) -> Example:
    digits = rng.choices(range(7), k=size + 1)
    signs = rng.choices(list(ARITHMETIC), k=size)
    terms, text = [[digits[0]]], str(digits[0])
    for sign, digit in zip(signs, digits[1:], strict=True):
        text += f" {sign} {digit}"
        if sign == "*":
            terms[-1].append(digit)
        else:
            terms.append([digit if sign == "+" else -digit])
    return _example(text, sum(map(prod, terms)) % 7)


def melodies(rng: Random, size: int) -> Example:
    """Postfix operators bind tightest, then `around`, then `then`. Both group from the left."""
    notes = {"do": "C", "re": "D", "mi": "E", "fa": "F", "so": "G", "la": "A", "ti": "B"}

    def tree(size: int, needed: int = 0) -> tuple[str, list[str]]:
        if size == 0:
            return (name := rng.choice(list(notes))), [notes[name]]
        name = rng.choice(["then", "then", "around", "backwards", "paused"])
        binding = {"then": 1, "around": 2}.get(name, 3)
        if binding == 3:
            text, tune = tree(size - 1, binding)
            text, tune = f"{text} {name}", tune[::-1] if name == "backwards" else [*tune, "REST"]
        else:
            first, second = _split(rng, size)
            (left, a), (right, b) = tree(first, binding), tree(second, binding + 1)
            text, tune = f"{left} {name} {right}", a + b + a * (name == "around")
        return f"( {text} )" if binding < needed else text, tune

    text, tune = tree(size)
    return _example(text, " ".join(tune))


def conditions(rng: Random, size: int) -> Example:
    """As in C: `!` binds tightest, then `+`, `<` and `?:`, which groups from the right."""

    def tree(size: int, needed: int = 0) -> tuple[str, int]:
        if size == 0:
            return str(digit := rng.randrange(4)), digit
        sign = rng.choice("?<++!")
        binding = "?<+!".index(sign)
        if sign == "!":
            text, value = tree(size - 1, binding)
            text, value = f"!{text}", int(not value)
        elif sign == "?":
            first, rest = _split(rng, size)
            (test, a), (yes, b), (no, c) = tree(first, 1), *map(tree, _split(rng, rest + 1))
            text, value = f"{test}?{yes}:{no}", b if a else c
        else:
            first, second = _split(rng, size)
            (left, a), (right, b) = tree(first, binding), tree(second, binding + 1)
            text, value = f"{left}{sign}{right}", int(a < b) if sign == "<" else (a + b) % 4
        return f"({text})" if binding < needed else text, value

    return _example(*tree(size), "characters")


LIST_OPERATIONS: dict[str, Callable[[list[int]], int]] = {
    "[MAX": max,
    "[MIN": min,
    "[MED": lambda values: int(median(values)),
    "[SM": lambda values: sum(values) % 10,
}


def listops(rng: Random, size: int) -> Example:
    """ListOps (Nangia and Bowman, 2018) without its round brackets, of at most `size` tokens."""

    def tree(depth: int) -> tuple[list[str], int]:
        if depth == 20 or (depth > 1 and rng.random() > 0.25):
            return [str(digit := rng.randrange(10))], digit
        name = rng.choice(list(LIST_OPERATIONS))
        children = [tree(depth + 1) for _ in range(rng.randint(2, 5))]
        words = [name, *(word for text, _ in children for word in text), "]"]
        return words, LIST_OPERATIONS[name]([value for _, value in children])

    while True:
        words, value = tree(1)
        if len(words) <= max(size, 4):
            return _example(" ".join(words), value)


def parity(rng: Random, size: int) -> Example:
    """The size is the number of bits."""
    bits = rng.choices((0, 1), k=size)
    return _example(" ".join(map(str, bits)), sum(bits) % 2)


LANGUAGES = {
    "brackets": Language("((1+2)*4) mod 5, by characters", brackets, tokens="characters"),
    "prefix": Language("sub max 1 2 neg 4 mod 10", prefix),
    "postfix": Language("T F not and, answered by yes or no", postfix),
    "infix": Language("3 - 5 * 2 + 1 mod 7, with precedence", infix),
    "melodies": Language("( do then mi ) around so backwards, answered by notes", melodies),
    "conditions": Language("1<2+3?!0:2 mod 4, by characters", conditions, tokens="characters"),
    "listops": Language("[MAX 2 [MIN 4 7 ] 0 ], up to 50 tokens", listops, 50, 200),
    "parity": Language("the parity of up to 20 bits", parity, 20, 200),
}
