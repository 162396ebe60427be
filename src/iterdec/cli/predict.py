"""`iterdec predict`: one line out for each line in, whatever is wrong with any of them."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from iterdec.cli.display import ENDINGS
from iterdec.cli.options import Decoding
from iterdec.data.text import stream_lines
from iterdec.decoding.trace import Trace
from iterdec.errors import InputError
from iterdec.steps import tokenise, without_end
from iterdec.terminal import printable

if TYPE_CHECKING:
    from iterdec.api import Run

CHUNK_LINES = 2048

Line = tuple[str, InputError | None]


def answer_lines(
    run: "Run", stream: BinaryIO, name: str, decoding: Decoding, as_json: bool
) -> None:
    number = refused = 0
    for chunk in _chunks(stream_lines(stream, name), 1 if stream.isatty() else CHUNK_LINES):
        traces = run.trace_all(("" if error else text for text, error in chunk), **decoding.limits)
        for (text, error), trace in zip(chunk, traces, strict=True):
            number += 1
            refused += error is not None
            if error or trace.status not in ("halted", "empty"):
                problem = f"{name}, line {number}: {error or ENDINGS[trace.status]}"
                print(f"iterdec: {printable(problem)}", file=sys.stderr)
            if as_json:
                print(json.dumps(_record(text, error, trace)))
            else:
                answer = " ".join(trace.answer)
                print(printable(answer) if sys.stdout.isatty() else answer)
        sys.stdout.flush()
    if refused:
        raise InputError(f"{name}: {refused:,} of {number:,} lines refused; each kept its place")


def _chunks(lines: Iterator[str | InputError], size: int) -> Iterator[list[Line]]:
    chunk: list[Line] = []
    try:
        for line in lines:
            chunk.append(_checked(line))
            if len(chunk) == size:
                yield chunk
                chunk = []
    except InputError:  # The stream itself broke. What came before still gets its answers.
        yield chunk
        raise
    yield chunk


def _checked(line: str | InputError) -> Line:
    if isinstance(line, InputError):
        return "", line
    try:
        tokenise(line)
    except InputError as error:
        return line, error
    return line, None


def _record(text: str, error: InputError | None, trace: Trace) -> dict[str, object]:
    record = {
        "source": text,
        "answer": " ".join(trace.answer),
        "status": trace.status,
        "score": trace.score if trace.steps else None,
        "steps": [" ".join(without_end(step.output)) for step in trace.steps],
    }
    return {**record, "status": "error", "error": str(error)} if error else dict(record)
