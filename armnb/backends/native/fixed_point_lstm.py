"""This module builds an LSTM in fixed point.

One exact float product handles the inputs of all time steps. A second kernel then goes through the time steps.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armnb.backends.base import Workload
from armnb.backends.native.kernels import c_array, label
from armnb.backends.native.parts import Parts, constant, lowers
from armnb.backends.native.recurrent import Recurrence, in_whole_vectors, sequence_step, unsupported
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import LARGEST_STEP
from armnb.backends.reference import fixed_point
from armnb.backends.reference.fixed_point_lstm import GATE_INTEGER_BITS, FixedPointLstm
from armnb.backends.steps import Struct
from armnb.graph import Array, Node, Quantization, Tensor
from armnb.layers import Dequantize, FullyConnected, Reinterpret
from armnb.layers.recurrent import LstmLayer

EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class FixedPointRecurrence(Recurrence):
    """This layer is a Recurrence on whole numbers, with the multipliers and tables of `lstm`."""

    lstm: FixedPointLstm


def _constants(layer: LstmLayer, node: Node) -> FixedPointLstm:
    operands = layer.named(node.inputs).items()
    return FixedPointLstm(node, {name: tensor.value for name, tensor in operands if tensor.value is not None})


def _unsupported(layer: LstmLayer, node: Node) -> str | None:
    if not layer.fixed_point:
        return None
    if reason := unsupported(layer, node):
        return reason
    lstm = _constants(layer, node)
    if lstm.unprojected != node.inputs[1].quantization:
        return "its kernel cannot change the quantization"
    weights = (lstm.steps(name) for name in ("input_weights", "recurrent_weights"))
    largest_sum = LARGEST_STEP * max(np.abs(rows).sum(axis=1).max() for rows in weights) + np.abs(lstm.bias).max()
    return "its sums could be too large to be exact in float32" if largest_sum >= EXACT_IN_FLOAT32 else None


def _by_gate(layer: LstmLayer, rows: Array) -> Array:
    return in_whole_vectors(rows.reshape(layer.gates, -1, *rows.shape[1:]))


@lowers(LstmLayer, unless=_unsupported)
def input_product_first(layer: LstmLayer, parts: Parts, x: Tensor, hidden: Tensor, cell: Tensor, *_: Tensor) -> None:
    """Split the layer into one product for the inputs of all steps, and the recurrence."""
    if not (layer.fixed_point and x.quantization):
        return
    lstm = _constants(layer, parts.node)

    def as_floats(whole_numbers: Array) -> Tensor:
        return constant(_by_gate(layer, whole_numbers).astype(np.float32))

    steps = parts.add(Dequantize(), parts.add(Reinterpret(Quantization(1, x.quantization.zero_point)), x))
    product = FullyConnected(transpose_weights=True, keep_dims=True)
    sums = parts.add(product, steps, as_floats(lstm.steps("input_weights")), as_floats(lstm.bias))
    recurrence = FixedPointRecurrence(getattr(layer, "time_major", False), getattr(layer, "reverse", False), 0, lstm)
    no_bias = as_floats(np.zeros_like(lstm.bias))
    parts.finish(recurrence, sums, hidden, cell, as_floats(lstm.steps("recurrent_weights")), no_bias)


@builds(FixedPointRecurrence, unless=lambda layer, node: None)
def recurrence(layer: FixedPointRecurrence, request: Request) -> Workload:
    """Build the step that goes through a sequence in fixed point."""
    own_fields = request.packed("fixed-point tables", lambda: _fields(layer.lstm))

    def as_params(sequence: dict[str, Any]) -> Struct:
        return Struct("armnb_fixed_point_lstm *", {"sequence": sequence, **own_fields})

    kernel = request.kernel("fixed_point_lstm")
    step = sequence_step(layer, request, kernel, 1, as_params)
    return request.workload(label(kernel, request.node.inputs[1]), step)


def _fields(lstm: FixedPointLstm) -> dict[str, Any]:
    """Return the fields of an `armnb_fixed_point_lstm`, other than `sequence`."""

    def multipliers(factors: Array) -> Any:
        pairs = np.stack(fixed_point.split_multiplier(_by_gate(lstm.layer, factors)), axis=1)
        return c_array(pairs.astype(np.int32), "armnb_multiplier[]")

    def table(entries: Array) -> Any:
        return c_array(entries.astype(np.int16), "int16_t[]")

    return {
        "input_multipliers": multipliers(lstm.input_multipliers),
        "state_multipliers": multipliers(lstm.recurrent_multipliers),
        "hidden_multiplier": [int(part) for part in fixed_point.split_multiplier(lstm.hidden_multiplier)],
        "sigmoid": table(fixed_point.sigmoid_table()),
        "gate_tanh": table(fixed_point.tanh_table(GATE_INTEGER_BITS)),
        "cell_tanh": table(fixed_point.tanh_table(lstm.cell_integer_bits)),
        "cell_integer_bits": lstm.cell_integer_bits,
        "cell_low": -lstm.cell_limit or -(2**15),
        "cell_high": lstm.cell_limit or fixed_point.ONE,
        "cifg": bool(lstm.layer.cifg),
    }
