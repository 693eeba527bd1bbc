"""This module has recurrent layers. They take their state as operands and give the new state as outputs.

The gates' weights are stacked in rows. Each operand may be float or quantized, independently of the others. A time step
is computed in float32, and the new state is stored with the old state's type and quantization. An LSTM with
`fixed_point` computes in integers instead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Layer, Quantization, TensorInfo, shapes
from armnb.graph.quantization import as_quantization
from armnb.layers import checks
from armnb.layers.elementwise import ActivationFunction

Operand = TypeVar("Operand")

FIXED_POINT_TYPES = {
    "x": "int8", "hidden": "int8", "cell": "int16", "input_weights": "int8", "recurrent_weights": "int8",
    "peephole": "int16", "layer_norm": "int16", "projection_weights": "int8",
}  # fmt: skip
FIXED_POINT_CELL_SCALES = [2.0**power for power in range(-15, -8)]
ROUNDING_OPERANDS = "x", "hidden", "input_weights", "recurrent_weights"


def can_round_inputs(x: TensorInfo, hidden: TensorInfo, *matrices: TensorInfo) -> bool:
    """Return whether an LSTM with these operands may have `rounds_inputs`."""

    def is_symmetric(weights: TensorInfo) -> bool:
        steps = weights.quantization
        return (
            weights.dtype == "int8" and steps is not None and steps.axis in (None, 0) and not steps.zero_points().any()
        )

    return x.dtype == hidden.dtype == "float32" and all(map(is_symmetric, matrices))


@dataclass(frozen=True, kw_only=True)
class RecurrentLayer(Layer):
    per_channel_operands = tuple(range(2, 11))
    states: ClassVar[tuple[str, ...]] = ("hidden",)

    activation: ActivationFunction = "TanH"

    def __post_init__(self) -> None:
        self._set(activation=checks.choice("the activation function", self.activation, ActivationFunction))

    @property
    def gates(self) -> int:
        """Return how many gates' weights are stacked in rows."""
        return 1

    @property
    def operand_names(self) -> tuple[str, ...]:
        """Return the names of the operands in order, for the options that are set."""
        return "x", *self.states, "input_weights", "recurrent_weights", "bias"

    def named(self, operands: Sequence[Operand]) -> dict[str, Operand]:
        """Return the operands by their names."""
        if len(operands) != len(names := self.operand_names):
            raise GraphError(f"takes the operands ({', '.join(names)}), but was given {len(operands)}")
        return dict(zip(names, operands, strict=True))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        weights = sum(tensor.size for name, tensor in self.named(inputs).items() if name.endswith("_weights"))
        return 2 * math.prod(inputs[0].sizes[:-1]) * weights

    def _new_states(self, operands: dict[str, TensorInfo], batch: shapes.Dim) -> tuple[TensorInfo, ...]:
        """Check all operands against the sizes of the weights, and return a TensorInfo for each new state."""
        checks.require_rank("the recurrent weights", operands["recurrent_weights"], "gates * units", "outputs")
        rows, outputs = operands["recurrent_weights"].sizes
        if not rows or not outputs or rows % self.gates:
            raise GraphError(f"the {rows} rows of the weights do not make {self.gates} gates of equal size")
        units = rows // self.gates
        if "projection_weights" not in operands and outputs != units:
            raise GraphError(f"the recurrent weights must be [{rows}, {units}], not {operands['recurrent_weights']}")
        expected: dict[str, shapes.Shape] = {
            "hidden": (batch, outputs),
            "cell": (batch, units),
            "input_weights": (rows, operands["x"].shape[-1]),
            "bias": (rows,),
            "recurrent_bias": (rows,),
            "peephole": (self.gates - 1, units),
            "layer_norm": (self.gates, units),
            "projection_weights": (outputs, units),
            "projection_bias": (outputs,),
            "lengths": (batch,),
        }
        for name, tensor in operands.items():
            (checks.require_indices if name == "lengths" else checks.require_real)(tensor)
            checks.require_shape(name, tensor, expected.get(name, tensor.shape))
            if name in self.states and tensor.quantization and tensor.quantization.axis is not None:
                raise GraphError(f"its state {name} cannot be quantized per channel")
        batch = shapes.common(batch, operands["hidden"].shape[0])
        return tuple(operands[name].reshaped((batch, expected[name][1])) for name in self.states)


