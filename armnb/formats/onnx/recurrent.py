"""LSTM, GRU and RNN: a layer for each direction."""

from typing import Any

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats import sized
from armnb.formats.onnx.draft import Draft
from armnb.formats.onnx.site import Site, converts
from armnb.graph import Tensor

GATE_ORDER = {"LSTM": (0, 2, 3, 1), "GRU": (0, 1, 2), "RNN": (0,)}  # ONNX has input, output, forget, cell
PEEPHOLE_ORDER = (0, 2, 1)


@converts(*GATE_ORDER)
def recurrent(site: Site, draft: Draft) -> list[Tensor]:
    return _directions(site, draft, site.code, site.operand(1), site.operand(2))


@converts("com.microsoft.DynamicQuantizeLSTM")
def with_quantized_weights(site: Site, draft: Draft) -> list[Tensor]:
    """Its weights are 8-bit and transposed. They are decoded, and the layer computes in float."""

    def decoded(position: int, parameters: int) -> Tensor:
        scale, zero = (draft.reshape(draft.cast(site.operand(parameters + i), "float32"), 0, 1, -1) for i in (0, 1))
        steps = draft.binary("Sub", draft.cast(site.operand(position), "float32"), zero)
        return draft.transpose(draft.binary("Mul", steps, scale), (0, 2, 1))

    return _directions(site, draft, "LSTM", decoded(1, 8), decoded(2, 10))


def _directions(site: Site, draft: Draft, kind: str, input_weights: Tensor, recurrent_weights: Tensor) -> list[Tensor]:
    site.ignore("hidden_size", "activation_alpha", "activation_beta")
    site.require("input_forget", 0)
    direction, time_major = (
        site.require("direction", "forward", "reverse", "bidirectional"),
        not site.attribute("layout", 0),
    )
    x, units, order = site.operand(0), recurrent_weights.sizes[2], GATE_ORDER[kind]
    lengths = [draft.cast(site.operand(4), "int32")] if site.has(4) else []
    if lengths and (value := lengths[0].value) is not None and (value == x.shape[0 if time_major else 1]).all():
        lengths = []

    def part(tensor: Tensor, index: int, axis: int = 0) -> Tensor:
        return draft.add(layers.Gather(axis), tensor, draft.constant(index))

    def reordered(tensor: Tensor, gates: tuple[int, ...]) -> Tensor:
        by_gate = draft.add(layers.Gather(), draft.reshape(tensor, len(gates), -1), draft.constant(gates))
        return draft.reshape(by_gate, *tensor.sizes)

    def state(position: int, index: int) -> Tensor:
        if site.has(position):
            return part(site.operand(position), index, 0 if time_major else 1)
        return draft.add(*sized.fill(draft.known, draft.vector(draft.size(x, int(time_major)), units), 0, x.dtype))

    results = []
    for index, reverse in enumerate({"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]):
        options: dict[str, Any] = {"time_major": time_major, "reverse": reverse, "lengths": bool(lengths)}
        options["activation"] = _activation(site, kind, index)
        weights = [reordered(part(tensor, index), order) for tensor in (input_weights, recurrent_weights)]
        zeros = layers.Fill((2 * len(order) * units,), 0, x.dtype.name)
        both = part(site.operand(3), index) if site.has(3) else draft.add(zeros)
        biases = [reordered(half, order) for half in draft.add(layers.Splitter(2), both)]
        states, extras = [state(5, index)], []
        if kind == "GRU":
            layer: Any = layers.Gru(**options, reset_after=bool(site.attribute("linear_before_reset", 0)))
        else:
            biases, layer = [draft.binary("Add", *biases)], layers.Rnn(**options)
        if kind == "LSTM":
            states, layer = (
                [*states, state(6, index)],
                layers.UnidirectionalSequenceLstm(**options, peephole=site.has(7)),
            )
            extras = (
                [draft.reshape(reordered(part(site.operand(7), index), PEEPHOLE_ORDER), 3, -1)] if site.has(7) else []
            )
        results.append(draft.add(layer, x, *states, *weights, *biases, *extras, *lengths, is_main=True))

    axes = (1, 0, 0) if time_major else (2, 1, 1)
    return [
        draft.add(layers.Stack(axis) if outputs[1:] else layers.ExpandDims(axis), *outputs)
        for axis, outputs in zip(axes, zip(*results, strict=True), strict=False)
    ]


def _activation(site: Site, kind: str, direction: int) -> Any:
    """The gates' function has to be the sigmoid, and the others all one."""
    count = {"LSTM": 3, "GRU": 2, "RNN": 1}[kind]
    names = [name.lower() for name in site.attribute("activations", [])[direction * count :][:count]]
    *gates, last = names or ["sigmoid", "tanh", "tanh"][-1 if kind == "RNN" else 0 :][:count]
    if gates != ["sigmoid", last][: count - 1] or last not in ("tanh", "relu", "sigmoid"):
        raise UnsupportedError(f"armnb lacks its activations {names}")
    return last
