"""What can happen to a file of any format, and what only a `.armnb` file can get wrong."""

import math
import os
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import armnb
from support import conv_abs
from support.onnx_files import OnnxFile
from support.saved_files import put_together, taken_apart
from support.tflite_files import TFLiteFile, small_model


def saved(folder):
    conv_abs()[0].save(folder / "model.armnb")
    return folder / "model.armnb"


def onnx(folder):
    f = OnnxFile(folder)
    return f.save(f.Relu(f.Conv(f.input(1, 2, 3, 3), f.weights(2, 2, 1, 1))))


@pytest.fixture(params=[saved, onnx, lambda folder: small_model().save(folder)], ids=["armnb", "onnx", "tflite"])
def path(request, tmp_path):
    return request.param(tmp_path)


@pytest.mark.parametrize("name", ["MODEL.ONNX", "model.TFLite", "model.Armnb", "model", "módel.pt.txt"])
def test_the_extension_does_not_matter(path, name):
    expected = [node.name for node in armnb.load(path).nodes]
    assert [node.name for node in armnb.load(path.rename(path.with_name(name))).nodes] == expected


def test_a_file_cut_short_anywhere_is_refused_or_has_lost_nothing(path):
    content, net = path.read_bytes(), armnb.load(path)
    x = np.random.default_rng(0).normal(size=net.inputs[0].shape)
    expected, messages = armnb.compile(net)(x), []
    for size in range(1, len(content), 3):
        path.write_bytes(content[:size])
        try:
            np.testing.assert_array_equal(armnb.compile(armnb.load(path))(x), expected)
        except armnb.FileError as error:
            messages.append(str(error))
    assert len(messages) > len(content) / 4
    assert [message for message in messages if "cut short" not in message] == []


def test_a_flipped_bit_in_any_byte_of_a_saved_file_is_noticed(tmp_path):
    content = (path := saved(tmp_path)).read_bytes()
    for at, byte in enumerate(content):
        path.write_bytes(content[:at] + bytes([byte ^ 1 << at % 8]) + content[at + 1 :])
        with pytest.raises(armnb.FileError, match=r"damaged|cut short|format version"):
            armnb.load(path)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(armnb.FileError, match="a pipe or a device"):
        armnb.load(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xef\xbb\xbf<!doctype html>", "web page"),
        (b"\x1f\x8b\x08\0", "compressed"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b'{"error": "Not found"}', "JSON"),
    ],
)
def test_other_things_that_are_saved_as_models(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(armnb.FileError, match=f"model.onnx is not a model: .*{message}"):
        armnb.load(tmp_path / "model.onnx")


CONVOLUTION = "layers", 3


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ((*CONVOLUTION, "inputs", 0), "Abs", "'Conv2d': it reads the tensor 'Abs', which no layer before it writes"),
        ((*CONVOLUTION, "inputs", 0), "nothing", "reads the tensor 'nothing'"),
        ((*CONVOLUTION, "layer", "fields", "stride"), 0, "'Conv2d': stride must be an integer of at least 1"),
        ((*CONVOLUTION, "layer", "fields", "groups"), "two", "Convolution2d's groups cannot be 'two'"),
        ((*CONVOLUTION, "layer", "fields", "colour"), 1, "no field 'colour'.*upgrade"),
        ((*CONVOLUTION, "layer", "fields", "stride"), {"eval": "1"}, "not a kind of value"),
        ((*CONVOLUTION, "outputs", 0, "dtype"), "object", "'object' is not a data type"),
        ((*CONVOLUTION, "outputs", 0, "quantization"), 4, "no quantization 4; the file has 0"),
        ((*CONVOLUTION, "outputs", 0, "name"), "Input", "already a tensor named 'Input'"),
        ((*CONVOLUTION, "layout"), {"names": ["a"], "permutation": [0, 0, 1, 2]}, "its layout does not fit"),
        (("layers", 1, "layer", "fields", "value"), {"array": -1}, "no array -1; the file has 2"),
        (("layers", 1, "layer", "fields", "value"), {"array": 1}, r"the value is float32 \[3\] and not float32 \[3, 3"),
        (("layers", 5, "layer"), {"type": "Assign", "fields": {"variable": "v"}}, "there is no variable 'v'"),
        (("arrays", 1, "shape"), [300], r"array 1: float32 \[300\] is 1,200 bytes, but only 64 are left"),
        (("arrays",), [], "its arrays are 0 bytes, but its data is 320"),
        (("quantizations",), [[0.0, 0, None]], "scale must be positive and finite"),
        (("quantizations",), [[math.nan, 0, None]], "scale must be positive and finite"),
        (("layers",), None, "'layers' cannot be None"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(tmp_path, place, value, message):
    description, data = taken_apart((path := saved(tmp_path)).read_bytes())
    reduce(getitem, place[:-1], description)[place[-1]] = value
    path.write_bytes(put_together(description, data))
    with pytest.raises(armnb.FileError, match=f"model.armnb: .*{message}"):
        armnb.load(path)


@pytest.mark.parametrize("text", [b"{", b"\xff", b"[" * 100_000], ids=["open", "binary", "deep"])
def test_a_description_that_is_not_json(tmp_path, text):
    (tmp_path / "model.armnb").write_bytes(put_together(text, b""))
    with pytest.raises(armnb.FileError, match="not JSON"):
        armnb.load(tmp_path / "model.armnb")


@pytest.mark.parametrize("scale", [0, math.nan, -1, math.inf])
def test_a_scale_that_means_nothing(tmp_path, scale):
    file, f = TFLiteFile(), OnnxFile(tmp_path)
    file.result("LOGISTIC", [file.input((2,), "int8", (scale, 0))], "int8", (1 / 256, -128))
    with pytest.raises(armnb.FileError, match=r"scale must be positive and finite|tensor 't0' has a scale of 0"):
        armnb.load(file.save(tmp_path))
    x = np.array([1, -2], np.int8)
    path = f.save(f.DequantizeLinear(f.input(2, dtype="int8"), np.float32(scale)))
    np.testing.assert_array_equal(armnb.compile(armnb.load(path))(x), x * np.float32(scale))


@pytest.mark.parametrize("size", [-4, 4])
def test_a_buffer_of_the_wrong_size(tmp_path, size):
    file, f = small_model(), OnnxFile(tmp_path)
    file.model.buffers[2].data = np.zeros(16 + size, np.uint8)
    y = f.Add(f.input(4), np.ones(4))
    f.graph.initializer[0].raw_data = bytes(16 + size)
    for path in [f.save(y), *[file.save(tmp_path)] * (size < 0)]:  # LiteRT takes spare bytes as padding
        with pytest.raises(armnb.FileError, match=r"tensor '(t2|c0)': .*not f.*\[4\]"):
            armnb.load(path)


def test_any_byte_but_zero_is_true(tmp_path, backend):
    file = TFLiteFile()
    truths = file.constant([False] * 3, "bool")
    file.model.buffers[-1].data = np.array([0, 2, 255], np.uint8)
    file.result("LOGICAL_AND", [file.input((3,), "bool"), truths], "bool")
    result = armnb.compile(armnb.load(file.save(tmp_path)), backend)(np.ones(3, bool))
    assert result.view(np.uint8).tolist() == [0, 1, 1]
