"""Names, signatures and buffers of TFLite files, and what happens with files that are bad."""

import pickle

import numpy as np
import pytest

import armnb
from support.peer import litert
from support.tflite_files import TFLiteFile, schema, small_model

IMAGE = np.random.default_rng(0).uniform(-1, 1, (1, 8, 8, 3)).astype(np.float32)


def test_layers_get_short_names_and_keep_the_files_own(tmp_path):
    summary = armnb.load(small_model().save(tmp_path)).summary().set_index("layer")
    names = ["image", "conv_2d_0_weights", "conv_2d_0_bias", "conv_2d_0", "relu6_0", "mean_1", "softmax_2", "output"]
    assert list(summary.index) == names
    assert summary.source_name["relu6_0"] == "model/conv/Relu6;" * 20
    assert list(summary.operator[["conv_2d_0", "relu6_0", "softmax_2"]]) == [0, 0, 2]


def test_tensors_are_found_by_the_files_names_and_by_their_layers(tmp_path):
    tensors = armnb.compile(armnb.load(small_model().save(tmp_path))).inspect(IMAGE)
    assert tensors["relu6_0"] is tensors["model/conv/Relu6;" * 20]
    assert "relu6_0" in tensors
    assert tensors.get("conv_2d_0") is None
    with pytest.raises(KeyError, match="optimize=False"):
        tensors["conv_2d_0"]
    np.testing.assert_allclose(tensors["mean_1"], tensors["relu6_0"].mean(axis=(1, 2)), rtol=1e-5)


def test_signature_names_work_beside_tensor_names(tmp_path):
    file = small_model("serving_default_x:0")
    ends = [schema.TensorMapT("x", file.graph.inputs[0])], [schema.TensorMapT("y", file.graph.outputs[0])]
    file.model.signatureDefs = [schema.SignatureDefT(*ends, signatureKey="serving_default")]
    model = armnb.compile(armnb.load(file.save(tmp_path)))
    results = model.run({"x": IMAGE})
    assert list(results) == list(pickle.loads(pickle.dumps(results))) == ["scores"]
    np.testing.assert_array_equal(results["y"], model.run({"serving_default_x:0": IMAGE})["scores"])


def test_shape_signature_frees_dimensions(tmp_path):
    file = small_model()
    file.graph.tensors[0].shapeSignature = [-1, -1, -1, 3]
    net = armnb.load(file.save(tmp_path))
    assert (net.inputs[0].shape, net.outputs[0].shape) == ((None, None, None, 3), (None, 4))
    assert net.example_shapes() == {"image": (1, 8, 8, 3)}
    assert armnb.compile(net)(np.zeros((5, 11, 3, 3))).shape == (5, 4)


def test_repeated_and_missing_tensor_names(tmp_path):
    file = TFLiteFile()
    x, inner = file.input((3,), name=""), file.tensor("float32", name="same")
    file.operator("NEG", [x], [inner])
    file.graph.outputs += [file.result("EXP", [inner], name="same"), x]
    results = armnb.compile(armnb.load(file.save(tmp_path))).run(np.ones(3))
    assert list(results) == ["same", "same_2", "tensor_0"]
    np.testing.assert_allclose(list(results.values()), [[np.exp(-1)] * 3] * 2 + [[1] * 3], rtol=1e-6)


def test_buffers_behind_the_flatbuffer(tmp_path):
    file = small_model()
    expected, buffer = litert(file.content())[1]({"image": IMAGE})["scores"], file.model.buffers[1]
    data, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = 4001, len(data)
    (path := tmp_path / "large.TFLITE").write_bytes(file.content().ljust(4001, b"\0") + data)
    np.testing.assert_allclose(armnb.compile(armnb.load(str(path)))(IMAGE), expected, rtol=1e-5)


def test_one_error_lists_every_missing_operator(tmp_path):
    file = TFLiteFile()
    x = file.input((4,))
    for code in ("HASHTABLE", "RELU", "my_op", "HASHTABLE"):
        x = file.result(code, [x])
    file.result("TRANSPOSE", [x, file.input((1,), "int32")])
    file.result("WHILE", [x], options="While", condSubgraphIndex=1, bodySubgraphIndex=1)
    for code in "LSH_PROJECTION", "SKIP_GRAM":  # nothing calls the second
        body = file.subgraph()
        body.result(code, [body.input((4,))])
    with pytest.raises(armnb.UnsupportedError) as caught:
        armnb.load(file.save(tmp_path))
    operators, reason, advice = str(caught.value).split("\n")
    assert "model.tflite: armnb lacks these operators: " in operators
    assert operators.endswith("HASHTABLE (2x), LSH_PROJECTION (1x), custom operator 'my_op' (1x).")
    assert reason.startswith("operator 4 (TRANSPOSE): its permutation is computed at run time")
    assert "run it in LiteRT" in advice


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: setattr(f.graph.tensors[1], "sparsity", schema.SparsityParametersT()), "damaged"),
        (lambda f: setattr(f.graph.tensors[0], "type", schema.TensorType.STRING), "'image': it is string"),
        (lambda f: setattr(f.graph.tensors[1], "shape", [4, 3, 3, 300]), "432 bytes do not fill"),
        (lambda f: setattr(f.graph.tensors[1], "buffer", 99), "refers to buffer 99"),
        (lambda f: setattr(f.graph.operators[0].builtinOptions, "strideH", 0), r"operator 0 \(CONV_2D\): stride"),
        (lambda f: setattr(f.graph.operators[1], "inputs", [3, 77]), "refers to tensor 77"),
        (lambda f: setattr(f.graph.operators[1], "inputs", [3, 0]), "computed at run time"),
        (lambda f: f.graph.operators[1].outputs.append(-1), "refers to tensor -1"),
        (lambda f: f.graph.operators.reverse(), "is read before anything writes it"),
        (lambda f: setattr(f.model, "version", 4), "schema version is 4"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, change, message):
    change(file := small_model())
    with pytest.raises(armnb.Error, match=f"model.tflite: .*{message}"):
        armnb.load(file.save(tmp_path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tflite", b"", "it is empty"),
        ("a.tflite", b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer"),
        ("a.tflite", b"\n<!DOCTYPE html><html>", "web page"),
        ("a.onnx", b"\x08\x07\x12\x07pytorch", "neither a TFLite nor an ONNX model"),
        ("a.pt", b"PK\x03\x04", "zip archive"),
        ("a.tflite", small_model().content()[:300], "damaged or cut short"),
    ],
    ids=["empty", "lfs", "html", "onnx", "zip", "cut"],
)
def test_a_file_that_is_no_model(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(armnb.FileError, match=f"{name}.*{message}"):
        armnb.load(tmp_path / name)


@pytest.mark.parametrize("name", ["absent.tflite", "."])
def test_a_path_that_is_no_file(tmp_path, name):
    with pytest.raises(armnb.FileError, match="cannot read"):
        armnb.load(tmp_path / name)
