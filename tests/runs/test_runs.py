import json
import shutil

import pytest

import iterdec


@pytest.fixture
def copy(pcfg_run, tmp_path):
    return shutil.copytree(pcfg_run, tmp_path / "moved")


def test_a_run_of_format_1_still_opens_whole(copy):
    run = iterdec.load(copy)
    assert run.predict(["reverse echo A1 B2", ""]) == ["B2 B2 A1", ""]
    # On nonsense the model is unsure, so any change to what it computes shows in the score.
    assert run.trace(", A1 copy , append", max_steps=1).score == pytest.approx(-0.7028, abs=1e-3)
    assert run.evaluate(limit=3).tests["test"].examples == 3
    assert iterdec.load(copy, checkpoint="last").predict(["copy A1 B2"]) == ["A1 B2"]


def test_a_run_of_format_1_still_resumes(copy):
    updates = iterdec.load(copy).settings.updates + 1
    run = iterdec.train("pcfg/productivity", copy, resume=True, updates=updates, quiet=True)
    assert run.evaluate(limit=1).origin.updates == updates


def test_unseen_words_are_copied_as_typed(pcfg_run):
    sources = ["reverse echo foo bar", "reverse <pad> x[END]y <unk>"]
    assert iterdec.load(pcfg_run).predict(sources) == ["bar bar foo", "<unk> x[END]y <pad>"]


def flip_a_bit(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


@pytest.mark.parametrize("name", ["run.json", "vocabulary.json", "best.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda content: content[:-20], lambda _: b"[]", flip_a_bit, None]
)
def test_a_damaged_file_is_named(copy, name, damage):
    if damage:
        (copy / name).write_bytes(damage((copy / name).read_bytes()))
    else:
        (copy / name).unlink()
    with pytest.raises(iterdec.InputError, match=name):
        iterdec.load(copy)


def edit(run, change):
    manifest = json.loads((run / "run.json").read_text())
    change(manifest)
    (run / "run.json").write_text(json.dumps(manifest))


def test_a_later_format_asks_for_an_upgrade(copy):
    edit(copy, lambda manifest: manifest.update(format=99, settings="anything"))
    with pytest.raises(iterdec.InputError, match=r"format 99.*upgrade"):
        iterdec.load(copy)


def test_settings_that_do_not_fit_the_weights_are_refused(copy):
    edit(copy, lambda manifest: manifest["settings"].update(layers=1))
    with pytest.raises(iterdec.InputError, match="do not fit"):
        iterdec.load(copy)


def test_code_that_a_run_names_is_never_run(copy, tmp_path):
    code, sign = tmp_path / "named.py", tmp_path / "it-ran"
    code.write_text(f"open({str(sign)!r}, 'w').close()")
    edit(copy, lambda manifest: manifest.update(task=f"{code}:x"))
    with pytest.raises(iterdec.InputError, match="no built-in task"):
        iterdec.load(copy).evaluate()
    edit(copy, lambda manifest: manifest.update(task="pcfg/productivity"))
    edit(copy, lambda manifest: manifest["settings"].update(model=f"{code}:x"))
    with pytest.raises(iterdec.InputError, match="pass it again with --model"):
        iterdec.load(copy)
    with pytest.raises(iterdec.InputError, match="pass it again with --model"):
        iterdec.train("pcfg/productivity", copy, resume=True, updates=9999)
    assert not sign.exists()


@pytest.mark.parametrize("missing", [None, float("nan"), 7, b"copy A1", ["copy", "A1"]])
def test_a_source_that_is_not_text_is_refused_with_its_row(pcfg_run, missing):
    run = iterdec.load(pcfg_run)
    for method in run.predict, run.nbest:
        with pytest.raises(iterdec.InputError, match="source 1: expected text"):
            method(["copy A1", missing])
    with pytest.raises(iterdec.InputError, match="expected text"):
        run.trace(missing)
