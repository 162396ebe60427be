"""A user's own rows: the table in which a run looks them up, and how its network does on them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from boltons.iterutils import bucketize
from rich.console import Console

from iterdec.core.errors import counted, quoted
from iterdec.core.settings import Settings
from iterdec.core.steps import MAX_TOKENS, Example
from iterdec.core.task import Task
from iterdec.core.terminal import printable, progress
from iterdec.core.trace import Trace
from iterdec.evaluation.scores import is_right
from iterdec.loop.known import KnownRows, Table
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.models.devices import find_device
from iterdec.models.search.ensemble import together
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.training.networks import load_networks

EARLIER_SOURCES, ROWS_SHOWN = 2000, 20


def known_table(task: Task, manifest: Manifest) -> Table:
    """Of the whole training file, whichever of its rows are trained on."""
    assert isinstance(task.train, Sequence)
    settings = manifest.settings
    table = Table.of(task.new_rows or task.train, settings.notation)
    if settings.start_from:
        table = table_of_run(RunFolder(Path(settings.start_from)), settings).corrected_by(table)
    return replace(table, recased=manifest.alphabet.recased) if manifest.alphabet else table


def table_of_run(folder: RunFolder, settings: Settings) -> Table:
    """For a run that has none, one is made of the rows that it keeps."""
    return folder.read_known() or Table.of(_kept_rows(folder), settings.notation)


def mistakes(
    predictor: Predictor, rows: Sequence[Example], manifest: Manifest, most: int
) -> tuple[int, list[tuple[Trace, list[Example]]]]:
    """How many sources the network is tried on, and each wrong trace with its source's rows."""
    by_source, unit = bucketize(rows, lambda row: row.source), predictor.notation.answer
    sources = Random(0).sample(list(by_source), min(most, len(by_source)))
    # A poor model may run on without end, so it gets limits that any right trace is well within.
    longest = max((row.length for one in sources for row in by_source[one]), default=0)
    steps = 2 * manifest.data.step_counts[1] + longest * (manifest.data.step_counts[1] > 1)
    options = Options(max_steps=steps, max_length=min(4 * longest + steps + 16, MAX_TOKENS))
    found = ((one, by_source[one.source]) for one in predictor.trace(sources, options))
    wrong = [(one, own) for one, own in found if not any(is_right(one, row, unit) for row in own)]
    return len(sources), wrong


def list_forgotten(folder: RunFolder, code: UserCode, log: Console) -> None:
    """After `--start-from`, the earlier rows that the network gets wrong, the newly wrong first."""
    manifest = folder.read_manifest()
    settings, notation = manifest.settings, manifest.settings.notation
    old = RunFolder(Path(str(settings.start_from)))
    known = KnownRows(table_of_run(folder, settings), notation)

    def network(run: RunFolder) -> Predictor:
        assert manifest.feedback
        models = load_networks(run, "best", code, find_device(settings.device), settings.threads)[0]
        return Predictor(together(models), manifest.feedback, notation)

    def stands(row: Example) -> bool:
        return any(is_right(one, row, notation.answer) for one in known.traces(row.source))

    with progress(log, "trying the earlier rows"):
        rows = [*filter(stands, _kept_rows(old))]
        tried, wrong = mistakes(network(folder), rows, manifest, EARLIER_SOURCES)
        rows = [row for _, own in wrong for row in own]
        before = {own[0].source for _, own in mistakes(network(old), rows, manifest, tried)[1]}
    sample = " in a sample" * (tried == EARLIER_SOURCES)
    line = f"the network gets {len(wrong):,} of {counted(tried, 'earlier row')}{sample} wrong"
    if wrong:
        line += f", {len(wrong) - len(before):,} of them newly; their known answers hold"
    log.print(line)
    for trace, (row, *_) in sorted(wrong, key=lambda pair: pair[0].source in before)[:ROWS_SHOWN]:
        source, gold = notation.spell_source(row.source), notation.spell_answer(row.answer)
        given = quoted(notation.spell_answer(trace.answer)) if trace.has_basis else "no answer"
        when = "still" if row.source in before else "now"
        log.print(printable(f"  {quoted(source)} {when} gives {given}, not {quoted(gold)}"))


def _kept_rows(folder: RunFolder) -> list[Example]:
    """Those of a run's examples that are surely from its training file."""
    if (kept := folder.read_examples()) is None:
        return []
    manifest = folder.read_manifest()
    held = [] if manifest.settings.valid else kept.valid
    if manifest.keeps_tests and not manifest.settings.test:
        held = held + folder.read_tests()["test"]
    return [*kept.train, *(row for one in held for row in (*one.alternatives, one))]
