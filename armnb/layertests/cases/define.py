"""This module makes a case for each data type from one layer, its operands' real values and a formula."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from armnb.graph import Array, Layer, Network, Quantization, Tensor, dtypes, shapes
from armnb.layertests.catalog import BUILT_IN, Case, Maker

FLOATS = ("float32", "float16", "bfloat16")
QUANTIZED = ("uint8", "int8", "int16")
INTEGERS = ("int32", "int64")
REAL = (*FLOATS, *QUANTIZED)
NUMBERS = (*REAL, *INTEGERS)
ANY = (*NUMBERS, "bool")
ZERO_POINTS = {"uint8": 125, "int8": -3, "int16": 0}


@dataclass(frozen=True)
class Data:
    """Data is an operand that takes the type of each case.

    Its values must be exact in every type, so they are multiples of 1/4. Plain integer types multiply them by 4.
    """

    values: Any
    scale: float = 1 / 8
    zero_point: int | None = None
    dtype: str | None = None
    """A fixed type to use in every case, instead of the case's type."""
    is_constant: bool = False


@dataclass(frozen=True)
class Weights:
    """Weights are a constant operand that is 8-bit in a quantized case.

    With an `axis`, each channel has its own scale.
    """

    values: Any
    axis: int | None = None


@dataclass(frozen=True)
class Bias:
    """A Bias is a constant operand. In a quantized case it is int32, with the input's scale times the weights'."""

    values: Any


def plain(values: Any, dtype: str = "int32", is_constant: bool = False) -> Data:
    """Return an operand that is never quantized, such as indices, a condition or a parameter."""
    return Data(values, scale=0, dtype=dtype, is_constant=is_constant)


