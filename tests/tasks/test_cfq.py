import gzip
import io
import json
import os
import tarfile
import tracemalloc
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from iterdec.core.errors import InputError
from iterdec.core.steps import Example, Feedback, spell, tokenise
from iterdec.tasks import TASKS, cfq
from iterdec.tasks.cfq.language import query_tokens, question_tokens
from iterdec.tasks.official import read_official
from iterdec.tasks.splits import held_out_tests
from iterdec.training.plan import resolve

REAL = Path(__file__).parents[3] / "shared/data" / "cfq"
TASK = TASKS["cfq/mcd1"]


def entry(index, **others):
    return {
        "questionPatternModEntities": f"Was M{index} 's owner a cat",
        "sparqlPatternModEntities": (
            f"SELECT count(*) WHERE {{\n?x0 a ns:m.0cat .\n?x0 ns:pet.owns M{index}\n}}"
        ),
        "ruleTree": {"item": [{"questionPatternModEntities": "nested", "weight": 0.5}]},
        **others,
    }


def example(index):
    query = f"SELECT count ( * ) WHERE {{ ?x0 a m_0cat . ?x0 pet.owns M{index} }}"
    return Example(tokenise(f"Was M{index} ' s owner a cat"), tokenise(query))


def members(train=(3, 0, 3), test=(1,), entries=None):
    contents = {
        "cfq/dataset.json": entries or [entry(index) for index in range(5)],
        "cfq/splits/mcd1.json": {"trainIdxs": train, "devIdxs": [2], "testIdxs": test},
        "cfq/splits/mcd2.json": {"trainIdxs": [4], "devIdxs": [0], "testIdxs": [2]},
    }
    return {name: json.dumps(content).encode() for name, content in contents.items()}


def pack(folder, files, name="cfq.tar.gz"):
    folder.mkdir(exist_ok=True)
    with tarfile.open(folder / name, "w:gz" if name.endswith(".gz") else "w") as archive:
        for member, content in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return folder


