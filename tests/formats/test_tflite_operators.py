"""Each TFLite operator and option, in a file of its own, against LiteRT's reference kernels."""

import numpy as np
import pytest

import armnb
from support.tflite_files import scaled, schema, weighted_operands

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)
CLAMPS = [NONE, RELU, RELU_N1_TO_1, RELU6]
ACTIVATIONS = ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LOGISTIC", "TANH", "ELU", "HARD_SWISH"]
FUNCTIONS = ["SQUARE", "ABS", "CEIL", "EXP", "NEG", "SIN", "LOG", "SQRT", "RSQRT"]
TYPES = ["float32", "int8", "uint8", "int16"]


WINDOWS = [
    {"padding": SAME, "strideH": 1, "strideW": 1, "fusedActivationFunction": NONE},
    {"padding": SAME, "strideH": 2, "strideW": 3, "fusedActivationFunction": RELU6},
    {"padding": VALID, "strideH": 3, "strideW": 1, "fusedActivationFunction": RELU_N1_TO_1},
    {"padding": SAME, "strideH": 1, "strideW": 2, "fusedActivationFunction": RELU},
]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(("dilation", "groups"), [((1, 1), 1), ((2, 3), 1), ((1, 1), 3)])
def test_convolution(file, check, dtype, window, dilation, groups):
    operands = weighted_operands(file, dtype, (2, 10, 9, 6), (9, 3, 2, 6 // groups), 0)
    options = window | {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    file.result("CONV_2D", operands, dtype, scaled(dtype, 0.06), "Conv2D", **options)
    check()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(("dilation", "multiplier"), [((1, 1), 1), ((3, 2), 2)])
def test_depthwise(file, check, dtype, window, dilation, multiplier):
    operands = weighted_operands(file, dtype, (2, 10, 9, 5), (1, 2, 3, 5 * multiplier), 3)
    options = window | {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1], "depthMultiplier": multiplier}
    file.result("DEPTHWISE_CONV_2D", operands, dtype, scaled(dtype, 0.03), "DepthwiseConv2D", **options)
    check()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("keep", "bias", "per_channel", "fused"),
    [(False, slice(3), False, RELU), (True, slice(3), True, NONE), (False, slice(2), False, RELU6)],
)
def test_fully_connected(file, check, dtype, keep, bias, per_channel, fused):
    operands = weighted_operands(file, dtype, (2, 3, 11), (7, 11), 0, per_channel)[bias]
    options = {"keepNumDims": keep, "fusedActivationFunction": fused}
    file.result("FULLY_CONNECTED", [*operands, -1][:3], dtype, scaled(dtype, 0.04), "FullyConnected", **options)
    check()


@pytest.mark.parametrize("shape", [(2, 6), (4,), (1, 3, 4), (1, 2, 2)])
def test_fully_connected_cuts_any_input_into_rows(file, check, shape):
    file.result("FULLY_CONNECTED", weighted_operands(file, "float32", shape, (5, 4), 0), options="FullyConnected")
    check()


def test_a_bias_may_have_any_shape(file, check):
    operands = weighted_operands(file, "float32", (2, 4), (5, 4), 0)
    file.graph.tensors[operands[2]].shape = [1, 5]
    file.result("FULLY_CONNECTED", operands, options="FullyConnected")
    check()


@pytest.mark.parametrize(
    ("code", "constant"), [("RESHAPE", [-1]), ("PAD", [[0, 1]] * 4), ("RESIZE_NEAREST_NEIGHBOR", [9, 9])]
)
def test_moving_elements_ignores_unequal_scales(file, check, code, constant):
    operands = [file.input((1, 8, 8, 8), "uint8", (0.02, 100)), file.constant(constant)]
    file.result(code, operands, "uint8", (0.033, 7), "ResizeNearestNeighbor" if "RESIZE" in code else None)
    check(steps=0)


def test_shuffled_weights(file, check):
    rng = np.random.default_rng(0)
    x = file.input((1, 32), "uint8", (2**-7, 128))
    weights = file.constant(rng.integers(0, 127, (8, 32)), "uint8", (2**-7, 128))
    operands = [x, weights, file.constant(rng.integers(-999, 999, 8), "int32", (2**-14, 0))]
    file.result("FULLY_CONNECTED", operands, "int16", (2**-11, 0), "FullyConnected", weightsFormat=1)
    file.graph.operators[0].outputs.append(file.tensor("uint8", (2**-7, 128), (1, 32)))
    check()


def test_int4_weights(file, check):
    values = np.random.default_rng(0).integers(-7, 8, (4, 10))
    weights = file.constant((values.flat[::2] & 15) | (values.flat[1::2] & 15) << 4, "uint8", ([0.1] * 4, 0, 0))
    file.graph.tensors[weights].shape, file.graph.tensors[weights].type = [4, 10], schema.TensorType.INT4
    operands = [file.input((3, 10), "int8", scaled("int8")), weights, -1]
    file.result("FULLY_CONNECTED", operands, "int8", scaled("int8", 0.05), "FullyConnected")
    check()


def test_dynamic_range_weights_round_the_input_as_litert_does(file, check):
    stored, scales = np.random.default_rng(0).integers(-127, 128, (5, 20)), np.linspace(0.001, 0.002, 5)
    operands = [file.input((3, 20)), file.constant(stored, "int8", (scales, 0, 0)), -1]
    file.result("FULLY_CONNECTED", operands, options="FullyConnected", name="y", asymmetricQuantizeInputs=True)
    check(tolerance=1e-4)


def test_a_dynamic_range_pointwise_convolution_runs_on_integers(file, check, tmp_path):
    stored, scales = np.random.default_rng(0).integers(-127, 128, (5, 1, 1, 64)), np.linspace(0.001, 0.002, 5)
    operands = [
        file.input((2, 3, 4, 64)),
        file.constant(stored, "int8", (scales, 0, 0)),
        file.constant(np.ones(5), "float32"),
    ]
    file.result("CONV_2D", operands, options="Conv2D", strideH=1, strideW=1, fusedActivationFunction=1)
    check(tolerance=0.01)  # LiteRT rounds each image, and armnb each pixel
    assert "scaled8" in armnb.compile(armnb.load(file.save(tmp_path))).workloads.kernel.item()


@pytest.mark.parametrize("options", [{"strideH": 1, "strideW": 1}, {"strideH": 2, "strideW": 3, "padding": 1}])
def test_a_dynamic_range_convolution_rounds_each_image_as_litert_does(file, check, tmp_path, options):
    stored, scales = np.random.default_rng(0).integers(-127, 128, (5, 3, 3, 8)), np.linspace(0.001, 0.002, 5)
    weights, bias = file.constant(stored, "int8", (scales, 0, 0)), file.constant(np.ones(5), "float32")
    file.result("CONV_2D", [file.input((2, 7, 9, 8)), weights, bias], options="Conv2D", **options)
    check(tolerance=1e-4)
    assert "scaled8" in armnb.compile(armnb.load(file.save(tmp_path))).workloads.kernel.item()


def test_blockwise_weights(file, check):
    rng = np.random.default_rng(0)
    steps, scales = rng.integers(-8, 8, (5, 64)), rng.uniform(0.01, 0.02, (5, 2)).astype(np.float16)
    weights = file.blockwise_constant(steps, scales)
    file.result("FULLY_CONNECTED", [file.input((3, 64)), weights, -1], options="FullyConnected", name="y")
    real = steps * scales.repeat(32, axis=1).astype(float)
    check(tolerance=0.005, expected=lambda feed: {"y": np.float32(feed["t2"] @ real.T)})  # the input is rounded


@pytest.mark.parametrize(("dtype", "quantization"), [("float16", None), ("int8", ([0.1, 0.2, 0.3], 0, 1))])
def test_dequantized_constant(file, check, dtype, quantization):
    decoded = file.tensor("float32", shape=(2, 3))
    file.operator("DEQUANTIZE", [file.constant([[1, -2, 3], [4, 5, -6]], dtype, quantization)], [decoded])
    file.result("MUL", [file.input((2, 3)), decoded], options="Mul")
    check()


def test_fused_tanh_follows_the_schema(file, check):
    file.result("ADD", [file.input((9,)), file.input((9,))], options="Add", name="y", fusedActivationFunction=TANH)
    check(expected=lambda feed: {"y": np.tanh(feed["t0"] + feed["t1"])})


@pytest.mark.parametrize(("dtype", "fused"), [("float32", SIGN_BIT), ("int8", TANH)])
def test_undefined_fused_activation_is_refused(file, tmp_path, dtype, fused):
    x = file.input((9,), dtype, scaled(dtype))
    file.result("ADD", [x, x], dtype, scaled(dtype), "Add", fusedActivationFunction=fused)
    with pytest.raises(armnb.UnsupportedError, match=r"operator 0 \(ADD\): its fused activation (SIGN_BIT|TANH)"):
        armnb.load(file.save(tmp_path))


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("code", "dtype"), [(code, dtype) for code in ("MAX", "AVERAGE") for dtype in TYPES] + [("L2", "float32")]
)
def test_pooling(file, check, code, dtype, window):
    x = file.input((2, 8, 7, 5), dtype, scaled(dtype))
    file.result(f"{code}_POOL_2D", [x], dtype, scaled(dtype), "Pool2D", filterHeight=3, filterWidth=4, **window)
    check()


