import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.errors import InputError
from iterdec.core.settings import IN_PYTHON, Settings
from iterdec.core.steps import Example, direct, tokenise
from iterdec.core.task import Task
from iterdec.training.choices import resolve
from iterdec.training.dataset import prepare
from iterdec.training.unseen import scarce_copies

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
