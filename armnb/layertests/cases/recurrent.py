"""This module has the layer tests of recurrent layers. The formulas compute one unit at a time."""

import math
from functools import partial
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from armnb import layers
from armnb.layertests.cases.define import FLOATS, REAL, Data, Weights, define, plain, quarters
from armnb.layertests.cases.quantized_weights import in_256_steps

BATCH, STEPS, INPUTS, UNITS = 2, 4, 3, 5
X = quarters(BATCH, STEPS, INPUTS, low=-2, high=2)


def _weights(*shape: int, seed: int) -> Weights:
    return Weights(quarters(*shape, low=-0.75, high=0.75, seed=seed))


def _floats(*shape: int, seed: int) -> Data:
    return plain(quarters(*shape, low=-1, high=1, seed=seed), "float32", is_constant=True)


def _hidden(size: int = UNITS) -> Data:
    return Data(quarters(BATCH, size, low=-0.75, high=0.75, seed=1), 1 / 64)


def _cell(dtype: str | None = None) -> Data:
    return Data(quarters(BATCH, UNITS, low=-1, high=1, seed=2), 1 / 32, dtype=dtype)


def _gates(count: int, outputs: int = UNITS) -> list[Any]:
    return [
        _weights(count * UNITS, INPUTS, seed=3),
        _weights(count * UNITS, outputs, seed=4),
        _floats(count * UNITS, seed=5),
    ]


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


def _sums(gate: int, *pairs: tuple[Any, Any]) -> list[float]:
    return [sum(sum(weights[gate * UNITS + unit] * values) for weights, values in pairs) for unit in range(UNITS)]


def _lstm(x: Any, hidden: Any, cell: Any, w: Any, r: Any, b: Any) -> Any:
    i, f, g, o = (np.add(_sums(gate, (w, x), (r, hidden)), b.reshape(4, -1)[gate]) for gate in range(4))
    cell = [_sigmoid(f[u]) * cell[u] + _sigmoid(i[u]) * math.tanh(g[u]) for u in range(UNITS)]
    return [_sigmoid(o[u]) * math.tanh(cell[u]) for u in range(UNITS)], cell


def _coupled_lstm(x: Any, hidden: Any, cell: Any, w: Any, r: Any, b: Any) -> Any:
    f, g, o = (np.add(_sums(gate, (w, x), (r, hidden)), b.reshape(3, -1)[gate]) for gate in range(3))
    cell = [
        min(0.5, max(-0.5, _sigmoid(f[u]) * cell[u] + (1 - _sigmoid(f[u])) * math.tanh(g[u]))) for u in range(UNITS)
    ]
    return [_sigmoid(o[u]) * math.tanh(cell[u]) for u in range(UNITS)], cell


def _full_lstm(
    x: Any, hidden: Any, cell: Any, w: Any, r: Any, b: Any, peep: Any, norm: Any, project: Any, shift: Any
) -> Any:
    def gate(number: int, seen: Any) -> list[float]:
        sums = np.add(_sums(number, (w, x), (r, hidden)), seen).tolist()
        return [(sums[u] - fmean(sums)) / pstdev(sums) * norm[number, u] + b[number * UNITS + u] for u in range(UNITS)]

    i, f, g = gate(0, peep[0] * cell), gate(1, peep[1] * cell), gate(2, 0)
    cell = [_sigmoid(f[u]) * cell[u] + _sigmoid(i[u]) * math.tanh(g[u]) for u in range(UNITS)]
    units = [_sigmoid(o) * math.tanh(c) for o, c in zip(gate(3, peep[2] * cell), cell, strict=True)]
    return [min(0.75, max(-0.75, sum(row * units) + offset)) for row, offset in zip(project, shift, strict=True)], cell


def _gru(x: Any, hidden: Any, w: Any, r: Any, b: Any, rb: Any, reset_after: bool = True) -> Any:
    def part(gate: int, weights: Any, values: Any, bias: Any) -> Any:
        return np.add(_sums(gate, (weights, values)), bias.reshape(3, -1)[gate])

    update, reset = (np.array(list(map(_sigmoid, part(g, w, x, b) + part(g, r, hidden, rb)))) for g in range(2))
    new = part(2, w, x, b) + (reset * part(2, r, hidden, rb) if reset_after else part(2, r, reset * hidden, rb))
    return ([update[u] * hidden[u] + (1 - update[u]) * math.tanh(new[u]) for u in range(UNITS)],)


def _rnn(x: Any, hidden: Any, w: Any, r: Any, b: Any) -> Any:
    return ([math.tanh(total + b[u]) for u, total in enumerate(_sums(0, (w, x), (r, hidden)))],)


def _once(step: Any) -> Any:
    """Return the formula for one step of each sequence of the batch."""

    def formula(x: Any, hidden: Any, cell: Any, *weights: Any) -> Any:
        return tuple(zip(*(step(x[n], hidden[n], cell[n], *weights) for n in range(BATCH)), strict=True))

    return formula


