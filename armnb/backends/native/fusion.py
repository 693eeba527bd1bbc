"""Which layers a kernel can do on its way out, while its results are still in registers."""

from collections.abc import Sequence

from armnb.graph import Node
from armnb.layers import Activation, Convolution2d, ElementwiseBinary, FullyConnected, Pooling2d, Prelu
from armnb.layers.weighted import WeightedLayer


def can_fuse(nodes: Sequence[Node], follower: Node) -> bool:
    """A workload is a layer, then perhaps a residual Add, then perhaps a clamping activation."""
    return _is_clamp(nodes, follower) or _is_residual(nodes, follower)


def _is_clamp(nodes: Sequence[Node], follower: Node) -> bool:
    return (
        isinstance(nodes[-1].layer, WeightedLayer | ElementwiseBinary | Prelu | Pooling2d)
        and isinstance(follower.layer, Activation)
        and follower.layer.bounds is not None
        and follower.output.same_encoding(nodes[-1].output)
    )


def _is_residual(nodes: Sequence[Node], follower: Node) -> bool:
    # A quantized Add reads rounded values, so it has to wait for the layer before it to store them.
    return (
        isinstance(nodes[-1].layer, Convolution2d | FullyConnected)
        and follower.layer == ElementwiseBinary("Add")
        and follower.output.quantization is None
        and follower.inputs[0].shape == follower.inputs[1].shape
    )
