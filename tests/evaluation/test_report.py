import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from html.parser import HTMLParser
from random import Random

import pytest

import iterdec
from iterdec.cli import main
from iterdec.core.steps import END, Example
from iterdec.core.trace import Trace, TraceStep
from iterdec.evaluation.diagnosis import Failure, WrongStep
from iterdec.evaluation.mistakes import Confusion
from iterdec.evaluation.report import charts, failures
from iterdec.evaluation.report.cases import STEPS_SHOWN, describe_case
from iterdec.evaluation.report.comparisons import comparisons
from iterdec.evaluation.report.findings import FAILURES_SHOWN, examine, short_names
from iterdec.evaluation.report.marking import TOKENS_SHOWN, excerpt, pieces, roles
from iterdec.evaluation.report.page import render
from iterdec.evaluation.scores import Score
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Metrics
from iterdec.runs.tasks import Selection

AWKWARD = ("<script>", "window.ran=1", "</script>", "$x$", "{{7*7}}", '"><b>', "<!--", "&lt;")
TINY = {"updates": 4, "valid_every": 2, "valid_examples": 2, "width": 16, "layers": 1}
LIMITS = ("--max-steps", "4", "--max-length", "16")

OWN_MODEL = """
from iterdec.models.rnn import RecurrentModel
from iterdec.models.user_code import UserCode

def model(vocabulary, settings):
    tiny = settings.changed({"width": 8, "layers": 1, "attention": "none"})
    return RecurrentModel(tiny, vocabulary, UserCode())
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self._texts = [], []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)

    def values(self, *names):
        return [found[name] for _, found in self.tags for name in names if name in found]


def train(task, out, **settings):
    return iterdec.train(str(task), out, quiet=True, **TINY | settings).path


def report(out, *arguments):
    assert main(["report", *map(str, arguments), "--out", str(out), *LIMITS]) == 0
    return Page(out.read_text(encoding="utf-8"))


def findings(path):
    run = iterdec.load(path)
    selected, options = run._trained.task.select(Selection()), Options(max_steps=4, max_length=16)
    scores = run._trained.evaluate(selected, options)
    return examine(
        run._trained.folder, path.name, run._trained.subject, selected.tests, options, scores
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def traces(folder):
    """Each step drops the first token."""
    rng, path = Random(0), folder / "{{7*7}} $x$.jsonl"
    with path.open("w") as file:
        for _ in range(60):
            words = [*AWKWARD[:3], *rng.sample(AWKWARD[3:], 5)]
            steps = [" ".join(words[at:]) for at in range(1, rng.randint(3, 4))]
            print(json.dumps({"source": " ".join(words), "steps": steps}), file=file)
    return path


@pytest.fixture(scope="module")
def stepwise(folder, traces):
    return train(traces, folder / "&lt; $x$ {{7*7}}")


@pytest.fixture(scope="module")
def direct(folder, traces):
    return train(traces, folder / "direct", scheme="direct", model="transformer")


@pytest.fixture(scope="module")
def page(folder, stepwise, direct):
    return report(folder / "both.html", stepwise, direct)


def test_users_text_stays_text(page):
    assert page.count("script") == 1
    for text in *AWKWARD, "&lt; $x$ {{7*7}}", "{{7*7}} $x$.jsonl":
        assert text in page.text


def test_control_characters_are_spelt_out(stepwise):
    html = render([replace(findings(stepwise), name="a\u202e\x1b\udc80b")])
    assert rb"a\u202e\x1b\udc80b" in html.encode()


def test_the_page_needs_nothing_else(page):
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    for link in page.values("href", "src", "xlink:href"):
        assert link.startswith("data:image/png") or link.removeprefix("#") in ids
    assert set(page.values("aria-controls")) <= set(ids)


def test_scores_and_attention_maps_are_there(page, stepwise):
    result = iterdec.load(stepwise).evaluate(max_steps=4, max_length=16).tests["test"]
    assert f"{len(result.failures)} of {result.examples} examples failed" in page.text
    assert page.text.count("training range") == 2
    assert page.count("image") >= page.count("article") > 0


@pytest.mark.parametrize(("examples", "shown"), [(1, 0), (2, 1)])
def test_a_confusion_is_listed_only_if_it_recurs(stepwise, examples, shown):
    run = findings(stepwise)
    result = replace(run.sets[0].result, confusions=[Confusion("ph", "f", examples)])
    page = Page(render([replace(run, sets=[replace(run.sets[0], result=result)])]))
    assert page.text.count("Confusions, gold") == page.text.count("ph → f") == shown


def test_one_step_runs_are_placed_by_the_gold_steps_of_another(stepwise, direct):
    runs = [findings(direct), findings(stepwise)]
    (both,) = comparisons(runs)
    assert [list(series.scores) for series in both.by_steps] == [[2, 3], [2, 3]]
    assert [series.trained for series in both.by_steps] == [None, (2, 3)]
    assert comparisons(runs[:1])[0].by_steps == []


def test_runs_with_other_examples_get_other_charts(stepwise):
    run = findings(stepwise)
    other = replace(run, sets=[replace(run.sets[0], examples=run.sets[0].examples[::-1])])
    assert [len(one.by_length) for one in comparisons([run, other, run])] == [2, 1]


def test_characters_show_their_spaces(tmp_path):
    pairs = tmp_path / "names.tsv"
    pairs.write_text("".join(f"a  {number}\t{number} a\n" for number in range(20)))
    run = train(pairs, tmp_path / "run", tokens="characters")
    page = report(tmp_path / "out.html", run)
    assert "a␣␣" in page.text
    assert "characters in the source" in page.text


def test_thousands_of_failures_without_gold_steps(tmp_path, stepwise):
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("".join(f"w{number}\tnever\n" for number in range(2500)))
    page = report(tmp_path / "out.html", stepwise, "--test", pairs, "--limit", "2000")
    assert "2,000 of 2,000 examples failed. There are no gold steps" in page.text
    assert f"Failures {FAILURES_SHOWN} of 2,000" in page.text
    assert str(tmp_path) not in page.text
    assert (tmp_path / "out.html").stat().st_size < 300_000


def test_no_failures(monkeypatch, tmp_path, stepwise):
    run = iterdec.load(stepwise)._trained.task
    right = {}
    tests = run.select(Selection()).tests["test"]
    for example in tests + RunFolder(stepwise).read_examples().train:
        steps = [TraceStep(step.input, step.output, 0) for step in run.scheme.gold_steps(example)]
        right[example.source] = Trace(example.source, tuple(steps), example.answer, "halted")
    monkeypatch.setattr(
        Predictor, "trace", lambda _, sources, *args, **kwargs: [*map(right.get, sources)]
    )
    page = report(tmp_path / "out.html", stepwise)
    assert f"No failures in {len(tests)} examples" in page.text
    assert f"Successes 4 of {len(tests)}" in page.text
    assert "What to do next" not in page.text


def test_a_run_stopped_before_any_validation(tmp_path, stepwise):
    folder = RunFolder(shutil.copytree(stepwise, tmp_path / "run"))
    folder.write_manifest(replace(folder.read_manifest(), finished=False, updates=1))
    folder.write_metrics([])
    alone = report(tmp_path / "alone.html", folder.path)
    assert "run unfinished" in alone.text
    assert "No validation yet" in alone.text
    assert "run (no validation yet)" in report(tmp_path / "out.html", folder.path, stepwise).text


def test_a_loss_of_zero_is_left_off_the_logarithmic_axis(recwarn):
    assert "<svg" in charts.loss([[Metrics(1, 1, 0.5, 0, 0), Metrics(2, 2, 0, 0, 1)]])
    assert not recwarn


def test_a_named_test_set_is_the_only_one_scored(tmp_path, pcfg_run):
    page = report(tmp_path / "out.html", pcfg_run, "--test-set", "50-symbols", "--limit", 2)
    assert "50-symbols" in page.text
    assert page.text.count("of 2 examples failed") == 1


def test_code_goes_only_to_the_runs_that_need_it(tmp_path, traces, stepwise, capsys):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    code, out = f"{tmp_path / 'own.py'}:model", tmp_path / "out.html"
    own = train(traces, tmp_path / "own", model=code)
    assert "own.py:model" in report(out, own, stepwise, "--model", code).text
    assert main(["report", str(stepwise), str(own), "--out", str(out)]) == 2
    assert "pass it again with --model" in capsys.readouterr().err
    assert main(["report", str(stepwise), "--model", code, "--out", str(out)]) == 2
    assert "omit --model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["RUN", "--out", "out.pdf"], "end the name in .html"),
        (["--out", "out.html"], "no run to report on"),
        (["RUN", "missing", "--out", "out.html"], "missing: no such folder"),
        (["RUN", "--out", "out.html", "--limit", "0"], "at least 1"),
        (["RUN", "--out", "out.html/inside.html"], "cannot be written"),
    ],
)
def test_refusals_leave_an_older_report(
    arguments, message, stepwise, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out.html").write_text("older")
    assert main(["report", *(str(stepwise) if one == "RUN" else one for one in arguments)]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


def test_the_command_imports_nothing_slow():
    slow = {"torch", "matplotlib", "jinja2"}
    code = f"import sys, iterdec.cli.report; assert not {slow} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_names_grow_until_they_differ(tmp_path):
    assert short_names([tmp_path / "a/x", tmp_path / "a/y"]) == ["x", "y"]
    assert short_names([tmp_path / "a/x", tmp_path / "b/x"]) == ["a/x", "b/x"]


@pytest.mark.parametrize(
    ("before", "after", "rewrites", "expected"),
    [
        ("x reverse a b , y", "x b a , y", True, ("kdcckk", "kcckk")),
        ("1 + 2", f"3 {END}", True, ("ddd", "nn")),
        ("a", "a a", True, ("k", "kc")),
        ("a b [SEP2]", "a z", False, ("ckk", "cn")),
    ],
)
def test_roles(before, after, rewrites, expected):
    found = roles(tuple(before.split()), tuple(after.split()), rewrites)
    assert tuple("".join(role[0] for role in side) for side in found) == expected


def test_an_excerpt_keeps_its_focus_and_both_ends():
    for count in range(1, 40):
        for focus in range(count):
            places = list(itertools.chain(*excerpt(count, focus, 12)))
            assert places == sorted({0, focus, count - 1, *places})
            assert len(places) == min(count, 12)


def test_long_states_say_how_much_is_left_out():
    found = pieces(("w" * 1000,) * 8000, "words", differs=range(4000, 4001))
    left_out = [int(re.sub(r"\D", "", piece.text)) for piece in found if piece.role == "gap"]
    assert sum(left_out) == 8000 - TOKENS_SHOWN
    assert sum(piece.differs for piece in found) == 1
    assert sum(len(piece.text) for piece in found) < 4000


def test_a_long_trace_is_shown_around_its_first_wrong_step(stepwise):
    states = [(*"a" * 2000, str(number)) for number in range(101)]
    example = Example(states[0], states[-1], tuple(states[1:]))
    steps = [TraceStep(*pair, 0) for pair in itertools.pairwise(states)]
    steps[50] = replace(steps[50], output=("b", *states[51]))
    case = describe_case(
        iterdec.load(stepwise)._trained.subject,
        1,
        example,
        Trace(states[0], tuple(steps), (), "cycle"),
    )
    assert (case.first_wrong, case.mistake, case.maps) == (51, "extra tokens", [])
    assert len(case.rows) == STEPS_SHOWN
    (row,) = [row for row in case.rows if row.number == 51]
    assert [piece.text for piece in row.output if piece.differs] == ["b"]


def failure(number, output, gold="b a", step=1):
    return Failure(number, "f a b", "", "", "halted", WrongStep(step, "f a b", gold, output))


@pytest.mark.parametrize(
    ("output", "gold", "expected"),
    [
        (f"b a {END}", "b a", "ended too early"),
        ("b a", f"b a {END}", "did not end"),
        ("f a b", "b a", "changed nothing"),
        ("a b", "b a", "wrong order"),
        ("b", "b a", "left tokens out"),
        ("b a a", "b a", "extra tokens"),
        ("b z", "b a", "wrong tokens"),
    ],
)
@pytest.mark.parametrize("unit", ["words", "characters"])
def test_kinds_of_mistake(output, gold, expected, unit):
    assert failures.mistake(failure(1, output, gold), unit) == expected


def test_a_step_cut_off_while_right_is_no_omission():
    cut = replace(failure(1, "b"), status="truncated")
    assert failures.mistake(cut, "words") == "reached the length limit"


def test_groups_count_every_failure_and_the_sample_has_every_kind():
    many = [failure(number, "b", step=number) for number in range(1, 100)] + [failure(100, "a b")]
    kinds, numbers, tokens = found = failures.groupings(many, "words", rewrites=True)
    for grouping in found:
        assert sum(map(len, grouping.groups.values())) + grouping.others == 100
    assert list(kinds.groups) == ["left tokens out", "wrong order"]
    assert [next(iter(one.groups)) for one in (numbers, tokens)] == ["steps 1 to 13", "f"]
    assert failures.sample(many, "words", 3) == [1, 100, 2]


def test_bins_lose_nothing_and_never_span_the_end_of_training():
    scores = {key: Score(1 + 100 // key, (1 + 100 // key) * (key < 30)) for key in range(1, 200)}
    bins = list(charts._binned(scores, edge=30, width=17))
    assert sum(score.examples for _, score in bins) == sum(one.examples for one in scores.values())
    assert all(score.exact_match == (place < 30) for place, score in bins)


@pytest.fixture
def browser(tmp_path):
    """Calls a method of the DevTools protocol on a tab of headless Chromium."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None or os.name != "posix":
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH, and sh")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--remote-debugging-pipe", f"--user-data-dir={tmp_path}"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null', "sh", program, *flags]
    numbers, tab = itertools.count(1), {}

    def call(method, **params):
        message = {"id": next(numbers), "method": method, "params": params, **tab}
        process.stdin.write(json.dumps(message).encode() + b"\0")
        process.stdin.flush()
        while True:
            reply = b""
            while (byte := process.stdout.read(1)) != b"\0":
                assert byte, "Chromium stopped"
                reply += byte
            if json.loads(reply).get("id") == message["id"]:
                return json.loads(reply)["result"]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        deadline = threading.Timer(120, process.kill)
        deadline.start()
        try:
            target = call("Target.createTarget", url="about:blank")
            tab |= call("Target.attachToTarget", **target, flatten=True)
            yield call
        finally:
            deadline.cancel()
            process.terminate()


