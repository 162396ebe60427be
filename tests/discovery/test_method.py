"""The search for steps, against solvers that know each notation."""

import os
import subprocess
import sys
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from random import Random

import languages
import pytest
from boltons.iterutils import partition
from languages import LANGUAGES
from other_kinds import number_words

from iterdec.core.steps import END, NOT_COPIED, Example
from iterdec.core.trace import TraceStep
from iterdec.discovery import discover, method
from iterdec.discovery.nesting import nested_readings
from iterdec.discovery.search import Search
from iterdec.loop.step_model import Proposal
from iterdec.tasks import pcfg
from iterdec.tasks.pcfg.language import states as pcfg_states


def no_network(examples, updates):
    raise AssertionError("these pairs need no network")


def find(examples, learn=no_network):
    return discover(examples, learn, 0, lambda text: None)


def pair(source, answer):
    return Example(tuple(source.split()), tuple(str(answer).split()))


def patterns(found):
    return {" ".join(kind.pattern) for kind in found.kinds}


def trees(count, leaf, operations, sizes=(1, 2, 3, 4)):
    """Pairs from operations given as {format: function}, whose values are lists of words."""
    rng = Random(0)

    def tree(size):
        if size == 0:
            return leaf(rng)
        text = rng.choice(list(operations))
        parts = [0] * text.count("{}")
        for _ in range(size - 1):
            parts[rng.randrange(len(parts))] += 1
        texts, values = zip(*map(tree, parts), strict=True)
        return text.format(*texts), operations[text](*values)

    drawn = (tree(rng.choice(sizes)) for _ in range(count))
    return [pair(text, " ".join(value)) for text, value in drawn]


def letters(rng):
    words = rng.choices("abcdefghijklmnop", k=rng.randint(2, 4))
    return " ".join(words), words


@cache
def pcfg_found():
    rng = Random(0)
    return find([pcfg.draw(rng, range(1, 6)) for _ in range(500)])


def test_pcfg_gets_exactly_its_rightmost_steps():
    found = pcfg_found()
    assert found.explained == found.pairs == len(found.examples) == 500
    assert found.unexplained is None
    for example in found.examples:
        assert [list(one) for one in example.outputs] == list(pcfg_states(list(example.source)))[1:]


def test_origins_point_at_the_words_that_were_copied():
    found = pcfg_found()
    for example in found.examples:
        steps = pairwise([example.source, *example.outputs])
        for (before, after), places in zip(steps, example.origins, strict=True):
            assert NOT_COPIED not in places
            assert tuple(before[place] for place in places) == after


def test_kinds_count_every_step_and_show_a_real_one():
    found = pcfg_found()
    steps = [step for one in found.examples for step in pairwise([one.source, *one.outputs])]
    counts = [kind.count for kind in found.kinds]
    assert counts == sorted(counts, reverse=True)
    assert sum(counts) == len(steps)
    assert all((kind.before, kind.after) in steps for kind in found.kinds)
    assert "append _ , _" in patterns(found)


def value(state):
    return (str(eval(" ".join(state)) % 7),)


@cache
def infix_found():
    return find(LANGUAGES["infix"].train(0, 1000, noise=0.02))


def test_precedence_is_found_and_wrong_answers_are_left_out():
    found = infix_found()
    assert patterns(found) == {"_ + _", "_ - _", "_ * _"}
    assert 970 <= found.explained <= 980
    assert value(found.unexplained.source) != found.unexplained.answer
    for example in found.examples:
        assert {value(state) for state in (example.source, *example.outputs)} == {example.answer}


@pytest.mark.parametrize(("name", "kinds"), [("brackets", 3), ("postfix", 5), ("parity", 1)])
def test_languages_are_explained_by_one_rule_for_each_operator(name, kinds):
    found = find(LANGUAGES[name].train(0, 500))
    assert found.explained == 500
    assert len(found.kinds) == kinds


def test_steps_go_from_the_left_where_the_right_would_show_only_short_copies():
    wanted = pair("add neg 1 neg 2", 7)
    found = find([wanted, *LANGUAGES["prefix"].train(0, 1000)])
    outputs = next(one.outputs for one in found.examples if one.source == wanted.source)
    assert [" ".join(one) for one in outputs] == ["add 9 neg 2", "add 9 8", "7"]


