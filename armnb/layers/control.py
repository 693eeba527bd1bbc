"""This module has layers that hold networks of their own: a branch and a loop."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnb.errors import GraphError
from armnb.graph import Layer, Network, TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.placeholders import ANY_OPERAND


@dataclass(frozen=True)
class ControlLayer(Layer):
    """This is the base class for a layer that runs child networks.

    A child network can read only its own inputs, and cannot have variables.
    """

    takes_complex = True
    per_channel_operands = ANY_OPERAND
    runs_every_time = True

    @property
    def children(self) -> dict[str, Network]:
        """Return the child networks, by the names of their fields."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        for name, child in self.children.items():
            if not isinstance(child, Network) or not child.outputs:
                raise GraphError(f"{name} must be a Network with one output or more, not {child!r}")
            if child.variables:
                raise GraphError(f"{name} cannot have variables; pass the state in and out as values")
            self._set(**{name: Network.of_nodes(child.name, child.nodes)})  # a copy, as the caller may add more layers

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        return False


@dataclass(frozen=True)
class If(ControlLayer):
    """This layer runs `then_branch` if its first operand, one bool, is true, and else `else_branch`.

    Both branches take the other operands as their inputs, and give outputs of the same types and ranks.
    """

    then_branch: Network
    else_branch: Network

    @property
    def children(self) -> dict[str, Network]:
        return {"then_branch": self.then_branch, "else_branch": self.else_branch}

    def infer(self, condition: TensorInfo, *values: TensorInfo) -> tuple[TensorInfo, ...]:
        _require_condition("the condition", condition)
        for name, branch in self.children.items():
            _require_fit(f"the inputs of {name}", branch.inputs, values)
        first, second = self.then_branch.outputs, self.else_branch.outputs
        if len(first) != len(second) or any(
            a.rank != b.rank or not a.same_encoding(b) for a, b in zip(first, second, strict=True)
        ):
            raise GraphError(
                f"the branches must give the same types and ranks, not {_listed(first)} and {_listed(second)}"
            )
        return tuple(map(_either, first, second))


@dataclass(frozen=True)
class Loop(ControlLayer):
    """This layer runs `body` repeatedly while the condition is true, at most `trip_count` times.

    Operands: trip_count (one integer), the condition (one bool), `carried` values that each iteration updates, and any
    further values, which stay the same in all iterations.

    The body has the same inputs, except that the iteration's number, from 0, replaces trip_count. Its outputs are the
    next condition, the next carried values, and any scanned values, which are results to collect from every iteration.

    The loop's outputs are the last carried values, and then each scanned value stacked along a new first axis.
    """

    body: Network
    carried: int = 0

    @property
    def children(self) -> dict[str, Network]:
        return {"body": self.body}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(carried=checks.integer("carried", self.carried, 0))

    def infer(self, trip_count: TensorInfo, condition: TensorInfo, *values: TensorInfo) -> tuple[TensorInfo, ...]:
        inputs, (next_condition, *results) = self.body.inputs, self.body.outputs
        if len(inputs) < 2 + self.carried or len(results) < max(self.carried, 1):
            raise GraphError(
                f"the body must take the iteration, the condition and {self.carried} carried values, and give the "
                "condition, the carried values and any scanned ones: at least one value in all"
            )
        for what, counter in ("trip_count", trip_count), ("the body's first input", inputs[0]):
            checks.require_indices(counter)
            _require_one(what, counter)
        _require_condition("the condition", condition)
        _require_condition("the body's second input", inputs[1])
        _require_condition("the body's first output", next_condition)
        _require_fit("the body's inputs after the first two", inputs[2:], values)
        carried, scanned = results[: self.carried], results[self.carried :]
        _require_fit("the body's carried inputs", inputs[2 : 2 + self.carried], carried)
        stacked = (value.reshaped((None, *_either(value, value).shape)) for value in scanned)
        return *map(_either, values, carried), *stacked


def _listed(tensors: Sequence[TensorInfo]) -> str:
    return f"({', '.join(map(str, tensors))})"


def _require_one(what: str, tensor: TensorInfo) -> None:
    if any(shapes.conflict(dim, 1) for dim in tensor.shape):
        raise GraphError(f"{what} must hold one value, not {tensor}")


def _require_condition(what: str, tensor: TensorInfo) -> None:
    if tensor.dtype.kind != "b":
        raise GraphError(f"{what} must be a bool, not {tensor}")
    _require_one(what, tensor)


def _require_fit(what: str, declared: Sequence[TensorInfo], given: Sequence[TensorInfo]) -> None:
    def fits(a: TensorInfo, b: TensorInfo) -> bool:
        return a.same_encoding(b) and a.rank == b.rank and not any(map(shapes.conflict, a.shape, b.shape))

    if len(declared) != len(given) or not all(map(fits, declared, given)):
        raise GraphError(f"{what} are {_listed(declared)}, which does not fit {_listed(given)}")


def _either(a: TensorInfo, b: TensorInfo) -> TensorInfo:
    """Return a TensorInfo that describes both `a` and `b`.

    Named dimensions become None, because a name inside a child network means nothing outside it.
    """
    pairs = zip(a.shape, b.shape, strict=True)
    return a.reshaped(tuple(left if left == right and isinstance(left, int) else None for left, right in pairs))
