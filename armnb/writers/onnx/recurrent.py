"""This module writes ONNX's LSTM, GRU and RNN. A fixed-point LSTM is written as int64 arithmetic."""

from collections.abc import Sequence

import numpy as np

from armnb import layers
from armnb.backends.reference.fixed_point import ONE, sigmoid_table, split_multiplier, tanh_table
from armnb.backends.reference.fixed_point_lstm import GATE_INTEGER_BITS, FixedPointLstm
from armnb.formats.onnx.recurrent import GATE_ORDER, PEEPHOLE_ORDER
from armnb.graph import Array, Tensor
from armnb.layers.recurrent import LstmLayer, RecurrentLayer, SequenceLayer
from armnb.layers.shuffling import inverse
from armnb.writers.composer import FLOAT, Composer
from armnb.writers.lowerings.recurrent import Operands, dense, stepped
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step

ACTIVATIONS = {"TanH": "Tanh", "ReLu": "Relu", "Sigmoid": "Sigmoid"}
LACKING = ("cifg", "layer_norm", "projection", "cell_clip", "rounds_inputs")
EXACT_IN_FLOAT32 = 2**24


@writes(RecurrentLayer)
def recurrent(out: OnnxWriter, step: Step) -> Results:
    layer, given = step.layer, step.layer.named(step.inputs)
    if getattr(layer, "fixed_point", False):
        return _fixed_point(out, step)
    if not isinstance(layer, SequenceLayer) or any(getattr(layer, name, False) for name in LACKING):
        return None
    if layer.activation not in ACTIVATIONS or any(given[name].dtype != FLOAT for name in layer.states):
        return None
    code = "LSTM" if isinstance(layer, LstmLayer) else "GRU" if isinstance(layer, layers.Gru) else "RNN"
    operands, units = {name: out.real(x) for name, x in given.items()}, given["recurrent_weights"].sizes[1]

    def reordered(name: str, order: tuple[int, ...] = GATE_ORDER[code]) -> Tensor:
        by_gate = out.add(layers.Gather(), out.reshape(operands[name], len(order), -1), out.integers(inverse(order)))
        return out.reshape(by_gate, 1, -1, *(operands[name].sizes[1:] if name.endswith("weights") else ()))

    bias = reordered("bias")
    second_bias = reordered("recurrent_bias") if code == "GRU" else out.constant(np.zeros(bias.sizes), FLOAT)
    time_axis = 0 if layer.time_major else 1
    x = out.swapped(operands["x"], 0, time_axis)
    inputs: list[Tensor | None] = [x, reordered("input_weights"), reordered("recurrent_weights")]
    inputs += [out.joined([bias, second_bias], 1), out.cast(operands["lengths"], "int32") if layer.lengths else None]
    inputs += [out.expanded(operands[name], 0) for name in layer.states]
    inputs += [reordered("peephole", PEEPHOLE_ORDER)] if "peephole" in operands else []
    function = ACTIVATIONS[layer.activation]
    options = {
        "hidden_size": units,
        "direction": "reverse" if layer.reverse else "forward",
        "activations": {"LSTM": ["Sigmoid", function, function], "GRU": ["Sigmoid", function], "RNN": [function]}[code],
    } | ({"linear_before_reset": int(layer.reset_after)} if isinstance(layer, layers.Gru) else {})
    like = [x.reshaped((x.shape[0], 1, x.shape[1], units)), *(x.reshaped((1, x.shape[1], units)) for _ in layer.states)]
    history, *states = out.operator(code, inputs, like, **options)
    states = [out.add(layers.Squeeze(0), state) for state in states]
    if layer.lengths:  # for a length of 0, ONNX Runtime gives zeros instead of the initial state
        has_run = out.compare("Greater", out.reshape(operands["lengths"], -1, 1), 0)
        states = [out.select(has_run, new, operands[name]) for new, name in zip(states, layer.states, strict=True)]
    return [out.swapped(out.add(layers.Squeeze(1), history), 0, time_axis), *states]


