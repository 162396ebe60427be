"""`iterdec predict`: one answer for each line or row, whatever is wrong with any of them."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from iterdec.cli.display import ENDINGS
from iterdec.data.sheets import answer_table
from iterdec.data.text import stream_lines
from iterdec.decoding.options import DecodingOptions
from iterdec.decoding.trace import Trace
from iterdec.errors import InputError
from iterdec.steps import Unit, spell, tokenise, without_end
from iterdec.tasks.files import layout_of
from iterdec.terminal import printable

if TYPE_CHECKING:
    from iterdec.run import Run

CHUNK_LINES = 2048


class Outcome(NamedTuple):
    source: str
    refusal: InputError | None
    traces: list[Trace]

    @property
    def problem(self) -> InputError | None:
        """Why there is no answer, unless the line was just empty."""
        ending = ENDINGS.get(self.traces[0].status)
        return self.refusal or (InputError(ending) if ending else None)


def answer_lines(
    run: "Run", stream: BinaryIO, name: str, count: int, as_json: bool, options: DecodingOptions
) -> None:
    unit, number, refused = run.settings.tokens, 0, 0
    for chunk in _chunks(stream_lines(stream, name), 1 if stream.isatty() else CHUNK_LINES):
        for outcome in _decode(run, chunk, count, options):
            number += 1
            refused += outcome.refusal is not None
            if outcome.problem:
                _warn(f"{name}, line {number}: {outcome.problem}")
            if as_json:
                print(json.dumps(_record(outcome, unit, count)))
            else:
                answers = [spell(trace.answer, unit) for trace in outcome.traces]
                print(*(map(printable, answers) if sys.stdout.isatty() else answers), sep="\t")
        sys.stdout.flush()
    if refused:
        raise InputError(f"{name}: {refused:,} of {number:,} lines refused; each kept its place")


def answer_rows(
    run: "Run", table: Path, out: Path, column: str | None, options: DecodingOptions
) -> None:
    def answer(sources: list[str]) -> list[str | InputError]:
        return [
            outcome.problem or spell(outcome.traces[0].answer, run.settings.tokens)
            for chunk in _chunks(iter(sources), CHUNK_LINES)
            for outcome in _decode(run, chunk, 1, options)
        ]

    layout = replace(layout_of(run.settings), source_column=column or run.settings.source_column)
    problems = answer_table(table, out, layout, answer)
    for problem in problems:
        _warn(str(problem))
    if problems:
        raise InputError(f"{out}: written, but {len(problems):,} rows have no answer")


def _chunks(lines: Iterator[str | InputError], size: int) -> Iterator[list[str | InputError]]:
    chunk: list[str | InputError] = []
    try:
        for line in lines:
            chunk.append(line)
            if len(chunk) == size:
                yield chunk
                chunk = []
    except InputError:  # The stream itself broke. What came before still gets its answers.
        yield chunk
        raise
    yield chunk


def _decode(
    run: "Run", lines: list[str | InputError], count: int, options: DecodingOptions
) -> list[Outcome]:
    checked = [_checked(line, run.settings.tokens) for line in lines]
    found = run.nbest(("" if refusal else text for text, refusal in checked), count, **options)
    return [Outcome(*line, traces) for line, traces in zip(checked, found, strict=True)]


def _checked(line: str | InputError, unit: Unit) -> tuple[str, InputError | None]:
    if isinstance(line, InputError):
        return "", line
    try:
        tokenise(line, unit)
    except InputError as error:
        return line, error
    return line, None


def _record(outcome: Outcome, unit: Unit, count: int) -> dict[str, object]:
    entries: list[dict[str, object]] = [
        {
            "answer": spell(trace.answer, unit),
            "status": trace.status,
            "score": trace.score if trace.steps else None,
            "steps": [spell(without_end(step.output), unit) for step in trace.steps],
        }
        for trace in outcome.traces
    ]
    record = {"source": outcome.source, **entries[0]}
    if outcome.refusal:
        record |= {"status": "error", "error": str(outcome.refusal)}
    if count > 1:
        record["nbest"] = entries if outcome.traces[0].steps else []
    return record


def _warn(message: str) -> None:
    print(f"iterdec: {printable(message)}", file=sys.stderr)
