"""Operators that read or write at positions given as data."""

from armnb import layers
from armnb.formats import sized
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor, shapes


@converts("Gather", "GatherElements")
def gather(site: Site, draft: Draft) -> Tensor:
    return draft.add(getattr(layers, site.code)(site.attribute("axis", 0)), site.stored(0), site.operand(1))


@converts("GatherND")
def gather_nd(site: Site, draft: Draft) -> Tensor:
    return draft.add(layers.GatherNd(site.attribute("batch_dims", 0)), site.stored(0), site.operand(1))


@converts("Scatter", "ScatterElements", "ScatterND")
def scatter(site: Site, draft: Draft) -> Tensor:
    function = site.attribute("reduction", "none").replace("none", "Update")
    if site.code == "ScatterND":
        return draft.add(layers.ScatterNd(function), *site.operands())
    return draft.add(layers.ScatterElements(function, site.attribute("axis", 0)), *site.operands())


@converts("OneHot")
def one_hot(site: Site, draft: Draft) -> Tensor:
    indices, depth = draft.cast(site.operand(0), "int64"), draft.scalar(draft.cast(site.operand(1), "int64"))
    axis = shapes.resolve_axis(site.attribute("axis", -1), indices.rank + 1)
    indices = draft.select(draft.compare("Less", indices, 0), draft.binary("Add", indices, depth), indices)
    classes = draft.add(*sized.count(draft.known, draft.constant(0, "int64"), depth, draft.constant(1, "int64")))
    classes = draft.reshape(classes, 0, *[1] * (indices.rank - axis))
    off, on = (draft.add(layers.Gather(), site.operand(2), draft.constant(position)) for position in (0, 1))
    return draft.select(draft.compare("Equal", draft.add(layers.ExpandDims(axis), indices), classes), on, off)