def test_the_shortest_sources_may_be_missing():
    def sums(a, b):
        return [str((int(a[0]) + int(b[0])) % 3)]

    def digit(rng):
        return (word := rng.choice("012")), [word]

    found = find(trees(400, digit, {"( {} + {} )": sums, "( {} max {} )": max}, sizes=(2, 3, 4)))
    assert patterns(found) == {"( _ + _ )", "( _ max _ )"}


def test_many_arguments_are_folded_two_at_a_time():
    def digit(rng):
        return (word := rng.choice("01234")), [word]

    found = find(trees(500, digit, {"[ {} {} ]": max, "[ {} {} {} {} ]": max, "< {} {} >": min}))
    flat = next(one for one in found.examples if len(one.source) == 6 and "<" not in one.source)
    _, a, b, c, d, _ = flat.source
    assert flat.outputs == (("[", max(a, b), c, d, "]"), ("[", max(a, b, c), d, "]"), flat.answer)


def commands(count):
    """`twice` and `over` bind tighter than `and` and `after`."""

    def verb(rng):
        return (word := rng.choice(["hop", "run", "sit", "nod"])), [word.upper()]

    def phrase(rng):
        (first, a), (second, b) = verb(rng), verb(rng)
        return rng.choice(
            [(first, a), (f"{first} twice", a * 2), (f"{first} over {second}", b + a + b)]
        )

    operations = {"{} and {}": lambda a, b: a + b, "{} after {}": lambda a, b: b + a}
    return trees(count, phrase, operations, sizes=(0, 1, 1, 1))


@pytest.mark.parametrize("seed", range(2))
def test_rules_that_no_pair_shows_together_get_their_precedence_and_their_made_up_sources(seed):
    unseen, given = partition(commands(400), lambda one: one.source[-4:-1:2] == ("after", "over"))
    found = discover(given, no_network, seed, lambda text: None)
    made = {one.source: one.answer for one in islice(found.made_up(seed), 600)}
    answers = {one.source: one.answer for one in unseen if one.source in made}
    assert answers
    assert answers.items() <= made.items()


def test_made_up_steps_keep_the_value_and_reach_twice_the_size():
    found = infix_found()
    made = list(islice(found.made_up(0), 200))
    assert len({one.source for one in made}) == 200
    assert max(len(one.outputs) for one in made) == 12
    for one in made:
        assert {value(state) for state in (one.source, *one.outputs)} == {one.answer}


def test_making_up_ends_when_the_rules_have_no_more_sources():
    found = find(
        [pair("not " * count + bit, (count + int(bit)) % 2) for count in range(24) for bit in "01"]
    )
    assert 48 < len(list(found.made_up(0))) <= 2 * 2 * 23


def test_one_stray_row_does_not_become_a_rule_that_spoils_the_rest():
    found = find(
        [pair("T F nand", "yes"), pair("T F and", "T"), *LANGUAGES["postfix"].train(0, 400)]
    )
    assert found.explained > 360


def test_a_search_that_sticks_is_run_again(monkeypatch):
    run, spoilt = Search.run, iter([True])

    def sticks_once(search):
        grammar = run(search)
        return grammar.changed(min(grammar.rules), None) if next(spoilt, False) else grammar

    monkeypatch.setattr(Search, "run", sticks_once)
    monkeypatch.setattr(method, "MOST_SEARCHES", 2)
    assert find(commands(200)).explained == 200


def test_values_that_would_run_together_are_marked_and_words_are_translated():
    def colour(rng):
        return (word := rng.choice(["red", "green", "blue", "black"])), [word.upper()]

    operations = {"{} {} then": lambda a, b: a + b, "{} {} under": lambda a, b: b + a}
    wanted = pair("red green then blue black under under", "BLACK BLUE RED GREEN")
    found = find([wanted, *trees(400, colour, operations)])
    outputs = next(one.outputs for one in found.examples if one.source == wanted.source)
    assert [" ".join(one) for one in outputs] == [
        "⟦ RED GREEN ⟧ blue black under under",
        "⟦ RED GREEN ⟧ ⟦ BLACK BLUE ⟧ under",
        "BLACK BLUE RED GREEN",
    ]


