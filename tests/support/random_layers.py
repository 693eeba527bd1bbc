"""Seeded random networks, one generator for each family of native kernels."""

import inspect
import zlib
from dataclasses import dataclass
from typing import get_args

import numpy as np

import armnb
from armnb import layers
from armnb.graph.dtypes import as_dtype
from armnb.layers.elementwise import BinaryOperation, ComparisonOperation, UnaryOperation
from support.draw import CHANNELS, Draw

GENERATORS = {}


@dataclass
class Case:
    net: armnb.Network
    inputs: list
    expected: dict
    threads: int


def random_cases(family, dtype, count):
    cases = []
    for seed in range(count):
        draw = Draw([zlib.crc32(f"{family} {dtype}".encode()), seed], dtype)
        GENERATORS[family](draw, seed)
        expected = dict(armnb.compile(draw.net, "CpuRef").run(draw.inputs))
        cases.append(Case(draw.net, draw.inputs, expected, draw.integer(1, 4)))
    return cases


def generator(function):
    GENERATORS[function.__name__] = function
    return function


def _span(kernel, dilation):
    return [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]


@generator
def convolution(draw, seed):
    kernel, groups = draw.pair(1, 5), draw.choice([1, 1, 1, 2, 3])
    dilation = draw.pair(1, draw.choice([1, 3]))
    layer = layers.Convolution2d(draw.pair(1, 3), draw.padding(), dilation, groups)
    channels = draw.choice(CHANNELS[:12])
    x = draw.image(_span(kernel, dilation), channels * groups)
    draw.with_residual(draw.weighted(layer, x, (draw.choice([*CHANNELS, 150]) * groups, *kernel, channels)))


@generator
def winograd(draw, seed):
    sizes = [draw.pair(1, 30), draw.pair(4, 8), (draw.choice([2, 6]), draw.integer(20, 60))][seed % 3]
    x = draw.input((draw.integer(1, 2), *(size + 2 for size in sizes), draw.choice([16, 17, 24, 40, 67])))
    if not draw.quantized and seed % 4 == 3:
        draw.inputs[0].flat[draw.rng.integers(0, x.size, 3)] = np.nan, np.inf, -np.inf
    y = draw.weighted(
        layers.Convolution2d(padding=draw.padding()), x, (draw.choice([9, 16, 33, 67, 130]), 3, 3, x.shape[3])
    )
    draw.with_residual(y)


@generator
def sixteen_bit_sums(draw, seed):
    x = draw.given(draw.values((2, 5, 4, 6), "int16"), (draw.rng.uniform(1e-4, 2e-4), draw.integer(-9, 9)))
    layer, shape = [
        (layers.Convolution2d(padding="same"), (7, 3, 3, 6)),
        (layers.DepthwiseConvolution2d(), (1, 2, 2, 6)),
    ][seed % 2]
    weights = draw.net.constant(draw.values(shape, "int8"), quantization=(0.01, draw.integer(-3, 3)))
    bias = draw.net.constant(draw.rng.integers(-(2**25), 2**25, shape[layer.output_axis]))
    draw.net.output(draw.net.add(layer, x, weights, bias, quantization=(draw.rng.uniform(0.002, 0.004), 5)))


@generator
def pointwise(draw, seed):
    x = draw.image((1, 1), draw.choice(CHANNELS))
    layer = layers.Convolution2d(draw.choice([1, 1, 1, 2]), draw.choice(["same", "same", draw.padding()]))
    draw.with_residual(draw.weighted(layer, x, (draw.choice(CHANNELS), 1, 1, x.shape[3])))


@generator
def fully_connected(draw, seed):
    layer, depth, channels = layers.FullyConnected(draw.chance(), draw.chance()), *draw.pair(1, 150)
    x = draw.input((*draw.choice([(), (1,), (1,), (draw.integer(2, 14),), draw.pair(1, 4)]), depth))
    draw.with_residual(draw.weighted(layer, x, (channels, depth) if layer.transpose_weights else (depth, channels)))


@generator
def depthwise(draw, seed):
    width, stride = [(3, 1), (3, 2), (5, 1), (5, 2), draw.pair(1, 4), (draw.integer(1, 7), 1)][seed % 6]
    kernel, dilation = (draw.integer(1, 5), width), draw.pair(1, draw.choice([1, 1, 3]))
    layer = layers.DepthwiseConvolution2d((draw.integer(1, 3), stride), draw.padding(), dilation)
    x = draw.image(_span(kernel, dilation), draw.choice(CHANNELS))
    draw.clamped(draw.weighted(layer, x, (1, *kernel, x.shape[3] * draw.choice([1, 1, 1, 2, 3]))))


