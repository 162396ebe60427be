"""One answer for each line or row, whatever is wrong with any of them."""

import itertools
import json
import select
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from iterdec.cli.answerer import Answerer
from iterdec.core.errors import InputError, counted
from iterdec.core.notation import Notation
from iterdec.core.notes import note
from iterdec.core.steps import Tokens
from iterdec.core.terminal import printable, tell
from iterdec.core.trace import Trace
from iterdec.files.answering import Reply, answer_table, is_table, read_sources
from iterdec.files.text import open_stream, stream_lines

Numbered = tuple[int, str | InputError]
"""A line's number, and its source or why it has none."""

HELD_CHARACTERS = 2**21
"""Lines are answered together until they hold this many, or until the next is waited for."""
LINE_OVERHEAD = 16
"""What a line counts for beside its characters, so that empty ones are bounded too."""

_LINE_ENDS = {ord("\n"): r"\n", ord("\r"): r"\r"}


class Outcome(NamedTuple):
    source: str
    refusal: InputError | None
    traces: list[Trace]
    problem: InputError | None
    """Why there is no answer, unless the line was just empty."""


@dataclass
class Printer:
    """Prints a line for each source, and tells of those that get no answer."""

    model: Answerer
    name: str
    as_json: bool
    printed: int = 0
    refused: int = 0

    def answer(self, lines: Sequence[Numbered]) -> None:
        outcomes = _decode(self.model, [source for _, source in lines])
        for (number, _), outcome in zip(lines, outcomes, strict=True):
            self.printed += 1
            self.refused += outcome.refusal is not None
            if outcome.problem:
                tell(f"iterdec: {self.name}, line {number}: {outcome.problem}")
            print(_line(self.model, outcome, self.as_json))
        sys.stdout.flush()

    def finish(self) -> None:
        if self.refused:
            counts = f"{self.refused:,} of {self.printed:,}"
            raise InputError(f"{self.name}: {counts} lines refused; each kept its place")


def answer_file(printer: Printer, path: Path, has_columns: bool) -> None:
    """Answer a table by its column of sources, and any other file by its lines."""
    layout = printer.model.layout
    if has_columns or is_table(path, layout):
        printer.answer(read_sources(path, layout))
    elif examples := printer.model.official(path):
        printer.answer([(one.line, layout.notation.spell_source(one.source)) for one in examples])
    else:
        with open_stream(path) as file:
            answer_lines(printer, file)
    printer.finish()


def answer_lines(printer: Printer, stream: BinaryIO) -> None:
    held: list[Numbered] = []
    characters = 0

    def answer_held() -> None:
        nonlocal held, characters
        lines, held, characters = held, [], 0
        printer.answer(lines)

    def answer_before_waiting() -> None:
        if _would_wait(stream):
            answer_held()

    try:
        for number, line in enumerate(stream_lines(stream, printer.name, answer_before_waiting), 1):
            held.append((number, line))
            characters += len(str(line)) + LINE_OVERHEAD
            if characters > HELD_CHARACTERS:
                answer_held()
    except InputError:  # The stream itself broke. What came before still gets its answers.
        answer_held()
        raise
    answer_held()
    printer.finish()


def answer_rows(model: Answerer, table: Path, out: Path, details: bool) -> None:
    unanswered = 0  # By the model, which is no fault of the input.

    def answer(sources: list[str]) -> Iterator[Reply]:
        nonlocal unanswered
        for outcome in _decode(model, sources):
            reply = _reply(model, outcome, details)
            unanswered += reply.problem is not outcome.refusal
            yield reply

    problems = answer_table(table, out, model.layout, answer, details)
    for problem in problems:
        tell(f"iterdec: {problem}")
    if refused := len(problems) - unanswered:
        raise InputError(f"{out}: written, but with no answer in {counted(refused, 'refused row')}")


def _would_wait(stream: BinaryIO) -> bool:
    """Whether a read may block. Where that cannot be told, as for a pipe on Windows, it may."""
    try:
        return not select.select([stream], [], [], 0)[0]
    except (OSError, ValueError):
        return True


def _decode(model: Answerer, lines: Iterable[str | InputError]) -> Iterator[Outcome]:
    notation = model.layout.notation
    ahead, checked = itertools.tee(_checked(line, notation) for line in lines)
    found = model.nbest(tokens for *_, tokens in ahead)
    for (best, *rest), (text, refusal, _) in zip(found, checked, strict=True):
        if best.status == "halted" and best.confidence < model.min_confidence:
            best, rest = replace(best, status="unsure"), []
        traces = [best, *(one for one in rest if one.confidence >= model.min_confidence)]
        ending = model.endings.get(best.status)
        yield Outcome(text, refusal, traces, refusal or (InputError(ending) if ending else None))


def _checked(line: str | InputError, notation: Notation) -> tuple[str, InputError | None, Tokens]:
    if isinstance(line, InputError):
        return "", line, ()
    try:
        return line, None, notation.read_source(line)
    except InputError as error:
        return line, error.with_traceback(None), ()  # Its frames hold all the line's tokens.


def _given(model: Answerer, trace: Trace) -> str:
    """An answer below the threshold is withheld, but it is still what its figures describe."""
    return "" if trace.status == "unsure" else model.layout.notation.spell_answer(trace.answer)


def _line(model: Answerer, outcome: Outcome, as_json: bool) -> str:
    if as_json:
        return json.dumps(_record(model, outcome))
    answers = [_given(model, trace) for trace in outcome.traces]
    marks = _LINE_ENDS | ({ord("\t"): r"\t"} if model.count > 1 else {})
    if (shown := [answer.translate(marks) for answer in answers]) != answers:
        note("an answer would break its line, so \\n, \\r or \\t is spelt out; --json is exact")
    return "\t".join(map(printable, shown) if sys.stdout.isatty() else shown)


def _record(model: Answerer, outcome: Outcome) -> dict[str, object]:
    entries = [
        asdict(model.describe(one)) | {"answer": _given(model, one)} for one in outcome.traces
    ]
    record = {"source": outcome.source, **entries[0]}
    if outcome.refusal:
        record |= {"status": "error", "error": str(outcome.refusal)}
    if model.count > 1:
        record["nbest"] = entries if outcome.traces[0].steps else []
    return record


def _reply(model: Answerer, outcome: Outcome, details: bool) -> Reply:
    best = outcome.traces[0]
    if not details:
        return Reply(_given(model, best), (), outcome.problem)
    if outcome.refusal:
        return Reply("", ("error",), outcome.refusal)
    one = model.describe(best)
    figures = (
        None if value is None else round(value, 6) for value in (one.confidence, one.reliability)
    )
    # A sheet for review shows an unsure guess, so that is no fault.
    problem = None if one.status == "unsure" else outcome.problem
    return Reply(one.answer, (one.status, *figures, one.unfamiliar, one.known), problem)
