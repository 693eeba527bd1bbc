"""Operators that make, reshape, join or cut tensors."""

from dataclasses import replace
from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.schema import as_dtype
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor
from armnb.layers import StridedSlice, checks

CONSTANT_TYPES = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}
FAR = 2**31 - 1
"""Exporters write an open end of a slice as this, or as a larger number."""


@converts("Constant")
def constant(site: Site, draft: Draft) -> Tensor:
    name = next(iter(site.operator.attributes), "value")
    if "string" in name:
        raise UnsupportedError("it holds strings, and armnb has only numbers")
    return draft.constant(site.attribute(name), CONSTANT_TYPES.get(name))


@converts("ConstantOfShape")
def constant_of_shape(site: Site, draft: Draft) -> Tensor:
    value = site.attribute("value", np.zeros(1, np.float32))
    return draft.add(*sized.fill(draft.known, site.operand(0), value.item(), value.dtype))


@converts("Range")
def count(site: Site, draft: Draft) -> Tensor:
    site.ignore("stash_type")
    return draft.add(*sized.count(draft.known, *map(draft.scalar, site.operands())))


@converts("EyeLike")
def eye(site: Site, draft: Draft) -> Tensor:
    x, kind = site.stored(0), site.attribute("dtype", None)
    diagonal = draft.binary("Add", draft.positions(x, 0), site.attribute("k", 0))
    return draft.cast(draft.compare("Equal", diagonal, draft.positions(x, 1)), as_dtype(kind) if kind else x.dtype)


@converts("Trilu")
def triangle(site: Site, draft: Draft) -> Tensor:
    x = site.operand(0)
    diagonal = draft.binary("Add", draft.positions(x, -2), draft.scalar(site.operand(1)) if site.has(1) else 0)
    side = "LessOrEqual" if site.attribute("upper", 1) else "GreaterOrEqual"
    return draft.select(draft.compare(side, diagonal, draft.positions(x, -1)), x, 0)


@converts("Shape")
def shape(site: Site, draft: Draft) -> Tensor:
    return draft.sizes(site.stored(0), site.attribute("start", 0), site.attribute("end", None))


@converts("Size")
def size(site: Site, draft: Draft) -> Tensor:
    return draft.add(layers.Reduce("Prod"), draft.sizes(site.stored(0)))


@converts("Reshape")
def reshape(site: Site, draft: Draft) -> Tensor:
    return draft.add(*sized.reshape(draft.known, site.stored(0), site.operand(1), not site.attribute("allowzero", 0)))


@converts("Flatten")
def flatten(site: Site, draft: Draft) -> Tensor:
    return draft.add(layers.Flatten(site.attribute("axis", 1)), site.stored(0))


@converts("Squeeze")
def squeeze(site: Site, draft: Draft) -> Tensor:
    return draft.add(layers.Squeeze(site.setting("axes", 1, [])), site.stored(0))


@converts("Unsqueeze")
def unsqueeze(site: Site, draft: Draft) -> Tensor:
    x, axes = site.stored(0), site.setting("axes", 1)
    for axis in sorted(checks.distinct_axes(axes, x.rank + len(axes))):
        x = draft.add(layers.ExpandDims(axis), x)
    return x


@converts("Transpose")
def transpose(site: Site, draft: Draft) -> Tensor:
    x = site.stored(0)
    return draft.transpose(x, site.attribute("perm", range(x.rank)[::-1]))


@converts("Concat")
def concat(site: Site, draft: Draft) -> Tensor:
    parts = [site.stored(position) for position in range(site.count)]
    is_uniform = all(part.same_encoding(parts[0]) for part in parts)
    return draft.add(layers.Concat(site.attribute("axis")), *(parts if is_uniform else site.operands()))