@pytest.mark.usefixtures("page")
def test_in_chromium_tokens_stay_text_and_the_viewer_works(folder, browser):
    def value(expression):
        reply = browser("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def shown(field="id"):
        articles = "[...document.querySelectorAll('article')]"
        (only,) = value(f"{articles}.filter(one => one.offsetParent).map(one => one.{field})")
        return only

    def click(selector):
        value(f"{{ const one = document.querySelector('{selector}'); one.focus(); one.click(); }}")

    browser("Page.navigate", url=(folder / "both.html").as_uri())
    while not value("location.protocol == 'file:' && document.readyState == 'complete'"):
        pass
    assert value("[document.scripts.length, typeof window.ran]") == [1, "undefined"]
    assert "<script> window.ran=1 </script>" in shown("innerText")
    assert value("document.documentElement.scrollWidth <= innerWidth")

    cases = value("[...document.querySelectorAll('#set-0-0 article')].map(one => one.id)")
    assert shown() == cases[0]
    click(f"[aria-controls={cases[1]}]")
    assert shown() == cases[1]
    browser("Input.dispatchKeyEvent", type="keyDown", key="ArrowDown")
    assert shown() == cases[2]
    click("#set-0-0 .groups a")
    assert shown() == cases[0]
    click("[aria-controls=set-1-0]")
    assert shown().startswith("set-1-0-")
