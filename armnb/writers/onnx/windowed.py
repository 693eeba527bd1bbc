"""This module writes ONNX's convolutions, pooling and resampling, which have their channels first."""

from dataclasses import replace
from typing import Any

from armnb import layers
from armnb.graph import Tensor, shapes
from armnb.layers import checks
from armnb.layers.convolution import SlidingLayer
from armnb.layers.pooling import PoolingLayer
from armnb.layers.window import Window
from armnb.writers.lowerings.windowed import Pairs, crops, explicit_padding, required_padding
from armnb.writers.onnx.layout import resamples_an_image, to_channels_first
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step

AUTO_PAD = {"same": "SAME_UPPER", "same_lower": "SAME_LOWER"}


def _pads(pairs: Pairs) -> list[int]:
    return [*(before for before, _ in pairs), *(after for _, after in pairs)]


def _window(window: Window, x: Tensor) -> dict[str, Any]:
    strides, dilations = (checks.extents("a step", each, x.rank - 2) for each in (window.stride, window.dilation))
    options = {"kernel_shape": window.kernel, "strides": strides, "dilations": dilations}
    if explicit_padding(window, x.shape) is None and max(dilations) == 1:
        return options | {"auto_pad": AUTO_PAD[str(window.padding)]}
    return options | {"pads": _pads(required_padding(window, x))}


@writes(SlidingLayer)
def convolution(out: OnnxWriter, step: Step) -> Results:
    layer, (x, weights, *bias) = step.layer, step.inputs
    if isinstance(layer, layers.DepthwiseConvolution2d):
        order, groups = (3, 0, 1, 2), x.shape[3] if isinstance(x.shape[3], int) else weights.shape[3]
    elif isinstance(layer, layers.Convolution3d):
        order, groups = (4, 3, 0, 1, 2), layer.groups  # type: ignore[assignment]
    else:
        order, groups = to_channels_first(x.rank), layer.groups  # type: ignore[assignment]
    options = _window(layer.window(weights.sizes), x)
    return out.on_image("Conv", step, out.transposed(weights, order), *bias, group=groups, **options)


