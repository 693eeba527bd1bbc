"""Fourier transforms, as products with a matrix of sines and cosines. That suits the short frames of audio models."""

import numpy as np

from armnb import layers
from armnb.errors import UnsupportedError
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.graph import Array, Tensor, TensorInfo, shapes
from armnb.graph.limits import require_tensor, spend
from armnb.layers.shuffling import inverse

LONGEST = 4096


def _basis(length: int, parts: int, onesided: bool, sign: int = -1) -> Array:
    """[bins * 2, length, parts]: what the real and imaginary part of each sample add to those of each bin."""
    if not 0 < length <= LONGEST or parts not in (1, 2):
        raise UnsupportedError(f"armnb transforms real or complex signals of up to {LONGEST} samples, not {length}")
    spend(64 * length * length * parts // (2 if onesided else 1), "its matrix of sines and cosines")
    turns = np.outer(np.arange(length // 2 + 1 if onesided else length), np.arange(length)) % length / length
    waves = np.exp(sign * 2j * np.pi * turns)[..., None] * np.array([1, 1j][:parts])
    return np.stack([waves.real, waves.imag], axis=1).reshape(-1, length, parts)


@converts("DFT")
def transform(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, is_inverse, onesided = op.operand(0), op.attribute("inverse", 0), op.attribute("onesided", 0)
    axis = shapes.resolve_axis(np.asarray(op.setting("axis", 2, 1 if op.opset < 20 else -2)).item(), x.rank)
    samples, parts = x.shape[axis], x.shape[-1]
    if not isinstance(samples, int) or not isinstance(parts, int) or (is_inverse and onesided):
        raise UnsupportedError("armnb needs a fixed number of samples, and lacks the one-sided inverse")
    length = op.value(1, "dft_length").item() if op.has(1) else samples
    basis = _basis(length, parts, onesided, 1 if is_inverse else -1) / (length if is_inverse else 1)
    require_tensor(TensorInfo((len(basis), samples, parts), basis.dtype))
    spend(len(basis) * max(0, samples - length) * parts * basis.itemsize, "its matrix of sines and cosines")
    basis = np.pad(basis, [(0, 0), (0, max(0, samples - length)), (0, 0)])[:, :samples].reshape(len(basis), -1)

    order, others = (*range(axis), *range(axis + 1, x.rank - 1), axis, x.rank - 1), [0] * (x.rank - 2)
    rows = emit.reshape(emit.transpose(x, order), *others, samples * parts)
    y = emit.add(layers.FullyConnected(True, keep_dims=True), rows, emit.constant(basis, x.dtype), is_main=True)
    return emit.transpose(emit.reshape(y, *others, len(basis) // 2, 2), inverse(order))


@converts("STFT")
def short_time_transform(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x = op.operand(0)
    x = emit.add(layers.ExpandDims(2), x) if x.rank == 2 else x
    window = op.value(2, "window") if op.has(2) else np.ones(min(op.value(3, "frame_length").item(), LONGEST + 1))
    basis = _basis(len(window), shapes.sizes(x.shape[2:])[0], op.attribute("onesided", 1)) * window[:, None]
    layer = layers.Convolution1d(op.value(1, "frame_step").item())
    return emit.reshape(emit.add(layer, x, emit.constant(basis, x.dtype), is_main=True), 0, 0, len(basis) // 2, 2)
