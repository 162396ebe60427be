import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import iterdec
from iterdec.core.errors import InputError
from iterdec.core.steps import NOT_COPIED, Example, spell, tokenise
from iterdec.models.batching import training_batches
from iterdec.tasks import cogs
from iterdec.tasks.cogs.forms import is_label, restore
from iterdec.tasks.downloads import blob_id
from iterdec.training.dataset import prepare
from iterdec.training.plan import resolve

REAL = Path(__file__).parents[3] / "shared/data/cogs"
needs_real_files = pytest.mark.skipif(not REAL.is_dir(), reason="COGS's files are not here")

ROWS = [
    ("Ann hummed .", "hum . agent ( x _ 1 , Ann )", "plain"),
    (
        "The yak on a raft said that Ann tried to hum .",
        "* yak ( x _ 1 ) ; yak . nmod . on ( x _ 1 , x _ 4 ) AND raft ( x _ 4 ) AND "
        "say . agent ( x _ 5 , x _ 1 ) AND say . ccomp ( x _ 5 , x _ 8 ) AND "
        "try . agent ( x _ 8 , Ann ) AND try . xcomp ( x _ 8 , x _ 10 ) AND "
        "hum . agent ( x _ 10 , Ann )",
        "nested",
    ),
    ("yak", "LAMBDA a . yak ( a )", "primitive"),
    ("Bo", "Bo", "primitive"),
]
EXAMPLES = [Example(tokenise(source), tokenise(form), case=case) for source, form, case in ROWS]
TEXT = "".join("\t".join(row) + "\n" for row in ROWS)


@pytest.fixture
def data(tmp_path):
    for name in "train", "test", "gen":
        (tmp_path / f"{name}.tsv").write_text(TEXT)
    (tmp_path / "dev.tsv").write_text("Bo hummed .\thum . agent ( x _ 1 , Bo )\tplain\n")
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.tsv").write_bytes(TEXT.replace("\n", " \r\n\r\n").encode(encoding))
    assert cogs.read(tmp_path / "a.tsv") == EXAMPLES


@pytest.mark.parametrize("line", ["Bo", "Bo\tBo", "Bo\t\tplain", "Bo\tBo\tplain\tmore"])
def test_a_malformed_line_is_named(tmp_path, line):
    (tmp_path / "a.tsv").write_text(f"{TEXT}{line}\n")
    with pytest.raises(InputError, match=r"a\.tsv, line 5: expected a sentence"):
        cogs.read(tmp_path / "a.tsv")


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ("hum.agent(x_1,Ann)", "no logical form"),
        (f"hum ( x _ {'9' * 5000} )", "no logical form"),
        ("hum . agent ( x _ 1 , x _ 3 )", "position 3 is past"),
    ],
    ids=["unspaced", "huge", "past"],
)
def test_a_malformed_form_is_refused(tmp_path, form, problem):
    (tmp_path / "a.tsv").write_text(f"Ann hummed .\t{form}\tplain\n")
    with pytest.raises(InputError, match=f"line 1: .*{problem}"):
        cogs.read(tmp_path / "a.tsv")
    with pytest.raises(InputError, match=problem):
        cogs.TASK.steps_of(Example(EXAMPLES[0].source, tokenise(form)))


def test_prepositions_go_first_then_nouns_and_then_clauses():
    assert [spell(step.output) for step in cogs.TASK.steps_of(EXAMPLES[1])] == [
        "yak x1 nmod.on x4 ; raft x4 ; "
        "| The x0 yak x1 said x5 that x6 Ann x7 tried x8 to x9 hum x10 . x11",
        "yak x1 nmod.on x4 ; raft x4 ; * yak x1 ; "
        "| x1 x0 said x5 that x6 Ann x7 tried x8 to x9 hum x10 . x11",
        "yak x1 nmod.on x4 ; raft x4 ; * yak x1 ; try x8 agent Ann xcomp x10 ; hum x10 agent Ann ; "
        "| x1 x0 said x5 ccomp x8 . x11",
        "yak x1 nmod.on x4 ; raft x4 ; * yak x1 ; try x8 agent Ann xcomp x10 ; hum x10 agent Ann ; "
        "say x5 agent x1 ccomp x8 ; [END]",
    ]


