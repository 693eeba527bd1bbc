"""This module makes sample inputs, for when the user gives none."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from armnb.errors import InputError, blaming
from armnb.graph import Array, Network, Tensor, dtypes
from armnb.graph.limits import budget, require_tensor, spend
from armnb.graph.sizes import Size, Symbol, typical
from armnb.graph.substitution import sizes_in, substitute
from armnb.layers import CacheUpdate, Gather, GatherElements, GatherNd, Range
from armnb.optimizer.pipeline import without_dead_layers
from armnb.optimizer.symbolic import with_symbolic_sizes

Sizes = Mapping[str, int]
"""Sizes of free dimensions, by the names in `net.sizes` or by the start of such a name."""


def full_name(wish: str, names: Sequence[str]) -> str:
    """Return the name of the free dimension that a user means: "past" will do for "past_sequence_length"."""
    starting = sorted((name for name in names if name.startswith(str(wish))), key=len)
    if not starting or not all(name.startswith(starting[0]) for name in starting):
        known = f"the free dimensions are {list(names)}" if names else "the model has no free dimension"
        raise InputError(f"{wish!r} names {'several sizes' if starting else 'no size'}; {known}")
    return starting[0]


@budget()
def sample_shapes(net: Network, sizes: Sizes | None = None) -> dict[str, tuple[int, ...]]:
    """Return input shapes that suit the network.

    A size that is not in `sizes` is derived from the other sizes if possible, and else gets an example value.
    """
    given = _checked(sizes or {}, net.sizes)
    if not given and len(net.sizes) < 2:
        return net.example_shapes()
    formulas = _formulas(net)
    symbols = {symbol for dim in formulas.values() if isinstance(dim, Size) for symbol in dim.symbols()}
    values = {symbol: given[symbol.name] for symbol in symbols if symbol.name in given}
    for name, size in given.items():  # a size that is a sum of others, such as a total, sets one of its terms
        rest = substitute(formulas[name], values)
        terms = rest.terms if isinstance(rest, Size) else {}
        if free := [
            term[0] for term, times in terms.items() if len(term) == times == 1 and isinstance(term[0], Symbol)
        ]:
            values |= {other: min(other.typical, size // len(free)) for other in free[:-1]}
            values[free[-1]] = max(0, size - _at_typical(rest - free[-1].size, values))
    chosen = {name: given.get(name, max(0, _at_typical(dim, values))) for name, dim in formulas.items()}
    return {
        tensor.name: tuple(
            dim if name is None else chosen[name] for dim, name in zip(shape, tensor.size_names, strict=True)
        )
        for tensor, shape in zip(net.inputs, net.example_shapes().values(), strict=True)
    }


def _formulas(net: Network) -> dict[str, Any]:
    """Return each free dimension as a formula in those that can be chosen freely."""
    symbolic = with_symbolic_sizes(without_dead_layers(net).after).network
    formulas = {
        name: dim
        for tensor, sized in zip(net.inputs, symbolic.inputs, strict=True)
        for name, dim in zip(tensor.size_names, sized.shape, strict=True)
        if name is not None
    }
    for symbol, size in _indexed_sizes(symbolic).items():
        formulas = {name: substitute(dim, {symbol: size}) for name, dim in formulas.items()}
    return formulas


def _indexed_sizes(net: Network) -> dict[Symbol, Any]:
    """Return a formula for each size that no shape rule fixes, but that must cover the Range that indexes it.

    A decoder's mask is an example: the mask is read at the positions from 0 to past + sequence. In other decoders the
    mask's length is the length of the new cache, which also has to hold past + sequence positions.
    """
    limits: dict[Tensor, set[Any]] = {}  # the limits of the symbolic Ranges that each tensor is computed from
    found: dict[Symbol, Any] = {}
    for node in net.nodes:
        sources = set().union(*(limits.get(tensor, ()) for tensor in node.inputs))
        if isinstance(node.layer, Range) and isinstance(node.layer.limit, Size):
            sources = {node.layer.limit}
        limits.update({tensor: sources for tensor in node.outputs if tensor.dtype.kind == "i"})
        if isinstance(node.layer, CacheUpdate) and isinstance(
            length := getattr(node.layer.length, "factor", None), Symbol
        ):
            found.setdefault(length, node.inputs[0].sizes[2] + node.inputs[1].sizes[2])
        if isinstance(node.layer, Gather | GatherNd | GatherElements) and (reaches := limits.get(node.inputs[1])):
            indexed = {symbol for size in sizes_in(node.inputs[0].shape) for symbol in size.symbols()}
            unsettled = indexed - {symbol for limit in reaches for symbol in limit.symbols()}
            if len(unsettled) == 1:
                found.setdefault(unsettled.pop(), max(reaches, key=typical))
    return found


def _at_typical(size: int, values: Mapping[Symbol, int]) -> int:
    return typical(substitute(size, values))


def _checked(sizes: Sizes, names: Sequence[str]) -> dict[str, int]:
    if not isinstance(sizes, Mapping) or not all(isinstance(n, Integral) and int(n) >= 0 for n in sizes.values()):
        raise InputError(f"sizes maps free dimensions to whole numbers, as in {{'sequence': 16}}, not {sizes!r}")
    return {full_name(name, names): int(size) for name, size in sizes.items()}


@budget()
def sample_inputs(net: Network, sizes: Sizes | None = None) -> list[Array]:
    """Return seeded random data for each input. Plain integers are 1, which suits most indices, masks and divisors."""
    rng, example = np.random.default_rng(0), sample_shapes(net, sizes)

    def sample(tensor: Tensor) -> Array:
        shape = example[tensor.name]
        with blaming(f"input {tensor.name!r}"):
            require_tensor(sized := tensor.reshaped(shape))
            spend(sized.nbytes + 8 * sized.size, "sample data")
        if dtypes.is_float(tensor.dtype):
            return np.asarray(rng.uniform(-1, 1, shape)).astype(tensor.dtype)
        if tensor.quantization:
            limits = np.iinfo(tensor.dtype)
            return rng.integers(limits.min, limits.max, shape, tensor.dtype, endpoint=True)
        return np.ones(shape, tensor.dtype)

    return [sample(tensor) for tensor in net.inputs]
