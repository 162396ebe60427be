"""The `export` command."""

from pathlib import Path
from typing import Annotated

import tyro

from iterdec.cli.options import ExportFlags, given
from iterdec.core.errors import InputError
from iterdec.core.plugins import file_of
from iterdec.core.steps import Reformatted, between_steps, spell
from iterdec.core.task import FOUND_STEPS, MADE_UP
from iterdec.core.terminal import tell
from iterdec.runs.folder import RunFolder
from iterdec.runs.guard import guarding
from iterdec.tasks.export import Form, write_examples
from iterdec.tasks.export import export as write
from iterdec.tasks.official import local_files
from iterdec.training.plan import for_export


def export(
    task: str,
    /,
    out: str,
    settings: ExportFlags,
    as_: Annotated[Form, tyro.conf.arg(name="as")] = "pairs",
    split: str = "train",
) -> None:
    """Write a task's examples to a file, for other toolkits.

    Args:
        task: A name from `iterdec tasks`, a data file, file.py:name, or a run that found its steps.
        out: A .tsv, .csv, .xlsx, .jsonl or .src file; .jsonl for traces. Text may end in .gz.
        settings: As for training.
        as_: Sources and answers, whole traces, or each step's input and output.
        split: train, valid, or the name of a test set.
    """
    if RunFolder(Path(task)).holds_run():
        _export_run(Path(task), Path(out), as_, bool(given(settings)) or split != "train")
        return
    found, resolved = for_export(task, given(settings))
    own = [] if found.kind == "built-in" else [file_of(task)]
    with guarding(Path(out), own + local_files(found, resolved.data)):
        count = write(found, resolved, split, as_, Path(out))
    tell(f"wrote {count:,} {as_} to {out}")
    feedback = found.scheme(resolved.scheme).feedback
    if split == "train" and resolved.augment and found.augment:
        tell("they include augmented examples; --no-augment leaves those out")
    if as_ != "pairs" and isinstance(feedback, Reformatted):
        tell("they are in the scheme's format; to score a run, export pairs")
    rule = between_steps(feedback)
    if as_ == "traces" and rule and rule.rule != "rewrite":
        joiner = f" --joiner {spell(rule.joiner, resolved.tokens)!r}" if rule.joiner else ""
        tell(f"train on them with --feedback {rule.rule}{joiner}")


def _export_run(run: Path, out: Path, form: Form, has_flags: bool) -> None:
    folder = RunFolder(run)
    manifest = folder.read_manifest()
    if manifest.discovered is None:
        raise InputError(f"{run}: holds no discovered steps; export its task instead")
    if has_flags:
        raise InputError(
            f"{run}: has its own settings and only training traces; pass --as and --out alone"
        )
    notation = manifest.settings.notation
    traces = [one for one in folder.read_traces() if one.case != MADE_UP]
    with guarding(out, [], [run]):
        count = write_examples(traces, FOUND_STEPS, notation, form, out)
    tell(f"wrote {count:,} {form} to {out}")
    if notation.source == "characters":
        tell("train on them with --tokens characters")
