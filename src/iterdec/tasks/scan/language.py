"""SCAN's commands, and the steps that carry one out.

Brackets hold the actions so far, and take in the words after them one at a time.
"""

import re
from collections.abc import Sequence
from random import Random

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import END, Example, spell

OPEN, CLOSE, TURN = "(", ")", "turn"
VERBS = ("walk", "run", "look", "jump")
JOINERS = ("and", "after")
REPEATS = {"twice": 2, "thrice": 3}
MADE_UP_VERBS = 200

_SIDE, _TIMES = "(?: (?:opposite|around))? (?:left|right)", "(?: twice| thrice)?"
_PHRASE = f"(?:{TURN}{_SIDE}|(?:{'|'.join(VERBS)}|verb[0-9]+)(?:{_SIDE})?){_TIMES}"
_COMMAND = re.compile(f"{_PHRASE}(?: (?:and|after) {_PHRASE})?")


def check(command: Sequence[str]) -> None:
    if not _COMMAND.fullmatch(spell(command)):
        raise InputError(
            f"{quoted(spell(command))} is no SCAN command; one is 'jump left twice after walk'"
        )


def rewrite(state: list[str]) -> list[str]:
    """One step, in the first phrase that is not yet all actions. The last joins the phrases."""
    middle = next((at for at, word in enumerate(state) if word in JOINERS), len(state))
    first, second = state[:middle], state[middle + 1 :]
    if first[-1] != CLOSE:
        return [*_advanced(first), *state[middle:]]
    if second and second[-1] != CLOSE:
        return [*state[: middle + 1], *_advanced(second)]
    if "after" in state:
        first, second = second, first
    return [*first[1:-1], *second[1:-1], END]


def _advanced(phrase: list[str]) -> list[str]:
    if phrase[0] != OPEN:
        return [OPEN, *[_action(phrase[0])] * (phrase[0] != TURN), CLOSE, *phrase[1:]]
    close = phrase.index(CLOSE)
    actions, (word, *rest) = phrase[1:close], phrase[close + 1 :]
    if word in REPEATS:
        actions *= REPEATS[word]
    elif word == "opposite":
        actions = [_action(f"{TURN}_{rest.pop(0)}")] * 2 + actions
    elif word == "around":
        actions = [_action(f"{TURN}_{rest.pop(0)}"), *actions] * 4
    else:
        actions = [_action(f"{TURN}_{word}"), *actions]
    return [phrase[0], *actions, phrase[close], *rest]


def _action(word: str) -> str:
    return f"I_{word.upper()}"


def with_made_up_verbs(examples: Sequence[Example], rng: Random) -> list[Example]:
    """A copy of each example with its verbs renamed, so that none can be learned by heart."""
    copies = []
    for example in examples:
        names = {verb: f"verb{rng.randrange(MADE_UP_VERBS)}" for verb in VERBS}
        names |= {_action(verb): _action(name) for verb, name in names.items()}
        source, answer = (tuple(map(names.get, s, s)) for s in (example.source, example.answer))
        if source != example.source:
            copies.append(Example(source, answer))
    return copies
