"""TFLite files at the edges of the format: odd types, rare options, several signatures, and large-file layouts."""

import struct

import numpy as np
import pytest

import armnb

BYTES = np.array([[1, 255, 128, 127], [200, 3, 250, 60]], np.uint8)


@pytest.fixture
def schema():
    from ai_edge_litert import schema_py_generated

    return schema_py_generated


def run(file, folder, *inputs):
    return armnb.compile(armnb.load(file.save(folder)))(*inputs)


def signature(schema, name, subgraph, inputs, outputs):
    sides = ([schema.TensorMapT(*entry) for entry in side.items()] for side in (inputs, outputs))
    return schema.SignatureDefT(*sides, name, subgraph)


@pytest.mark.parametrize(
    ("code", "shape", "options"),
    [
        ("FULLY_CONNECTED", (2, 4), {"options": "FullyConnected"}),
        ("CONV_2D", (2, 1, 1, 4), {"options": "Conv2D", "strideH": 1, "strideW": 1}),
    ],
)
def test_weights_marked_uint8_are_signed_under_float_data(file, tmp_path, code, shape, options):
    x = file.input((1, *shape[1:]))
    file.result(code, [x, file.constant(BYTES.reshape(shape), "uint8", (0.5, 0))], **options)
    result = run(file, tmp_path, np.ones((1, *shape[1:]), np.float32))
    np.testing.assert_array_equal(result.ravel(), 0.5 * BYTES.view(np.int8).sum(axis=1))


def test_a_table_marked_uint8_is_signed_but_not_behind_a_dequantize(file, check):
    table = file.constant(BYTES, "uint8", (0.5, 0))
    file.result("EMBEDDING_LOOKUP", [file.input((2,), "int32", name="ids"), table])
    file.result("DEQUANTIZE", [table])
    signed, unsigned = check({"ids": np.int32([1, 0])}).values()
    assert signed.min() < 0 < unsigned.min()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64"])
def test_a_cast_saturates(file, check, dtype):
    file.result("CAST", [file.input((8,), name="x")], dtype)
    check({"x": np.float32([-1.5, 256, 300, -200, 1e5, -1e20, 1e20, np.nan])})


@pytest.mark.parametrize(("code", "quantization"), [("QUANTIZE", (1.0, 0)), ("CAST", None)])
@pytest.mark.parametrize(("dtype", "expected"), [("int4", [-8, -3, 7, 7]), ("uint4", [0, 0, 9, 15])])
def test_four_bit_results_stay_in_their_range(file, tmp_path, code, quantization, dtype, expected):
    file.result(code, [file.input((4,))], dtype, quantization)
    assert run(file, tmp_path, np.float32([-300, -3, 9, 300])).tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "packed", "values"),
    [("int2", [0b11_10_01_00], [0, 1, -2, -1]), ("uint4", [0xF1, 0x08], [1, 15, 8, 0])],
)
def test_weights_of_fewer_than_eight_bits(file, tmp_path, schema, dtype, packed, values):
    weights = file.constant(packed, "uint8", (0.5, 0))
    file.graph.tensors[weights].type, file.graph.tensors[weights].shape = getattr(schema.TensorType, dtype.upper()), [4]
    file.result("ADD", [file.input((4,)), file.inner("DEQUANTIZE", [weights])], options="Add")
    np.testing.assert_array_equal(run(file, tmp_path, np.zeros(4, np.float32)), np.multiply(values, 0.5))


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize(("begin", "length", "mask"), [(-3, 3, 0), (2, 3, 1), (1, 2, 0), (-20, 2, 0), (5, 3, 0)])
def test_a_strided_slice_with_an_offset(file, check, is_free, begin, length, mask):
    x, bounds = file.input((8,), name="x"), (file.constant([n]) for n in (begin, length, 1))
    file.graph.tensors[x].shapeSignature = [-1 if is_free else 8]
    file.result("STRIDED_SLICE", [x, *bounds], options="StridedSlice", offset=True, beginMask=mask)
    check({"x": np.arange(8, dtype=np.float32)})


def test_top_k_with_16_bit_indices(file, check):
    file.graph.outputs = [file.tensor("float32"), file.tensor("int16")]
    file.operator("TOPK_V2", [file.input((2, 9)), file.constant(3)], file.graph.outputs)
    check()


def test_an_option_that_armnb_does_not_know_is_refused(file, tmp_path):
    operands = [file.input((1, 4)), file.constant(BYTES, "float32")]
    file.result("FULLY_CONNECTED", operands, options="FullyConnected", quantSpec=[1, 2, 3])
    with pytest.raises(armnb.UnsupportedError, match="quant_spec"):
        armnb.load(file.save(tmp_path))


