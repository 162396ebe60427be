"""The `onnx` command."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from random import Random
from typing import TYPE_CHECKING, Literal

from iterdec.cli.answerer import is_onnx
from iterdec.cli.loading import LoadOptions, Switch
from iterdec.core.errors import InputError, about, counted
from iterdec.core.notes import note
from iterdec.core.steps import Feedback, Tokens
from iterdec.core.terminal import tell
from iterdec.files.atomic import replacing
from iterdec.files.pairs import layout_of
from iterdec.loop.known import Table
from iterdec.models.families import FAMILIES, family_of
from iterdec.runs.folder import KNOWN, RunFolder
from iterdec.runs.guard import guarding
from iterdec.runs.records import Manifest
from iterdec.runs.tasks import Selection

if TYPE_CHECKING:
    from iterdec.trained import Trained

REAL, MADE_UP = 32, 8
UNSEEN = ("Ж", "龘")
"""Tokens that few vocabularies have, one with a case and one without."""


def onnx(
    run: str, /, out: str, checkpoint: Literal["best", "last"] = "best", with_rows: Switch = False
) -> None:
    """Write a run as one ONNX file with the whole loop inside, which needs no PyTorch.

    Args:
        run: A folder made by `iterdec train`.
        out: The file to write, such as model.onnx.
        checkpoint: The weights that did best on validation, or the newest.
        with_rows: Put the training file's rows in it, for anyone to read, and answer from them.
    """
    from iterdec.shipping.answering import from_extra

    manifest = RunFolder(Path(run)).read_manifest()
    with about(run):
        feedback = _feedback_if_it_fits(manifest)
    if not is_onnx(out):
        raise InputError(f"{out}: expected the name of a file that ends in .onnx")
    from_extra("onnx")
    from_extra("onnxruntime")
    from iterdec.shipping.words import with_words, words_to_drop
    from iterdec.shipping.writing import checked, to_onnx

    loaded = LoadOptions(checkpoint, device="cpu").load(run)
    known = loaded.known.table
    if with_rows and not known.answers:
        raise InputError(
            f"{run}: has no known rows, which only a run of your own file keeps, in {KNOWN}; "
            "omit --with-rows, or train the run again"
        )
    writer = resolve_name(str(family_of(manifest.settings).onnx))
    model, words = loaded.model, loaded.model.vocabulary.words
    with about(run):
        private = words_to_drop(loaded.folder, manifest, words)
    if private:
        model = with_words(model, writer, [word for word in words if word not in private])
        note(f"left out {counted(len(private), 'word')} of few rows; the file reads them as unseen")
    if writer.without_rows and not with_rows:
        model = replace(model, network=writer.without_rows(model.network))
        note("left out what single rows taught, so a few answers differ; --with-rows keeps it")
    rows = known if with_rows else Table()
    content = to_onnx(model, writer, feedback, layout_of(manifest.settings), rows)
    written = replace(loaded.predictor, model=model)
    agreed, tried = checked(content, written, loaded.predictor, _sources(loaded))
    with guarding(Path(out), [], [Path(run)]), replacing(Path(out)) as (file,):
        file.write(content)
    alike = "its network answers as the run's" if known.answers else "it answers as the run"
    tell(f"wrote {out}, {len(content) / 1e6:.1f} MB; {alike} does on {agreed} of {tried} sources")
    sources = counted(len(known.answers), "known source")
    if with_rows:
        tell(f"it holds {sources} and their answers, for anyone to read")
    elif known.answers:
        tell(
            f"it holds no row, so its answers may differ from the run's on the {sources}, "
            "corrections included; --with-rows puts them in"
        )


def _feedback_if_it_fits(manifest: Manifest) -> Feedback:
    settings = manifest.settings
    if not family_of(settings).onnx:
        able = " or ".join(name for name, family in FAMILIES.items() if family.onnx)
        raise InputError(
            f"its model is {settings.model}, which has no ONNX form; train --model {able}"
        )
    if manifest.feedback is None:
        raise InputError(
            "it needs Python code for its feedback rule or to reformat its text, which ONNX cannot "
            "hold; train with the rule rewrite, last or all, on a task that is not reformatted"
        )
    if settings.ensemble > 1:
        raise InputError("it is an ensemble, and an ONNX file holds one model; omit --ensemble")
    return manifest.feedback


def _sources(run: "Trained") -> list[Tokens]:
    """Some of the run's own, if they are at hand, and some with words that it never saw."""
    try:
        kept = run.folder.read_examples()
        sets = [kept.train] if kept else run.task.select(Selection(limit=REAL)).tests.values()
    except InputError:
        sets = []
    real = [one.source for examples in sets for one in examples][:REAL]
    rng, words = Random(0), run.model.vocabulary.words
    made_up = real[:MADE_UP] or [tuple(rng.choices([*words, *UNSEEN], k=8)) for _ in range(REAL)]
    return real + [(*one[:1], rng.choice(UNSEEN), *one[1:]) for one in made_up]
