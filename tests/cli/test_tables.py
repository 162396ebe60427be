"""Users' tables, as the commands read them and tell of them."""

import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from random import Random

import openpyxl
import pytest

import iterdec

CHARACTERS_RUN = Path(__file__).parents[1] / "runs" / "release-1" / "characters"
ANSWERS = "B2 A1\n\nA1 B2\n"
ROWS = [("id", "Source"), ("1", "reverse A1 B2"), ("2", ""), ("3", "copy A1 B2")]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows, separator=None, encoding="utf-8", end="\n", quoting=csv.QUOTE_MINIMAL):
    """A table in the format of its suffix. For JSON Lines, the first row gives the keys."""
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
        return name
    text = io.StringIO()
    if ".jsonl" in name:
        text.writelines(json.dumps(dict(zip(rows[0], row, strict=True))) + end for row in rows[1:])
    else:
        separator = separator or ("," if ".csv" in name else "\t")
        csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
    data = text.getvalue().encode(encoding)
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.xlsx"])
def test_predict_answers_a_named_table_by_its_column(cli, pcfg_run, name):
    assert cli("predict", pcfg_run, write(name, ROWS)) == (0, ANSWERS, "")
    write(name, [("id", "program"), *ROWS[1:]])
    assert cli("predict", pcfg_run, name, "--source-column", "program") == (0, ANSWERS, "")


def test_a_bad_row_of_a_named_table_keeps_its_place(cli, pcfg_run):
    Path("a.csv").write_text("Title\n\nid,source\n1,a,b\n2,copy A1 B2\n")
    status, out, err = cli("predict", pcfg_run, "a.csv")
    assert (status, out) == (2, "\nA1 B2\n")
    assert "a.csv, line 4: expected 2 columns" in err
    assert "header on line 3, so the rows above it are skipped, starting with 'Title'" in err


def test_other_input_of_predict_stays_lines(cli, pcfg_run):
    def sources(*file, stdin=b""):
        _, out, err = cli("predict", pcfg_run, *file, "--json", "--max-steps", 1, stdin=stdin)
        return [json.loads(line)["source"] for line in out.splitlines()], "whole line" in err

    lines = ["id,source", "1,A1"]
    assert sources(stdin=b"id,source\n1,A1\n") == (lines, False)
    assert sources(write("a.txt", [[line] for line in lines])) == (lines, False)
    assert sources(write("a.csv", [("A1",), ("B2",)])) == (["A1", "B2"], True)


@pytest.mark.parametrize("flags", [("--max-steps", 1), ("--min-confidence", 1)])
def test_a_row_that_the_model_leaves_unanswered_is_no_bad_input(cli, pcfg_run, flags):
    table = write("a.csv", [("source",), ("reverse copy A1 B2",)])
    status, _, err = cli("predict", pcfg_run, table, "--out", "b.csv", *flags)
    assert (status, "line 2: no answer" in err) == (0, True)
    assert Path("b.csv").read_text() == "source,answer\nreverse copy A1 B2,\n"


def test_the_notes_on_a_table_reach_the_log_once(cli, pcfg_run, tiny, capsys):
    rows = [("raw", "clean", "kind"), *[(f"copy A{n}", f"A{n}", "x") for n in range(30)]]
    table, quick = write("a.csv", rows), ["--limit", 1, "--max-steps", 1, "--max-length", 4]
    settings = tiny | {"updates": 1, "examples": None}

    def notes(err):
        headless = (
            "'raw', 'clean', 'kind', is read as data; if it is a header, pass --source-column"
        )
        return err.count(headless), err.count("column 1 is the source")

    run = iterdec.train(table, "run", **settings | {"quiet": False})
    assert notes(capsys.readouterr().err) == (1, 1)
    run.evaluate(table, limit=1, max_steps=1, max_length=4)
    assert "and column 2 is the target; not used: column 3;" in capsys.readouterr().err
    for command in (
        ["eval", pcfg_run, "--test", table, *quick],
        ["report", pcfg_run, "run", "--test", table, "--out", "a.html", *quick],
        ["predict", pcfg_run, table, "--out", "b.csv", *quick[2:]],
    ):
        assert notes(cli(*command).err) == (1, 1)

    iterdec.train(table, "quiet", **settings)
    run.evaluate(table, limit=1, max_steps=1, max_length=4, quiet=True)
    assert capsys.readouterr().err == ""
    assert cli("train", table, "--out", "quiet", "--resume", "--quiet") == (0, "", "")