def quarters(*shape: int, low: float = -4, high: float = 4, seed: int = 0) -> Array:
    """Return scattered multiples of 1/4 from `low` to `high`, the same on every machine."""
    choices = round(4 * (high - low)) + 1
    values = [low + (7 * i + i * i // 5 + 11 * seed) % choices / 4 for i in range(math.prod(shape))]
    return np.reshape(values, shape)


def grid(shape: Sequence[int], element: Callable[..., Any]) -> Array:
    """Return the array that has `element(*index)` at each index."""
    return np.reshape([element(*index) for index in np.ndindex(*shape)], shape)


def each(function: Callable[..., Any]) -> Callable[..., Array]:
    """Return the formula that applies `function` to the operands' matching elements."""

    def formula(*operands: Array) -> Array:
        spread = np.broadcast_arrays(*operands)
        return grid(spread[0].shape, lambda *index: function(*(array[index].item() for array in spread)))

    return formula


def at(x: Array, *index: int) -> Any:
    """Return x[index], or 0 outside x."""
    return x[index].item() if all(0 <= i < size for i, size in zip(index, x.shape, strict=True)) else 0


def define(
    name: str,
    layer: Layer | Callable[[str], Layer],
    operands: Sequence[Any],
    formula: Callable[..., Any],
    types: Sequence[str] = REAL,
    rescales: bool = True,
    tolerance: float | None = None,
) -> None:
    """Add a layer test for each of `types`.

    An operand that is a plain array counts as Data. If `rescales` is true, a quantized output gets a scale that covers
    the expected result. Otherwise it keeps the layer's default scale.
    """
    operands = [operand if isinstance(operand, Data | Weights | Bias) else Data(operand) for operand in operands]
    for dtype in types:
        suffix = "" if dtype == "float32" else dtype.title().replace("Bf", "BF")
        full_name = f"{name}{suffix}Test"
        assert full_name not in BUILT_IN, full_name
        make = partial(_case, full_name, dtype, layer, operands, formula, rescales, tolerance)
        BUILT_IN[full_name] = Maker((layer if isinstance(layer, Layer) else layer(dtype)).type, dtype, make)


def moves(
    name: str,
    layer: Layer | Callable[[str], Layer],
    operands: Sequence[Any],
    formula: Callable[..., Any],
    types: Sequence[str] = ANY,
) -> None:
    """Add the tests of a layer that only moves elements, and whose results therefore have to be exact."""
    define(name, layer, operands, formula, types, rescales=False, tolerance=0)


def _case(
    name: str,
    dtype: str,
    layer: Any,
    operands: list[Any],
    formula: Callable[..., Any],
    rescales: bool,
    tolerance: float | None,
) -> Case:
    net, layer = Network(name), layer if isinstance(layer, Layer) else layer(dtype)
    tensors: list[Tensor] = []
    inputs, reals = {}, []
    for position, operand in enumerate(operands):
        real, stored_type, quantization = _encoding(operand, dtype, tensors)
        stored = _stored(real, stored_type, quantization)
        assert np.array_equal(_real(stored, quantization), real, equal_nan=True), (
            f"{name}: operand {position} is not exact"
        )
        if isinstance(operand, Data) and not operand.is_constant:
            tensors.append(net.input(f"input{position}", stored.shape, stored.dtype, quantization))
            inputs[tensors[-1].name] = stored
        else:
            tensors.append(net.constant(stored, f"constant{position}", stored.dtype, quantization))
        reals.append(real)

    results = formula(*reals)
    results = [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]
    inferred = layer.infer(*tensors)
    first = inferred[0] if isinstance(inferred, tuple) else inferred
    is_quantized = rescales and first.dtype.name in QUANTIZED and layer.needs_quantization(tensors)
    node = net.attach(
        layer, tensors, "layer", quantization=_covering(results[0], first.dtype) if is_quantized else None
    )
    expected = {}
    for position, (tensor, result) in enumerate(zip(node.outputs, results, strict=True)):
        assert shapes.fits(tensor.shape, result.shape), f"{name}: the formula gives {result.shape}, not {tensor}"
        expected[net.output(tensor, f"output{position or ''}").name] = _stored(
            result, tensor.dtype, tensor.quantization
        )
    return Case(name, net, inputs, expected, dtype, tolerance)


def _encoding(operand: Any, dtype: str, earlier: list[Tensor]) -> tuple[Array, Any, Quantization | None]:
    """Return an operand's real values, type and quantization in a case of `dtype`."""
    real, own = np.asarray(operand.values), getattr(operand, "dtype", None)
    if dtype in (*INTEGERS, "bool") and not own:
        return (real * 4).astype(np.int64) % 3 == 0 if dtype == "bool" else (real * 4).astype(np.int64), dtype, None
    if (dtype := own or dtype) not in QUANTIZED or getattr(operand, "scale", 1) == 0:
        return real, dtype, None
    if isinstance(operand, Bias):
        x, weights = (tensor.quantization for tensor in earlier[:2])
        assert x
        assert weights
        return real, "int32", Quantization(x.scales() * weights.scales(), 0, 0)
    if isinstance(operand, Weights):
        scales = [1 / 8 if operand.axis is None else 2.0 ** -(2 + i % 3) for i in range(real.shape[operand.axis or 0])]
        quantization = Quantization(
            scales[0] if operand.axis is None else scales, 120 * (dtype == "uint8"), operand.axis
        )
        return real, "uint8" if dtype == "uint8" else "int8", quantization
    scale = operand.scale / 128 if dtype == "int16" else operand.scale
    return real, dtype, Quantization(scale, ZERO_POINTS[dtype] if operand.zero_point is None else operand.zero_point)


def _covering(values: Array, dtype: dtypes.DType) -> Quantization:
    """Return a quantization whose range holds these values and zero, with room to spare."""
    limits, low, high = np.iinfo(dtype), min(0, values.min()), max(0, values.max())
    scale = (high - low or 1) / (0.9 * (limits.max - limits.min))
    return Quantization(scale, limits.min + 5 + round(-low / scale))


def _stored(real: Array, dtype: Any, quantization: Quantization | None) -> Array:
    if quantization:
        steps = np.rint(real / quantization.scales(real.ndim).astype(float)) + quantization.zero_points(real.ndim)
        real = np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(real).astype(dtypes.as_dtype(dtype))


def _real(stored: Array, quantization: Quantization | None) -> Array:
    if quantization:
        return (stored - quantization.zero_points(stored.ndim)) * quantization.scales(stored.ndim).astype(float)
    return stored.astype(float) if dtypes.is_float(stored.dtype) else stored
