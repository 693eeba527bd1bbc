"""This module has a transformer's attention, its rotary positions and its cache.

Tensors are [batch, heads, positions, channels].
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, dtypes, shapes
from armnb.graph.sizes import maximum, minimum
from armnb.layers import checks

AXES = "batch", "heads", "positions", "channels"


def _require_heads(what: str, tensor: TensorInfo) -> None:
    checks.require_rank(what, tensor, *AXES)
    if not dtypes.is_float(tensor.dtype):
        raise GraphError(f"{what} must be floats, not {tensor}")


def _require_broadcasts(what: str, tensor: TensorInfo, shape: shapes.Shape) -> None:
    if tensor.rank != len(shape) or any(
        a != 1 and shapes.conflict(a, b) for a, b in zip(tensor.shape, shape, strict=True)
    ):
        raise GraphError(f"{what} must have the shape {shapes.show(shape)}, or 1 on some axes, not {tensor}")


def _require_starts(starts: TensorInfo, batch: shapes.Dim) -> None:
    checks.require_shape("the starts", starts, (batch,))
    if starts.dtype != "int32" or starts.quantization:
        raise GraphError(f"the starts must be plain int32, not {starts}")


@dataclass(frozen=True)
class Attention(Layer):
    """This layer computes softmax(scale * queries @ keys.T + mask) @ values, for each head.

    `scale` defaults to 1 / sqrt(channels).

    Keys and values may have fewer heads than the queries. Each of their heads then serves a group of neighbouring query
    heads. Each of these options adds an operand, in this order:

    - `masked`: floats [batch, heads, queries, keys] to add to the scores. Any axis may be 1.
    - `has_starts`: int32 [batch], the position of the first query among the keys. Without this operand, the queries
      are at the last positions.

    If `causal`, a query sees no key after its own position. A `window` hides the keys that lie that many positions or
    more before it. A `softcap` c makes each score c * tanh(score / c), before the mask. A query that sees no key gives
    NaN, or 0 with `nan_to_zero`. A backend need not read the values that `causal` or `window` hide, so a NaN among
    those values may or may not reach the result.
    """

    scale: float | None = None
    causal: bool = False
    window: int = 0
    softcap: float = 0.0
    nan_to_zero: bool = False
    masked: bool = False
    has_starts: bool = False

    def __post_init__(self) -> None:
        self._set(
            scale=None if self.scale is None else checks.number("scale", self.scale),
            window=checks.extents("window", self.window, 1, least=0)[0],
            softcap=checks.number("softcap", self.softcap),
        )

    def scale_for(self, channels: int) -> float:
        """Return the number by which the scores are multiplied, for queries with this many channels."""
        return 1 / math.sqrt(max(channels, 1)) if self.scale is None else self.scale

    def infer(self, queries: TensorInfo, keys: TensorInfo, values: TensorInfo, *others: TensorInfo) -> TensorInfo:
        if len(others) != (wanted := bool(self.masked) + bool(self.has_starts)):
            raise GraphError(f"with these options it takes {3 + wanted} operands, but was given {3 + len(others)}")
        for what, tensor in ("the queries", queries), ("the keys", keys), ("the values", values):
            _require_heads(what, tensor)
        checks.require_alike(queries, keys, values)
        (batch, heads, count, depth), (_, shared_heads, length, _) = queries.shape, keys.shape
        checks.require_shape("the keys", keys, (batch, None, None, depth))
        checks.require_shape("the values", values, (batch, shared_heads, length, None))
        are_known = shapes.is_known(heads) and shapes.is_known(shared_heads)
        if are_known and heads != shared_heads and (not shared_heads or shapes.conflict(heads % shared_heads, 0)):  # type: ignore[operator]
            raise GraphError(f"{heads} heads of queries do not divide among {shared_heads} heads of keys")
        if self.masked:
            checks.require_alike(queries, others[0])
            _require_broadcasts("the mask", others[0], (batch, heads, count, length))
        if self.has_starts:
            _require_starts(others[-1], batch)
        return TensorInfo((batch, heads, count, values.shape[3]), queries.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        (batch, heads, count, depth), (_, _, length, value_depth) = inputs[0].sizes, inputs[2].sizes
        pairs = count * length
        if self.causal:
            pairs = maximum(pairs - count * (count - 1) // 2, 0)
        if self.window:
            pairs = minimum(pairs, count * self.window)
        return batch * heads * pairs * (2 * (depth + value_depth) + 5)


@dataclass(frozen=True)
class RotaryEmbedding(Layer):
    """This layer rotates pairs of channels: each pair (a, b) becomes (a cos - b sin, b cos + a sin).

    It rotates the first `width` channels, or by default all of them. A pair is a channel from the first half and the
    matching channel from the second half, or two neighbours if `interleaved`. The cosines and sines have a value for
    each rotated channel, or for each pair. Any of their other axes may be 1.
    """

    interleaved: bool = False
    width: int | None = None

    def __post_init__(self) -> None:
        self._set(width=None if self.width is None else checks.integer("width", self.width, 2))

    def infer(self, x: TensorInfo, cosines: TensorInfo, sines: TensorInfo) -> TensorInfo:
        _require_heads("the input", x)
        checks.require_alike(x, cosines, sines)
        _require_broadcasts("the cosines", cosines, (*x.shape[:3], None))
        if sines.shape != cosines.shape:
            checks.require_shape("the sines", sines, cosines.shape)
        depth, angles = x.shape[3], cosines.shape[3]
        if shapes.is_known(depth) and shapes.is_known(angles):
            width = self.width or depth
            if width > depth or shapes.conflict(width % 2, 0) or angles not in (width, width // 2):
                raise GraphError(
                    f"cannot rotate {width} channels of {x} with the cosines {cosines}: the number must be even and "
                    "at most the input's, with a cosine for each channel or each pair"
                )
        return x

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 3 * outputs[0].size


@dataclass(frozen=True)
class CacheUpdate(Layer):
    """This layer writes new keys or values into a language model's cache.

    For each batch entry, the output holds the past up to that entry's start, then the new positions, then zeros.

    Operands: the past, the new positions, and the starts as int32 [batch]. The output has `length` positions, or as
    many as the past if that is longer.
    """

    length: int

    def __post_init__(self) -> None:
        self._set(length=checks.integer("length", self.length, 0))

    def infer(self, past: TensorInfo, new: TensorInfo, starts: TensorInfo) -> TensorInfo:
        _require_heads("the past", past)
        checks.require_alike(past, new)
        checks.require_shape("the new positions", new, shapes.with_dim(past.shape, 2, None))
        _require_starts(starts, past.shape[0])
        length = maximum(self.length, past.shape[2]) if shapes.is_known(past.shape[2]) else None
        return past.reshaped(shapes.with_dim(tuple(map(shapes.common, past.shape, new.shape)), 2, length))
