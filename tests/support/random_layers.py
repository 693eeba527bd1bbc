"""Seeded random networks, one generator for each family of native kernels."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

import armnb
from armnb import layers

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 40, 67]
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


class Draw:
    def __init__(self, seed, dtype):
        self.rng, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.quantized = self.dtype.kind != "f"
        self.net, self.inputs = armnb.Network(), []

    def integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pair(self, low, high):
        return self.integer(low, high), self.integer(low, high)

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def shape(self, least_rank=0):
        sizes = [self.integer(1, 5) for _ in range(self.integer(least_rank, 5))]
        return (*sizes[:-1], self.choice(CHANNELS)) if sizes else ()

    def values(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return self.rng.uniform(-4, 4, shape).astype(dtype)
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def quantization(self, scale=0.03, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return None
        # Powers of two make many results fall exactly between two steps.
        scale = 2.0 ** round(math.log2(scale)) if self.chance(0.3) else scale * self.rng.uniform(0.5, 2)
        limits = np.iinfo(dtype)
        return scale, self.choice([limits.min, limits.max, *[limits.min + self.integer(80, 176)] * 8])

    def input(self, shape, dtype=None):
        return self.given(self.values(shape, dtype), self.quantization(dtype=dtype))

    def given(self, values, quantization=None):
        self.inputs.append(np.asarray(values))
        return self.net.input(f"x{len(self.inputs)}", np.shape(values), values.dtype, quantization)

    def image(self, least, channels):
        size = self.choice([3, 9, 20])
        return self.input((self.integer(1, 2), *(n + self.integer(0, size) for n in least), channels))

    def padding(self):
        return self.choice(["same", "same", "valid", (self.pair(0, 3), self.pair(0, 3))])

    def weighted(self, layer, x, shape):
        channels = shape[layer.output_axis]
        depth = math.prod(shape) // channels
        if not self.quantized:
            weights, bias, output = self.net.constant(self.values(shape) / depth**0.5), self.values(channels), None
        else:
            dtype = self.choice([self.dtype] * 3 + ["int8", "uint8"])
            per_channel = armnb.Quantization(
                self.rng.uniform(0.005, 0.02, channels),
                self.values(channels, dtype) if self.chance(0.3) else 128 * (dtype == "uint8"),
                layer.output_axis,
            )
            quantization = per_channel if self.chance() else self.quantization(0.01, dtype)
            weights = self.net.constant(self.values(shape, dtype), quantization=quantization)
            spread = self.choice([2**13] * 4 + [2**29])
            bias = self.rng.integers(-spread, spread, channels, np.int32)
            output = self.quantization(max(0.05 * depth**0.5, spread * 3e-6))
        operands = [x, weights, self.net.constant(bias)] if self.chance(0.8) else [x, weights]
        return self.net.add(layer, *operands, quantization=output)

    def finish(self, layer, *operands, scale=0.03):
        self.clamped(self.net.add(layer, *operands, quantization=self.quantization(scale)))

    def clamped(self, y):
        clamp = self.choice([None, None, layers.Activation("ReLu"), layers.Activation("BoundedReLu", 1.5, -0.7)])
        self.net.output(self.net.add(clamp, y) if clamp else y)

    def with_residual(self, y):
        if self.chance(0.3):
            operands = [y, self.input(y.shape)][:: self.choice([1, -1])]
            y = self.net.add(layers.ElementwiseBinary("Add"), *operands, quantization=self.quantization(0.2))
        self.clamped(y)

    def moved(self, layer, *operands):
        outputs = self.net.add(layer, *operands, quantization=self.quantization() if self.chance(0.3) else None)
        for output in outputs if isinstance(outputs, tuple) else [outputs]:
            self.net.output(output)


def _span(kernel, dilation):
    return [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]


@generator
def convolution(draw, seed):
    kernel, groups = draw.pair(1, 5), draw.choice([1, 1, 1, 2, 3])
    dilation = draw.pair(1, draw.choice([1, 3]))
    layer = layers.Convolution2d(draw.pair(1, 3), draw.padding(), dilation, groups)
    channels = draw.choice(CHANNELS[:12])
    x = draw.image(_span(kernel, dilation), channels * groups)
    draw.with_residual(draw.weighted(layer, x, (draw.choice(CHANNELS) * groups, *kernel, channels)))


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
    first = draw.integer(0, x.rank - 1)
    axes = tuple(range(first, draw.integer(first + 1, x.rank)))
    draw.moved(layers.Reduce(["Mean", "Max"][seed % 2], axes, draw.chance()), x)


@generator
def binary(draw, seed):
    operation = ["Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "SqDiff", None][seed % 8]
    shape = draw.shape()

    def operand():
        spread = tuple(size if draw.chance() else 1 for size in shape)
        return draw.input(shape if draw.chance(0.4) else spread[draw.integer(0, len(shape) // 2) :])

    draw.finish(layers.ElementwiseBinary(operation) if operation else layers.Prelu(), operand(), operand(), scale=0.06)


UNARY = [
    *map(layers.ElementwiseUnary, ["Abs", "Exp", "Sqrt", "Rsqrt", "Neg"]),
    *map(layers.Activation, ["Sigmoid", "ReLu", "Square", "HardSwish"]),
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
def conversion(draw, seed):
    x = draw.input(draw.shape())
    if not draw.quantized:
        draw.inputs[0].flat[:5] = [np.nan, np.inf, -np.inf, 3e30, -3e30][: x.size]
    target = draw.choice(["int8", "uint8"])
    draw.net.output(draw.net.add(layers.Quantize(target), x, quantization=draw.quantization(dtype=target)))
    draw.net.output(draw.net.add(layers.Dequantize(), x))


@generator
def softmax(draw, seed):
    draw.net.output(draw.net.add(layers.Softmax(draw.choice([1.0, 0.3, 25.0, -1.0])), draw.input(draw.shape(1))))


@generator
def arg_min_max(draw, seed):
    x = draw.input(draw.shape(1))
    draw.inputs[0] //= draw.choice([1, 4])  # ties
    if not draw.quantized:
        draw.inputs[0].flat[draw.integer(0, x.size - 1)] = np.nan
    draw.net.output(draw.net.add(layers.ArgMinMax(["Max", "Min"][seed % 2], -1, draw.choice(["int32", "int64"])), x))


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

    match seed % 6:
        case 0:
            draw.moved(layers.Transpose(draw.rng.permutation(x.rank)), x)
        case 1:
            draw.moved(layers.Concat(axis), x, *(draw.input(resized(draw.integer(1, 9))) for _ in range(seed % 4)))
        case 2:
            draw.moved(layers.Splitter(draw.choice([size, (draw.integer(0, size), -1)]), axis), x)
        case 3:
            draw.moved(layers.StridedSlice(bounds(), bounds(), [draw.choice([1, 1, 2, -1, -3]) for _ in x.shape]), x)
        case 4:
            mode = draw.choice(["Constant", "Reflect", "Symmetric"])
            widths = [draw.pair(0, 2 if mode == "Constant" else min(2, dim - (mode == "Reflect"))) for dim in x.shape]
            draw.moved(layers.Pad(widths, 1.25, mode), x)
        case 5:
            draw.moved(layers.Reshape((size, -1)), x)


@generator
def gather(draw, seed):
    x, index_type = draw.input(draw.shape(1)), draw.choice([np.int32, np.int64])
    leading, axis = draw.choice([(), (5,), (2, 3)]), draw.integer(0, x.rank - 1)
    if seed % 2:
        layer, sizes, shape = layers.Gather(axis), x.shape[axis], leading
    else:
        layer, sizes, shape = layers.GatherNd(), np.array(x.shape[: axis + 1]), (*leading, axis + 1)
    draw.net.output(draw.net.add(layer, x, draw.given(draw.rng.integers(-sizes, sizes, shape).astype(index_type))))
