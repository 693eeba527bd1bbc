"""This module has CpuRef's functions for one step of an LSTM in fixed point.

A recurrent layer feeds its rounding errors back into itself. So the results keep matching LiteRT's over many calls only
if each step rounds and saturates exactly as LiteRT does.
"""

import math
from collections.abc import Mapping

import numpy as np

from armnb.backends.reference.fixed_point import (
    ONE,
    look_up,
    saturated,
    scaled,
    shifted_right,
    sigmoid_table,
    tanh_table,
)
from armnb.graph import Array, Node, Quantization, TensorInfo
from armnb.layers.recurrent import LstmLayer

GATE_INTEGER_BITS = 3
GATE_SCALE = np.float32(2.0**-12)
NORMALIZED_STEPS = 1024
"""The integer that stands for one standard deviation, after a layer normalization."""


class FixedPointLstm:
    """A FixedPointLstm holds a layer's multipliers and integer constants, and computes one time step with them."""

    def __init__(self, node: Node, stored: Mapping[str, Array]) -> None:
        assert isinstance(node.layer, LstmLayer)
        self.layer, self._stored = node.layer, stored
        self._tensors: dict[str, TensorInfo] = dict(self.layer.named(node.inputs))
        self._units = self._tensors["cell"].sizes[1]
        gate_scales = np.array(self.layer.gate_scales or [GATE_SCALE] * self.layer.gates, np.float32)
        self._gate_scales = gate_scales.repeat(self._units)

        input_step = self._scale("input_weights") * self._scale("x")
        self.input_multipliers = input_step / self._gate_scales
        self.recurrent_multipliers = self._scale("recurrent_weights") * self._scale("hidden") / self._gate_scales
        if self.layer.layer_norm:
            bias_step = self._scale("layer_norm").repeat(self._units) / NORMALIZED_STEPS
        else:
            bias_step = input_step
        self.bias = self._in_steps("bias", bias_step)

        cell_scale = float(self._scale("cell").item())
        self.cell_integer_bits = 15 + round(math.log2(cell_scale))
        self.cell_limit = int(min(self.layer.cell_clip / cell_scale, ONE))
        """The largest magnitude of a stored cell value, or 0 for no limit."""
        unprojected = self.layer.unprojected or self._tensors["hidden"].quantization
        assert unprojected is not None
        self.unprojected: Quantization = unprojected
        self.hidden_multiplier = np.float32(2.0**-30 / float(unprojected.scales()))

    def step(self, x: Array, hidden: Array, cell: Array) -> list[Array]:
        """Return the new hidden state and cell. The arguments and results are stored integers."""
        layer, cell = self.layer, cell.astype(np.int64)
        input_sums = self._tensors["x"].steps(x) @ self.steps("input_weights").T
        state_sums = self._tensors["hidden"].steps(hidden) @ self.steps("recurrent_weights").T
        # As in LiteRT, the input's part saturates before the state's part is added.
        sums = saturated(scaled(input_sums + (0 if layer.layer_norm else self.bias), self.input_multipliers))
        sums = saturated(sums + scaled(state_sums, self.recurrent_multipliers))

        def gate(number: int, seen_cell: Array) -> Array:
            return look_up(sigmoid_table(), self._gate_sum(sums, number, seen_cell))

        forget = gate(layer.gates - 3, cell)
        admit = ONE - forget if layer.cifg else gate(0, cell)
        candidate = look_up(tanh_table(GATE_INTEGER_BITS), self._gate_sum(sums, layer.gates - 2, None))
        admitted = shifted_right(admit * candidate, 15 + self.cell_integer_bits)
        cell = saturated(shifted_right(forget * cell, 15) + admitted)
        if self.cell_limit:
            cell = cell.clip(-self.cell_limit, self.cell_limit)

        shown = gate(layer.gates - 1, cell) * look_up(tanh_table(self.cell_integer_bits), cell)
        hidden = np.clip(scaled(shown, self.hidden_multiplier) + self.unprojected.zero_points(), -128, 127)
        if layer.projection:
            hidden = self._projected(hidden)
        return [hidden.astype(np.int8), cell.astype(np.int16)]

    def steps(self, name: str) -> Array:
        """Return an operand's stored values minus its zero point."""
        return self._tensors[name].steps(self._stored[name])

    def _gate_sum(self, sums: Array, number: int, seen_cell: Array | None) -> Array:
        """Return one gate's sum with 3 integer bits, after its peephole and its normalization."""
        columns = slice(number * self._units, (number + 1) * self._units)
        total = sums[:, columns]
        if self.layer.peephole and seen_cell is not None:
            row = min(number, self.layer.gates - 2)  # the cell gate has no peephole
            multiplier = self._scale("cell") * self._scale("peephole")[row] / self._gate_scales[columns]
            total = saturated(total + scaled(seen_cell * self.steps("peephole")[row], multiplier))
        if self.layer.layer_norm:
            scale = self._scale("layer_norm")[number]
            weighted = _normalized(total, scale) * self.steps("layer_norm")[number] + self.bias[columns]
            total = saturated(scaled(shifted_right(weighted, 10), scale / GATE_SCALE))
        return total

    def _projected(self, hidden: Array) -> Array:
        sum_step = self._scale("projection_weights") * self.unprojected.scales()
        sums = (hidden - self.unprojected.zero_points()) @ self.steps("projection_weights").T
        steps = scaled(sums + self._in_steps("projection_bias", sum_step), sum_step / self._scale("hidden"))
        state = self._tensors["hidden"].quantization
        assert state is not None
        # LiteRT clips the stored values, and so ignores the zero point.
        limit = int(np.minimum(self.layer.projection_clip / state.scales(), 127))
        return np.clip(steps + state.zero_points(), *((-limit, limit) if limit else (-128, 127)))

    def _scale(self, name: str) -> Array:
        """Return the scale of an input or a state, or a scale for each row of a constant."""
        tensor = self._tensors[name]
        assert tensor.quantization is not None
        scales = tensor.quantization.scales()
        return scales if name in ("x", *self.layer.states) else np.broadcast_to(scales, tensor.sizes[:1])

    def _in_steps(self, name: str, step: Array) -> Array:
        real = self._tensors[name].dequantize(self._stored[name]).astype(np.float64)
        return np.rint(np.nan_to_num(real / step).clip(-(2**31), 2**31 - 1)).astype(np.int64)


def _normalized(sums: Array, scale: float) -> Array:
    """Return each row with mean 0 and a standard deviation of `NORMALIZED_STEPS`."""
    count, total = sums.shape[1], sums.sum(axis=1, keepdims=True)
    mean = np.sign(total) * (np.abs(total) * NORMALIZED_STEPS // count)
    mean_square = (sums * sums).sum(axis=1, keepdims=True) * (NORMALIZED_STEPS**2 // count)
    variance = (mean_square - mean * mean) // NORMALIZED_STEPS**2
    variance = np.where(variance < 1, max(1, int(10_000 * scale)), variance)
    return scaled(NORMALIZED_STEPS * sums - mean, 1 / np.sqrt(variance))
