"""This module converts the ONNX operators that work along whole axes."""

import math
from typing import Any

from armnb import layers
from armnb.formats import sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor, dtypes
from armnb.layers import ArgMinMax, Mean, Reduce

PLAIN = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
COMPOSED = ("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")


def _settings(op: OperatorContext) -> tuple[Any, bool]:
    keep_dims, empty_is_none = bool(op.attribute("keepdims", 1)), op.attribute("noop_with_empty_axes", 0)
    return op.setting("axes", 1, []) or (() if empty_is_none else None), keep_dims


@converts(*PLAIN)
def reduce(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, operation = op.operand(0), op.code.removeprefix("Reduce")
    layer = Mean(*_settings(op), of_nothing=0) if operation == "Mean" else Reduce(operation, *_settings(op))  # type: ignore[arg-type]
    return emit.cast(emit.add(layer, emit.cast(x, "uint8") if x.dtype == bool else x, is_main=True), x.dtype)


@converts(*COMPOSED)
def reduce_function(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.operand(0)
    needs_floats = op.code not in ("ReduceL1", "ReduceSumSquare") and not dtypes.is_float(x.dtype)
    return emit.cast(_reduce_function(op, emit, emit.cast(x, "float64") if needs_floats else x), x.dtype)


def _reduce_function(op: OperatorContext, emit: OnnxEmitter, x: Tensor) -> Tensor:
    axes, keep_dims = _settings(op)
    total = Reduce("Sum", axes, keep_dims)
    if op.code == "ReduceL1":
        return emit.add(total, emit.unary("Abs", x))
    if op.code == "ReduceLogSum":
        return emit.unary("Log", emit.add(total, x))
    if op.code != "ReduceLogSumExp":
        squares = emit.add(total, emit.binary("Mul", x, x))
        return emit.unary("Sqrt", squares) if op.code == "ReduceL2" else squares
    largest = emit.add(Reduce("Max", axes, keep_dims=True), x)
    shift = emit.select(emit.compare("Less", emit.unary("Abs", largest), math.inf), largest, 0)
    logarithm = emit.unary("Log", emit.add(total, emit.unary("Exp", emit.binary("Sub", x, shift))))
    return emit.binary("Add", logarithm, shift if keep_dims else emit.add(total, shift))


@converts("ArgMax", "ArgMin")
def arg_min_max(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, axis = op.operand(0), op.attribute("axis", 0)
    layer = ArgMinMax("Max" if op.code == "ArgMax" else "Min", axis)
    if op.attribute("select_last_index", 0):
        last = emit.binary("Sub", emit.scalar(emit.size(x, axis)), 1)
        found = emit.binary("Sub", last, emit.add(layer, emit.add(layers.ReverseV2(axis), x), is_main=True))
    else:
        found = emit.add(layer, x, is_main=True)
    return emit.add(layers.ExpandDims(axis), found) if op.attribute("keepdims", 1) else found


@converts("TopK")
def top_k(op: OperatorContext, emit: OnnxEmitter) -> Any:
    op.ignore("sorted")
    layer = layers.TopK(0, op.attribute("axis", -1), bool(op.attribute("largest", 1)))
    return emit.add(*sized.top_k(emit.values, layer, op.operand(0), emit.scalar(op.tensor_setting("k", 1))))


@converts("CumSum", "CumProd")
def cumulative(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    exclusive, reverse = (bool(op.attribute(name, 0)) for name in ("exclusive", "reverse"))
    return emit.add(getattr(layers, op.code)(op.value(1, "axis").item(), exclusive, reverse), op.operand(0))


@converts("Softmax", "LogSoftmax", "Hardmax")
def softmax(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    """Convert Softmax, LogSoftmax or Hardmax. Before opset 13 they work on `axis` and all later axes at once."""
    x = rows = op.operand(0)
    axis = op.attribute("axis", -1 if op.opset >= 13 else 1)
    if op.opset < 13 and axis not in (-1, x.rank - 1):
        rows, axis = emit.add(layers.Flatten(axis), x), -1
    if op.code == "Hardmax":
        best = emit.add(layers.ExpandDims(axis), emit.add(ArgMinMax("Max", axis), rows, is_main=True))
        y = emit.cast(emit.compare("Equal", best, emit.positions(rows, axis)), x.dtype)
    else:
        y = emit.add(getattr(layers, op.code)(axis=axis), rows, is_main=True)
    return y if rows is x else emit.reshape(y, emit.sizes(x))
