import json
from random import Random

import pytest

import iterdec
from iterdec.core.steps import spell
from iterdec.runs.records import Metrics
from iterdec.training.ending import since_gain
from iterdec.training.plan import resolve

QUICK = {"updates": 4, "width": 8, "quiet": True}


def words(count, seed=0):
    rng = Random(seed)
    return ["".join(rng.choices("abdeiklmnorstu", k=rng.randint(4, 7))) for _ in range(count)]


def plurals(count):
    return [(word, word + "s") for word in words(count)]


def weights(run, name="last"):
    import safetensors.torch

    found = safetensors.torch.load_file(run / f"{name}.safetensors")
    return {key: value.tolist() for key, value in found.items()}


RNG = Random(0)
ROWS = [RNG.choices("abcdefgh", k=5) for _ in range(200)]
NAMES = [(a.title(), b.title()) for a, b in zip(words(200), words(200, 1), strict=True)]


@pytest.mark.parametrize(
    ("pairs", "chosen"),
    [
        (plurals(200), "characters characters transducer"),
        ([(w, " ".join(w.upper())) for w in words(200)], "characters words transducer"),
        ([(f"{a} {b}", f"{a[0]}. {b}") for a, b in NAMES], "characters characters transducer"),
        (
            [(" ".join(r), "".join(str(ord(c)) for c in r)) for r in ROWS],
            "words characters transducer",
        ),
        ([(" ".join(row), " ".join(row[::-1])) for row in ROWS], "words words span"),
        ([(f"{a} {b}", f"Dr. {b}") for a, b in NAMES], "words words span"),
        ([(f"{a} {b}", f"Dr. {b}") for a, b in NAMES[:5]], "words words transducer"),
    ],
)
def test_tokens_and_the_model_are_chosen_from_the_pairs(pairs, chosen):
    settings = resolve(pairs, "fast", {})[1]
    assert [settings.notation.source, settings.notation.answer, settings.model] == chosen.split()


def test_a_users_choices_stand_and_a_given_budget_is_spent():
    assert resolve(plurals(200), "fast", {})[1].patience
    assert resolve(plurals(200), "fast", {"updates": 9})[1].patience is None
    assert resolve(plurals(200), "fast", {"tokens": "words"})[1].notation.answer == "words"
    assert resolve(plurals(200), "fast", {"layers": 2})[1].model == "span"
    assert resolve(plurals(200), "fast", {})[1].redraw > 0
    assert resolve(plurals(200), "fast", {"augment": False})[1].redraw == 0


@pytest.mark.parametrize("unit", ["words", "characters"])
def test_a_source_of_several_columns_is_spelt_as_it_was_written(unit):
    choices = {"source_column": ["a", "b"], "feature_column": ["f", "g"], "tokens": unit}
    row = {"a": "x y", "b": "V", "f": "V; 1", "g": "V", "target": "z"}
    task, settings = resolve([row], "fast", choices)
    [example] = task.train
    assert spell(example.source, unit) == "x y\tV\tV;1\tV"
    assert settings.notation.read_source("x y\tV\tV;1\tV") == example.source
    assert len({token for token in example.source if "V" in token}) == 3


def test_features_serve_every_command_from_a_file_with_no_header(cli, tmp_path):
    rows = [f"{w}\t{w}{'s' * (n % 2)}\tN;{('SG', 'PL')[n % 2]}" for n, w in enumerate(words(100))]
    (data := tmp_path / "nouns").write_text("\n".join(rows))
    run, out = tmp_path / "run", tmp_path / "answered"
    done = cli("train", data, "--feature-column", 3, "--updates", 80, "--width", 24, "--out", run)
    assert "chose --scheme direct --tokens characters --model transducer" in done.err
    done = cli("predict", run, stdin="Žluť\tN;PL\nŽluť\tN;SG\nŽluť\n".encode())
    assert done.out == "Žluťs\nŽluť\n\n"
    assert "line 3: expected 2 columns but found 1" in done.err
    assert "exact match 100.00%" in cli("eval", run).out
    (run / "known.json.gz").unlink()  # So that the network answers the file's own rows.
    assert "bosks" in cli("trace", run, "bosk\tN;PL").out
    assert cli("predict", run, data, "--out", out).status == 0
    assert out.read_text().splitlines()[1] == f"{rows[1]}\t{rows[1].split()[1]}"
    assert cli("report", run, "--out", tmp_path / "r.html").status == 0
    assert "⟨PL⟩" in (tmp_path / "r.html").read_text()


def test_few_rows_are_all_trained_on_and_cross_validation_gives_the_score(tmp_path):
    run = iterdec.train(plurals(20), tmp_path, **QUICK)
    held_out, own = run.evaluate(), run.evaluate(plurals(20))
    assert (own.origin.training_examples, own.tests["test"].overlap) == (20, 20)
    assert (held_out.tests["test"].examples, held_out.tests["test"].overlap) == (20, 0)
    assert "in turn, by 4" in held_out.origin.test_data
    iterdec.train(plurals(100), tmp_path, overwrite=True, **QUICK)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_an_ensemble_is_the_same_in_one_process_or_two_and_when_resumed(tmp_path, monkeypatch):
    for name, cores in ("two", 2), ("one", 1):
        monkeypatch.setattr("loky.cpu_count", lambda cores=cores: cores)
        settings = QUICK | {"ensemble": 3, "average": 3}
        if name == "one":
            iterdec.train(plurals(100), tmp_path / name, **settings | {"updates": 2})
        run = iterdec.train(plurals(100), tmp_path / name, resume=name == "one", **settings)
    two, one = (
        [weights(path.parent) for path in sorted((tmp_path / name).rglob("run.json"))]
        for name in ("two", "one")
    )
    assert one == two
    assert len({json.dumps(member) for member in one}) == 3
    assert run.evaluate(max_length=8).origin.ensemble == 3


def test_training_stops_when_it_gains_nothing_and_a_given_budget_takes_it_on(tmp_path):
    settings = QUICK | {"learning_rate": 1e-12, "valid_every": 2, "updates": 50, "patience": 2}
    run = iterdec.train(plurals(100), tmp_path, **settings)
    origin = run.evaluate(max_length=8).origin
    assert (origin.updates, origin.finished) == (6, True)
    run = iterdec.train(plurals(100), tmp_path, resume=True, updates=12, quiet=True)
    assert run.evaluate(max_length=8).origin.updates == 12


def test_a_gain_is_a_higher_score_or_a_clearly_lower_loss():
    def after(*pairs):
        return since_gain([Metrics(0, 0, 0, loss, score) for score, loss in pairs])

    assert after((0.5, 1), (0.5, 1), (0.4, 0.999)) == 2
    assert after((0.5, 1), (0.5, 1), (0.4, 0.9)) == 0
    assert after((0.5, 1), (0.6, 2), (0.6, 1.5)) == 1


def test_a_row_too_long_for_the_transducer_is_refused(tmp_path):
    pairs = [(word * 70, word) for word in words(60)]
    with pytest.raises(iterdec.InputError, match="over 256 tokens, the limit for the transducer"):
        iterdec.train(pairs, tmp_path, model="transducer", tokens="characters", **QUICK)


def test_unseen_words_are_copied_after_five_rows_that_could_be_learned_by_heart(tmp_path):
    rows = [(f"{a} {b}", f"{b} {a}") for a, b in NAMES[:25]]
    run = iterdec.train(rows[:5], tmp_path, test=rows[5:], updates=150, width=24, quiet=True)
    assert run.settings.tokens == "words"
    assert run.evaluate().tests["test"].exact_match == 1
