"""This module runs a layer that has no kernel as several parts, which are layers that do have kernels.

The parts together are still one workload.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.table import Check
from armnb.errors import GraphError, LimitError
from armnb.graph import Array, Layer, Node, Quantization, Tensor, TensorInfo, guards, shapes
from armnb.graph.limits import spend
from armnb.graph.node import infer_outputs
from armnb.layers import Reshape, Transpose
from armnb.layers.shuffling import is_in_order


class Parts:
    """This class collects the layers that replace `node`. The last layer that is added writes the node's outputs."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.nodes: list[Node] = []

    def add(self, layer: Layer, *inputs: Tensor | float, like: TensorInfo | None = None) -> Tensor:
        """Add a layer, and return its output.

        `like` gives the encoding of a quantized output, and a number stands for a float32 constant.
        """
        name = f"{self.node.name}:{len(self.nodes)}"
        operands = tuple(x if isinstance(x, Tensor) else constant(np.array(x, np.float32)) for x in inputs)
        (info,) = infer_outputs(layer, operands, like=[like] if like and like.quantization else [])
        self.nodes.append(Node(name, layer, operands, (Tensor(info.shape, info.dtype, info.quantization, name=name),)))
        return self.nodes[-1].output

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        """Add a Reshape, and return its output."""
        return self.add(Reshape(shape), x)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Add a Transpose, or only a Reshape if no element would move."""
        if is_in_order(x.shape, tuple(order)):
            return self.reshape(x, *(x.sizes[axis] for axis in order))
        return self.add(Transpose(tuple(order)), x)

    def finish(self, layer: Layer, *inputs: Tensor) -> None:
        """Add a layer that has all of the node's outputs."""
        self.nodes.append(Node(f"{self.node.name}:{len(self.nodes)}", layer, inputs, self.node.outputs))


def constant(value: Array, quantization: Quantization | None = None) -> Tensor:
    """Return a constant tensor that only a layer's parts read."""
    spend(value.nbytes, "a constant of its parts")
    value = np.require(value, requirements=["C", "A"])
    return Tensor(value.shape, value.dtype, quantization, name="constant", value=value)


Lowering = Callable[..., None]
LOWERINGS: list[tuple[Any, Check | None, Lowering]] = []


def lowers(kinds: Any, unless: Check | None = None) -> Callable[[Lowering], Lowering]:
    """Return a decorator that registers `lowering(layer, parts, *operands)` for these kinds of layer.

    If a lowering adds no part, the next lowering for the layer is tried.
    """

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.append((kinds, unless, lowering))
        return lowering

    return register


def lower(node: Node) -> list[Node] | str | None:
    """Return the layer's parts, or the reason why it cannot be split, or None if no lowering applies to it."""
    refusal = None
    for kinds, unless, lowering in LOWERINGS:
        if isinstance(node.layer, kinds):
            if unless and (reason := unless(node.layer, node)):
                return reason
            parts = Parts(node)
            try:
                with guards.attempt():
                    lowering(node.layer, parts, *node.inputs)
            except LimitError as error:
                refusal = f"as parts, {error}"
                continue
            except GraphError:  # a part does not accept this layer's operands
                continue
            if parts.nodes:
                *others, last = parts.nodes
                assert all(shapes.fits(a.shape, b.sizes) for a, b in zip(last.outputs, node.outputs, strict=True)), node
                return [*others, replace(last, outputs=node.outputs)]
    return refusal


def joined(node: Node, workloads: list[Workload]) -> Workload:
    """Return one workload with the steps of all the parts' workloads.

    A part that only reshapes shares its operand's memory, and needs no step.
    """
    homes: dict[Tensor, Tensor] = {}

    def home(tensor: Tensor) -> Tensor:
        while tensor in homes:
            tensor = homes[tensor]
        return tensor

    working: list[Workload] = []
    for workload in workloads:
        if workload.is_view and workload.outputs[0] not in node.outputs:
            homes[workload.outputs[0]] = workload.inputs[0]
        elif workload.is_view and any(home(workload.inputs[0]) in earlier.outputs for earlier in working):
            homes[home(workload.inputs[0])] = workload.outputs[0]
        else:
            working.append(workload)

    steps = [
        replace(step, inputs=tuple(map(home, step.inputs)), output=home(step.output))
        for workload in working
        for step in workload.steps
    ]
    written = dict.fromkeys(tensor for step in steps for tensor in (step.output, *step.more_outputs))
    read = dict.fromkeys(tensor for step in steps for tensor in step.inputs if tensor not in written)
    kernels = dict.fromkeys(kernel for workload in working for kernel in workload.kernel.split("+"))
    temporaries = tuple(tensor for tensor in written if tensor not in node.outputs)
    choices = tuple(dict.fromkeys(choice for workload in working for choice in workload.choices))
    inputs = *node.inputs, *read
    return Workload((node,), "+".join(kernels), inputs, tuple(steps), temporaries=temporaries, choices=choices)
