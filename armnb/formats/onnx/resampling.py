"""Resize, Upsample and GridSample."""

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor
from armnb.layers import checks


@converts("Resize", "Upsample")
def resize(site: Site, draft: Draft) -> Tensor:
    is_old, method = site.code == "Upsample" or site.opset < 11, site.attribute("mode", "nearest")
    x = site.stored(0) if method == "nearest" else site.operand(0)
    if method != "nearest" and x.dtype.kind in "iu":  # the result is truncated, as ONNX Runtime does it
        return draft.cast(_resize(site, draft, draft.cast(x, "float32"), is_old, method), x.dtype)
    return _resize(site, draft, x, is_old, method)


def _resize(site: Site, draft: Draft, x: Tensor, is_old: bool, method: str) -> Tensor:
    axes = checks.distinct_axes(site.attribute("axes", range(x.rank)), x.rank)
    site.ignore("extrapolation_value")
    coordinates = site.attribute("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    if coordinates == "tf_crop_and_resize":
        raise UnsupportedError("armnb lacks its mode tf_crop_and_resize")

    has_sizes = site.has(3) and site.stored(3).shape != (0,)
    given = site.operand(3) if has_sizes else site.tensor_setting("scales", 1 if is_old else 2, "float32")
    if given.shape != (len(axes),):
        raise FileError(f"it needs a size or scale for each of {len(axes)} axes, not {given}")
    fields = {"sizes" if has_sizes else "scales": given}
    if (
        policy := site.require("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    ) != "stretch" and has_sizes:
        old = np.array([x.sizes[axis] for axis in axes])
        scale = (np.min if policy == "not_larger" else np.max)(site.value(3, "sizes") / old)
        fields = {
            "sizes": draft.constant(np.floor(scale * old + 0.5), "int64"),
            "scales": draft.constant([scale] * len(axes)),
        }

    # Batch and channels mostly stay as they are. They are left out only where that is certain.
    entries = draft.known.entries(next(iter(fields.values()))).tolist()
    kept = [
        position
        for position, (axis, entry) in enumerate(zip(axes, entries, strict=True))
        if axis > 1 or x.rank < 3 or entry is None or entry != (x.shape[axis] if has_sizes else 1)
    ]
    fields = {
        name: draft.add(layers.Gather(), tensor, draft.constant(kept, "int64")) for name, tensor in fields.items()
    }
    axes = tuple(axes[position] for position in kept)
    if is_image := x.rank > 2 and 1 not in axes:
        x, axes = draft.channels_last(x), tuple(max(axis - 1, 0) for axis in axes)
    layer = layers.Interpolate(
        axes,
        **{name: (1,) * len(axes) for name in fields},
        method={"bilinear": "Linear"}.get(method, method),  # type: ignore[arg-type]
        coordinates=coordinates,
        nearest_mode=site.attribute("nearest_mode", "ceil_if_shrinking" if is_old else "round_prefer_floor"),
        cubic_a=site.attribute("cubic_coeff_a", -0.75),
        exclude_outside=bool(site.attribute("exclude_outside", 0)),
        antialias=bool(site.attribute("antialias", 0)),
    )
    y = draft.add(*sized.settle(draft.known, layer, [x], lambda: sized.opened(x, axes), **fields), is_main=True)
    return draft.channels_first(y) if is_image else y


@converts("GridSample")
def grid_sample(site: Site, draft: Draft) -> Tensor:
    if (x := site.operand(0)).rank != 4:
        raise UnsupportedError(f"armnb samples only images, not {x}")
    method, border = site.attribute("mode", "linear").removeprefix("bi"), site.attribute("padding_mode", "zeros")
    return draft.on_image(
        layers.GridSample(method, border, bool(site.attribute("align_corners", 0))), x, site.operand(1)
    )
