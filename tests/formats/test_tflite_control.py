"""IF, WHILE, composites, sizes that depend on values, and signals, against LiteRT's reference kernels."""

import numpy as np
import pytest

import armnb
from support.peer import litert, noise
from support.tflite_files import schema


def scalar(value, dtype="int32"):
    return np.array(value, dtype)


@pytest.mark.parametrize("flag", [True, False])
def test_if(file, check, flag):
    operands = [
        file.input((1,), "bool", name="flag"),
        file.input((2, 3), name="x"),
        file.constant([1, 2, 3], "float32"),
    ]
    for code in "ADD", "MUL":
        branch = file.subgraph()
        branch.result(code, [branch.input((2, 3)), branch.input((3,))], options=code.title())
    file.result("IF", operands, options="If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    check({"flag": np.array([flag]), "x": np.float32([[1, 2, 3], [4, 5, 6]])})


def recurrence(file, joins_rows):
    """state = tanh(dense(state) + x[i]) for i below `count`. Each state is written to a row, or appended."""
    specs = [((), "int32"), ((), "int32"), ((2, 3), "float32"), ((4, 2, 3), "float32"), ((3, 3), "float32")]
    specs.append(((4, 2, 3), "float32"))
    test, body = file.subgraph(), file.subgraph()
    test.result("LESS", [test.input(*spec) for spec in specs][:2], "bool")
    i, count, state, x, weights, rows = (body.input(*spec) for spec in specs)
    following = body.inner("ADD", [i, body.constant(1)], "int32", "Add")

    def vector(first, rest):
        return body.inner("PACK", [first, body.constant(rest), body.constant(rest)], "int32", "Pack", valuesCount=3)

    cut = [x, vector(i, 0), vector(following, 0), body.constant([1, 1, 1])]
    step = body.inner("STRIDED_SLICE", cut, options="StridedSlice", beginMask=6, endMask=6, shrinkAxisMask=1)
    mixed = body.inner("FULLY_CONNECTED", [state, weights, -1], options="FullyConnected")
    state = body.inner("TANH", [body.inner("ADD", [mixed, step], options="Add")])
    parts = [rows, body.inner("EXPAND_DIMS", [state, body.constant(0)])]
    if joins_rows:
        parts[0] = body.inner("SLICE", [rows, body.constant([0, 0, 0]), vector(i, -1)])
        parts.append(body.inner("SLICE", [rows, vector(following, 0), body.constant([-1, -1, -1])]))
    body.graph.outputs = [
        following,
        count,
        state,
        x,
        weights,
        body.inner("CONCATENATION", parts, options="Concatenation"),
    ]

    operands = [file.constant(0), file.input((), "int32", name="count"), file.constant(np.zeros((2, 3)), "float32")]
    operands += file.input((4, 2, 3), name="x"), file.constant(np.arange(9).reshape(3, 3) / 9 - 0.4, "float32")
    operands.append(file.constant(np.ones((4, 2, 3)), "float32"))
    outputs = [file.tensor(dtype, shape=shape) for shape, dtype in specs]
    file.operator("WHILE", operands, outputs, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    file.graph.outputs = [outputs[0], outputs[2], outputs[3], outputs[5]]


@pytest.mark.parametrize("count", [0, 1, 4])
@pytest.mark.parametrize("joins_rows", [True, False])
def test_while(file, check, count, joins_rows):
    recurrence(file, joins_rows)
    check({"count": scalar(count), **noise([("x", (4, 2, 3), np.dtype("float32"))])})


def test_writing_a_row_keeps_a_loops_sizes_and_its_weights_fixed(file, tmp_path):
    recurrence(file, joins_rows=True)
    net = armnb.load(file.save(tmp_path))
    (body,) = (node.layer.body for node in net.nodes if node.layer.type == "Loop")
    assert not any(isinstance(node.layer, armnb.layers.Deferred) for node in body.nodes)
    assert [node.inputs[1].value is not None for node in body.nodes if node.layer.type == "FullyConnected"] == [True]
    with pytest.raises(armnb.InputError, match="out of range"):
        armnb.compile(net)(scalar(5), np.zeros((4, 2, 3), np.float32))


def composite(file, x, number):
    file.result("STABLEHLO_COMPOSITE", [x])
    operator = file.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT("mine.twice", number, [0])
    return operator.outputs[0]


def test_a_composite_is_spelt_out_each_time(file, check, tmp_path):
    inner = file.subgraph()
    inner.result("MUL", [inner.input((3,)), inner.constant(2, "float32")], options="Mul")
    composite(file, composite(file, file.input((3,), name="x"), 1), 1)
    check(expected=lambda feed: {"t1": 2 * feed["x"], "t2": 4 * feed["x"]})
    assert "stablehlo_composite_1/mul_0" in armnb.load(file.save(tmp_path)).summary().layer.tolist()


def test_a_subgraph_that_calls_itself_is_refused(file, tmp_path):
    composite(file, file.input((3,)), 0)
    with pytest.raises(armnb.FileError, match="call each other forever"):
        armnb.load(file.save(tmp_path))


@pytest.mark.parametrize(
    "masks",
    [{}, {"shrinkAxisMask": 5}, {"beginMask": 3, "endMask": 6}, {"ellipsisMask": 1, "newAxisMask": 2}],
    ids=str,
)
def test_a_strided_slice_takes_bounds_that_are_inputs(file, check, masks):
    operands = [file.input((4, 5, 6, 3), name="x"), file.input((3,), "int32", name="begin")]
    operands += file.input((3,), "int32", name="end"), file.constant([1, -2, 1])
    file.result("STRIDED_SLICE", operands, options="StridedSlice", **masks)
    x = np.arange(360, dtype=np.float32).reshape(4, 5, 6, 3)
    check({"x": x, "begin": scalar([1, -1, -2]), "end": scalar([3, 0, 9])})


def test_where_unique_and_what_follows_them(file, check):
    x = file.input((4, 5), name="x")
    places = file.result("WHERE", [file.inner("GREATER", [x, file.constant(0.2, "float32")], "bool")], "int64")
    signs = file.inner("SIGN", [file.inner("RESHAPE", [x, file.constant([-1])])])
    file.result("GATHER_ND", [x, places])
    file.graph.outputs += file.tensor("float32"), file.tensor("int32")
    file.operator("UNIQUE", [signs], file.graph.outputs[-2:], "Unique", idxOutType=schema.TensorType.INT32)
    check()


@pytest.mark.parametrize("sigma", [None, 0.0, 0.3])
@pytest.mark.parametrize("most", [4, 60])
def test_suppression(file, check, sigma, most):
    settings = [file.constant(most), *(file.constant(x, "float32") for x in (0.4, 0.1, sigma) if x is not None)]
    file.graph.outputs = list(map(file.tensor, ["int32", "int32"] if sigma is None else ["int32", "float32", "int32"]))
    code = "NON_MAX_SUPPRESSION_V4" if sigma is None else "NON_MAX_SUPPRESSION_V5"
    file.operator(code, [file.input((50, 4)), file.input((50,)), *settings], file.graph.outputs)
    check()


@pytest.mark.parametrize("starts", [[1, 2], [9, -3]])
def test_dynamic_update_slice(file, check, starts):
    file.result("DYNAMIC_UPDATE_SLICE", [file.input((4, 5)), file.input((2, 2)), file.constant(starts)])
    check()


def test_bits_one_hot_and_reversed_sequences(file, check):
    a, b, x = file.input((6,), "int32", name="a"), file.constant([0, 1, 5, 31, 40, -1]), file.input((3, 4), name="x")
    file.result("BITWISE_XOR", [a, b], "int32")
    file.result("RIGHT_SHIFT", [a, b], "int32")
    file.result("BITCAST", [x], "uint16")
    file.result("REVERSE_SEQUENCE", [x, file.constant([4, 0, 3])], options="ReverseSequence", seqDim=1, batchDim=0)
    values = [file.constant(value, "float32") for value in (2, -1)]
    file.result("ONE_HOT", [b, file.input((), "int32", name="depth"), *values], options="OneHot", axis=0)
    check({"a": scalar([7, -7, 999, -999, 5, 12]), "x": np.float32(np.arange(12).reshape(3, 4)), "depth": scalar(6)})


@pytest.mark.parametrize("lengths", [[4, 8], [2, 16]])
def test_a_spectrum_and_its_parts(file, check, lengths):
    spectrum = file.result("RFFT2D", [file.input((2, 3, 10)), file.constant(lengths)], "complex64")
    rows = file.inner("RESHAPE", [spectrum, file.constant([2, -1])], "complex64")
    squared = file.inner("MUL", [rows, rows], "complex64", "Mul")
    for code in "REAL", "IMAG", "COMPLEX_ABS":
        file.result(code, [squared])
    check(tolerance=1e-4)


@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_svdf_remembers_from_call_to_call(file, tmp_path, backend, kind):
    rng = np.random.default_rng(0)
    if kind == "int8":
        operands = [
            file.input((2, 5), kind, (0.02, 3)),
            file.constant(rng.integers(-127, 128, (6, 5)), kind, (0.01, 0)),
        ]
        operands.append(file.constant(rng.integers(-9000, 9000, (6, 4)), "int16", (1e-4, 0)))
        operands += file.constant([4e6, -4e6, 0], "int32", (5e-8, 0)), file.variable((2, 24), "int16", (5e-4, 0))
    else:
        weights = (file.constant(rng.normal(size=shape), kind) for shape in ((6, 5), (6, 4), 3))
        operands = [file.input((2, 5)), *weights, file.variable((2, 24))]
    file.result(
        "SVDF", operands, kind, (0.05, -128) if kind == "int8" else None, "SVDF", rank=2, fusedActivationFunction=1
    )
    model, (specs, theirs) = armnb.compile(armnb.load(file.save(tmp_path)), [backend, "CpuRef"]), litert(file.content())
    for seed in range(7):
        (ours,), (expected,) = model.run(noise(specs, seed)).values(), theirs(noise(specs, seed)).values()
        assert len(np.unique(expected)) > 1
        np.testing.assert_allclose(ours, expected, 1e-5, 1 if kind == "int8" else 1e-5, strict=True)


def test_noise_has_its_distribution(file, tmp_path):
    for code in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
        file.result(code, [file.constant([200, 500])], options="Random")
    file.result("MULTINOMIAL", [file.input((1, 2)), file.constant(50_000)], "int64", options="Random", seed=3)
    model, logits = armnb.compile(armnb.load(file.save(tmp_path))), np.log(np.float32([[0.25, 0.75]]))
    uniform, normal, classes = first = model(logits)
    measured = [uniform.mean(), uniform.var(), normal.mean(), normal.var(), classes.mean()]
    np.testing.assert_allclose(measured, [1 / 2, 1 / 12, 0, 1, 0.75], atol=0.015)
    assert not any(map(np.array_equal, first, model(logits)))
