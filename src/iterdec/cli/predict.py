"""The `predict` command."""

import sys
from functools import partial
from pathlib import Path

from iterdec.cli.answerer import is_onnx, open_answerer
from iterdec.cli.answers import AnswerOptions, Printer, answer_file, answer_lines, answer_rows
from iterdec.cli.loading import LoadOptions, Repeated
from iterdec.core.errors import InputError
from iterdec.core.steps import Example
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
    json: bool = False,
    out: str | None = None,
    details: bool = False,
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
    columns = source_column, feature_column
    answering = AnswerOptions(decoding, nbest, min_confidence, details)
    model = partial(open_answerer, run, loading, decoding, nbest)
    if details and out is None:
        raise InputError("--details adds columns to a table; pass --out, or use --json instead")
    if out is not None:
        if file == "-" or json or nbest != 1:
            raise InputError("--out needs a table as FILE, and takes neither --json nor --nbest")
        from iterdec.runs.guard import guarding  # Slow to import.

        inputs = [Path(file), Path(run), *loading.code_files()]
        with guarding(Path(out), inputs, [] if is_onnx(run) else [Path(run)]):
            answer_rows(model(), Path(file), Path(out), columns, answering)
    elif file != "-":
        official = partial(_official_examples, run, Path(file))
        answer_file(Printer(model(), file, json, answering), Path(file), columns, official)
    elif any(columns):
        raise InputError(
            "standard input is read as lines; for --source-column, name a table as FILE"
        )
    else:
        answer_lines(Printer(model(), "standard input", json, answering), sys.stdin.buffer)


def _official_examples(run: str, path: Path) -> list[Example]:
    if is_onnx(run) or not path.is_file():
        return []
    from iterdec.runs.folder import RunFolder  # Slow to import, like the next two.
    from iterdec.tasks import built_in
    from iterdec.tasks.official import in_official_format

    manifest = RunFolder(Path(run)).read_manifest()
    task = built_in(manifest.task) if manifest.task_kind == "built-in" else None
    return in_official_format(task, path)
