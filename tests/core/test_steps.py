import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.errors import InputError
from iterdec.core.steps import (
    END,
    MAX_TOKENS,
    SUSPECT_TOKENS,
    Example,
    Feedback,
    Scheme,
    direct,
    normalised,
    spell,
    tokenise,
)


def test_provenance_tells_equal_words_apart():
    scheme = Scheme(lambda row: [row[2], "a", row[0], END])
    (step,) = scheme.unroll(("a", "b", "a"))
    assert step.output == ("a", "a", "a", END)
    assert step.origins == (2, -1, 0, -1)
    assert {type(token) for token in step.output} == {str}


def test_provenance_is_relative_to_the_steps_own_input():
    kept = []

    def step(row):
        kept.append(row.pop())  # Changing the list in place is allowed.
        return [kept[0], *row] if len(kept) == 1 else [kept[0], row[0], END]

    first, second = Scheme(step).unroll(("a", "b"))
    assert first.origins == (1, 0)
    assert second.origins == (-1, 0, -1)


@pytest.mark.parametrize(
    ("rule", "next_input", "answer"),
    [
        ("rewrite", "c", "c"),
        ("last", "s [SEP2] c", "a b + c"),
        ("all", "s [SEP2] a b | c", "a b + c"),
    ],
)
def test_feedback_rules(rule, next_input, answer):
    feedback, outputs = Feedback(rule, separator=("|",), joiner=("+",)), [("a", "b"), ("c",)]
    assert spell(feedback.next_input(("s",), outputs)) == next_input
    assert spell(feedback.answer(outputs)) == answer


def test_steps_must_lead_to_the_answer():
    with pytest.raises(InputError, match="another answer"):
        direct(lambda row: row).gold_steps(Example(("a",), ("b",)))


def test_a_step_function_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr("iterdec.core.steps.MAX_GOLD_STEPS", 5)
    with pytest.raises(InputError, match="no step ends in"):
        list(Scheme(lambda row: row).unroll(("a",)))
    with pytest.raises(InputError, match="longer than the limit"):
        list(Scheme(lambda row: row * 100).unroll(("a",)))


def test_only_the_whole_token_end_is_reserved():
    assert tokenise("x[END]y <pad> <unk>") == ("x[END]y", "<pad>", "<unk>")
    assert spell(tokenise(" [END] ", "characters"), "characters") == " [END] "
    with pytest.raises(InputError, match="reserved"):
        tokenise("a [END]")


@pytest.mark.parametrize(("unit", "token"), [("words", "a "), ("characters", "a")])
def test_the_length_limit(unit, token):
    assert len(tokenise(token * MAX_TOKENS, unit)) == MAX_TOKENS
    with pytest.raises(InputError, match="limit of 8,192"):
        tokenise(token * (MAX_TOKENS + 1), unit)


def test_an_accent_is_the_same_however_it_was_saved():
    assert tokenise("cafe\u0301") == ("caf\xe9",)
    assert tokenise("e\u0301", "characters") == ("\xe9",)


@pytest.mark.parametrize(
    ("step", "rule"),
    [
        (lambda row: [*row, "x"], "rewrite"),
        (lambda row: [str(int(row[0]) + 1), *["x"] * 900], "rewrite"),
        (lambda row: ["x"] * 9, "all"),
    ],
    ids=["growing", "wide", "history"],
)
def test_steps_that_never_end_are_refused_before_much_is_recorded(step, rule):
    recorded = 0
    with pytest.raises(InputError, match="limit of"):  # noqa: PT012
        for one in Scheme(step, Feedback(rule)).unroll(("0",)):
            recorded += len(one.input)
            assert recorded < SUSPECT_TOKENS


def test_many_steps_that_do_end_keep_their_origins():
    steps = list(Scheme(lambda row: row[1:] or [END]).unroll(("a",) * 600))
    assert sum(len(step.input) for step in steps) > SUSPECT_TOKENS
    assert [step.origins for step in steps[:-1]] == [tuple(range(1, n)) for n in range(600, 1, -1)]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["a", "ɔ", "é", "\u0301", "\u0323", "\u1100", "\u1161", " "])))
def test_characters_are_normalised_as_they_would_be_read(characters):
    read = tokenise("".join(characters), "characters")
    assert normalised((*characters, END), "characters") == (*read, END)
    assert spell(characters, "characters") == "".join(read)
