from itertools import islice

from iterdec.core.settings import Settings
from iterdec.core.steps import Step
from iterdec.core.vocabulary import Vocabulary
from iterdec.models.batching import StepTable, by_length, training_batches


def table_of(count):
    inputs = [(f"w{number}", *["common"] * (number % 9)) for number in range(count)]
    steps = [Step(words, words[:1], (0,)) for words in inputs]
    return StepTable(steps, Vocabulary(word for words in inputs for word in words))


def test_batches_stay_within_their_tokens_or_hold_one_row():
    assert by_length(range(5), [3, 50, 2, 3, 4], tokens=9) == [[2, 0, 3], [4], [1]]


def test_an_epoch_holds_each_step_once():
    for size in {"batch_tokens": 20}, {"batch_steps": 7}:
        batches = training_batches(table_of(300), Settings().changed(size, {"unknown_rate": 0}))
        steps = islice((step for batch in batches for step in batch), 300)
        assert len({step.input[0] for step in steps}) == 300


def test_skipping_batches_equals_taking_them():
    table, settings = table_of(300), Settings(batch_tokens=64, unknown_rate=0.5)
    taken = list(islice(training_batches(table, settings), 40, 45))
    assert taken == list(islice(training_batches(table, settings, skip=40), 5))


def test_only_rare_words_are_hidden_and_alike_in_input_and_output():
    table = table_of(300)
    for step in next(training_batches(table, Settings(unknown_rate=1))):
        assert step.output[0] == step.input[0] >= len(table.vocabulary)
        assert all(id_ < len(table.vocabulary) for id_ in step.input[1:])