def _through(step: Any, count: int, times: Any = range(STEPS), time_major: bool = False, lengths: bool = False) -> Any:
    """Return the formula for whole sequences, with `count` states."""

    def formula(x: Any, *others: Any) -> Any:
        x, weights = x.swapaxes(0, 1) if time_major else x, others[count : len(others) - lengths]
        history, last = np.zeros((BATCH, STEPS, others[0].shape[1])), []
        for n in range(BATCH):
            states = [state[n] for state in others[:count]]
            for time in (time for time in times if not lengths or time < others[-1][n]):
                states = list(map(np.array, step(x[n, time], *states, *weights)))
                history[n, time] = states[0]
            last.append(states)
        return history.swapaxes(0, 1) if time_major else history, *zip(*last, strict=True)

    return formula


FULL: dict[str, Any] = {"peephole": True, "layer_norm": True, "projection": True, "projection_clip": 0.75}
EXTRAS = [_floats(3, UNITS, seed=6), _floats(4, UNITS, seed=7), _weights(2, UNITS, seed=8), _floats(2, seed=9)]
for kind, types, cell in (
    (layers.Lstm, REAL, _cell()),
    (layers.QLstm, ["int8"], _cell("int16")),
    (layers.QuantizedLstm, ["uint8"], _cell("int16")),
):
    name, x = kind.__name__, X[:, 0]
    define(name, kind(), [x, _hidden(), cell, *_gates(4)], _once(_lstm), types, False)
    define(
        f"{name}Cifg",
        kind(cifg=True, cell_clip=0.5),
        [x, _hidden(), cell, *_gates(3)],
        _once(_coupled_lstm),
        types,
        False,
    )
    define(
        f"{name}AllOptions",
        kind(**FULL),
        [x, _hidden(2), cell, *_gates(4, 2), *EXTRAS],
        _once(_full_lstm),
        types,
        False,
    )


def _sequence(name: str, layer: Any, operands: list[Any], formula: Any) -> None:
    """Add the tests of a layer that steps through a sequence.

    The layer rounds its state after each step, but the formula does not. So narrow types get a larger tolerance.
    """
    define(name, layer, operands, formula, FLOATS[:1], rescales=False)
    define(name, layer, operands, formula, REAL[3:], rescales=False, tolerance=2)
    define(name, layer, operands, formula, FLOATS[1:2], rescales=False, tolerance=2**-9)
    define(name, layer, operands, formula, FLOATS[2:], rescales=False, tolerance=2**-6)


Sequence, BACKWARDS = layers.UnidirectionalSequenceLstm, range(STEPS)[::-1]
LSTM, GRU = [_hidden(), _cell(), *_gates(4)], [_hidden(), *_gates(3), _floats(3 * UNITS, seed=6)]
_sequence("UnidirectionalSequenceLstm", Sequence(), [X, *LSTM], _through(_lstm, 2))
_sequence(
    "UnidirectionalSequenceLstmTimeMajorReverse",
    Sequence(time_major=True, reverse=True),
    [X.swapaxes(0, 1), *LSTM],
    _through(_lstm, 2, BACKWARDS, time_major=True),
)
_sequence(
    "UnidirectionalSequenceLstmLengths",
    Sequence(reverse=True, lengths=True),
    [X, *LSTM, plain([4, 2])],
    _through(_lstm, 2, BACKWARDS, lengths=True),
)
_sequence("Gru", layers.Gru(), [X, *GRU], _through(_gru, 1))
_sequence("GruResetBefore", layers.Gru(reset_after=False), [X, *GRU], _through(partial(_gru, reset_after=False), 1))
_sequence("Rnn", layers.Rnn(), [X, _hidden(), *_gates(1)], _through(_rnn, 1))


def _with_rounded_inputs(step: Any) -> Any:
    """Return the formula for one step whose input and hidden state are first rounded to 8 bits."""
    return lambda x, hidden, *others: step(in_256_steps(x), in_256_steps(hidden), *others)


for name, rounding, one_step in (
    ("", layers.UnidirectionalSequenceLstm(rounds_inputs=True), _lstm),
    ("Cifg", layers.UnidirectionalSequenceLstm(rounds_inputs=True, cifg=True, cell_clip=0.5), _coupled_lstm),
):
    *matrices, bias = _gates(rounding.gates)
    narrow = [Data(matrix.values, zero_point=0, dtype="int8", is_constant=True) for matrix in matrices]
    define(
        f"UnidirectionalSequenceLstmRoundingInputs{name}",
        rounding,
        [X + 1 / 128, Data(_hidden().values + 1 / 128), _cell(), *narrow, bias],
        _through(_with_rounded_inputs(one_step), 2),
        ["float32"],
    )