@generator
def pooling(draw, seed):
    size = draw.pair(1, 4)
    layer = layers.Pooling2d(
        ["Max", "Average", "L2"][seed % 3],
        size if draw.chance(0.85) else None,
        draw.pair(1, 3),
        draw.padding(),
        draw.choice(["Floor", "Ceiling"]),
        draw.choice(["Exclude", "IgnoreValue"]),
    )
    draw.finish(layer, draw.image(size, draw.choice(CHANNELS)))


@generator
def reduction(draw, seed):
    x = draw.input(draw.shape(1))
    axes = tuple(draw.rng.permutation(x.rank)[: draw.integer(1, x.rank)])
    operation = ["Mean", "Max", "Sum", "Min", "Prod"][seed % (3 if draw.quantized else 5)]
    if operation == "Prod":
        draw.inputs[0] = 1 + draw.inputs[0] / 64
    draw.net.output(draw.net.add(layers.Reduce(operation, axes, draw.chance()), x, quantization=draw.quantization(0.1)))


@generator
def binary(draw, seed):
    layer, shape = BINARY[seed % len(BINARY)], draw.shape()
    operands = [draw.input(draw.broadcasting(shape)) for _ in range(2)]
    if layer.variant == "Power" and draw.quantized:
        layer = layers.Prelu()  # numpy and the C library round a power differently, which can move it a step
    if isinstance(layer, layers.Comparison):
        draw.inputs[:] = [array // (1 + 63 * draw.quantized) for array in draw.inputs]
        draw.net.output(draw.net.add(layer, *operands))
    elif isinstance(layer, layers.Select):
        draw.finish(layer, draw.given(np.asarray(draw.rng.random(draw.broadcasting(shape)) < 0.5)), *operands)
    else:
        draw.finish(layer, *operands, scale=0.06)


@generator
def larger_or_smaller_of_one_quantization(draw, seed):
    x = draw.input((draw.integer(1, 300),))
    y = draw.given(draw.values(x.shape), x.quantization)
    layer = layers.ElementwiseBinary(["Maximum", "Minimum"][seed % 2])
    draw.clamped(draw.net.add(layer, x, y, quantization=x.quantization))


@generator
def integers(draw, seed):
    layer, shape = INTEGER[seed % len(INTEGER)], draw.shape()
    dtype = (
        "bool" if "Logical" in layer.variant else draw.choice(["int8", "uint8", "int16", "uint16", "int32", "int64"])
    )

    def operand(dtype, last=False):
        values = np.asarray(draw.rng.integers(-(2**63), 2**63, draw.broadcasting(shape)) >> draw.choice([0, 40, 61]))
        values = (values > 0 if dtype == "bool" else values).astype(dtype)
        if last and layer.variant.endswith(("Div", "Mod", "Power")):
            values = np.asarray(values & 7 if layer.variant == "Power" else values | 1)
        return draw.given(np.asarray(values))

    count = len(inspect.signature(layer.infer).parameters)
    draw.net.output(draw.net.add(layer, *(operand("bool" if count - i == 3 else dtype, i == 1) for i in range(count))))


BINARY = [*map(layers.ElementwiseBinary, get_args(BinaryOperation)), layers.Prelu(), layers.Select()]
BINARY += map(layers.Comparison, get_args(ComparisonOperation))
INTEGER = [layer for layer in BINARY if layer != layers.Prelu()]
INTEGER += [
    *map(layers.ElementwiseUnary, ["Abs", "Neg", "Sign", "LogicalNot"]),
    layers.Cast("int16"),
    layers.Cast("bool"),
]
INTEGER += [*map(layers.LogicalBinary, ["LogicalAnd", "LogicalOr"]), layers.Cast("float32")]
UNARY = [
    *(layers.ElementwiseUnary(name) for name in get_args(UnaryOperation) if name != "LogicalNot"),
    *map(layers.Activation, ["Sigmoid", "ReLu", "Square", "HardSwish", "SoftReLu", "HardSigmoid", "Swish"]),
    layers.Floor(),
    *(layers.Activation(function, 1.5, -0.75) for function in ["TanH", "Linear", "BoundedReLu", "LeakyReLu", "Elu"]),
]


@generator
def unary(draw, seed):
    x = draw.input(draw.shape(2))
    if not draw.quantized:
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-5, -1e-5, 88.5, 100, -87, -200][: x.size]
        draw.inputs[0].flat[: len(special)] = special
    draw.net.output(draw.net.add(UNARY[seed % len(UNARY)], x, quantization=draw.quantization()))


