"""Sample inputs, for when the user has none at hand."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from armnb.errors import InputError, blaming
from armnb.graph import Array, Network, Tensor, dtypes
from armnb.graph.limits import budget, require_tensor, spend
from armnb.graph.sizes import Size, Symbol, typical
from armnb.graph.substitution import substitute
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
    """Return input shapes that suit the network. A size that is not given is derived from others, or an example."""
    given = _checked(sizes or {}, net.sizes)
    if not given and len(net.sizes) < 2:
        return net.example_shapes()
    symbolic = with_symbolic_sizes(without_dead_layers(net).after).network.inputs
    formulas: dict[str, Any] = {
        name: dim
        for tensor, sized in zip(net.inputs, symbolic, strict=True)
        for name, dim in zip(tensor.size_names, sized.sizes, strict=True)
        if name is not None
    }
    symbols = {symbol for dim in formulas.values() if isinstance(dim, Size) for symbol in dim.symbols()}
    values = {symbol: given[symbol.name] for symbol in symbols if symbol.name in given}
    for name, size in given.items():  # a size that follows from others, such as a total, sets one of those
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


def _at_typical(size: int, values: Mapping[Symbol, int]) -> int:
    return typical(substitute(size, values))


def _checked(sizes: Sizes, names: Sequence[str]) -> dict[str, int]:
    if not isinstance(sizes, Mapping) or not all(isinstance(n, Integral) and int(n) >= 0 for n in sizes.values()):
        raise InputError(f"sizes maps free dimensions to whole numbers, as in {{'sequence': 16}}, not {sizes!r}")
    return {full_name(name, names): int(size) for name, size in sizes.items()}


@budget()
def sample_inputs(net: Network, sizes: Sizes | None = None) -> list[Array]:
    """Return seeded data of each input's kind. Plain integers are 1, which suits most indices, masks and divisors."""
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
