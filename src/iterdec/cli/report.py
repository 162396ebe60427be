"""The `report` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iterdec.cli.loading import LoadOptions
from iterdec.cli.options import SelectionFlags
from iterdec.core.errors import InputError
from iterdec.core.plugins import names_code
from iterdec.core.terminal import tell
from iterdec.files.atomic import replacing
from iterdec.loop.options import Options
from iterdec.runs.folder import RunFolder
from iterdec.runs.guard import guarding

if TYPE_CHECKING:
    from iterdec.trained import Trained


def report(
    runs: list[str], /, out: str, decoding: Options, loading: LoadOptions, selection: SelectionFlags
) -> None:
    """Write an HTML page of scores, curves, failures and traces for one or more runs.

    Args:
        runs: Folders made by `iterdec train`.
        out: The .html file to write. It needs no other file and no network.
    """
    if not runs:
        raise InputError("no run to report on; name a folder made by `iterdec train --out`")
    if Path(out).suffix.lower() != ".html":
        raise InputError(f"{out}: a report is an HTML file; end the name in .html")

    # Slow to import.
    from iterdec.evaluation.report.findings import examine, short_names
    from iterdec.evaluation.report.marking import bare
    from iterdec.evaluation.report.page import render

    # Whatever can be refused is refused before the first run is scored.
    inputs = loading.code_files() + ([Path(selection.test)] if selection.test else [])
    with guarding(Path(out), inputs, map(Path, runs)):
        loaded = _load(runs, loading)
        chosen = [run.tested(selection) for run in loaded]
        names, findings = short_names([run.folder.path for run in loaded]), []
        with replacing(Path(out)) as (file,):
            for name, whole, (run, selected) in zip(names, loaded, chosen, strict=True):
                scores = whole.advised(run.evaluate(selected, decoding), bare)
                subject, tests = run.subject_for(selected), selected.tests
                findings += [examine(run.folder, name, subject, tests, decoding, scores)]
            file.write(render(findings).encode())
    tell(f"wrote {out}")


def _load(runs: list[str], loading: LoadOptions) -> list["Trained"]:
    """Load each run once, with as much of the user's code as it needs."""
    paths = {Path(run).resolve(): run for run in runs}.values()
    needs = {}
    for path in paths:
        manifest = RunFolder(Path(path)).read_manifest()
        needs[path] = {
            "task": manifest.task_kind == "python",
            "model": names_code(manifest.settings.model),
            "positions": names_code(manifest.settings.positions),
        }
    # Code that no run needs is passed on, and so is refused as by `eval`.
    needed = {kind for own in needs.values() for kind in own if own[kind]}
    spared: list[dict[str, Any]] = [
        {kind: None for kind in needed if not own[kind]} for own in needs.values()
    ]
    return [replace(loading, **own).load(path) for path, own in zip(paths, spared, strict=True)]
