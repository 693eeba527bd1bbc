"""This module defines the base class of all layers, and the layers for inputs, constants, outputs and state."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from armnb.errors import GraphError
from armnb.graph.tensor import Array, TensorInfo, frozen


@dataclass(frozen=True)
class Layer:
    """A Layer holds an operation's parameters, shape rule and work count. Backends do the computing."""

    per_channel_operands: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that may be quantized per channel."""
    takes_complex: ClassVar[bool] = False
    """Whether a built-in layer accepts complex64 operands. Most layers that only move elements accept them."""
    runs_every_time: ClassVar[bool] = False
    """Whether the optimizer must neither compute this layer in advance nor merge it with an equal layer."""

    def infer(self, *operands: Any, **unused: Any) -> TensorInfo | tuple[TensorInfo, ...]:
        """Return a TensorInfo for each output, or raise a GraphError if the operands are not valid.

        This method is the layer's shape rule. In a subclass, its parameters name the layer's operands.

        A dimension that depends on the operands' values is None. If the range of a quantized output cannot be derived,
        the output has no quantization here, and the caller of `Network.add` must give one.
        """
        raise GraphError(f"{self.type} has no shape rule; give it a method infer(self, x) that describes its output")

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        """Return the number of arithmetic operations in one execution; a multiply-add counts as two."""
        return 0

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        """Return whether an 8-bit or 16-bit integer output stands for real values."""
        return any(tensor.quantization for tensor in inputs)

    @property
    def type(self) -> str:
        """Return the name of the layer's class, such as "Convolution2d"."""
        return self.__class__.__name__

    @property
    def variant(self) -> str:
        """Return the function that the layer was set to compute, such as "Abs" for an ElementwiseUnary.

        The result is "" if the layer's type has no such choice.
        """
        return ""

    @property
    def is_built_in(self) -> bool:
        """Return whether the layer's class is one of armnb's own.

        A user's subclass may compute something else, so the built-in passes and kernels do not handle it.
        """
        return self.__class__.__module__.startswith("armnb.")

    def _set(self, **fields: Any) -> None:
        """Set fields of this frozen dataclass. `__post_init__` uses this to store checked values in a standard form."""
        self.__dict__.update(fields)


@dataclass(frozen=True)
class Input(Layer):
    """This layer is where the caller's data enters a network. It is made by `Network.input`."""

    info: TensorInfo
    alias: str | None = None
    usual_shape: tuple[int, ...] = ()
    """The input shape that the model file suggests. It gives example sizes for the free dimensions."""
    more_aliases: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    """Further names for this input, if the model's signature gives it several."""

    def infer(self) -> TensorInfo:
        if len(self.usual_shape) not in (0, self.info.rank):
            raise GraphError(f"its usual shape {list(self.usual_shape)} does not have the rank of {self.info}")
        return self.info


@dataclass(frozen=True, eq=False)
class Constant(Layer):
    """This layer holds weights or other fixed data. It is made by `Network.constant`."""

    info: TensorInfo
    value: Array = field(repr=False)

    def __post_init__(self) -> None:
        self._set(value=_stored(self.value, self.info, "constant"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state | {"value": frozen(state["value"])})

    def infer(self) -> TensorInfo:
        return self.info


@dataclass(frozen=True)
class Output(Layer):
    """This layer is where a result leaves a network. It is made by `Network.output`."""

    per_channel_operands = (0,)
    takes_complex = True

    alias: str | None = None
    more_aliases: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    """Further names for this output, if the model's signature gives it several."""

    def needs_quantization(self, inputs: Sequence[TensorInfo]) -> bool:
        """Return False. The output keeps its operand's quantization, because the two may share their memory."""
        return False

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x


@dataclass(frozen=True, eq=False)
class Variable(Input):
    """This layer holds state: the value that the previous run assigned to it, or `initial` in the first run.

    It is made by `Network.variable`.
    """

    initial: Array = field(repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.alias is not None or self.more_aliases:
            raise GraphError("a variable is not fed by the caller, so it has no alias")
        self._set(initial=_stored(self.initial, self.info, "variable"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state | {"initial": frozen(state["initial"])})


@dataclass(frozen=True)
class Assign(Output):
    """This layer stores its operand in `variable` for the next run. It is made by `Network.assign`."""

    variable: str = field(kw_only=True)


def _stored(value: Array, info: TensorInfo, method: str) -> Array:
    if (value.shape, value.dtype) != (info.shape, info.dtype):
        raise GraphError(f"the value is {value.dtype} {list(value.shape)} and not {info}; use net.{method}(value)")
    if value.dtype.kind == "b" and value.view("uint8").max(initial=0) > 1:  # a file may store True as any nonzero byte
        return frozen(value.view("uint8").astype(bool))
    return frozen(value)
