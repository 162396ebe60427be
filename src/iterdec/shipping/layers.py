"""torch's layers as ONNX operators, and what a model's graph must give the loop."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn

from iterdec.core.vocabulary import UNKNOWN, Vocabulary
from iterdec.shipping.graph import INT, Value


class Written(NamedTuple):
    """One step by greedy search. Its numbers are scalars."""

    output: Value
    closing: Value
    """`STOP` or `HALT`, or any other id if the output passed its limit."""
    score: Value


class Bars(NamedTuple):
    """What a step may not write. It follows models/search/barring.py."""

    words: npt.NDArray[np.bool_]
    """[ids, 2], for each of the file's ids as it is and as a capital."""
    unseen: bool
    """For all the ids past those."""

    def of(self, ids: Value) -> Value:
        """[len(ids), 2]. A negative id is a tag."""
        table = np.concatenate([[[True] * 2], self.words, [[self.unseen] * 2]])
        return ids.graph.Gather(table, ids.graph.Clip(ids + 1, 0, len(table) - 1))


Stepper = Callable[[Value, Value], Written]
"""Takes a step's input and the most ids that it may write."""


class Writer(NamedTuple):
    """How a family's network becomes a graph."""

    stepper: Callable[[Any, Vocabulary, Callable[[], Bars]], Stepper]
    """It may add to the file's vocabulary before it asks for the bars."""
    keep_words: Callable[[Any, list[int]], None]
    """Makes the network know only these ids, numbered in this order."""
    unseen_tags: str
    """As in the metadata."""
    always_halts: bool = False
    without_rows: Callable[[Any], Any] | None = None
    """For a network from which its training rows can be read, a copy that is fit to share."""


def keep_rows(rows: list[int], *layers: nn.Embedding | nn.Linear) -> None:
    """Of layers that have a row for each word."""
    for layer in layers:
        for name, value in [*layer.named_parameters()]:
            setattr(layer, name, nn.Parameter(value.detach()[rows]))
        setattr(layer, "out_features" if type(layer) is nn.Linear else "num_embeddings", len(rows))


def array(tensor: Tensor) -> npt.NDArray[np.float32]:
    return tensor.detach().cpu().contiguous().numpy()


def linear(rows: Value, layer: nn.Module, onto: Value | None = None) -> Value:
    """Of a matrix. A layer with no bias may add its result `onto` another."""
    assert isinstance(layer, nn.Linear)
    added = onto if layer.bias is None else array(layer.bias)
    return rows.graph.Gemm(rows, array(layer.weight.T), *([] if added is None else [added]))


def through(rows: Value, *layers: nn.Module) -> Value:
    for layer in layers:
        if isinstance(layer, nn.LayerNorm):
            scale, shift = array(layer.weight), array(layer.bias)
            rows = rows.graph.LayerNormalization(rows, scale, shift, epsilon=layer.eps)
        else:
            rows = rows.graph.Relu(rows) if isinstance(layer, nn.ReLU) else linear(rows, layer)
    return rows


def looked_up(ids: Value, table: nn.Embedding) -> Value:
    return ids.graph.Gather(array(table.weight), ids)


def known(ids: Value, vocabulary: int) -> Value:
    return ids.graph.Where(ids < vocabulary, ids, UNKNOWN)


def mapped(ids: Value, table: npt.NDArray[np.int32], otherwise: Value | int) -> Value:
    g, inside = ids.graph, ids.graph.Clip(ids, 0, len(table) - 1)
    return g.Where(ids.equals(inside), g.Gather(table, inside).to(INT), otherwise)


def recurrent_weights(*directions: nn.RNNBase) -> Sequence[npt.NDArray[np.float32]]:
    """The inputs W, R and B of a `GRU` or an `LSTM`, whose gates lie in another order in ONNX."""
    order = [1, 0, 2] if isinstance(directions[0], nn.GRU) else [0, 3, 1, 2]

    def reordered(name: str) -> Tensor:
        stacked = torch.stack([one.get_parameter(f"{name}_l0") for one in directions])
        return stacked.unflatten(1, (len(order), -1))[:, order].flatten(1, 2)

    biases = torch.cat([reordered("bias_ih"), reordered("bias_hh")], 1)
    return array(reordered("weight_ih")), array(reordered("weight_hh")), array(biases)


def zeros(*shape: int) -> npt.NDArray[np.float32]:
    return np.zeros(shape, np.float32)