@generator
def gelu(draw, seed):
    x = draw.input(draw.shape())
    if seed % 4 < 2:
        draw.finish(layers.Activation(["Gelu", "GeluTanh"][seed % 2]), x)
    else:
        exponent = draw.net.constant(
            float(seed % 4), dtype=draw.dtype, quantization=(draw.quantized and (0.5, 0)) or None
        )
        draw.finish(layers.ElementwiseBinary("Power"), x, exponent, scale=0.5)


@generator
def sixteen_bits(draw, seed):
    """Every kind of float32, the subnormal and the special ones too, to a 16-bit type; and every 16 bits back."""
    dtype, shape = ["float16", "bfloat16", "int16", "uint16"][seed % 4], draw.shape(2)
    quantization = (draw.rng.uniform(0.001, 1), draw.integer(0, 99)) if "int" in dtype else None
    bits = draw.rng.integers(0, 2**32, shape, np.uint32)
    bits = bits if seed % 8 < 4 else bits & 0x8FFFF000 | 0x30000000 + (seed % 3 << 27)  # in range, and many ties
    narrow = layers.Quantize(dtype) if quantization else layers.Cast(dtype)
    draw.net.output(draw.net.add(narrow, draw.given(bits.view(np.float32)), quantization=quantization))
    stored = draw.rng.integers(0, 2**16, shape, np.uint16).view(as_dtype(dtype))
    draw.net.output(draw.net.add(layers.Dequantize(), draw.given(stored, quantization)))


@generator
def normalization(draw, seed):
    x = draw.input(draw.shape(3))
    axis = draw.integer(0, x.rank - 1)

    def parameters(count, shape):
        return [draw.net.constant(draw.rng.uniform(0.5, 1.5, shape)) for _ in range(count)]

    layer, operands = [
        (layers.LayerNormalization(axis, 0.01, draw.chance()), parameters(draw.integer(0, 2), x.shape[axis:])),
        (layers.BatchNormalization(axis=axis), parameters(4, x.shape[axis])),
        (layers.InstanceNormalization(0.01), parameters(draw.integer(0, 2), x.shape[-1])),
        (layers.L2Normalization(axis=axis), []),
    ][seed % 4]
    draw.finish(layer, x, *operands)


@generator
def matmul(draw, seed):
    layer, batch = layers.BatchMatMul(draw.chance(0.2), draw.chance()), draw.choice([(), (3,), (2, 3)])
    rows, depth, columns = draw.choice([1, draw.integer(2, 15)]), draw.integer(1, 40), draw.choice(CHANNELS)

    def operand(*matrix):
        shape = (*draw.broadcasting(batch), *matrix)
        order = draw.rng.permutation(len(shape)) if draw.chance() else None
        x = draw.input(shape if order is None else [shape[axis] for axis in np.argsort(order)])
        return x if order is None else draw.net.add(layers.Transpose(order), x)

    x, y = (
        operand(*(rows, depth)[:: -1 if layer.transpose_x else 1]),
        operand(*(depth, columns)[:: -1 if layer.transpose_y else 1]),
    )
    result = draw.net.add(layer, x, y, quantization=draw.quantization(0.3))
    draw.clamped(draw.net.add(layers.Transpose(draw.rng.permutation(result.rank)), result) if draw.chance() else result)


@generator
def transpose_convolution(draw, seed):
    kernel, groups, channels = draw.pair(1, 5), draw.choice([1, 1, 2]), draw.choice(CHANNELS[:8])
    padding = draw.choice(["same", "valid", (draw.pair(0, 1), draw.pair(0, 1))])
    layer = layers.TransposeConvolution2d(draw.pair(1, 3), padding, draw.pair(1, 2), groups, draw.pair(0, 2))
    x = draw.input((draw.integer(1, 2), *draw.pair(3, 7), channels * groups))
    draw.clamped(draw.weighted(layer, x, (draw.choice(CHANNELS[:10]) * groups, *kernel, channels)))


@generator
def recurrent(draw, seed):
    options = {"time_major": draw.chance(), "reverse": draw.chance()}
    lstm = layers.UnidirectionalSequenceLstm(**options, cifg=draw.chance(0.3), cell_clip=draw.choice([0, 0.8]))
    layer, units = [lstm, layers.Gru(**options, reset_after=draw.chance())][seed % 2], draw.choice(CHANNELS)
    steps, batch, rows = draw.integer(1, 2 if draw.quantized else 6), draw.choice([1, 1, 3, 14]), layer.gates * units
    x = draw.input((*(steps, batch)[:: 1 if layer.time_major else -1], draw.integer(1, 9)))
    states = [draw.input((batch, units)) for _ in layer.states]
    shapes = [(rows, x.shape[2]), (rows, units), *[(rows,)] * (1 + seed % 2)]
    weights = [draw.net.constant(draw.rng.uniform(-1, 1, shape) / shape[-1]) for shape in shapes]
    for output in draw.net.add(layer, x, *states, *weights):
        draw.net.output(output)


