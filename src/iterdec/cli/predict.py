"""`iterdec predict`: one answer for each line or row, whatever is wrong with any of them."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from iterdec.cli.display import ENDINGS
from iterdec.core.errors import InputError
from iterdec.core.steps import Tokens, Unit, spell, tokenise, without_end
from iterdec.core.terminal import printable
from iterdec.core.trace import Trace
from iterdec.files.answering import answer_table
from iterdec.files.pairs import layout_of
from iterdec.files.text import stream_bursts, would_wait
from iterdec.loop.options import Options

if TYPE_CHECKING:
    from iterdec.api import Run

HELD_CHARACTERS = 2**24
"""The loop bounds tokens, and a line may be long with few or none."""


@dataclass(frozen=True)
class AnswerOptions:
    decoding: Options
    count: int = 1
    min_confidence: float = 0

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"the least confidence must be from 0 to 1, not {self.min_confidence}")

    def sure_enough(self, traces: list[Trace]) -> list[Trace]:
        """The best keeps its place, without its answer if it is too unsure."""
        best, *rest = traces
        if best.status == "halted" and best.confidence < self.min_confidence:
            best = replace(best, answer=(), status="unsure")
        return [best, *(one for one in rest if one.confidence >= self.min_confidence)]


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
    run: "Run", stream: BinaryIO, name: str, as_json: bool, options: AnswerOptions
) -> None:
    unit, number, refused = run.settings.tokens, 0, 0
    for number, outcome in enumerate(_decode(run, _arriving(stream, name), options), 1):
        refused += outcome.refusal is not None
        if outcome.problem:
            _warn(f"{name}, line {number}: {outcome.problem}")
        if as_json:
            print(json.dumps(_record(outcome, unit, options.count)))
        else:
            answers = [spell(trace.answer, unit) for trace in outcome.traces]
            print(*(map(printable, answers) if sys.stdout.isatty() else answers), sep="\t")
    sys.stdout.flush()
    if refused:
        raise InputError(f"{name}: {refused:,} of {number:,} lines refused; each kept its place")


def answer_rows(
    run: "Run", table: Path, out: Path, column: str | None, options: AnswerOptions
) -> None:
    def answer(sources: list[str]) -> list[str | InputError]:
        return [
            outcome.problem or spell(outcome.traces[0].answer, run.settings.tokens)
            for outcome in _decode(run, sources, options)
        ]

    layout = replace(layout_of(run.settings), source_column=column or run.settings.source_column)
    problems = answer_table(table, out, layout, answer)
    for problem in problems:
        _warn(str(problem))
    if problems:
        raise InputError(f"{out}: written, but {len(problems):,} rows have no answer")


def _arriving(stream: BinaryIO, name: str) -> Iterator[str | InputError | None]:
    """The stream's lines, and None wherever those so far must be answered before it goes on."""
    try:
        for lines in stream_bursts(stream, name):
            yield from lines
            if would_wait(stream):
                yield None
            sys.stdout.flush()
    except InputError:  # The stream itself broke. What came before still gets its answers.
        yield None
        raise


def _decode(
    run: "Run", lines: Iterable[str | InputError | None], options: AnswerOptions
) -> Iterator[Outcome]:
    unanswered: deque[tuple[str, InputError | None]] = deque()

    characters = 0

    def sources() -> Iterator[Tokens | None]:
        nonlocal characters
        for line in lines:
            if line is not None:
                text, refusal, tokens = _checked(line, run.settings.tokens)
                unanswered.append((text, refusal))
                characters += len(text)
                yield tokens
            if line is None or characters > HELD_CHARACTERS:
                yield None

    for traces in run._predictor.nbest(sources(), options.decoding, options.count):
        outcome = Outcome(*unanswered.popleft(), options.sure_enough(traces))
        characters -= len(outcome.source)
        yield outcome


def _checked(line: str | InputError, unit: Unit) -> tuple[str, InputError | None, Tokens]:
    if isinstance(line, InputError):
        return "", line, ()
    try:
        return line, None, tokenise(line, unit)
    except InputError as error:
        return line, error.with_traceback(None), ()  # Its frames hold all the line's tokens.


def _record(outcome: Outcome, unit: Unit, count: int) -> dict[str, object]:
    entries: list[dict[str, object]] = [
        {
            "answer": spell(trace.answer, unit),
            "status": trace.status,
            "score": trace.score if trace.steps else None,
            "confidence": trace.confidence,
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
