"""This module decides which layers a kernel can also compute, while its values are in registers or in cache.

A workload has a main layer. Its kernel may also add a residual and clamp the results as it stores them. Any further
elementwise layers are followers: steps of their own, which the kernel calls for each block that it has finished.
A kernel that takes strides may instead have Transposes around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from armnb.backends.base import Fusion
from armnb.backends.native.weights import is_depthwise
from armnb.graph import Node
from armnb.graph.sizes import typical
from armnb.layers import (
    Activation,
    Attention,
    BatchMatMul,
    BatchNormalization,
    Convolution1d,
    Convolution2d,
    ElementwiseBinary,
    FullyConnected,
    Prelu,
    QuantizedConvolution2d,
    QuantizedFullyConnected,
    RotaryEmbedding,
    Transpose,
)
from armnb.layers.elementwise import ElementwiseLayer
from armnb.layers.pooling import PoolingLayer
from armnb.layers.weighted import WeightedLayer

DENSE = FullyConnected | QuantizedFullyConnected
WEIGHTED = WeightedLayer | QuantizedFullyConnected | QuantizedConvolution2d
CLAMPING = WEIGHTED | BatchMatMul | BatchNormalization | ElementwiseBinary | Prelu | PoolingLayer
"""The layers whose kernels can clamp their results."""
ADDING = Convolution1d | Convolution2d | QuantizedConvolution2d | DENSE
"""The layers whose kernels can add a residual."""
ELEMENTWISE = ElementwiseLayer | BatchNormalization
GATE, RESIDUAL = ElementwiseBinary("Mul"), ElementwiseBinary("Add")
LEAST_CHAINED_BYTES = 64 * 1024
"""The smallest tensor for which elementwise layers are chained. A smaller tensor stays in cache anyway, so its layers
are not fused, and keep their own rows in a profile.
"""


@dataclass(frozen=True)
class Fused:
    """This class sorts the layers of one workload, by their roles."""

    main: Node
    residual: Node | None
    clamp: Node | None
    followers: tuple[Node, ...]

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Fused":
        """Find the role of each layer in a list that `kind_of` has allowed."""
        if len(nodes) == 1:
            return cls(nodes[0], None, None, ())
        computing = [node for node in nodes if not isinstance(node.layer, Transpose)]
        main, *rest = computing or nodes[:1]
        residual = rest.pop(0) if rest and _is_residual([main], rest[0]) else None
        clamp = rest.pop(0) if rest and _is_clamp([main, residual] if residual else [main], rest[0]) else None
        return cls(main, residual, clamp, tuple(rest))


def kind_of(nodes: Sequence[Node], follower: Node) -> Fusion | None:
    """Return the kind of fusion by which a layer can join those before it, or None if it cannot."""
    if _is_strided(nodes, follower):
        return Fusion("fuse_transposes", joins_every_operand=True)
    fused = Fused.of(nodes)
    if not fused.followers:
        if _is_residual(nodes, follower):
            return Fusion("fuse_residual")
        if _is_gate(nodes, follower):
            return Fusion("fuse_gate")
        if _is_clamp(nodes, follower) or _is_function(nodes, follower):
            return Fusion("fuse_activation")
    return Fusion("fuse_elementwise") if _is_link(fused.main, nodes[-1], follower) else None


def _is_link(main: Node, last: Node, follower: Node) -> bool:
    """Return whether the follower is the next link of an elementwise chain.

    A conversion of type is never a link, so it keeps its own row in a profile.
    """
    return (
        isinstance(follower.layer, ELEMENTWISE)
        and isinstance(main.layer, WEIGHTED | ELEMENTWISE)
        and all(tensor.dtype == "float32" for tensor in (main.inputs[0], last.output, follower.output))
        and follower.output.shape == last.output.shape
        and typical(last.output.nbytes) >= LEAST_CHAINED_BYTES
    )


def _is_gate(nodes: Sequence[Node], follower: Node) -> bool:
    return (
        isinstance(nodes[-1].layer, DENSE)
        and follower.layer == GATE
        and follower.output.dtype == "float32"
        and follower.inputs[0].shape == follower.inputs[1].shape
    )


def _is_clamp(nodes: Sequence[Node], follower: Node) -> bool:
    return (
        isinstance(follower.layer, Activation)
        and isinstance(nodes[-1].layer, CLAMPING)
        and follower.layer.bounds is not None
        and follower.output.same_encoding(nodes[-1].output)
    )


def _is_function(nodes: Sequence[Node], follower: Node) -> bool:
    x, *alpha = follower.inputs
    return (
        isinstance(nodes[0].layer, WEIGHTED)
        and isinstance(nodes[-1].layer, WEIGHTED | ElementwiseBinary)
        and isinstance(follower.layer, Activation | Prelu)
        and x.dtype == "float32"
        and x.shape == follower.output.shape
        and all(tensor.value is not None for tensor in alpha)
    )


def _is_residual(nodes: Sequence[Node], follower: Node) -> bool:
    # A quantized Add reads rounded values, so it has to wait for the layer before it to store them.
    return (
        isinstance(nodes[-1].layer, ADDING)
        and not is_depthwise(nodes[-1].layer, nodes[-1])
        and follower.layer == RESIDUAL
        and follower.output.quantization is None
        and follower.inputs[0].shape == follower.inputs[1].shape
    )


def _is_strided(nodes: Sequence[Node], follower: Node) -> bool:
    """Return whether a Transpose can be done by the strides of the layer next to it.

    The last axis must stay contiguous, except in a BatchMatMul's y.
    """
    comes_before = not isinstance(follower.layer, Transpose)
    main, turn = (follower, nodes[-1]) if comes_before else (nodes[-1], follower)
    if not isinstance(turn.layer, Transpose) or not turn.inputs[0].same_encoding(turn.output):
        return False
    if comes_before and len(nodes) > 1:
        return False
    order, last = turn.layer.order(turn.output.rank), turn.output.rank - 1
    if isinstance(main.layer, BatchMatMul):
        return last in order[-2 if turn.output is main.inputs[1] else -1 :]
    if isinstance(main.layer, Attention):
        return order[-1] == last and (not comes_before or turn.output in main.inputs[:3])
    return isinstance(main.layer, RotaryEmbedding) and order[-1] == last and turn.output is main.inputs[0]
