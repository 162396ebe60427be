import math
import random
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import islice, product

import pytest

from iterdec.core.errors import InputError
from iterdec.core.steps import END, SEP, SEP2, Feedback, is_last, without_end
from iterdec.core.vocabulary import HALT, STOP, Vocabulary
from iterdec.loop import predictor as loop
from iterdec.loop.options import GREEDY, MAX_BEAM, Options
from iterdec.loop.predictor import Predictor
from iterdec.models import batching
from iterdec.models.interface import Model
from iterdec.models.search import step_model
from iterdec.models.search.step_model import NetworkStepModel

from fakes import TokenDecoder, offering, tiny_span_model

VOCABULARY = Vocabulary(["a", "b", "c", "d", "e", " ", "<pad>", SEP, SEP2])
REWRITE = Feedback()
ACROSS = Options(3, across_steps=True)

every_search = pytest.mark.parametrize("search", [GREEDY, Options(3), Options(3, 1.0), ACROSS])


class ScriptedModel:
    def __init__(self, outputs):
        self.script = offering(cache(outputs))
        self.batches = []

    def start(self, inputs):
        self.batches.append(inputs)
        return TokenDecoder(self.script, inputs)

    longest_input = Model.longest_input
    longest_output = Model.longest_output
    compiled_greedy = Model.compiled_greedy
    verifier = Model.verifier


def scripted(outputs, feedback=REWRITE):
    """A predictor that follows `outputs(input)`, a table of output texts and probabilities."""

    def encoded(ids):
        table = outputs(" ".join(VOCABULARY.decode(ids, {})))
        return {closed(words(text)): probability for text, probability in table.items()}

    return in_loop(ScriptedModel(encoded), feedback)


def in_loop(network, feedback=REWRITE):
    return Predictor(NetworkStepModel(network, VOCABULARY), feedback)


def closed(tokens):
    return (*VOCABULARY.encode(without_end(tokens), {}), HALT if is_last(tokens) else STOP)


def words(text):
    return tuple(text.split())


def trace(predictor, source, search=GREEDY, **limits):
    return next(predictor.trace([words(source)], replace(search, **limits)))


def answers(traces):
    return [" ".join(one.answer) if one.status == "halted" else one.status for one in traces]


def countdown(text):
    return {text[2:]: 1} if len(text) > 1 else {f"{text} {END}": 1}


def at_random(text):
    rng = random.Random(text)
    outputs = rng.sample(["a", "b", "c", "a b", "b c a", "a [END]", "b [END]", "c c [END]"], 3)
    odds = [rng.random() for _ in outputs]
    return {output: part / sum(odds) for output, part in zip(outputs, odds, strict=True)}


def every_trace(source, feedback, penalty, steps, outputs=(), seen=()):
    """The rank and the answer, or else the ending, of each trace under `at_random`."""
    here = feedback.next_input(source, outputs)
    if here in seen or len(outputs) == steps:
        yield 0, "cycle" if here in seen else "did_not_halt"
        return
    for text, probability in at_random(" ".join(here)).items():
        rank = math.log(probability) / len(closed(words(text))) ** penalty
        taken = (*outputs, without_end(words(text)))
        if is_last(words(text)):
            yield rank, " ".join(feedback.answer(taken))
        else:
            for rest, end in every_trace(source, feedback, penalty, steps, taken, (*seen, here)):
                yield rank + rest, end


@every_search
def test_a_trace_halts_with_its_steps_and_answer(search):
    found = trace(scripted(countdown), "a b c", search)
    assert (found.status, found.answer, found.score) == ("halted", ("c",), 0)
    assert [(step.input, step.output) for step in found.steps] == [
        (("a", "b", "c"), ("b", "c")),
        (("b", "c"), ("c",)),
        (("c",), ("c", END)),
    ]


@every_search
@pytest.mark.parametrize(
    ("outputs", "feedback", "status", "steps"),
    [
        (lambda text: {f"{text} a": 1}, REWRITE, "did_not_halt", 5),
        (lambda text: {"b" if text == "a" else "a": 1}, REWRITE, "cycle", 2),
        (lambda text: {"": 1}, REWRITE, "cycle", 2),
        (lambda text: {"b": 1}, Feedback("last"), "cycle", 2),
        (lambda text: {f"{text} {text}": 1}, REWRITE, "truncated", 4),
        (lambda text: {"a b c d": 1}, Feedback("all"), "truncated", 3),
    ],
)
def test_a_trace_that_fails_says_how_and_has_no_answer(search, outputs, feedback, status, steps):
    found = trace(scripted(outputs, feedback), "a", search, max_steps=5, max_length=10)
    assert (found.status, len(found.steps), found.answer) == (status, steps, ())


@every_search
def test_a_trace_may_just_reach_its_limits(search):
    predictor = scripted(countdown)
    assert trace(predictor, "a b c d", search, max_steps=4, max_length=3).status == "halted"
    assert trace(predictor, "a b c d", search, max_steps=3).status == "did_not_halt"
    assert trace(predictor, "a b c d", search, max_length=2).status == "truncated"


