import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import iterdec
from iterdec.core.errors import InputError
from iterdec.core.settings import IN_PYTHON, Settings
from iterdec.core.steps import Example, direct, tokenise
from iterdec.core.task import Task
from iterdec.training.dataset import prepare
from iterdec.training.plan import resolve
from iterdec.training.unseen import private_words, scarce_copies

WORDS = st.lists(st.sampled_from("abcde"), min_size=1, max_size=3).map(tuple)
PAIRS = [
    ("Ann ran", "run Ann"),
    ("Ann hid", "hide Ann"),
    ("Ann sat", "sit Ann"),
    ("Bo ran", "run Bo"),
    ("Bo ran", "run Bo"),
    ("Bo hid", "hide Bo"),
]
EXAMPLES = [Example(*map(tokenise, pair)) for pair in PAIRS]


def test_a_repeated_source_counts_once_and_a_translated_word_is_kept():
    assert scarce_copies(EXAMPLES, 2) == set()
    assert scarce_copies(EXAMPLES, 3) == {"Bo"}
    assert scarce_copies(EXAMPLES, 4) == {"Ann", "Bo"}


@settings(derandomize=True)
@given(st.lists(st.builds(Example, WORDS, WORDS), max_size=5), st.integers(1, 4))
def test_scarce_copies_are_those_of_the_definition(examples, fewest):
    assert scarce_copies(examples, fewest) == {
        word
        for word in "abcde"
        if 0 < len({one.source for one in examples if word in one.source}) < fewest
        and all((word in one.source) == (word in one.answer) for one in examples)
    }


def test_a_scarce_word_stays_out_of_the_vocabulary_of_a_model_that_can_copy_it():
    def words(**chosen):
        valid = {"valid": [Example(("Cy", "ran"), ("run", "Cy"))]}
        task = Task("names", "", {"direct": direct()}, EXAMPLES, given=valid)
        return set(prepare(task, Settings(valid=IN_PYTHON, **chosen)).vocabulary.words)

    assert words() - words(min_sources=3) == {"Bo"}
    assert "Bo" in words(min_sources=3, unknown_rate=0)


def test_it_is_refused_for_a_model_that_cannot_copy():
    with pytest.raises(InputError, match="min_sources needs a model that copies"):
        resolve("addition", "fast", {"model": "rnn", "min_sources": 3})


@pytest.mark.parametrize("answer", ["{code} {name}", "dear {name}", "{tier}"])
def test_names_and_codes_stay_out_of_the_vocabulary_of_a_users_file(tmp_path, answer):
    people = [{"name": f"N{n // 2}", "code": f"A{n // 2}", "tier": "xy"[n % 2]} for n in range(80)]
    rows = [("{name} has {code} at {tier}".format(**one), answer.format(**one)) for one in people]
    iterdec.train(rows, tmp_path, tokens="words", updates=1, width=8, quiet=True)
    words = set(json.loads((tmp_path / "vocabulary.json").read_text()))
    assert words - {"dear"} == {"has", "at", "x", "y"}


def test_a_rare_word_that_calls_for_its_answer_is_not_private():
    translated = [Example((f"w{n}", "please"), (f"t{n}",)) for n in range(9)]
    operators = [Example((name, "please"), ("ok",)) for name in ("go", "stop")] * 3
    assert private_words(translated + operators + EXAMPLES) == {"Ann", "Bo"}
