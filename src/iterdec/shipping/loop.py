"""The whole loop as a graph, around a model's step. It follows loop/frontier.py, for one trace."""

from collections.abc import Sequence

import onnx
from onnx import helper

from iterdec.core.steps import MAX_TOKENS, SEP2, Feedback, Tokens
from iterdec.core.vocabulary import HALT, STOP, Vocabulary
from iterdec.loop.frontier import repeats_for_ever
from iterdec.loop.options import LENGTH, PER_TOKEN, STEPS
from iterdec.shipping.graph import BOOL, FLOAT, INT, Graph, Value
from iterdec.shipping.layers import Stepper


def joining_words(feedback: Feedback) -> Tokens:
    """Those that the loop writes itself, which training may never have seen."""
    return () if feedback.rule == "rewrite" else (SEP2, *feedback.separator, *feedback.joiner)


def whole_loop(
    step: Stepper, feedback: Feedback, vocabulary: Vocabulary, once: bool
) -> onnx.ModelProto:
    """With `once`, no step asks for another, so the graph is spared the loop."""
    g = Graph()
    source = Value(g, "source")
    max_length = g.Min(source.size() * PER_TOKEN + LENGTH, MAX_TOKENS)

    def appended(turn: Value, so_far: Value, between: Tokens, output: Value) -> Value:
        gap = vocabulary.encode(between, {})
        return g.join(so_far, g.Slice(gap, [0], (turn * len(gap)).view(1)), output)

    def take_step(turn: Value, *state: Value) -> Sequence[object]:
        before, mark, history, answer, _, score = state
        output, closing, gain = step(before, max_length)
        if feedback.rule == "rewrite":
            after = answer = output
        else:
            keeps_all = feedback.rule == "all"
            history = appended(turn, history, feedback.separator, output) if keeps_all else output
            after = g.join(first, history)
            answer = appended(turn, answer, feedback.joiner, output)
        going = closing.equals(STOP) & (after.size() <= max_length) & (turn + 1 < max_steps)
        if repeats_for_ever(feedback):  # A mark that moves every 8 steps finds the usual cycles.
            going = going & ~_same(after, mark)
            [mark] = g.either(g.Mod(turn, 8).equals(0), lambda: [after], lambda: [mark])
        return going, after, mark, history, answer, closing.equals(HALT), score + gain

    first = source if feedback.rule == "rewrite" else g.join(source, vocabulary.encode([SEP2], {}))
    if once:  # An empty source gets no answer, but the step needs a token to read.
        filled = g.Pad(first, first.size().equals(0).to(INT) * [0, 1])
        answer, closing, score = step(filled, max_length)
        halted = closing.equals(HALT)
    else:
        max_steps = source.size() * PER_TOKEN + STEPS
        *_, answer, halted, score = g.repeat(take_step, first, first, [], [], False, 0.0)
    halted = halted & (source.size() > 0)
    answer = g.Slice(answer, [0], (answer.size() * halted.to(INT)).view(1))
    info = helper.make_tensor_value_info
    outputs = [
        (info("answer", INT, ["m"]), answer),
        (info("halted", BOOL, []), halted.view()),
        (info("score", FLOAT, []), score.view()),
    ]
    return g.model([info("source", INT, ["n"])], outputs)


def _same(one: Value, other: Value) -> Value:
    """Whether two rows of ids are equal. Joined both ways round, they have the same length."""
    g = one.graph
    equal = g.join(one, [-1], other).equals(g.join(other, [-1], one))
    return g.ReduceMin(equal.to(INT), keepdims=0).equals(1)
