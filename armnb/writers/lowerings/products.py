"""This module lowers Einsum to matrix products, and layers with quantized weights to float layers."""

from typing import Any

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.graph import Array, Tensor
from armnb.layers.quantized_weights import unpack_bits
from armnb.writers.base import Writer
from armnb.writers.composer import FLOAT, Composer
from armnb.writers.rules import Results, Step, constant_value, lowers

Axes = int | tuple[int, ...] | None


def _with_letters(out: Writer, x: Tensor, term: str, wanted: str) -> Tensor:
    """Return x with an axis for each letter of `wanted`. Its other axes are summed, and missing ones have size 1."""
    if summed := tuple(axis for axis, letter in enumerate(term) if letter not in wanted):
        x, term = out.add(layers.Reduce("Sum", summed), x), "".join(letter for letter in term if letter in wanted)
    x = out.transposed(x, [term.index(letter) for letter in wanted if letter in term])
    for axis, letter in enumerate(wanted):
        x = x if letter in term else out.expanded(x, axis)
    return x


def _contracted(out: Writer, a: Tensor, a_term: str, b: Tensor, b_term: str, kept: str) -> tuple[Tensor, str]:
    """Return the product of two operands, summed over the letters that are not `kept`, and its letters."""
    batch = "".join(letter for letter in a_term if letter in b_term and letter in kept)
    depth = "".join(letter for letter in a_term if letter in b_term and letter not in kept)
    rows = "".join(letter for letter in a_term if letter not in b_term and letter in kept)
    columns = "".join(letter for letter in b_term if letter not in a_term and letter in kept)
    a, b = _with_letters(out, a, a_term, batch + rows + depth), _with_letters(out, b, b_term, batch + depth + columns)

    def as_matrices(x: Tensor, row_axes: int) -> Tensor:
        middle = len(batch) + row_axes
        sizes = out.count(x, range(len(batch), middle)), out.count(x, range(middle, x.rank))
        return out.reshape(x, *(out.size(x, axis) for axis in range(len(batch))), *sizes)

    y = out.add(layers.BatchMatMul(), as_matrices(a, len(rows)), as_matrices(b, len(depth)))
    sizes = [out.size(y, axis) for axis in range(len(batch))]
    sizes += [out.size(a, len(batch) + axis) for axis in range(len(rows))]
    sizes += [out.size(b, axis) for axis in range(b.rank - len(columns), b.rank)]
    return out.reshape(y, *sizes) if sizes else out.scalar(y), batch + rows + columns


def _diagonals(out: Writer, x: Tensor, term: str) -> tuple[Tensor, str]:
    """Return x and its letters, after taking the diagonal for each letter that appears twice."""
    for axis in reversed(range(len(term))):
        if (first := term.index(term[axis])) < axis:
            is_diagonal = out.compare("Equal", out.positions(x, first), out.positions(x, axis))
            x, term = out.add(layers.Reduce("Sum", axis), out.select(is_diagonal, x, 0)), term[:axis] + term[axis + 1 :]
    return x, term


@lowers(layers.Einsum)
def einsum(out: Writer, step: Step) -> Results:
    terms, result = step.layer.terms(step.inputs)
    (y, letters), *others = (_diagonals(out, x, term) for x, term in zip(step.inputs, terms, strict=True))
    for position, (x, term) in enumerate(others):
        y, letters = _contracted(out, y, letters, x, term, result + "".join(terms[position + 2 :]))
    return _with_letters(out, y, letters, result)


@lowers(layers.BatchMatMul)
def integer_product(out: Writer, step: Step) -> Results:
    a, b = step.inputs
    a, b = (
        out.swapped(a, -1, -2) if step.layer.transpose_x else a,
        out.swapped(b, -1, -2) if step.layer.transpose_y else b,
    )
    return out.add(layers.Reduce("Sum", -2), out.binary("Mul", out.expanded(a, -1), out.expanded(b, -3)))


def narrow_weights(step: Step) -> tuple[Array, Array, Array]:
    """Return the weights of a QuantizedFullyConnected or a QuantizedGather, their scales and their zero points."""
    tensors = step.inputs[1:4] if isinstance(step.layer, layers.QuantizedFullyConnected) else (step.x, *step.inputs[2:])
    weights, scales, zero_points = (constant_value(tensor, "weights") for tensor in tensors)
    return weights, scales, zero_points


