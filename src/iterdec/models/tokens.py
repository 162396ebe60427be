"""What all models that write a token at a time share, a user's own among them."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from iterdec.core.errors import InputError
from iterdec.core.vocabulary import PAD, START, STOP
from iterdec.models.batching import EncodedStep
from iterdec.models.ids import known, padded
from iterdec.models.interface import Decoder, Model, matrices_of
from iterdec.models.readers import Reader, TokenDecoder, UncachedReader, Verifier


class TokenModel(Model):
    """The base of a model that predicts the next token. Write `__init__` and `forward`."""

    _copies = False
    """Whether `forward` gets the source's unseen words as they are, and has logits for them."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.label_smoothing = 0.0

    @abstractmethod
    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        """Logits for the token after each one of the prefix: [rows, prefix length, vocabulary].

        Both arguments are [rows, length] ids, padded on the right with 0. The source lies between
        a start and a stop marker, and the prefix opens with the start marker. The logits at a
        position must depend neither on later tokens of the prefix nor on padding.
        """

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        source, prefix, targets = self._batch(steps)
        log_probs = self(source, prefix).log_softmax(-1)
        expected = (*prefix.shape, self.vocabulary_size)
        if log_probs.shape != expected:
            raise InputError(f"forward gave the shape {tuple(log_probs.shape)}, not {expected}")
        smoothing = self.label_smoothing * self.training
        losses = token_losses(log_probs, targets, smoothing, self.vocabulary_size)
        return losses.where(targets != PAD, 0).sum(1)

    def start(self, inputs: Sequence[Sequence[int]]) -> Decoder:
        source = self._source(inputs)
        return TokenDecoder(self._reader(source), source, self.vocabulary_size)

    def verifier(self, inputs: Sequence[Sequence[int]]) -> Verifier | None:
        source = self._source(inputs)
        return Verifier(self._reader(source), source.device, self.vocabulary_size)

    def hidden_matrices(self) -> list[Tensor]:
        outer = {
            id(module.weight)
            for module in self.modules()
            if isinstance(module, nn.Embedding)
            or (isinstance(module, nn.Linear) and module.out_features == self.vocabulary_size)
        }
        return [matrix for matrix in matrices_of(self.modules()) if id(matrix) not in outer]

    def _reader(self, source: Tensor) -> Reader:
        return UncachedReader(self, source)

    def _batch(self, steps: Sequence[EncodedStep]) -> tuple[Tensor, Tensor, Tensor]:
        """The source, the prefix and the targets."""
        source = self._source([step.input for step in steps])
        prefix = self._pad([(START, *step.output[:-1]) for step in steps])
        outputs = self._pad([step.output for step in steps])
        targets = known(outputs, self.vocabulary_size)
        if self._copies:
            targets = outputs.where((outputs[..., None] == source[:, None]).any(-1), targets)
        return source, known(prefix, self.vocabulary_size), targets

    def _source(self, inputs: Sequence[Sequence[int]]) -> Tensor:
        source = self._pad([(START, *ids, STOP) for ids in inputs])
        return source if self._copies else known(source, self.vocabulary_size)

    def _pad(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return padded(rows).to(next(self.parameters()).device)


def token_losses(log_probs: Tensor, targets: Tensor, smoothing: float, vocabulary: int) -> Tensor:
    """Label smoothing spreads over the vocabulary, and not over any unseen words after it."""
    losses = -log_probs.gather(-1, targets[..., None])[..., 0]
    return losses.lerp(-log_probs[..., :vocabulary].mean(-1), smoothing) if smoothing else losses
