import json
import subprocess
import sys

import pytest

import iterdec
from iterdec.tasks.addition import column


def each(step):
    return lambda texts: [step(text) for text in texts]


def add(text):
    return " ".join(column(text.split()))


def test_a_function_predicts_and_traces():
    wrapped = iterdec.wrap(each(add))
    assert wrapped.predict(["9 9 + 1", "", "1 + 1"]) == ["1 0 0", "", "2"]
    trace = wrapped.trace("1 2 + 3")
    assert [" ".join(step.output) for step in trace.steps] == ["1 + = 5", "1 5 [END]"]


@pytest.mark.parametrize("feedback", ["rewrite", "last", "all"])
@pytest.mark.parametrize("tokens", ["words", "characters"])
def test_a_function_that_knows_the_exported_steps_gets_every_answer(
    cli, tmp_path, feedback, tokens
):
    traces, steps = tmp_path / "traces.jsonl", tmp_path / "steps.jsonl"
    rows = ({"source": f"a {n}", "steps": [f"b {n} ", f" é{n} "]} for n in range(30))
    traces.write_text("\n".join(map(json.dumps, rows)))
    flags = "--feedback", feedback, "--tokens", tokens, "--hold-out", "none"
    assert cli("export", traces, "--as", "steps", "--out", steps, *flags).status == 0
    table = dict(json.loads(line).values() for line in steps.read_text().splitlines())
    result = iterdec.wrap(each(table.get), feedback, tokens).evaluate(traces).tests["test"]
    assert (result.correct, result.single_steps.correct) == (30, 60)


def test_a_failure_names_its_first_wrong_step():
    careless = iterdec.wrap(each(lambda text: add(text).replace("carry", "=")))
    result = careless.evaluate("addition", test_sets=["20-digits"], limit=5).tests["20-digits"]
    assert len(result.failures) == 5
    for step in (one.first_wrong_step for one in result.failures):
        assert step.gold == add(step.input) != step.output
    [failure] = careless.evaluate([("1 + 1", "2"), ("5 + 5", "1 0")]).tests["test"].failures
    assert (failure.answer, failure.first_wrong_step) == ("0 0", None)


def test_a_function_that_never_ends_meets_the_limits():
    assert iterdec.wrap(list).trace("a").status == "cycle"
    assert iterdec.wrap(each(lambda text: f"{text} {text}")).trace("a").status == "truncated"
    assert iterdec.wrap(each(lambda text: f"{text}a")).trace("a").status == "did_not_halt"
    assert iterdec.wrap(each(lambda _: "a [END] b")).predict(["a"]) == [""]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda _: "a", "list of texts, not str"),
        (lambda _: [], "one text for each"),
        (lambda _: [None], "not NoneType"),
        (lambda _: 1 / 0, "test_wrap.py, line"),
    ],
)
def test_a_faulty_function_is_told_what_is_wrong(function, reason):
    with pytest.raises(iterdec.InputError, match=reason):
        iterdec.wrap(function).predict(["a"])


def test_it_needs_no_torch():
    code = "import iterdec, sys; iterdec.wrap(list).predict(['a']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
