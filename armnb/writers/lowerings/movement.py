"""This module lowers the layers that rearrange elements to reshapes, transposes, slices and concatenations."""

from collections.abc import Callable

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats import sized
from armnb.graph import Tensor, shapes
from armnb.layers.shuffling import Pattern, ShuffleLayer, inverse
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, fixed_size, lowers

TRIAL_SIZE = 720720
"""The size to try for a free dimension while a pattern is worked out. Every block size up to 16 divides it."""


@lowers(layers.Assert, waits_for=["holds"])
def assertion(out: Writer, step: Step) -> Results:
    """Leave an Assert out, because a model cannot raise its own error in either format."""
    return step.x


@lowers(layers.Rank)
def rank(out: Writer, step: Step) -> Results:
    return out.constant(step.x.rank, step.y.dtype)


@lowers(layers.Flatten)
def flatten(out: Writer, step: Step) -> Results:
    x, axes = step.x, range(step.x.rank)
    sizes = out.vector(out.count(x, axes[: step.layer.axis]), out.count(x, axes[step.layer.axis :]))
    return out.reshaped(x, step.y.shape, sizes)


@lowers(layers.Stack)
def stack(out: Writer, step: Step) -> Results:
    return out.joined([out.expanded(x, step.layer.axis) for x in step.inputs], step.layer.axis)


@lowers(layers.Permute)
def permute(out: Writer, step: Step) -> Results:
    return out.transposed(step.x, inverse(tuple(axis % step.x.rank for axis in step.layer.mappings)))


def _by_pattern(out: Writer, x: Tensor, pattern: Callable[[tuple[int, ...]], Pattern], shape: shapes.Shape) -> Tensor:
    """Add a Reshape, a Transpose and another Reshape. At most one size may be free, since a Reshape allows one -1."""
    trials = [tuple(dim if isinstance(dim, int) else n for dim in x.shape) for n in (TRIAL_SIZE, 2 * TRIAL_SIZE)]
    (parts, order), (other_parts, _) = map(pattern, trials)
    split = tuple(size if size == other else -1 for size, other in zip(parts, other_parts, strict=True))
    merged = tuple(dim if isinstance(dim, int) else -1 for dim in shape)
    if max(split.count(-1), merged.count(-1)) > 1:
        raise UnsupportedError(f"at most one size of {x} may be free; net.specialized(shapes) fixes them")
    return out.add(layers.Reshape(merged), out.transposed(out.add(layers.Reshape(split), x), order))


def _channels_reordered(out: Writer, x: Tensor, axis: int, rows: int) -> Tensor:
    """Treat an axis as a matrix with `rows` rows, and reorder its elements as if that matrix were transposed."""
    order = np.arange(fixed_size(x, axis)).reshape(rows, -1).T.ravel()
    return out.add(layers.Gather(axis), x, out.integers(order))


@lowers(ShuffleLayer)
def shuffle(out: Writer, step: Step) -> Results:
    layer, x = step.layer, step.x
    if sum(not isinstance(dim, int) for dim in x.shape) > 1:
        if isinstance(layer, layers.ChannelShuffle):
            return _channels_reordered(out, x, layer.axis, layer.groups)
        if isinstance(layer, layers.DepthToSpace) and layer.channels_first:
            reordered = _channels_reordered(out, x, 3, fixed_size(step.y, 3))
            return out.add(layers.DepthToSpace(layer.block_size), reordered)
        if isinstance(layer, layers.SpaceToDepth) and layer.channels_first:
            return _channels_reordered(out, out.add(layers.SpaceToDepth(layer.block_size), x), 3, layer.block_size**2)
    return _by_pattern(out, x, layer.pattern, step.y.shape)


@lowers(layers.SpaceToBatchNd)
def space_to_batch(out: Writer, step: Step) -> Results:
    return _by_pattern(out, out.padded(step.x, step.layer.pad(step.x.rank).pairs), step.layer.pattern, step.y.shape)


@lowers(layers.BatchToSpaceNd)
def batch_to_space(out: Writer, step: Step) -> Results:
    uncropped = _by_pattern(out, step.x, step.layer.pattern, step.layer.uncropped(step.x.shape))
    cuts = step.layer.slices(step.x.rank)
    return out.add(layers.StridedSlice(tuple(cut.start for cut in cuts), tuple(cut.stop for cut in cuts)), uncropped)


@lowers(layers.Pad)
def pad(out: Writer, step: Step) -> Results:
    x, mode = step.x, step.layer.mode
    for axis, (before, after) in enumerate(step.layer.pairs):
        if not before and not after:
            continue
        if isinstance(x.shape[axis], int) or mode == "Wrap":
            indices = np.pad(np.arange(fixed_size(x, axis)), (before, after), mode.lower())
            x = out.add(layers.Gather(axis), x, out.integers(indices))
            continue
        if mode == "Edge":
            front, back = [0] * before, [-1] * after
        else:
            skipped = int(mode == "Reflect")
            front, back = [skipped + n for n in reversed(range(before))], [-1 - skipped - n for n in range(after)]
        first, last = ([out.add(layers.Gather(axis), x, out.integers(side))] if side else [] for side in (front, back))
        x = out.joined([*first, x, *last], axis)
    return x


@lowers(layers.UpdateSlice)
def update_slice(out: Writer, step: Step) -> Results:
    x, update, starts = step.inputs
    if not x.rank:
        return update
    room = out.binary("Sub", out.sizes(x), out.sizes(update))
    before = out.binary("Minimum", out.binary("Maximum", out.cast(starts, "int64"), 0), room)
    widths = out.add(layers.Stack(1), before, out.binary("Sub", room, before))
    inside = out.filled(out.sizes(update), 1, "int32")
    moved, is_inside = (out.add(*sized.pad(out.values, layers.Pad(()), part, widths)) for part in (update, inside))
    return out.select(out.cast(is_inside, "bool"), moved, x)


@lowers(layers.CumProd)
def cumulative_product(out: Writer, step: Step) -> Results:
    """Lower a running product. Each round doubles the number of factors that every element includes."""
    layer, x = step.layer, step.x
    axis, size = layer.axis % x.rank, fixed_size(x, layer.axis)

    def shifted(values: Tensor, distance: int) -> Tensor:
        widths = [(0, 0)] * x.rank
        widths[axis] = (0, distance) if layer.reverse else (distance, 0)
        longer = out.padded(values, widths, 1)
        return out.sliced(longer, axis, distance, None) if layer.reverse else out.sliced(longer, axis, 0, size)

    y = shifted(x, 1) if layer.exclusive else x
    for power in range(max(size - 1, 0).bit_length()):
        y = out.binary("Mul", y, shifted(y, 2**power))
    return y
