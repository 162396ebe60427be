"""Steps as compact arrays, and batches of similar length cut from them."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import numpy.typing as npt
from boltons.iterutils import chunked_iter

from iterdec.core.kinds import PLACES, KindsVocabulary
from iterdec.core.settings import Settings
from iterdec.core.steps import NOT_COPIED, Step, is_last
from iterdec.core.vocabulary import STOP, Vocabulary

POOL_BATCHES = 16
RARE_SHARE = 0.005
"""A word is rare if it makes up less than this share of the training inputs."""
LARGE_VOCABULARY = 8192
"""Past this many words, their scores outweigh all else that a batch computes."""
INFERENCE_TOKENS = 8192


@dataclass(frozen=True, slots=True)
class EncodedStep:
    input: Sequence[int]
    output: Sequence[int]
    """Closed by `STOP` or `HALT`."""
    origins: Sequence[int]


class StepTable:
    """Encoded steps, at 4 bytes a number."""

    def __init__(self, steps: Iterable[Step], vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._inputs, self._outputs, self._origins = array("i"), array("i"), array("i")
        self._input_ends, self._output_ends = array("q", [0]), array("q", [0])
        for step in steps:
            unseen: dict[str, int] = {}
            self._inputs.extend(vocabulary.encode(step.input, unseen))
            self._outputs.extend(vocabulary.encode(step.output, unseen))
            self._origins.extend(step.origins)
            if not is_last(step.output):
                self._outputs.append(STOP)
                self._origins.append(NOT_COPIED)
            self._input_ends.append(len(self._inputs))
            self._output_ends.append(len(self._outputs))

    def __len__(self) -> int:
        return len(self._input_ends) - 1

    def __getitem__(self, index: int) -> EncodedStep:
        inputs = slice(self._input_ends[index], self._input_ends[index + 1])
        outputs = slice(self._output_ends[index], self._output_ends[index + 1])
        return EncodedStep(self._inputs[inputs], self._outputs[outputs], self._origins[outputs])

    def __iter__(self) -> Iterator[EncodedStep]:
        return map(self.__getitem__, range(len(self)))

    @property
    def all_inputs(self) -> Sequence[int]:
        """One after another."""
        return self._inputs

    def sizes(self) -> list[int]:
        """Each step's share of a batch: its input's length, or its uncopied output's if greater."""
        uncopied = np.asarray(self._origins) == NOT_COPIED
        written = np.add.reduceat(uncopied, self._output_ends[:-1], dtype=np.int32)
        return np.maximum(np.diff(self._input_ends), written).tolist()

    def digest(self) -> str:
        digest = hashlib.sha256()
        for numbers in self._inputs, self._input_ends, self._outputs, self._output_ends:
            digest.update(numbers)
        return digest.hexdigest()

    def rare_words(self) -> npt.NDArray[np.intp]:
        """Those to hide now and then. A model that knows kinds hides any word for itself."""
        if isinstance(self.vocabulary, KindsVocabulary):
            return np.empty(0, np.intp)
        counts = np.bincount(self._inputs)[: len(self.vocabulary)]
        return np.flatnonzero((counts > 0) & (counts < RARE_SHARE * len(self._inputs)))


def by_length(indices: Iterable[int], lengths: Sequence[int], tokens: int) -> list[list[int]]:
    """Sort by length and cut into batches of at most `tokens` with padding, or of one row."""
    batches: list[list[int]] = []
    for index in sorted(indices, key=lengths.__getitem__):
        if not batches or (len(batches[-1]) + 1) * max(lengths[index], 1) > tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


def inference_tokens(vocabulary: Vocabulary) -> int:
    """The input tokens in a batch that is not trained on. Each may need a score for every word."""
    return INFERENCE_TOKENS * LARGE_VOCABULARY // max(len(vocabulary), LARGE_VOCABULARY)


def training_batches(
    table: StepTable, settings: Settings, skip: int = 0
) -> Iterator[list[EncodedStep]]:
    """Endless shuffled batches. They depend on the settings alone, so `skip` resumes them."""
    rare, vocabulary = table.rare_words(), len(table.vocabulary)
    batches = _shuffled(table.sizes(), settings)
    for update, batch in islice(enumerate(batches), skip, None):
        draws = np.random.default_rng([settings.seed, 1, update]).random(len(rare))
        hidden = set(rare[draws < settings.unknown_rate].tolist())
        yield [hide(table[index], hidden, vocabulary) for index in batch]


def first_free(step: EncodedStep, vocabulary: int) -> int:
    """The first id past the vocabulary and the step's own unseen words."""
    return max(vocabulary - 1, *[id_ % PLACES for id_ in {*step.input, *step.output}]) + 1


def hide(step: EncodedStep, words: set[int], vocabulary: int) -> EncodedStep:
    """Make these words unseen where the input has them, by moving them past the vocabulary."""
    present = words.intersection(step.input)
    if not present:
        return step
    moved = {id_: new for new, id_ in enumerate(sorted(present), first_free(step, vocabulary))}
    input_, output = ([*map(moved.get, ids, ids)] for ids in (step.input, step.output))
    return EncodedStep(input_, output, step.origins)


def _shuffled(sizes: list[int], settings: Settings) -> Iterator[list[int]]:
    for epoch in count():
        rng = np.random.default_rng([settings.seed, 0, epoch])
        order = rng.permutation(len(sizes)).tolist()
        if settings.batch_tokens is None:
            yield from chunked_iter(order, settings.batch_steps or 1)
            continue
        # Sorting small pools, not the whole set, keeps some mix of lengths in each batch.
        pool_size = max(1, POOL_BATCHES * settings.batch_tokens * len(sizes) // sum(sizes))
        for pool in chunked_iter(order, pool_size):
            batches = by_length(pool, sizes, settings.batch_tokens)
            yield from (batches[index] for index in rng.permutation(len(batches)))
