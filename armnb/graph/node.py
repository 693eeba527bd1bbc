"""This module defines Node, which is a layer connected to its tensors, and infers and checks a node's outputs."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from armnb.errors import GraphError
from armnb.graph import dtypes, shapes
from armnb.graph.layer import Layer
from armnb.graph.limits import require_tensor
from armnb.graph.quantization import Quantization, as_quantization
from armnb.graph.tensor import Tensor, TensorInfo


@dataclass(frozen=True)
class Origin:
    """An Origin says where a layer came from in its model file.

    It holds the file's names for the layer's outputs, and the index of the operator.
    """

    tensors: tuple[str, ...]
    operator: int | None = None
    part_of: str | None = None
    """If an importer added this layer to help another layer, as with a layout Transpose, the other layer's name."""
    module: str = ""
    """The path of the module in the source model, such as "encoder.layer.0", if the file records it separately."""


@dataclass(frozen=True)
class Layout:
    """A Layout records that a layer's outputs have their axes in another order than the user expects.

    Transposing the outputs by `permutation` gives the tensors that the user knows as `names`.
    """

    names: tuple[str, ...]
    permutation: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Node:
    """A Node is a named layer with the tensors that it reads and writes."""

    name: str
    layer: Layer
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    origin: Origin | None = None
    layout: Layout | None = None
    merged: tuple[str, ...] = ()
    """The names of the layers that the optimizer merged into this layer, in running order. Usually it is empty."""

    def __str__(self) -> str:
        return describe(self.name, self.layer)

    @property
    def output(self) -> Tensor:
        """Return the first output, which for most layers is the only one."""
        return self.outputs[0]

    @property
    def members(self) -> tuple[str, ...]:
        """Return the names of the original layers, before optimization, whose work this node does."""
        return self.merged or (self.name,)

    @property
    def operations(self) -> int:
        return self.layer.operations(self.inputs, self.outputs)


def describe(name: str, layer: Layer) -> str:
    return f"layer {name!r} ({layer.type} {layer.variant}".rstrip() + ")"


def infer_outputs(
    layer: Layer,
    inputs: Sequence[TensorInfo],
    quantization: Quantization | None = None,
    dtype: dtypes.DType | None = None,
    like: Sequence[TensorInfo] = (),
) -> list[TensorInfo]:
    """Return a TensorInfo for each output, from the layer's shape rule and the caller's `quantization` and `dtype`.

    If `like` is given, each output takes its quantization and type from the matching entry of `like` instead.
    """
    _check_operands(layer, inputs)
    inferred = layer.infer(*inputs)
    outputs = []
    for position, info in enumerate(inferred if isinstance(inferred, tuple) else (inferred,)):
        if not layer.is_built_in:
            info = _checked_info(info)
        if position < len(like):
            output = like[position].reshaped(info.shape)
        elif position and info.dtype.itemsize > 2:  # an output of indices is not quantized like the values
            output = info
        else:
            output = TensorInfo(info.shape, info.dtype if dtype is None else dtype, quantization or info.quantization)
        require_tensor(output)
        if not output.same_encoding(info) or not info.quantization:
            _check_encoding(layer, inputs, info, output)
        if output.quantization:
            output.quantization.check(output.shape, output.dtype)
        outputs.append(output)
    return outputs


def _checked_info(info: object) -> TensorInfo:
    """Check the result of a user's shape rule, as `Network.input` checks its arguments.

    The result decides how much memory is allocated, so it cannot be taken on trust.
    """
    if not isinstance(info, TensorInfo):
        raise GraphError(f"its infer must return a TensorInfo, such as x.reshaped(shape), or a tuple, not {info!r}")
    return TensorInfo(shapes.as_shape(info.shape), dtypes.as_dtype(info.dtype), as_quantization(info.quantization))


@cache
def _expected_operands(infer: Callable[..., object], count: int) -> str | None:
    """Return None if a shape rule accepts `count` operands, and otherwise its operands' names for an error message."""
    signature = inspect.signature(infer)
    try:
        signature.bind(*range(1 + count))
    except TypeError:
        operands = list(signature.parameters.values())[1:]
        return ", ".join(p.name if p.default is p.empty else f"optionally {p.name}" for p in operands)
    return None


def _check_operands(layer: Layer, inputs: Sequence[TensorInfo]) -> None:
    if (names := _expected_operands(type(layer).infer, len(inputs))) is not None:
        raise GraphError(f"takes the operands ({names}), but was given {len(inputs)}")
    for position, tensor in enumerate(inputs):
        if tensor.dtype.kind == "c" and layer.is_built_in and not layer.takes_complex:
            raise GraphError(f"operand {position} is complex; take its parts with ComplexPart first")
        if tensor.quantization and tensor.quantization.axis is not None and position not in layer.per_channel_operands:
            raise GraphError(
                f"operand {position} is quantized per channel, which only weights can be; Dequantize it first"
            )


def _check_encoding(layer: Layer, inputs: Sequence[TensorInfo], inferred: TensorInfo, output: TensorInfo) -> None:
    if inferred.dtype.kind not in "iu" or inferred.dtype.itemsize > 2 or not layer.needs_quantization(inputs):
        if not output.same_encoding(inferred):
            raise GraphError(
                f"its output is {inferred.dtype}; quantization= and dtype= are for layers that write quantized "
                "values. Add a Quantize or Cast layer instead"
            )
    elif output.quantization is None:
        raise GraphError("its output is quantized, so say how: net.add(..., quantization=(scale, zero_point))")
    elif dtypes.name_of(output.dtype) not in dtypes.QUANTIZABLE:
        raise GraphError(f"a quantized output is one of {', '.join(dtypes.QUANTIZABLE)}, not {output.dtype}")
    elif output.quantization.axis is not None and any(tensor.quantization for tensor in inputs):
        raise GraphError("its output cannot be quantized per channel; give one scale")
