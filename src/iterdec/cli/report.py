"""The `report` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from iterdec.cli.options import Decoding, Opening
from iterdec.decoding.options import limits_and_search
from iterdec.errors import InputError
from iterdec.plugins import names_code
from iterdec.terminal import printable

if TYPE_CHECKING:
    from iterdec.runs.opened import OpenedRun


def report(
    runs: list[str],
    /,
    out: str,
    decoding: Decoding,
    opening: Opening,
    data: str | None = None,
    test: str | None = None,
    test_set: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = (),
    source_column: str | None = None,
    target_column: str | None = None,
    limit: int | None = None,
) -> None:
    """Write an HTML page of scores, curves, failures and traces for one or more runs.

    Args:
        runs: Folders made by `iterdec train`.
        out: The .html file to write. It needs no other file and no network.
        data: A built-in task's test sets: generated, official, or a folder of those files.
        test: A file of pairs or traces to score on instead.
        test_set: Score only this set, which may be a harder one from `iterdec tasks`. May repeat.
        source_column: That file's column of sources, if not as in training.
        target_column: That file's column of answers, if not as in training.
        limit: Score only the first examples of each set.
    """
    if not runs:
        raise InputError("no run to report on; name a folder made by `iterdec train --out`")
    if Path(out).suffix.lower() != ".html":
        raise InputError(f"{out}: a report is an HTML file; end the name in .html")
    limits, search = limits_and_search(decoding.options)

    # Slow to import.
    from iterdec.data.writing import replacing
    from iterdec.report.findings import examine, short_names
    from iterdec.report.page import render

    # Whatever can be refused is refused before the first run is scored.
    opened = _open(runs, opening)
    tests = [run.tests(test, data, limit, source_column, target_column, test_set) for run in opened]
    names = short_names([run.folder.path for run in opened])
    with replacing(Path(out)) as (file,):
        findings = [
            examine(run, name, test_data, sets, limit, limits, search)
            for run, name, (test_data, sets) in zip(opened, names, tests, strict=True)
        ]
        file.write(render(findings).encode())
    print(printable(f"wrote {out}"), file=sys.stderr)


def _open(runs: list[str], opening: Opening) -> list["OpenedRun"]:
    """Open each run once, with as much of the user's code as it needs."""
    from iterdec.models.build import UserCode
    from iterdec.runs.folder import RunFolder
    from iterdec.runs.opened import OpenedRun

    paths = {Path(run).resolve(): Path(run) for run in runs}.values()
    manifests = {path: RunFolder(path).read_manifest() for path in paths}
    settings = {path: manifests[path].settings for path in paths}
    in_python = [path for path in paths if manifests[path].task_kind == "python"]
    tasks = dict.fromkeys(in_python or paths, opening.task)
    choices: dict[Path, dict[str, object]] = {path: {} for path in paths}
    for kind in "model", "positions":
        needy = [path for path in paths if names_code(getattr(settings[path], kind))]
        for path in needy or paths:  # Code that no run needs is refused, as by `eval`.
            choices[path][kind] = getattr(opening, kind)
    shared = opening.checkpoint, opening.device, opening.threads
    return [
        OpenedRun(path, tasks.get(path), UserCode.among(choices[path]), *shared) for path in paths
    ]
