"""This module has layers that put a tensor together from blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.window import Extents, Padding, Window, as_padding


@dataclass(frozen=True)
class UpdateSlice(Layer):
    """This layer gives a copy of x in which `update` replaces one block.

    The third operand holds the block's first index on each axis. If the block would reach outside x, it is shifted
    until it fits.
    """

    def infer(self, x: TensorInfo, update: TensorInfo, starts: TensorInfo) -> TensorInfo:
        checks.require_alike(x, update)
        checks.require_indices(starts)
        checks.require_shape("the starts", starts, (x.rank,))
        pairs = zip(x.shape, update.shape, strict=False)
        if update.rank != x.rank or any(shapes.is_known(a) and shapes.is_known(b) and b > a for a, b in pairs):
            raise GraphError(f"the update {update} does not fit inside {x}")
        return x


@dataclass(frozen=True)
class Col2Im(Layer):
    """This layer sums blocks into an image of `size`, placing each block where a sliding window would have read it.

    PyTorch calls this operation `fold`.

    Its operand is [batch, blocks, channels * cells of a block], and it gives [batch, *size, channels].
    """

    size: tuple[int, ...]
    block: Extents = 1
    stride: Extents = 1
    padding: Padding = "valid"
    dilation: Extents = 1

    def __post_init__(self) -> None:
        size = checks.integers("a size", self.size, 1)
        if not 1 <= len(size) <= 3:
            raise GraphError(f"an image has 1 to 3 sizes, not {list(size)}")
        extents = {
            name: checks.extents(name, getattr(self, name), len(size)) for name in ("block", "stride", "dilation")
        }
        self._set(size=size, padding=as_padding(self.padding, len(size)), **extents)

    @property
    def window(self) -> Window:
        """Return the sliding window that gives the blocks' positions."""
        return Window(checks.items(self.block), self.stride, self.dilation, self.padding)

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_number(x)
        blocks = math.prod(sweep.count for sweep in self.window.sweeps((1, *self.size)))
        checks.require_shape("the blocks", x, (None, blocks, None))
        channels = shapes.scaled(x.shape[2], over=math.prod(self.window.kernel))
        return TensorInfo((x.shape[0], *self.size, channels), x.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return inputs[0].size


@dataclass(frozen=True)
class ConcatSequence(Layer):
    """This layer joins a list of tensors along `axis`, when their number and shapes are known only at run time.

    Operands: a vector of all their elements, one tensor after another, and their shapes as integers [count, rank].
    """

    axis: int = 0

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, elements: TensorInfo, sizes: TensorInfo) -> TensorInfo:
        checks.require_rank("the elements", elements, "count")
        checks.require_rank("the shapes", sizes, "count", "rank")
        checks.require_indices(sizes)
        if not isinstance(rank := sizes.shape[1], int) or rank > shapes.MAX_RANK:
            raise GraphError(f"the shapes {sizes} must have a fixed rank, of at most {shapes.MAX_RANK}")
        shapes.resolve_axis(self.axis, rank)
        return elements.reshaped((None,) * rank)
