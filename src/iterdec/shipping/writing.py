"""A run's network and feedback rule as an ONNX file, checked against the run."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import onnx

from iterdec.core.errors import TrainingError, quoted
from iterdec.core.steps import Feedback, Tokens
from iterdec.core.trace import Trace
from iterdec.core.version import __version__
from iterdec.core.vocabulary import Vocabulary
from iterdec.files.pairs import Layout
from iterdec.loop.predictor import Predictor
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.models.span.model import SpanModel
from iterdec.models.transducer.model import Transducer
from iterdec.shipping import span, transducer
from iterdec.shipping.answering import OnnxModel
from iterdec.shipping.layers import Stepper
from iterdec.shipping.loop import joining_words, whole_loop
from iterdec.shipping.metadata import Metadata

CHECKED_TOKENS = 100_000


def to_onnx(model: NetworkStepModel, feedback: Feedback, layout: Layout) -> bytes:
    network, vocabulary = model.network, Vocabulary(model.vocabulary.words)
    vocabulary.add(joining_words(feedback))
    step: Stepper
    if isinstance(network, Transducer):
        step = partial(transducer.step, network, transducer.Folding.added_to(vocabulary))
    else:
        assert isinstance(network, SpanModel)
        step = partial(span.step, network)
    graph = whole_loop(step, feedback, vocabulary)
    graph.producer_name, graph.producer_version = "iterdec", __version__
    metadata = Metadata(vocabulary, layout, isinstance(network, Transducer))
    onnx.helper.set_model_props(graph, metadata.written())
    return graph.SerializeToString()


def checked(content: bytes, predictor: Predictor, sources: Sequence[Tokens]) -> tuple[int, int]:
    """On how many sources the file answers as the run does, of how many that were tried.

    More than rounding is an error. The shortest traces go first, since a runaway can take minutes.
    """
    traces = sorted(predictor.trace(sources), key=_tokens)
    affordable = sum(total <= CHECKED_TOKENS for total in accumulate(map(_tokens, traces)))
    traces = traces[: max(affordable, 1)]
    pairs = zip(traces, OnnxModel(content).traces(one.source for one in traces), strict=True)
    differing = [ours for ours, theirs in pairs if not _agree(ours, theirs)]
    # Rounding can only overturn a near tie, and an answer with more than half the chance had none.
    sure = [one for one in differing if one.confidence > 0.51]
    if sure or len(differing) > max(len(traces) // 10, 1):
        source = predictor.notation.spell_source((sure or differing)[0].source)
        raise TrainingError(
            f"the ONNX model differs from the run on {len(differing)} of {len(traces)} sources, "
            f"such as {quoted(source)}, so it was not written; please report this"
        )
    return len(traces) - len(differing), len(traces)


def _tokens(trace: Trace) -> int:
    return sum(len(step.input) + len(step.output) for step in trace.steps)


def _agree(ours: Trace, theirs: Trace) -> bool:
    if "halted" not in (ours.status, theirs.status):
        return True
    is_close = math.isclose(ours.score, theirs.score, rel_tol=1e-3, abs_tol=1e-2)
    return (ours.status, ours.answer) == (theirs.status, theirs.answer) and is_close
