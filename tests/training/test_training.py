import errno
import itertools
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import iterdec
from iterdec.core.settings import Settings
from iterdec.loop.options import Options
from iterdec.models.span.model import SpanModel
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Metrics, Progress
from iterdec.training.checkpoints import read_checkpoint
from iterdec.training.ending import beats, is_level_with, stalled_at
from iterdec.training.optimiser import Optimiser
from iterdec.training.trainer import Trainer
from iterdec.training.validation import Validation

WORDS = [f"{a} {b} {c}" for a in "abcd" for b in "abcd" for c in "abcd"]
TASK = iterdec.make_task(WORDS, lambda row: [*row[::-1], iterdec.END])


@pytest.fixture(autouse=True)
def _short_validation(monkeypatch):
    monkeypatch.setattr("iterdec.training.dataset.QUICK", Options(max_steps=2, max_length=8))


def last(run):
    return read_checkpoint(RunFolder(run), "last")


def assert_same_state(left, right):
    for part in "weights", "optimiser":
        torch.testing.assert_close(
            getattr(last(left), part), getattr(last(right), part), atol=0, rtol=0
        )


def at_update(monkeypatch, number, action):
    """Do something once, just before the update that follows `number` others."""
    update, pending = Trainer._update, [action]

    def patched(self, batch):
        if self.progress.updates == number and pending:
            pending.pop()()
        return update(self, batch)

    monkeypatch.setattr(Trainer, "_update", patched)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scheme": "direct"},  # Text alone, so its programs are drawn at random.
        {"preset": "paper", "batch_tokens": None, "batch_steps": 8},
        {"model": "rnn", "feed_forward": None, "teacher_forcing": 0.5, "dropout": 0.1},
    ],
)
def test_an_interrupted_run_resumes_bit_for_bit(tmp_path, tiny, monkeypatch, changes):
    settings = tiny | {"updates": 20, "valid_every": 6} | changes
    iterdec.train(TASK, tmp_path / "straight", **settings)
    at_update(monkeypatch, 13, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        iterdec.train(TASK, tmp_path / "cut", **settings)
    assert last(tmp_path / "cut").progress.updates == 14
    iterdec.train(TASK, tmp_path / "cut", resume=True, quiet=True)
    assert_same_state(tmp_path / "straight", tmp_path / "cut")
    straight, cut = (RunFolder(tmp_path / name).read_metrics() for name in ("straight", "cut"))
    assert [one.train_loss for one in straight] == [one.train_loss for one in cut]


def test_50_updates_extended_to_100_equal_100_straight(tmp_path, tiny):
    iterdec.train(TASK, tmp_path / "straight", **tiny | {"updates": 100})
    iterdec.train(TASK, tmp_path / "extended", **tiny | {"updates": 50})
    iterdec.train(TASK, tmp_path / "extended", resume=True, updates=100, quiet=True)
    assert_same_state(tmp_path / "straight", tmp_path / "extended")


@pytest.fixture
def stalling(tiny):
    """Its rate is too low for any gain, so patience runs out at update 12."""
    gainless = {"learning_rate": 1e-7, "warmup": 0, "schedule": "flat", "valid_every": 4}
    return tiny | gainless | {"updates": 100, "patience": 2, "cooldown": 0.25}


def test_a_cooldown_begins_when_patience_runs_out(tmp_path, stalling, monkeypatch):
    rates, update = [], Optimiser.update

    def recorded(self, losses, rate):
        rates.append(rate * 1e7)
        return update(self, losses, rate)

    monkeypatch.setattr(Optimiser, "update", recorded)
    iterdec.train(TASK, tmp_path, **stalling)
    assert rates == pytest.approx([1] * 13 + [0.75, 0.5, 0.25])
    assert RunFolder(tmp_path).read_manifest().finished


@pytest.mark.parametrize(
    ("score", "loss", "changes", "stalled"),
    [
        (1.0, 0.005, {}, 40),
        (0.998, 0.005, {}, None),
        (1.0, 0.1, {}, None),
        (1.0, 0.005, {"valid_longest": 0.0}, None),
        (1.0, 0.005, {"cooldown": 0.0}, None),
        (1.0, 0.005, {"patience": None}, None),
    ],
)
def test_a_model_that_is_right_and_sure_cools_down_at_once(score, loss, changes, stalled):
    settings = Settings(patience=5, cooldown=0.5, valid_longest=0.1).changed(changes)
    history = [
        Metrics(update=40, seconds=1, train_loss=1, valid_loss=loss, valid_exact_match=score)
    ]
    assert stalled_at(settings, Progress(updates=40), history) == stalled


def validating(monkeypatch, *scores):
    left = iter(scores)
    monkeypatch.setattr(Validation, "exact_match", lambda *_: next(left))


def best_update(run):
    return read_checkpoint(RunFolder(run), "best").progress.updates


@pytest.mark.parametrize(
    ("ending", "cooldown", "best"), [(0.26, 0.25, 16), (0.24, 0.25, 4), (0.49, 0.0, 4)]
)
def test_a_cooled_model_is_kept_unless_it_is_clearly_worse(
    tmp_path, stalling, monkeypatch, ending, cooldown, best
):
    validating(monkeypatch, 0.5, 0.49, 0.49, ending)  # On four examples, the error is 0.25.
    iterdec.train(TASK, tmp_path, **stalling | {"cooldown": cooldown, "valid_examples": 4})
    assert best_update(tmp_path) == best


@pytest.mark.parametrize(
    ("examples", "top", "margin"),
    [(512, 512, 1), (512, 511, 1), (1000, 999, 1), (3, 3, 1), (100, 90, 3), (512, 501, 3)],
)
def test_luck_explains_a_lead_of_one_standard_error_or_one_example(examples, top, margin):
    leader, level, behind = (
        Metrics(1, 0, 0, 0, (top - lost) / examples) for lost in (0, margin, margin + 1)
    )
    assert is_level_with(level, [leader], examples)
    assert not is_level_with(behind, [leader], examples)


def test_a_second_cooldown_must_match_the_first(tmp_path, stalling, monkeypatch):
    validating(monkeypatch, 0.5, 0.5, 0.5, 1.0, *[0.5] * 3)
    iterdec.train(TASK, tmp_path, **stalling | {"valid_examples": 4})
    iterdec.train(TASK, tmp_path, resume=True, patience=3, quiet=True)
    assert (last(tmp_path).progress.updates, best_update(tmp_path)) == (22, 16)


@pytest.mark.parametrize("patience", [2, 3])
def test_a_cooldown_resumes_bit_for_bit_even_with_more_patience(
    tmp_path, stalling, monkeypatch, patience
):
    iterdec.train(TASK, tmp_path / "straight", **stalling | {"patience": patience})
    at_update(monkeypatch, 13, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        iterdec.train(TASK, tmp_path / "cut", **stalling)
    for given in patience, 1:  # Less patience leaves a finished run alone.
        iterdec.train(TASK, tmp_path / "cut", resume=True, patience=given, quiet=True)
        assert_same_state(tmp_path / "straight", tmp_path / "cut")


def test_patience_given_on_resuming_ignores_a_lull_that_has_ended(tmp_path, stalling, monkeypatch):
    validating(monkeypatch, 0.1, 0.1, 0.1, *[0.2] * 3)
    settings = stalling | {"patience": None, "cooldown": 0.0}
    iterdec.train(TASK, tmp_path, **settings | {"updates": 16})
    iterdec.train(TASK, tmp_path, resume=True, updates=100, patience=2, quiet=True)
    assert last(tmp_path).progress.updates == 24


def test_sigterm_saves_a_run_that_predicts(tmp_path):
    command = [sys.executable, "-m", "iterdec", "train", "pcfg/random", "--out", str(tmp_path)]
    flags = ["--examples", "50", "--valid-examples", "1", "--valid-every", "2", "--width", "8"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("update"))
        process.terminate()
        assert "continue with --resume" in process.stderr.read()
    assert process.returncode == 143
    assert not RunFolder(tmp_path).read_manifest().finished
    assert iterdec.load(tmp_path, checkpoint="last").trace("copy A1", max_length=9).steps


@pytest.mark.parametrize("failing_write", range(14))
def test_a_full_disk_at_any_write_costs_nothing(tmp_path, tiny, monkeypatch, failing_write):
    settings = tiny | {"valid_every": 1, "updates": 3}
    iterdec.train(TASK, tmp_path / "straight", **settings)
    writes = iter(range(-1, 1000))

    def fsync(descriptor):
        if next(writes) == failing_write:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space left"):
        iterdec.train(TASK, tmp_path / "cut", **settings)
    assert not list((tmp_path / "cut").glob("*.partial"))
    iterdec.train(TASK, tmp_path / "cut", resume=True, quiet=True)
    assert_same_state(tmp_path / "straight", tmp_path / "cut")
    assert [one.update for one in RunFolder(tmp_path / "cut").read_metrics()] == [1, 2, 3]


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(
    tmp_path, tiny, monkeypatch
):
    loss = SpanModel.loss

    def spoil():
        monkeypatch.setattr(SpanModel, "loss", lambda *both: loss(*both) * torch.nan)

    at_update(monkeypatch, 3, spoil)
    with pytest.raises(iterdec.TrainingError, match="diverged after update 3"):
        iterdec.train(TASK, tmp_path, **tiny | {"valid_every": 2})
    assert last(tmp_path).progress.updates == 2
    assert all(value.isfinite().all() for value in last(tmp_path).weights.values())


def test_the_best_checkpoint_goes_by_exact_match_and_then_by_loss(tmp_path, tiny, monkeypatch):
    matches, losses = iter([0.5, 0.9, 0.9, 0.8]), iter([0.1, 0.5, 0.4, 0.01])
    validation = "iterdec.training.validation.Validation"
    monkeypatch.setattr(f"{validation}.exact_match", lambda *_: next(matches))
    monkeypatch.setattr(f"{validation}.loss", lambda *_: next(losses))
    iterdec.train(TASK, tmp_path, **tiny | {"valid_every": 1})
    assert read_checkpoint(RunFolder(tmp_path), "best").progress.updates == 3
    assert last(tmp_path).progress.updates == 4


def test_without_a_validation_loss_a_tie_goes_to_the_later_checkpoint():
    assert beats(Metrics(2, 0, 1, 0, 1), Metrics(1, 0, 1, 0, 1), Settings())


def test_a_budget_in_seconds_ends(tmp_path, tiny):
    iterdec.train(TASK, tmp_path, **tiny | {"updates": None, "seconds": 0.2})
    manifest = RunFolder(tmp_path).read_manifest()
    assert manifest.finished
    assert manifest.seconds >= 0.2


def test_nothing_is_overwritten_unasked(tmp_path, tiny):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(iterdec.InputError, match="holds other files"):
        iterdec.train(TASK, tmp_path, **tiny)
    iterdec.train(TASK, tmp_path, overwrite=True, **tiny)
    before = (tmp_path / "best.safetensors").read_bytes()
    with pytest.raises(iterdec.InputError, match="already holds a run"):
        iterdec.train(TASK, tmp_path, **tiny)
    with pytest.raises(iterdec.InputError, match="no such folder"):
        iterdec.train("pcfg/random", tmp_path, overwrite=True, data=tmp_path / "missing")
    with RunFolder(tmp_path).locked(), pytest.raises(iterdec.InputError, match="another process"):
        iterdec.train(TASK, tmp_path, overwrite=True, **tiny)
    assert (tmp_path / "best.safetensors").read_bytes() == before
    assert notes.read_text() == "mine"


def test_resuming_refuses_other_settings_tasks_and_data(tmp_path, tiny):
    iterdec.train(TASK, tmp_path, **tiny)
    unreversed = iterdec.make_task(WORDS, lambda row: [*row, iterdec.END])
    for task, changes, message in [
        (TASK, {"seed": 1}, "begun with seed 0"),
        ("cartesian", {}, "not of cartesian"),
        (unreversed, {}, "other training or validation"),
    ]:
        with pytest.raises(iterdec.InputError, match=message):
            iterdec.train(task, tmp_path, resume=True, updates=8, **changes)


def test_files_follow_the_umask_and_training_leaves_torch_as_it_was(tmp_path, tiny):
    state, before = torch.get_rng_state(), os.umask(0o027)
    try:
        iterdec.train(TASK, tmp_path, threads=2, **tiny)
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("[!.]*")} == {0o640}
    assert torch.get_num_threads() == 1
    assert torch.equal(torch.get_rng_state(), state)


def test_tensorboard_gets_the_metrics(tmp_path, tiny):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    iterdec.train(TASK, tmp_path, tensorboard=True, **tiny | {"valid_every": 2})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss/validation")
    lines = map(json.loads, Path(tmp_path, "metrics.jsonl").read_text().splitlines())
    expected = [(line["update"], pytest.approx(line["valid_loss"])) for line in lines]
    assert [(event.step, event.value) for event in events] == expected


def test_divergence_on_text_alone_stops_too(tmp_path, tiny):
    with pytest.raises(iterdec.TrainingError, match="diverged"):
        iterdec.train(TASK, tmp_path, scheme="direct", learning_rate=1e6, **tiny | {"updates": 30})


def test_a_users_file_with_the_name_of_a_runs_is_never_replaced(tmp_path, tiny):
    (tmp_path / "tests.json").write_text("mine")
    with pytest.raises(iterdec.InputError, match=r"holds tests\.json"):
        iterdec.train(TASK, tmp_path, overwrite=True, **tiny)


def test_resuming_without_the_last_checkpoint_is_refused(tmp_path, tiny):
    iterdec.train(TASK, tmp_path, **tiny)
    (tmp_path / "last.safetensors").unlink()
    with pytest.raises(iterdec.InputError, match=r"last\.safetensors"):
        iterdec.train(TASK, tmp_path, resume=True, updates=8)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_second_sigterm_does_not_cut_the_save_short(tiny, tmp_path, monkeypatch):
    at_update(monkeypatch, 1, lambda: [signal.raise_signal(signal.SIGTERM) for _ in range(2)])
    with pytest.raises(SystemExit, match="143"):
        iterdec.train(TASK, tmp_path, **tiny)
    assert last(tmp_path).progress.updates == 2


@pytest.mark.parametrize(("smoothing", "best"), [(0.0, 1), (0.1, 4)])
def test_under_label_smoothing_a_tie_goes_to_the_latest(
    smoothing, best, tiny, tmp_path, monkeypatch
):
    losses = iter(range(4))
    monkeypatch.setattr("iterdec.training.validation.Validation.loss", lambda *_: next(losses))
    monkeypatch.setattr("iterdec.training.validation.Validation.exact_match", lambda *_: 1.0)
    iterdec.train(
        TASK, tmp_path, model="transformer", label_smoothing=smoothing, valid_every=1, **tiny
    )
    assert read_checkpoint(RunFolder(tmp_path), "best").progress.updates == best


def out_of_memory(*_):
    torch.empty(2**60, dtype=torch.uint8)


def run_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize(
    ("failure", "error"), [(out_of_memory, iterdec.TrainingError), (lambda: 1 / 0, ArithmeticError)]
)
def test_an_overwritten_run_stays_until_the_new_one_has_a_checkpoint(
    tmp_path, tiny, monkeypatch, failure, error
):
    iterdec.train(TASK, tmp_path, **tiny)
    before, seen = run_files(tmp_path), []
    at_update(monkeypatch, 2, lambda: (seen.append(run_files(tmp_path)), failure()))
    with pytest.raises(error):
        iterdec.train(TASK, tmp_path, overwrite=True, seed=1, **tiny)
    assert seen == [before]  # So a kill at that moment would have lost nothing either.
    assert run_files(tmp_path) == before
    assert not RunFolder(tmp_path).successor.path.exists()


@pytest.mark.parametrize("failing_write", range(15))
def test_a_disk_that_fills_while_overwriting_leaves_one_whole_run(
    tmp_path, tiny, monkeypatch, failing_write
):
    settings, cut = tiny | {"updates": 1}, tmp_path / "cut"
    for seed in 0, 1:
        iterdec.train(TASK, tmp_path / str(seed), seed=seed, **settings)
    shutil.copytree(tmp_path / "0", cut)
    writes = itertools.count()

    def fsync(descriptor):
        if next(writes) >= failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):  # noqa: PT012
        patch.setattr(os, "fsync", fsync)
        iterdec.train(TASK, cut, overwrite=True, seed=1, **settings)
    seed = iterdec.train(TASK, cut, resume=True, quiet=True).settings.seed
    assert_same_state(tmp_path / str(seed), cut)


