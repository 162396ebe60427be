"""Choosing by trial, for a user's pairs."""

import shlex
import signal
from random import Random

import pytest
import torch

import iterdec
from iterdec.core.errors import InputError
from iterdec.core.steps import Example, spell
from iterdec.files.writing import write_pairs
from iterdec.runs.folder import RunFolder
from iterdec.tasks.groups import group_sources, letters
from iterdec.tasks.splits import make_splits
from iterdec.training import choosing, trials
from iterdec.training.checkpoints import read_checkpoint
from iterdec.training.folds import count_folds
from iterdec.training.plan import plan, resolve
from iterdec.training.trainer import Trainer
from iterdec.training.trials import Verdict

SMALL = {"updates": 40, "width": 16, "batch_tokens": 96, "valid_every": 20, "warmup": 2}
FLAGS = [part for name, value in SMALL.items() for part in (f"--{name.replace('_', '-')}", value)]


def words(count, seed=0):
    rng = Random(seed)
    drawn = ("".join(rng.choices("bdgklmnaeiou", k=rng.randint(4, 9))) for _ in range(2 * count))
    return list(dict.fromkeys(drawn))[:count]


PLURALS = [(word, word + "s") for word in words(100)]
ENDINGS = {"N;SG": "", "N;PL": "en", "N;GEN": "es"}
PARADIGMS = [(word, word + end, tags) for word in words(100) for tags, end in ENDINGS.items()]
SPELLINGS = [(word + end, word.upper()) for word in words(100) for end in ("", "h", "a")]


@pytest.fixture(autouse=True)
def _race_on_any_budget(monkeypatch):
    monkeypatch.setattr(choosing, "LEAST_BUDGET", 1)


def manifest(path):
    return RunFolder(path).read_manifest()


def assert_same_weights(left, right):
    weights = (read_checkpoint(RunFolder(run), "last").weights for run in (left, right))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_the_choice_is_shown_and_its_flags_repeat_it_with_no_trials(cli, tmp_path):
    write_pairs(file := tmp_path / "pairs.csv", PLURALS)
    err = cli("train", file, "--out", tmp_path / "plain", *FLAGS).err
    chosen = manifest(tmp_path / "plain")
    assert len(chosen.trials) > 2
    assert all(one.flags in err for one in chosen.trials)
    assert f"chose {chosen.flags};" in err
    cli("train", file, "--out", tmp_path / "again", *FLAGS, *shlex.split(chosen.flags))
    assert manifest(tmp_path / "again").trials == []
    assert_same_weights(tmp_path / "plain", tmp_path / "again")
    assert not [path for path in (tmp_path / "plain").iterdir() if path.is_dir()]


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choosing, "LEAST_BUDGET", 1)
        patch.setattr("loky.cpu_count", lambda: 1)
        return iterdec.train(PLURALS, tmp_path_factory.mktemp("straight"), quiet=True, **SMALL).path


