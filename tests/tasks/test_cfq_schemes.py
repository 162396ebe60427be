import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.steps import NOT_COPIED, Example, join, spell, tokenise
from iterdec.tasks import TASKS
from iterdec.tasks.cfq.groups import HEADERS, groups_of, restore
from iterdec.tasks.cfq.parsing import parse

TASK = TASKS["cfq/mcd1"]
REAL = Path(__file__).parents[3] / "shared/data/cfq/mcd1"


def example(question, *clauses):
    query = f"SELECT count ( * ) WHERE {{ {' . '.join(sorted(clauses))} }}"
    return Example(tokenise(question), tokenise(query))


FILMS = example(
    "Were M1 and M2 written and edited by M0 ' s director",
    "?x0 film.director.film M0",
    *(f"{film} film.film.{how}_by ?x0" for film in ("M1", "M2") for how in ("edited", "written")),
)


def outputs(one, scheme):
    return [re.sub(r"film\.\w+\.", "", spell(step.output)) for step in TASK.steps_of(one, scheme)]


def test_a_step_breaks_up_one_part_or_translates_one_word():
    assert outputs(FILMS, "parse") == [
        "Were { M1 } and M2 written and edited by M0 ' s director",
        "Were { M1 M2 } written and edited by M0 ' s director",
        "count | ? { M1 M2 } written and edited by M0 ' s director .",
        "count | { M1 M2 } : written and edited by M0 ' s director .",
        "count | { M1 M2 } [ > written and edited by ] ?x0 . ?x0 = M0 ' s director .",
        "count | { M1 M2 } [ written_by > edited by ] ?x0 . ?x0 = M0 ' s director .",
        "count { M1 M2 } [ written_by edited_by ] ?x0 . | ?x0 = M0 ' s director .",
        "count { M1 M2 } [ written_by edited_by ] ?x0 . | ?x0 [ of> director ] M0 .",
        "count { M1 M2 } [ written_by edited_by ] ?x0 . ?x0 [ film ] M0 . [END]",
    ]


def test_commas_go_first_and_a_list_then_grows_by_one_entity_a_step():
    one = example("Did M0 edit M1 , M2 , and M3", *(f"M0 film.editor.film M{n}" for n in (1, 2, 3)))
    assert outputs(one, "parse")[:6] == [
        "Did M0 edit M1 and M2 , and M3",
        "Did M0 edit M1 and M2 and M3",
        "Did M0 edit { M1 } and M2 and M3",
        "Did M0 edit { M1 M2 } and M3",
        "Did M0 edit { M1 M2 M3 }",
        "count | ? M0 edit { M1 M2 M3 } .",
    ]


def test_groups_come_sorted_or_as_the_question_has_them():
    assert outputs(FILMS, "sorted-groups") == [
        "count ?x0 [ film ] M0 .",
        "M1 M2 [ edited_by written_by ] ?x0 . [END]",
    ]
    assert outputs(FILMS, "question-order") == [
        "count M1 M2 [ written_by edited_by ] ?x0 .",
        "?x0 [ film ] M0 . [END]",
    ]
    assert len(outputs(FILMS, "any-clause")) == 5


def test_variables_take_the_querys_names():
    one = example(
        "Did M1 write a film and edit a character",
        "?x0 a fictional_universe.fictional_character",
        "?x1 a film.film",
        "M1 film.editor.film ?x0",
        "M1 film.writer.film ?x1",
    )
    assert outputs(one, "parse")[2].startswith("count | M1 [ > write ] ?x1 .")


@pytest.mark.parametrize(
    "question", ["Did M0 tickle M1", "Did M0 | edit . M1", "Did M0 edit M1" + " and edit M1" * 99]
)
def test_a_question_outside_the_grammar_takes_one_step(question):
    one = example(question, "M0 tickles M1")
    assert outputs(one, "parse") == ["count M0 [ tickles ] M1 . [END]"]


terms = st.sampled_from(["?x0", "?x1", "M0", "M1"])
triples = st.lists(st.tuples(terms, st.sampled_from(["a", "p", "q"]), terms), min_size=1)
filters = st.lists(st.tuples(terms, st.just("!="), terms), max_size=3)


@settings(derandomize=True, max_examples=200)
@given(st.sampled_from(list(HEADERS)), triples, filters, st.randoms())
def test_groups_in_any_order_restore_to_the_query(header, triples, filters, rng):
    clauses = sorted([*triples, *(("FILTER", "(", *one, ")") for one in filters)])
    query = (*HEADERS[header], *join(clauses, (".",)), "}")
    groups = [group.tokens() for group in groups_of(query)]
    rng.shuffle(groups)
    assert restore((header, *join(groups, ()))) == query


@pytest.mark.parametrize(
    "text",
    ["", "M0", "count M0 [ p ] M1", "count M0 [ ] M1 .", "count ] p [ .", "count M0 [ p ] M1 . |"],
)
def test_what_is_not_the_short_form_is_left_as_it_is(text):
    assert restore(tokenise(text)) == tokenise(text)


def test_a_runaway_output_is_not_multiplied_out():
    short = tokenise(f"count {'M0 ' * 99} [ {'p ' * 99} ] {'M1 ' * 99} .")
    assert restore(short) == short


@pytest.mark.skipif(not REAL.is_dir(), reason="CFQ's files are not here")
def test_real_examples_have_steps_in_every_scheme_and_nearly_all_are_parsed():
    sides = [
        (REAL / f"train_{side}.txt").read_text().splitlines()[::320]
        for side in ("encode", "decode")
    ]
    examples = [Example(*map(tokenise, pair)) for pair in zip(*sides, strict=True)]
    assert sum(parse(one) is not None for one in examples) > 0.98 * len(examples)
    for step in (s for one in examples for name in TASK.schemes for s in TASK.steps_of(one, name)):
        for token, origin in zip(step.output, step.origins, strict=True):
            assert origin == NOT_COPIED or step.input[origin] == token
