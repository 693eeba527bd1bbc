"""A layer in its place in a network, and the rules that its outputs follow."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from armnb.errors import GraphError
from armnb.graph import dtypes, shapes
from armnb.graph.layer import Layer
from armnb.graph.quantization import Quantization
from armnb.graph.tensor import Tensor, TensorInfo


@dataclass(frozen=True)
class Origin:
    """Where a layer stands in its model file: the file's names for its outputs, and the operator's index."""

    tensors: tuple[str, ...]
    operator: int | None = None


@dataclass(frozen=True, eq=False)
class Node:
    """A named layer with the tensors that it reads and writes."""

    name: str
    layer: Layer
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    origin: Origin | None = None

    def __str__(self) -> str:
        return describe(self.name, self.layer)

    @property
    def output(self) -> Tensor:
        """The first output, which for most layers is the only one."""
        return self.outputs[0]

    @property
    def operations(self) -> int:
        return self.layer.operations(self.inputs, self.outputs)


def describe(name: str, layer: Layer) -> str:
    return f"layer {name!r} ({layer.type} {layer.variant}".rstrip() + ")"


def infer_outputs(
    layer: Layer, inputs: Sequence[TensorInfo], quantization: Quantization | None, dtype: dtypes.DType | None
) -> list[TensorInfo]:
    """Apply the layer's shape rule, then the quantization and type that the caller asked for."""
    _check_operands(layer, inputs)
    inferred = layer.infer(*inputs)
    outputs = []
    for info in inferred if isinstance(inferred, tuple) else (inferred,):
        output = TensorInfo(info.shape, info.dtype if dtype is None else dtype, quantization or info.quantization)
        if output.rank > shapes.MAX_RANK:
            raise GraphError(f"rank {output.rank} is above the limit of {shapes.MAX_RANK}")
        if not output.same_encoding(info) or not info.quantization:
            _check_encoding(layer, inputs, info, output)
        if output.quantization:
            output.quantization.check(output.shape, output.dtype)
        outputs.append(output)
    return outputs


@cache
def _signature(infer: Callable[..., object]) -> inspect.Signature:
    return inspect.signature(infer)


def _check_operands(layer: Layer, inputs: Sequence[TensorInfo]) -> None:
    signature = _signature(type(layer).infer)
    try:
        signature.bind(layer, *inputs)
    except TypeError:
        operands = list(signature.parameters.values())[1:]
        names = ", ".join(p.name if p.default is p.empty else f"optionally {p.name}" for p in operands)
        raise GraphError(f"takes the operands ({names}), but was given {len(inputs)}") from None
    for position, tensor in enumerate(inputs):
        if tensor.quantization and tensor.quantization.axis is not None and position not in layer.per_channel_operands:
            raise GraphError(
                f"operand {position} is quantized per channel, as only weights can be; Dequantize it first"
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
    elif output.dtype.name not in dtypes.QUANTIZABLE:
        raise GraphError(f"a quantized output is one of {', '.join(dtypes.QUANTIZABLE)}, not {output.dtype}")
    elif output.quantization.axis is not None and any(tensor.quantization for tensor in inputs):
        raise GraphError("its output cannot be quantized per channel; give one scale")