def unpack(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def train(place, task=TASK):
    return read_official(task, str(place), None)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ITERDEC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_a_step_writes_one_line_and_sees_the_lines_so_far():
    steps = TASK.steps_of(example(7), "clause")
    assert [spell(step.output) for step in steps] == [
        "SELECT count ( * ) WHERE {",
        "?x0 a m_0cat .",
        "?x0 pet.owns M7",
        "} [END]",
    ]
    assert spell(steps[0].input) == "Was M7 ' s owner a cat [SEP2]"
    assert spell(steps[3].input) == (
        "Was M7 ' s owner a cat [SEP2] "
        "SELECT count ( * ) WHERE { [SEP] ?x0 a m_0cat . [SEP] ?x0 pet.owns M7"
    )


def test_the_feedback_survives_being_saved():
    feedback, adapter = TASK.scheme("clause").feedback, TypeAdapter(Feedback)
    assert adapter.validate_json(adapter.dump_json(feedback)) == feedback


@pytest.mark.parametrize("split", ["mcd1", "mcd2", "mcd3"])
@pytest.mark.parametrize("choices", [{"scheme": "direct"}, {"scheme": "clause"}])
def test_both_schemes_get_the_papers_updates(split, choices):
    _, settings = resolve(f"cfq/{split}", "paper", choices)
    assert (settings.scheme, settings.updates) == (choices["scheme"], 53_318)


def test_published_text_becomes_the_preprocessed_tokens():
    assert spell(question_tokens("Did M0's cat, M1 purr")) == "Did M0 ' s cat , M1 purr"
    published = "SELECT count(*) WHERE {\nM0 ns:a.b/ns:c|ns:d ns:m.0_x .\nM0 ^ns:e ns:farm.cat\n}"
    assert spell(query_tokens(published)) == (
        "SELECT count ( * ) WHERE { M0 a.b/ns:c|ns:d m_0_x . M0 ^ns:e farm.cat }"
    )


@pytest.mark.parametrize("query", ["", "Was M0 a cat", "SELECT { M0 a", "{ a } { b }", "{ a } b"])
def test_a_broken_query_is_named_by_line(data, query):
    files = {"encode": "Was M0\n\nWas M1\n", "decode": f"SELECT {{ M0 a cat }}\n\n{query}\n"}
    unpack(data, {f"mcd1/train_{side}.txt": text.encode() for side, text in files.items()})
    with pytest.raises(InputError, match=r"train_decode\.txt, line 3: not a whole query"):
        train(data)


FORMS = {
    "packed": pack,
    "splits first": lambda data, files: pack(data, dict(reversed(files.items()))),
    "dotted names": lambda data, files: pack(data, {f"./{n}": c for n, c in files.items()}),
    "without gzip": lambda data, files: pack(data, files, "cfq.tar"),
    "other official name": lambda data, files: pack(data, files, "cfq1.1.tar.gz"),
    "own path": lambda data, files: pack(data, files, "other.tar.gz") / "other.tar.gz",
    "unpacked": unpack,
    "inside unpacked": lambda data, files: unpack(data, files) / "cfq",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_archive_gives_the_split_in_its_order(data, form):
    place = FORMS[form](data, members())
    before = files_in(data)
    assert train(place) == [example(3), example(0), example(3)]
    assert read_official(TASK, str(place), "test") == [example(1)]
    assert train(place, TASKS["cfq/mcd2"]) == [example(4)]
    assert files_in(data) == before


def test_a_split_is_converted_once_and_again_if_the_cache_is_damaged(data, cache, capsys):
    expected = train(pack(data, members()))
    assert held_out_tests(TASK, str(data)) == {"test": [example(1)]}
    assert capsys.readouterr().err.count("converting") == 1
    (cached,) = cache.rglob("train_encode*")
    intact = cached.read_bytes()
    for damaged in b"", intact[:-9], intact[:-8] + bytes(8):
        cached.write_bytes(damaged)
        assert train(data) == expected
        assert cached.read_bytes() == intact


@pytest.mark.parametrize("form", ["without gzip", "unpacked"])
def test_another_archive_of_the_same_name_size_and_date_is_told_apart(data, form):
    for index in 0, 1:
        FORMS[form](data, members(train=[index]))
        for path in files_in(data):
            os.utime(path, (0, 0))
        assert train(data) == [example(index)]


def test_preprocessed_files_are_never_mixed_with_an_archive(data):
    files = {"mcd1/train_encode.txt": b"Who", "mcd1/train_decode.txt": b"{ a }"}
    unpack(pack(data, members()), files)
    assert train(data) == [Example(("Who",), ("{", "a", "}"))]
    with pytest.raises(InputError, match=r"test_encode\.txt: no such file"):
        held_out_tests(TASK, str(data))


def test_a_folder_with_neither_names_both(tmp_path):
    with pytest.raises(InputError, match=r"train_encode\.txt: no such file; .*cfq\.tar\.gz"):
        train(tmp_path)


@pytest.mark.parametrize("form", [pack, unpack])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        (members(train=[5]), "names entry 5, but there are 5"),
        (members(test=[-1]), "names entry -1"),
        (members(train=[]), "trainIdxs is not a list"),
        (members(test=["1"]), "testIdxs is not a list"),
        (members(entries=[entry(0), {}]), "entry 1 lacks"),
        (members(entries=[entry(0), 7]), "entry 1 lacks"),
        (members(entries=[entry(0, sparqlPatternModEntities="SELECT")] * 4), "entry 3 is not"),
        (members(entries=[entry(0, questionPatternModEntities=" ")] * 4), "entry 3 is not"),
        (members() | {"cfq/dataset.json": b'[{"a": '}, r"dataset\.json: not valid JSON"),
        (members() | {"cfq/dataset.json": b'["\xff"]'}, r"dataset\.json: not valid JSON"),
        (members() | {"cfq/splits/mcd1.json": b"{"}, r"mcd1\.json: not valid JSON"),
        ({"cfq/dataset.json": b"[]"}, r"mcd1\.json"),
    ],
)
def test_wrong_contents_are_named_and_not_cached(data, cache, form, files, message):
    with pytest.raises(InputError, match=message):
        train(form(data, files))
    assert not files_in(cache)


@pytest.mark.parametrize(
    "damage",
    [
        lambda packed: b"",
        lambda packed: b"<html>",
        lambda packed: packed[: len(packed) // 2],
        lambda packed: packed[:-8] + bytes(8),
        lambda packed: gzip.compress(gzip.decompress(packed)[:700]),
    ],
)
def test_a_damaged_archive_is_named_and_not_cached(data, cache, damage):
    path = pack(data, members()) / "cfq.tar.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"cfq\.tar\.gz: cannot be read"):
        train(data)
    assert not files_in(cache)


@pytest.mark.parametrize("form", ["packed", "splits first", "unpacked"])
def test_the_dataset_is_never_held_whole(data, form):
    files = members(entries=[entry(index, padding="x" * 50_000) for index in range(400)])
    place = FORMS[form](data, files)
    tracemalloc.start()
    try:
        train(place)
        assert tracemalloc.get_traced_memory()[1] < len(files["cfq/dataset.json"]) / 4
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not REAL.is_dir(), reason="CFQ's files are not here")
@pytest.mark.parametrize(("part", "count"), [("train", 95_743), ("dev", 11_968), ("test", 11_968)])
def test_every_real_query_comes_back_from_its_steps(part, count):
    examples = cfq.read(REAL / f"mcd1/{part}_encode.txt", REAL / f"mcd1/{part}_decode.txt")
    queries = (REAL / f"mcd1/{part}_decode.txt").read_text().splitlines()
    assert len(examples) == count
    scheme, total = TASK.scheme("clause"), 0
    for one, query in zip(examples, queries, strict=True):
        steps = scheme.gold_steps(one)
        assert spell(scheme.answer_of(steps)) == query
        total += len(steps)
    assert part != "train" or total == 682_470


def test_the_papers_recipe_does_not_average_the_weights():
    assert [resolve("cfq/mcd1", name, {})[1].average for name in ("fast", "paper")] == [300, None]
