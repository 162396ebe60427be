from iterdec.core.steps import Example
from iterdec.training.validation import QUICK, for_one_step


def example(source, answer, *others):
    rows = tuple(example(source, other) for other in others)
    return Example(("a",) * source, ("b",) * answer, alternatives=rows)


def test_a_runaway_ends_soon_after_the_longest_right_answer():
    options = for_one_step(QUICK, [example(3, 4), example(2, 1, 9)], "words")
    assert options.length_for(("a",)) == 9
    assert options.steps_for(("a",)) == QUICK.steps_for(("a",))


def test_one_long_answer_does_not_raise_the_limit_for_the_rest():
    assert for_one_step(QUICK, [example(3, 4), example(8000, 8000)], "words") == QUICK


def test_there_is_room_for_accents_that_are_written_apart():
    assert for_one_step(QUICK, [Example(("a",), ("t", "ệ"))], "characters").max_length == 4