@converts("Split")
def split(site: Site, draft: Draft) -> Any:
    x, axis, parts = site.stored(0), site.attribute("axis", 0), len(site.operator.outputs)
    if site.has(1) or site.attribute("split", None):
        return draft.add(*sized.split(draft.known, x, site.tensor_setting("split", 1), axis))
    if not site.attribute("num_outputs", None):
        return draft.add(layers.Splitter(parts, axis), x)
    each = draft.binary("Div", draft.binary("Add", draft.size(x, axis), parts - 1), parts)  # the last may be smaller
    return draft.add(*sized.split(draft.known, x, draft.vector(*[each] * (parts - 1), -1), axis))


@converts("Slice")
def cut(site: Site, draft: Draft) -> Tensor:
    x, begin, end = site.stored(0), site.tensor_setting("starts", 1), site.tensor_setting("ends", 2)
    axes, steps = site.setting("axes", 3, list(range(begin.size))), site.setting("steps", 4, [1] * begin.size)
    if any(step < 0 for step in steps):
        begin = _not_before_the_axis(draft, x, begin, axes, steps)
    if begin.value is not None and end.value is not None:
        ends = [
            None if bound * step > 0 and abs(bound) >= FAR else bound
            for bound, step in zip(end.value.tolist(), steps, strict=True)
        ]
        return draft.add(StridedSlice(tuple(begin.value.tolist()), tuple(ends), steps, axes), x)
    layer = StridedSlice((0,) * len(axes), (0,) * len(axes), steps, axes)
    return draft.add(*sized.settle(draft.known, layer, [x], lambda: sized.opened(x, axes), begin=begin, end=end))


def _not_before_the_axis(draft: Draft, x: Tensor, begin: Tensor, axes: list[int], steps: list[int]) -> Tensor:
    """Going backwards from before an axis, ONNX starts at the first element, where Python would take nothing."""
    if begin.value is not None and all(first >= -1 for first, step in zip(begin.value, steps, strict=True) if step < 0):
        return begin
    sizes = draft.add(layers.Gather(), draft.sizes(x), draft.constant(axes, "int64"))
    return draft.binary("Maximum", draft.cast(begin, "int64"), draft.unary("Neg", sizes))


@converts("Expand")
def expand(site: Site, draft: Draft) -> Tensor:
    return draft.add(*sized.broadcast(draft.known, site.stored(0), site.operand(1)))


@converts("Tile")
def tile(site: Site, draft: Draft) -> Tensor:
    return draft.add(*sized.tile(draft.known, site.stored(0), site.operand(1)))


@converts("Pad")
def pad(site: Site, draft: Draft) -> Tensor:
    x, pads = site.operand(0), site.tensor_setting("pads", 1)
    value = site.setting("value", 2, 0)
    layer = layers.Pad((), np.asarray(value or 0).item(), site.attribute("mode", "constant"))
    axes = checks.distinct_axes(site.setting("axes", 3, range(x.rank)), x.rank)
    if pads.shape != (2 * len(axes),):
        raise FileError(f"it needs {2 * len(axes)} pads, not {pads}")
    # All the befores come first in the file, then all the afters. The appended zero is for the other axes.
    places = [
        [axes.index(axis) + side * len(axes) if axis in axes else -1 for side in (0, 1)] for axis in range(x.rank)
    ]
    widths = draft.add(layers.Gather(), draft.vector(draft.cast(pads, "int64"), 0), draft.constant(places, "int64"))
    if widths.value is None or (widths.value >= 0).all():
        return draft.add(*sized.pad(draft.known, layer, x, widths))
    begin, end = widths.value.clip(None, 0).T.tolist()
    crop = StridedSlice(tuple(-n for n in begin), tuple(n or None for n in end))
    grow = replace(layer, widths=widths.value.clip(0).tolist())
    # A crop may reach into constant padding. The other modes repeat only what the crop leaves.
    return draft.add(crop, draft.add(grow, x)) if layer.mode == "Constant" else draft.add(grow, draft.add(crop, x))


@converts("DepthToSpace", "SpaceToDepth")
def blocks(site: Site, draft: Draft) -> Tensor:
    layer = getattr(layers, site.code)(site.attribute("blocksize"), site.require("mode", "DCR", "CRD") == "CRD")
    return draft.on_image(layer, site.stored(0))
