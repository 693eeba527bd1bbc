"""This module makes layer tests of many lengths for an elementwise kernel, to find mistakes in the tail of its loop."""

from collections.abc import Iterator

import numpy as np

from armnb.graph import Array, Network
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layertests import Case

VECTOR_BYTES = 16  # the size of a NEON register


def can_resize(case: Case) -> bool:
    """Return whether the case has one elementwise layer, whose operands are all inputs of the output's shape."""
    node, *others = case.nodes
    if others or not isinstance(node.layer, ElementwiseLayer) or node.output.size < 2:
        return False
    return all(tensor.name in case.inputs and tensor.shape == node.output.shape for tensor in node.inputs)


def resized_cases(case: Case) -> Iterator[Case]:
    """Yield two cases for each length, made of the elements of `case` and their expected results.

    Low and high values alternate. One case starts with a low value and the other with a high one, so every position
    gets both signs, if the case has both.
    """
    first = case.nodes[0].inputs[0]
    order = np.argsort(case.inputs[first.name].ravel(), kind="stable")
    third = max(len(order) // 3, 1)
    low, high = order[:third], order[-third:]
    for length in _lengths(VECTOR_BYTES // first.dtype.itemsize):
        positions = np.arange(length)
        for parity in 0, 1:
            yield case_of(case, np.where(positions % 2 == parity, low[positions % third], high[positions % third]))


def _lengths(lanes: int) -> list[int]:
    """Return every length from 0 to past two vectors, and the lengths around the ends of unrolled loops."""
    return [*range(2 * lanes + 2), *(vectors * lanes + extra for vectors in (4, 8) for extra in (-1, 0, 1))]


def case_of(case: Case, picks: Array) -> Case:
    """Return a case with one axis, which holds the elements of `case` at the flat indices `picks`."""
    (node,), net = case.nodes, Network(case.name)
    operands = [net.input(tensor.name, picks.shape, tensor.dtype, tensor.quantization) for tensor in node.inputs]
    result = net.add(node.layer, *operands, name=node.name, quantization=node.output.quantization)
    net.output(result, case.network.outputs[0].name)
    inputs = {name: values.ravel()[picks] for name, values in case.inputs.items()}
    expected = {name: values.ravel()[picks] for name, values in case.expected.items()}
    return Case(f"{case.name} with count = {len(picks)}", net, inputs, expected, case.dtype, case.tolerance)
