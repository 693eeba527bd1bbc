"""This module has layers that join, cut, repeat or pad tensors, and compute nothing."""

from dataclasses import dataclass
from typing import Literal

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, shapes
from armnb.graph.limits import require_count
from armnb.graph.sizes import maximum
from armnb.layers import checks
from armnb.layers.window import Pair

PaddingMode = Literal["Constant", "Reflect", "Symmetric", "Edge", "Wrap"]


@dataclass(frozen=True)
class Concat(Layer):
    """This layer joins tensors along `axis`. By default, a quantized output has the first operand's quantization."""

    takes_complex = True

    axis: int = -1

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        checks.require_alike(first, *others)
        axis = shapes.resolve_axis(self.axis, first.rank)
        shape = shapes.with_dim(first.shape, axis, None)
        for other in others:
            if other.rank != first.rank or any(map(shapes.conflict, shape, other.shape)):
                raise GraphError(f"{first} and {other} may differ only on axis {self.axis}")
            shape = shapes.with_dim(tuple(map(shapes.common, shape, other.shape)), axis, None)
        parts = tuple(tensor.shape[axis] for tensor in (first, *others))
        total = sum(shapes.known_sizes(parts)) if shapes.all_known(parts) else None
        return first.reshaped(shapes.with_dim(shape, axis, total))


@dataclass(frozen=True)
class Stack(Layer):
    """This layer joins tensors of one shape along a new `axis`."""

    takes_complex = True

    axis: int = 0

    def __post_init__(self) -> None:
        self._set(axis=checks.integer("axis", self.axis))

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        checks.require_alike(first, *others)
        axis, shape = shapes.resolve_axis(self.axis, first.rank + 1), first.shape
        for other in others:
            checks.require_shape("each operand", other, shape)
            shape = tuple(map(shapes.common, shape, other.shape))
        return first.reshaped((*shape[:axis], 1 + len(others), *shape[axis:]))


@dataclass(frozen=True)
class Splitter(Layer):
    """This layer splits a tensor along `axis`.

    `parts` is either the number of equal parts, or their sizes. One size may be -1, which takes the rest.
    """

    takes_complex = True

    parts: int | tuple[int, ...]
    axis: int = -1

    def __post_init__(self) -> None:
        several = checks.items(self.parts) != (self.parts,)
        parts = checks.integers("a size", self.parts, -1) if several else checks.integer("parts", self.parts, 1)
        require_count(len(parts) if isinstance(parts, tuple) else parts, "outputs")
        self._set(parts=parts, axis=checks.integer("axis", self.axis))
        if isinstance(parts, tuple) and (not parts or parts.count(-1) > 1):
            raise GraphError(f"Splitter needs one size or more, of which at most one is -1, not {list(parts)}")

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        axis = shapes.resolve_axis(self.axis, x.rank)
        sizes = [-1] * self.parts if isinstance(self.parts, int) else list(self.parts)
        total, rest = x.shape[axis], None
        if shapes.is_known(total):
            left = total - sum(size for size in sizes if size != -1)
            rest = left // max(1, sizes.count(-1))
            if left < 0 or shapes.conflict(rest * sizes.count(-1), left):
                raise GraphError(f"axis {self.axis} of {x} does not split into {self.parts}")
        return tuple(x.reshaped(shapes.with_dim(x.shape, axis, rest if size == -1 else size)) for size in sizes)


@dataclass(frozen=True)
class Pad(Layer):
    """This layer pads each axis by the (before, after) numbers of elements in `widths`.

    The mode "Constant" pads with `value`, which is a real value even for a quantized tensor. "Symmetric" mirrors the
    tensor including its edge, and "Reflect" mirrors it without the edge. "Edge" repeats the edge, and "Wrap" continues
    from the other side.
    """

    widths: tuple[Pair, ...]
    value: float = 0
    mode: PaddingMode = "Constant"

    def __post_init__(self) -> None:
        checks.number("value", self.value)
        self._set(widths=self.pairs, mode=checks.choice("mode", self.mode, PaddingMode))

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        """Return the cells to add before and after, for each axis."""
        return checks.pairs("a padding width", self.widths)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if len(self.pairs) != x.rank:
            raise GraphError(f"{x} needs {x.rank} (before, after) pairs, not {len(self.pairs)}")
        if not x.quantization:
            checks.require_holds(x.dtype, self.value)
        shape: list[shapes.Dim] = []
        for dim, pair in zip(x.shape, self.pairs, strict=True):
            widest = maximum(*pair)
            if widest == 0:
                shape.append(dim)
            elif not shapes.is_known(dim):
                shape.append(None)
            elif self.mode in ("Reflect", "Symmetric") and widest > dim - (self.mode == "Reflect"):
                raise GraphError(f"an axis of size {dim} is too short to mirror {widest} elements")
            elif self.mode != "Constant" and not dim:
                raise GraphError("an empty axis has no elements to pad with")
            else:
                shape.append(dim + sum(pair))
        return x.reshaped(tuple(shape))


@dataclass(frozen=True)
class Tile(Layer):
    """This layer repeats the whole tensor `multiples[i]` times along each axis i."""

    takes_complex = True

    multiples: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(multiples=checks.integers("a multiple", self.multiples, 0))

    def infer(self, x: TensorInfo) -> TensorInfo:
        if len(self.multiples) != x.rank:
            raise GraphError(f"{x} needs {x.rank} multiples, not {len(self.multiples)}")
        return x.reshaped(tuple(map(shapes.scaled, x.shape, self.multiples)))


@dataclass(frozen=True)
class BroadcastTo(Layer):
    """This layer broadcasts its operand against `shape`, by numpy's rules."""

    takes_complex = True

    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set(shape=checks.integers("a size", self.shape, 0))

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.reshaped(shapes.broadcast(x.shape, self.shape))