def _shifted_right(out: Composer, x: Tensor, bits: Array | int) -> Tensor:
    """Return x / 2 ** bits, with a half rounded away from zero. An integer Div truncates."""
    divisor = np.left_shift(1, bits, dtype=np.int64)
    half = out.select(out.compare("Less", x, 0), out.constant(-(divisor // 2)), out.constant(divisor // 2))
    return out.binary("Div", out.binary("Add", x, half), out.constant(divisor))


def _scaled(out: Composer, x: Tensor, multiplier: Array) -> Tensor:
    """Return integers times a real factor, rounded twice as LiteRT does it."""
    mantissa, exponent = split_multiplier(multiplier)
    product = out.binary("Mul", x, out.constant(mantissa << np.maximum(exponent, 0)))
    return _shifted_right(
        out, out.binary("FloorDiv", out.binary("Add", product, 2**30), 2**31), np.maximum(-exponent, 0)
    )


def _fixed_point(out: OnnxWriter, step: Step) -> Results:
    """Write a fixed-point LSTM that matches CpuRef exactly. The sums are small enough to be exact in float32."""
    layer, given = step.layer, step.layer.named(step.inputs)
    constants = {name: x.value for name, x in given.items() if x.value is not None}
    if layer.peephole or layer.layer_norm or layer.projection or getattr(layer, "lengths", False):
        return None
    if not constants.keys() >= {"input_weights", "recurrent_weights", "bias"}:
        return None
    cell = FixedPointLstm(step.node, constants)
    if any(
        255 * np.abs(cell.steps(f"{side}_weights")).sum(axis=1).max() > EXACT_IN_FLOAT32
        for side in ("input", "recurrent")
    ):
        return None
    zero_point = int(cell.unprojected.zero_points())
    tables = sigmoid_table(), tanh_table(GATE_INTEGER_BITS), tanh_table(cell.cell_integer_bits)
    # Rotate the tables, so that a signed number is its own index: a negative index counts from the end.
    sigmoid, tanh, cell_tanh = (out.constant(np.roll(table, -(2**15)), "int16") for table in tables)

    def steps(name: str) -> Tensor:
        return out.binary("Sub", out.cast(out.plain(given[name]), "int64"), int(given[name].quantization.zero_points()))

    def sums(inner: Composer, x: Tensor, name: str) -> Tensor:
        return inner.cast(dense(inner, inner.cast(x, FLOAT), inner.constant(cell.steps(name), FLOAT)), "int64")

    def advance(inner: Composer, unused: Operands, from_input: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        def looked_up(table: Tensor, x: Tensor) -> Tensor:
            return inner.cast(inner.add(layers.Gather(), table, x), "int64")

        from_state = _scaled(inner, sums(inner, states[0], "recurrent_weights"), cell.recurrent_multipliers)
        total = inner.clipped(inner.binary("Add", from_input, from_state), -(2**15), ONE)
        gates = inner.add(layers.Splitter(layer.gates), total)
        forget = looked_up(sigmoid, gates[-3])
        admit = inner.binary("Sub", ONE, forget) if layer.cifg else looked_up(sigmoid, gates[0])
        admitted = _shifted_right(
            inner, inner.binary("Mul", admit, looked_up(tanh, gates[-2])), 15 + cell.cell_integer_bits
        )
        kept = _shifted_right(inner, inner.binary("Mul", forget, states[1]), 15)
        memory = inner.clipped(
            inner.binary("Add", kept, admitted), -cell.cell_limit or -(2**15), cell.cell_limit or ONE
        )
        shown = inner.binary("Mul", looked_up(sigmoid, gates[-1]), looked_up(cell_tanh, memory))
        hidden = inner.clipped(
            _scaled(inner, shown, np.asarray(cell.hidden_multiplier)), -128 - zero_point, 127 - zero_point
        )
        return [inner.binary("Add", hidden, zero_point - int(given["hidden"].quantization.zero_points())), memory]

    biased = out.binary("Add", sums(out, steps("x"), "input_weights"), out.constant(cell.bias))
    from_input = out.clipped(_scaled(out, biased, cell.input_multipliers), -(2**15), ONE)
    results = stepped(out, layer, advance, {}, from_input, [steps("hidden"), steps("cell")])
    outputs = []
    for result, name, y in zip(results[::-1], ("cell", "hidden", "hidden"), step.outputs[::-1], strict=False):
        like = given[name]
        stored = out.cast(out.binary("Add", result, int(like.quantization.zero_points())), like.dtype)
        outputs.append(out.stored_as(out.add(layers.Reinterpret(like.quantization), stored), y))
    return outputs[::-1]
