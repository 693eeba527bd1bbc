"""The geometry of a window that slides over an image, for convolutions and pooling."""

from dataclasses import dataclass
from typing import Any, Literal

from armnb.errors import GraphError
from armnb.graph.shapes import Dim
from armnb.layers import checks

Pair = int | tuple[int, int]
Padding = str | int | tuple[Pair, Pair]

AXES = ("height", "width")


def as_padding(padding: Any) -> Padding:
    """One of "same", "valid" and ((top, bottom), (left, right)), where one number can stand for a pair."""
    if isinstance(padding, str):
        return checks.choice("padding", padding, Literal["same", "valid"])
    axes = checks.items(padding)
    if len(axes) not in (1, 2):
        raise GraphError(f"padding is 'same', 'valid', a number or ((top, bottom), (left, right)), not {padding!r}")
    return checks.pair("padding", axes[0], 0), checks.pair("padding", axes[-1], 0)


@dataclass(frozen=True)
class Sweep:
    """A window's path along one axis of known size."""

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
        """How far one position reaches, gaps included."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """How far all positions reach, from the start of the padding."""
        return (self.count - 1) * self.stride + self.span


@dataclass(frozen=True)
class Window:
    kernel: Pair
    stride: Pair
    dilation: Pair
    padding: Padding
    round_up: bool = False

    def sweep(self, axis: int, size: int) -> Sweep:
        """The path down (`axis` 0) or across (`axis` 1) an image."""
        if size == 0:
            raise GraphError(f"the input is empty: its {AXES[axis]} is 0")
        kernel, stride, dilation = (checks.pair("window", p)[axis] for p in (self.kernel, self.stride, self.dilation))
        span = (kernel - 1) * dilation + 1
        if self.padding == "same":
            total = max(0, (-(-size // stride) - 1) * stride + span - size)
            before, after = total // 2, total - total // 2
        else:
            before, after = (0, 0) if self.padding == "valid" else checks.items(self.padding)[axis]
        room = size + before + after - span
        if room < 0:
            raise GraphError(
                f"the window spans {span}, but the input's {AXES[axis]} is {size + before + after} "
                "with its padding; use a smaller window, a larger input or padding='same'"
            )
        count = room // stride + 1
        if self.round_up and room % stride and count * stride < before + size:
            count += 1
        return Sweep(size, kernel, stride, dilation, before, after, count)

    def sweeps(self, image: tuple[int, ...]) -> tuple[Sweep, Sweep]:
        return self.sweep(0, image[1]), self.sweep(1, image[2])

    def output_size(self, axis: int, size: Dim) -> Dim:
        return self.sweep(axis, size).count if isinstance(size, int) else None