@generator
def fixed_point_lstm(draw, seed):
    options = {"time_major": draw.chance(), "reverse": draw.chance(), "cifg": draw.chance(0.3)}
    layer = layers.UnidirectionalSequenceLstm(**options, cell_clip=draw.choice([0, 0.8]), fixed_point=True)
    steps, batch, units, depth = draw.integer(1, 5), draw.choice([1, 3]), draw.choice(CHANNELS), draw.integer(1, 9)
    x = draw.input((*(steps, batch)[:: 1 if layer.time_major else -1], depth), "int8")
    hidden = draw.given(draw.values((batch, units), "int8"), (1 / 128, draw.integer(-5, 5)))
    cell = draw.given(draw.values((batch, units), "int16"), (2.0 ** draw.integer(-15, -9), 0))
    shapes = [(layer.gates * units, columns) for columns in (depth, units)]
    weights = [draw.net.constant(draw.values(shape, "int8"), quantization=(0.01, 0)) for shape in shapes]
    bias = draw.net.constant(draw.rng.uniform(-1, 1, layer.gates * units))
    for output in draw.net.add(layer, x, hidden, cell, *weights, bias):
        draw.net.output(output)


@generator
def conversion(draw, seed):
    x = draw.input(draw.shape())
    if not draw.quantized:
        draw.inputs[0].flat[:5] = [np.nan, np.inf, -np.inf, 3e30, -3e30][: x.size]
    target = draw.choice(["int8", "uint8"])
    draw.net.output(draw.net.add(layers.Quantize(target), x, quantization=draw.quantization(dtype=target)))
    draw.net.output(draw.net.add(layers.Dequantize(), x))


@generator
def softmax(draw, seed):
    x, beta = draw.input(draw.shape(1)), draw.choice([1.0, 0.3, 25.0, -1.0])
    layer = [layers.Softmax, layers.LogSoftmax][seed % 2](beta, draw.choice([-1, draw.integer(0, x.rank - 1)]))
    draw.net.output(draw.net.add(layer, x))


@generator
def arg_min_max(draw, seed):
    x = draw.input(draw.shape(1))
    draw.inputs[0] //= draw.choice([1, 4])  # ties
    if not draw.quantized:
        draw.inputs[0].flat[draw.integer(0, x.size - 1)] = np.nan
    draw.net.output(
        draw.net.add(
            layers.ArgMinMax(["Max", "Min"][seed % 2], draw.choice([-1, 0]), draw.choice(["int32", "int64"])), x
        )
    )


@generator
def resize(draw, seed):
    mode = draw.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    layer = layers.Resize(draw.pair(1, 24), ["Bilinear", "NearestNeighbor"][seed % 2], **mode)
    x = draw.image((1, 1), draw.choice(CHANNELS))
    draw.net.output(draw.net.add(layer, x, quantization=None if seed % 2 else draw.quantization()))


@generator
def movement(draw, seed):
    x = draw.input(draw.shape(1))
    axis = draw.integer(-x.rank, x.rank - 1)
    size = x.shape[axis]

    def resized(new):
        return tuple(new if i == axis % x.rank else dim for i, dim in enumerate(x.shape))

    def bounds():
        return tuple(draw.choice([None, None, draw.integer(-dim - 1, dim + 1)]) for dim in x.shape)

    match seed % 10:
        case 0:
            draw.moved(layers.Transpose(draw.rng.permutation(x.rank)), x)
        case 1:
            draw.moved(layers.Concat(axis), x, *(draw.input(resized(draw.integer(1, 9))) for _ in range(seed % 4)))
        case 2:
            draw.moved(layers.Splitter(draw.choice([size, (draw.integer(0, size), -1)]), axis), x)
        case 3:
            draw.moved(layers.StridedSlice(bounds(), bounds(), [draw.choice([1, 1, 2, -1, -3]) for _ in x.shape]), x)
        case 4:
            mode = draw.choice(["Constant", "Reflect", "Symmetric", "Edge", "Wrap"])
            widths = [draw.pair(0, 2 if mode == "Constant" else min(2, dim - (mode == "Reflect"))) for dim in x.shape]
            draw.moved(layers.Pad(widths, 1.25, mode), x)
        case 5:
            draw.moved(layers.Reshape((size, -1)), x)
        case 6:
            draw.moved(layers.Tile([draw.integer(1, 3) for _ in x.shape[:3]] + [1] * (x.rank - 3)), x)
        case 7:
            draw.moved(layers.BroadcastTo(x.shape), draw.input(draw.broadcasting(x.shape)))
        case 8:
            draw.moved(layers.Stack(axis), x, draw.input(x.shape))
        case 9:  # large enough for several tiles
            draw.moved(layers.Transpose((2, 0, 1)), draw.input((draw.integer(1, 3), *draw.pair(1, 150))))