@pytest.mark.parametrize("dtype", [*TYPES, "int32"])
@pytest.mark.parametrize("fused", CLAMPS)
@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL"])
def test_arithmetic(file, check, code, fused, dtype):
    operands = [file.input((2, 1, 3, 5), dtype, scaled(dtype)), file.input((4, 1, 5), dtype, scaled(dtype, 0.03, -9))]
    options = {"fusedActivationFunction": fused} | ({} if code == "MUL" else {"potScaleInt16": False})
    file.result(code, operands, dtype, scaled(dtype, 0.05), code.title(), **options)
    small = np.arange(-15, 15, dtype=np.int32).reshape(2, 1, 3, 5), np.arange(-9, 11, dtype=np.int32).reshape(4, 1, 5)
    check(dict(zip(("t0", "t1"), small, strict=True)) if dtype == "int32" else None)


def test_int16_add_with_power_of_two_scales(file, check):
    operands = [file.input((40,), "int16", (2**-11, 0)), file.input((40,), "int16", (2**-13, 0))]
    file.result("ADD", operands, "int16", (2**-11, 0), "Add", potScaleInt16=True)
    check()


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("code", ["DIV", "FLOOR_DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "POW"])
def test_binary(file, check, code, dtype):
    right = file.constant([1, 2, 3] if code == "POW" else [2, -3, 5], dtype)
    file.result(code, [file.input((6, 3), dtype), right], dtype, options="Div" if code == "DIV" else None)
    check({"t1": np.arange(-9, 9).reshape(6, 3).astype(dtype)})


@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
@pytest.mark.parametrize("code", ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"])
def test_comparison(file, check, code, dtype):
    operands = [file.input((9, 1), dtype, scaled(dtype, 0.5, 0)), file.input((9,), dtype, scaled(dtype, 0.25, 1))]
    file.result("LOGICAL_NOT", [file.result(code, operands, "bool")], "bool")
    values = np.arange(-4, 5).astype(dtype)
    assert 0 < check({"t0": values[:, None], "t1": values})["t2"].sum() < 81


@pytest.mark.parametrize("code", [*ACTIVATIONS, *FUNCTIONS])
def test_float_function(file, check, code):
    file.result(code, [file.input((50,))])
    check({"t0": np.linspace(0.01 if code in ("LOG", "SQRT", "RSQRT") else -8, 8, 50, dtype=np.float32)})


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("code", ["RELU", "RELU6", "LOGISTIC", "HARD_SWISH", "LEAKY_RELU", "PRELU"])
def test_quantized_function(file, check, code, dtype):
    operands = [file.input((64, 4), dtype, scaled(dtype, 0.07))]
    operands += [file.constant([1, 40, 80, 120], dtype, (0.005, 0))] if code == "PRELU" else []
    output = scaled(dtype, 1 / 256, -128) if code == "LOGISTIC" else scaled(dtype, 0.05, -40)
    file.result(code, operands, dtype, output, **({"options": "LeakyRelu", "alpha": 0.3} if "LEAKY" in code else {}))
    check()


@pytest.mark.parametrize("dtype", TYPES[:3])
@pytest.mark.parametrize("beta", [1.0, 0.4])
def test_softmax(file, check, dtype, beta):
    x = file.input((2, 3, 11), dtype, scaled(dtype))
    file.result("SOFTMAX", [x], dtype, scaled(dtype, 1 / 256, -128), "Softmax", beta=beta)
    check()


def test_softmax_from_int8_to_int16(file, check):
    file.result(
        "SOFTMAX", [file.input((3, 11), "int8", scaled("int8"))], "int16", (2**-16, -32768), "Softmax", beta=1.0
    )
    check(steps=2)


@pytest.mark.parametrize("source", TYPES[:3])
@pytest.mark.parametrize("target", ["int8", "uint8"])
def test_quantize_and_dequantize(file, check, source, target):
    x = file.input((300,), source, scaled(source, 0.01))
    file.result("DEQUANTIZE", [file.result("QUANTIZE", [x], target, scaled(target, 0.007, -5))])
    check(tolerance=0.0071)


def test_quantize_per_channel(file, check):
    x = file.input((40, 3))
    file.result("QUANTIZE", [x], "int8", ([0.01, 0.02, 0.004], [1, -2, 3], 1))
    file.graph.tensors[-1].shape = [40, 3]
    check()


@pytest.mark.parametrize(("source", "target"), [("float32", "int32"), ("uint8", "float32"), ("int32", "bool")])
def test_cast(file, check, source, target):
    file.result("CAST", [file.input((6,), source)], target)
    check({"t0": np.array([0, 1.9, 2.5, 77.2, 200, 3.5]).astype(source)})


@pytest.mark.parametrize(("axes", "keep"), [([1, 2], True), ([-1], False), ([2, 0, 2], False), ([0, 1, 2, 3], True)])
@pytest.mark.parametrize(
    ("code", "dtype"),
    [("MEAN", dtype) for dtype in [*TYPES, "int32"]]
    + [(code, "float32") for code in ("SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")],
)
def test_reduction(file, check, code, dtype, axes, keep):
    operands = [file.input((2, 3, 4, 5), dtype, scaled(dtype)), file.constant(axes)]
    file.result(code, operands, dtype, scaled(dtype, 0.015, -7), "Reducer", keepDims=keep)
    check({"t0": np.arange(-70, 50, dtype=np.int32).reshape(2, 3, 4, 5)} if dtype == "int32" else None)


@pytest.mark.parametrize("dtype", TYPES[:3])
@pytest.mark.parametrize(("axis", "index_type"), [(-1, "int64"), (1, "int32")])
@pytest.mark.parametrize("function", ["Max", "Min"])
def test_arg_min_max(file, check, function, axis, index_type, dtype):
    operands = [file.input((3, 7, 21), dtype, scaled(dtype)), file.constant(axis, index_type)]
    output_type = getattr(schema.TensorType, index_type.upper())
    file.result(f"ARG_{function.upper()}", operands, index_type, None, f"Arg{function}", outputType=output_type)
    check()


@pytest.mark.parametrize("dtype", TYPES[:3])
@pytest.mark.parametrize("size", [(11, 4), (1, 14), (9, 13)])
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
@pytest.mark.parametrize(("code", "options"), [("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")])
def test_resize(file, check, code, options, mode, size, dtype):
    operands = [file.input((2, 5, 7, 3), dtype, scaled(dtype)), file.constant(size)]
    file.result(f"RESIZE_{code}", operands, dtype, scaled(dtype), f"Resize{options}", **mode)
    check(steps=2)  # LiteRT's int8 kernel has its positions in 10 bits


@pytest.mark.parametrize("dtype", [*TYPES[:3], "int64"])
@pytest.mark.parametrize("form", ["PAD", "PAD int64", "PADV2", "MIRROR_PAD 0", "MIRROR_PAD 1"])
def test_pad(file, check, dtype, form):
    code, _, detail = form.partition(" ")
    widths = file.constant([[0, 1], [2, 0], [1, 2]], "int64" if detail == "int64" else "int32")
    operands = [file.input((2, 3, 4), dtype, scaled(dtype)), widths]
    operands += [file.constant(77, dtype, scaled(dtype))] if code == "PADV2" else []
    options = {"options": "MirrorPad", "mode": int(detail)} if code == "MIRROR_PAD" else {}
    file.result(code, operands, dtype, scaled(dtype), **options)
    check(steps=0)


@pytest.mark.parametrize("dtype", [*TYPES, "int64"])
@pytest.mark.parametrize("axis", [1, -2])
def test_concatenation(file, check, dtype, axis):
    scales = [0.02, 0.03, 0.011] if dtype == "uint8" else [0.02] * 3
    parts = [file.input((2, n, 3), dtype, scaled(dtype, scale)) for n, scale in zip((1, 4, 2), scales, strict=True)]
    file.result("CONCATENATION", parts, dtype, scaled(dtype), "Concatenation", axis=axis)
    check()


@pytest.mark.parametrize(
    ("code", "shape", "constants", "options"),
    [
        ("RESHAPE", (2, 3, 4), [[4, -1]], {}),
        ("RESHAPE", (2, 3, 4), [], {"options": "Reshape", "newShape": [-1, 2, 2]}),
        ("RESHAPE", (2, 3, 4), [[24]], {"options": "Reshape", "newShape": [2, 12]}),
        ("RESHAPE", (1, 1), [[]], {}),
        ("RESHAPE", (1, 1), [], {"options": "Reshape", "newShape": [0]}),
        ("SQUEEZE", (1, 3, 1, 2), [], {"options": "Squeeze"}),
        ("SQUEEZE", (1, 3, 1, 2), [], {"options": "Squeeze", "squeezeDims": [-2]}),
        ("EXPAND_DIMS", (3, 2), [-1], {}),
        ("TRANSPOSE", (2, 3, 4), [[2, 0, 1]], {}),
        ("SLICE", (4, 5, 6), [[1, 0, 2], [2, -1, 3]], {}),
        ("GATHER", (4, 5, 6), [[[4, 0], [1, 1]]], {"options": "Gather", "axis": -2}),
        ("GATHER_ND", (4, 5, 6), [[[3, 4], [0, 2]]], {}),
        *(
            ("STRIDED_SLICE", (4, 5, 6), constants, {"options": "StridedSlice", **masks})
            for constants, masks in [
                ([[1, -1, 0], [3, 0, 9], [1, -2, 4]], {}),
                ([[1, 2, 3], [3, 4, 5], [1, -1, 1]], {"beginMask": 2, "endMask": 6}),
                ([[-1, 2, 1], [0, 3, 4], [1, 1, 1]], {"shrinkAxisMask": 3}),
                ([[0, 1], [0, 4], [1, 2]], {"ellipsisMask": 1}),
                (
                    [[1, 0, 0, 2], [2, 0, 0, 5], [1, 1, 1, 1]],
                    {"shrinkAxisMask": 1, "newAxisMask": 2, "ellipsisMask": 4},
                ),
                ([[1, 1, 2], [2, 3, 2], [1, 1, 1]], {"offset": True}),
            ]
        ),
    ],
)
def test_movement(file, check, code, shape, constants, options):
    file.result(code, [file.input(shape), *map(file.constant, constants)], **options)
    check(tolerance=0)


@pytest.mark.parametrize("code", ["SPLIT", "SPLIT_V"])
def test_split(file, check, code):
    x, axis = file.input((2, 9, 2)), file.constant(-2)
    file.graph.outputs = [file.tensor("float32") for _ in range(3)]
    operands = [axis, x] if code == "SPLIT" else [x, file.constant([2, -1, 3]), axis]
    file.operator(code, operands, file.graph.outputs, code.title().replace("_", ""), numSplits=3)
    check(tolerance=0)
