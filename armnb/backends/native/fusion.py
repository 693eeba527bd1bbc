"""Which layers a kernel can do on its way in or out, while the values are in registers or in cache."""

from collections.abc import Sequence

from armnb.backends.base import Fusion
from armnb.backends.native.depthwise import is_depthwise
from armnb.backends.native.table import main_node
from armnb.graph import Node
from armnb.layers import (
    Activation,
    BatchMatMul,
    BatchNormalization,
    Convolution1d,
    Convolution2d,
    ElementwiseBinary,
    FullyConnected,
    Prelu,
    Transpose,
)
from armnb.layers.pooling import PoolingLayer
from armnb.layers.weighted import WeightedLayer


def kind_of(follower: Node) -> Fusion:
    """Return the kind of fusion by which a layer would join those before it."""
    if type(follower.layer) in (BatchMatMul, Transpose):
        return Fusion("fuse_transposes", joins_every_operand=True)
    return Fusion("fuse_residual" if type(follower.layer) is ElementwiseBinary else "fuse_activation")


def can_fuse(nodes: Sequence[Node], follower: Node) -> bool:
    """A workload is a layer, then perhaps a residual Add, then perhaps an activation.

    Or it is a BatchMatMul with Transposes on either side.
    """
    return any(rule(nodes, follower) for rule in (_is_clamp, _is_function, _is_residual, _is_strided))


def _is_clamp(nodes: Sequence[Node], follower: Node) -> bool:
    last = nodes[-1].layer
    return (
        isinstance(last, WeightedLayer | BatchMatMul | BatchNormalization | ElementwiseBinary | Prelu | PoolingLayer)
        and not (isinstance(last, Prelu) and len(nodes) > 1)
        and isinstance(follower.layer, Activation)
        and follower.layer.bounds is not None
        and follower.output.same_encoding(nodes[-1].output)
    )


def _is_function(nodes: Sequence[Node], follower: Node) -> bool:
    x, *alpha = follower.inputs
    return (
        isinstance(nodes[0].layer, WeightedLayer)
        and isinstance(nodes[-1].layer, WeightedLayer | ElementwiseBinary)
        and isinstance(follower.layer, Activation | Prelu)
        and x.dtype == "float32"
        and x.shape == follower.output.shape
        and all(tensor.value is not None for tensor in alpha)
    )


def _is_residual(nodes: Sequence[Node], follower: Node) -> bool:
    # A quantized Add reads rounded values, so it has to wait for the layer before it to store them.
    return (
        isinstance(nodes[-1].layer, Convolution1d | Convolution2d | FullyConnected)
        and not is_depthwise(nodes[-1].layer, nodes[-1])
        and follower.layer == ElementwiseBinary("Add")
        and follower.output.quantization is None
        and follower.inputs[0].shape == follower.inputs[1].shape
    )


def _is_strided(nodes: Sequence[Node], follower: Node) -> bool:
    """The kernel takes any strides, but for a last axis that is not contiguous. Only y may have that."""
    product, turn = (follower, nodes[-1]) if isinstance(follower.layer, BatchMatMul) else (nodes[-1], follower)
    if not isinstance(product.layer, BatchMatMul) or not isinstance(turn.layer, Transpose):
        return False
    if not turn.inputs[0].same_encoding(turn.output) or (product is follower and main_node(nodes) is not turn):
        return False
    order, last = turn.layer.order(turn.output.rank), turn.output.rank - 1
    return last in order[-2 if turn.output is product.inputs[1] else -1 :]