@generator
def gather(draw, seed):
    x, index_type = draw.input(draw.shape(1)), draw.choice([np.int32, np.int64])
    leading, axis = draw.choice([(), (5,), (2, 3)]), draw.integer(0, x.rank - 1)
    if seed % 2:
        layer, sizes, shape = layers.Gather(axis), x.shape[axis], leading
    else:
        layer, sizes, shape = layers.GatherNd(), np.array(x.shape[: axis + 1]), (*leading, axis + 1)
    draw.net.output(draw.net.add(layer, x, draw.given(draw.rng.integers(-sizes, sizes, shape).astype(index_type))))


@generator
def elements(draw, seed):
    x, index_type = draw.input(draw.shape(1)), draw.choice([np.int32, np.int64])
    axis, function = draw.integer(0, x.rank - 1), draw.choice(["Update", "Update" if draw.quantized else "Add"])
    if seed % 3 == 2:
        sizes, leading = np.array(x.shape[: axis + 1]), draw.choice([(), (5,), (2, 3)])
        indices = draw.rng.integers(-sizes, sizes, (*leading, axis + 1))
        layer, updated = layers.ScatterNd(function), (*leading, *x.shape[axis + 1 :])
    else:
        updated = [draw.integer(1, size + 2 * (i == axis)) for i, size in enumerate(x.shape)]
        indices = draw.rng.integers(-x.shape[axis], x.shape[axis], updated)
        layer = layers.ScatterElements(function, axis) if seed % 3 else layers.GatherElements(axis)
    operands = [x, draw.given(indices.astype(index_type))]
    if seed % 3:
        operands.append(draw.given(draw.values(updated), x.quantization))
    draw.net.output(draw.net.add(layer, *operands))


@generator
def sequences(draw, seed):
    x = draw.given(draw.values(draw.shape(1)).astype(draw.choice(["int32", "int64"]) if draw.quantized else "float32"))
    if seed % 3 == 0:
        layer = layers.CumSum(draw.integer(-x.rank, x.rank - 1), draw.chance(), draw.chance())
    elif seed % 3 == 1:
        layer = layers.NonZero()
        draw.inputs[0] *= draw.rng.random(x.shape) < draw.choice([0, 0.3, 1])
    else:
        layer = layers.Random(draw.shape(), draw.choice(["Uniform", "Normal"]), seed)
        x = draw.given(draw.values(draw.integer(1, 3), draw.choice(["int32", "int64"])))
    draw.net.output(draw.net.add(layer, x))


