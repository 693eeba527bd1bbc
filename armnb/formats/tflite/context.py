"""This module defines OperatorContext, which describes the TFLite operator being converted, and the converter table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from armnb.errors import FileError, UnsupportedError
from armnb.formats.emitter import Emitter
from armnb.formats.table import Converters
from armnb.formats.tflite.builder import Builder, constant
from armnb.formats.tflite.schema import OPTIONAL, Operator, enum_names
from armnb.graph import Array, Layer, Tensor, TensorInfo, dtypes
from armnb.layers import Activation, Reinterpret, Reshape, Splitter
from armnb.layers.checks import listed

FUSED_FUNCTIONS = enum_names(tflite.ActivationFunctionType)
ACTIVATIONS = {
    "RELU": Activation("ReLu"),
    "RELU6": Activation("BoundedReLu", 6, 0),
    "RELU_N1_TO_1": Activation("BoundedReLu", 1, -1),
    "RELU_0_TO_1": Activation("BoundedReLu", 1, 0),
    "TANH": Activation("TanH"),
}

# LiteRT runs these operators on the stored integers and ignores the scales. TFLite's specification requires their
# inputs and outputs to have equal scales.
IGNORING_SCALES = {
    "AVERAGE_POOL_2D", "EXPAND_DIMS", "GATHER", "GATHER_ND", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "MIRROR_PAD",
    "PAD", "PADV2", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SLICE", "SPLIT", "SPLIT_V",
    "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "BATCH_TO_SPACE_ND", "BROADCAST_TO", "DEPTH_TO_SPACE", "PACK",
    "REVERSE_V2", "SCATTER_ND", "SELECT", "SELECT_V2", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "TILE", "UNPACK",
    "DYNAMIC_UPDATE_SLICE",
}  # fmt: skip

LACKING = "armnb lacks this operator"

CONVERTERS = Converters()
converts = CONVERTERS.register
"""`@converts(*codes)` registers `converter(op)`, which adds the layers."""


class OperatorContext(Emitter):
    """An OperatorContext gives a converter access to one operator, and adds its layers.

    The layers are named after the operator, as in conv_2d_7, conv_2d_7_weights and relu6_7.
    """

    def __init__(self, builder: Builder, operator: Operator) -> None:
        self.builder, self.operator, self.values = builder, operator, builder.values
        self.code, self.options = operator.code, operator.options
        self.operator_name = operator.code.removeprefix("custom operator ").strip("'")
        self.name = f"{builder.prefix}{self.operator_name.lower()}_{operator.index}"

    @property
    def declared(self) -> TensorInfo:
        """Return the first output's TensorInfo, as the file declares it."""
        if not self.operator.outputs:
            raise FileError("it has no output")
        return self.builder.file.info(self.operator.outputs[0])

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
        """Return an operand's TensorInfo and its data, which is None unless it is constant. No layer is added."""
        return self.builder.file.info(self.index(position)), self.builder.value(self.index(position))

    def weights(self, position: int) -> tuple[TensorInfo, Array | None]:
        """Return an operand as `stored` does, for weights that the operator dequantizes itself.

        If the operator's result is float, uint8 weights with zero point 0 are really int8. TensorFlow 1 wrote symmetric
        weights in that way, and LiteRT still reads them as signed.
        """
        info, value = self.stored(position)
        is_really_signed = info.dtype == "uint8" and info.quantization and not info.quantization.zero_points().any()
        if is_really_signed and dtypes.is_float(self.declared.dtype):
            return replace(info, dtype=np.dtype("int8")), None if value is None else value.view(np.int8)
        return info, value

    def constant_weights(self, position: int) -> tuple[TensorInfo, Array]:
        """Return an operand as `weights` does, but raise an error unless it is constant."""
        info = self.weights(position)[0]
        return info, self.parameter(position, f"operand {position}").view(info.dtype)

    def parameter(self, position: int, what: str) -> Array:
        """Return the values of an operand that armnb treats as a layer parameter, and that must therefore be
        constant.
        """
        if (value := self.stored(position)[1]) is None:
            raise UnsupportedError(f"its {what} is computed at run time, and armnb needs a constant there")
        return value

    def integers(self, position: int, what: str) -> tuple[Any, ...]:
        return tuple(listed(self.parameter(position, what).ravel()))

    def integer(self, position: int, what: str) -> Any:
        if len(values := self.integers(position, what)) != 1:
            raise FileError(f"its {what} must be one number, not {list(values)}")
        return values[0]

    def add(self, layer: Layer, *inputs: Tensor, role: str = "", **encoding: Any) -> Any:
        """Add a helper layer, whose outputs are not tensors of the file.

        Its name ends in `role`, by default its kind.
        """
        name = f"{self.name}_{role or (layer.variant or layer.type).lower()}"
        outputs = self.builder.attach_all(layer, self._placed(inputs), name, (), self.operator.index, **encoding)
        return outputs if len(outputs) > 1 or isinstance(layer, Splitter) else outputs[0]

    def set_output(self, position: int, x: Tensor) -> None:
        """Make `x` one of the operator's outputs, with the file's name and quantization. No data is copied."""
        index = self.operator.outputs[position]
        layer = Reinterpret(self.builder.file.info(index).quantization)
        self.builder.attach(layer, self._placed([x]), f"{self.name}_result", (index,), self.operator.index)

    def _placed(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the operands, after adding a layer for each constant that has none yet."""
        return [x if x.name or x.value is None else self.add(constant(x, x.value), role="constant") for x in inputs]

    def number(self, value: Any, like: TensorInfo, role: str = "constant") -> Tensor:
        """Add a constant with these real values, in the type and quantization of `like`."""
        return self.add(constant(like, like.quantize(value)), role=role)

    def settings(self, *positions: int) -> list[Tensor]:
        """Return operands that are layer parameters.

        They are added to the network only if one of them is not constant.
        """
        values = [self.stored(position)[1] for position in positions]
        known = [Tensor(value.shape, value.dtype, name="", value=value) for value in values if value is not None]
        return known if len(known) == len(values) else [self.operand(position) for position in positions]

    def scalar_setting(self, position: int) -> Tensor:
        """Return an operand of one element as `settings` does, but as a scalar."""
        (x,) = self.settings(position)
        if x.value is not None:
            return replace(x, shape=(), value=x.value.reshape(()))
        return self.add(Reshape(()), x, role="scalar") if x.rank else x

    def add_result(self, layer: Layer, *inputs: Tensor, fused: int = 0, outputs: int | None = None) -> None:
        """Add the layer that writes the operator's outputs, or the first `outputs` of them.

        A `fused` activation becomes a layer of its own, which a backend may fuse again.
        """
        declared, indices, inputs = self.declared, self.operator.outputs[:outputs], tuple(self._placed(inputs))
        encoding = {"quantization": declared.quantization, "dtype": declared.dtype}
        if narrow := self.builder.file.narrow_range(indices[0]):
            return self._add_narrow_result(layer, inputs, fused, narrow)
        if not declared.quantization or not layer.needs_quantization(inputs):
            encoding = {}
            if declared.quantization and not isinstance(layer, Reinterpret):  # such as a CAST or a FILL
                return self.add_result(Reinterpret(declared.quantization), self.add(layer, *inputs, role="stored"))
        elif self.code in IGNORING_SCALES:
            inputs = tuple(map(self._relabelled, inputs))
        attach, position = self.builder.attach, self.operator.index
        if fused:
            function = FUSED_FUNCTIONS.get(fused, str(fused))
            # The file has no scale for the values before the activation. Only a clamp can use the output's scale for
            # them.
            if function not in ACTIVATIONS or (encoding and not ACTIVATIONS[function].bounds):
                raise UnsupportedError(f"its fused activation {function} is not defined for {declared.dtype}")
            before = attach(layer, list(inputs), self.name, (), position, has_one_output=True, **encoding)
            attach(
                ACTIVATIONS[function],
                [before],
                f"{self.builder.prefix}{function.lower()}_{position}",
                indices,
                position,
            )
        else:
            attach(layer, list(inputs), self.name, indices, position, **encoding)

    def _add_narrow_result(self, layer: Layer, inputs: tuple[Tensor, ...], fused: int, limits: tuple[int, int]) -> None:
        """Add a layer that writes 4-bit or 2-bit integers. They are stored in bytes, and clamped to their own range."""
        if fused or len(self.operator.outputs) > 1:
            raise UnsupportedError(
                "armnb writes integers of fewer than 8 bits only for an operator with one output and no fused "
                "activation"
            )
        like = [self.declared] if layer.needs_quantization(inputs) else []
        result = self.builder.labelled(
            self.add(layer, *inputs, role="wide", like=like), TensorInfo((), np.dtype("int8"))
        )
        result = self.add(Activation("BoundedReLu", limits[1], limits[0]), result, role="clamp")
        stored = Reinterpret(self.declared.quantization)
        self.builder.attach(stored, [result], self.name, self.operator.outputs, self.operator.index)

    def check_outputs(self) -> None:
        """Raise unless every output that was written has the type that the file declares."""
        for index in self.operator.outputs:
            written = self.builder.tensors.get(index)
            if written and written.dtype != (declared := self.builder.file.info(index).dtype):
                raise UnsupportedError(f"armnb gives {written.dtype} for it, but the file declares {declared}")

    def _relabelled(self, x: Tensor) -> Tensor:
        """Return x with the same stored integers, but the output's quantization.

        LiteRT does this when a file's input and output scales differ.
        """
        old, new = x.quantization, self.declared.quantization
        if old is None or new is None or old == new or old.axis is not None or new.axis is not None:
            return x
        offset = new.scales() * (old.zero_points() - new.zero_points())
        layer = Activation("Linear", float(new.scales() / old.scales()), float(offset))
        return self.add(layer, x, role="relabel", quantization=new)


def convert(op: OperatorContext) -> None:
    """Add the layers of one operator."""
    if op.code not in CONVERTERS:
        raise UnsupportedError(LACKING)
    op.builder.file.count_conversion()
    CONVERTERS[op.code](op)
    op.check_outputs()
