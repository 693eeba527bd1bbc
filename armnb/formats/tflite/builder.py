"""What the converters build with: the growing Network, and one operator's view of it."""

from collections.abc import Callable
from typing import Any

import tflite

from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.schema import OPTIONAL, File, Operator, enum_names
from armnb.graph import Array, Constant, Input, Layer, Network, Origin, Output, Tensor, TensorInfo
from armnb.layers import Activation

LONGEST_NAME = 32
FUSED_FUNCTIONS = enum_names(tflite.ActivationFunctionType)
ACTIVATIONS = {
    "RELU": Activation("ReLu"),
    "RELU6": Activation("BoundedReLu", 6, 0),
    "RELU_N1_TO_1": Activation("BoundedReLu", 1, -1),
    "RELU_0_TO_1": Activation("BoundedReLu", 1, 0),
    "TANH": Activation("TanH"),
}

# These work on stored integers and ignore the scales, which TFLite's specification wants equal on both sides.
IGNORING_SCALES = {
    "AVERAGE_POOL_2D", "EXPAND_DIMS", "GATHER", "GATHER_ND", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "MIRROR_PAD",
    "PAD", "PADV2", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SLICE", "SPLIT", "SPLIT_V",
    "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE",
}  # fmt: skip

Converter = Callable[["Site"], Any]
CONVERTERS: dict[str, Converter] = {}


def converts(*codes: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(codes, converter))
        return converter

    return register


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, wish: str) -> str:
        name, number = wish, 1
        while name in self._taken:
            name = f"{wish}_{(number := number + 1)}"
        self._taken.add(name)
        return name


class Builder:
    def __init__(self, file: File, net: Network) -> None:
        self.file, self.net = file, net
        self.tensors: dict[int, Tensor] = {}
        self.decoded: dict[int, Array] = {}
        """Constants that the file stores in a smaller type and converts when it runs."""
        self.layer_names, self._tensor_names = Names(), Names()
        # Files may repeat or omit names. Inputs and outputs get the first claim on theirs.
        self.names = {
            index: self._tensor_names.claim(file.tensor_names[index] or f"tensor_{index}")
            for index in dict.fromkeys([*file.inputs, *file.outputs, *range(len(file.tensor_names))])
        }

    def add_inputs(self) -> None:
        aliases = self.file.signature_names("Inputs")
        for index in self.file.inputs:
            layer = Input(self.file.info(index), aliases.get(index), self.file.saved_shape(index))
            self.attach(layer, [], self._short_name(index, "input"), (index,))

    def add_outputs(self) -> None:
        aliases, names = self.file.signature_names("Outputs"), Names()
        for number, index in enumerate(self.file.outputs):
            tensor = self.tensor(index, f"constant_{index}")
            name = self.layer_names.claim("output" if len(self.file.outputs) == 1 else f"output_{number}")
            origin, tensor_names = Origin((self.file.tensor_names[index],)), [names.claim(tensor.name)]
            self.net.attach(Output(aliases.get(index)), [tensor], name, tensor_names=tensor_names, origin=origin)

    def value(self, index: int) -> Array | None:
        if index in self.tensors:
            return self.tensors[index].value
        return self.decoded[index] if index in self.decoded else self.file.value(index)

    def tensor(self, index: int, name_if_constant: str) -> Tensor:
        """The network's tensor for the file's. A constant is added when it is first read."""
        if index not in self.tensors:
            if (value := self.value(index)) is None:
                raise FileError(f"tensor {self.names[index]!r} is read before anything writes it")
            self.attach(constant(self.file.info(index), value), [], name_if_constant, (index,))
        return self.tensors[index]

    def attach(
        self,
        layer: Layer,
        inputs: list[Tensor],
        name: str,
        indices: tuple[int, ...],
        operator: int | None = None,
        **encoding: Any,
    ) -> Tensor:
        """Add a layer whose outputs are the file's tensors `indices`, or if there are none, a tensor of our own."""
        name = self.layer_names.claim(name)
        tensor_names = [self.names[index] for index in indices] or [self._tensor_names.claim(name)]
        origin = Origin(tuple(self.file.tensor_names[index] for index in indices), operator)
        node = self.net.attach(layer, inputs, name, tensor_names=tensor_names, origin=origin, **encoding)
        self.tensors.update(zip(indices, node.outputs, strict=False))
        return node.output

    def _short_name(self, index: int, otherwise: str) -> str:
        return self.names[index] if len(self.names[index]) <= LONGEST_NAME else otherwise


