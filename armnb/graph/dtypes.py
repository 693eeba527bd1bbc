"""This module lists the element types that a tensor can have. armnb represents them as numpy dtypes."""

from functools import cache
from typing import Any

import numpy as np

from armnb.errors import GraphError

DType = np.dtype[Any]

FLOATS = ("float32", "float16", "bfloat16", "float64")
QUANTIZABLE = ("uint8", "int8", "int16", "uint16")
NAMES = (*FLOATS, *QUANTIZABLE, "int32", "int64", "uint32", "uint64", "bool", "complex64")
_KNOWN = {np.dtype(name) for name in NAMES if name != "bfloat16"}


def as_dtype(spec: Any) -> DType:
    """Return the supported dtype, in this machine's byte order, that `spec` names."""
    if isinstance(spec, np.dtype) and spec in _KNOWN:  # reading a dtype's name is slow
        return spec
    if isinstance(spec, str) and spec == "bfloat16":
        import ml_dtypes  # importing takes over a second, so it waits until bfloat16 is used

        return np.dtype(ml_dtypes.bfloat16)
    try:
        dtype: DType = np.dtype(spec)
    except (TypeError, ValueError):
        raise GraphError(f"{spec!r} is not a data type; use one of {', '.join(NAMES)}") from None
    if name_of(dtype) not in NAMES:
        raise GraphError(f"tensors cannot be {dtype.name}; use one of {', '.join(NAMES)}")
    return dtype if dtype.isnative else dtype.newbyteorder()


@cache
def name_of(dtype: DType) -> str:
    """Return `dtype.name`. The result is cached, because numpy takes microseconds to work it out."""
    return dtype.name


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """Return the lowest and the highest value of an integer type."""
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")
