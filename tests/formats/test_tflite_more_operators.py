"""Products, normalizations, blocks, sizes and custom operators, against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest

import armnb
from support.peer import litert, noise
from support.tflite_files import TFLiteFile, scaled, schema, weighted_operands

SAME, VALID = 0, 1


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
@pytest.mark.parametrize(("padding", "size"), [(SAME, (8, 9)), (SAME, (7, 7)), (VALID, (9, 10)), (VALID, (10, 12))])
def test_transpose_convolution(file, check, dtype, padding, size):
    x, weights, bias = weighted_operands(file, dtype, (2, 4, 3, 5), (6, 3, 4, 5), 0)
    options = {"padding": padding, "strideH": 2, "strideW": 3, "fusedActivationFunction": 1}
    operands = [file.constant([2, *size, 6]), weights, x, bias]
    file.result("TRANSPOSE_CONV", operands, dtype, scaled(dtype, 0.04), "TransposeConv", **options)
    check()


@pytest.mark.parametrize("padding", [SAME, VALID])
def test_convolution_3d(file, check, padding):
    operands = weighted_operands(file, "float32", (2, 6, 5, 7, 3), (2, 3, 2, 3, 4), 4)
    options = {"strideD": 2, "strideH": 1, "strideW": 3, "dilationDFactor": 3, "dilationWFactor": 2}
    file.result("CONV_3D", operands, options="Conv3D", padding=padding, fusedActivationFunction=3, **options)
    check()


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
@pytest.mark.parametrize(("adj_x", "adj_y"), [(False, False), (True, False), (False, True)])
def test_batch_matmul(file, check, dtype, adj_x, adj_y):
    x = file.input((2, 1, *(3, 5)[:: -1 if adj_x else 1]), dtype, scaled(dtype))
    y = file.input((3, *(5, 4)[:: -1 if adj_y else 1]), dtype, scaled(dtype, 0.01, -9))
    file.result("BATCH_MATMUL", [x, y], dtype, scaled(dtype, 0.08), "BatchMatMul", adjX=adj_x, adjY=adj_y)
    check()


@pytest.mark.parametrize(
    ("code", "options", "dtype", "output"),
    [
        *((code, {}, "float32", None) for code in ("COS", "ROUND", "SIGN", "FLOOR", "ZEROS_LIKE", "LOG_SOFTMAX")),
        ("LOG_SOFTMAX", {}, "int8", (16 / 256, 127)),
        ("GELU", {"options": "Gelu"}, "float32", None),
        ("GELU", {"options": "Gelu", "approximate": True}, "float32", None),
        ("GELU", {"options": "Gelu"}, "int8", (0.02, -100)),
        ("L2_NORMALIZATION", {"options": "L2Norm"}, "float32", None),
        ("L2_NORMALIZATION", {"options": "L2Norm"}, "uint8", (1 / 128, 128)),
        ("DEPTH_TO_SPACE", {"options": "DepthToSpace", "blockSize": 2}, "int8", scaled("int8")),
        ("SPACE_TO_DEPTH", {"options": "SpaceToDepth", "blockSize": 2}, "uint8", scaled("uint8")),
    ],
)
def test_of_one_operand(file, check, code, options, dtype, output):
    file.result(code, [file.input((2, 2, 4, 8), dtype, scaled(dtype))], dtype, output, **options)
    check()


def test_local_response_normalization(file, check):
    """Against LiteRT's usual kernel: its reference one leaves out the window's last channel."""
    options = {"options": "LocalResponseNormalization", "radius": 2, "bias": 1.5, "alpha": 0.7, "beta": 0.6}
    file.result("LOCAL_RESPONSE_NORMALIZATION", [file.input((2, 2, 4, 8))], **options)
    check(expected=litert(file.content())[1])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("code", "shape", "constants", "options"),
    [
        ("TILE", (2, 3), [[2, 3]], {}),
        ("BROADCAST_TO", (3, 1), [[2, 3, 4]], {}),
        ("REVERSE_V2", (2, 3, 4), [[1, 2]], {}),
        ("SPACE_TO_BATCH_ND", (2, 3, 5, 2), [[2, 3], [[1, 0], [2, 2]]], {}),
        ("SPACE_TO_BATCH_ND", (1, 5, 2), [[3], [[0, 1]]], {}),
        ("BATCH_TO_SPACE_ND", (12, 2, 3, 2), [[2, 3], [[1, 0], [2, 1]]], {}),
        ("GATHER", (2, 3, 4), [[[3, 0], [1, 1]]], {"options": "Gather", "axis": 2, "batchDims": -1}),
    ],
)
def test_movement(file, check, dtype, code, shape, constants, options):
    file.result(
        code, [file.input(shape, dtype, scaled(dtype)), *map(file.constant, constants)], dtype, scaled(dtype), **options
    )
    check(steps=0, tolerance=0)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_pack_and_unpack(file, check, dtype):
    parts = [file.input((2, 3), dtype, scaled(dtype)) for _ in range(2)]
    packed = file.result("PACK", parts, dtype, scaled(dtype), "Pack", valuesCount=2, axis=1)
    file.graph.outputs += (columns := [file.tensor(dtype, scaled(dtype)) for _ in range(3)])
    file.operator("UNPACK", [packed], columns, "Unpack", num=3, axis=-1)
    check(steps=0, tolerance=0)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int32", "bool"])
@pytest.mark.parametrize(("code", "shape"), [("SELECT", (3, 3)), ("SELECT", (3,)), ("SELECT_V2", (3,))])
def test_select(file, check, dtype, code, shape):
    operands = [file.input(shape, "bool"), *(file.input((3, 3), dtype, scaled(dtype)) for _ in range(2))]
    file.result(code, operands, dtype, scaled(dtype))
    check(steps=0, tolerance=0)


def test_logic(file, check):
    a, b = file.input((4, 3), "bool"), file.input((3,), "bool")
    for code in "LOGICAL_AND", "LOGICAL_OR":
        file.result(code, [a, b], "bool")
    for code in "REDUCE_ANY", "REDUCE_ALL":
        file.result(code, [a, file.constant([1])], "bool", options="Reducer")
    check()


def test_sums_remainders_and_ranks(file, check):
    x, y = file.input((3, 4)), file.input((3, 4))
    file.result("ADD_N", [x, y, x])
    file.result("FLOOR_MOD", [x, y])
    file.result("CUMSUM", [x, file.constant(1)], options="Cumsum", exclusive=True, reverse=True)
    file.result("RANK", [x], "int32")
    file.graph.outputs += (best := [file.tensor("float32"), file.tensor("int32")])
    file.operator("TOPK_V2", [x, file.constant(2)], best)
    check()


def test_indices(file, check):
    indices, on, off = file.input((3, 1), "int32"), file.constant(5, "float32"), file.constant(-1, "float32")
    file.result("SCATTER_ND", [indices, file.input((3, 2)), file.constant([4, 2])])
    file.result("ONE_HOT", [indices, file.constant(3), on, off], options="OneHot", axis=1)
    rows = file.inner("RESHAPE", [indices, file.constant([3])], "int32")
    file.result("EMBEDDING_LOOKUP", [rows, file.constant(np.arange(8).reshape(4, 2), "int8", (0.5, 0))])
    check({"t0": np.array([[3], [0], [3]], np.int32), "t3": np.arange(6, dtype=np.float32).reshape(3, 2)})


def test_sizes_that_follow_from_free_dimensions(file, tmp_path):
    x = file.input((1, 1, 1, 2))
    file.graph.tensors[x].shapeSignature = [-1, -1, -1, 2]
    shape = file.inner("SHAPE", [x], "int32", "Shape", outType=schema.TensorType.INT32)

    def size(axis):
        bounds = map(file.constant, ([axis], [axis + 1], [1]))
        return file.inner("STRIDED_SLICE", [shape, *bounds], "int32", "StridedSlice", shrinkAxisMask=1)

    def vector(*parts):
        return file.inner("PACK", parts, "int32", "Pack", valuesCount=len(parts))

    one, two, zero = (file.constant(n) for n in (1, 2, 0))
    tall, wide = (file.inner("MUL", [size(axis), two], "int32", "Mul") for axis in (1, 2))
    weights = file.constant(np.arange(24).reshape(3, 2, 2, 2), "float32")
    grown = [vector(size(0), tall, wide, file.constant(3)), weights, x]
    file.result("TRANSPOSE_CONV", grown, options="TransposeConv", strideH=2, strideW=2)
    file.result("RESIZE_BILINEAR", [x, vector(wide, tall)], options="ResizeBilinear", halfPixelCenters=True)
    file.result("RESHAPE", [x, vector(size(0), file.constant(-1), two)])
    file.result("FILL", [vector(size(2), two), file.constant(7, "float32")])
    file.result("TILE", [x, vector(one, size(2), one, one)])
    file.result(
        "BROADCAST_TO", [file.constant([1, 2], "float32"), file.inner("BROADCAST_ARGS", [shape, vector(two)], "int32")]
    )
    file.result("RANGE", [one, tall, two], "int32")
    file.result("SLICE", [x, file.constant([0] * 4), vector(file.constant(-1), one, size(2), one)])
    bounds = [file.constant([5, 1]), vector(zero, size(2)), file.constant([-1, 1])]
    file.result("STRIDED_SLICE", [x, *bounds], options="StridedSlice", beginMask=1, endMask=1)
    widths = file.inner(
        "RESHAPE", [vector(zero, zero, one, size(2), zero, zero, zero, zero), file.constant([4, 2])], "int32"
    )
    file.result("PAD", [x, widths])

    net = armnb.load(file.save(tmp_path))
    assert [net.outputs[0].shape, net.outputs[2].shape] == [(None, None, None, 3), (None, None, 2)]
    models = [armnb.compile(net, optimize=optimize) for optimize in (True, False)]
    for sizes in (1, 4, 3, 2), (2, 3, 5, 2):
        file.graph.tensors[x].shape = sizes
        feed = noise([("t0", sizes, np.dtype("float32"))])
        for name, expected in litert(file.content(), plain=True)[1](feed).items():
            for model in models:
                np.testing.assert_allclose(model.run(feed)[name], expected, 1e-5, 1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("regular", [False, True])
def test_detection(file, check, dtype, regular):
    rng = np.random.default_rng(0)
    anchors = np.column_stack([rng.uniform(0, 1, (40, 2)), rng.uniform(0.3, 0.6, (40, 2))])
    stored = (np.rint(anchors * 200), dtype, (1 / 200, 0)) if dtype == "uint8" else (anchors, dtype)
    boxes, scores = (
        file.input((1, 40, 4), dtype, scaled(dtype)),
        file.input((1, 40, 4), dtype, scaled(dtype, 1 / 256, -128)),
    )
    file.graph.outputs = [file.tensor("float32") for _ in range(4)]
    options = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3, "use_regular_nms": regular}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.3, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    file.operator(
        "TFLite_Detection_PostProcess", [boxes, scores, file.constant(*stored)], file.graph.outputs, **options
    )
    distinct = rng.permutation(160).reshape(1, 40, 4) + 90
    feed = noise([("t0", (1, 40, 4), np.dtype(dtype))]) | {
        "t1": (distinct if dtype == "uint8" else distinct / 256).astype(dtype)
    }
    check(feed)


@pytest.mark.parametrize(("code", "pool"), [("MaxPool3D", np.max), ("AveragePool3D", np.mean)])
def test_pooling_3d(file, check, code, pool):
    options = {"data_format": "NDHWC", "ksize": [1, 2, 1, 3, 1], "strides": [1, 2, 1, 3, 1], "padding": "VALID"}
    file.result(code, [file.input((1, 4, 2, 6, 2))], **options)
    check(expected=lambda feed: {"t1": pool(feed["t0"].reshape(1, 2, 2, 2, 2, 3, 2), (2, 5))})


def test_mediapipes_transpose_convolution_is_the_builtin_one(file, check):
    builtin = TFLiteFile()
    x, weights, bias = weighted_operands(builtin, "float32", (1, 4, 3, 5), (2, 2, 3, 5), 0)
    operands = [builtin.constant([1, 8, 9, 2]), weights, x, bias]
    builtin.result("TRANSPOSE_CONV", operands, options="TransposeConv", name="y", strideH=2, strideW=3)
    file.result(
        "Convolution2DTransposeBias", weighted_operands(file, "float32", (1, 4, 3, 5), (2, 2, 3, 5), 0), name="y"
    )
    file.graph.operators[0].customOptions = list(struct.pack("<3i", 1, 3, 2))
    check(expected=litert(builtin.content(), plain=True)[1])


def test_sparse_weights_in_blocks(file, check):
    def level(size=0, segments=None, indices=None):
        vectors = (1, schema.Int32VectorT(segments), 3, schema.Uint8VectorT(indices)) if segments else ()
        return schema.DimensionMetadataT(int(bool(segments)), size, *vectors)

    weights = file.constant(np.arange(1, 7), "float32")
    file.graph.tensors[weights].shape = [3, 4]
    file.graph.tensors[weights].sparsity = schema.SparsityParametersT(
        [0, 1, 2], [1], [level(3), level(0, [0, 1, 1, 3], [1, 0, 1]), level(2)]
    )
    dense = file.inner("DENSIFY", [weights])
    file.result("ADD", [file.input((3, 4), name="x"), dense], options="Add", name="y")
    check(expected=lambda feed: {"y": feed["x"] + np.float32([[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6]])})


def test_a_signature_picks_its_subgraph(tmp_path):
    file, other = TFLiteFile(), TFLiteFile()
    other.model = file.model
    file.model.subgraphs.append(other.graph)
    file.model.signatureDefs = []
    for number, (part, code) in enumerate([(file, "NEG"), (other, "SQUARE")]):
        x = part.input((1,))
        sides = [[schema.TensorMapT(name, index)] for name, index in (("a", x), ("b", part.result(code, [x])))]
        file.model.signatureDefs.append(schema.SignatureDefT(*sides, code.lower(), number))
    path = file.save(tmp_path)
    results = [
        armnb.compile(armnb.load(path, signature=name)).run({"a": [3.0]})["b"] for name in (None, "neg", "square")
    ]
    assert np.ravel(results).tolist() == [-3, -3, 9]
    with pytest.raises(armnb.FileError, match=r"no signature 'cube'.*\['neg', 'square'\]"):
        armnb.load(path, signature="cube")


def test_an_unknown_operator_can_be_drawn_counted_and_cut_off(file, tmp_path):
    unknown = file.inner("my_op", [file.inner("NEG", [file.input((2,))])])
    file.graph.tensors[unknown].shape = [3]
    file.result("EXP", [unknown])
    net = armnb.load(file.save(tmp_path), strict=False)
    assert net.summary()[["type", "variant", "output_shape"]].values.tolist()[2] == ["StandIn", "my_op", (3,)]
    assert "my_op" in net._repr_svg_()
    with pytest.raises(armnb.UnsupportedError, match=r"my_op_1.*net\.extract"):
        armnb.compile(net)
    assert armnb.compile(net.extract("t0", "neg_0"))([1.0, 2.0]).tolist() == [-1, -2]
