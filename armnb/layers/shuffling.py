"""This module has layers that reorder axes, or parts of axes."""

import math
from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.movement import Pad
from armnb.layers.window import Pair, image_axes

Pattern = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class ShuffleLayer(Layer):
    takes_complex = True

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        """Return (parts, order), such that the output's elements are those of `x.reshape(parts).transpose(order)`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Transpose(ShuffleLayer):
    """This layer reorders axes. Axis i of the output is axis `permutation[i]` of the input."""

    permutation: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(permutation=checks.integers("an axis", self.permutation))

    def order(self, rank: int) -> tuple[int, ...]:
        """Return the permutation, with no negative axis."""
        return _every_axis(self.permutation, rank)

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        return shape, self.order(len(shape))

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.reshaped(tuple(x.shape[axis] for axis in self.order(x.rank)))


@dataclass(frozen=True)
class Permute(ShuffleLayer):
    """This layer reorders axes: axis i of the input becomes axis `mappings[i]` of the output.

    Transpose takes the inverse of this list.
    """

    mappings: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(mappings=checks.integers("an axis", self.mappings))

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        return shape, inverse(_every_axis(self.mappings, len(shape)))

    def infer(self, x: TensorInfo) -> TensorInfo:
        return Transpose(inverse(_every_axis(self.mappings, x.rank))).infer(x)


def _every_axis(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    resolved = tuple(shapes.resolve_axis(axis, rank) for axis in axes)
    if sorted(resolved) != list(range(rank)):
        raise GraphError(f"{list(axes)} does not name each axis of its operand, of rank {rank}, once")
    return resolved


def inverse(permutation: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def is_in_order(shape: shapes.Shape, permutation: tuple[int, ...]) -> bool:
    """Return whether transposing leaves the elements in the same order, because only axes of size 1 move."""
    moved = [axis for axis in permutation if shape[axis] != 1]
    return moved == sorted(moved)


@dataclass(frozen=True)
class ChannelShuffle(ShuffleLayer):
    """This layer splits `axis` into `groups` equal parts, and interleaves them by taking one element of each in
    turn.
    """

    groups: int
    axis: int = -1

    def __post_init__(self) -> None:
        self._set(groups=checks.integer("groups", self.groups, 1), axis=checks.integer("axis", self.axis))

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        axis = self.axis % len(shape)
        parts = math.prod(shape[:axis]), self.groups, shape[axis] // self.groups, math.prod(shape[axis + 1 :])
        return parts, (0, 2, 1, 3)

    def infer(self, x: TensorInfo) -> TensorInfo:
        shapes.scaled(x.shape[shapes.resolve_axis(self.axis, x.rank)], over=self.groups)
        return x


@dataclass(frozen=True)
class BlockLayer(ShuffleLayer):
    """This is the base of the layers that move blocks of pixels.

    The channels of a block are ordered (row, column, channel), or (channel, row, column) if `channels_first`.
    """

    block_size: int
    channels_first: bool = False

    def __post_init__(self) -> None:
        self._set(block_size=checks.integer("block_size", self.block_size, 1))

    def _rescaled(self, x: TensorInfo, times: int, over: int) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(2))
        height, width = (shapes.scaled(dim, times, over) for dim in x.shape[1:3])
        return x.reshaped((x.shape[0], height, width, shapes.scaled(x.shape[3], over**2, times**2)))


@dataclass(frozen=True)
class DepthToSpace(BlockLayer):
    """This layer spreads each NHWC pixel's channels over a square block of pixels.

    The channels are ordered (row, column, channel), or (channel, row, column) if `channels_first`.
    """

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        size, channels = self.block_size, shape[3] // self.block_size**2
        if self.channels_first:
            return (*shape[:3], channels, size, size), (0, 1, 4, 2, 5, 3)
        return (*shape[:3], size, size, channels), (0, 1, 3, 2, 4, 5)

    def infer(self, x: TensorInfo) -> TensorInfo:
        return self._rescaled(x, self.block_size, 1)


@dataclass(frozen=True)
class SpaceToDepth(BlockLayer):
    """This layer moves each square block of NHWC pixels into the channels of one pixel. It undoes DepthToSpace."""

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        (batch, height, width, channels), size = shape, self.block_size
        parts = batch, height // size, size, width // size, size, channels
        return parts, (0, 1, 3, 5, 2, 4) if self.channels_first else (0, 1, 3, 2, 4, 5)

    def infer(self, x: TensorInfo) -> TensorInfo:
        return self._rescaled(x, 1, self.block_size)


def _per_block_axis(what: str, value: object, blocks: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    pairs = checks.pairs(what, value)
    if not blocks or len(pairs) not in (1, len(blocks)):
        raise GraphError(
            f"{what} must be a number, or a (before, after) pair for each of the {len(blocks)} block sizes"
        )
    return pairs * (len(blocks) // len(pairs))


def _on_all_axes(pairs: object, rank: int) -> tuple[tuple[int, int], ...]:
    if (others := rank - 1 - len(checks.items(pairs))) < 0:
        raise GraphError(f"its operand, of rank {rank}, needs a batch axis and one for each block size")
    return (0, 0), *checks.items(pairs), *[(0, 0)] * others


@dataclass(frozen=True)
class SpaceToBatchNd(Layer):
    """This layer moves pixels into the batch axis.

    It pads the axes after the batch with zeros, and divides them into blocks of `block_shape`. The pixels that have the
    same position within their blocks form one new batch entry.
    """

    block_shape: tuple[int, ...]
    padding: int | tuple[Pair, ...] = 0

    def __post_init__(self) -> None:
        blocks = checks.integers("a block size", self.block_shape, 1)
        self._set(block_shape=blocks, padding=_per_block_axis("padding", self.padding, blocks))

    def pad(self, rank: int) -> Pad:
        """Return the Pad layer that is applied before the pixels are moved."""
        return Pad(_on_all_axes(self.padding, rank))

    def pattern(self, padded: tuple[int, ...]) -> Pattern:
        """Return (parts, order) as `ShuffleLayer.pattern` does, for the padded input."""
        count = len(self.block_shape)
        split = [n for size, block in zip(padded[1:], self.block_shape, strict=False) for n in (size // block, block)]
        order = *range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)
        return (padded[0], *split, math.prod(padded[1 + count :])), order

    def infer(self, x: TensorInfo) -> TensorInfo:
        batch, *others = self.pad(x.rank).infer(x).shape
        blocks = *self.block_shape, *[1] * x.rank
        sizes = (shapes.scaled(size, over=block) for size, block in zip(others, blocks, strict=False))
        return x.reshaped((shapes.scaled(batch, math.prod(blocks)), *sizes))


@dataclass(frozen=True)
class BatchToSpaceNd(Layer):
    """This layer undoes SpaceToBatchNd. It interleaves batches into blocks of `block_shape`, and cuts off `crops`."""

    block_shape: tuple[int, ...]
    crops: int | tuple[Pair, ...] = 0

    def __post_init__(self) -> None:
        blocks = checks.integers("a block size", self.block_shape, 1)
        self._set(block_shape=blocks, crops=_per_block_axis("crops", self.crops, blocks))

    def pattern(self, shape: tuple[int, ...]) -> Pattern:
        """Return (parts, order) as `ShuffleLayer.pattern` does, for the output before it is cropped."""
        count = len(self.block_shape)
        batch, rest = shape[0] // math.prod(self.block_shape), math.prod(shape[1 + count :])
        order = count, *(axis for i in range(count) for axis in (count + 1 + i, i)), 2 * count + 1
        return (*self.block_shape, batch, *shape[1 : 1 + count], rest), order

    def uncropped(self, shape: shapes.Shape) -> shapes.Shape:
        """Return the result's shape before the crops are taken off."""
        blocks = *self.block_shape, *[1] * len(shape)
        return shapes.scaled(shape[0], over=math.prod(blocks)), *map(shapes.scaled, shape[1:], blocks)

    def slices(self, rank: int) -> tuple[slice, ...]:
        """Return a slice for each axis, which selects what remains after cropping."""
        return tuple(slice(before, -after or None) for before, after in _on_all_axes(self.crops, rank))

    def infer(self, x: TensorInfo) -> TensorInfo:
        shape: list[shapes.Dim] = []
        for crop, dim in zip(_on_all_axes(self.crops, x.rank), self.uncropped(x.shape), strict=True):
            if shapes.is_known(dim) and sum(crop) > dim:
                raise GraphError(f"an axis of size {dim} is too short for the crops {list(crop)}")
            shape.append(dim - sum(crop) if shapes.is_known(dim) else None if any(crop) else dim)
        return x.reshaped(tuple(shape))
