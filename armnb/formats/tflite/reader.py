"""This module builds a Network from a TFLite file, one operator at a time."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from armnb.errors import Error, GraphError, UnsupportedError
from armnb.formats.missing import Shortfalls, as_refusal
from armnb.formats.tflite import (  # noqa: F401 (each fills in the table)
    arithmetic,
    control,
    detection,
    movement,
    noise,
    recurrent,
    selection,
    signal,
    sources,
    variables,
    windowed,
)
from armnb.formats.tflite.builder import Builder, Target
from armnb.formats.tflite.context import CONVERTERS, LACKING, OperatorContext, convert
from armnb.formats.tflite.schema import File, reading
from armnb.graph import Network, TensorInfo
from armnb.layers import StandIn


def read_tflite(content: bytes, path: Path, strict: bool = True, signature: str | None = None) -> Network:
    """Return a file's Network. Unless `strict`, an operator that cannot be converted becomes a StandIn.

    Even in strict mode it adds StandIn layers and continues, so that the final error can list everything unsupported.
    """
    with reading():
        file = File(content, path, 0 if signature is None else str(signature))
        builder, shortfalls, has_stand_in = Builder(file, Target(path.stem)), Shortfalls("LiteRT"), False
        shortfalls.add_operators(
            op.code for op in file.operators + file.called_operators() if op.code not in CONVERTERS
        )
        for index in file.inputs:
            try:
                file.info(index)
            except UnsupportedError as error:
                shortfalls.add_reason("an input", error)
                has_stand_in = True
        builder.add_inputs(lambda index: _guessed_info(file, index))
        for operator in file.operators:
            op = OperatorContext(builder, operator)
            try:
                convert(op)
            except Error as error:
                place = f"operator {operator.index} ({operator.code}){file.zero_scale_hint(operator)}"
                is_lacking = isinstance(error, UnsupportedError)
                # After a StandIn, an operator may fail only because the StandIn's declared shapes do not fit it.
                if not (is_lacking or has_stand_in or (isinstance(error, GraphError) and not strict)):
                    raise as_refusal(error, place) from None
                if is_lacking and not str(error).endswith(LACKING):
                    shortfalls.add_reason(place, error)
                _stand_in(op, str(error))
                has_stand_in = True
        if strict:
            shortfalls.refuse_if_any()
        builder.add_outputs()
        variables.warn_if_shared(builder)
    return builder.net


def _guessed_info(file: File, index: int) -> TensorInfo:
    """Return a tensor's TensorInfo, or a float32 one if armnb lacks the tensor's type."""
    with suppress(UnsupportedError):
        return file.info(index)
    return TensorInfo(file.saved_shape(index), np.dtype("float32"))


def _stand_in(op: OperatorContext, reason: str) -> None:
    operands, operator = [], op.operator
    for position in range(len(operator.inputs)):
        with suppress(Error):
            operands.append(op.operand(position))
    outputs = tuple(_guessed_info(op.builder.file, index) for index in operator.outputs)
    layer = StandIn(op.operator_name, outputs or (TensorInfo((), np.dtype(bool)),), reason)
    op.builder.rename_written(operator.outputs)
    op.builder.attach(layer, operands, op.name, operator.outputs, operator.index)