def test_an_overwritten_run_is_the_same_as_a_new_one(tmp_path, tiny):
    iterdec.train(TASK, tmp_path / "old", **tiny | {"updates": 10})
    for name in "old", "new":
        iterdec.train(TASK, tmp_path / name, overwrite=True, seed=1, valid_every=1, **tiny)
    assert_same_state(tmp_path / "old", tmp_path / "new")
    assert run_files(tmp_path / "old").keys() == run_files(tmp_path / "new").keys()


def test_running_out_of_memory_names_the_longest_row_and_the_remedy(cli, tmp_path, monkeypatch):
    rows = [f"w{number}\tx\n" for number in range(30)]
    rows[6] = "long " * 40 + "\tx\n"
    (pairs := tmp_path / "pairs.tsv").write_text("source\ttarget\n" + "".join(rows))
    monkeypatch.setattr(SpanModel, "loss", out_of_memory)
    status, _, err = cli("train", pairs, "--model", "span", "--out", tmp_path / "run", "--quiet")
    assert (status, err.count("\n")) == (1, 1)
    assert re.search("out of memory.*line 8 .*40 tokens.*--skip-longer", err)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_closed_terminal_saves_the_run(tiny, tmp_path, monkeypatch, request):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    at_update(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGHUP))
    with pytest.raises(SystemExit, match="129"):
        iterdec.train(TASK, tmp_path, **tiny)
    assert last(tmp_path).progress.updates == 2


