"""The `predict` command."""

import sys
from dataclasses import replace
from pathlib import Path

from iterdec.cli.answerer import Answerer, is_onnx, open_answerer
from iterdec.cli.answers import Printer, answer_file, answer_lines, answer_rows
from iterdec.cli.loading import LoadOptions, Repeated, Switch
from iterdec.core.errors import InputError
from iterdec.loop.options import Options


def predict(
    run: str,
    file: str = "-",
    /,
    *,
    decoding: Options,
    loading: LoadOptions,
    nbest: int = 1,
    min_confidence: float = 0.0,
    json: Switch = False,
    out: str | None = None,
    details: Switch = False,
    source_column: Repeated = (),
    feature_column: Repeated = (),
) -> None:
    """Print one answer for each input line, in order, or add a column of answers to a table.

    Args:
        run: A folder made by `iterdec train`, or a .onnx file made by `iterdec onnx`.
        file: One source on each line, or a table with a column of them; - is standard input.
        nbest: Give up to this many answers a line, best first, with tabs between them.
        min_confidence: Give no answer that the model is less sure of than this, from 0 to 1.
        json: Print one JSON object a line, with the status, score and steps.
        out: Read FILE as a table, and write it here with a column of answers.
        details: With --out, also add status, confidence, reliability, unfamiliar and known.
        source_column: The table's column of sources, if not as in training. May repeat.
        feature_column: The table's column of features, if not as in training. May repeat.
    """

    def model() -> Answerer:
        opened = open_answerer(run, loading, decoding, nbest)
        layout = opened.layout.renamed(source_column, feature_column, target=None)
        return replace(opened, layout=layout, min_confidence=min_confidence)

    has_columns = bool(source_column or feature_column)
    if not 0 <= min_confidence <= 1:
        raise InputError(f"the least confidence must be from 0 to 1, not {min_confidence}")
    if details and out is None:
        raise InputError("--details adds columns to a table; pass --out, or use --json instead")
    if out is not None:
        if file == "-" or json or nbest != 1:
            raise InputError("--out needs a table as FILE, and takes neither --json nor --nbest")
        from iterdec.runs.guard import guarding  # Slow to import.

        inputs = [Path(file), Path(run), *loading.code_files()]
        with guarding(Path(out), inputs, [] if is_onnx(run) else [Path(run)]):
            answer_rows(model(), Path(file), Path(out), details)
    elif file != "-":
        answer_file(Printer(model(), file, json), Path(file), has_columns)
    elif has_columns:
        raise InputError(
            "standard input is read as lines; for --source-column, name a table as FILE"
        )
    else:
        answer_lines(Printer(model(), "standard input", json), sys.stdin.buffer)
