"""This module writes TFLite's LSTM operators, which keep their own state from run to run."""

from typing import Any

import numpy as np
import tflite

from armnb.backends.reference.fixed_point_lstm import GATE_SCALE, FixedPointLstm
from armnb.formats.tflite.recurrent import CELL_FUNCTIONS
from armnb.graph import Array, Assign, Quantization, Tensor
from armnb.layers.recurrent import LstmLayer, SequenceLayer, UnidirectionalSequenceLstm
from armnb.writers.composer import FLOAT
from armnb.writers.rules import Results, Step
from armnb.writers.tflite.tensors import OwnState
from armnb.writers.tflite.writer import TfliteWriter, writes

FUNCTIONS = {function: getattr(tflite.ActivationFunctionType, name) for name, function in CELL_FUNCTIONS.items()}
GATES = 4


def _keeps_its_own_state(out: TfliteWriter, step: Step) -> bool:
    """Return whether each state is a variable that starts at zero, and that only this layer reads and assigns."""
    for old, new in zip(step.inputs[1:3], step.outputs[-2:], strict=True):
        variable, readers = out.variables.get(old), [node.layer for node in out.readers[new]]
        is_assigned = any(isinstance(layer, Assign) and layer.variable == old.name for layer in readers)
        is_hidden = len(readers) == 1 or new is step.y
        if not (variable and is_assigned and is_hidden and len(out.readers[old]) == 1):
            return False
        if (variable.initial != old.quantize(0)).any():
            return False
    return True


@writes(LstmLayer, UnidirectionalSequenceLstm)
def lstm(out: TfliteWriter, step: Step) -> Results:
    layer, given = step.layer, step.layer.named(step.inputs)
    values: dict[str, Array] = {name: x.value for name, x in given.items() if x.value is not None}
    is_sequence = isinstance(layer, SequenceLayer)
    if (is_sequence and (layer.reverse or layer.lengths)) or layer.activation not in FUNCTIONS:
        return None
    if not (layer.fixed_point or all(x.dtype == FLOAT for x in step.inputs[:3])):
        return None
    if not values.keys() >= set(layer.operand_names[3:]) or not _keeps_its_own_state(out, step):
        return None
    matrices = [name for name in given if name.endswith("weights")]
    scales = {
        name: _scale_of_each_gate(given[name], 1 if name == "projection_weights" else layer.gates) for name in matrices
    }
    has_bytes = all(scales[name] is not None and given[name].dtype == "int8" for name in matrices)
    if layer.fixed_point and not has_bytes:
        return None
    keeps_integers = layer.fixed_point or (has_bytes and not layer.peephole)

    def by_gate(name: str, count: int, places: int, is_stored: bool) -> list[Tensor | None]:
        """Split an operand into a tensor for each gate. Without an input gate, the first entry is None."""
        if name not in given:
            return [None] * places
        parts = np.split(values[name] if is_stored else given[name].dequantize(values[name]), count)
        steps = _scale_of_each_gate(given[name], count) if is_stored else None
        tensors = [
            out.constant(
                part if name in matrices else part.ravel(), None, None if steps is None else Quantization(steps[gate])
            )
            for gate, part in enumerate(parts)
        ]
        return [*[None] * (places - count), *tensors]

    biases = by_gate("bias", layer.gates, GATES, False), by_gate("projection_bias", 1, 1, False)
    options: dict[str, Any] = {"CellClip": layer.cell_clip, "ProjClip": layer.projection_clip}
    if layer.rounds_inputs:
        options["AsymmetricQuantizeInputs"] = True
    if layer.fixed_point:
        biases, options["intermediates"] = _fixed_point_parts(out, step, values)
    states = [OwnState(x.shape, x.dtype, x.quantization, name=x.name) for x in step.inputs[1:3]]
    operands = [
        step.x,
        *by_gate("input_weights", layer.gates, GATES, keeps_integers),
        *by_gate("recurrent_weights", layer.gates, GATES, keeps_integers),
        *by_gate("peephole", layer.gates - 1, GATES - 1, layer.fixed_point),
        *biases[0],
        *by_gate("projection_weights", 1, 1, keeps_integers),
        *biases[1],
        *states,
        *by_gate("layer_norm", layer.gates, GATES, layer.fixed_point),
    ]
    options |= {"FusedActivationFunction": FUNCTIONS[layer.activation]} | (
        {"TimeMajor": layer.time_major} if is_sequence else {}
    )
    y = out.operator("UNIDIRECTIONAL_SEQUENCE_LSTM" if is_sequence else "LSTM", operands, step.y, **options)
    out.kept_by_operators.update(state.name for state in states)
    return [y, *states] if is_sequence else [y, states[1]]


def _scale_of_each_gate(weights: Tensor, count: int) -> Array | None:
    """Return each gate's scale, or None unless the weights are symmetric with one scale for all rows of a gate."""
    if not (steps := weights.quantization) or steps.zero_points().any() or steps.axis not in (None, 0):
        return None
    scales = np.broadcast_to(steps.scales(), weights.sizes[:1]).reshape(count, -1)
    return scales[:, 0] if (scales == scales[:, :1]).all() else None


def _fixed_point_parts(out: TfliteWriter, step: Step, values: dict[str, Array]) -> tuple[Any, list[Tensor]]:
    """Return the int32 biases, and the tensors that only carry the scales of the gates' sums and of their result."""
    layer, given, cell = step.layer, step.layer.named(step.inputs), FixedPointLstm(step.node, values)
    absent = GATES - layer.gates
    biases = [*[None] * absent, *(out.constant(part, "int32") for part in np.split(cell.bias, layer.gates))]
    projection = None
    if layer.projection:
        sum_step = given["projection_weights"].quantization.scales() * cell.unprojected.scales()
        projection = out.constant(
            np.rint(given["projection_bias"].dequantize(values["projection_bias"]) / sum_step), "int32"
        )
    scales = [GATE_SCALE] * absent + list(layer.gate_scales or [GATE_SCALE] * layer.gates)
    sums = [Tensor((0,), np.dtype("int16"), Quantization(scale), name="") for scale in scales]
    return (biases, [projection]), [*sums, Tensor((0,), np.dtype("int8"), cell.unprojected, name="")]
