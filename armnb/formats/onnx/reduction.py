"""Operators that work along whole axes."""

import math
from typing import Any

from armnb import layers
from armnb.formats import sized
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor, dtypes
from armnb.layers import ArgMinMax, Mean, Reduce

PLAIN = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
COMPOSED = ("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")


def _settings(site: Site) -> tuple[Any, bool]:
    keep_dims, empty_is_none = bool(site.attribute("keepdims", 1)), site.attribute("noop_with_empty_axes", 0)
    return site.setting("axes", 1, []) or (() if empty_is_none else None), keep_dims


@converts(*PLAIN)
def reduce(site: Site, draft: Draft) -> Tensor:
    x, operation = site.operand(0), site.code.removeprefix("Reduce")
    layer = Mean(*_settings(site), of_nothing=0) if operation == "Mean" else Reduce(operation, *_settings(site))  # type: ignore[arg-type]
    return draft.cast(draft.add(layer, draft.cast(x, "uint8") if x.dtype == bool else x, is_main=True), x.dtype)


@converts(*COMPOSED)
def reduce_function(site: Site, draft: Draft) -> Tensor:
    x = site.operand(0)
    needs_floats = site.code not in ("ReduceL1", "ReduceSumSquare") and not dtypes.is_float(x.dtype)
    return draft.cast(_reduce_function(site, draft, draft.cast(x, "float64") if needs_floats else x), x.dtype)


def _reduce_function(site: Site, draft: Draft, x: Tensor) -> Tensor:
    axes, keep_dims = _settings(site)
    total = Reduce("Sum", axes, keep_dims)
    if site.code == "ReduceL1":
        return draft.add(total, draft.unary("Abs", x))
    if site.code == "ReduceLogSum":
        return draft.unary("Log", draft.add(total, x))
    if site.code != "ReduceLogSumExp":
        squares = draft.add(total, draft.binary("Mul", x, x))
        return draft.unary("Sqrt", squares) if site.code == "ReduceL2" else squares
    largest = draft.add(Reduce("Max", axes, keep_dims=True), x)
    shift = draft.select(draft.compare("Less", draft.unary("Abs", largest), math.inf), largest, 0)
    logarithm = draft.unary("Log", draft.add(total, draft.unary("Exp", draft.binary("Sub", x, shift))))
    return draft.binary("Add", logarithm, shift if keep_dims else draft.add(total, shift))


@converts("ArgMax", "ArgMin")
def arg_min_max(site: Site, draft: Draft) -> Tensor:
    x, axis = site.operand(0), site.attribute("axis", 0)
    layer = ArgMinMax("Max" if site.code == "ArgMax" else "Min", axis)
    if site.attribute("select_last_index", 0):
        last = draft.binary("Sub", draft.scalar(draft.size(x, axis)), 1)
        found = draft.binary("Sub", last, draft.add(layer, draft.add(layers.ReverseV2(axis), x), is_main=True))
    else:
        found = draft.add(layer, x, is_main=True)
    return draft.add(layers.ExpandDims(axis), found) if site.attribute("keepdims", 1) else found


@converts("TopK")
def top_k(site: Site, draft: Draft) -> Any:
    site.ignore("sorted")
    layer = layers.TopK(0, site.attribute("axis", -1), bool(site.attribute("largest", 1)))
    return draft.add(*sized.top_k(draft.known, layer, site.operand(0), draft.scalar(site.tensor_setting("k", 1))))


@converts("CumSum")
def cumulative_sum(site: Site, draft: Draft) -> Tensor:
    exclusive, reverse = (bool(site.attribute(name, 0)) for name in ("exclusive", "reverse"))
    return draft.add(layers.CumSum(site.value(1, "axis").item(), exclusive, reverse), site.operand(0))


@converts("Softmax", "LogSoftmax", "Hardmax")
def softmax(site: Site, draft: Draft) -> Tensor:
    """Before opset 13 these work on `axis` and all later axes at once."""
    x = rows = site.operand(0)
    axis = site.attribute("axis", -1 if site.opset >= 13 else 1)
    if site.opset < 13 and axis not in (-1, x.rank - 1):
        rows, axis = draft.add(layers.Flatten(axis), x), -1
    if site.code == "Hardmax":
        best = draft.add(layers.ExpandDims(axis), draft.add(ArgMinMax("Max", axis), rows, is_main=True))
        y = draft.cast(draft.compare("Equal", best, draft.positions(rows, axis)), x.dtype)
    else:
        y = draft.add(getattr(layers, site.code)(axis=axis), rows, is_main=True)
    return y if rows is x else draft.reshape(y, draft.sizes(x))
