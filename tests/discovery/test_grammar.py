"""Levels of precedence and the objective, against slow and obvious versions."""

from itertools import product
from math import log2
from random import Random

import pytest

from iterdec.core.steps import Example
from iterdec.discovery.grammar import Grammar, Level, Table
from iterdec.discovery.objective import Objective, marking
from iterdec.discovery.reading import Pair
from iterdec.discovery.templates import IDENTITY, Slice, Template


def bracketing(rule):
    slots = iter(range(len(rule)))
    pieces = (Slice(next(slots), None, None, 1) if one == "_" else one for one in rule)
    return Template(("[", *pieces, "]"))


def pair(text, answer=""):
    shape = "".join("_" if one.isdigit() else one for one in text)
    values = tuple((one,) for one in text if one.isdigit())
    return Pair(Example(tuple(text), tuple(answer)), shape, values)


def grouped(text, levels):
    """Splits at the lowest operator: the last one, or the first if they group from the right."""
    if len(text) == 1:
        return text
    lowest = min(levels[f"_{sign}_"] for sign in text[1::2])
    places = [at for at in range(1, len(text), 2) if levels[f"_{text[at]}_"] == lowest]
    at = places[0 if lowest.from_right else -1]
    return f"[{grouped(text[:at], levels)}{text[at]}{grouped(text[at + 1 :], levels)}]"


def test_levels_group_as_splitting_at_the_lowest_does_however_the_grammar_was_reached():
    rng, rules = Random(0), [f"_{sign}_" for sign in "abcd"]
    texts = [
        "1" + "".join(rng.choice("abcd") + "2" for _ in range(size)) for size in [*range(7)] * 3
    ]
    pairs, grammar = [*map(pair, texts)], Grammar({one: bracketing(one) for one in rules}, {})
    for _ in range(40):
        rule, level = rng.choice(rules), Level(rng.randrange(3), rng.random() < 0.3)
        grammar = grammar.changed(rule, bracketing(rule), level)
        for text, one in zip(texts, pairs, strict=True):
            assert "".join(grammar.answer(one)) == grouped(text, grammar.levels)


@pytest.mark.parametrize(
    ("heights", "text", "answer"),
    [
        ({"_m_": 0, "_t_": 1, "m_": 2}, "1m2tm3", "[1m[2t[m3]]]"),
        ({"_t_": 1, "L_R": 0, "_p_": 0}, "1p2tL3R", "[1p[2t[L3R]]]"),
        ({"_p_": 0, "__": 1, "L_R": 0}, "1p2L3R", "[1p[2[L3R]]]"),
        ({"i_": 0, "i_e_": 0, "n_": 0}, "i1en2", "[i1e[n2]]"),
        ({"_oo_": 0, "_aa_": 1, "_o_": 2}, "1aa2oo3o4", "[[1aa2]oo[3o4]]"),
    ],
    ids=["unary minus", "brackets", "no operator", "else", "operators that begin alike"],
)
def test_a_rule_waits_for_one_whose_values_are_not_ready(heights, text, answer):
    levels = {rule: Level(height) for rule, height in heights.items()}
    grammar = Grammar({rule: bracketing(rule) for rule in levels}, levels)
    assert "".join(grammar.answer(pair(text))) == answer


def test_marking_costs_what_it_takes_to_name_one_choice_of_wrong_answers():
    for wrong in range(7):
        choices = sum(sum(marks) == wrong for marks in product((0, 1), repeat=6))
        assert marking(wrong, 6) == pytest.approx(log2(choices))


def test_a_rule_with_a_few_wrong_answers_pays_and_a_list_or_a_guess_does_not():
    sources = [f"{a}f{b}" for a, b in product(range(10), repeat=2)]
    pairs = [pair(one, "0" if at % 25 == 24 else one[0]) for at, one in enumerate(sources)]
    listed = Table({one.values: one.example.answer for one in pairs})
    rules = [{"_f_": IDENTITY}, {}, {"_f_": listed}], [{}, {"_f_": Template(("0",))}]
    for order in rules:
        lengths = [Objective(pairs).length(Grammar(one, {}), pairs) for one in order]
        assert lengths == sorted(set(lengths))