def _narrow_weights(draw, layer, rows):
    """The weights, scales and zero points of a layer. The draw's type is that of 8-bit weights."""
    dtype = "int8" if layer.bits == 8 and draw.dtype == "int8" else "uint8"
    weights = draw.values((rows, -(-layer.width * layer.bits // 8)), dtype)
    scale_shape, zero_shape = ((draw.choice([rows, rows, 1]), draw.choice([layer.blocks] * 2 + [1])) for _ in range(2))
    scales = draw.rng.uniform(-1, 1, scale_shape) / 2**layer.bits / layer.width**0.5
    if draw.chance():  # CpuAcc packs such scales in 16 bits
        scales = scales.astype(np.float16)
    zero_points = draw.values(zero_shape, dtype) >> 8 - layer.bits
    if draw.chance():
        zero_points[:] = 0 if dtype == "int8" else 2 ** (layer.bits - 1)
    return [draw.net.constant(array) for array in (weights, np.float32(scales), zero_points)]


@generator
def quantized_weights(draw, seed):
    bits, width = [8, 4, 4, 8, 4, 2][seed % 6], draw.choice([draw.integer(1, 150), 32 * draw.integer(1, 9)])
    rounding = draw.choice(["Float", "Tensor", "Row", "Row" if bits == 8 else "Block"])
    block_size = None if bits == 8 and rounding != "Float" else draw.choice([None, 5, 16, 32, 32, 128])
    layer, channels = (
        layers.QuantizedFullyConnected(width, bits, block_size, rounding),
        draw.integer(1, draw.choice([150, 700])),
    )
    x = draw.input((*draw.choice([(), (1,), (1,), (draw.integer(2, 30),), draw.pair(1, 4)]), width), "float32")
    bias = [draw.net.constant(draw.values(channels, "float32"))] if draw.chance() else []
    y = draw.net.add(layer, x, *_narrow_weights(draw, layer, channels), *bias)
    if draw.chance(0.3):
        y = draw.net.add(layers.ElementwiseBinary(draw.choice(["Add", "Mul"])), y, draw.input(y.shape, "float32"))
    draw.net.output(draw.net.add(layers.Activation("ReLu"), y) if draw.chance(0.3) else y)


@generator
def depthwise_over_its_whole_input(draw, seed):
    window, channels = draw.pair(1, 6), draw.choice(CHANNELS)
    x = draw.input((draw.choice([1, 3]), *window, channels))
    draw.clamped(draw.weighted(layers.DepthwiseConvolution2d(), x, (1, *window, channels)))


def _activated(draw, x):
    """Follow a float convolution with something that its workload can take over, or with nothing."""
    kind = draw.choice(["none", "ReLu", "HardSwish", "LeakyReLu", "Prelu", "Prelu by pixel", "Add"])
    if draw.quantized or kind == "none":
        return x
    if kind == "Add":
        return draw.net.add(layers.ElementwiseBinary("Add"), x, draw.input(x.shape))
    if kind.startswith("Prelu"):
        shape = draw.choice([(), x.shape[-1:], (1, 1, x.shape[-1])]) if kind == "Prelu" else (x.shape[2], 1)
        return draw.net.add(layers.Prelu(), x, draw.net.constant(draw.values(shape, "float32")))
    return draw.net.add(layers.Activation(kind, 0.3) if kind == "LeakyReLu" else layers.Activation(kind), x)


@generator
def few_outputs_and_slopes(draw, seed):
    kernel, groups, channels = (
        draw.choice([(1, 1), (3, 3), draw.pair(1, 4)]),
        draw.choice([1, 1, 2]),
        draw.choice(CHANNELS),
    )
    x = draw.image(kernel, channels * groups)
    layer = layers.Convolution2d(draw.pair(1, 2), draw.padding(), 1, groups)
    y = draw.weighted(layer, x, (draw.choice([1, 1, 2, 3, 20, 70]) * groups, *kernel, channels))
    draw.net.output(_activated(draw, _activated(draw, y)))


@generator
def convolution_chain(draw, seed):
    """A depthwise convolution between two others. The kernel tests let even these small ones be fused."""
    side, channels = draw.choice([3, 5]), draw.choice([3, 8, 20, 33])
    x = draw.input(
        (
            draw.integer(1, 2),
            draw.integer(side, 14),
            draw.integer(28, 40),
            draw.choice([3, 9]) if seed % 3 else channels,
        )
    )
    if seed % 3:
        window = (3, 3) if x.shape[3] == 3 else (1, 1)
        x = _activated(draw, draw.weighted(layers.Convolution2d(padding="same"), x, (channels, *window, x.shape[3])))
    layer = layers.DepthwiseConvolution2d(
        (draw.integer(1, 4), draw.integer(1, 2)), draw.choice(["same", 2, 6]), (draw.integer(1, 2), 1)
    )
    x = _activated(draw, draw.weighted(layer, x, (1, side, side, channels)))
    if seed % 3 != 1:
        x = _activated(draw, draw.weighted(layers.Convolution2d(), x, (draw.choice([1, 8, 21]), 1, 1, channels)))
    draw.net.output(x)


@generator
def quantized_convolution(draw, seed):
    taps, inputs, outputs = draw.pair(1, 4), draw.choice(CHANNELS), draw.choice(CHANNELS)
    layer = layers.QuantizedConvolution2d(draw.pair(1, 3), draw.choice(["same", 4, ((0, 6), (6, 0))]), draw.pair(1, 2))
    x = draw.input((draw.choice([1, 1, 3]), *draw.pair(1, 12), inputs), "float32")
    weights = draw.net.constant(draw.values((outputs, *taps, inputs), "int8"))
    scales = draw.net.constant(draw.rng.uniform(0.5, 1, outputs) / (127 * weights.size // outputs))
    bias = [draw.net.constant(draw.values(outputs, "float32"))] if draw.chance() else []
    y = draw.net.add(layer, x, weights, scales, *bias)
    if draw.chance(0.3):
        y = draw.net.add(layers.ElementwiseBinary("Add"), y, draw.input(y.shape, "float32"))
    draw.net.output(draw.net.add(layers.Activation(draw.choice(["ReLu", "TanH"])), y) if draw.chance(0.4) else y)


@generator
def lstm_rounding_its_inputs(draw, seed):
    """One step only: in a later one, the last bit of a hidden state can decide how it is rounded."""
    layer = layers.Lstm(cifg=draw.chance(0.3), rounds_inputs=True)
    batch, units, depth = draw.choice([1, 1, 3, 14]), draw.choice(CHANNELS), draw.integer(1, 40)
    operands = [draw.input((batch, size), "float32") for size in (depth, units, units)]
    for columns in depth, units:
        scales = draw.rng.uniform(0.5, 1, layer.gates * units) / (127 * columns)
        stored = draw.values((len(scales), columns), "int8")
        operands.append(draw.net.constant(stored, quantization=armnb.Quantization(scales, 0, 0)))
    for output in draw.net.add(layer, *operands, draw.net.constant(draw.rng.uniform(-1, 1, layer.gates * units))):
        draw.net.output(output)


@generator
def quantized_gather(draw, seed):
    layer = layers.QuantizedGather(draw.integer(1, 70), [8, 4, 2][seed % 3], draw.choice([None, 5, 32]))
    weights, *tables = _narrow_weights(draw, layer, rows := draw.integer(1, 9))
    indices = draw.rng.integers(-rows, rows, draw.choice([(), (5,), (2, 3)]), draw.choice([np.int32, np.int64]))
    draw.net.output(draw.net.add(layer, weights, draw.given(indices), *tables))


def _heads(draw, *shape):
    """An operand of attention, which often comes through a Transpose that the kernel reads in place."""
    order = draw.choice([(0, 1, 2, 3), (0, 2, 1, 3), (0, 1, 3, 2)])
    x = draw.given(draw.values([shape[axis] for axis in order], "float32") / 3)
    return draw.net.add(layers.Transpose(order), x)


@generator
def attention(draw, seed):
    (batch, shared_heads), group, count = draw.pair(1, 2), draw.integer(1, 3), draw.choice([1, 1, 3, 17, 70])
    heads, length = shared_heads * group, count + draw.choice([0, 1, 30, 300])
    depth, value_depth = draw.choice([(8, 8), (32, 32), (64, 64), draw.pair(1, 40)])
    flags = {name: draw.chance() for name in ("causal", "nan_to_zero", "masked", "has_starts")}
    layer = layers.Attention(
        draw.choice([None, 0.3]), window=draw.choice([0, 0, 9]), softcap=2 * (seed % 5 == 0), **flags
    )
    operands = [_heads(draw, batch, heads, count, depth)]
    operands += [_heads(draw, batch, shared_heads, length, size) for size in (depth, value_depth)]
    if layer.masked:
        mask = draw.values([draw.choice([size, size, 1]) for size in (batch, heads, count, length)], "float32")
        operands.append(draw.given(np.where(mask < -2, np.float32(draw.choice([-np.inf, -3e38])), mask)))
    if layer.has_starts:
        operands.append(draw.given(draw.rng.integers(0, length - count + 1, batch, np.int32)))
    y = draw.net.add(layer, *operands)
    draw.net.output(draw.net.add(layers.Transpose((0, 2, 1, 3)), y) if draw.chance() else y)


@generator
def rotary_and_cache(draw, seed):
    (batch, heads, count), pairs = (draw.integer(1, 4) for _ in range(3)), draw.choice([1, 3, 8, 19, 32])
    x = _heads(draw, batch, heads, count, depth := 2 * pairs + draw.choice([0, 0, 3]))
    shape = *(draw.choice([size, 1]) for size in (batch, heads, count)), draw.choice([pairs, 2 * pairs])
    y = draw.net.add(layers.RotaryEmbedding(draw.chance(), 2 * pairs), x, *(draw.input(shape, "float32") for _ in "ab"))
    if seed % 2:
        past = draw.input((batch, heads, length := draw.integer(0, 9), depth), "float32")
        starts = draw.given(draw.rng.integers(0, length + 1, batch, np.int32))
        y = draw.net.add(layers.CacheUpdate(length + count + draw.integer(0, 2)), past, y, starts)
    draw.net.output(y)


@generator
def integer_reduction(draw, seed):
    x = draw.given(draw.values(draw.shape(1), "int8").astype(draw.choice(["int32", "int64"])))
    layer = layers.Reduce(["Sum", "Max", "Min", "Prod"][seed % 4], draw.integer(-x.rank, x.rank - 1), draw.chance())
    draw.net.output(draw.net.add(layer, x))


@generator
def wide_depthwise(draw, seed):
    width, stride = [(3, 1), (3, 2), (5, 1), (5, 2), (draw.integer(1, 7), 1)][seed % 5]
    is_flat = seed % 5 == 4
    channels, height = draw.choice([1, 2, 3] if is_flat else [4, 8, 13, 16, 35]), draw.integer(1, 5)
    dilation = draw.integer(1, 2), draw.integer(1, 2 if is_flat else 1)
    layer = layers.DepthwiseConvolution2d((draw.integer(1, 2), stride), draw.padding(), dilation)
    x = draw.input((draw.integer(1, 2), draw.integer(9, 12), stride * draw.integer(36, 60), channels))
    draw.clamped(draw.weighted(layer, x, (1, height, width, channels)))


@generator
def long_reduction(draw, seed):
    x = draw.input([(300, 3), (2, 700, 5), (3, 2, 300), (2, 1000)][seed % 4])
    layer = layers.Reduce(draw.choice(["Mean", "Max", "Min"]), 1)
    draw.net.output(draw.net.add(layer, x, quantization=draw.choice([x.quantization, draw.quantization()])))


@generator
def byte_pooling(draw, seed):
    size = draw.pair(1, 5)
    layer = layers.Pooling2d("Max", size, draw.pair(1, 3), draw.choice(["same", "valid"]))
    draw.clamped(draw.net.add(layer, draw.image(size, draw.choice(CHANNELS))))


@generator
def chain(draw, seed):
    """The tensors are large enough for their layers to be fused."""
    y = draw.input((1, 36, 30, channels := draw.choice([16, 19])), "float32")
    if head := draw.choice([None, (16, 1, 1, channels), (16, 3, 3, channels), (1, 3, 3, channels)]):
        layer = layers.DepthwiseConvolution2d if head[0] == 1 else layers.Convolution2d
        y = draw.net.add(layer(padding="same"), y, draw.net.constant(draw.values(head, "float32") / 40))
    for _ in range(draw.integer(2, 5)):
        if draw.chance():
            other = draw.values(draw.broadcasting(y.shape), "float32") / 4
            operands = [y, draw.given(other) if draw.chance() else draw.net.constant(other)][:: draw.choice([1, -1])]
            y = draw.net.add(layers.ElementwiseBinary(draw.choice(["Add", "Mul", "Sub", "Maximum"])), *operands)
        else:
            y = draw.net.add(
                draw.choice([*map(layers.Activation, ["ReLu", "Sigmoid"]), layers.ElementwiseUnary("Neg")]), y
            )
    draw.net.output(y)


@generator
def top_k(draw, seed):
    x = draw.input((*draw.choice([(), (3,), (2, 2)]), length := draw.choice([1, 2, 9, 40, 300])))
    draw.inputs[0] //= draw.choice([1, 4])  # ties
    if not draw.quantized:
        draw.inputs[0].flat[draw.rng.integers(0, x.size, 4)] = np.nan, -0.0, np.inf, -np.inf
    layer = layers.TopK(
        draw.choice([1, length, draw.integer(1, length)]), -1, draw.chance(), draw.choice(["int32", "int64"])
    )
    for output in draw.net.add(layer, x):
        draw.net.output(output)


@generator
def detection(draw, seed):
    count, classes = draw.choice([1, 30, 200]), draw.choice([1, 3, 21])
    layer = layers.DetectionPostProcess(
        classes, draw.integer(1, 12), draw.integer(1, 3), draw.integer(1, 4), draw.choice([-9, 2]), 0.3, draw.chance()
    )
    operands = draw.input((1, count, draw.integer(4, 6))), draw.input((1, count, classes + draw.integer(0, 1)))
    for output in draw.net.add(layer, *operands, draw.net.constant(draw.rng.uniform(0.2, 1, (count, 4)))):
        draw.net.output(output)


@generator
def grid_sample(draw, seed):
    layer = layers.GridSample(draw.choice(["Linear", "Nearest"]), draw.choice(["Zeros", "Border"]), draw.chance())
    x = draw.input((draw.integer(1, 2), *draw.pair(1, 9), draw.choice(CHANNELS)), "float32")
    grid = draw.values((x.shape[0], *draw.pair(2, 6), 2), "float32") / 3
    grid.flat[:3] = np.nan, np.inf, -1e30
    draw.net.output(draw.net.add(layer, x, draw.given(grid)))


DOUBLE = [*map(layers.ElementwiseBinary, ["Add", "Sub", "Mul", "Div", "Power", "Maximum", "Minimum"])]
DOUBLE += map(layers.ElementwiseUnary, ["Abs", "Neg", "Sqrt", "Exp", "Log"])
DOUBLE += [layers.Cast("float32"), layers.Softmax(0.5, 0), layers.LogSoftmax(), layers.Mean(-1)]


@generator
def doubles(draw, seed):
    layer, shape = DOUBLE[seed % len(DOUBLE)], draw.shape(1)
    x = draw.given(draw.values(shape, "float32").astype(draw.choice(["float32", "int32", "int64"])))
    others = [draw.input(draw.broadcasting(shape), "float64")] if isinstance(layer, layers.ElementwiseBinary) else []
    draw.net.output(draw.net.add(layer, draw.net.add(layers.Cast("float64"), x), *others))