def test_a_closed_log_does_not_lose_the_work(tmp_path):
    command = [sys.executable, "-m", "iterdec", "train", "pcfg/random", "--out", str(tmp_path)]
    flags = ["--examples", "50", "--valid-examples", "1", "--updates", "2", "--width", "8"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE) as process:
        process.stderr.close()
    assert process.returncode == 0
    assert RunFolder(tmp_path).read_manifest().finished


def test_too_many_words_are_refused_but_a_saved_run_still_resumes(tmp_path, tiny, monkeypatch):
    iterdec.train(TASK, tmp_path / "old", **tiny)
    monkeypatch.setattr("iterdec.training.choosing.MAX_WORDS", 3)
    with pytest.raises(iterdec.InputError, match="4 different words, over the limit of 3"):
        iterdec.train(TASK, tmp_path / "new", **tiny)
    iterdec.train(TASK, tmp_path / "old", resume=True, updates=5, quiet=True)
    assert last(tmp_path / "old").progress.updates == 5


@pytest.mark.parametrize("extended", [False, True])
def test_ctrl_c_while_calibrating_leaves_that_to_resume(tmp_path, tiny, monkeypatch, extended):
    def reliability():
        return next(iterdec.load(tmp_path).results(["a b c"], max_steps=1)).reliability

    if extended:
        iterdec.train(TASK, tmp_path, **tiny | {"updates": 2})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("iterdec.loop.reliability._sigmoid", lambda _: signal.raise_signal(2))
        iterdec.train(TASK, tmp_path, resume=extended, **tiny)
    assert reliability() is None
    iterdec.train(TASK, tmp_path, resume=True, quiet=True)
    assert reliability() is not None
