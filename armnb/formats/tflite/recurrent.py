"""This module converts TFLite's LSTMs. The file has separate tensors for each gate, and they are stacked here."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tflite

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.builder import constant
from armnb.formats.tflite.context import FUSED_FUNCTIONS, OperatorContext, converts
from armnb.graph import Array, Quantization, Tensor, TensorInfo
from armnb.layers.recurrent import can_round_inputs

INPUT_WEIGHTS, RECURRENT_WEIGHTS, PEEPHOLES, BIASES, LAYER_NORMS = (
    range(1, 5), range(5, 9), range(9, 12), range(12, 16), range(20, 24)
)  # fmt: skip
PROJECTION, PROJECTION_BIAS, HIDDEN, CELL = range(16, 20)
CELL_FUNCTIONS = {"NONE": "Linear", "RELU": "ReLu", "RELU6": "BoundedReLu", "TANH": "TanH"}
FLOAT = TensorInfo((), np.dtype("float32"))
LAYER_NORM_BIAS_STEP = 2.0**-10  # times the scale of the normalization's weights


@converts("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(op: OperatorContext) -> None:
    options = op.options("LSTMOptions" if op.code == "LSTM" else "UnidirectionalSequenceLSTMOptions")
    if op.code == "LSTM" and options.KernelType() == tflite.LSTMKernelType.BASIC:
        _basic(op)
        return
    if (function := FUSED_FUNCTIONS.get(options.FusedActivationFunction())) not in CELL_FUNCTIONS:
        raise UnsupportedError(f"armnb lacks its activation {function}")
    x, hidden, cell = op.operand(0), op.operand(HIDDEN), op.operand(CELL)
    settings: dict[str, Any] = {
        "activation": CELL_FUNCTIONS[function],
        "cell_clip": options.CellClip(),
        "projection_clip": options.ProjClip(),
        "cifg": not op.has(INPUT_WEIGHTS[0]),
        "peephole": op.has(PEEPHOLES[-1]),
        "layer_norm": op.has(LAYER_NORMS[-1]),
        "projection": op.has(PROJECTION),
    }

    def gates(positions: range) -> range:
        return positions[settings["cifg"] :]

    if settings["layer_norm"]:
        bias_steps = [_scale(op, position) * LAYER_NORM_BIAS_STEP for position in gates(LAYER_NORMS)]
    else:
        bias_steps = [_scale(op, position) * _scale(op, 0) for position in gates(INPUT_WEIGHTS)]
    bias = np.concatenate([_real(op, *pair) for pair in zip(gates(BIASES), bias_steps, strict=True)])
    operands = [x, hidden, cell, _stacked(op, gates(INPUT_WEIGHTS), "input_weights")]
    operands += [_stacked(op, gates(RECURRENT_WEIGHTS), "recurrent_weights"), op.number(bias, FLOAT, "bias")]
    if x.dtype == "int8" and cell.dtype == "int16" and len(op.operator.intermediates) == len(BIASES) + 1:
        settings |= _fixed_point_settings(op, gates(range(len(BIASES))) if settings["layer_norm"] else ())
    if can_round_inputs(x, hidden, *operands[3:5]):
        settings["rounds_inputs"] = True
    for role, positions in ("peephole", PEEPHOLES), ("layer_norm", LAYER_NORMS):
        if settings[role]:
            operands.append(_row_for_each_gate(op, gates(positions), role, "fixed_point" in settings))
    if settings["projection"]:
        operands.append(_stacked(op, [PROJECTION], "projection_weights"))
        operands.append(op.number(_projection_bias(op, operands[-1].sizes[0]), FLOAT, "projection_bias"))

    if x.rank == 2:
        layer: Any = (layers.QLstm if x.dtype == "int8" else layers.Lstm)(**settings)
    else:
        layer = layers.UnidirectionalSequenceLstm(**settings, time_major=op.code == "LSTM" or options.TimeMajor())
    _finish(op, layer, operands, op.operator.outputs[:1], (HIDDEN, CELL))


def _fixed_point_settings(op: OperatorContext, normalized_gates: Iterable[int]) -> dict[str, Any]:
    """Return the parameters of an LSTM in fixed point.

    The operator's intermediate tensors hold the scale of each gate's sum, and then the scale of the projection's input.
    """
    *of_gates, unprojected = (op.builder.file.info(index).quantization for index in op.operator.intermediates)
    gate_scales = [quantization.scale for gate in normalized_gates if (quantization := of_gates[gate])]
    return {"fixed_point": True, "gate_scales": gate_scales, "unprojected": unprojected}


def _row_for_each_gate(op: OperatorContext, positions: range, role: str, keeps_integers: bool) -> Tensor:
    values = np.stack([_real(op, position) for position in positions])
    if not keeps_integers:
        return op.number(values, FLOAT, role)
    scales = Quantization([_scale(op, position).item() for position in positions], 0, 0)
    return op.number(values, TensorInfo(values.shape, np.dtype("int16"), scales), role)


def _finish(
    op: OperatorContext, layer: Any, operands: list[Tensor], outputs: tuple[int, ...], states: tuple[int, int]
) -> None:
    builder = op.builder
    results = builder.attach_all(
        layer, operands, op.name, outputs, op.operator.index, has_more=True, like=[op.declared]
    )
    builder.assigned.update(zip(map(op.index, states), results[-2:], strict=True))


def _scale(op: OperatorContext, position: int) -> Array:
    quantization = op.stored(position)[0].quantization
    return quantization.scales() if quantization else np.ones(())


def _real(op: OperatorContext, position: int, step: Any = 1) -> Array:
    """Return a constant's real values. An integer bias has no scale of its own, so `step` gives its scale."""
    info, value = op.constant_weights(position)
    return value * step if value.dtype == "int32" else info.dequantize(value)


