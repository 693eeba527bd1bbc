"""This module lowers a recurrent layer to the layers of one time step, with a Loop around them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnb import layers
from armnb.backends.reference.recurrent import LAYER_NORM_EPSILON
from armnb.graph import Tensor, TensorInfo
from armnb.layers.recurrent import LstmLayer, RecurrentLayer, SequenceLayer
from armnb.writers.base import Writer
from armnb.writers.composer import Composer, Recorder
from armnb.writers.lowerings.products import rounded_in_range
from armnb.writers.rules import Results, Step, lowers

Operands = dict[str, Tensor]
Advance = Callable[[Composer, Operands, Tensor, Sequence[Tensor]], list[Tensor]]
"""`advance(out, operands, input_sums, states)` returns the states after one step."""


def dense(out: Composer, x: Tensor, weights: Tensor, *bias: Tensor) -> Tensor:
    """Return x @ weights.T + bias."""
    return out.add(layers.FullyConnected(transpose_weights=True, keep_dims=True), x, weights, *bias)


def _lstm_step(
    out: Composer, layer: Any, weights: Operands, sums: Tensor, hidden: Tensor, cell: Tensor
) -> list[Tensor]:
    if layer.rounds_inputs:
        hidden = rounded_in_range(out, hidden, -1)
    total = out.binary("Add", sums, dense(out, hidden, weights["recurrent_weights"]))
    gates = out.add(layers.Splitter(layer.gates), total)

    def row(name: str, index: int) -> Tensor:
        table = weights[name] if name != "bias" else out.reshape(weights[name], layer.gates, -1)
        return out.add(layers.Gather(), table, out.constant(index % table.sizes[0], "int32"))

    def gate(index: int, seen: Tensor | None) -> Tensor:
        """Compute one gate.

        Gates are counted from the end, because the input gate may be missing. The cell gate, -2, has no peephole.
        """
        y = gates[index]
        if layer.peephole and seen is not None:
            y = out.binary("Add", y, out.binary("Mul", seen, row("peephole", index + (index < -2))))
        if layer.layer_norm:
            y = out.add(
                layers.LayerNormalization(-1, LAYER_NORM_EPSILON), y, row("layer_norm", index), row("bias", index)
            )
        return out.activation(layer.activation if seen is None else "Sigmoid", y)

    def clipped(x: Tensor, bound: float) -> Tensor:
        return out.clipped(x, -bound, bound) if bound else x

    forget = gate(-3, cell)
    admitted = out.binary("Mul", out.binary("Sub", 1, forget) if layer.cifg else gate(-4, cell), gate(-2, None))
    cell = clipped(out.binary("Add", out.binary("Mul", forget, cell), admitted), layer.cell_clip)
    hidden = out.binary("Mul", gate(-1, cell), out.activation(layer.activation, cell))
    if layer.projection:
        hidden = dense(out, hidden, weights["projection_weights"], weights["projection_bias"])
    return [clipped(hidden, layer.projection_clip if layer.projection else 0), cell]


def _gru_step(out: Composer, layer: Any, weights: Operands, sums: Tensor, hidden: Tensor) -> list[Tensor]:
    from_input = out.add(layers.Splitter(3), sums)
    matrices, biases = (
        out.add(layers.Splitter(3, 0), weights[name]) for name in ("recurrent_weights", "recurrent_bias")
    )

    def from_state(gate: int, state: Tensor) -> Tensor:
        return dense(out, state, matrices[gate], biases[gate])

    update, reset = (out.activation("Sigmoid", out.binary("Add", from_input[n], from_state(n, hidden))) for n in (0, 1))
    if layer.reset_after:
        remembered = out.binary("Mul", reset, from_state(2, hidden))
    else:
        remembered = from_state(2, out.binary("Mul", reset, hidden))
    new = out.activation(layer.activation, out.binary("Add", from_input[2], remembered))
    return [out.binary("Add", new, out.binary("Mul", update, out.binary("Sub", hidden, new)))]


def _rnn_step(out: Composer, layer: Any, weights: Operands, sums: Tensor, hidden: Tensor) -> list[Tensor]:
    return [out.activation(layer.activation, out.binary("Add", sums, dense(out, hidden, weights["recurrent_weights"])))]


@lowers(RecurrentLayer)
def recurrent(out: Writer, step: Step) -> Results:
    layer = step.layer
    if getattr(layer, "fixed_point", False):
        return None
    stored, operands = layer.named(step.inputs), layer.named([out.real(x) for x in step.inputs])
    one_step: Any = _lstm_step if isinstance(layer, LstmLayer) else _gru_step if layer.gates == 3 else _rnn_step

    def advance(inner: Composer, weights: Operands, sums: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(one_step(inner, layer, weights, sums, *states), layer.states, strict=True)
        return [inner.real(inner.stored_as(state, stored[name])) for state, name in pairs]

    if getattr(layer, "rounds_inputs", False):
        operands["x"] = rounded_in_range(out, operands["x"], -1)
    bias = [] if getattr(layer, "layer_norm", False) else [operands["bias"]]
    sums = dense(out, operands.pop("x"), operands.pop("input_weights"), *bias)
    results = stepped(out, layer, advance, operands, sums, [operands.pop(name) for name in layer.states])
    return [out.stored_as(result, y) for result, y in zip(results, step.outputs, strict=True)]


def stepped(
    out: Writer, layer: Any, advance: Advance, operands: Operands, sums: Tensor, states: list[Tensor]
) -> list[Tensor]:
    """Return a recurrent layer's outputs. `sums` are the products of all its inputs with the input weights."""
    if not isinstance(layer, SequenceLayer):
        return advance(out, operands, sums, states)
    time_axis = 0 if layer.time_major else 1
    if sums.shape[time_axis] == 1 and not layer.lengths:
        states = advance(out, operands, out.add(layers.Squeeze(time_axis), sums), states)
        return [out.expanded(states[0], time_axis), *states]
    sums = out.swapped(sums, 0, time_axis)
    body, captured = Recorder(), {name: x for name, x in operands.items() if x.value is None} | {"sums": sums}
    time, goes_on = (body.input(TensorInfo((), np.dtype(dtype))) for dtype in ("int64", "bool"))
    old, inner = [body.input(state) for state in states], operands | {n: body.input(x) for n, x in captured.items()}
    if layer.reverse:
        time = body.binary("Sub", body.binary("Sub", body.scalar(body.size(inner["sums"], 0)), 1), time)
    new = advance(body, inner, body.add(layers.Gather(), inner["sums"], time), old)
    shown = new[0]
    if layer.lengths:
        is_going = body.compare("Less", time, body.reshape(body.cast(inner["lengths"], "int64"), -1, 1))
        new, shown = (
            [body.select(is_going, *pair) for pair in zip(new, old, strict=True)],
            body.select(is_going, shown, 0),
        )
    loop = layers.Loop(body.network([goes_on, *new, shown]), len(states))
    *states, history = out.add(loop, out.scalar(out.size(sums, 0)), out.constant(True), *states, *captured.values())
    history = out.add(layers.ReverseV2(0), history) if layer.reverse else history
    return [out.swapped(history, 0, time_axis), *states]
