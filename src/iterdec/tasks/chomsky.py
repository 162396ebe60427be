"""The 15 tasks of the Chomsky-hierarchy suite (Delétang et al., 2023), with no padding."""

from collections.abc import Callable, Sequence
from functools import partial
from math import isqrt, prod
from operator import add, mul
from random import Random

from iterdec.core.steps import Example, direct
from iterdec.core.task import Task

MODULUS = 5
DIGITS = "01234"
TRAINED, TESTED = range(1, 41), range(41, 501)
# Validation sources are left out of training, which would lose every short source to them.
VALIDATED = range(21, 41)

Pair = tuple[Sequence[str], Sequence[str]]
Make = Callable[[Random, int], Pair]
"""A source of the given length, or of the nearest that the notation has, and its answer."""


def _bits(rng: Random, length: int) -> list[str]:
    return rng.choices("01", k=length)


def _of_bits(solve: Callable[[list[str]], Sequence[str]], rng: Random, length: int) -> Pair:
    return (bits := _bits(rng, length)), solve(bits)


def _number(rng: Random, bits: int) -> int:
    return rng.randrange(2 ** (bits - 1) if bits > 1 else 0, 2**bits)


def _cycle_navigation(rng: Random, length: int) -> Pair:
    moves = rng.choices(("-1", "0", "+1"), k=length)
    return moves, DIGITS[sum(map(int, moves)) % MODULUS]


def _arithmetic(rng: Random, length: int) -> Pair:
    source = [rng.choice(DIGITS)]
    terms = [[int(source[0])]]
    for _ in range((length - 1) // 2):
        source += (sign := rng.choice("+-*")), (digit := rng.choice(DIGITS))
        if sign == "*":
            terms[-1].append(int(digit))
        else:
            terms.append([int(sign + digit)])
    return source, DIGITS[sum(map(prod, terms)) % MODULUS]


def _expression(rng: Random, length: int) -> tuple[str, int]:
    if length < 5:
        digit, is_negated = rng.randrange(MODULUS), length % 2 == 0
        text = f"{'-' * is_negated}{digit}"
        return f"({text})" if length > 2 else text, -digit if is_negated else digit
    first, sign = rng.randint(1, length - 4), rng.choice("+-")
    (left, a), (right, b) = _expression(rng, first), _expression(rng, length - 3 - first)
    return f"({left}{sign}{right})", a + b if sign == "+" else a - b


def _bracketed_arithmetic(rng: Random, length: int) -> Pair:
    text, value = _expression(rng, length)
    return text, DIGITS[value % MODULUS]


def _solve_equation(rng: Random, length: int) -> Pair:
    text, value = _bracketed_arithmetic(rng, max(length - 2, 1))
    at = rng.choice([at for at, token in enumerate(text) if token in DIGITS])
    return [*text[:at], "x", *text[at + 1 :], "=", *value], text[at]


def _missing_duplicate(rng: Random, length: int) -> Pair:
    bits = _bits(rng, (length + 1) // 2) * 2
    at = rng.randrange(len(bits))
    return [*bits[:at], "_", *bits[at + 1 :]], bits[at]


def _stack_manipulation(rng: Random, length: int) -> Pair:
    stack = _bits(rng, rng.randint(1, max(length - 1, 1)))
    actions = rng.choices(("pop", "push0", "push1"), k=length - len(stack))
    source = stack + actions
    for action in actions:
        stack = stack[:-1] if action == "pop" else [*stack, action[-1]]
    return source, stack[::-1]


def _bucket_sort(rng: Random, length: int) -> Pair:
    return (symbols := rng.choices(DIGITS, k=length)), sorted(symbols)


def _binary(sign: str, operation: Callable[[int, int], int], rng: Random, length: int) -> Pair:
    bits = max(length - 1, 2)
    first = rng.randrange(1, bits)
    a, b = _number(rng, first), _number(rng, bits - first)
    return f"{b:b}{sign}{a:b}"[::-1], f"{operation(a, b):b}"[::-1]


def _square_root(rng: Random, length: int) -> Pair:
    number = _number(rng, length)
    return f"{number:b}", f"{isqrt(number):b}"


MAKERS: dict[str, tuple[str, Make]] = {
    "parity": ("the count of 1s mod 2", partial(_of_bits, lambda bits: str(bits.count("1") % 2))),
    "even-pairs": (
        "1 if 01 and 10 occur an even number of times in all",
        partial(_of_bits, lambda bits: str(int(bits[0] == bits[-1]))),
    ),
    "cycle-navigation": ("where moves of -1, 0 and +1 end on a ring of 5", _cycle_navigation),
    "arithmetic": ("the value mod 5, with +, - and *", _arithmetic),
    "bracketed-arithmetic": ("the value mod 5, with brackets and no *", _bracketed_arithmetic),
    "reverse": ("bits backwards", partial(_of_bits, lambda bits: bits[::-1])),
    "duplicate": ("bits twice", partial(_of_bits, lambda bits: bits * 2)),
    "odds-first": (
        "the bits at odd places, then the others",
        partial(_of_bits, lambda bits: bits[::2] + bits[1::2]),
    ),
    "missing-duplicate": ("the masked bit of a string that is written twice", _missing_duplicate),
    "stack-manipulation": ("a stack after pushes and pops, from its top", _stack_manipulation),
    "bucket-sort": ("symbols of 5 kinds, sorted", _bucket_sort),
    "binary-addition": ("a sum, lowest bit first", partial(_binary, "+", add)),
    "solve-equation": ("the x of bracketed arithmetic mod 5", _solve_equation),
    "binary-multiplication": ("a product, lowest bit first", partial(_binary, "*", mul)),
    "square-root": ("the floor of a root, highest bit first", _square_root),
}


def draw(make: Make, lengths: range, rng: Random) -> Example:
    source, answer = make(rng, rng.choice(lengths))
    return Example(tuple(source), tuple(answer))


TASKS = tuple(
    Task(
        name=f"chomsky/{name}",
        summary=f"{summary}; trains on up to {TRAINED[-1]} tokens",
        schemes={"direct": direct()},
        train=partial(draw, make, TRAINED),
        valid=partial(draw, make, VALIDATED),
        tests={f"{TESTED[0]}-to-{TESTED[-1]}": partial(draw, make, TESTED)},
    )
    for name, (summary, make) in MAKERS.items()
)