@pytest.mark.parametrize(("source", "target"), [("int32", "int8"), ("int32", "int16"), ("int16", "int32")])
def test_quantize_from_and_to_int32(file, check, source, target):
    x = file.input((4,), source, (0.25, 0), name="x")
    file.result("QUANTIZE", [x], target, (1.0 if source == "int32" else 0.0625, 0))
    check({"x": np.array([-700, -13, 21, 400], source)})


def test_a_product_of_int8_that_gives_int32(file, check):
    operands = [file.input(shape, "int8", (0.5, 0)) for shape in ((2, 3, 5), (2, 5, 4))]
    file.result("BATCH_MATMUL", operands, "int32", (0.25, 0), "BatchMatMul")
    check()


def test_nearest_resize_with_both_flags(file, check):
    operands = [file.input((1, 4, 5, 2)), file.constant([7, 3])]
    flags = {"alignCorners": True, "halfPixelCenters": True}
    file.result("RESIZE_NEAREST_NEIGHBOR", operands, options="ResizeNearestNeighbor", **flags)
    check()


def test_two_names_of_a_signature_for_one_tensor(file, tmp_path, schema):
    y = file.result("NEG", [x := file.input((2,))])
    file.model.signatureDefs = [signature(schema, "main", 0, {"a": x, "b": x}, {"first": y, "second": y})]
    model, values = armnb.compile(armnb.load(file.save(tmp_path))), np.float32([1, 2])
    for feed in {"a": values}, {"b": values}, {"a": values, "b": values}:
        results = model.run(feed)
        assert results["first"].tolist() == results["second"].tolist() == [-1, -2]
    with pytest.raises(armnb.InputError, match="another name"):
        model.run({"a": values, "b": values + 1})


def test_signatures_can_share_a_variable(file, tmp_path, schema):
    from support.tflite_files import TFLiteFile

    getter, adder, start = file, TFLiteFile(), TFLiteFile()
    for part in adder, start:
        part.model = file.model
        file.model.subgraphs.append(part.graph)
    handles = [part.inner("VAR_HANDLE", [], "resource", "VarHandle", sharedName="n") for part in (getter, adder, start)]
    start.operator("ASSIGN_VARIABLE", [handles[2], start.constant(10, "float32")], [])
    for part in getter, adder:
        part.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=2)
    value = getter.result("READ_VARIABLE", [handles[0]])
    total = adder.result("ADD", [adder.inner("READ_VARIABLE", [handles[1]]), adder.constant(1, "float32")])
    adder.operator("ASSIGN_VARIABLE", [handles[1], total], [])
    file.model.signatureDefs = [
        signature(schema, "get", 0, {}, {"y": value}),
        signature(schema, "add", 1, {}, {"y": total}),
    ]

    with pytest.warns(UserWarning, match="uses the variable 'n' too.*state_of"):
        get_net, add_net = (armnb.load(file.save(tmp_path), signature=name) for name in ("get", "add"))
    get = armnb.compile(get_net)
    add = armnb.compile(add_net, state_of=get)
    assert [get(), add(), add(), get(), get()] == [10, 11, 12, 12, 12]
    add.reset()
    assert get() == 10


def test_custom_options_behind_the_flatbuffer(file, tmp_path):
    operands = [
        file.input((1, 2, 2, 1)),
        file.constant(np.ones((1, 2, 2, 1)), "float32"),
        file.constant([0], "float32"),
    ]
    y = file.result("Convolution2DTransposeBias", operands)
    file.graph.tensors[y].shape = [1, 4, 4, 1]
    operator = file.graph.operators[0]
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 4096, 12
    (path := tmp_path / "large.tflite").write_bytes(file.content().ljust(4096, b"\0") + struct.pack("<3i", 1, 2, 2))
    x = np.float32([[1, 2], [3, 4]])
    result = armnb.compile(armnb.load(path))(x.reshape(1, 2, 2, 1))
    np.testing.assert_array_equal(result[0, ..., 0], np.kron(x, np.ones((2, 2))))


def test_weights_in_an_external_buffer(file, tmp_path, schema):
    weights = file.tensor("float32", shape=(2,))
    file.graph.tensors[weights].externalBuffer = 7
    file.model.externalBufferGroups = [
        schema.ExternalBufferGroupT("unused"),
        schema.ExternalBufferGroupT("weights.bin"),
    ]
    file.model.externalBuffers = [schema.ExternalBufferT(7, 1, 4, 8)]
    file.result("ADD", [file.input((2,)), weights], options="Add")
    with pytest.raises(armnb.FileError, match=r"'weights.bin', which is missing"):
        armnb.load(file.save(tmp_path))
    np.float32([9, 10, 20]).tofile(tmp_path / "weights.bin")
    assert run(file, tmp_path, np.float32([1, 2])).tolist() == [11, 22]


def test_a_mean_over_an_empty_axis_is_nan(file, tmp_path):
    file.result("MEAN", [file.input((2, 0)), file.constant([1])], options="Reducer")
    assert np.isnan(run(file, tmp_path, np.zeros((2, 0), np.float32))).all()
