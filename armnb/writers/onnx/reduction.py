"""This module writes the ONNX operators that work along whole axes, normalize, or pick by value."""

from armnb import layers
from armnb.graph import Tensor
from armnb.layers.reduction import SoftmaxLayer
from armnb.writers.composer import unnamed
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step


@writes(layers.Reduce)
def reduce(out: OnnxWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if not (axes := layer.resolve_axes(x.rank)):
        return x
    if (layer.operation, axes, x.rank, x.dtype.name) == ("Mean", (2, 3), 4, "float32"):
        # Only in this form does ONNX Runtime keep its blocked layout, or keep computing in integers.
        y = out.operator("GlobalAveragePool", [x], x.reshaped((*x.shape[:2], 1, 1)))
        return y if layer.keep_dims else out.add(layers.Squeeze(axes), y)
    return out.operator(f"Reduce{layer.operation}", [x, out.integers(axes)], step.y, keepdims=int(layer.keep_dims))


@writes(layers.ArgMinMax)
def arg_min_max(out: OnnxWriter, step: Step) -> Results:
    x = out.cast(step.x, "int32") if step.x.dtype == bool else step.x
    y = out.operator(f"Arg{step.layer.function}", [x], unnamed(step.y, "int64"), axis=step.layer.axis, keepdims=0)
    return out.cast(y, step.y.dtype)


@writes(layers.TopK, waits_for=["k"])
def top_k(out: OnnxWriter, step: Step) -> Results:
    layer, like = step.layer, [step.y, unnamed(step.y, "int64")]
    operands = [step.x, out.reshape(out.setting(step, "k", "int64"), 1)]
    values, indices = out.operator("TopK", operands, like, axis=layer.axis, largest=int(layer.largest))
    return [values, out.cast(indices, layer.dtype)]


@writes(layers.CumSum)
def cumulative_sum(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    options = {"exclusive": int(layer.exclusive), "reverse": int(layer.reverse)}
    return out.operator("CumSum", [step.x, out.integers(layer.axis)], step.y, **options)


@writes(SoftmaxLayer)
def softmax(out: OnnxWriter, step: Step) -> Results:
    return out.operator(step.layer.type, [out.scaled(step.x, step.layer.beta)], step.y, axis=step.layer.axis)


def _gamma_and_beta(out: OnnxWriter, step: Step, sizes: Tensor) -> list[Tensor]:
    given = [out.cast(tensor, step.x.dtype) for tensor in step.inputs[1:]]
    return [*given, *(out.filled(sizes, value, step.x.dtype) for value in (1, 0)[len(given) :])]


@writes(layers.LayerNormalization)
def layer_normalization(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    if not layer.center:  # RMS normalization, in the only form that ONNX Runtime fuses
        axes = list(range(layer.axis % step.x.rank - step.x.rank, 0))
        squares = out.operator("Pow", [step.x, out.constant(2, step.x.dtype)], unnamed(step.x))
        like = step.x.reshaped((*step.x.shape[: axes[0]], *[1] * len(axes)))
        mean = out.operator("ReduceMean", [squares, out.integers(axes)], like)
        y = out.binary("Div", step.x, out.unary("Sqrt", out.binary("Add", mean, layer.epsilon)))
        for operation, parameter in zip(("Mul", "Add"), step.inputs[1:], strict=False):
            y = out.binary(operation, y, out.cast(parameter, y.dtype))
        return y
    operands = [step.x, *_gamma_and_beta(out, step, out.sizes(step.x, layer.axis % step.x.rank))]
    return out.operator("LayerNormalization", operands, step.y, axis=layer.axis, epsilon=layer.epsilon)


@writes(layers.InstanceNormalization)
def instance_normalization(out: OnnxWriter, step: Step) -> Results:
    parameters = _gamma_and_beta(out, step, out.size(step.x, -1))
    return out.on_image("InstanceNormalization", step, *parameters, epsilon=step.layer.epsilon)


@writes(layers.BatchNormalization)
def batch_normalization(out: OnnxWriter, step: Step) -> Results:
    if step.layer.axis % step.x.rank != 1:
        return None
    x, mean, variance, beta, gamma = (out.cast(tensor, step.x.dtype) for tensor in step.inputs)
    return out.operator("BatchNormalization", [x, gamma, beta, mean, variance], step.y, epsilon=step.layer.epsilon)


@writes(layers.Normalization)
def local_response(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    if layer.channel != "Across" or layer.size % 2 == 0 or min(layer.alpha, layer.beta) <= 0:
        return None
    return out.on_image("LRN", step, size=layer.size, alpha=layer.alpha * layer.size, beta=layer.beta, bias=layer.k)


@writes(layers.NonZero)
def non_zero(out: OnnxWriter, step: Step) -> Results:
    return out.transposed(out.operator("NonZero", step.inputs, step.y.reshaped(step.y.shape[::-1])), (1, 0))


@writes(layers.Unique)
def unique(out: OnnxWriter, step: Step) -> Results:
    x = step.x if step.x.dtype in ("float32", "float64", "int64") else out.cast(step.x, "int64")
    like = [unnamed(step.y, x.dtype), *step.outputs[1:]]
    axis = {"axis": step.layer.axis} if x.rank > 1 else {}
    distinct, *others = out.operator("Unique", [x], like, sorted=int(step.layer.sorted), **axis)
    return [out.cast(distinct, step.y.dtype), *others]


@writes(layers.NonMaxSuppression, waits_for=["most", "iou_threshold", "score_threshold"])
def suppression(out: OnnxWriter, step: Step) -> Results:
    layer, (boxes, scores) = step.layer, (out.cast(x, "float32") for x in step.inputs)
    if layer.soft_sigma:
        return None
    overlap = out.setting(step, "iou_threshold", "float32")
    if layer.drops_equal:
        overlap = out.scaled(overlap, 1 - 2**-24)  # the next float32 below
    has_least = layer.score_threshold is not None or "score_threshold" in step.waiting
    settings = [out.setting(step, "most", "int64"), overlap]
    settings += [out.setting(step, "score_threshold", "float32")] if has_least else []
    operands = [boxes, scores, *(out.reshape(setting, 1) for setting in settings)]
    rows = out.operator("NonMaxSuppression", operands, step.y, center_point_box=int(layer.center_boxes))
    return [rows, out.add(layers.GatherNd(), scores, rows)]