@writes(layers.TransposeConvolution2d)
def transpose_convolution(out: OnnxWriter, step: Step) -> Results:
    layer, (x, weights, *bias) = step.layer, step.inputs
    (channels, *kernel, depth), groups = weights.sizes, layer.groups
    cut = crops(layer, x, tuple(kernel))
    # ONNX's output_padding must be less than the stride. For more, the kernel is padded with zeros.
    taps = [
        -(after // dilation) if -after >= stride else 0
        for (_, after), stride, dilation in zip(cut, layer.stride, layer.dilation, strict=True)
    ]
    weights = out.padded(weights, [(0, 0), *((0, count) for count in taps), (0, 0)])
    kernel = list(weights.sizes[1:3])
    cut = [
        (before, after + count * dilation)
        for (before, after), count, dilation in zip(cut, taps, layer.dilation, strict=True)
    ]
    if groups == 1:
        filters = out.transposed(weights, (3, 0, 1, 2))
    else:
        by_group = out.transposed(out.reshape(weights, groups, -1, *kernel, depth), (0, 4, 1, 2, 3))
        filters = out.reshape(by_group, -1, channels // groups, *kernel)
    options = {"kernel_shape": kernel, "strides": layer.stride, "dilations": layer.dilation, "group": groups}
    options["pads"] = _pads([(before, max(after, 0)) for before, after in cut])
    return out.on_image("ConvTranspose", step, filters, *bias, output_padding=[max(-a, 0) for _, a in cut], **options)


@writes(PoolingLayer)
def pooling(out: OnnxWriter, step: Step) -> Results:
    layer, x = step.layer, step.x
    if layer.algorithm == "L2":
        return None
    code = f"{layer.algorithm}Pool"
    window = layer.window(x.shape)
    padding = None if layer.size is None else explicit_padding(window, x.shape)
    is_whole = layer.size == x.shape[1:-1] and padding == [(0, 0)] * layer.dimensions and max(layer.dilation) == 1
    if layer.size is None or is_whole:
        return out.on_image(f"Global{code}", step)
    counts_padding, rounds_up = layer.padding_method == "IgnoreValue", layer.rounding == "Ceiling"
    if rounds_up and shapes.is_fixed(x.shape[1:-1]):
        # ONNX's shape rule also counts a last window that starts beyond the image, but its runtimes do not.
        sweeps = window.sweeps(x.shape)
        if any(s.count != -((s.span - s.size - s.before - s.after) // s.stride) + 1 for s in sweeps):
            return None
    has_empty_windows = any(max(pair) >= size for pair, size in zip(padding or (), layer.size, strict=False))
    if has_empty_windows or (code == "AveragePool" and max(layer.dilation) > 1) or (counts_padding and rounds_up):
        return None
    options = _window(window, x) | {"ceil_mode": int(rounds_up)}
    if code == "AveragePool":
        options["count_include_pad"] = int(counts_padding)
        del options["dilations"]
    return out.on_image(code, step, **options)


def _resize(out: OnnxWriter, step: Step, axes: tuple[int, ...], field: str, given: Tensor, **options: Any) -> Tensor:
    """Write a Resize whose `field`, "sizes" or "scales", has an entry for every axis, as ONNX Runtime runs fastest."""
    rank, is_image = step.x.rank, not {0, step.x.rank - 1} & set(axes)
    order = to_channels_first(rank) if is_image else range(rank)
    places = [axes.index(axis) if axis in axes else len(axes) + position for position, axis in enumerate(order)]
    before = out.channels_first(step.x) if is_image else step.x
    usual = out.sizes(before) if field == "sizes" else out.constant([1] * rank, "float32")
    entries = out.add(layers.Gather(), out.joined([given, usual], 0), out.integers(places))
    operands = [None, entries] if field == "scales" else [None, None, entries]
    if is_image:
        return out.on_image("Resize", step, *operands, **options)
    return out.operator("Resize", [step.x, *operands], step.y, **options)


@writes(layers.Resize, waits_for=["size"])
def resize(out: OnnxWriter, step: Step) -> Results:
    layer, old = step.layer, step.x.shape[1:3]
    coordinates = "align_corners" if layer.align_corners else "half_pixel" if layer.half_pixel_centers else "asymmetric"
    options = {"mode": "linear", "coordinate_transformation_mode": coordinates}
    if layer.method == "NearestNeighbor":
        if step.x.dtype not in ("float32", "int32") or (layer.align_corners and layer.half_pixel_centers):
            return None
        options |= {"mode": "nearest", "nearest_mode": "floor" if coordinates == "asymmetric" else "round_prefer_ceil"}
    if not step.waiting and all(isinstance(n, int) and size % n == 0 for size, n in zip(layer.size, old, strict=True)):
        # unlike sizes, scales do not need the batch size
        scales = [size / n for size, n in zip(layer.size, old, strict=True)]
        return _resize(out, step, (1, 2), "scales", out.constant(scales, "float32"), **options)
    return _resize(out, step, (1, 2), "sizes", out.setting(step, "size", "int64"), **options)


@writes(layers.Interpolate, waits_for=["sizes", "scales"])
def interpolate(out: OnnxWriter, step: Step) -> Results:
    layer, rank = step.layer, step.x.rank
    axes, nearest_mode = checks.distinct_axes(layer.axes, rank), layer.nearest_mode
    if nearest_mode == "ceil_if_shrinking" and layer.scales and not step.waiting and min(layer.scales) >= 1:
        nearest_mode = "floor"
    # Except for nearest neighbour, ONNX Runtime resamples only the spatial axes of an image or a volume.
    is_known_form = (resamples_an_image(step) and rank in (4, 5)) or rank == 2 or set(axes) <= {rank - 2, rank - 1}
    if (
        not axes
        or (layer.sizes and layer.scales)
        or layer.coordinates == "tf_half_pixel_for_nn"
        or (
            layer.method == "Nearest"
            and (nearest_mode == "ceil_if_shrinking" or step.x.dtype not in ("float32", "int32"))
        )
        or (layer.method != "Nearest" and not (is_known_form and rank in (2, 3, 4, 5) and step.x.dtype == "float32"))
        or (layer.method == "Cubic" and rank not in (2, 4))
    ):
        return None
    options = {"mode": layer.method.lower(), "coordinate_transformation_mode": layer.coordinates}
    if layer.method == "Nearest":
        options["nearest_mode"] = nearest_mode
    else:
        options |= {"exclude_outside": int(layer.exclude_outside), "antialias": int(layer.antialias)}
        options |= {"cubic_coeff_a": layer.cubic_a} if layer.method == "Cubic" else {}
    field, dtype = ("sizes", "int64") if layer.sizes else ("scales", "float32")
    return _resize(out, step, axes, field, out.setting(step, field, dtype), **options)


@writes(layers.GridSample)
def grid_sample(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    options = {"mode": layer.method.lower(), "padding_mode": layer.border.lower()}
    return out.on_image("GridSample", step, step.inputs[1], align_corners=int(layer.align_corners), **options)


@writes(layers.RoiAlign)
def roi_align(out: OnnxWriter, step: Step) -> Results:
    layer, (_, regions, images) = step.layer, step.inputs
    options = {
        "output_height": layer.size[0],
        "output_width": layer.size[1],
        "spatial_scale": layer.scale,
        "sampling_ratio": layer.samples,
        "mode": "max" if layer.pooling == "Max" else "avg",
        "coordinate_transformation_mode": "half_pixel" if layer.half_pixel else "output_half_pixel",
    }
    return out.on_image("RoiAlign", step, regions, out.cast(images, "int64"), **options)


@writes(layers.DeformableConvolution2d)
def deformable_convolution(out: OnnxWriter, step: Step) -> Results:
    layer, (weights, offsets, *mask) = step.layer, map(out.channels_first, step.inputs[1:])
    window = layer.window(weights.sizes[2:])
    options = _window(replace(window, padding=tuple(required_padding(window, step.x))), step.x)
    others = [weights, offsets, *([None, *mask] if mask else [])]
    return out.on_image("DeformConv", step, *others, group=layer.groups, offset_group=layer.offset_groups, **options)


@writes(layers.Col2Im, waits_for=["size"])
def col2im(out: OnnxWriter, step: Step) -> Results:
    layer = step.layer
    if step.x.dtype != "float32":
        return None
    pads = _pads(required_padding(layer.window, step.y))
    operands = out.setting(step, "size", "int64"), out.integers(layer.block)
    return out.on_image("Col2Im", step, *operands, strides=layer.stride, dilations=layer.dilation, pads=pads)
