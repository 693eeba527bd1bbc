"""LSTMs and variables, over several runs, against LiteRT."""

import numpy as np
import pytest

import armnb
from support.peer import litert, noise
from support.tflite_files import TFLiteFile

BATCH, INPUTS, UNITS, TANH = 2, 3, 5, 4


def agrees_over_runs(file, folder, tolerance):
    net = armnb.load(file.save(folder))
    specs, theirs = litert(file.content(), plain=True)
    feeds = [noise(specs, seed) for seed in range(4)]
    expected = [theirs(feed) for feed in feeds]
    for backends, optimize in (["CpuAcc", "CpuRef"], True), (["CpuRef"], False):
        model = armnb.compile(net, backends, optimize=optimize)
        for _ in range(2):
            for feed, results in zip(feeds, expected, strict=True):
                for name, result in model.run(feed).items():
                    np.testing.assert_allclose(result, results[name], 0, tolerance, strict=True)
            model.reset()
    return armnb.compile(net).workloads


def lstm(file, code, shape, kind="float", cifg=False, peephole=False, norm=False, projection=False, **options):
    rng, integer, outputs = np.random.default_rng(0), kind == "integer", 4 if projection else UNITS
    x_scale, state = options.pop("x_scale", 1 / 64), (1 / 128, -3)

    def weights(*shape, bits=8):
        scale = np.float32(rng.uniform(0.5, 0.9) / 2 ** (bits - 1))
        stored = rng.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), shape)
        as_float = kind == "float" or (kind == "hybrid" and bits > 8)
        return (
            file.constant(stored * scale, "float32") if as_float else file.constant(stored, f"int{bits}", (scale, 0))
        ), scale

    def bias(size, step):
        values = rng.uniform(-0.5, 0.5, size)
        return (
            file.constant(np.rint(values / step), "int32", (step, 0)) if integer else file.constant(values, "float32")
        )

    def gates(count, make, present=True):
        return [make() if present and not (cifg and gate == 0) else (-1, 0) for gate in range(count)]

    x = file.input(shape, *(["int8", (x_scale, 5)] if integer else []))
    from_input, from_state = gates(4, lambda: weights(UNITS, INPUTS)), gates(4, lambda: weights(UNITS, outputs))
    peepholes = gates(3, lambda: weights(UNITS, bits=16 if integer else 8), peephole)
    norms = gates(4, lambda: weights(UNITS, bits=16), norm)
    steps = [scale / 1024 for _, scale in norms] if norm else [scale * x_scale for _, scale in from_input]
    biases = [bias(UNITS, step) if step else -1 for step in steps]
    projector, scale = weights(outputs, UNITS) if projection else (-1, 0)
    operands = [x, *(index for index, _ in from_input + from_state + peepholes), *biases, projector]
    operands.append(bias(outputs, scale / 128) if projection else -1)
    operands.append(file.variable((BATCH, outputs), *(["int8", state] if integer else [])))
    operands.append(file.variable((BATCH, UNITS), *(["int16", (2.0**-12, 0)] if integer else [])))
    table = "LSTM" if code == "LSTM" else "UnidirectionalSequenceLSTM"
    encoding = ("int8", state) if integer else ("float32", None)
    file.result(
        code, [*operands, *(index for index, _ in norms)], *encoding, table, fusedActivationFunction=TANH, **options
    )
    if integer:
        scales = [(2.0**-12, 0)] * 4 + [(1 / 128, 0) if projection else state]
        file.graph.operators[-1].intermediates = [file.tensor("int8", quantization) for quantization in scales]


@pytest.mark.parametrize(("kind", "tolerance"), [("float", 2e-5), ("hybrid", 0.03), ("integer", 0)])
@pytest.mark.parametrize(
    ("code", "shape", "options"),
    [
        ("LSTM", (BATCH, INPUTS), {}),
        ("LSTM", (BATCH, INPUTS), {"peephole": True}),
        ("LSTM", (BATCH, INPUTS), {"projection": True, "projClip": 0.5}),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (BATCH, 3, INPUTS), {"cifg": True, "cellClip": 0.4}),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (3, BATCH, INPUTS), {"timeMajor": True}),
        (
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            (3, BATCH, INPUTS),
            {"timeMajor": True, "cifg": True, "peephole": True, "norm": True},
        ),
    ],
)
def test_lstm(file, tmp_path, code, shape, options, kind, tolerance):
    lstm(file, code, shape, kind, **options)
    workloads = agrees_over_runs(file, tmp_path, tolerance)
    assert ("CpuRef" in workloads.backend.tolist()) == ("peephole" in options or "projection" in options)
    if "CpuRef" not in workloads.backend.tolist():
        assert workloads.kernel.str.contains("scaled8").any() == (kind == "hybrid")


def test_an_integer_lstm_whose_gates_saturate(file, tmp_path):
    lstm(file, "UNIDIRECTIONAL_SEQUENCE_LSTM", (BATCH, 9, INPUTS), "integer", x_scale=0.2)
    agrees_over_runs(file, tmp_path, 0)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_basic_lstm(file, check, dtype):
    rng, is_float = np.random.default_rng(0), dtype == "float32"
    byte, cell = ((dtype, None),) * 2 if is_float else (("uint8", (1 / 128, 128)), ("int16", (2.0**-11, 0)))
    steps, bias = rng.integers(-100, 100, (4 * UNITS, INPUTS + UNITS)), rng.integers(-9000, 9000, 4 * UNITS)
    constants = (
        [(steps / 128, dtype), (bias / 128**2, dtype)]
        if is_float
        else [(steps + 128, *byte), (bias, "int32", (128.0**-2, 0))]
    )
    operands = [
        file.input((BATCH, INPUTS), *byte),
        file.input((BATCH, UNITS), *byte),
        *(file.constant(*c) for c in constants),
    ]
    operands.append(file.input((BATCH, UNITS), *cell))
    outputs = [file.tensor(*encoding) for encoding in (byte, cell, byte, cell)]
    file.operator("LSTM", operands, outputs, "LSTM", fusedActivationFunction=TANH, kernelType=1)
    file.graph.outputs = outputs[:1]
    check()


@pytest.mark.parametrize("encoding", [("float32", None), ("int8", (0.1, 3))])
def test_a_streaming_buffer_in_a_resource_variable(file, tmp_path, encoding):
    def handle(part):
        return part.inner("VAR_HANDLE", [], "resource", "VarHandle", container="", sharedName="buffer")

    start = TFLiteFile()
    start.model = file.model
    file.model.subgraphs.append(start.graph)
    start.operator("ASSIGN_VARIABLE", [handle(start), start.constant([[1, 2, 3]], *encoding)], [])

    file.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    buffer, old, new = handle(file), file.tensor(*encoding, (1, 3)), file.tensor(*encoding, (1, 3))
    file.operator("READ_VARIABLE", [buffer], [old])
    joined = file.result("CONCATENATION", [old, file.input((1, 2), *encoding)], *encoding, "Concatenation", axis=1)
    file.operator("SLICE", [joined, file.constant([0, 2]), file.constant([1, 3])], [new])
    file.operator("ASSIGN_VARIABLE", [buffer, new], [])
    file.result("READ_VARIABLE", [buffer], *encoding)
    agrees_over_runs(file, tmp_path, 0)
