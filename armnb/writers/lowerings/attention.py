"""This module lowers attention, rotary positions and the cache to simpler layers."""

import math

from armnb import layers
from armnb.graph import Tensor
from armnb.writers.base import Writer
from armnb.writers.rules import Results, Step, fixed_size, lowers


def _hidden_keys(out: Writer, step: Step) -> Tensor | None:
    """Return a mask to add to the scores that hides the keys which a query may not see, or None if it sees all."""
    layer, (queries, keys) = step.layer, step.inputs[:2]
    if not (layer.causal or layer.window):
        return None
    if layer.has_starts:
        starts = out.reshape(out.cast(step.inputs[-1], "int64"), -1, 1, 1, 1)
    else:
        starts = out.binary("Sub", out.size(keys, 2), out.size(queries, 2))
    distance = out.binary("Sub", out.binary("Add", starts, out.positions(queries, 2)), out.counted(out.size(keys, 2)))
    hidden = out.constant(0, queries.dtype)
    if layer.causal:
        hidden = out.select(out.compare("Less", distance, 0), -math.inf, hidden)
    if layer.window:
        hidden = out.select(out.compare("GreaterOrEqual", distance, layer.window), -math.inf, hidden)
    return hidden


@lowers(layers.Attention)
def attention(out: Writer, step: Step) -> Results:
    layer, (queries, keys, values) = step.layer, step.inputs[:3]
    is_grouped = queries.shape[1] != keys.shape[1]

    def product(a: Tensor, b: Tensor, transposes: bool) -> Tensor:
        """Multiply by the keys or the values.

        The query heads of a group become more rows of one matrix, so that no key or value is copied.
        """
        if not is_grouped:
            return out.add(layers.BatchMatMul(transpose_y=transposes), a, b)
        rows = out.reshape(a, out.size(a, 0), out.size(b, 1), -1, out.size(a, 3))
        y = out.add(layers.BatchMatMul(transpose_y=transposes), rows, b)
        return out.reshape(y, out.sizes(a, 0, 3), out.size(y, 3))

    scale = layer.scale_for(fixed_size(queries, 3)) if layer.scale is None else layer.scale
    scores = out.scaled(product(queries, keys, transposes=True), scale)
    if layer.softcap:
        scores = out.activation("TanH", scores, layer.softcap, 1 / layer.softcap)
    for term in step.inputs[3] if layer.masked else None, _hidden_keys(out, step):
        scores = scores if term is None else out.binary("Add", scores, term)
    weights = out.add(layers.Softmax(), scores)
    if layer.nan_to_zero:
        best = out.add(layers.Reduce("Max", -1, keep_dims=True), scores)
        weights = out.select(out.compare("Greater", best, -math.inf), weights, 0)
    return product(weights, values, transposes=False)


@lowers(layers.RotaryEmbedding)
def rotary(out: Writer, step: Step) -> Results:
    layer, (x, cosines, sines) = step.layer, step.inputs
    width = layer.width or fixed_size(x, 3)

    def halves(tensor: Tensor) -> tuple[Tensor, Tensor]:
        if tensor is not x and fixed_size(tensor, 3) != width:  # the table has one value for each pair
            return tensor, tensor
        if layer.interleaved:
            return out.sliced(tensor, 3, 0, width, 2), out.sliced(tensor, 3, 1, width, 2)
        return out.sliced(tensor, 3, 0, width // 2), out.sliced(tensor, 3, width // 2, width)

    (a, b), (cos_a, cos_b), (sin_a, sin_b) = map(halves, (x, cosines, sines))
    first = out.binary("Sub", out.binary("Mul", a, cos_a), out.binary("Mul", b, sin_a))
    second = out.binary("Add", out.binary("Mul", b, cos_b), out.binary("Mul", a, sin_b))
    parts = [first, second]
    if layer.interleaved:
        parts = [out.reshape(out.add(layers.Stack(-1), first, second), 0, 0, 0, width)]
    return out.joined([*parts, *([] if x.shape[3] == width else [out.sliced(x, 3, width, None)])], 3)


@lowers(layers.CacheUpdate, waits_for=["length"])
def cache_update(out: Writer, step: Step) -> Results:
    """Lower a CacheUpdate to a Gather from the past, the new positions and one position of zeros."""
    past, new, starts = step.inputs
    had, added = out.size(past, 2), out.size(new, 2)
    places = out.counted(out.binary("Maximum", out.setting(step, "length", "int64"), had))
    offsets = out.binary("Sub", places, out.reshape(out.cast(starts, "int64"), -1, 1))
    beyond_the_past = out.binary("Add", had, out.binary("Minimum", offsets, added))
    sources = out.select(out.compare("Less", offsets, 0), places, beyond_the_past)
    pool = out.joined([past, out.padded(new, [(0, 0), (0, 0), (0, 1), (0, 0)])], 2)
    return out.add(layers.Gather(2, batch_dims=1), pool, sources)