def test_the_choice_is_the_same_on_two_cores(straight, tmp_path, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr(trials, "WORTH_A_PROCESS", 0)
    iterdec.train(PLURALS, tmp_path, quiet=True, **SMALL)
    assert manifest(tmp_path).trials == manifest(straight).trials
    assert_same_weights(tmp_path, straight)


@pytest.mark.parametrize("stop", [3, 9, 20])
def test_ctrl_c_in_a_trial_resumes_to_the_same_choice(straight, tmp_path, monkeypatch, stop):
    update, done = Trainer._update, []

    def counted(*arguments):
        done.append(1)
        if len(done) == stop:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(Trainer, "_update", counted)
    with pytest.raises(KeyboardInterrupt):
        iterdec.train(PLURALS, tmp_path, quiet=True, **SMALL)
    assert not RunFolder(tmp_path).holds_run()
    iterdec.train(PLURALS, tmp_path, resume=True, quiet=True)
    assert manifest(tmp_path).trials == manifest(straight).trials
    assert_same_weights(tmp_path, straight)


def test_the_test_rows_take_no_part(straight, tmp_path):
    tested = {spell(one.source, "characters") for one in RunFolder(straight).read_tests()["test"]}
    rows = [(source, source + "e" if source in tested else answer) for source, answer in PLURALS]
    iterdec.train(rows, tmp_path, quiet=True, **SMALL)
    assert manifest(tmp_path).trials == manifest(straight).trials


def test_made_up_pairs_lose_where_what_is_copied_decides_the_rest(tmp_path):
    numbers = Random(0).sample(range(100, 1000), 300)
    rows = [(str(one), f"{one}{'ab'[one % 2]}") for one in numbers]
    settings = {"model": "transducer", "tokens": "characters", "width": 16, "dropout": 0.0}
    run = iterdec.train(rows, tmp_path, updates=200, learning_rate=0.02, quiet=True, **settings)
    assert manifest(tmp_path).flags.endswith("--no-augment")
    assert run.evaluate().tests["test"].exact_match == 1


def test_a_cipher_of_few_letters_is_learned_though_copies_could_spell_it(tmp_path):
    rng = Random(0)
    texts = ["".join(rng.choices("ACGT", k=rng.randint(10, 24))) for _ in range(100)]
    rows = [(text, text.translate(str.maketrans("ACGT", "TGCA"))) for text in texts]
    settings = {"updates": 80, "width": 16, "dropout": 0.0, "learning_rate": 0.03, "warmup": 5}
    run = iterdec.train(rows, tmp_path, model="transducer", augment=False, quiet=True, **settings)
    assert run.evaluate().tests["test"].exact_match == 1
    for other in str.lower, lambda text: text[::-1]:
        assert not resolve([(text, other(text)) for text in texts], "fast", {})[1].lockstep


def test_a_rival_needs_a_clear_lead_in_its_score_its_loss_or_the_two_together():
    def verdict(right, loss):
        return Verdict(1, {str(number): number < right for number in range(20)}, loss)

    assert not verdict(13, 1.0).beats(verdict(10, 1.0))
    assert verdict(14, 1.0).beats(verdict(10, 1.0))
    assert verdict(12, 0.9).beats(verdict(10, 1.0))
    assert not verdict(11, 0.9).beats(verdict(10, 1.0))
    assert verdict(10, 0.3).beats(verdict(10, 1.0))
    assert not verdict(9, 0.3).beats(verdict(10, 1.0))


JAMO = [
    (chr(0xAC00 + 588 * a + 28 * b + c), f"c{a} v{b} f{c}")
    for a in range(6)
    for b in range(6)
    for c in range(4)
]


@pytest.mark.parametrize(
    ("rows", "choices", "flags"),
    [
        (PARADIGMS, {"feature_column": 3}, "--tokens characters --model"),
        ([(form, lemma) for lemma, form, _ in PARADIGMS], {}, "--tokens characters --model"),
        (SPELLINGS, {}, "--tokens characters --model"),
        (JAMO, {}, "--tokens characters --target-tokens words --decompose --model"),
    ],
)
def test_words_that_recur_only_in_their_own_group_are_split(rows, choices, flags):
    assert flags in plan(rows, choices)[0].flags


@pytest.mark.parametrize(
    ("rows", "choices", "word"),
    [
        (PARADIGMS, {"feature_column": 3}, lambda one: [t for t in one.source if len(t) == 1]),
        (SPELLINGS, {}, lambda one: one.answer),
        (
            [{"tags": tags, "lemma": lemma, "target": form} for lemma, form, tags in PARADIGMS],
            {"source_column": ["tags", "lemma"]},
            lambda one: one.source[one.source.index("\t") :],
        ),
    ],
)
def test_a_words_rows_are_held_out_together(rows, choices, word):
    splits = make_splits(*resolve(rows, "fast", choices))
    parts = splits.train, splits.valid, splits.tests["test"]
    train, valid, test = ({tuple(word(one)) for one in part} for part in parts)
    assert len(train | valid | test) == len(train) + len(valid) + len(test) == 100
    assert min(len(valid), len(test)) >= 9


def test_the_longest_lemmas_are_held_out_with_all_their_forms():
    rows = [(lemma, form, tags + ";X" * ("PL" in tags)) for lemma, form, tags in PARADIGMS]
    splits = make_splits(*resolve(rows, "fast", {"feature_column": 3, "hold_out": "longest"}))
    parts = splits.train, splits.tests["test"]
    train, test = ([sum(len(token) == 1 for token in one.source) for one in part] for part in parts)
    assert max(train) < min(test)


def test_training_keeps_every_one_of_a_closed_set():
    countries, towns = words(30), words(300, 1)
    rows = [
        {"country": countries[n % 30], "town": town, "target": f"{town} {n % 30}"}
        for n, town in enumerate(towns)
    ]
    train = make_splits(*resolve(rows, "fast", {"source_column": ["country", "town"]})).train
    assert len({one.source[: one.source.index("\t")] for one in train}) == 30
    typos = [(name[:at] + "x" + name[at:], name) for name in words(40) for at in range(5)]
    assert len({one.answer for one in make_splits(*resolve(typos, "fast", {})).train}) == 40


def test_all_candidates_hold_out_the_same_rows_whatever_their_white_space():
    rows = [(f"{a} {b}", f"{b} {a}") for a, b in zip(words(199), words(199, 1), strict=True)]
    rows.append((rows[0][0].replace(" ", "  "), rows[0][1]))
    candidates = plan(rows, {"scheme": "direct"})
    assert {one.settings.tokens for one in candidates} == {"words", "characters"}
    splits = (make_splits(one.task, one.settings) for one in candidates)
    assert len({frozenset(letters(one.source) for one in own.valid) for own in splits}) == 1


def test_the_budget_grows_with_the_rows_and_dropout_falls_with_the_lemmas():
    def chosen(lemmas, forms):
        rows = [(one, f"{one}{n}", f"T{n}") for one in words(lemmas) for n in range(forms)]
        return resolve(rows, "fast", {"feature_column": 3})[1]

    small, paradigms, lexicon = chosen(100, 4), chosen(100, 40), chosen(4000, 1)
    assert small.updates < paradigms.updates == lexicon.updates
    assert small.dropout == paradigms.dropout > lexicon.dropout
    assert paradigms.cooldown > 0


def test_validation_has_the_longest_sources():
    rows = [("a" * size + word, word) for size, word in enumerate(words(100))]
    splits = make_splits(*resolve(rows, "fast", {"tokens": "characters", "test": None}))
    longest = (max(len(one.source) for one in part) for part in (splits.valid, splits.train))
    assert next(longest) > next(longest)


def test_rows_that_only_share_a_label_are_no_group():
    rows = [Example(tuple(word), (str(number % 30),)) for number, word in enumerate(words(300))]
    assert len(group_sources(rows)) == 300


def test_from_few_rows_reliability_is_bounded_and_a_new_pattern_lowers_it(tmp_path):
    rows = [(f"{10 + n}/0{1 + n % 9}", f"0{1 + n % 9}-{10 + n}") for n in range(12)]
    settings = {"updates": 250, "width": 16, "dropout": 0.0, "learning_rate": 0.02, "redraw": 0.8}
    run = iterdec.train(rows, tmp_path / "old", tokens="characters", quiet=True, **settings)
    usual, odd = run.results(["25/03", "25/43"])
    assert (usual.answer, odd.answer) == ("03-25", "43-25")
    assert odd.reliability < 0.7 < usual.reliability <= 13 / 14
    new = iterdec.train([("31/12", "12-31")], tmp_path / "new", start_from=run.path, updates=1)
    scalings = (RunFolder(one.path).read_calibration().scaling for one in (run, new))
    assert next(scalings) == next(scalings)


@pytest.mark.parametrize("decompose", [True, False])
def test_no_candidate_is_offered_twice(decompose):
    flags = [one.flags for one in plan(JAMO, {"decompose": decompose})]
    assert len(set(flags)) == len(flags)


def test_a_flag_that_only_a_rival_refuses_rules_that_one_out():
    assert {one.settings.model for one in plan(PLURALS, {"cooldown": 0.3})} == {"transducer"}


def test_a_search_for_steps_by_tokens_that_pass_a_limit_is_left_out(tmp_path):
    names = words(17)
    rows = [(f"{a} {b}", f"{b} x{len(a)}") for a in names[:9] for b in names[9:]]
    iterdec.train(rows, tmp_path, skip_longer=4, quiet=True, **SMALL | {"updates": 2})
    assert manifest(tmp_path).settings.tokens == "words"


@pytest.mark.parametrize("choices", [{"examples": 3}, {"skip_longer": 12}])
def test_there_are_no_more_folds_than_rows_to_train_on(tmp_path, choices):
    rows = PLURALS[:3] + [("a" * 20 + word, word) for word in words(5)]
    run = iterdec.train(rows, tmp_path, quiet=True, **SMALL | {"updates": 2}, **choices)
    assert manifest(tmp_path).folds == run.evaluate().tests["test"].examples == 3


@pytest.mark.parametrize("hold_out", ["random", "none"])
def test_a_budget_in_seconds_covers_every_model(tmp_path, monkeypatch, hold_out):
    update, done = Trainer._update, []

    def counted(*arguments):
        done.append(1)
        return update(*arguments)

    monkeypatch.setattr(Trainer, "_update", counted)
    monkeypatch.setattr("time.perf_counter", lambda: len(done))  # An update takes a second.
    small = {"width": 16, "batch_tokens": 96, "hold_out": hold_out}
    iterdec.train(PLURALS, tmp_path, seconds=60, quiet=True, **small)
    assert len(manifest(tmp_path).trials) > 2
    assert 50 <= len(done) <= 61
    done.clear()
    iterdec.train(PLURALS, tmp_path, seconds=60, resume=True, quiet=True, **small)
    assert not done  # The trials' share is not spent a second time.


@pytest.mark.parametrize(("different", "hold_out", "folds"), [(12, "none", 4), (100, "random", 1)])
def test_repeats_do_not_make_few_rows_many(different, hold_out, folds):
    task, settings = resolve(PLURALS[:different] * 10, "fast", {})
    assert (settings.hold_out, count_folds(task, settings)) == (hold_out, folds)


def test_a_replacement_that_fails_before_it_trains_leaves_the_old_run_to_resume(tmp_path):
    fixed = {"tokens": "characters", "augment": False, "quiet": True, **SMALL | {"updates": 2}}
    iterdec.train(PLURALS, tmp_path, model="transducer", **fixed)

    def broken(*_):
        raise ZeroDivisionError

    with pytest.raises(InputError, match="ZeroDivisionError"):
        iterdec.train(PLURALS, tmp_path, overwrite=True, model=broken, **fixed)
    assert not RunFolder(tmp_path).work.path.exists()
    iterdec.train(PLURALS, tmp_path, resume=True, updates=3, quiet=True)
    assert (manifest(tmp_path).settings.model, manifest(tmp_path).updates) == ("transducer", 3)


def test_answers_that_chain_all_rows_together_make_no_group():
    rows = [
        {"a": str(a), "b": str(b), "sum": str(a + b)} for a in range(1000, 3000) for b in (0, 1)
    ]
    columns = {"source_column": ["a", "b"], "target_column": "sum"}
    assert len(make_splits(*resolve(rows, "fast", columns)).train) > 0.75 * len(rows)


def test_the_transducer_is_likeliest_for_a_language_with_spaces_between_its_letters():
    def likeliest(weights, mark=""):
        rng, tokens = Random(0), [one + mark for one in "etaoinshrdlucmfwypvbgkqjxz"]
        texts = (" ".join(rng.choices(tokens, weights, k=6)) for _ in range(300))
        return plan([(one, f"{one} s") for one in texts], {"tokens": "words"})[0].settings.model

    natural = [0.85**rank for rank in range(26)]
    assert likeliest(natural) == "transducer"
    assert likeliest(natural, mark="1") == likeliest([1] * 26) == "span"