def test_a_header_leaves_only_the_unused_columns_to_tell_of(cli):
    rows = [("id", "source", "target", "blank"), ("1", "a", "b", "")]
    assert cli("steps", write("a.csv", rows), "a", "--answer", "b").err == (
        "note: in a.csv, column 'source' is the source and column 'target' is the target; "
        "not used: column 'id'; to choose others, pass --source-column and --target-column\n"
    )
    assert cli("steps", write("a.csv", [row[1:] for row in rows]), "a", "--answer", "b").err == ""


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", ",en,fr\n0,a,b\n", "'', 'en', 'fr'.*--source-column 'en' --target-column 'fr'"),
        ("a.tsv", '""\t"en"\t"fr"\n"1"\t"a"\t"b"\n', "--source-column 'en' --target-column 'fr'"),
        ("a.csv", ",0,1\n0,a,b\n", "'', '0', '1'.*--source-column NAME --target-column NAME"),
        ("a.txt", "ab  A B\ncd  C D\n", "found 1; .* a tab, ',' or ';' .* not spaces"),
    ],
)
def test_a_refusal_names_what_would_be_read(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(iterdec.InputError, match=f"line 1: .*{message}"):
        iterdec.train(name, "run")


def test_a_stray_cr_ends_no_line(cli):
    Path("a.src").write_bytes(b"ab\nc\rd\nef\ngh\n")
    Path("a.tgt").write_bytes(b"ba\ndc\nfe\nh\rg\n")
    result = json.loads(cli("eval", CHARACTERS_RUN, "--test", "a.src", "--json").out)
    assert result["tests"]["test"]["examples"] == 4
    assert cli("predict", CHARACTERS_RUN, "a.src").out.count("\n") == 4


def test_a_stray_cr_in_the_first_line_is_told_of(cli):
    Path("a.txt").write_bytes(b"a\rb\ncd\n")
    Path("a.csv").write_bytes(b"source\rab\ncd\n")
    for arguments in ["a.txt"], ["a.csv"], ["a.csv", "--out", "b.csv"]:
        assert cli("predict", CHARACTERS_RUN, *arguments).err.count("ends in a lone CR") == 1
    assert cli("predict", CHARACTERS_RUN, stdin=b"ab\rcd\r").err == ""


@pytest.mark.parametrize(
    ("predictions", "gold", "score", "note"),
    [
        ("a\n\n\n", "b\n\n\n", "2 of 3", "lines up to 3 count as answers"),
        ("\n\na\n", "\n\nb\n", "2 of 3", ""),
        ("a\n\n\n", "b\n", "0 of 1", "predictions: the blank lines after line 1"),
    ],
)
def test_score_counts_empty_answers_wherever_they_stand(cli, predictions, gold, score, note):
    Path("predictions").write_text(predictions)
    Path("gold").write_text(gold)
    _, out, err = cli("score", "predictions", "gold")
    assert (score in out, note in err, bool(err)) == (True, True, bool(note))


def sources_in_workbook(cli, value, number_format="General", shared=None):
    """What `predict` takes for a cell's text. `shared` is put among the shared strings."""
    book = openpyxl.Workbook()
    for row in ["source"], [value]:
        book.active.append(row)
    book.active["A2"].number_format = number_format
    book.save("a.xlsx")
    if shared:
        with zipfile.ZipFile("a.xlsx", "a") as archive:
            archive.writestr("xl/sharedStrings2.xml", shared)
    record = json.loads(cli("predict", CHARACTERS_RUN, "a.xlsx", "--json").out.splitlines()[0])
    return record.get("error", record["source"])


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ((0.00001,), "0.00001"),
        ((-1.5e-7,), "-0.00000015"),
        (("a_x0009_b_x00e9_",), "a\tbé"),
        ((1e-20,), "cell A2 is a number shown with an exponent"),
        ((2.5, "0"), "cell A2 is a number shown as '0'"),
        (("_xD83D_",), "cell A2 holds '_xD83D_'"),
        (("_x0009_", "@", "_x005F_x0009_"), "cell A2 holds '_x0009_'"),
    ],
)
def test_a_cell_is_the_text_that_excel_shows_or_is_refused(cli, cell, text):
    found = sources_in_workbook(cli, *cell)
    assert found.startswith(text) if text.startswith("cell") else found == text


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_disk_that_fills_at_any_point_of_a_workbook_gives_only_the_error():
    write("a.xlsx", [("source",), *[(f"row {n}",) for n in range(2000)]])
    code = """
import gc, resource
from pathlib import Path
from iterdec.core.errors import InputError
from iterdec.files.answering import Reply, answer_table
from iterdec.files.pairs import Layout
from iterdec.files.writing import write_pairs

for size in 100, 3000, 9000, 17000:
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    for write in (
        lambda: answer_table(Path("a.xlsx"), Path("b.xlsx"), Layout(), lambda s: map(Reply, s)),
        lambda: write_pairs(Path("b.xlsx"), [(f"row {n}", "b") for n in range(200)]),
        lambda: write_pairs(Path("b.xlsx"), [("a", "b" * size)] * 2),
    ):
        try:
            write()
        except InputError as error:
            print(error)
        gc.collect()
"""
    done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert (done.stderr, done.stdout.count("b.xlsx: cannot be written")) == ("", 12)
    assert [path.name for path in Path().iterdir()] == ["a.xlsx"]


