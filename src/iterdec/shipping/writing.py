"""A run's network and feedback rule as an ONNX file, checked against the run."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import onnx

from iterdec.core.alphabet import Alphabet
from iterdec.core.errors import TrainingError, quoted
from iterdec.core.kinds import KindsVocabulary
from iterdec.core.steps import MAX_TOKENS, TAB, Feedback, Tokens
from iterdec.core.trace import Trace
from iterdec.core.version import __version__
from iterdec.core.vocabulary import RESERVED, Vocabulary
from iterdec.files.pairs import Layout
from iterdec.loop.known import Table
from iterdec.loop.predictor import Predictor
from iterdec.models.search.barring import barred_words
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.shipping.answering import OnnxModel
from iterdec.shipping.graph import Value
from iterdec.shipping.layers import Bars, Writer, Written, mapped
from iterdec.shipping.loop import joining_words, whole_loop
from iterdec.shipping.metadata import Metadata
from iterdec.shipping.words import with_words

CHECKED_TOKENS = 100_000


def to_onnx(
    model: NetworkStepModel, writer: Writer, feedback: Feedback, layout: Layout, known: Table
) -> bytes:
    model = with_words(
        model, writer, sorted(model.vocabulary.words)
    )  # Their order was that of the rows.
    network, vocabulary = model.network, Vocabulary(model.vocabulary.words)
    alphabet = model.alphabet or Alphabet()
    recased = alphabet.recased
    vocabulary.add([*joining_words(feedback), *sorted(recased), *(alphabet.written or ())])
    if layout.notation.source_columns > 1:
        vocabulary.add([TAB])
    write = writer.stepper(network, vocabulary, partial(_bars, model, vocabulary))
    read = vocabulary.encode([recased.get(one, one) for one in vocabulary.words], {})
    table = np.array([*range(RESERVED), *read], np.int32)

    def step(source: Value, limit: Value) -> Written:
        return write(mapped(source, table, source) if recased else source, limit)

    graph = whole_loop(step, feedback, vocabulary, writer.always_halts)
    graph.producer_name, graph.producer_version = "iterdec", __version__
    metadata = Metadata(
        vocabulary, layout, writer.unseen_tags, min(network.longest_input, MAX_TOKENS), known
    )
    onnx.helper.set_model_props(graph, metadata.written())
    return graph.SerializeToString()


def _bars(model: NetworkStepModel, vocabulary: Vocabulary) -> Bars:
    if not model.alphabet:
        return Bars(np.zeros((len(vocabulary), 2), bool), unseen=False)
    has_cases = isinstance(model.vocabulary, KindsVocabulary)
    words = barred_words(model.alphabet, vocabulary.words, has_cases).numpy()
    return Bars(words, unseen=model.alphabet.written is not None)


def checked(
    content: bytes, predictor: Predictor, run: Predictor, sources: Sequence[Tokens]
) -> tuple[int, int]:
    """On how many sources the file answers as the run does, of how many that were tried.

    `predictor` has the model that was written, which may know fewer words than the run's. To differ
    from it by more than rounding is an error. The shortest traces go first, since a runaway can
    take minutes.
    """
    traces = sorted(predictor.trace(sources), key=_tokens)
    affordable = sum(total <= CHECKED_TOKENS for total in accumulate(map(_tokens, traces)))
    traces = traces[: max(affordable, 1)]
    tried = [one.source for one in traces]
    found = list(OnnxModel(content).traces(tried))
    differing = [ours for ours, its in zip(traces, found, strict=True) if not _agree(ours, its)]
    # Rounding can only overturn a near tie, and an answer with more than half the chance had none.
    sure = [one for one in differing if one.confidence > 0.51]
    if sure or len(differing) > max(len(traces) // 10, 1):
        source = predictor.notation.spell_source((sure or differing)[0].source)
        raise TrainingError(
            f"the ONNX model differs from the run on {len(differing)} of {len(traces)} sources, "
            f"such as {quoted(source)}, so it was not written; please report this"
        )
    pairs = zip(traces if run.model is predictor.model else run.trace(tried), found, strict=True)
    return sum(ours.answer == its.answer for ours, its in pairs), len(traces)


def _tokens(trace: Trace) -> int:
    return sum(len(step.input) + len(step.output) for step in trace.steps)


def _agree(ours: Trace, theirs: Trace) -> bool:
    if "halted" not in (ours.status, theirs.status):
        return True
    is_close = math.isclose(ours.score, theirs.score, rel_tol=1e-3, abs_tol=1e-2)
    return (ours.status, ours.answer) == (theirs.status, theirs.answer) and is_close
