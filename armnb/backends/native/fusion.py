"""Which layers a kernel can do on its way in or out, while the values are in registers or in cache."""

from collections.abc import Sequence

from armnb.backends.base import Fusion
from armnb.backends.native.depthwise import is_depthwise
from armnb.backends.native.table import GATE
from armnb.graph import Node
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
    QuantizedFullyConnected,
    RotaryEmbedding,
    Transpose,
)
from armnb.layers.pooling import PoolingLayer
from armnb.layers.weighted import WeightedLayer

DENSE = FullyConnected | QuantizedFullyConnected
WEIGHTED = WeightedLayer | QuantizedFullyConnected


def kind_of(follower: Node) -> Fusion:
    """Return the kind of fusion by which a layer would join those before it."""
    if type(follower.layer) in (BatchMatMul, Attention, RotaryEmbedding, Transpose):
        return Fusion("fuse_transposes", joins_every_operand=True)
    if follower.layer == GATE:
        return Fusion("fuse_gate")
    return Fusion("fuse_residual" if type(follower.layer) is ElementwiseBinary else "fuse_activation")


def can_fuse(nodes: Sequence[Node], follower: Node) -> bool:
    """A workload is a layer, then perhaps a residual Add, then perhaps an activation.

    Or it is a dense layer and the Mul of a gated MLP. Or it is a layer that takes strides, with Transposes around it.
    """
    if len(nodes) > 1 and nodes[-1].layer == GATE:
        return False
    return any(rule(nodes, follower) for rule in (_is_clamp, _is_function, _is_residual, _is_gate, _is_strided))


def _is_gate(nodes: Sequence[Node], follower: Node) -> bool:
    return (
        isinstance(nodes[-1].layer, DENSE)
        and follower.layer == GATE
        and follower.output.dtype == "float32"
        and follower.inputs[0].shape == follower.inputs[1].shape
    )


def _is_clamp(nodes: Sequence[Node], follower: Node) -> bool:
    last = nodes[-1].layer
    return (
        isinstance(last, WEIGHTED | BatchMatMul | BatchNormalization | ElementwiseBinary | Prelu | PoolingLayer)
        and not (isinstance(last, Prelu) and len(nodes) > 1)
        and isinstance(follower.layer, Activation)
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
        isinstance(nodes[-1].layer, Convolution1d | Convolution2d | DENSE)
        and not is_depthwise(nodes[-1].layer, nodes[-1])
        and follower.layer == ElementwiseBinary("Add")
        and follower.output.quantization is None
        and follower.inputs[0].shape == follower.inputs[1].shape
    )


def _is_strided(nodes: Sequence[Node], follower: Node) -> bool:
    """These kernels take any strides, but need a contiguous last axis. Only a BatchMatMul's y does not."""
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
