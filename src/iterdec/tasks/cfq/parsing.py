"""The steps that rewrite a question into the short form of its query.

A state is the finished groups, a bar, and the parts still to do. Each step takes the first part,
and breaks it up or translates a word.
"""

from collections.abc import Iterator
from itertools import islice, permutations

from iterdec.core.steps import Example, Output, Tokens, record_each
from iterdec.tasks.cfq import grammar
from iterdec.tasks.cfq.grammar import ARROWS, ATTRIBUTES, QUESTION, Part, Who
from iterdec.tasks.cfq.groups import CLOSE, COUNT, DIFFERS, LIST, OPEN, STOP, restore
from iterdec.tasks.cfq.lexicon import ADJECTIVES, MUTUAL, ROLES, TYPES, VERBS, phrase_at
from iterdec.tasks.cfq.lists import bracing

BAR = "|"
VARIABLES = tuple(f"?x{number}" for number in range(7))
"""A question that needs more has no reading that gives its query."""
MOST_WORDS, MOST_READINGS = 48, 32
"""Past these, the search gives up. CFQ's own questions need far fewer."""

_ASKED = {"What": ("a",), "Which": ("a",), "Who": ("a", "person")}
_KINDS = {QUESTION, grammar.NOUN, grammar.PREDICATES, grammar.GAPS, ATTRIBUTES, OPEN}


def parse(example: Example) -> list[Output] | None:
    """The outputs that put the lists in braces, and then those that parse what results."""
    if len(example.source) > MOST_WORDS:
        return None
    outputs = list(bracing(example.source))
    question = outputs[-1].tokens if outputs else example.source
    rest = _parse_braced(Example(question, example.answer))
    return rest and [*outputs, *rest]


def _parse_braced(example: Example) -> list[Output] | None:
    """The outputs of the first reading that gives the query, with its names for the variables."""
    if not 0 < len(example.source) <= MOST_WORDS or BAR in example.source:
        return None
    count = len(set(example.answer).intersection(VARIABLES))
    for outputs in islice(_traces(example.source), MOST_READINGS):
        if len(restore(outputs[-1].tokens)) != len(example.answer):
            continue
        for order in permutations(VARIABLES[:count]):
            names = dict(zip(VARIABLES, order, strict=False))
            if restore(_renamed(outputs[-1], names).tokens) == example.answer:
                return [_renamed(output, names) for output in outputs]
    return None


def _renamed(output: Output, names: dict[str, str]) -> Output:
    return Output(tuple(map(names.get, output.tokens, output.tokens)), output.origins)


def _traces(state: Tokens) -> Iterator[list[Output]]:
    for output in record_each(_moves, state):
        if BAR in output.tokens:
            yield from ([output, *rest] for rest in _traces(output.tokens))
        else:
            yield [output]


def _moves(state: list[str]) -> Iterator[list[str]]:
    fresh = next((name for name in VARIABLES if name not in state), VARIABLES[-1])
    if BAR not in state:
        # From here on, "Which sequel of M0 …" is like "Did a sequel of M0 …".
        asked = _ASKED.get(state[0], ())
        yield [LIST if asked else COUNT, BAR, QUESTION, *asked, *state[1:], STOP]
        return
    bar = state.index(BAR)
    end = state.index(STOP, bar)
    done, part, rest = state[:bar], state[bar + 1 : end], state[end:]
    mark = next(at for at, word in enumerate(part) if word in _KINDS)
    subject, kind, words = part[:mark], part[mark], part[mark + 1 :]
    group: list[str]
    left: list[str] = []
    if kind == OPEN:
        part = _with_one_predicate(part)
        group, left = ([], part) if set(ARROWS).intersection(part) else (part, [])
    elif kind == ATTRIBUTES:
        phrase, after = phrase_at(words, 0)
        predicate, object_ = ADJECTIVES.get(phrase) or ("a", TYPES[phrase])
        group = [*subject, OPEN, predicate, CLOSE, object_]
        if words[after:]:
            group, left = [*group, STOP], [*subject, kind, *words[after:]]
    else:
        for parts in _broken(kind, subject, words, fresh):
            yield [*done, state[bar], *parts, *rest]
        return
    if left:
        yield [*done, *group, state[bar], *left, *rest]
    else:
        yield [*done, *group, rest[0], *([state[bar], *rest[1:]] if rest[1:] else [])]


def _broken(kind: str, subject: list[str], words: list[str], fresh: str) -> Iterator[list[str]]:
    """The parts of each reading, with stops between them."""

    def names(who: Who) -> list[str]:
        if isinstance(who, range):
            return words[who.start : who.stop]
        return subject if who == grammar.SAME else [fresh]

    def written(part: Part) -> list[str]:
        own = words[part.words.start : part.words.stop]
        if part.object is None:
            return [*names(part.subject), part.kind, *own]
        return [*names(part.subject), OPEN, part.kind, *own, CLOSE, *names(part.object)]

    for parts in grammar.readings(kind, grammar.shape_of(words)):
        yield [word for part in parts for word in (STOP, *written(part))][1:]


def _with_one_predicate(part: list[str]) -> list[str]:
    """Translate the first verb or role after the arrow. The arrow goes with the last."""
    arrow = next(at for at, word in enumerate(part) if word in ARROWS)
    close = part.index(CLOSE)
    phrase, end = phrase_at(part, arrow + 1 + (part[arrow + 1] in ("was", "were")))
    # In "edited and written by", the one "by" serves both.
    passive = next((w for w in part[end:close] if w in ("by", "was", "were")), None) == "by"
    relation = (VERBS if part[arrow] in (grammar.FORWARD, grammar.BACKWARD) else ROLES)[phrase]
    predicate = relation[passive != (part[arrow] in (grammar.BACKWARD, grammar.WHOSE))]
    while part[end] in ("by", "and"):
        end += 1
    rest = [part[arrow], *part[end:]] if end < close else part[close:]
    return [*part[:arrow], predicate, *[DIFFERS] * (predicate in MUTUAL), *rest]
