"""This module converts ONNX's Resize, Upsample and GridSample."""

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor
from armnb.layers import checks


@converts("Resize", "Upsample")
def resize(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    is_old, method = op.code == "Upsample" or op.opset < 11, op.attribute("mode", "nearest")
    x = op.stored(0) if method == "nearest" else op.operand(0)
    if method != "nearest" and x.dtype.kind in "iu":  # truncate the result, as ONNX Runtime does
        return emit.cast(_resize(op, emit, emit.cast(x, "float32"), is_old, method), x.dtype)
    return _resize(op, emit, x, is_old, method)


def _resize(op: OperatorContext, emit: OnnxEmitter, x: Tensor, is_old: bool, method: str) -> Tensor:
    axes = checks.distinct_axes(op.attribute("axes", range(x.rank)), x.rank)
    op.ignore("extrapolation_value")
    coordinates = op.attribute("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    if coordinates == "tf_crop_and_resize":
        raise UnsupportedError("armnb lacks its mode tf_crop_and_resize")

    has_sizes = op.has(3) and op.stored(3).shape != (0,)
    given = op.operand(3) if has_sizes else op.tensor_setting("scales", 1 if is_old else 2, "float32")
    if given.shape != (len(axes),):
        raise FileError(f"it needs a size or scale for each of {len(axes)} axes, not {given}")
    fields = {"sizes" if has_sizes else "scales": given}
    if (
        policy := op.require("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    ) != "stretch" and has_sizes:
        old = np.array([x.sizes[axis] for axis in axes])
        scale = (np.min if policy == "not_larger" else np.max)(op.value(3, "sizes") / old)
        fields = {
            "sizes": emit.constant(np.floor(scale * old + 0.5), "int64"),
            "scales": emit.constant([scale] * len(axes)),
        }

    # The batch and channel axes are rarely resized. Leave them out of the layer when they are certain not to change.
    entries = emit.values.entries(next(iter(fields.values()))).tolist()
    kept = [
        position
        for position, (axis, entry) in enumerate(zip(axes, entries, strict=True))
        if axis > 1 or x.rank < 3 or entry is None or entry != (x.shape[axis] if has_sizes else 1)
    ]
    fields = {name: emit.add(layers.Gather(), tensor, emit.constant(kept, "int64")) for name, tensor in fields.items()}
    axes = tuple(axes[position] for position in kept)
    if is_image := x.rank > 2 and 1 not in axes:
        x, axes = emit.channels_last(x), tuple(max(axis - 1, 0) for axis in axes)
    layer = layers.Interpolate(
        axes,
        **{name: (1,) * len(axes) for name in fields},
        method={"bilinear": "Linear"}.get(method, method),  # type: ignore[arg-type]
        coordinates=coordinates,
        nearest_mode=op.attribute("nearest_mode", "ceil_if_shrinking" if is_old else "round_prefer_floor"),
        cubic_a=op.attribute("cubic_coeff_a", -0.75),
        exclude_outside=bool(op.attribute("exclude_outside", 0)),
        antialias=bool(op.attribute("antialias", 0)),
    )
    y = emit.add(*sized.settle(emit.values, layer, [x], lambda: sized.opened(x, axes), **fields), is_main=True)
    return emit.channels_first(y) if is_image else y


@converts("GridSample")
def grid_sample(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    if (x := op.operand(0)).rank not in (4, 5):
        raise UnsupportedError(f"armnb samples only images and volumes, not {x}")
    method, border = op.attribute("mode", "linear").removeprefix("bi"), op.attribute("padding_mode", "zeros")
    return emit.on_image(layers.GridSample(method, border, bool(op.attribute("align_corners", 0))), x, op.operand(1))
