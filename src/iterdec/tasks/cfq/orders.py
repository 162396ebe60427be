"""A query's short form as outputs, in one order or another."""

from random import Random

from iterdec.core.steps import NOT_COPIED, Example, Output, Tokens, join, spell
from iterdec.tasks.cfq.groups import Group, clauses_of, groups_of, header_of
from iterdec.tasks.cfq.lexicon import first_mentions


def sorted_groups(example: Example) -> list[Tokens]:
    return _outputs(example, groups_of(example.answer))


def any_clause(example: Example) -> list[Tokens]:
    """A random order, from which a model learns that any remaining clause may come next."""
    clauses = list(clauses_of(example.answer))
    Random(spell(example.source)).shuffle(clauses)
    return _outputs(example, clauses)


def question_order(example: Example) -> list[Tokens]:
    """Groups, and the lists within them, by where the question first mentions them."""
    mentions = first_mentions(example.source)

    def place(word: str) -> int:
        return mentions.get(word, len(example.source))

    def start(group: Group) -> int:
        """A type or a constant tells more than its predicate, and an entity less."""
        constants = [word for word in group.objects if word not in example.source]
        return min(map(place, [*constants, *group.predicates]))

    groups = (
        Group(*(tuple(sorted(words, key=place)) for words in group))
        for group in groups_of(example.answer)
    )
    return _outputs(example, sorted(groups, key=start))


def all_at_once(example: Example) -> list[Output]:
    tokens = join(question_order(example), ())
    entities = {word: at for at, word in enumerate(example.source) if word.startswith("M")}
    return [Output(tokens, tuple(entities.get(word, NOT_COPIED) for word in tokens))]


def _outputs(example: Example, groups: list[Group]) -> list[Tokens]:
    first, *rest = [group.tokens() for group in groups] or [()]
    return [(header_of(example.answer), *first), *rest]
