"""The toolkits that iterdec is timed against, each with a model of the paper's size."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import iterdec
from iterdec.core.vocabulary import HALT, PAD, START, STOP
from iterdec.models.batching import EncodedStep, by_length

LAYERS, WIDTH, HIDDEN, HEADS = 6, 64, 256, 4

Step = tuple[list[int], int]
"""An input's ids, and how many tokens to write for it, the closing one among them."""
Replay = Callable[[Sequence[Step], int], int]
"""Takes one step of many examples and the tokens in a batch, and counts the tokens written."""


class T5(iterdec.TokenModel):
    """transformers' T5, in a form that our loop can train."""

    def __init__(self, vocabulary_size: int, settings: object) -> None:
        from transformers import T5Config, T5ForConditionalGeneration

        super().__init__(vocabulary_size)
        config = T5Config(
            vocab_size=vocabulary_size,
            d_model=WIDTH,
            d_kv=WIDTH // HEADS,
            d_ff=HIDDEN,
            num_layers=LAYERS,
            num_heads=HEADS,
            dropout_rate=getattr(settings, "dropout", 0.0),
            pad_token_id=PAD,
            eos_token_id=STOP,
            decoder_start_token_id=START,
        )
        self.t5 = T5ForConditionalGeneration(config)

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        return self.t5(source, source != PAD, prefix, use_cache=False).logits

    def loss(self, steps: Sequence[EncodedStep]) -> Tensor:
        """As the toolkit's own users get it, with each step credited an equal share."""
        source, prefix, targets = self._batch(steps)
        total = torch.nn.functional.cross_entropy(
            self(source, prefix).flatten(0, 1),
            targets.flatten(),
            ignore_index=PAD,
            reduction="sum",
            label_smoothing=self.label_smoothing * self.training,
        )
        return (total / len(steps)).expand(len(steps))

    def generate(self, inputs: Sequence[Sequence[int]], most: int, **options: object) -> Tensor:
        source = self._source(inputs)
        with torch.inference_mode():
            return self.t5.generate(
                source, attention_mask=source != PAD, max_new_tokens=most, use_cache=True, **options
            )[:, 1:]

    def solve(self, sources: list[list[int]], max_steps: int) -> list[list[int] | None]:
        """Iterative decoding under the rewrite rule. A PCFG step at most doubles its input."""
        states, answers, visited = dict(enumerate(sources)), {}, set()
        for _ in range(max_steps):
            visited.update((index, *ids) for index, ids in states.items())
            sizes = {index: len(ids) for index, ids in states.items()}
            for batch in by_length(sizes, sizes, 4096):
                inputs = [states.pop(index) for index in batch]
                found = self.generate(inputs, 2 * len(inputs[-1]) + 1, eos_token_id=[STOP, HALT])
                for index, row in zip(batch, found.tolist(), strict=True):
                    *output, last = [id_ for id_ in row if id_ != PAD] or [PAD]
                    if last == HALT:
                        answers[index] = output
                    elif last == STOP and len(output) <= 1024 and (index, *output) not in visited:
                        states[index] = output
        return [answers.get(index) for index in range(len(sources))]


def transformers_replay(vocabulary: int, folder: Path) -> Replay:
    from transformers import LogitsProcessorList

    model = T5(vocabulary, None).eval()

    def replay(steps: Sequence[Step], batch_tokens: int) -> int:
        # Knowing the outputs' lengths is a gift: no runaway keeps a batch of short ones going.
        written, sizes = 0, [max(len(ids), length) for ids, length in steps]
        for batch in by_length(range(len(steps)), sizes, batch_tokens):
            lengths = torch.tensor([steps[index][1] for index in batch])

            def end_on_time(so_far: Tensor, scores: Tensor, lengths: Tensor = lengths) -> Tensor:
                scores[:, PAD] = -torch.inf
                scores[:, STOP] = torch.where(lengths == so_far.shape[1], torch.inf, -torch.inf)
                return scores

            inputs, rule = [steps[index][0] for index in batch], LogitsProcessorList([end_on_time])
            found = model.generate(inputs, int(lengths.max()), logits_processor=rule)
            written += int((found != PAD).sum())
        return written

    return replay


def ctranslate2_replay(vocabulary: int, folder: Path) -> Replay:
    """Its model ends an output as soon as it may, and a forced prefix says when that is."""
    import ctranslate2

    words = ["<blank>", "<unk>", "<s>", "</s>", *map(str, range(4, vocabulary))]
    _save_ctranslate2(words, folder)
    translator = ctranslate2.Translator(
        str(folder), compute_type="float32", inter_threads=1, intra_threads=1
    )

    def replay(steps: Sequence[Step], batch_tokens: int) -> int:
        found = translator.translate_batch(
            [[words[min(id_, vocabulary - 1)] for id_ in (START, *ids, STOP)] for ids, _ in steps],
            target_prefix=[[words[-1]] * (length - 1) for _, length in steps],
            max_batch_size=batch_tokens,
            batch_type="tokens",
            beam_size=1,
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=max(length for _, length in steps),
        )
        return sum(len(one.hypotheses[0]) + 1 for one in found)

    return replay


def _save_ctranslate2(words: list[str], folder: Path) -> None:
    """With absolute positions, which cost it less than the relative ones that ours computes."""
    from ctranslate2.specs import TransformerSpec

    rng = np.random.default_rng(0)
    spec = TransformerSpec.from_config(LAYERS, HEADS, pre_norm=True)

    def matrix(rows: int, columns: int = WIDTH) -> np.ndarray:
        return rng.normal(0, columns**-0.5, (rows, columns)).astype(np.float32)

    def set_norm(owner: object) -> None:
        owner.layer_norm.gamma = np.ones(WIDTH, np.float32)
        owner.layer_norm.beta = np.zeros(WIDTH, np.float32)

    def set_attention(attention: object, *sizes: int) -> None:
        set_norm(attention)
        for linear, size in zip(attention.linear, sizes, strict=True):
            linear.weight = matrix(size * WIDTH)

    for layer in *spec.encoder.layer, *spec.decoder.layer:
        set_attention(layer.self_attention, 3, 1)
        set_norm(layer.ffn)
        layer.ffn.linear_0.weight, layer.ffn.linear_1.weight = matrix(HIDDEN), matrix(WIDTH, HIDDEN)
    for layer in spec.decoder.layer:
        set_attention(layer.attention, 1, 2, 1)
    set_norm(spec.encoder)
    set_norm(spec.decoder)
    embedding = matrix(len(words))
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = embedding
    spec.decoder.projection.weight = embedding
    spec.decoder.projection.bias = 50 * (np.arange(len(words)) == STOP).astype(np.float32)
    spec.register_source_vocabulary(words)
    spec.register_target_vocabulary(words)
    spec.validate()
    spec.optimize()
    folder.mkdir(parents=True, exist_ok=True)
    spec.save(str(folder))


REPLAYS = {"transformers": transformers_replay, "CTranslate2": ctranslate2_replay}