@dataclass(frozen=True, kw_only=True)
class SequenceLayer(RecurrentLayer):
    """This is the base of the recurrent layers that run over a whole sequence.

    x is [batch, time, inputs], or [time, batch, inputs] if `time_major`. With `reverse`, the last step comes first.

    The outputs are the hidden state after every step, laid out as x is, and then the final states. With `lengths`, a
    last operand gives the number of steps in each sequence, and the output is 0 after those steps.
    """

    time_major: bool = False
    reverse: bool = False
    lengths: bool = False

    @property
    def operand_names(self) -> tuple[str, ...]:
        return (*super().operand_names, "lengths") if self.lengths else super().operand_names

    def infer(self, x: TensorInfo, *others: TensorInfo) -> tuple[TensorInfo, ...]:
        checks.require_rank("the input", x, *(("time", "batch") if self.time_major else ("batch", "time")), "inputs")
        states = self._new_states(self.named([x, *others]), x.shape[int(self.time_major)])
        return states[0].reshaped((*x.shape[:2], states[0].shape[1])), *states


@dataclass(frozen=True, kw_only=True)
class LstmLayer(RecurrentLayer):
    states = ("hidden", "cell")

    cell_clip: float = 0.0
    projection_clip: float = 0.0
    cifg: bool = False
    peephole: bool = False
    layer_norm: bool = False
    projection: bool = False
    fixed_point: bool = False
    gate_scales: tuple[float, ...] = ()
    unprojected: Quantization | None = None
    rounds_inputs: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "cell_clip", "projection_clip":
            if checks.number(name, getattr(self, name)) < 0:
                raise GraphError(f"{name} must be a positive bound, or 0 for no clipping")
        gate_scales = tuple(checks.number("a gate's scale", scale) for scale in checks.items(self.gate_scales))
        self._set(gate_scales=gate_scales, unprojected=as_quantization(self.unprojected))
        if len(gate_scales) != (self.gates if self.fixed_point and self.layer_norm else 0):
            raise GraphError(
                "gate_scales must have a scale for each gate if fixed_point and layer_norm are both set, and be "
                "empty otherwise"
            )
        if not all(2**-100 < scale < 2**100 for scale in gate_scales):
            raise GraphError(f"gate_scales must be positive and finite, not {gate_scales}")
        if self.unprojected:
            self.unprojected.check((), np.dtype("int8"))

    def _new_states(self, operands: dict[str, TensorInfo], batch: shapes.Dim) -> tuple[TensorInfo, ...]:
        states = super()._new_states(operands, batch)
        if self.fixed_point:
            self._check_fixed_point(operands)
        if self.rounds_inputs and not can_round_inputs(*(operands[name] for name in ROUNDING_OPERANDS)):
            raise GraphError(
                "rounds_inputs needs x and hidden in float32, and input and recurrent weights in quantized int8, "
                "with zero points of 0 and a scale for the whole matrix or for each row"
            )
        return states

    def _check_fixed_point(self, operands: dict[str, TensorInfo]) -> None:
        for name, tensor in operands.items():
            wanted = FIXED_POINT_TYPES.get(name)
            if wanted and not (
                tensor.dtype == wanted and tensor.quantization and tensor.quantization.axis in (None, 0)
            ):
                raise GraphError(f"with fixed_point, {name} must be quantized {wanted}, not {tensor}")
        cell = operands["cell"].quantization
        if self.activation != "TanH" or not cell or cell.zero_point or cell.scale not in FIXED_POINT_CELL_SCALES:
            raise GraphError("fixed_point needs TanH, and a cell with zero point 0 and a scale from 2**-15 to 2**-9")

    @property
    def gates(self) -> int:
        return 3 if self.cifg else 4

    @property
    def operand_names(self) -> tuple[str, ...]:
        optional = {
            "peephole": self.peephole,
            "layer_norm": self.layer_norm,
            "projection_weights": self.projection,
            "projection_bias": self.projection,
        }
        return *super().operand_names, *(name for name, is_present in optional.items() if is_present)


