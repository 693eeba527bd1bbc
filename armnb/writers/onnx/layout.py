"""This module moves a network's images to ONNX's layout, in which the channels come first."""

from dataclasses import replace

from armnb import layers
from armnb.graph import Node, Tensor
from armnb.layers import Transpose
from armnb.layers.convolution import SlidingLayer
from armnb.layers.pooling import PoolingLayer
from armnb.layers.shuffling import BlockLayer, inverse
from armnb.optimizer.editor import Editor
from armnb.optimizer.transposes import remove_transposes
from armnb.writers.rules import ChannelsFirst, Step

ON_IMAGES = (
    SlidingLayer | PoolingLayer | BlockLayer | layers.Resize | layers.InstanceNormalization | layers.Normalization
    | layers.GridSample | layers.RoiAlign | layers.DeformableConvolution2d
)  # fmt: skip


def to_channels_first(rank: int) -> tuple[int, ...]:
    """Return the permutation that moves the last axis to position 1."""
    return 0, rank - 1, *range(1, rank - 1)


def to_channels_last(rank: int) -> tuple[int, ...]:
    """Return the permutation that undoes `to_channels_first`."""
    return inverse(to_channels_first(rank))


def resamples_an_image(step: Step) -> bool:
    """Return whether the layer is an Interpolate that leaves the batch and the last axis alone."""
    if not isinstance(step.layer, layers.Interpolate) or (rank := step.x.rank) < 3:
        return False
    return {axis % rank for axis in step.layer.axes} <= set(range(1, rank - 1))


def put_channels_first(graph: Editor) -> None:
    """Put each image layer between two Transposes, and then remove the Transposes that cancel out."""
    has_images = False
    for node in graph.walk():
        step = Step.of(node)
        if step.layer.is_built_in and (isinstance(step.layer, ON_IMAGES) or resamples_an_image(step)):
            _between_transposes(graph, node)
            has_images = True
    if has_images:
        remove_transposes(graph)


def _between_transposes(graph: Editor, node: Node) -> None:
    order = to_channels_first(node.output.rank)

    def turned(x: Tensor) -> Tensor:
        shape = tuple(x.shape[axis] for axis in order)
        return Tensor(shape, x.dtype, x.quantization, name=graph.fresh_name(f"{x.name}:channels_first"))

    def transpose(permutation: tuple[int, ...], x: Tensor, y: Tensor) -> Node:
        name = graph.fresh_name(f"{node.name}:transpose")
        return Node(name, Transpose(permutation), (x,), (y,), merged=node.members)

    x, y = turned(node.inputs[0]), turned(node.output)
    graph.insert(transpose(order, node.inputs[0], x))
    graph.insert(replace(node, layer=ChannelsFirst(node.layer), inputs=(x, *node.inputs[1:]), outputs=(y,)))
    graph.insert(transpose(inverse(order), y, node.output))
    graph.remove()