def steps_in_range(out: Composer, x: Tensor, axes: Axes) -> tuple[Tensor, Tensor, Tensor]:
    """Round x to 256 levels that cover 0 and its values. Return the levels (0 to 255), the scale and the zero point."""
    low = out.binary("Minimum", out.add(layers.Reduce("Min", axes, keep_dims=True), x), 0)
    high = out.binary("Maximum", out.add(layers.Reduce("Max", axes, keep_dims=True), x), 0)
    scale = out.binary("Div", out.binary("Sub", high, low), 255)
    scale = out.select(out.compare("Equal", scale, 0), 1, scale)
    zero_point = out.unary("Round", out.binary("Minimum", out.binary("Div", out.unary("Neg", low), scale), 255))
    steps = out.binary("Add", out.unary("Round", out.binary("Div", x, scale)), zero_point)
    return out.clipped(steps, 0, 255), scale, zero_point


def rounded_in_range(out: Composer, x: Tensor, axes: Axes) -> Tensor:
    """Return the float values that x has after `steps_in_range` has rounded it."""
    steps, scale, zero_point = steps_in_range(out, x, axes)
    return out.binary("Mul", out.binary("Sub", steps, zero_point), scale)


def _rounded_input(out: Writer, layer: Any, x: Tensor) -> Tensor:
    if layer.rounding == "Float":
        return x
    if layer.rounding != "Block":
        return rounded_in_range(out, x, -1 if layer.rounding == "Row" else None)
    width = layer.blocks * layer.block_width
    rows = out.padded(out.reshape(x, -1, layer.width), [(0, 0), (0, width - layer.width)])
    blocks = out.reshape(rows, -1, layer.block_width)
    largest = out.binary(
        "Maximum", out.add(layers.Reduce("Max", -1, keep_dims=True), out.unary("Abs", blocks)), 2.0**-100
    )
    steps = out.unary("Round", out.binary("Mul", blocks, out.binary("Div", 127, largest)))
    rows = out.reshape(out.binary("Mul", steps, out.binary("Div", largest, 127)), -1, width)
    return out.reshaped(out.sliced(rows, 1, 0, layer.width) if width > layer.width else rows, x.shape, out.sizes(x))


@lowers(layers.QuantizedFullyConnected)
def with_float_weights(out: Writer, step: Step) -> Results:
    layer = step.layer
    out.note(f"the format has no such {layer.bits}-bit weights, so the file holds their values as float32")
    weights = out.constant(layer.dequantized(*narrow_weights(step)), FLOAT, name=step.inputs[1].name)
    dense = layers.FullyConnected(transpose_weights=True, keep_dims=True)
    return out.add(dense, _rounded_input(out, layer, step.x), weights, *step.inputs[4:])


@lowers(layers.QuantizedConvolution2d)
def with_float_filters(out: Writer, step: Step) -> Results:
    layer, (x, weights, scales, *bias) = step.layer, step.inputs
    out.note("the format has no such convolution, so the file holds the values of its weights as float32")
    values = constant_value(weights, "weights") * constant_value(scales, "scales").reshape(-1, 1, 1, 1)
    convolution = layers.Convolution2d(layer.stride, layer.padding, layer.dilation)
    return out.add(
        convolution, rounded_in_range(out, x, (1, 2, 3)), out.constant(values, FLOAT, name=weights.name), *bias
    )


@lowers(layers.QuantizedGather)
def gather_then_decode(out: Writer, step: Step) -> Results:
    """Lower a QuantizedGather.

    The table keeps a byte for each weight, and only the rows that are picked become floats.
    """
    layer, indices = step.layer, step.inputs[1]
    weights, scales, zero_points = narrow_weights(step)
    if not len(weights):
        raise UnsupportedError("its table is empty")

    def picked(table: Array, name: str = "") -> Tensor:
        if len(table) == 1 < len(weights):
            return out.constant(layer.for_each_weight(table)[0], FLOAT)
        rows = out.cast(out.add(layers.Gather(), out.constant(table, name=name), indices), FLOAT)
        if table.shape[1] in (1, layer.width):
            return rows
        return out.add(layers.Gather(-1), rows, out.integers(np.arange(layer.width) // layer.block_width))

    steps = picked(unpack_bits(weights, layer.bits, layer.width), step.x.name)
    steps = out.binary("Sub", steps, picked(zero_points)) if zero_points.any() else steps
    return out.binary("Mul", steps, picked(scales))