@dataclass(frozen=True, kw_only=True)
class Lstm(LstmLayer):
    """This layer computes one step of a long short-term memory. It gives the new (hidden, cell).

    Operands: x [batch, inputs], hidden [batch, outputs], cell [batch, units], input_weights [gates * units, inputs],
    recurrent_weights [gates * units, outputs] and bias [gates * units]. The gates are input, forget, cell and
    output; with `cifg` the input gate is left out, and is 1 - forget. These options add operands, in this order:

    - `peephole`: [gates - 1, units], the weights with which each gate except the cell gate reads the cell.
    - `layer_norm`: [gates, units], the scale of each gate's normalized sum. The bias is added after it.
    - `projection`: weights [outputs, units] and a bias [outputs], which project the result to the hidden state.

    With `fixed_point`, the step is computed in integers exactly as LiteRT computes it: the gates' sums are 16-bit
    numbers that saturate at ±8. `gate_scales` then gives the scales of the sums before `layer_norm`, and
    `unprojected` the quantization of the int8 values that enter the projection.

    With `rounds_inputs`, each row of x and of the hidden state is rounded to 256 steps that span 0 and the row's
    values. The two products with int8 weights then run on integers, as in a dynamic-range TFLite model.
    """

    encodings: ClassVar[dict[str, Any]] = {}

    def infer(self, x: TensorInfo, *others: TensorInfo) -> tuple[TensorInfo, ...]:
        checks.require_rank("the input", x, "batch", "inputs")
        operands = self.named([x, *others])
        for name, dtype in self.encodings.items():
            if operands[name].dtype != dtype:
                raise GraphError(f"{name} must be quantized {dtype}, not {operands[name]}; Lstm takes any type")
        return self._new_states(operands, x.shape[0])


@dataclass(frozen=True, kw_only=True)
class QLstm(Lstm):
    """This layer is an Lstm whose input and hidden state are int8 and whose cell is int16."""

    encodings: ClassVar[dict[str, Any]] = {"x": "int8", "hidden": "int8", "cell": "int16"}


@dataclass(frozen=True, kw_only=True)
class QuantizedLstm(Lstm):
    """This layer is an Lstm whose input and hidden state are uint8 and whose cell is int16."""

    encodings: ClassVar[dict[str, Any]] = {"x": "uint8", "hidden": "uint8", "cell": "int16"}


@dataclass(frozen=True, kw_only=True)
class UnidirectionalSequenceLstm(SequenceLayer, LstmLayer):
    """This layer runs an Lstm over a whole sequence.

    x is [batch, time, inputs], or [time, batch, inputs] if `time_major`. With `reverse`, the last step comes first.

    The outputs are the hidden state after every step, the final hidden state and the final cell. With `lengths`, a last
    operand gives the number of steps in each sequence, and the output is 0 after those steps.
    """


@dataclass(frozen=True, kw_only=True)
class Gru(SequenceLayer):
    """This layer runs a gated recurrent unit over a sequence, which is laid out as for UnidirectionalSequenceLstm.

    The outputs are the hidden state after every step, and the final hidden state.

    Operands: x, hidden, input_weights, recurrent_weights, bias and recurrent_bias. The gates are update, reset and new.
    If `reset_after`, the reset gate multiplies the new gate's recurrent sum. Otherwise it multiplies the hidden state
    before that sum is computed.
    """

    reset_after: bool = True

    @property
    def gates(self) -> int:
        return 3

    @property
    def operand_names(self) -> tuple[str, ...]:
        names = super().operand_names
        return *names[:5], "recurrent_bias", *names[5:]


@dataclass(frozen=True, kw_only=True)
class Rnn(SequenceLayer):
    """This layer computes hidden = activation(input_weights @ x + recurrent_weights @ hidden + bias) at each step.

    The sequence and the outputs are laid out as for Gru.
    """
