"""Convolutions and pooling. Each gets a Transpose on either side, which the optimizer then removes."""

import math
from dataclasses import replace
from typing import Any

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Quantization, Tensor, TensorInfo, dtypes
from armnb.layers import DepthwiseConvolution2d, ExpandDims, Reinterpret, Squeeze, TransposeConvolution2d

AUTO_PAD = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower", "VALID": "valid"}


def _window(site: Site, x: Tensor, most: int = 3) -> dict[str, Any]:
    if not 1 <= (count := x.rank - 2) <= most:
        raise UnsupportedError(f"armnb slides this window along 1 to {most} axes, not over {x}")
    pads = site.attribute("pads", None) or [0] * 2 * count
    if len(pads) != 2 * count:
        raise FileError(f"it needs {2 * count} pads, not {pads}")
    padding = AUTO_PAD.get(site.require("auto_pad", "NOTSET", "", *AUTO_PAD))
    return {
        "stride": site.attribute("strides", None) or [1] * count,
        "dilation": site.attribute("dilations", None) or [1] * count,
        "padding": padding or tuple(zip(pads[:count], pads[count:], strict=True)),
    }


def convolve(
    site: Site, draft: Draft, x: Tensor, weights: Tensor, *bias: Tensor, like: TensorInfo | None = None
) -> Tensor:
    site.ignore("kernel_shape")
    window, groups = _window(site, x), site.attribute("group", 1)
    if x.rank == 4 and groups > 1 and weights.shape[1] == 1 and x.shape[1] in (groups, None):
        layer, order = DepthwiseConvolution2d(**window), (1, 2, 3, 0)
    else:
        layer = getattr(layers, f"Convolution{x.rank - 2}d")(**window, groups=groups)
        order = {3: (0, 2, 1), 4: (0, 2, 3, 1), 5: (2, 3, 4, 1, 0)}[x.rank]  # type: ignore[assignment]
    return draft.on_image(layer, x, draft.transpose(weights, order), *bias, like=like)


@converts("Conv")
def convolution(site: Site, draft: Draft) -> Tensor:
    return convolve(site, draft, *(site.operand(position) for position in range(3 if site.has(2) else 2)))


@converts("ConvTranspose")
def transpose_convolution(site: Site, draft: Draft) -> Tensor:
    site.ignore("kernel_shape")
    x, weights, groups = site.operand(0), site.operand(1), site.attribute("group", 1)
    window, count = _window(site, x, most=2), x.rank - 2
    window["output_padding"] = site.attribute("output_padding", None) or [0] * count
    if size := site.attribute("output_shape", [])[-count:]:
        window |= {"output_size": size, "padding": "same" if window["padding"] == "same" else "same_lower"}
    if count == 1:  # an image of one row
        for name, value in window.items():
            window[name] = value if isinstance(value, str) else [0 if "padding" in name else 1, *value]
        x, weights = draft.add(ExpandDims(2), x), draft.add(ExpandDims(2), weights)

    if groups == 1:
        weights = draft.transpose(weights, (1, 2, 3, 0))
    else:
        _, per_group, *kernel = weights.sizes
        weights = draft.transpose(draft.reshape(weights, groups, -1, per_group, *kernel), (0, 2, 3, 4, 1))
        weights = draft.reshape(weights, groups * per_group, *kernel, -1)
    y = draft.on_image(
        TransposeConvolution2d(**window, groups=groups), x, weights, *([site.operand(2)] if site.has(2) else [])
    )
    return draft.add(Squeeze(2), y) if count == 1 else y


def pooling_layer(site: Site, x: Tensor, algorithm: str) -> Any:
    window = _window(site, x)
    kind = getattr(layers, f"Pooling{x.rank - 2}d")
    if "Global" in site.code:
        return kind(algorithm)
    rounding = "Ceiling" if site.attribute("ceil_mode", 0) and not isinstance(window["padding"], str) else "Floor"
    method = "IgnoreValue" if site.attribute("count_include_pad", 0) else "Exclude"
    if (rounding, method) == ("Ceiling", "IgnoreValue") and max(window["dilation"]) > 1:
        # The standard's cases count a dilated window's overhang, and its runtimes and its other cases do not.
        raise UnsupportedError("its result is in dispute for ceil_mode with count_include_pad and dilations")
    return kind(algorithm, site.attribute("kernel_shape"), **window, rounding=rounding, padding_method=method)


@converts("AveragePool", "GlobalAveragePool")
def average_pool(site: Site, draft: Draft) -> Tensor:
    return draft.on_image(pooling_layer(site, site.stored(0), "Average"), site.operand(0))


@converts("MaxPool", "GlobalMaxPool")
def max_pool(site: Site, draft: Draft) -> Tensor:
    site.ignore("storage_order")  # of the indices, which armnb does not give
    x = site.stored(0)
    layer = pooling_layer(site, x, "Max")
    if x.quantization or dtypes.is_float(x.dtype):
        return draft.on_image(layer, x)
    return draft.plain(draft.on_image(layer, draft.add(Reinterpret(Quantization(1.0)), x)))


@converts("LpPool", "GlobalLpPool")
def lp_pool(site: Site, draft: Draft) -> Tensor:
    x, p = site.operand(0), site.attribute("p", 2)
    powers = draft.binary("Power", draft.unary("Abs", x), p)
    if site.code == "GlobalLpPool":
        sums = draft.add(layers.Reduce("Sum", tuple(range(2, x.rank)), keep_dims=True), powers, is_main=True)
    else:
        layer = pooling_layer(site, x, "Average")
        if layer.rounding == "Ceiling":
            raise UnsupportedError("armnb lacks its ceil_mode")
        means = draft.on_image(replace(layer, padding_method="IgnoreValue"), powers)
        sums = draft.binary("Mul", means, math.prod(layer.size))
    return draft.binary("Power", sums, 1 / p)
