"""What `predict` answers with: a run, or an ONNX file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from iterdec.cli.loading import LoadOptions
from iterdec.core.errors import InputError, about
from iterdec.core.steps import MAX_TOKENS, Example, Tokens
from iterdec.core.trace import Trace
from iterdec.files.pairs import Layout, layout_of
from iterdec.files.text import open_binary
from iterdec.loop.answers import Answer, as_answer
from iterdec.loop.known import KnownRows
from iterdec.loop.options import GREEDY, Options
from iterdec.loop.tags import marked
from iterdec.shipping.answering import OnnxModel

ENDINGS = {
    "did_not_halt": "no answer: did not halt within the limit on steps (--max-steps)",
    "cycle": "no answer: the model returned to an earlier input (a cycle)",
    "truncated": "no answer: truncated at the limit on length (--max-length)",
    "unsure": "no answer: the model is not sure enough (--min-confidence)",
}


@dataclass(frozen=True)
class Answerer:
    layout: Layout
    nbest: Callable[[Iterable[Tokens]], Iterator[list[Trace]]]
    describe: Callable[[Trace], Answer]
    endings: Mapping[str, str]
    """Why a trace with such a status has no answer."""
    count: int = 1
    """The most answers that `nbest` gives a source."""
    official: Callable[[Path], list[Example]] = lambda _: []
    """A file's examples, if it has the format of the run's benchmark."""
    min_confidence: float = 0


def is_onnx(path: str) -> bool:
    return Path(path).suffix.lower() == ".onnx" and not Path(path).is_dir()


def open_answerer(path: str, loading: LoadOptions, decoding: Options, count: int) -> Answerer:
    if not is_onnx(path):
        run = loading.load(path)
        endings, most = dict(ENDINGS), run.model.network.longest_input
        endings["truncated"] += f", or {_too_long(most)}" * (most < MAX_TOKENS)
        layout, nbest = layout_of(run.settings), partial(run.nbest, options=decoding, count=count)
        return Answerer(layout, nbest, run.describe, endings, count, run.task.official_examples)
    with open_binary(Path(path)) as file, about(path):
        is_plain = replace(loading, threads=1) in (LoadOptions(), LoadOptions(device="cpu"))
        if (decoding, count) != (GREEDY, 1) or not is_plain:
            raise InputError(
                "an ONNX file holds one checkpoint, and greedy search with the default limits, for "
                "a CPU; omit the flags that change those, or predict with the run"
            )
        model = OnnxModel(file.read(), loading.threads)
    layout, words = model.metadata.layout, model.metadata.vocabulary
    endings = {
        "did_not_halt": "no answer: the model did not halt within its limits",
        "truncated": f"no answer: {_too_long(model.metadata.longest_source)}",
    }
    known = KnownRows(model.metadata.known, layout.notation)

    def decode(sources: Iterable[Tokens]) -> Iterator[list[Trace]]:
        return ([marked(trace, words)] for trace in model.traces(sources))

    return Answerer(
        layout,
        nbest=partial(known.nbest, decode=decode),
        describe=lambda trace: replace(as_answer(trace, known, None), steps=[]),
        endings=ENDINGS | endings,
    )


def _too_long(most: int) -> str:
    return f"the source is too long: this model reads at most {most:,} tokens"