def check_steps(example, scheme):
    """`steps_of` itself refuses steps that do not restore to the answer."""
    for step in cogs.TASK.steps_of(example, scheme):
        for token, origin in zip(step.output, step.origins, strict=True):
            assert not is_label(token) if origin == NOT_COPIED else step.input[origin] == token


@pytest.mark.parametrize("scheme", cogs.TASK.schemes)
@pytest.mark.parametrize("example", EXAMPLES)
def test_every_position_is_copied(example, scheme):
    check_steps(example, scheme)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(["*", ";", "x1", "x2", "yak", "agent", "|"]), max_size=8))
def test_whatever_a_model_writes_is_restored_or_left(words):
    restored = restore(tuple(words))
    assert restored == tuple(words) or "(" in restored


def test_positions_stay_out_of_the_vocabulary_and_apart_from_hidden_words(data, monkeypatch):
    monkeypatch.setattr("iterdec.models.batching.RARE_SHARE", 1)
    task, chosen = resolve("cogs", "fast", {"data": str(data), "unknown_rate": 1.0})
    table = prepare(task, chosen.changed({"augment": False})).steps
    assert not any(map(is_label, table.vocabulary.words))
    batch = next(training_batches(table, chosen))
    assert min(min(step.input) for step in batch) >= len(table.vocabulary)
    distinct = sorted(len(set(step.input)) for step in batch)
    assert distinct == sorted(len(set(table[index].input)) for index in range(len(table)))


def test_validation_takes_no_training_example(data):
    task, chosen = resolve("cogs", "fast", {"data": str(data), "augment": False})
    splits = prepare(task, chosen).splits
    assert splits.train == EXAMPLES
    assert [spell(one.source) for one in splits.valid] == ["Bo hummed ."]


def test_only_examples_with_a_rare_word_are_repeated():
    added = cogs.TASK.augment([EXAMPLES[0]] * 40 + [EXAMPLES[3]] * 2, None)
    assert added == [EXAMPLES[3]] * 30


def test_a_run_answers_in_the_official_form_and_is_scored_by_case(cli, data):
    small = {"width": 32, "feed_forward": 32, "layers": 1, "batch_tokens": 128, "warmup": 5}
    plain = {"augment": False, "attention_noise": 0.0, "learning_rate": 2e-2, "quiet": True}
    iterdec.train("cogs", data / "run", data=str(data), updates=80, min_sources=1, **small, **plain)
    assert iterdec.load(data / "run").predict([ROWS[0][0]]) == [ROWS[0][1]]
    flags = ("--data", data, "--max-steps", 4, "--max-length", 64)
    gen = json.loads(cli("eval", data / "run", *flags, "--json").out)["tests"]["gen"]
    counts = {case: score["examples"] for case, score in gen["by_case"].items()}
    assert counts == {"nested": 1, "plain": 1, "primitive": 2}
    assert gen["unseen_words"] == 0
    assert "primitive" in cli("eval", data / "run", *flags).out
    assert cli("report", data / "run", *flags, "--out", data / "a.html").status == 0
    assert "<td>nested</td>" in (data / "a.html").read_text("utf-8")
    assert "Ann x0 hummed x1" in cli("trace", data / "run", ROWS[0][0]).out


def test_exported_traces_can_be_trained_on(cli, data, tiny):
    path = data / "traces.jsonl"
    cli("export", "cogs", "--data", data, "--no-augment", "--as", "traces", "--out", path)
    assert json.loads(path.read_text().splitlines()[0])["source"] == "Ann x0 hummed x1 . x2"
    assert iterdec.train(path, data / "run", **tiny | {"updates": 1}).settings.scheme == "steps"


@needs_real_files
def test_the_real_files_have_their_hashes_and_their_steps():
    assert {name: blob_id(REAL / name) for name in cogs.RELEASE.hashes} == cogs.RELEASE.hashes
    examples = cogs.read(REAL / "gen.tsv")
    assert len({example.case for example in examples}) == 21
    for example in examples[::40]:
        for scheme in cogs.TASK.schemes:
            check_steps(example, scheme)


@pytest.mark.parametrize(
    ("preset", "choices", "share"),
    [("fast", {}, 0.5), ("fast", {"augment": False}, 0), ("paper", {}, 0)],
)
def test_steps_are_redrawn_only_as_augmentation(preset, choices, share):
    assert resolve("cogs", preset, choices)[1].redraw == share
