"""Sets up the other runtimes with their fastest settings, for timing. The tests run them on a file just as it is."""

import platform
from collections.abc import Callable
from pathlib import Path

import measuring  # noqa: F401 (it puts the tests' helpers on the path)
import numpy as np
import onnx
from onnx import numpy_helper

from support.peer import onnxruntime, peer

Run = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]


def fastest(path: Path, threads: int) -> Run:
    """Return the file's own runtime: LiteRT with XNNPACK, or ONNX Runtime on a form of the model that suits it."""
    if path.suffix != ".onnx":
        return peer(path, threads=threads)[1]
    model = onnx.load(path)
    if model.ByteSize() >= 2**31:
        return peer(path, threads=threads)[1]
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    if model.ir_version >= 4:  # ONNX Runtime does not fold weights that a file also lists as inputs
        inputs = [tensor for tensor in model.graph.input if tensor.name not in weights]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
    if platform.machine() == "x86_64":
        _make_activations_unsigned(model.graph, weights)
    return onnxruntime(model.SerializeToString(), threads=threads)[1]


def _make_activations_unsigned(graph: onnx.GraphProto, weights: dict[str, onnx.TensorProto]) -> None:
    """Turn int8 activations into uint8 ones with the same real values.

    On x86, ONNX Runtime would otherwise run the quantized layers in float.
    """
    quantizers = [node for node in graph.node if node.op_type == "QuantizeLinear" and len(node.input) == 3]
    quantized = {node.output[0] for node in quantizers}
    readers = [node for node in graph.node if quantized.intersection(node.input)]
    zero_points = {node.input[2] if len(node.input) == 3 else "" for node in quantizers + readers}
    if (
        quantizers
        and all(name in weights and weights[name].data_type == onnx.TensorProto.INT8 for name in zero_points)
        and all(node.op_type == "DequantizeLinear" for node in readers)
        and quantized.isdisjoint(tensor.name for tensor in graph.output)
    ):
        for name in zero_points:
            shifted = numpy_helper.to_array(weights[name]).astype(np.int16) + 128
            graph.initializer.append(numpy_helper.from_array(shifted.astype(np.uint8), f"{name}/unsigned"))
        for node in quantizers + readers:
            node.input[2] += "/unsigned"
        del graph.value_info[:]


def openvino(path: Path, threads: int, feed: dict[str, np.ndarray]) -> Run:
    """Return OpenVINO, compiled for the shapes of `feed`, in float32 and for the least latency."""
    from openvino import Core

    core = Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: {name: x for port, x in request.infer(inputs).items() for name in port.get_names()}
