"""Builds a Network from a file, an operator at a time."""

from collections import Counter

from armnb.errors import Error, FileError, UnsupportedError
from armnb.formats.tflite import arithmetic, movement, windowed
from armnb.formats.tflite.builder import CONVERTERS, Builder, Site
from armnb.formats.tflite.schema import File, reading
from armnb.graph import Network

__all__ = ["arithmetic", "movement", "read_tflite", "windowed"]


def read_tflite(content: bytes, name: str) -> Network:
    with reading():
        file = File(content)
        _require_operators(file)
        builder = Builder(file, Network(name))
        builder.add_inputs()
        for operator in file.operators:
            try:
                CONVERTERS[operator.code](Site(builder, operator))
            except Error as error:
                kind = UnsupportedError if isinstance(error, UnsupportedError) else FileError
                raise kind(f"operator {operator.index} ({operator.code}): {error}") from None
        builder.add_outputs()
    return builder.net


def _require_operators(file: File) -> None:
    if all(operator.code in CONVERTERS for operator in file.operators):
        return
    missing = Counter(op.code for op in file.operators + file.other_operators() if op.code not in CONVERTERS)
    listed = ", ".join(f"{code} ({count}x)" for code, count in sorted(missing.items()))
    raise UnsupportedError(
        f"armnb lacks these operators: {listed}. Export the model without them, or cut it off before them"
    )
