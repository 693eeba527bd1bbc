"""Builds a Network from a file, an operator at a time."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from armnb.errors import Error, GraphError, UnsupportedError
from armnb.formats.missing import as_refusal, refuse_missing
from armnb.formats.tflite import (  # noqa: F401 (each fills in the table)
    arithmetic,
    detection,
    movement,
    recurrent,
    sources,
    variables,
    windowed,
)
from armnb.formats.tflite.builder import Builder
from armnb.formats.tflite.context import CONVERTERS, OperatorContext
from armnb.formats.tflite.schema import File, reading
from armnb.graph import Network, TensorInfo
from armnb.layers import StandIn


def read_tflite(content: bytes, path: Path, strict: bool = True, signature: str | None = None) -> Network:
    with reading():
        file = File(content, path, 0 if signature is None else str(signature))
        if strict and any(operator.code not in CONVERTERS for operator in file.operators):
            refuse_missing(op.code for op in file.operators + file.other_operators() if op.code not in CONVERTERS)
        builder, has_stand_in = Builder(file, Network(path.stem)), False
        builder.add_inputs(file.info if strict else lambda index: _guessed_info(file, index))
        for operator in file.operators:
            op = OperatorContext(builder, operator)
            try:
                if operator.code not in CONVERTERS:
                    raise UnsupportedError("armnb lacks this operator")
                CONVERTERS[operator.code](op)
                op.check_outputs()
            except Error as error:
                # What follows a StandIn may not fit the shapes that the file declares for it.
                if strict or not (isinstance(error, UnsupportedError | GraphError) or has_stand_in):
                    place = f"operator {operator.index} ({operator.code}){file.zero_scale_hint(operator)}"
                    raise as_refusal(error, place) from None
                _stand_in(op, str(error))
                has_stand_in = True
        builder.add_outputs()
        variables.warn_if_shared(builder)
    return builder.net


def _guessed_info(file: File, index: int) -> TensorInfo:
    """A tensor of a type that armnb lacks shows as float32."""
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
