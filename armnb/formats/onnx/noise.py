"""This module converts ONNX's random operators.

They have the right distributions, but other runtimes' numbers differ.
"""

import numpy as np

from armnb import layers
from armnb.formats import composed
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import as_dtype
from armnb.graph import Tensor, dtypes

FLOAT32 = np.dtype("float32")


def _seed(op: OperatorContext) -> int:
    """Return the operator's seed as an integer.

    The file's seed is a float, and its bits are used. An operator without a seed gets one that no float can give.
    """
    seed = op.attribute("seed", None)
    return 2**32 + op.serial_number if seed is None else int(np.float32(seed).view(np.uint32))


def _dtype(op: OperatorContext, otherwise: dtypes.DType) -> dtypes.DType:
    return as_dtype(number) if (number := op.attribute("dtype", None)) else otherwise


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    if op.code.endswith("Like"):
        shape, dtype = emit.sizes(op.stored(0)), _dtype(op, op.stored(0).dtype)
    else:
        shape, dtype = emit.constant(op.attribute("shape"), "int64"), _dtype(op, FLOAT32)
    if "Normal" in op.code:
        distribution, offset, scale = "Normal", op.attribute("mean", 0.0), op.attribute("scale", 1.0)
    else:
        distribution, offset = "Uniform", op.attribute("low", 0.0)
        scale = op.attribute("high", 1.0) - offset
    y = composed.random(emit, op.random_key(), shape, distribution, _seed(op), dtype)
    return y if (scale, offset) == (1, 0) else emit.add(layers.Activation("Linear", scale, offset), y)


@converts("Bernoulli")
def bernoulli(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    chances = op.operand(0)
    draws = composed.random(emit, op.random_key(), emit.sizes(chances), "Uniform", _seed(op), FLOAT32)
    return emit.cast(emit.compare("Less", draws, emit.cast(chances, FLOAT32)), _dtype(op, chances.dtype))


@converts("Multinomial")
def multinomial(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    classes = composed.random_classes(emit, op.random_key(), op.operand(0), op.attribute("sample_size", 1), _seed(op))
    return emit.cast(classes, _dtype(op, np.dtype("int32")))
