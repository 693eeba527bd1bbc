"""This module builds LSTM and GRU.

One matrix product handles the inputs of all time steps. A second kernel then goes through the time steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armnb._native import lib
from armnb.backends.base import Workload
from armnb.backends.native.kernels import Kernel, format_of, label, unsupported_real
from armnb.backends.native.lowerings import as_float32
from armnb.backends.native.narrow_panels import NarrowWeights
from armnb.backends.native.narrow_products import NarrowProduct, could_overflow
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel, pack_filters
from armnb.backends.native.parts import Parts, constant, lowers
from armnb.backends.native.table import Request, builds
from armnb.backends.native.weights import Filters
from armnb.backends.steps import Step, Struct
from armnb.graph import Array, Layer, Node, Tensor
from armnb.layers import FullyConnected, Gru, QuantizedFullyConnected
from armnb.layers.recurrent import LstmLayer, RecurrentLayer, SequenceLayer


@dataclass(frozen=True)
class Recurrence(Layer):
    """A Recurrence is the part of an LSTM or a GRU that goes step by step.

    Its operands are the gates' sums from the input, the states, and then the recurrent weights and bias. If the
    layer `rounds_state` to 8 bits in each step, then the weights are int8, and their scales replace the bias.
    """

    time_major: bool
    reverse: bool
    cell_clip: float
    resets_before: bool = field(default=False, kw_only=True)
    rounds_state: bool = field(default=False, kw_only=True)


def unsupported(layer: RecurrentLayer, node: Node) -> str | None:
    """Return why the recurrent kernels cannot run the layer, or None if they can."""
    options = [name for name in ("peephole", "layer_norm", "projection", "lengths") if getattr(layer, name, False)]
    if layer.activation != "TanH":
        options.append(layer.activation)
    count = 1 + len(layer.states)
    if options:
        return f"its kernel lacks {' and '.join(options)}"
    if any(tensor.value is None for tensor in node.inputs[count:]):
        return "it packs weights and bias when compiling, but these are computed at run time"
    if getattr(layer, "rounds_inputs", False) and any(could_overflow(t.sizes[-1]) for t in node.inputs[count:][:2]):
        return "its sums could overflow"
    states = list(node.inputs[1:count])
    if isinstance(layer, SequenceLayer):  # its first output has every step's hidden state
        states.insert(0, states[0])
    if not all(new.same_encoding(old) for new, old in zip(node.outputs, states, strict=True)):
        return "its kernel cannot change the quantization"
    return unsupported_real(*node.inputs[:count])


@lowers(LstmLayer | Gru, unless=unsupported)
def input_product_first(layer: LstmLayer | Gru, parts: Parts, x: Tensor, *others: Tensor) -> None:
    """Split the layer into one product for the inputs of all steps, and the recurrence."""
    if isinstance(layer, LstmLayer) and layer.fixed_point:
        return
    operands = layer.named([x, *others])

    def by_gate(values: Array) -> Array:
        """Return the rows of all four or three gates, with each gate filled up to whole vectors."""
        values = values.reshape(layer.gates, -1, *values.shape[1:])
        if isinstance(layer, LstmLayer) and layer.cifg:
            # 1 - sigmoid(f) is sigmoid(-f). Quantized weights are negated by way of their scales.
            values = np.concatenate([values[:1] if values.dtype == np.int8 else -values[:1], values])
        return in_whole_vectors(values)

    def gates(name: str) -> Array:
        """Return an operand in float32."""
        return by_gate(operands[name].dequantize(np.asarray(operands[name].value)))

    def narrow_gates(name: str) -> tuple[Tensor, Tensor]:
        """Return quantized weights as plain int8, and their scales as a column."""
        weights = operands[name]
        assert weights.quantization
        scales = np.broadcast_to(weights.quantization.scales(), weights.sizes[:1])
        return constant(by_gate(np.asarray(weights.value))), constant(by_gate(scales[:, None]))

    x, bias = as_float32(parts, x), constant(gates("bias"))
    if getattr(layer, "rounds_inputs", False):
        dense, no_zero_point = QuantizedFullyConnected(x.sizes[-1], rounding="Row"), constant(np.zeros((1, 1), np.int8))
        sums = parts.add(dense, x, *narrow_gates("input_weights"), no_zero_point, bias)
        recurrent_constants = narrow_gates("recurrent_weights")
    else:
        weights = constant(gates("input_weights"))
        sums = parts.add(FullyConnected(transpose_weights=True, keep_dims=True), x, weights, bias)
        recurrent_bias = gates("recurrent_bias") if isinstance(layer, Gru) else np.zeros(bias.size, np.float32)
        recurrent_constants = constant(gates("recurrent_weights")), constant(recurrent_bias)
    recurrence = Recurrence(
        getattr(layer, "time_major", False),
        getattr(layer, "reverse", False),
        getattr(layer, "cell_clip", 0),
        resets_before=not getattr(layer, "reset_after", True),
        rounds_state=getattr(layer, "rounds_inputs", False),
    )
    states = others[: len(layer.states)]
    parts.finish(recurrence, sums, *states, *recurrent_constants)


def in_whole_vectors(by_gate: Array) -> Array:
    """Return [gates, units, ...] as [gates * width, ...], where zeros fill each gate up to whole vectors."""
    widths = [(0, 0)] * by_gate.ndim
    widths[1] = 0, -by_gate.shape[1] % lib.ARMNB_WIDEST_VECTOR
    return np.pad(by_gate, widths).reshape(-1, *by_gate.shape[2:])


@builds(Recurrence, unless=lambda layer, node: None)
def recurrence(layer: Recurrence, request: Request) -> Workload:
    """Build the step that goes through the sequences."""
    states = request.node.inputs[1:-2]
    kernel = request.kernel("lstm" if len(states) == 2 else "gru")
    step = sequence_step(layer, request, kernel, states[0].sizes[0], lambda fields: Struct("armnb_recurrent *", fields))
    return request.workload(label(kernel, states[0]), step)


def sequence_step(
    layer: Recurrence, request: Request, kernel: Kernel, rows: int, as_params: Callable[[dict[str, Any]], Struct]
) -> Step:
    """Return the step of a kernel that takes `rows` sequences at a time.

    `as_params` gets the fields of `armnb_recurrent`.
    """
    sums, *states, weights, bias = request.node.inputs
    (batch, units), channels, outputs = states[0].sizes, bias.size, request.node.outputs
    steps = sums.size // channels // batch
    if len(outputs) == len(states):  # one step, whose output is its last state
        outputs = outputs[0], *outputs
    matrix, column = np.asarray(weights.value), np.asarray(bias.value)
    product = {"output": format_of(sums), "out_channels": channels, "out_stride": channels}
    if layer.rounds_state:
        dense = QuantizedFullyConnected(units, rounding="Row")
        narrow = NarrowProduct.of(dense, channels, request, lambda: NarrowWeights.symmetric(matrix, column))
        products = {"product": product, "rounded": narrow.fields(**product)}
    else:
        gemm = choose_kernel(request.kernels("gemm_float"), rows, channels, units)
        packed = request.packed(label(gemm, sums), lambda: pack_filters(Filters(matrix, column, column), gemm, sums))
        products = {"product": product | {"gemm": gemm} | packed}
    params = products | {
        "hidden": format_of(states[0]),
        "cell": format_of(states[-1]),
        "units": units,
        "steps": steps,
        "step_stride": batch if layer.time_major else 1,
        "batch_stride": 1 if layer.time_major else steps,
        "reverse": bool(layer.reverse),
        "resets_before": layer.resets_before,
        "cell_clip": layer.cell_clip or math.inf,
    }
    return Step(
        kernel,
        as_params(params),
        (sums, *states),
        outputs[0],
        items=batch,
        cycles=sums.size * units // MULTIPLY_ADDS_PER_CYCLE,
        pieces_per_thread=1,  # each piece reads all the weights in every step
        more_outputs=outputs[1:],
    )
