"""Builds models of one layer each, in awkward shapes: few channels, odd sizes, short axes and large strides.

Layers on images are written as TFLite files, since an ONNX file would add Transposes around them.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import measuring  # noqa: F401 (it puts the tests' helpers on the path)
import numpy as np

from support.onnx_files import OnnxFile
from support.tflite_files import TFLiteFile, scaled, weighted_operands

Writer = Callable[[Path], Path]
"""It writes a model into a folder, and returns the file."""
Cases = Iterator[tuple[str, Writer]]

IMAGES = [(1, 160, 160, 1), (1, 97, 131, 3), (1, 61, 61, 12), (1, 28, 28, 72), (1, 7, 7, 512), (1, 900, 1, 40)]
MATRICES = [(20000, 2), (3000, 21), (200, 333), (3, 30000)]
BOTH_TYPES = "float32", "int8"


def tflite(code: str, dtype: str, operands: Callable[[TFLiteFile], list[int]], result=None, **fields) -> Writer:
    """Return the writer of a TFLite file with one operator.

    `result` is the quantization of an 8-bit output, if that differs from the inputs'.
    """

    def write(folder: Path) -> Path:
        file = TFLiteFile()
        file.result(code, operands(file), dtype, result if result and dtype != "float32" else scaled(dtype), **fields)
        return file.save(folder)

    return write


def inputs(dtype: str, *shapes: tuple[int, ...], constants=()) -> Callable[[TFLiteFile], list[int]]:
    return lambda file: [*(file.input(shape, dtype, scaled(dtype)) for shape in shapes), *map(file.constant, constants)]


def convolutions(dtype: str, image: tuple[int, ...]) -> Cases:
    channels, wide = image[3], (0.5, 3)
    windows = [(1, 1, 1, 24), (1, 1, 1, 2), (3, 1, 1, channels), (3, 2, 1, 20), (3, 1, 4, 12), (7, 4, 1, 3)]
    for size, stride, dilation, outputs in windows:
        kernel = size, min(size, image[2])
        steps = {"strideH": stride, "strideW": stride, "dilationHFactor": dilation, "dilationWFactor": dilation}
        weights = partial(weighted_operands, dtype=dtype, x_shape=image, shape=(outputs, *kernel, channels), axis=0)
        name = f"{size}x{kernel[1]} stride {stride} dilation {dilation}"
        yield f"convolution {name} to {outputs}", tflite("CONV_2D", dtype, weights, wide, options="Conv2D", **steps)
        if size > 1:
            filters = partial(weighted_operands, dtype=dtype, x_shape=image, shape=(1, *kernel, channels), axis=3)
            options = {"options": "DepthwiseConv2D", "depthMultiplier": 1, **steps}
            yield f"depthwise {name}", tflite("DEPTHWISE_CONV_2D", dtype, filters, wide, **options)
    for size, stride, outputs in (3, 2, 1), (4, 2, 16), (3, 4, 3), (2, 2, 3):

        def operands(file, size=size, stride=stride, outputs=outputs):
            x, weights, bias = weighted_operands(file, dtype, image, (outputs, size, size, channels), 0)
            return [file.constant([1, image[1] * stride, image[2] * stride, outputs]), weights, x, bias]

        options = {"options": "TransposeConv", "strideH": stride, "strideW": stride}
        name = f"transposed convolution {size}x{size} stride {stride} to {outputs}"
        yield name, tflite("TRANSPOSE_CONV", dtype, operands, wide, **options)


def on_images(dtype: str, image: tuple[int, ...]) -> Cases:
    yield from convolutions(dtype, image)
    x = partial(inputs, dtype, image)
    for code, size, stride in ("MAX_POOL_2D", 3, 2), ("MAX_POOL_2D", 5, 1), ("AVERAGE_POOL_2D", 2, 2):
        window = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride}
        yield f"{code} {size}x{size} stride {stride}", tflite(code, dtype, x(), options="Pool2D", **window)
    for code, options in ("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"):
        yield code, tflite(code, dtype, x(constants=[[2 * image[1], 2 * image[2]]]), options=options)
    yield "MEAN over pixels", tflite("MEAN", dtype, x(constants=[[1, 2]]), options="Reducer")
    yield "PAD", tflite("PAD", dtype, x(constants=[[[0, 0], [1, 1], [1, 1], [0, 3]]]))
    yield "TRANSPOSE to channels first", tflite("TRANSPOSE", dtype, x(constants=[[0, 3, 1, 2]]))
    yield "CONCATENATION", tflite("CONCATENATION", dtype, x(image), options="Concatenation", axis=3)
    yield "MUL by channels", tflite("MUL", dtype, x(image[3:]), options="Mul")
    yield "ADD of pixels", tflite("ADD", dtype, x((*image[:3], 1)), options="Add")


def on_matrices(dtype: str, shape: tuple[int, int]) -> Cases:
    x = partial(inputs, dtype, shape)
    for code, axis in product(["REDUCE_MAX", "REDUCE_MIN", "SUM", "MEAN"], [0, 1]):
        yield f"{code} over axis {axis}", tflite(code, dtype, x(constants=[[axis]]), options="Reducer")
    yield "SOFTMAX", tflite("SOFTMAX", dtype, x(), (1 / 256, -128), options="Softmax", beta=1.0)
    for outputs in 1, 37:
        weights = partial(weighted_operands, dtype=dtype, x_shape=shape, shape=(outputs, shape[1]), axis=0)
        yield f"dense to {outputs}", tflite("FULLY_CONNECTED", dtype, weights, (0.5, 3), options="FullyConnected")


def elementwise(dtype: str) -> Cases:
    x = partial(inputs, dtype, (300, 333))
    for code in "ADD", "SUB", "MUL":
        yield code, tflite(code, dtype, x((300, 333)), (0.05, 1), options=code.title())
    for code in "MAXIMUM", "SQUARED_DIFFERENCE":
        yield code, tflite(code, dtype, x((300, 333)))
    for code in "RELU", "HARD_SWISH", "ELU", "GELU", "ABS":
        yield code, tflite(code, dtype, x())
    yield "LOGISTIC", tflite("LOGISTIC", dtype, x(), (1 / 256, -128))
    yield "TANH", tflite("TANH", dtype, x(), (1 / 128, 0))


def onnx(build: Callable[[OnnxFile], str | list[str]]) -> Writer:
    def write(folder: Path) -> Path:
        file = OnnxFile(folder)
        outputs = build(file)
        return file.save(*[outputs] if isinstance(outputs, str) else outputs)

    return write


def in_onnx(shape: tuple[int, int]) -> Cases:
    rows, width = shape
    rng = np.random.default_rng(0)
    builders = {
        "LogSoftmax": lambda f: f.LogSoftmax(f.input(*shape)),
        "Softmax over axis 0": lambda f: f.Softmax(f.input(*shape), axis=0),
        "LayerNormalization": lambda f: f.LayerNormalization(f.input(*shape), f.weights(width), f.weights(width)),
        "InstanceNormalization": lambda f: f.InstanceNormalization(
            f.input(1, *shape), f.weights(rows), f.weights(rows)
        ),
        "ReduceL2": lambda f: f.ReduceL2(f.input(*shape), [1]),
        "ArgMax": lambda f: f.ArgMax(f.input(*shape), axis=1),
        "ArgMax over axis 0": lambda f: f.ArgMax(f.input(*shape), axis=0),
        "TopK": lambda f: f.TopK(f.input(*shape), [min(width, 5)], outputs=2),
        "CumSum": lambda f: f.CumSum(f.input(*shape), 1),
        "Transpose": lambda f: f.Transpose(f.input(*shape)),
        "Transpose in float16": lambda f: f.Transpose(f.input(*shape, dtype="float16")),
        "Slice with a step": lambda f: f.Slice(f.input(*shape), [0], [width], [1], [2]),
        "Split": lambda f: f.Split(f.input(*shape), [1, width - 1], axis=1, outputs=2),
        "Tile": lambda f: f.Tile(f.input(*shape), [1, 3]),
        "Pad by reflection": lambda f: f.Pad(f.input(*shape), [1, 1, 1, 1], mode="reflect"),
        "Gather of columns": lambda f: f.Gather(f.input(*shape), rng.integers(0, width, width), axis=1),
        "GatherElements": lambda f: f.GatherElements(f.input(*shape), rng.integers(0, width, shape), axis=1),
        "ScatterND": lambda f: f.ScatterND(
            f.input(*shape), rng.permutation(rows)[::2, None], f.input(-(-rows // 2), width)
        ),
        "Where": lambda f: f.Where(f.Greater(f.input(*shape), f.input(width)), f.input(rows, 1), 0.0),
        "Div by rows": lambda f: f.Div(f.input(*shape), f.input(rows, 1)),
        "MatMul of many": lambda f: f.MatMul(
            f.input(min(rows, 500), 3, width % 100), f.input(min(rows, 500), width % 100, 5)
        ),
    }
    yield from ((name, onnx(build)) for name, build in builders.items() if width % 100 or "MatMul" not in name)


def onnx_functions() -> Cases:
    for code in "Exp", "Log", "Sqrt", "Erf", "Sin", "Cos", "Softplus", "Mish", "Round", "Reciprocal", "Atan":
        yield code, onnx(lambda f, code=code: getattr(f, code)(f.Abs(f.input(300, 333))))
    for exponent in 2.0, 3.0, 0.3:
        yield f"Pow {exponent}", onnx(lambda f, exponent=exponent: f.Pow(f.Abs(f.input(300, 333)), exponent))
    for code, gates in ("LSTM", 4), ("GRU", 3):
        for hidden in 9, 130:

            def recurrent(f, code=code, rows=gates * hidden, hidden=hidden):
                weights = f.weights(1, rows, 20), f.weights(1, rows, hidden) / math.sqrt(hidden)
                return getattr(f, code)(f.input(50, 1, 20), *weights, hidden_size=hidden)

            yield f"{code} of {hidden}", onnx(recurrent)
    image = 1, 16, 40, 40
    yield "Conv in 4 groups", onnx(lambda f: f.Conv(f.input(*image), f.weights(24, 4, 3, 3), group=4))
    yield "Conv in one dimension", onnx(lambda f: f.Conv(f.input(1, 1, 16000), f.weights(32, 1, 10), strides=[5]))
    yield "Conv in three dimensions", onnx(lambda f: f.Conv(f.input(1, 8, 12, 12, 12), f.weights(8, 8, 3, 3, 3)))
    yield "GridSample", onnx(lambda f: f.GridSample(f.input(*image), f.input(1, 40, 40, 2)))
    yield "Resize, cubic", onnx(lambda f: f.Resize(f.input(*image), "", [1, 1, 2.0, 2], mode="cubic"))
    yield "DepthToSpace", onnx(lambda f: f.DepthToSpace(f.input(*image), blocksize=2, mode="CRD"))
    yield "LRN", onnx(lambda f: f.LRN(f.input(*image), size=5))


def cases() -> Cases:
    """Yield the name and the writer of every case."""
    for dtype in BOTH_TYPES:
        families = [(shape, on_images(dtype, shape)) for shape in IMAGES]
        families += [(shape, on_matrices(dtype, shape)) for shape in MATRICES] + [("", elementwise(dtype))]
        yield from ((f"{name}, {dtype} {shape}", write) for shape, family in families for name, write in family)
    for shape in MATRICES:
        yield from ((f"{name}, {shape}", write) for name, write in in_onnx(shape))
    yield from onnx_functions()
