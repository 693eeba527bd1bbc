"""This module has the geometry of a window that slides along one, two or three axes, for convolutions and pooling."""

from dataclasses import dataclass
from typing import Any, Literal

from armnb.errors import GraphError
from armnb.graph.shapes import Dim, Shape, is_known
from armnb.graph.sizes import at_least, divide_up, maximum
from armnb.layers import checks

Pair = int | tuple[int, int]
Extents = int | tuple[int, ...]
Padding = str | int | tuple[Pair, ...]

AXES = ("depth", "height", "width")


def image_axes(dimensions: int) -> tuple[str, ...]:
    return "batch", *AXES[-dimensions:], "channels"


def as_padding(padding: Any, dimensions: int = 2) -> Padding:
    """Return the padding in a standard form: a word such as "same", or a (before, after) pair for each axis.

    In the argument, one number can stand for a pair, and one pair for all axes.

    If the total padding is odd, "same" puts the extra cell at the end, and "same_lower" puts it at the start.
    """
    if isinstance(padding, str):
        return checks.choice("padding", padding, Literal["same", "valid", "same_lower"])
    axes = checks.pairs("padding", padding)
    if len(axes) not in (1, dimensions):
        pairs = ", ".join(["(front, back)", "(top, bottom)", "(left, right)"][-dimensions:])
        raise GraphError(f"padding must be 'same', 'valid', a number or ({pairs}), not {padding!r}")
    return axes * (dimensions // len(axes))


def halves(total: int, padding: Padding) -> tuple[int, int]:
    """Split the total padding into (before, after), for "same" and "same_lower"."""
    before = total - total // 2 if padding == "same_lower" else total // 2
    return before, total - before


@dataclass(frozen=True)
class Sweep:
    """A Sweep describes how a window slides along one axis of known size."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int
    """The number of positions, which is the output's size."""

    @property
    def span(self) -> int:
        """Return the number of cells that the window covers at one position, including the gaps from dilation."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """Return the number of cells from the start of the padding to the end of the window's last position."""
        return (self.count - 1) * self.stride + self.span


@dataclass(frozen=True)
class Window:
    kernel: tuple[int, ...]
    stride: Extents
    dilation: Extents
    padding: Padding
    round_up: bool = False

    def sweep(self, axis: int, size: int) -> Sweep:
        """Return the Sweep along one of the window's axes. In an image, `axis` 0 is vertical and 1 is horizontal."""
        dimensions = len(self.kernel)
        if not size:
            raise GraphError(f"the input is empty: its {AXES[axis - dimensions]} is 0")
        kernel = checks.extents("window", self.kernel, dimensions)[axis]
        stride = checks.extents("window", self.stride, dimensions)[axis]
        dilation = checks.extents("window", self.dilation, dimensions)[axis]
        span = (kernel - 1) * dilation + 1
        if self.padding in ("same", "same_lower"):
            count = divide_up(size, stride)
            before, after = halves(maximum(0, (count - 1) * stride + span - size), self.padding)
            if not self.round_up:
                return Sweep(size, kernel, stride, dilation, before, after, count)
        else:
            before, after = (0, 0) if self.padding == "valid" else checks.items(self.padding)[axis]
        room = size + before + after - span
        if room < (1 - stride if self.round_up else 0):
            raise GraphError(
                f"the window spans {span}, but the input's {AXES[axis - dimensions]} is {size + before + after} "
                "with its padding; use a smaller window, a larger input or padding='same'"
            )
        count = room // stride + 1
        if self.round_up:  # add a window for any cells left over, unless it would start in the end padding
            count += at_least(room % stride, 1) * at_least(before + size - 1, count * stride)
        return Sweep(size, kernel, stride, dilation, before, after, count)

    def sweeps(self, image: tuple[int, ...]) -> tuple[Sweep, ...]:
        return tuple(self.sweep(axis, image[1 + axis]) for axis in range(len(self.kernel)))

    def output_shape(self, image: Shape, channels: Dim) -> Shape:
        sizes = (self.sweep(axis, size).count if is_known(size) else None for axis, size in enumerate(image[1:-1]))
        return image[0], *sizes, channels
