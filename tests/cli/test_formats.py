"""Each format of file, as `train`, `eval` and `predict` read it."""

import csv
import gzip
import json
import os
import threading
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

import iterdec

QUICK = {"width": 16, "feed_forward": 16, "layers": 1, "model": "span", "quiet": True}
SHORT = ["--max-length", 8, "--max-steps", 2]
WORDS = [a + b + c for a in "bdk" for b in "aio" for c in ("l", "mu", "ne")]
NEEDS_PIPES = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes with paths")

TREEBANK = """\
# sent_id = 1
# text = Im Häusern_
1-2\tIm\t_\t_\t_\t_\t_\t_\t_\t_
1\tIn\tin\tADP\t_\t_\t3\tcase\t_\t_
2\tdem\tder\tDET\t_\tCase=Dat|Number=Sing\t3\tdet\t_\t_
2.1\tist\tsein\tAUX\t_\t_\t_\t_\t0:root\t_
3\t"\t"\tPUNCT\t_\t_\t0\troot\t_\t_

# sent_id = 2
1\t#\t#\tSYM\t_\t_\t0\troot\t_\t_
2\tdas\t_\tX\t_\t_\t1\tgoeswith\t_\t_

"""
LEMMAS = [
    ("In\tADP\t_", "in"),
    ("dem\tDET\tCase=Dat;Number=Sing", "der"),
    ('"\tPUNCT\t_', '"'),
    ("#\tSYM\t_", "#"),
]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    data = text.encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


