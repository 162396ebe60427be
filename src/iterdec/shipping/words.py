"""The words of an ONNX file, which is made to be shared and so must give no row away."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from iterdec.core.errors import InputError
from iterdec.core.steps import is_tag
from iterdec.core.vocabulary import RESERVED, Vocabulary
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.runs.folder import EXAMPLES, RunFolder
from iterdec.runs.records import Manifest
from iterdec.shipping.layers import Writer
from iterdec.training.unseen import PRIVATE_SOURCES, private_words, rare_codes, scarce_copies


def words_to_drop(folder: RunFolder, manifest: Manifest) -> set[str]:
    """Those that stand for a few rows, such as names and codes. Characters and tags do not."""
    settings = manifest.settings
    if manifest.task_kind != "file" or settings.tokens != "words":
        return set()
    if kept := folder.read_examples():
        scarce = scarce_copies(kept.train, PRIVATE_SOURCES) | private_words(kept.train)
        scarce |= rare_codes(kept.train)
        return {word for word in scarce if len(word) > 1 and not is_tag(word)}
    if settings.min_sources >= PRIVATE_SOURCES and settings.unknown_rate:
        return set()  # They never entered its vocabulary.
    raise InputError(
        f"its vocabulary may list names and codes from your rows, and without {EXAMPLES} they "
        "cannot be left out; put that file back, or train the run again"
    )


def with_words(model: NetworkStepModel, writer: Writer, words: Sequence[str]) -> NetworkStepModel:
    """A copy that knows only these of its words, in this order."""
    network, ids = deepcopy(model.network), Vocabulary(model.vocabulary.words).encode(words, {})
    writer.keep_words(network, [*range(RESERVED), *ids])
    return replace(model, network=network, vocabulary=type(model.vocabulary)(words))