@every_search
def test_default_limits_come_from_each_source_alone(search, monkeypatch):
    predictor = scripted(lambda text: {f"{text} a": 1})
    sources = [("a",), ("a",) * 32]
    monkeypatch.setattr(Options, "SCALE", 1 / 64)
    together = list(predictor.trace(sources, search))
    assert [len(one.steps) for one in together] == [4, 9]
    assert [one.status for one in together] == ["did_not_halt", "truncated"]
    assert together == [next(predictor.trace([one], search)) for one in sources]


@every_search
def test_an_answer_may_be_longer_than_256_tokens(search):
    found = trace(scripted(lambda text: {"b " * 300 + END: 1}), "a", search)
    assert found.answer == ("b",) * 300


@every_search
def test_empty_sources_take_no_step(search, monkeypatch):
    monkeypatch.setattr(loop, "LIVE_TOKENS", 20)
    predictor = scripted(countdown)
    found = list(predictor.trace([(), ("a", "b"), (), (), ("c",)], search))
    assert answers(found) == ["empty", "b", "empty", "empty", "c"]
    assert found[0].steps == ()
    assert list(predictor.trace([], search)) == []
    assert predictor.step([], [], search) == []


@every_search
def test_unseen_and_special_looking_words_are_copied_as_typed(search):
    predictor = in_loop(ScriptedModel(lambda ids: {(*ids[::-1], HALT): 1}))
    sources = [
        ("zork", "a", "blip", "zork"),
        ("blip", "Zork"),
        ("x[END]y", "<pad>", "<unk>", "<s>", "[END]x"),
        tuple(" a  é\t"),
    ]
    found = list(predictor.trace(sources, search))
    assert [one.answer for one in found] == [source[::-1] for source in sources]


def test_two_unseen_words_are_two_answers():
    model = ScriptedModel(lambda ids: {(ids[0], HALT): 0.6, (ids[1], HALT): 0.4})
    (found,) = in_loop(model).nbest([("zork", "blip")], GREEDY, 5)
    assert answers(found) == ["zork", "blip"]


@pytest.mark.parametrize("feedback", [REWRITE, Feedback("last"), Feedback("all", (SEP,), (SEP,))])
@pytest.mark.parametrize("penalty", [0, 1])
def test_a_wide_beam_across_steps_equals_exhaustive_search(feedback, penalty):
    predictor, search = scripted(at_random, feedback), Options(32, penalty, across_steps=True)
    sources = [words(text) for text in ("a", "b", "c", "d", "e", "a b", "d d", "e a")]
    expected = []
    for source in sources:
        ends = [end for _, end in sorted(every_trace(source, feedback, penalty, 3), reverse=True)]
        halted = [end for end in ends if end not in ("cycle", "did_not_halt")]
        expected.append(list(dict.fromkeys([ends[0], *halted])))
    assert max(map(len, expected)) > 2
    for count in (1, 2, 32):
        found = list(predictor.nbest(sources, replace(search, max_steps=3), count))
        assert [answers(traces) for traces in found] == [ends[:count] for ends in expected]


def test_only_a_beam_across_steps_can_undo_a_step():
    table = {
        "a": {"b": 0.6, "c": 0.4},
        "b": {"a [END]": 0.55, "b [END]": 0.45},
        "c": {"d": 1},
        "d": {"d [END]": 1},
    }
    predictor = scripted(table.get)
    assert answers(trace(predictor, "a", one) for one in (GREEDY, Options(3), ACROSS)) == list(
        "aad"
    )
    (found,) = predictor.nbest([("a",)], GREEDY, 9)
    assert answers(found) == ["d", "a", "b"]
    assert [math.exp(one.score) for one in found] == pytest.approx([0.4, 0.33, 0.27])


def test_a_step_and_a_trace_take_the_best_output_of_the_beam():
    predictor = scripted(lambda text: {"a a [END]": 0.32, "a b [END]": 0.28, "b [END]": 0.4})
    for search, answer in ((GREEDY, ("a", "a")), (Options(2), ("b",))):
        ((step, complete),) = predictor.step([("a",)], [9], search)
        assert (step.output, complete) == ((*answer, END), True)
        assert trace(predictor, "a", search).answer == answer


def test_traces_that_meet_leave_room_for_another():
    table = {
        "a": {"b": 0.6, "c": 0.4},
        "b": {"d": 1},
        "c": {"d": 0.9, "e": 0.1},
        "d": {"d [END]": 1},
        "e": {"e [END]": 1},
    }
    (found,) = scripted(table.get).nbest([("a",)], GREEDY, 2)
    assert answers(found) == ["d", "e"]
    assert found[0].score == pytest.approx(math.log(0.6))


@pytest.mark.parametrize(("stuck", "listed"), [(0.9, ["cycle", "b"]), (0.1, ["b"])])
def test_a_failure_is_listed_only_if_it_beats_every_answer(stuck, listed):
    predictor = scripted(lambda text: {"a": stuck, "b [END]": 1 - stuck})
    assert answers(next(predictor.nbest([("a",)], ACROSS, 3))) == listed


