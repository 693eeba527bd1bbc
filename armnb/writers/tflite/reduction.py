"""This module writes the TFLite operators that work along whole axes, normalize, or pick by value."""

import numpy as np
import tflite
from flatbuffers import flexbuffers

from armnb import layers
from armnb.formats import sized
from armnb.graph import Tensor, TensorInfo
from armnb.layers.reduction import SoftmaxLayer
from armnb.writers.composer import FLOAT, unnamed
from armnb.writers.rules import Results, Step
from armnb.writers.tflite.writer import TfliteWriter, writes

REDUCTIONS = {"Sum": "SUM", "Mean": "MEAN", "Max": "REDUCE_MAX", "Min": "REDUCE_MIN", "Prod": "REDUCE_PROD"}
INT32 = np.dtype("int32")


def _with_axis_last(y: Tensor, axis: int) -> TensorInfo:
    shape = list(y.shape)
    shape[axis], shape[-1] = shape[-1], shape[axis]
    return y if axis % y.rank == y.rank - 1 else y.reshaped(tuple(shape))


@writes(layers.Reduce)
def reduce(out: TfliteWriter, step: Step) -> Results:
    layer = step.layer
    if not (axes := layer.resolve_axes(step.x.rank)):
        return step.x
    return out.operator(REDUCTIONS[layer.operation], [step.x, out.indices(axes)], step.y, KeepDims=layer.keep_dims)


@writes(layers.ArgMinMax)
def arg_min_max(out: TfliteWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if x.dtype == "int64":
        out.note("LiteRT has this operation for int32 and not for int64, so its values must fit int32")
        x = out.cast(x, INT32)
    code, kind = f"ARG_{layer.function.upper()}", getattr(tflite.TensorType, layer.dtype.upper())
    return out.operator(code, [x, out.indices(layer.axis % x.rank)], step.y, OutputType=kind)


@writes(layers.TopK, waits_for=["k"])
def top_k(out: TfliteWriter, step: Step) -> Results:
    layer, like = step.layer, _with_axis_last(step.y, step.layer.axis)
    x = out.swapped(step.x if layer.largest else out.unary("Neg", step.x), layer.axis, -1)
    k = out.scalar(out.setting(step, "k", INT32))
    values, indices = (
        out.swapped(y, layer.axis, -1) for y in out.operator("TOPK_V2", [x, k], [like, unnamed(like, INT32)])
    )
    return [values if layer.largest else out.unary("Neg", values), out.cast(indices, layer.dtype)]


@writes(layers.CumSum)
def cumulative_sum(out: TfliteWriter, step: Step) -> Results:
    layer = step.layer
    operands = [step.x, out.indices(layer.axis % step.x.rank)]
    return out.operator("CUMSUM", operands, step.y, Exclusive=layer.exclusive, Reverse=layer.reverse)


@writes(SoftmaxLayer)
def softmax(out: TfliteWriter, step: Step) -> Results:
    layer, like = step.layer, _with_axis_last(step.y, step.layer.axis)
    x = out.swapped(step.x, layer.axis, -1)
    if isinstance(layer, layers.LogSoftmax):
        y = out.operator("LOG_SOFTMAX", [out.scaled(x, layer.beta)], like)
    elif layer.beta > 0:
        y = out.operator("SOFTMAX", [x], like, Beta=layer.beta)
    else:
        y = out.operator("SOFTMAX", [out.scaled(x, layer.beta)], like, Beta=1.0)
    return out.swapped(y, layer.axis, -1)


@writes(layers.Normalization)
def local_response(out: TfliteWriter, step: Step) -> Results:
    layer = step.layer
    if layer.channel != "Across" or layer.size % 2 == 0:
        return None
    options = {"Radius": layer.size // 2, "Alpha": layer.alpha, "Beta": layer.beta, "Bias": layer.k}
    return out.operator("LOCAL_RESPONSE_NORMALIZATION", step.inputs, step.y, **options)


@writes(layers.NonZero)
def non_zero(out: TfliteWriter, step: Step) -> Results:
    return out.operator("WHERE", [step.x if step.x.dtype == bool else out.compare("NotEqual", step.x, 0)], step.y)


@writes(layers.Unique)
def unique(out: TfliteWriter, step: Step) -> Results:
    if step.layer.sorted or step.x.rank != 1:
        return None
    like = [step.y, step.outputs[2]]
    distinct, which = out.operator("UNIQUE", step.inputs, like, IdxOutType=tflite.TensorType.INT64)
    return [distinct, None, which, None]


@writes(layers.NonMaxSuppression, waits_for=["most", "iou_threshold", "score_threshold", "soft_sigma"])
def suppression(out: TfliteWriter, step: Step) -> Results:
    """Write a NonMaxSuppression. TFLite's operator takes the boxes of one image, and the scores of one class."""
    layer, (boxes, scores) = step.layer, step.inputs
    if scores.shape[:2] != (1, 1) or layer.center_boxes:
        return None
    overlap = out.setting(step, "iou_threshold", FLOAT)
    overlap = overlap if layer.drops_equal else out.binary("Minimum", out.scaled(overlap, 1 + 2**-23, 2**-100), 1)
    has_least = layer.score_threshold is not None or "score_threshold" in step.waiting
    least = out.setting(step, "score_threshold", FLOAT) if has_least else out.constant(-np.inf, FLOAT)
    settings = map(
        out.scalar, (out.setting(step, "most", INT32), overlap, least, out.setting(step, "soft_sigma", FLOAT))
    )
    like = [TensorInfo((None,), INT32), TensorInfo((None,), FLOAT), TensorInfo((), INT32)]
    *found, count = out.operator(
        "NON_MAX_SUPPRESSION_V5", [out.reshape(boxes, -1, 4), out.reshape(scores, -1), *settings], like
    )

    def real_ones(x: Tensor) -> Tensor:
        return out.add(*sized.settle(out.values, layers.Slice((0,), (0,)), [x], lambda: x, size=out.reshape(count, 1)))

    kept, kept_scores = map(real_ones, found)
    return [out.padded(out.expanded(out.cast(kept, "int64"), 1), [(0, 0), (2, 0)]), kept_scores]


@writes(layers.DetectionPostProcess)
def detection(out: TfliteWriter, step: Step) -> Results:
    layer = step.layer
    names = "num_classes", "max_detections", "max_classes_per_detection", "detections_per_class", "use_regular_nms"
    options = {name: getattr(layer, name) for name in names}
    options |= {"nms_score_threshold": float(layer.score_threshold), "nms_iou_threshold": float(layer.iou_threshold)}
    options |= {f"{side}_scale": scale for side, scale in zip("yxhw", layer.scales, strict=True)}
    custom = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
    return out.operator("TFLite_Detection_PostProcess", step.inputs, step.outputs, custom=custom)
