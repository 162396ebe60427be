"""Drafting, against a model that writes a given output."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterdec.core.vocabulary import HALT, START, STOP
from iterdec.models.search.drafting import drafted


class Writer:
    """Goes wrong, as a real model would, once it has read anything but its own output."""

    def __init__(self, outputs):
        self.rows = [(output, []) for output in outputs]
        self.passes = 0

    def check(self, tokens, firsts):
        self.passes += 1
        choices = []
        for (output, read), new, first in zip(self.rows, tokens, firsts, strict=True):
            del read[first:]
            for token in new:
                read.append(token)
                right = read == [START, *output[:-1]][: len(read)]
                choices.append(output[len(read) - 1] if right else token)
        return choices, [-1.0] * len(choices)

    def select(self, rows):
        self.rows = [self.rows[row] for row in rows]


words = st.lists(st.integers(5, 8), max_size=12)
inputs = st.lists(st.sampled_from([HALT, 5, 6, 7, 8]), max_size=12)
cases = st.tuples(inputs, words, st.sampled_from([STOP, HALT]), st.integers(1, 13))


@settings(derandomize=True, max_examples=200)
@given(st.lists(cases, min_size=1, max_size=5))
def test_the_output_is_the_models_whatever_the_input(rows):
    sources, outputs, ends, limits = zip(*rows, strict=True)
    writer = Writer([[*output, end] for output, end in zip(outputs, ends, strict=True)])
    for found, (_, output, end, limit) in zip(drafted(writer, sources, limits), rows, strict=True):
        assert found.complete == (len(output) <= limit)
        assert found.ids == ([*output, end] if found.complete else output[:limit])
        assert found.score == -(min(len(output), limit) + 1)


SOURCE = list(range(10, 110))


@pytest.mark.parametrize(
    "output",
    [
        [5, 5, 6] * 30,
        SOURCE,
        SOURCE[::-1],
        SOURCE[:50] + SOURCE[60:],
        [*SOURCE[:50], 5, *SOURCE[50:]],
    ],
)
def test_a_loop_or_an_edit_of_the_input_takes_few_passes(output):
    writer = Writer([[*output, STOP]])
    assert drafted(writer, [SOURCE], [200])[0].ids == [*output, STOP]
    assert writer.passes <= 12