def _projection_bias(op: OperatorContext, outputs: int) -> Array:
    if not op.has(PROJECTION_BIAS):
        return np.zeros(outputs)
    # The last intermediate tensor holds the scale of the projection's input.
    projected = next((op.builder.file.info(index).quantization for index in op.operator.intermediates[4:5]), None)
    return _real(op, PROJECTION_BIAS, _scale(op, PROJECTION) * (projected.scales() if projected else 1))


def _stacked(op: OperatorContext, positions: Iterable[int], role: str) -> Tensor:
    infos, values = zip(*(op.constant_weights(position) for position in positions), strict=True)
    values = tuple(np.diag(value) if value.ndim == 1 else value for value in values)  # an independently recurrent LSTM
    if any(info.dtype != infos[0].dtype or bool(info.quantization) != bool(infos[0].quantization) for info in infos):
        raise FileError(f"its {role.replace('_', ' ')} differ in type")
    rows = [
        np.broadcast_arrays(info.quantization.scales(), info.quantization.zero_points(), value[:, 0])[:2]
        for info, value in zip(infos, values, strict=True)
        if info.quantization
    ]
    quantization = (
        Quantization(np.concatenate([row[0] for row in rows]), np.concatenate([row[1] for row in rows]), 0)
        if rows
        else None
    )
    return op.add(constant(TensorInfo((), infos[0].dtype, quantization), np.concatenate(values)), role=role)


def _basic(op: OperatorContext) -> None:
    """Convert the oldest form of LSTM.

    It has one matrix for input and state, in the order input, cell, forget, output.
    """
    x, hidden, cell, info = op.operand(0), op.operand(1), op.operand(4), op.stored(2)[0]

    def reordered(values: Array) -> Array:
        return values.reshape(4, -1)[[0, 2, 1, 3]].reshape(values.shape)

    halves = np.split(reordered(op.parameter(2, "weights")), [x.sizes[-1]], axis=1)
    weights = [op.add(constant(info, half), role="weights") for half in halves]
    bias = op.number(reordered(_real(op, 3, _scale(op, 0) * _scale(op, 2))), FLOAT, "bias")
    layer = layers.QuantizedLstm() if x.quantization else layers.Lstm()
    _finish(op, layer, [x, hidden, cell, *weights, bias], op.operator.outputs[:2], (1, 4))
