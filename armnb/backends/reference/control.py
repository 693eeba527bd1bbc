"""This module has CpuRef's functions for If and Loop, and the plain interpreter that runs their child networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armnb.backends.reference.table import evaluate, on_stored_values
from armnb.errors import InputError, blaming
from armnb.graph import Array, Constant, Network, Node, Tensor
from armnb.graph.limits import require_tensor
from armnb.graph.node import infer_outputs
from armnb.layers import Deferred, If, Loop


def sized_for(node: Node, arrays: Sequence[Array]) -> Node:
    """Return the node with the actual shapes of these operands, and with any deferred parameters filled in."""
    layer = node.layer
    inputs = tuple(
        tensor if tensor.shape == array.shape else replace(tensor, shape=array.shape)
        for tensor, array in zip(node.inputs, arrays, strict=True)
    )
    with blaming(node):
        if isinstance(layer, Deferred):
            count = len(inputs) - len(layer.fields)
            layer, inputs = layer.settled(arrays[count:]), inputs[:count]
        infos = infer_outputs(layer, inputs, like=node.outputs)
    outputs = tuple(replace(tensor, shape=info.shape) for tensor, info in zip(node.outputs, infos, strict=True))
    return replace(node, layer=layer, inputs=inputs, outputs=outputs)


def interpret(net: Network, arrays: Sequence[Array]) -> list[Array]:
    """Return a network's outputs, computed one layer after another."""
    values: dict[Tensor, Array] = dict(zip(net.inputs, arrays, strict=True))
    for node in net.nodes:
        if isinstance(node.layer, Constant):
            values[node.output] = node.layer.value
        elif node.output not in values:
            operands = [values[tensor] for tensor in node.inputs]
            sized = sized_for(node, operands)
            values.update(zip(node.outputs, evaluate(sized, operands[: len(sized.inputs)]), strict=True))
    return [values[tensor] for tensor in net.outputs]


def is_true(condition: Array) -> bool:
    """Return the truth value of a condition, which must have one element."""
    return bool(condition if condition.size == 1 else _only_value("the condition", condition))


def _only_value(what: str, array: Array) -> int:
    if array.size != 1:
        raise InputError(f"{what} must hold one value, but has the shape {list(array.shape)}")
    return int(array.item())


def iterate(layer: Loop, operands: Sequence[Array], run_body: Callable[[list[Array]], list[Array]]) -> list[Array]:
    """Run a Loop and return its outputs. `run_body` is a function from the body's inputs to its outputs."""
    trip_count, condition, *values = operands
    count, (counter, flag, *_) = layer.carried, layer.body.inputs
    carried, captured = values[:count], values[count:]
    scanned = [_Stack(tensor) for tensor in layer.body.outputs[1 + count :]]
    still_true, number = np.ones((1,) * flag.rank, bool), np.zeros((1,) * counter.rank, counter.dtype)
    for iteration in range(_only_value("trip_count", trip_count)):
        if not is_true(condition):
            break
        number = number.copy()  # the body may have returned the earlier number as one of its results
        number[...] = iteration
        results = run_body([number, still_true, *carried, *captured])
        condition, carried = results[0], results[1 : 1 + count]
        if scanned:  # a tiny body takes less time than starting this loop would
            for stack, value in zip(scanned, results[1 + count :], strict=True):
                stack.push(value)
    return [*carried, *(stack.array() for stack in scanned)]


class _Stack:
    """A _Stack collects the values of one scanned output of a loop's body, one from each iteration."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.count, self.data = tensor, 0, bytearray()
        self.shape = tuple(dim if isinstance(dim, int) else 0 for dim in tensor.shape)

    def push(self, value: Array) -> None:
        if self.count and value.shape != self.shape:
            raise InputError(
                f"the scanned value {self.tensor.name!r} must keep its shape, "
                f"but went from {list(self.shape)} to {list(value.shape)}"
            )
        self.shape, self.count = value.shape, self.count + 1
        require_tensor(self.tensor.reshaped((self.count, *self.shape)))
        self.data += value.tobytes()

    def array(self) -> Array:
        return np.frombuffer(self.data, self.tensor.dtype).reshape(self.count, *self.shape)


@on_stored_values(If)
def branch(node: Node, condition: Array, *values: Array) -> list[Array]:
    assert isinstance(node.layer, If)
    return interpret(node.layer.then_branch if is_true(condition) else node.layer.else_branch, values)


@on_stored_values(Loop)
def loop(node: Node, *operands: Array) -> list[Array]:
    layer = node.layer
    assert isinstance(layer, Loop)
    return iterate(layer, operands, lambda arrays: interpret(layer.body, arrays))
