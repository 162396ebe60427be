"""The words of an ONNX file, which is made to be shared and so must give no row away."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain, filterfalse

from iterdec.core.errors import InputError
from iterdec.core.steps import is_tag
from iterdec.core.vocabulary import RESERVED, Vocabulary
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.runs.folder import EXAMPLES, RunFolder
from iterdec.runs.records import Manifest
from iterdec.shipping.layers import Writer
from iterdec.shipping.loop import joining_words
from iterdec.training.unseen import PRIVATE_SOURCES, private_words, rare_codes, spelled_out


def words_to_drop(folder: RunFolder, manifest: Manifest, words: Sequence[str]) -> set[str]:
    """Those that stand for a few rows, such as names and codes. Characters and tags do not."""
    settings, words = manifest.settings, [one for one in words if len(one) > 1 and not is_tag(one)]
    if manifest.task_kind != "file" or not words:
        return set()
    if kept := folder.read_examples():
        steps = folder.read_traces() if manifest.discovered else kept.train
        made = (set(chain(*one.outputs)).difference(one.source) for one in steps)
        scarce = private_words(kept.train).difference(*made)  # A model must know what it writes.
        if settings.notation.source != settings.notation.answer:
            scarce |= spelled_out(kept.train)
        if settings.start_from and manifest.feedback:  # Corrected rows leave their words behind.
            used = (chain(one.source, one.answer, *one.outputs) for one in (*kept.train, *steps))
            scarce |= set(words).difference(joining_words(manifest.feedback), *used)
        return scarce.intersection(words) | rare_codes(words, kept.train)
    has_no_names = settings.min_sources >= PRIVATE_SOURCES and settings.unknown_rate
    if (has_no_names or settings.tokens != "words") and not rare_codes(words, []):
        return set()
    raise InputError(
        f"its vocabulary may list names and codes from your rows, and without {EXAMPLES} they "
        "cannot be left out; put that file back, or train the run again"
    )


def with_words(model: NetworkStepModel, writer: Writer, words: Sequence[str]) -> NetworkStepModel:
    """A copy that knows only these of its words, in this order."""
    network, ids = deepcopy(model.network), Vocabulary(model.vocabulary.words).encode(words, {})
    writer.keep_words(network, [*range(RESERVED), *ids])
    if (alphabet := model.alphabet) and alphabet.written:
        is_dropped = set(model.vocabulary.words).difference(words).__contains__
        alphabet = replace(alphabet, written=tuple(filterfalse(is_dropped, alphabet.written)))
    vocabulary = type(model.vocabulary)(words)
    return replace(model, network=network, vocabulary=vocabulary, alphabet=alphabet)
