"""This module converts ONNX's Fourier transforms and its mel scale.

A short transform of a fixed length becomes a product with a matrix of sines and cosines, which the native kernels can
run. Any other transform becomes a Fourier layer.
"""

import numpy as np

from armnb import layers
from armnb.errors import FileError, UnsupportedError
from armnb.formats import composed, sized
from armnb.formats.onnx.context import OperatorContext, converts
from armnb.formats.onnx.emitter import OnnxEmitter
from armnb.formats.onnx.schema import as_dtype
from armnb.graph import Array, Tensor, TensorInfo, shapes
from armnb.graph.limits import require_tensor, spend
from armnb.layers.shuffling import inverse

LONGEST_MATRIX = 1024
"""The longest transform, in samples, that uses a matrix. Beyond it, numpy's FFT takes less time and memory."""


def _basis(length: int, parts: int, onesided: bool, sign: int = -1) -> Array:
    """Return the transform's matrix, [bins * 2, length, parts].

    It holds the weight of each sample's real and imaginary part in each bin's real and imaginary part.
    """
    if length < 1:
        raise FileError(f"it cannot transform {length} samples")
    spend(64 * length * length * parts // (2 if onesided else 1), "its matrix of sines and cosines")
    turns = np.outer(np.arange(length // 2 + 1 if onesided else length), np.arange(length)) % length / length
    waves = np.exp(sign * 2j * np.pi * turns)[..., None] * np.array([1, 1j][:parts])
    return np.stack([waves.real, waves.imag], axis=1).reshape(-1, length, parts)


def _parts(x: Tensor) -> int:
    """Return 1 for a real signal and 2 for a complex one."""
    if x.shape[-1] not in (1, 2):
        raise UnsupportedError(f"the last axis of its signal must have the fixed size 1 or 2, but the signal is {x}")
    return shapes.sizes(x.shape[-1:])[0]


def _fast_transform(emit: OnnxEmitter, x: Tensor, layer: layers.Fourier, length: Tensor | None = None) -> Tensor:
    """Add a Fourier layer. The last axis of x and of the result holds the real part, and the imaginary part if any."""
    if x.dtype == "float64":
        raise UnsupportedError(f"armnb transforms float64 only at a fixed length of up to {LONGEST_MATRIX} samples")
    signal = emit.add(layers.Bitcast("complex64") if _parts(x) == 2 else layers.Squeeze(-1), emit.cast(x, "float32"))
    call = composed.fourier(emit, layer, signal, emit.reshape(length, 1)) if length else (layer, signal)
    y = emit.add(*call, is_main=True)
    return emit.cast(emit.add(layers.Bitcast("float32") if y.dtype.kind == "c" else layers.ExpandDims(-1), y), x.dtype)


@converts("DFT")
def transform(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    x, is_inverse, onesided = op.operand(0), bool(op.attribute("inverse", 0)), bool(op.attribute("onesided", 0))
    axis = shapes.resolve_axis(np.asarray(op.setting("axis", 2, 1 if op.opset < 20 else -2)).item(), x.rank)
    samples, parts, given = x.shape[axis], _parts(x), op.operand(1) if op.has(1) else None
    length = samples if given is None else None if given.value is None else given.value.item()
    if (
        not (isinstance(samples, int) and isinstance(length, int))
        or length > LONGEST_MATRIX
        or (is_inverse and onesided)
    ):
        return _fast_transform(emit, x, layers.Fourier(axis, None, onesided, is_inverse), given)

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
    window, onesided, step = op.operand(2) if op.has(2) else None, op.attribute("onesided", 1), op.operand(1)
    length = emit.sizes(window) if window else emit.reshape(emit.cast(op.operand(3), "int64"), 1)
    is_fixed = length.value is not None and step.value is not None and (window is None or window.value is not None)
    if is_fixed and (count := np.asarray(length.value).item()) <= LONGEST_MATRIX:
        basis = _basis(count, _parts(x), onesided) * (np.asarray(window.value)[:, None] if window else 1)
        layer = layers.Convolution1d(np.asarray(step.value).item())
        return emit.reshape(emit.add(layer, x, emit.constant(basis, x.dtype), is_main=True), 0, 0, len(basis) // 2, 2)

    def counted(limit: Tensor, step: Tensor) -> Tensor:
        return emit.add(*sized.count(emit.values, emit.constant(0, "int64"), emit.scalar(limit), emit.scalar(step)))

    starts = counted(emit.binary("Add", emit.binary("Sub", emit.size(x, 1), length), 1), emit.cast(step, "int64"))
    places = emit.binary("Add", emit.reshape(starts, 0, 1), counted(length, emit.constant(1, "int64")))
    frames = emit.add(layers.Gather(1), x, places)
    frames = emit.binary("Mul", frames, emit.reshape(window, 0, 1)) if window else frames
    return _fast_transform(emit, frames, layers.Fourier(2, onesided=bool(onesided)))


@converts("MelWeightMatrix")
def mel_weights(op: OperatorContext, emit: OnnxEmitter) -> Tensor:
    """Compute a triangular filter for each mel band. As in the standard, its corners are rounded down to whole bins."""
    names = "num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"
    bands, length, rate, lowest, highest = (op.value(position, name).item() for position, name in enumerate(names))
    spend(64 * max(length, 1) * max(bands, 1), "its matrix")
    low, high = 2595 * np.log10(1 + np.array([lowest, highest]) / 700)
    hertz = 700 * (10 ** ((low + (high - low) / (bands + 2) * np.arange(bands + 2)) / 2595) - 1)
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(bins < peak, (bins - left) / (peak - left).clip(1), (right - bins) / (right - peak).clip(1))
    return emit.constant(np.where(bins == peak, 1, slopes.clip(0)), as_dtype(op.attribute("output_datatype", 1)))
