"""Names, external data, refusals and damaged files."""

import numpy as np
import onnx
import pytest
from onnx import helper

import armnb
from support.peer import onnxruntime

IMAGE = np.random.default_rng(0).normal(size=(1, 2, 5, 4)).astype(np.float32)


def two_convolutions(f):
    first = f.Conv(f.input("batch", 2, 5, 4), f.weights(3, 2, 1, 1), name="conv")
    normed = f.BatchNormalization(first, *(abs(f.weights(3)) for _ in range(4)), name="norm")
    return f.Conv(f.Sigmoid(f.Relu(normed, name="relu")), f.weights(3, 3, 2, 2), name="conv_2")


def test_names_and_layouts_are_the_files(f):
    net = armnb.load(f.save(two_convolutions(f)))
    assert [(t.name, t.shape) for t in (*net.inputs, *net.outputs)] == [
        ("x", ("batch", 2, 5, 4)),
        ("t4", ("batch", 3, 4, 3)),
    ]
    model = armnb.compile(net)
    assert model.workloads.query("type != 'Transpose'").workload.tolist() == ["conv+norm+relu", "sigmoid_3", "conv_2"]

    expected = onnxruntime(f.save("t0", "t2", "t3"))[1]({"x": IMAGE})
    inner, unoptimized = model.inspect(IMAGE), armnb.compile(net, optimize=False).inspect(IMAGE)
    for values, name, tensor in [(inner, "t2", "t2"), (inner, "sigmoid_3", "t3"), (unoptimized, "conv", "t0")]:
        np.testing.assert_allclose(values[name], expected[tensor], 1e-5, 1e-6, strict=True)
    np.testing.assert_allclose(armnb.compile(net.extract("conv_2"))(expected["t3"]), expected["t4"], 1e-5, 1e-6)
    assert not armnb.diff(model, armnb.compile(net, "CpuRef", optimize=False), IMAGE).differs.any()


def test_a_part_keeps_its_shape_arithmetic(f):
    x = f.Neg(f.input("n", 6), name="neg")
    y = f.Reshape(f.Exp(x), f.Concat(f.Shape(x, end=1), [2, 3], axis=0), name="reshape")
    part = armnb.load(f.save(y)).extract("neg", "reshape")
    assert armnb.compile(part)(np.ones((4, 6))).shape == (4, 2, 3)


def test_initializers_listed_as_inputs_and_nodes_out_of_order(f):
    y = f.Neg(f.Add(f.input(3), [1.0, 2.0, 3.0]))
    f.input(3, name="c0")
    f.graph.node.reverse()
    net = armnb.load(f.save(y))
    assert [tensor.name for tensor in net.inputs] == ["x"]
    assert armnb.compile(net)(np.ones(3)).tolist() == [-2, -3, -4]


def test_placeholder_names_do_not_bind_dimensions(f):
    net = armnb.load(f.save(f.Neg(f.input(-1, "?", "?", "n"))))
    assert net.inputs[0].shape == (None, None, None, "n")


@pytest.mark.parametrize("mishap", [None, "missing", "short", "outside", "absolute", "link"])
def test_external_data(f, tmp_path, mishap, monkeypatch):
    y = two_convolutions(f)
    expected = onnxruntime(f.save(y))[1]({"x": IMAGE})[y]
    path, data = f.save(save_as_external_data=True, location="weights.bin", size_threshold=0), tmp_path / "weights.bin"
    monkeypatch.chdir("/")
    if mishap is None:
        np.testing.assert_allclose(armnb.compile(armnb.load(path))(IMAGE), expected, 1e-5, 1e-6)
        return
    if mishap in ("outside", "absolute", "link"):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = {"outside": "../weights.bin", "absolute": str(data)}.get(
            mishap, data.name
        )
        (tmp_path / "inner").mkdir()
        (tmp_path / "inner/weights.bin").symlink_to(data)
        (path := tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    else:
        data.unlink() if mishap == "missing" else data.write_bytes(b"1234")
    with pytest.raises(armnb.FileError, match=r"tensor 'c0': its data is in '.*weights\.bin'"):
        armnb.load(path)


def test_one_error_names_all_that_is_refused(f):
    x = f.input(3)
    body = f.subgraph(lambda: [f.Det(f.Det(x))])
    outputs = [f.If(f.input(dtype="bool"), then_branch=body, else_branch=body), f.SplitToSequence(x)]
    outputs += f.StringConcat(x, x), f.SoftmaxCrossEntropyLoss(x, x), f.Odd(f.Odd(x, domain="mine"), domain="mine")
    outputs += f.Relu(x, slope=2, name="leaky"), f.Relu(x, slope=3), f.Dropout(x, 0.5, True, name="drop")
    outputs.append(f.MaxPool(f.Odd(x, domain="mine"), kernel_shape=[2]))  # its operand's rank is only a guess
    f.graph.input.append(helper.make_tensor_value_info("words", onnx.TensorProto.STRING, [1]))
    with pytest.raises(armnb.UnsupportedError) as caught:
        armnb.load(f.save(*outputs))
    for words in (
        "Det (4x)",
        "StringConcat [strings]",
        "[training]",
        "mine.Odd (3x)",
        "input 'words': it is string",
        "node 'leaky' (Relu) and 1 more: armnb does not know its attribute 'slope'",
        "node 'drop' (Dropout): it is in training mode",
        "it is a sequence",
        "run it in ONNX Runtime",
    ):
        assert words in str(caught.value)
    assert "MaxPool" not in str(caught.value)


@pytest.mark.parametrize(
    ("write", "kind", "message"),
    [
        (
            lambda f, x: f.Reshape(x, f.input("n", dtype="int64"), name="r"),
            "Unsupported",
            "'r'.*shape must have a fixed number of values",
        ),
        (lambda f, x: f.Relu(x, slope=2), "Unsupported", "its attribute 'slope'"),
        (lambda f, x: f.Dropout(x, 0.5, True), "Unsupported", "training mode"),
        (lambda f, x: f.Cast(x, to=onnx.TensorProto.STRING), "Unsupported", "it is string"),
        (lambda f, x: setattr(f, "opset", 6) or f.Neg(x), "Unsupported", "opset is 6.*version_converter"),
        (lambda f, x: f.Add(x, "nothing"), "File", "'nothing' is read, but nothing writes it"),
        (lambda f, x: f.Neg(f.Add(x, "t1")), "File", "cycle"),
        (lambda f, x: f.Add(x, [1.0, 2.0]), "File", r"\(Add\).*do not broadcast"),
        (lambda f, x: f.Concat(x, x, axis="first"), "File", "axis must be an integer"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(f, write, kind, message):
    y = write(f, f.input(2, 3))
    with pytest.raises(getattr(armnb, f"{kind}Error"), match=f"model.onnx: .*{message}"):
        armnb.load(f.save(y))


def test_unknown_operators_can_be_drawn_counted_and_cut_off(f):
    x = f.Neg(f.input("n", 3), name="neg")
    y = f.Conv(f.Odd(x, domain="mine"), f.weights(1, 1, 1, 1))
    net = armnb.load(f.save(f.Cast(f.Det(x), to=1), y), strict=False)
    summary = net.summary().query("type == 'StandIn'")
    assert summary.variant.tolist() == ["mine.Odd", "Conv", "Det"]
    assert "Det" in net._repr_svg_()
    with pytest.raises(armnb.UnsupportedError, match="Det"):
        armnb.compile(net)
    assert armnb.compile(net.extract("x", "neg"))(np.ones((1, 3))).sum() == -3
