"""This module converts ONNX's LSTM, GRU and RNN. Each direction becomes one layer."""

from typing import Any

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Tensor

GATE_ORDER = {"LSTM": (0, 2, 3, 1), "GRU": (0, 1, 2), "RNN": (0,)}  # ONNX's order is input, output, forget, cell
PEEPHOLE_ORDER = (0, 2, 1)


@converts(*GATE_ORDER)
def recurrent(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    return _directions(op, emit, op.code, op.operand(1), op.operand(2))


@converts("com.microsoft.DynamicQuantizeLSTM")
def with_quantized_weights(op: OperatorContext, emit: OnnxEmitter) -> list[Tensor]:
    """Convert an LSTM whose weights are 8-bit and transposed. The weights are dequantized, and it computes in float."""

    def decoded(position: int, parameters: int) -> Tensor:
        scale, zero = (emit.reshape(emit.cast(op.operand(parameters + i), "float32"), 0, 1, -1) for i in (0, 1))
        steps = emit.binary("Sub", emit.cast(op.operand(position), "float32"), zero)
        return emit.transpose(emit.binary("Mul", steps, scale), (0, 2, 1))

    return _directions(op, emit, "LSTM", decoded(1, 8), decoded(2, 10))


def _directions(
    op: OperatorContext, emit: OnnxEmitter, kind: str, input_weights: Tensor, recurrent_weights: Tensor
) -> list[Tensor]:
    op.ignore("hidden_size", "activation_alpha", "activation_beta")
    op.require("input_forget", 0)
    direction, time_major = (
        op.require("direction", "forward", "reverse", "bidirectional"),
        not op.attribute("layout", 0),
    )
    x, units, order = op.operand(0), recurrent_weights.sizes[2], GATE_ORDER[kind]
    lengths = [emit.cast(op.operand(4), "int32")] if op.has(4) else []
    if lengths and (value := lengths[0].value) is not None and (value == x.shape[0 if time_major else 1]).all():
        lengths = []

    def part(tensor: Tensor, index: int, axis: int = 0) -> Tensor:
        return emit.add(layers.Gather(axis), tensor, emit.constant(index))

    def reordered(tensor: Tensor, gates: tuple[int, ...]) -> Tensor:
        by_gate = emit.add(layers.Gather(), emit.reshape(tensor, len(gates), -1), emit.constant(gates))
        return emit.reshape(by_gate, *tensor.sizes)

    def state(position: int, index: int) -> Tensor:
        if op.has(position):
            return part(op.operand(position), index, 0 if time_major else 1)
        return emit.add(*sized.fill(emit.values, emit.vector(emit.size(x, int(time_major)), units), 0, x.dtype))

    results = []
    for index, reverse in enumerate({"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]):
        options: dict[str, Any] = {"time_major": time_major, "reverse": reverse, "lengths": bool(lengths)}
        options["activation"] = _activation(op, kind, index)
        weights = [reordered(part(tensor, index), order) for tensor in (input_weights, recurrent_weights)]
        zeros = layers.Fill((2 * len(order) * units,), 0, x.dtype.name)
        both = part(op.operand(3), index) if op.has(3) else emit.add(zeros)
        biases = [reordered(half, order) for half in emit.add(layers.Splitter(2), both)]
        states, extras = [state(5, index)], []
        if kind == "GRU":
            layer: Any = layers.Gru(**options, reset_after=bool(op.attribute("linear_before_reset", 0)))
        else:
            biases, layer = [emit.binary("Add", *biases)], layers.Rnn(**options)
        if kind == "LSTM":
            states, layer = (
                [*states, state(6, index)],
                layers.UnidirectionalSequenceLstm(**options, peephole=op.has(7)),
            )
            extras = [emit.reshape(reordered(part(op.operand(7), index), PEEPHOLE_ORDER), 3, -1)] if op.has(7) else []
        results.append(emit.add(layer, x, *states, *weights, *biases, *extras, *lengths, is_main=True))

    axes = (1, 0, 0) if time_major else (2, 1, 1)
    return [
        emit.add(layers.Stack(axis) if outputs[1:] else layers.ExpandDims(axis), *outputs)
        for axis, outputs in zip(axes, zip(*results, strict=True), strict=False)
    ]


def _activation(op: OperatorContext, kind: str, direction: int) -> Any:
    """Return the cell's activation function.

    The gates must use the sigmoid, and all other activations must be equal.
    """
    count = {"LSTM": 3, "GRU": 2, "RNN": 1}[kind]
    names = [name.lower() for name in op.attribute("activations", [])[direction * count :][:count]]
    *gates, last = names or ["sigmoid", "tanh", "tanh"][-1 if kind == "RNN" else 0 :][:count]
    if gates != ["sigmoid", last][: count - 1] or last not in ("tanh", "relu", "sigmoid"):
        raise UnsupportedError(f"armnb lacks its activations {names}")
    return last