class Sorter:
    """Stands in for a network that has learned `sort ( ... )`."""

    def propose(self, requests, search):
        steps = (TraceStep(one.input, (*sorted(one.input[2:-1]), END), 0) for one in requests)
        return [[Proposal(step, True, 0)] for step in steps]


def test_unasked_no_network_guesses_steps_that_no_pair_confirms():
    rng = Random(0)
    examples = [Example(*map(tuple, number_words(rng))) for _ in range(400)]
    with pytest.raises(ZeroDivisionError):
        discover(examples, lambda *_: 1 / 0, 0, lambda text: None)
    assert not discover(examples, lambda *_: 1 / 0, 0, lambda text: None, is_asked=False).found


def test_a_network_supplies_the_values_that_no_table_or_template_holds():
    taught = []

    def learn(examples, updates):
        taught.extend(examples)
        return Sorter()

    operations = {"sort ( {} )": sorted, "cut ( {} , {} )": lambda a, b: a[1:] + b}
    found = find(trees(400, letters, operations), learn)
    assert found.explained >= 390
    assert {one.source[0] for one in taught} == {"sort"}
    assert all(one.outputs == (one.answer,) for one in taught)


def inflections():
    rng = Random(0)
    endings = {"N;PL": "en", "N;GEN;SG": "es", "V;PST": "te", "V;PST;2": "test"}
    stems = ("".join(rng.choices("aeioubdfgklmnrst", k=rng.randint(3, 8))) for _ in range(400))
    rows = ((stem, rng.choice(list(endings))) for stem in stems)
    return [Example(tuple(f"{stem} {tags}"), tuple(stem + endings[tags])) for stem, tags in rows]


def test_inflection_has_no_steps():
    assert not nested_readings(inflections())
    assert not find(inflections()).found


def test_sources_that_nest_but_have_random_answers_have_no_steps():
    rng = Random(0)
    examples = LANGUAGES["brackets"].train(0, 300)
    shuffled = [Example(one.source, rng.choice(examples).answer) for one in examples]
    assert nested_readings(shuffled)
    assert not find(shuffled).found


def test_majority_is_not_mistaken_for_a_fold():
    sources = [one.source for one in LANGUAGES["parity"].train(0, 200)]
    examples = [Example(one, (str(int(2 * one.count("1") > len(one))),)) for one in sources]
    assert not find(examples).found


@pytest.mark.parametrize(
    "examples",
    [[], [pair("a", "b")], [pair("", "")] * 9, [pair("1 + " * 2000 + "1", 1)] * 9],
    ids=["none", "one", "empty", "long"],
)
def test_odd_files_have_no_steps(examples):
    assert not nested_readings(examples)
    assert not find(examples).found


def test_the_result_does_not_depend_on_the_hash_seed():
    code = (
        "from iterdec.discovery import discover; from languages import LANGUAGES;"
        "found = discover(LANGUAGES['postfix'].train(0, 200, 0.02), None, 0, str);"
        "print(found, [*zip(range(20), found.made_up(0))])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=Path(languages.__file__).parent,
            env=os.environ | {"PYTHONHASHSEED": n},
        )
        for n in "12"
    )
    assert first == second
    assert b"Kind(" in first


def _formulas(count):
    operations = {
        "not {}": lambda a: ["true" if a == ["false"] else "false"],
        "( {} and {} )": lambda a, b: a if a == ["false"] else b,
    }
    return trees(count, lambda rng: (word := rng.choice(["true", "false"]), [word]), operations)


def test_sources_are_made_up_though_nearly_all_pairs_are_bare_values():
    found = find(_formulas(280) + [pair("true", "true"), pair("false", "false")] * 5000)
    assert next(found.made_up(0)).outputs


def test_pairs_with_an_empty_answer_count_as_unexplained():
    formulas = _formulas(280)
    found = find(formulas + [Example(("skip", *one.source), ()) for one in formulas])
    assert (found.explained, found.pairs, found.unexplained.answer) == (280, 560, ())
