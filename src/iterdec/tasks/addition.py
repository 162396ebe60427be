"""Multi-digit addition, a column a step."""

from functools import partial
from random import Random

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import END, Example, Scheme, direct
from iterdec.core.task import Harder, Task

DIGITS = tuple("0123456789")
PLUS = "+"
MARKS = ("=", "carry")
"""One stands before the digits of the sum so far, and says whether 0 or 1 is carried."""
TRAINED_DIGITS = 10


def check(source: list[str]) -> None:
    if source.count(PLUS) != 1:
        raise InputError(f"expected two numbers and one {PLUS}, such as '1 2 {PLUS} 9'")
    middle = source.index(PLUS)
    for number, side in (source[:middle], "before"), (source[middle + 1 :], "after"):
        if not number:
            raise InputError(f"expected a number {side} {PLUS}, found nothing")
        for token in number:
            if token not in DIGITS:
                raise InputError(f"expected digits with spaces between them, found {quoted(token)}")
        if number[0] == "0" and len(number) > 1:
            raise InputError(f"the number {side} {PLUS} starts with 0; write it without")


def column(state: list[str]) -> list[str]:
    """One step: the last digit of each number is taken off, and their sum joins the result."""
    mark = next((state.index(one) for one in MARKS if one in state), len(state))
    middle, result = state.index(PLUS), state[mark + 1 :]
    first, second = state[:middle], state[middle + 1 : mark]
    carried = state[mark : mark + 1] == [MARKS[1]]
    carry, digit = divmod(sum(map(int, first[-1:] + second[-1:])) + carried, 10)
    result = [DIGITS[digit], *result]
    if first[:-1] or second[:-1] or carry:
        return [*first[:-1], state[middle], *second[:-1], MARKS[carry], *result]
    return [*result, END]


def solve(source: list[str]) -> list[str]:
    check(source)
    while source[-1] != END:  # Python refuses to convert numbers of over 4,300 digits.
        source = column(source)
    return source[:-1]


def draw(rng: Random, digits: int | None = None) -> Example:
    """Two numbers of the given length, or else each of any length that training may see."""
    lengths = [digits or rng.randint(1, TRAINED_DIGITS) for _ in range(2)]
    first, second = (rng.randrange(10 ** (n - 1) if n > 1 else 0, 10**n) for n in lengths)
    return Example(tuple(f"{first}{PLUS}{second}"), tuple(str(first + second)))


TASK = Task(
    name="addition",
    summary="the sum of two numbers, a digit a token; trains on up to 10 digits",
    schemes={"column": Scheme(column, check=check), "direct": direct(solve)},
    train=draw,
    tests={"up-to-10-digits": draw, "20-digits": partial(draw, digits=20)},
    harder={
        f"{digits}-digits": Harder(partial(draw, digits=digits), examples)
        for digits, examples in ((50, 256), (100, 256), (1000, 20))
    },
)