def lines(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def records(rows):
    return [{"source": source, "target": target} for source, target in rows]


def save(name, rows, header=("source", "target")):
    """In the format of the name's suffix. With no header, JSON has lists."""
    if ".json" in name:
        items = [dict(zip(header, row, strict=True)) for row in rows] if header else rows
        return write(name, json_lines(items) if ".jsonl" in name else json.dumps(items))
    if name.endswith(".parquet"):
        pl.DataFrame(rows, list(header), orient="row").write_parquet(name)
        return name
    rows = [header, *rows] if header else rows
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
        return name
    if name.endswith(".csv"):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return name
    return write(name, lines(rows, "," if ".csv" in name else "\t"))


@pytest.fixture
def read(cli):
    """The pairs that training would take from a file, and what it says of them."""

    def read(path, *flags):
        done = cli("export", path, "--hold-out", "none", "--out", "read.jsonl", *flags)
        assert done.status == 0, done.err
        found = map(json.loads, Path("read.jsonl").read_text(encoding="utf-8").splitlines())
        return [(one["source"], one["target"]) for one in found], done.err

    return read


def sources_answered(cli, run, path, *flags):
    done = cli("predict", run, path, "--json", *SHORT, *flags)
    assert done.status == 0, done.err
    return [json.loads(line)["source"] for line in done.out.splitlines()]


@pytest.mark.parametrize("name", ["a.conllu", "A.CONLLU.gz"])
def test_a_treebank_gives_its_words(read, name):
    pairs, said = read(write(name, TREEBANK))
    assert pairs == LEMMAS
    assert "--source-column form" in said
    assert "1 word with no lemma" in said
    for source, first, second, target in ("form", "upos", "feats", "lemma"), (2, 4, 6, 3):
        features = "--feature-column", first, "--feature-column", second
        assert (
            read(name, "--source-column", source, *features, "--target-column", target)[0] == pairs
        )
    assert read(name, "--target-column", "upos")[0][-2:] == [("#", "SYM"), ("das", "X")]


def test_a_treebank_trains_and_its_copy_has_the_answers_as_lemmas(cli):
    name = write("a.conllu", TREEBANK)
    run = iterdec.train(name, "run", updates=1, **QUICK)
    assert run.settings.feature_column == ("upos", "feats")
    assert run.evaluate(name, max_length=4).tests["test"].examples == 4
    answers = cli("predict", "run", name, *SHORT).out.splitlines()
    assert cli("predict", "run", name, "--out", "b.conllu", *SHORT).status == 0
    expected = [line.split("\t") for line in TREEBANK.split("\n")]
    words = [cells for cells in expected if cells[0].isdigit()]
    for cells, answer in zip(words, answers, strict=True):
        cells[2] = answer or "_"
    assert Path("b.conllu").read_text(encoding="utf-8") == "\n".join(map("\t".join, expected))
    assert "no room" in cli("predict", "run", name, "--out", "c.conllu", "--details").err


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("a.conllu", "1 a a X _ _ 0 root _ _\n", [], "line 1: not CoNLL-U"),
        ("a.conllu", TREEBANK, ["--source-column", "word"], "one of id, form, lemma"),
        ("a.dict", "a AH\nb # c\n", [], "line 2: 'b' has no phones"),
        ("a.jsonl", '{"t": {"de": "a"}}', ["--source-column", "de"], "the nearest is 't.de'"),
        ("a.jsonl", '{"source": {"de": "a"}}', [], "as in 'source.de'"),
        ("a.jsonl", '{"source": "a", "target": ["b c"]}', [], "lists 'b c'"),
        ("a.jsonl", '{"source": "a", "target": [["b"]]}', [], "an item of 'target'"),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(cli, name, text, flags, message):
    done = cli("export", write(name, text), "--out", "b.jsonl", *flags)
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize("gap", [" ", "  ", "\t"])
def test_a_cmu_dictionary_has_variants_and_comments(read, gap):
    entries = [
        ("read", "R IY1 D"),
        ("read(2)", "R EH1 D # past, of a book"),
        ("#HASH-MARK", "HH AE1 SH"),
        (";SEMI", "S EH1 M IY0"),
        ('"QUOTE', "K W OW1 T"),
    ]
    pairs, _ = read(write("a.dict", ";;; made up, for a test\n\n" + lines(entries, gap)))
    assert pairs == [entries[0], ("read", "R EH1 D"), *entries[2:]]


@pytest.mark.parametrize("flags", [[], ["--target-column", 6]])
def test_an_aligners_dictionary_has_probabilities_in_some_rows(read, flags):
    text = "ab\t0.99\t0.4\t1.0\t1\ta b\ncd\tc d\nef\t1\t1 f\ngh 0.5 g h\nsource\ttarget\n"
    pairs = [("ab", "a b"), ("cd", "c d"), ("ef", "1 f"), ("gh", "g h"), ("source", "target")]
    assert read(write("a.dict", text), *flags)[0] == pairs


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
def test_dots_reach_into_nested_rows(cli, read, pcfg_run, name):
    save(name, [({"xx": one, "yy": one + "s"},) for one in WORDS], ["translation"])
    source = "--source-column", "translation.xx"
    pairs, _ = read(name, *source, "--target-column", "Translation.YY")
    assert pairs == [(one, one + "s") for one in WORDS]
    assert sources_answered(cli, pcfg_run, name, *source) == WORDS


LISTED = [(word, ["N", "PL"], [word, word[0] + "x"]) for word in WORDS]
LISTED_COLUMNS = ["source", "tags", "target"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
def test_a_list_is_tokens_or_tags(read, name):
    pairs, said = read(save(name, LISTED, LISTED_COLUMNS), "--feature-column", "tags")
    assert pairs == [(f"{word}\tN;PL", " ".join(target)) for word, _, target in LISTED]
    assert "answers into characters" not in said


def test_a_list_of_characters_may_hold_spaces(read):
    save("a.jsonl", [(list("a b"), list("b  a"))])
    assert read("a.jsonl", "--tokens", "characters")[0] == [("a b", "b  a")]


@pytest.mark.parametrize(
    "form",
    [
        list,
        pl.DataFrame,
        lambda rows: pl.DataFrame(rows).to_pandas(),
        lambda rows: pl.DataFrame(rows).to_dict(as_series=False),
    ],
    ids=["rows", "polars", "pandas", "columns"],
)
def test_rows_in_python_may_nest_and_hold_lists(pcfg_run, form):
    rows = [{"a": {"in": ["reverse", "A1", one], "out": [one, "A1"]}} for one in ("B2", "C3")]
    run = iterdec.load(pcfg_run)
    scored = run.evaluate(form(rows), source_column="a.in", target_column="a.out").tests["test"]
    assert (scored.correct, scored.examples) == (2, 2)
    assert run.predict(form([{"source": row["a"]["in"]} for row in rows])) == ["B2 A1", "C3 A1"]


def test_a_dictionary_of_columns_is_its_rows(pcfg_run):
    run = iterdec.load(pcfg_run)
    columns = {"id": [1, 2], "source": pd.Series(["copy A1 B2", "reverse A1 B2"])}
    assert run.predict(columns) == ["A1 B2", "B2 A1"]
    with pytest.raises(iterdec.InputError, match="'source' is no list"):
        run.predict({"source": "copy A1"})
    with pytest.raises(iterdec.InputError, match="from 1 to 2 cells"):
        run.predict(columns | {"id": [1]})
    columns = {"source": WORDS, "target": WORDS}
    trained = iterdec.train(columns, "run", updates=1, **QUICK)
    assert trained.evaluate(columns, max_length=4).tests["test"].examples == len(WORDS)


def test_json_keys_are_not_chosen_by_position(cli, pcfg_run):
    write("a.json", '[{"a": "x", "b": "y"}, {"b": "y", "a": "x"}]')
    for command in (
        ["predict", pcfg_run, "a.json", "--source-column", 2],
        ["eval", pcfg_run, "--test", "a.json", "--source-column", 2, "--target-column", 1],
    ):
        status, out, err = cli(*command)
        assert (status, out, "name the key with --source-column" in err) == (2, "", True)


PAIRS = [("copy A1 B2", "A1 B2"), ("reverse A1 B2", "B2 A1"), ("copy B2", "")]
TABLES = ["a.tsv", "a.csv", "a.csv.gz", "a.xlsx", "a.json", "a.txt", "a.dev", "a"]
FILES = {
    **{name: lambda name=name: save(name, PAIRS) for name in (*TABLES, "a.jsonl", "a.parquet")},
    **{f"{name}, no header": lambda name=name: save(name, PAIRS, None) for name in TABLES},
    "a third column": lambda: save("a.tsv", [(*pair, "easy") for pair in PAIRS], None),
    "semicolons": lambda: write("a.csv", lines(PAIRS, ";")),
    "commas in .txt": lambda: write("a.txt", lines([("source", "target"), *PAIRS], ",")),
    "JSON in .txt": lambda: write("a.txt", json_lines(records(PAIRS))),
    "traces": lambda: save("a.jsonl", [(one, [two]) for one, two in PAIRS], ["source", "steps"]),
    "parallel": lambda: (
        write("a.tgt", "A1 B2\nB2 A1\n\n") and write("a.src", lines(pair[:1] for pair in PAIRS))
    ),
}


@pytest.mark.parametrize("form", FILES)
def test_whatever_eval_reads_predict_answers(cli, pcfg_run, form):
    name = FILES[form]()
    scored = json.loads(cli("eval", pcfg_run, "--test", name, "--json", *SHORT).out)
    assert scored["tests"]["test"]["examples"] == len(PAIRS)
    assert sources_answered(cli, pcfg_run, name) == [source for source, _ in PAIRS]


def test_predict_answers_a_dev_file_whose_target_comes_last(cli):
    rows = [(word, "PL", word + "k") for word in WORDS[:4]]
    iterdec.train(save("a.trn", rows, None), "run", feature_column=2, updates=1, **QUICK)
    inputs = [f"{word}\tPL" for word in WORDS[:4]]
    for name in "a.dev", "a.json", "a.csv", "a.xlsx":
        assert sources_answered(cli, "run", save(name, rows, None)) == inputs
        assert sources_answered(cli, "run", save(name, [row[:2] for row in rows], None)) == inputs


def test_predict_answers_a_dictionary_and_a_benchmarks_own_file(cli, tiny):
    Path("length_split").mkdir()
    commands = ["walk", "run", "look twice", "jump thrice"]
    text = "IN: walk OUT: I_WALK\nIN: run OUT: I_RUN\nIN: look twice OUT: I_LOOK I_LOOK\n"
    name = write("length_split/tasks_train_length.txt", text)
    iterdec.train("scan/length", "run", data=".", **tiny | {"updates": 1, "examples": None})
    assert sources_answered(cli, "run", name) == commands[:3]
    assert sources_answered(cli, "run", write("a.txt", "\n".join(commands))) == commands
    assert sources_answered(cli, "run", write("a.dict", "a AH\na(2) EY\nb\n")) == ["a", "a", "b"]
    assert "leave out --out" in cli("predict", "run", "a.dict", "--out", "b.dict").err


def test_a_list_in_an_array_gains_its_answer(cli, pcfg_run):
    assert cli("predict", pcfg_run, save("a.json", PAIRS[:2], None), "--out", "b.json").status == 0
    assert json.loads(Path("b.json").read_text()) == [[*pair, pair[1]] for pair in PAIRS[:2]]


GUARDED = {"=1+1": "'=1+1", "@a": "'@a", "+b": "'+b", "-1+2": "'-1+2", "'=c": "''=c"}
ANSWERS = GUARDED | {one: one for one in ("-1.5", "+2e3", "'d", "e=f", "'-3")}


@pytest.fixture
def sheet(cli, pcfg_run):
    def sheet(suffix, *flags):
        name = save(f"a{suffix}", rows, header)
        assert cli("predict", pcfg_run, name, "--out", f"b{suffix}", *flags).status == 0
        return Path(f"b{suffix}")

    rows, header = [(f"copy {one}", "=own") for one in ANSWERS], ["source", "note"]
    return sheet


def test_a_csv_sheet_holds_no_formula_of_the_models(sheet):
    found = [*csv.DictReader(sheet(".csv").read_text().splitlines())]
    assert [(row["answer"], row["note"]) for row in found] == [
        (one, "=own") for one in ANSWERS.values()
    ]
    found = [*csv.DictReader(sheet(".tsv").read_text().splitlines(), delimiter="\t")]
    assert [row["answer"] for row in found] == [*ANSWERS]


def test_a_corrected_sheet_trains_without_the_mark(sheet, read):
    def targets(*arguments):
        return [target for _, target in read(*arguments)[0]]

    path = sheet(".csv", "--details")
    frame = pd.read_csv(path, dtype=str)
    assert frame["answer"].tolist() == [*ANSWERS.values()]
    assert targets(path, "--target-column", "answer") == [*ANSWERS]
    for edited in frame.rename(columns={"answer": "target"}), frame.assign(target=frame["answer"]):
        edited.to_csv("c.csv", index=False)
        assert targets("c.csv") == [*ANSWERS]
    pairs, said = read(save("own.csv", [("a", "'=b")]))
    assert (pairs, "is read as text" in said) == ([("a", "'=b")], True)


@pytest.fixture
def piped():
    ends = []

    def piped(name):
        reading, writing = os.pipe()
        os.write(writing, Path(name).read_bytes())
        os.close(writing)
        ends.append(reading)
        return f"/dev/fd/{reading}"

    yield piped
    for end in ends:
        os.close(end)


@NEEDS_PIPES
@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.json", "a.parquet", "a.xlsx"])
def test_a_pipe_is_read_like_its_file(cli, read, piped, name):
    path = save(name, rows := [(one, one + "th") for one in WORDS])
    assert read(piped(path))[0] == rows
    done = cli("train", piped(path), "--out", "run", "--updates", 1, "--width", 8)
    assert "chose --scheme direct --tokens characters" in done.err


@NEEDS_PIPES
def test_a_treebank_may_be_piped(read, piped):
    assert read(piped(write("a.conllu", TREEBANK)))[0] == LEMMAS


@NEEDS_PIPES
def test_pipes_train_the_same_run_as_their_files(piped):
    rows = [(one, one + "th") for one in WORDS]
    names = save("a.csv", rows[:20]), save("b.csv", rows[20:24]), save("c.csv", rows[24:])
    runs = [
        iterdec.train(task, out, valid=valid, test=test, updates=2, **QUICK)
        for out, (task, valid, test) in {"files": names, "pipes": map(piped, names)}.items()
    ]
    for name in "vocabulary.json", "tests.json":
        assert len({(run.path / name).read_bytes() for run in runs}) == 1
    assert runs[0].trace("bal", max_length=4) == runs[1].trace("bal", max_length=4)


@NEEDS_PIPES
def test_a_named_pipe_gives_what_it_is_filled_with_anew(read):
    os.mkfifo("a.csv")
    for ending in "th", "st":
        rows = [(one, one + ending) for one in WORDS]
        writer = threading.Thread(target=write, args=("a.csv", lines(rows, ",")), daemon=True)
        writer.start()
        writer.join(0.2)  # It waits for a reader.
        assert read("a.csv")[0] == rows


COLOURS = [(a, b) for a in ("red", "tan", "blue", "pink") for b in ("big", "low", "old", "wet")]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx"])
@pytest.mark.parametrize("form", ["{}:\n    {}", "{}  {}", "{}\t{}", "  {} {}", "{} {} "])
def test_white_space_in_targets_is_kept_unless_words_are_asked_for(read, name, form):
    rows = [(f"{a} {b}", form.format(a, b)) for a, b in COLOURS]
    assert read(save(name, rows))[0] == rows
    by_words = [(source, " ".join(target.split())) for source, target in rows]
    for flag in "--tokens", "--target-tokens":
        assert read(name, flag, "words")[0] == by_words


def test_white_space_in_steps_is_kept(read):
    save("a.jsonl", [("a b", ["b  a", "b\na"])], ["source", "steps"])
    assert read("a.jsonl")[0] == [("a b", "b\na")]


def test_padding_and_slips_change_nothing(read):
    rows = [("source", "target"), *[(f"{a} {b}", f"{b} {a}") for a, b in COLOURS]]
    clean = read(write("a.csv", lines(rows, ",")))
    assert read(write("a.csv", lines(rows, ", "))) == clean
    assert read(write("a.csv", lines(rows, ",").replace("wet red\n", "wet red \n"))) == clean


def test_an_answer_with_line_ends_is_exact_except_on_a_plain_line(cli):
    answer = "a\n\tb  c"
    eager = {"updates": 40, "warmup": 2, "learning_rate": 0.03, "augment": False}
    run = iterdec.train([(one, answer) for one in WORDS], "run", **eager, **QUICK)
    assert run.predict(["bal"]) == [answer]
    assert cli("predict", "run", stdin=b"bal\nkol\n").out == "a\\n\tb  c\n" * 2
    assert json.loads(cli("predict", "run", "--json", stdin=b"bal").out)["answer"] == answer
    for name, load in ("a.csv", pd.read_csv), ("a.json", pd.read_json):
        cli("predict", "run", save(name, [("bal",), ("kol",)], ["source"]), "--out", f"b{name}")
        assert load(f"b{name}")["answer"].tolist() == [answer] * 2


@pytest.mark.parametrize("target", ["a\nb", "a  b", "a \tb", " a b"])
@pytest.mark.parametrize("asked", [{}, {"tokens": "words"}, {"target_tokens": "words"}])
def test_a_test_targets_white_space_is_scored_unless_words_were_asked_for(cli, asked, target):
    tests = [("red low", target), ("tan", target), ("wet", "a b")]
    given = save("a.jsonl", tests) if " " in target else tests
    eager = {"updates": 40, "warmup": 2, "learning_rate": 0.03, "augment": False}
    rows = [(f"{a} {b}", "a b") for a, b in COLOURS]
    run = iterdec.train(rows, "run", test=given, **eager, **asked, **QUICK)
    for test in None, tests, save("a.jsonl", tests):
        failures = run.evaluate(test).tests["test"].failures
        assert [(one.gold.split(), one.answer) for one in failures] == [(["a", "b"], "a b")] * (
            0 if asked else 2
        )
        assert all(one.gold != one.answer for one in failures)
    done = cli("report", "run", "--test", "a.jsonl", "--out", "a.html")
    assert (done.status, "extra spaces in 2 targets" in done.err) == (0, True)


def test_a_correction_that_an_old_run_by_words_cannot_write_is_named(cli):
    iterdec.train([(f"{a} {b}", f"{b} {a}") for a, b in COLOURS], "old", updates=1, **QUICK)
    new = save("a.jsonl", [("red big", "big\nred")])
    done = cli("train", new, "--start-from", "old", "--out", "new", "--updates", 1)
    assert "extra spaces in 1 target" in done.err
