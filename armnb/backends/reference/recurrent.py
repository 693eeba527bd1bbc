"""This module has CpuRef's functions for recurrent layers: one time step of each, and the loop that they share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from armnb.backends.base import entry_for
from armnb.backends.reference.elementwise import activation
from armnb.backends.reference.fixed_point_lstm import FixedPointLstm
from armnb.backends.reference.normalization import standardized
from armnb.backends.reference.quantized_weights import rounded_in_range
from armnb.backends.reference.table import on_stored_values, real_values, recode
from armnb.errors import InputError
from armnb.graph import Array, Layer, Node
from armnb.layers import Activation, Gru, Rnn
from armnb.layers.recurrent import LstmLayer, RecurrentLayer, SequenceLayer

LAYER_NORM_EPSILON = 1e-8

Weights = dict[str, Array]


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def squash(layer: RecurrentLayer, x: Array) -> Array:
    return activation(Activation(layer.activation), x)


def clipped(x: Array, bound: float) -> Array:
    return x.clip(-bound, bound) if bound else x


def lstm_step(layer: LstmLayer, weights: Weights, x: Array, hidden: Array, cell: Array) -> list[Array]:
    if layer.rounds_inputs:
        x, hidden = (rounded_in_range(rows.astype(np.float32), 1).astype(rows.dtype) for rows in (x, hidden))
    sums = np.split(x @ weights["input_weights"].T + hidden @ weights["recurrent_weights"].T, layer.gates, axis=1)
    biases = np.split(weights["bias"], layer.gates)

    def gate(index: int, seen: Array | None) -> Array:
        """Return one gate's sum, before its activation. `seen` is the cell that its peephole reads.

        Gates are counted from the end, because the input gate may be missing. The cell gate, -2, has no peephole.
        """
        total = sums[index]
        if layer.peephole and seen is not None:
            total = total + seen * weights["peephole"][index + (index < -2)]
        if layer.layer_norm:
            total = standardized(total, (1,), LAYER_NORM_EPSILON) * weights["layer_norm"][index]
        return total + biases[index]

    forget = sigmoid(gate(-3, cell))
    admit = 1 - forget if layer.cifg else sigmoid(gate(-4, cell))
    cell = clipped(forget * cell + admit * squash(layer, gate(-2, None)), layer.cell_clip)
    hidden = sigmoid(gate(-1, cell)) * squash(layer, cell)
    if layer.projection:
        hidden = clipped(hidden @ weights["projection_weights"].T + weights["projection_bias"], layer.projection_clip)
    return [hidden, cell]


def gru_step(layer: Gru, weights: Weights, x: Array, hidden: Array) -> list[Array]:
    from_input = np.split(x @ weights["input_weights"].T + weights["bias"], 3, axis=1)

    def from_state(gate: int, state: Array) -> Array:
        return state @ np.split(weights["recurrent_weights"], 3)[gate].T + np.split(weights["recurrent_bias"], 3)[gate]

    update, reset = (sigmoid(from_input[gate] + from_state(gate, hidden)) for gate in (0, 1))
    remembered = reset * from_state(2, hidden) if layer.reset_after else from_state(2, reset * hidden)
    return [update * hidden + (1 - update) * squash(layer, from_input[2] + remembered)]


def rnn_step(layer: Rnn, weights: Weights, x: Array, hidden: Array) -> list[Array]:
    return [squash(layer, x @ weights["input_weights"].T + hidden @ weights["recurrent_weights"].T + weights["bias"])]


STEPS: dict[type[Layer], Callable[..., list[Array]]] = {LstmLayer: lstm_step, Gru: gru_step, Rnn: rnn_step}


@on_stored_values(RecurrentLayer)
def recurrent(node: Node, *arrays: Array) -> list[Array]:
    layer: Any = node.layer
    operands, step = layer.named(list(map(real_values, node.inputs, arrays))), entry_for(layer, STEPS)
    stored_as = node.inputs[1 : 1 + len(layer.states)]
    states = list(arrays[1 : 1 + len(layer.states)])
    fixed_point = FixedPointLstm(node, layer.named(arrays)) if getattr(layer, "fixed_point", False) else None

    def advance(x: Array) -> list[Array]:
        if fixed_point:
            return fixed_point.step(x, *states)
        assert step is not None
        new = step(layer, operands, real_values(node.inputs[0], x), *map(real_values, stored_as, states))
        return [tensor.quantize(values) for tensor, values in zip(stored_as, new, strict=True)]

    if not isinstance(layer, SequenceLayer):
        results = advance(arrays[0])
    else:
        sequence = arrays[0] if layer.time_major else arrays[0].swapaxes(0, 1)
        lengths = operands.get("lengths", np.full(sequence.shape[1], len(sequence)))
        if ((lengths < 0) | (lengths > len(sequence))).any():
            raise InputError(f"the lengths {lengths.tolist()} are not all from 0 to {len(sequence)}")
        history = np.full((len(sequence), *states[0].shape), stored_as[0].quantize(0))
        for time in range(len(sequence))[:: -1 if layer.reverse else 1]:
            going = time < lengths
            states = [
                np.where(going[:, None], new, old) for new, old in zip(advance(sequence[time]), states, strict=True)
            ]
            history[time, going] = states[0][going]
        results, stored_as = (
            [history if layer.time_major else history.swapaxes(0, 1), *states],
            (stored_as[0], *stored_as),
        )
    return list(map(recode, results, stored_as, node.outputs))