def random_source(rng, by_characters):
    if by_characters:
        return rng.choice("abcde") + "".join(rng.choices('abcde ,;"é', k=rng.randint(1, 3)))
    return rng.choice(["copy", "reverse", "echo"]) + rng.choice([" A1 B2", " B2 , A1", ' " A1'])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.csv.gz", "a.jsonl", "a.xlsx", "a.src"])
@pytest.mark.parametrize("tokens", ["words", "characters"])
def test_eval_score_and_predict_agree_on_every_form_of_table(cli, pcfg_run, tokens, name, seed):
    rng, quick = Random(f"{tokens} {name} {seed}"), ["--max-length", 8, "--max-steps", 2]
    run = pcfg_run if tokens == "words" else CHARACTERS_RUN
    sources = [random_source(rng, tokens == "characters") for _ in range(8)]
    answers = iterdec.load(run).predict(sources, max_length=8, max_steps=2)
    # A source that the model gives no answer for is wrong even if its target is empty.
    targets = [answer if answer and rng.random() < 0.6 else f"{answer}z" for answer in answers]
    right = sum(answer == target for answer, target in zip(answers, targets, strict=True))

    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
    end = rng.choice(["\n", "\r\n", "\r"])
    for file, lines in ("a.src", sources), ("a.tgt", targets):
        Path(file).write_bytes("".join(line + end for line in lines).encode(encoding))
    if name != "a.src":
        columns = [["Source", *sources], ["target", *targets], ["id", *map(str, range(8))]]
        rows = list(zip(*rng.sample(columns, 3), strict=True))
        if name != "a.jsonl":
            rows.insert(rng.randint(1, 8), ())
            rows[:0] = rng.choice([[], [("A title",), ()]])
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        write(name, rows, rng.choice("\t,;|"), encoding, end, quoting)

    status, printed, _ = cli("predict", run, name, *quick)
    assert (status, printed.splitlines()) == (0, answers)
    Path("printed").write_text(printed, encoding="utf-8")
    scored = json.loads(cli("score", "printed", "a.tgt", "--tokens", tokens, "--json").out)
    tested = json.loads(cli("eval", run, "--test", name, "--json", *quick).out)["tests"]["test"]
    assert [(one["correct"], one["examples"]) for one in (scored, tested)] == [(right, 8)] * 2
    if name != "a.src":
        assert cli("predict", run, name, "--out", f"out-{name}", *quick).status == 0
        again = cli("predict", run, f"out-{name}", "--source-column", "answer", "--json", *quick)
        assert [json.loads(line)["source"] for line in again.out.splitlines()] == answers
