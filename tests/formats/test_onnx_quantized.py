"""Models that ONNX Runtime's own tools quantized."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import armnb
from support.peer import noise, onnxruntime

FEEDS = [noise([("x", (2, 3, 10, 10), np.dtype("float32"))], seed) for seed in range(4)]


def float_model(f):
    first = f.Relu(f.Conv(f.input("n", 3, 10, 10), f.weights(8, 3, 3, 3), f.weights(8), pads=[1] * 4))
    second = f.Conv(first, f.weights(8, 1, 3, 3), group=8, pads=[1] * 4)
    gated = f.Mul(f.Add(first, f.LeakyRelu(second)), f.Sigmoid(f.GlobalAveragePool(first)))
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    joined = f.Concat(f.MaxPool(gated, **window), f.AveragePool(first, **window), axis=1)
    hidden = f.Gemm(f.Flatten(joined), f.weights(12, 400) / 9, f.weights(12), transB=1)
    path = f.save(hidden, f.Softmax(f.MatMul(hidden, f.weights(12, 5))))
    onnx.shape_inference.infer_shapes_path(path)
    return path


def holds(path, share):
    """Each output's error, as a share of its size. Returns the workloads."""
    net, theirs = armnb.load(path), onnxruntime(path, plain=True)[1]
    models = [armnb.compile(net), armnb.compile(net, "CpuRef"), armnb.compile(net, optimize=False)]
    for feed in FEEDS:
        for name, expected in theirs(feed).items():
            for model in models:
                assert np.linalg.norm(model.run(feed)[name] - expected) <= share * np.linalg.norm(expected)
    return models[0].workloads


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(("activations", "per_channel"), [(QuantType.QUInt8, False), (QuantType.QInt8, True)])
def test_static_quantization_runs_on_the_integer_kernels(f, tmp_path, form, activations, per_channel):
    feeds = iter(FEEDS)
    options = {"quant_format": form, "activation_type": activations, "per_channel": per_channel}
    reader, path = SimpleNamespace(get_next=lambda: next(feeds, None)), tmp_path / "int8.onnx"
    # With all 8 bits of the weights, ONNX Runtime's AVX2 kernels saturate.
    quantization.quantize_static(float_model(f), path, reader, reduce_range=True, **options)
    workloads = holds(path, 0.02)
    weighted = workloads[workloads.type.str.contains("Convolution|FullyConnected")]
    assert weighted.kernel.str.contains("int8").tolist() == [True] * 4
    assert set(workloads.backend) == {"CpuAcc"}


def test_dynamic_quantization(f, tmp_path):
    quantization.quantize_dynamic(float_model(f), tmp_path / "int8.onnx", weight_type=QuantType.QUInt8)
    assert set(holds(tmp_path / "int8.onnx", 0.002).backend) == {"CpuAcc"}


def test_a_dynamically_quantized_lstm_is_near_its_float_self(f, tmp_path):
    y = f.LSTM(
        f.Reshape(f.input(2, 3, 10, 10), [20, 3, 10]),
        f.weights(2, 24, 10),
        f.weights(2, 24, 6),
        hidden_size=6,
        direction="bidirectional",
    )
    onnx.shape_inference.infer_shapes_path(f.save(y))
    quantization.quantize_dynamic(f.path, tmp_path / "int8.onnx", per_channel=True, reduce_range=True)
    assert b"DynamicQuantizeLSTM" in (tmp_path / "int8.onnx").read_bytes()
    holds(tmp_path / "int8.onnx", 0.02)


def test_stored_integers_stay_integers_to_other_operators(f):
    stored = f.QuantizeLinear(f.input(2, 8), 0.01, np.uint8(128))
    other = f.QuantizeLinear("x", 0.5, np.uint8(3))
    joined = f.DequantizeLinear(f.Concat(stored, other, axis=0), 2.0, np.uint8(7))
    f.check(f.Cast(f.Transpose(stored), to=6), f.Max(stored, other), joined)


def test_an_integer_input_shows_its_quantization(f):
    model = f.check(f.DequantizeLinear(f.input(4, dtype="int8"), 0.5, np.int8(-3)))
    assert model.network.inputs[0].quantization == armnb.Quantization(0.5, -3)