class Counting:
    """Shows the model one input until three outputs are in."""

    def next_input(self, source, outputs):
        assert len(outputs) <= 3, "asked for an input after the last step"
        return source if len(outputs) < 3 else ("e",)

    def answer(self, outputs):
        return (str(len(outputs)),)


@every_search
def test_a_repeated_input_is_no_cycle_under_a_users_rule(search):
    predictor = scripted(lambda text: {END if text == "e" else "b": 1}, Counting())
    assert trace(predictor, "a", search).answer == ("4",)
    assert trace(predictor, "a", search, max_steps=3).status == "did_not_halt"


def test_an_empty_first_output_is_no_cycle_in_a_history_with_separators():
    feedback = Feedback("all", separator=(SEP,))
    predictor = scripted(lambda text: {"b [END]" if SEP in words(text) else "": 1}, feedback)
    assert trace(predictor, "a").answer == ("b",)


@pytest.mark.parametrize("count", [1, 3])
def test_a_source_is_traced_the_same_alone_and_beside_a_long_one(count):
    predictor = in_loop(tiny_span_model(len(VOCABULARY)))
    source, limits = ("a", "zork"), Options(3, max_steps=3, max_length=6)
    (alone,) = predictor.nbest([source], limits, count)
    _, beside = predictor.nbest([("b", "blip") * 40, source], limits, count)
    assert answers(beside) == answers(alone)
    assert [one.score for one in beside] == pytest.approx([one.score for one in alone])


def test_a_wider_beam_takes_fewer_inputs_at_once():
    predictor = scripted(lambda text: {END: 1})
    list(predictor.trace(islice(product("abc", repeat=16), 100), Options(8)))
    assert max(map(len, predictor.model.network.batches)) * 16 * 8 == batching.INFERENCE_TOKENS


@every_search
def test_a_state_that_several_sources_reach_is_decoded_once(search):
    sources = [words(text) for text in ("a b c", "a b c", "d d b c", "b c")]
    predictor = scripted(countdown)
    found = list(predictor.trace(sources, replace(search, max_length=9, across_steps=False)))
    decoded = [tuple(ids) for batch in predictor.model.network.batches for ids in batch]
    assert len(decoded) == len({step.input for one in found for step in one.steps})


@pytest.mark.parametrize("limits", [(2, 3), (3, 2)])
def test_a_shared_state_keeps_each_sources_own_limit(limits):
    found = scripted(lambda text: {"b b b": 1}).step([("a",)] * 2, limits)
    assert [(len(step.output), done) for step, done in found] == [(n, n == 3) for n in limits]


@pytest.mark.parametrize("more", [0, 1, 300])
def test_an_output_may_outgrow_its_first_room(more):
    length = 2 + step_model.FIRST_ROOM + more
    predictor = scripted(lambda text: {"b " * length + END: 1})
    assert trace(predictor, "a").answer == ("b",) * length
    assert trace(predictor, "a", max_length=length - 1).status == "truncated"


def test_a_new_source_joins_as_soon_as_there_is_room(monkeypatch):
    monkeypatch.setattr(loop, "LIVE_TOKENS", 2 * loop.OVERHEAD)
    predictor = scripted(countdown)
    list(predictor.trace([words("a a a a a a"), *product("bcde")]))
    assert list(map(len, predictor.model.network.batches))[:4] == [2] * 4


def test_sources_wait_behind_a_slow_one_only_up_to_a_bound(monkeypatch):
    monkeypatch.setattr(loop, "LIVE_TOKENS", 200)
    monkeypatch.setattr(loop, "HELD_TOKENS", 1000)
    sources = iter([("a",) * 50, *[("b",)] * 1000])
    next(scripted(countdown).trace(sources))
    assert len(list(sources)) > 1000 - 1000 / loop.OVERHEAD


@pytest.mark.parametrize("size", [0, -1, MAX_BEAM + 1, 2.5])
def test_a_bad_beam_or_count_is_refused(size):
    with pytest.raises(InputError, match=f"beam .* 1 to {MAX_BEAM}"):
        Options(size)
    with pytest.raises(InputError, match=f"n-best .* 1 to {MAX_BEAM}"):
        scripted(countdown).nbest([], GREEDY, size)


@pytest.mark.parametrize("penalty", [-0.1, 1000, math.inf, math.nan])
def test_a_bad_length_penalty_is_refused(penalty):
    with pytest.raises(InputError, match="length penalty"):
        Options(2, penalty)


def test_any_step_model_runs_in_the_loop_without_torch():
    code = """
import sys
import iterdec.files.answering, iterdec.runs.tasks
from iterdec.core.steps import END, Feedback
from iterdec.core.trace import TraceStep
from iterdec.loop.predictor import Predictor
from iterdec.loop.step_model import Proposal

class Shortening:
    def propose(self, requests, search):
        steps = (TraceStep(tokens, tokens[1:] or (*tokens, END), 0) for tokens, *_ in requests)
        return [[Proposal(step, True, 0)] for step in steps]

[trace] = Predictor(Shortening(), Feedback()).trace([("a", "b", "c")])
assert (trace.answer, len(trace.steps)) == (("c",), 3)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