def constant(info: TensorInfo, value: Array) -> Constant:
    return Constant(info.reshaped(value.shape), value.astype(info.dtype, copy=False))


class Site:
    """One operator being converted. Its layers are named after it: conv_2d_7, conv_2d_7_weights, relu6_7."""

    def __init__(self, builder: Builder, operator: Operator) -> None:
        if not operator.outputs:
            raise FileError("it has no output")
        self.builder, self.operator = builder, operator
        self.code, self.options = operator.code, operator.options
        self.name = f"{operator.code.lower()}_{operator.index}"
        self.declared = builder.file.info(operator.outputs[0])

    def has(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] != OPTIONAL

    def index(self, position: int) -> int:
        if not self.has(position):
            raise FileError(f"operand {position} is missing")
        return self.operator.inputs[position]

    def operand(self, position: int, role: str = "constant") -> Tensor:
        return self.builder.tensor(self.index(position), f"{self.name}_{role}")

    def operands(self) -> list[Tensor]:
        return [self.operand(position) for position in range(len(self.operator.inputs))]

    def stored(self, position: int) -> tuple[TensorInfo, Array | None]:
        """An operand as the file has it, with its data if it is constant, without adding it to the network."""
        return self.builder.file.info(self.index(position)), self.builder.value(self.index(position))

    def parameter(self, position: int, what: str) -> Array:
        """An operand that is one of the layer's parameters here, and so has to be constant."""
        if (value := self.stored(position)[1]) is None:
            raise UnsupportedError(f"its {what} is computed at run time; export the model with it fixed")
        return value

    def integers(self, position: int, what: str) -> tuple[Any, ...]:
        return tuple(self.parameter(position, what).ravel().tolist())

    def integer(self, position: int, what: str) -> Any:
        if len(values := self.integers(position, what)) != 1:
            raise FileError(f"its {what} must be one number, not {list(values)}")
        return values[0]

    def helper(self, layer: Layer, inputs: list[Tensor], role: str, **encoding: Any) -> Tensor:
        """Add a layer whose output the file does not have."""
        return self.builder.attach(layer, inputs, f"{self.name}_{role}", (), self.operator.index, **encoding)

    def emit(self, layer: Layer, *inputs: Tensor, fused: int = 0, outputs: int | None = None) -> None:
        """Add the layer that writes the operator's outputs, or the first `outputs` of them.

        A `fused` activation becomes a layer of its own, which a backend may fuse again.
        """
        declared, indices = self.declared, self.operator.outputs[:outputs]
        encoding = {"quantization": declared.quantization, "dtype": declared.dtype}
        if not declared.quantization or not layer.needs_quantization(inputs):
            encoding = {}
        elif self.code in IGNORING_SCALES:
            inputs = tuple(map(self._relabelled, inputs))
        attach, position = self.builder.attach, self.operator.index
        if fused:
            function = FUSED_FUNCTIONS.get(fused, str(fused))
            # The file has no scale for the values before the activation; only a clamp can do with the one after.
            if function not in ACTIVATIONS or (encoding and not ACTIVATIONS[function].bounds):
                raise UnsupportedError(f"its fused activation {function} is not defined for {declared.dtype}")
            before = attach(layer, list(inputs), self.name, (), position, **encoding)
            result = attach(ACTIVATIONS[function], [before], f"{function.lower()}_{position}", indices, position)
        else:
            result = attach(layer, list(inputs), self.name, indices, position, **encoding)
        if result.dtype != declared.dtype:
            raise FileError(f"it gives {result.dtype}, but the file declares {declared.dtype}")

    def _relabelled(self, x: Tensor) -> Tensor:
        """The same stored integers under the output's quantization, as LiteRT reads a file whose scales differ."""
        old, new = x.quantization, self.declared.quantization
        if old is None or new is None or old == new or old.axis is not None or new.axis is not None:
            return x
        offset = new.scales() * (old.zero_points() - new.zero_points())
        layer = Activation("Linear", float(new.scales() / old.scales()), float(offset))
        return self.helper(layer, [x], "relabel", quantization=new)
