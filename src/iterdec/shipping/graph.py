"""ONNX graphs written as Python expressions, with loops and branches as functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8
"""The first with `LayerNormalization`. Old versions run in the most places."""
FLOAT, INT, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


def _operator(name: str, swapped: bool = False) -> Callable[["Value", object], "Value"]:
    def apply(self: "Value", other: object) -> "Value":
        return self.graph.node(name, *((other, self) if swapped else (self, other)))

    return apply


@dataclass(eq=False)
class Value:
    """A tensor in a graph. Beside it, a Python int is an int64, and a float is a float32."""

    graph: "Graph"
    name: str

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __rsub__, __truediv__ = _operator("Sub", swapped=True), _operator("Div")
    __matmul__, __and__, __or__ = _operator("MatMul"), _operator("And"), _operator("Or")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    equals = _operator("Equal")

    def __invert__(self) -> "Value":
        return self.graph.Not(self)

    def __getitem__(self, rows: object) -> "Value":
        return self.graph.Gather(self, rows)

    def view(self, *shape: int) -> "Value":
        return self.graph.Reshape(self, shape)

    def permute(self, *order: int) -> "Value":
        return self.graph.Transpose(self, perm=order)

    def to(self, kind: int) -> "Value":
        return self.graph.Cast(self, to=kind)

    def size(self) -> "Value":
        return self.graph.Size(self)


@dataclass
class _Scope:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)


class Graph:
    """`graph.Relu(x)` adds that operator. An input may be a value, a constant, or None to omit."""

    def __init__(self) -> None:
        self._scopes, self._numbers = [_Scope()], count()

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self.node, operator)

    def node(self, operator: str, *inputs: object, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: object, **attributes: Any) -> list[Value]:
        """An operator with so many outputs."""
        names = ["" if one is None else self.value(one).name for one in inputs]
        outputs = [self._fresh() for _ in range(count)]
        node = helper.make_node(operator, names, [one.name for one in outputs], **attributes)
        self._scopes[-1].nodes.append(node)
        return outputs

    def value(self, given: object) -> Value:
        if isinstance(given, Value):
            return given
        array, constant = np.asarray(given), self._fresh()
        if not isinstance(given, np.ndarray) and array.dtype.kind != "b":
            array = array.astype(np.float32 if array.size and array.dtype.kind == "f" else np.int64)
        self._scopes[-1].constants.append(numpy_helper.from_array(array, constant.name))
        return constant

    def join(self, *parts: object, axis: int = 0) -> Value:
        return self.Concat(*parts, axis=axis)

    def repeat(self, body: Callable[..., Sequence[object]], *carried: object) -> list[Value]:
        """Call `body(turn, *carried)` once or more. It returns whether to go on, and new values."""
        turn, going, *inputs = (self._fresh() for _ in range(2 + len(carried)))
        typed = [helper.make_tensor_value_info(turn.name, INT, [])]
        typed += [helper.make_tensor_value_info(going.name, BOOL, None)]
        inner = self._inner(partial(body, turn, *inputs), typed + _untyped(inputs))
        return self.several(len(carried), "Loop", None, True, *carried, body=inner)

    def either(
        self, test: Value, yes: Callable[[], Sequence[object]], no: Callable[[], Sequence[object]]
    ) -> list[Value]:
        branches = {"then_branch": self._inner(yes, []), "else_branch": self._inner(no, [])}
        return self.several(len(branches["then_branch"].output), "If", test, **branches)

    def model(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[tuple[onnx.ValueInfoProto, Value]]
    ) -> onnx.ModelProto:
        [scope] = self._scopes
        named = [helper.make_node("Identity", [one.name], [info.name]) for info, one in outputs]
        infos = [info for info, _ in outputs]
        graph = helper.make_graph(scope.nodes + named, "iterdec", inputs, infos, scope.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _inner(
        self, build: Callable[[], Sequence[object]], inputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        self._scopes.append(scope := _Scope())
        outputs = [self.Identity(one) for one in build()]  # Each must be made by a node inside.
        self._scopes.pop()
        name = self._fresh().name
        return helper.make_graph(scope.nodes, name, inputs, _untyped(outputs), scope.constants)

    def _fresh(self) -> Value:
        return Value(self, f"v{next(self._numbers)}")


def _untyped(values: Sequence[Value]) -> list[onnx.ValueInfoProto]:
    return [helper.make_empty_tensor_value_info(one.name) for one in values]
