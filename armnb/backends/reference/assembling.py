"""This module has CpuRef's functions for layers that put a tensor together from blocks."""

import math

import numpy as np

from armnb.backends.reference.table import WORKING_BYTES, moving_elements, on_real_values, on_stored_values, recode
from armnb.errors import InputError
from armnb.graph import Array, Node
from armnb.graph.limits import require_memory
from armnb.layers import Col2Im, ConcatSequence, UpdateSlice


@on_stored_values(UpdateSlice)
def update_slice(node: Node, x: Array, update: Array, starts: Array) -> Array:
    result = np.array(recode(x, node.inputs[0], node.output))
    starts = starts.clip(0, np.subtract(x.shape, update.shape, dtype=np.int64) if x.ndim else 0)
    block = tuple(slice(start, start + size) for start, size in zip(starts, update.shape, strict=True))
    result[block] = recode(update, node.inputs[1], node.output)
    return result


@on_real_values(Col2Im)
def col2im(layer: Col2Im, x: Array) -> Array:
    sweeps, kernel = layer.window.sweeps((1, *layer.size)), layer.window.kernel
    blocks = x.reshape(len(x), *(sweep.count for sweep in sweeps), -1, *kernel)
    shape = len(x), *(sweep.before + sweep.size + sweep.after for sweep in sweeps), blocks.shape[1 + len(kernel)]
    require_memory(WORKING_BYTES * math.prod(shape), "running it on CpuRef")
    padded = np.zeros(shape, x.dtype)
    for cell in np.ndindex(*kernel):
        firsts = [index * sweep.dilation for index, sweep in zip(cell, sweeps, strict=True)]
        places = (slice(first, first + s.count * s.stride, s.stride) for first, s in zip(firsts, sweeps, strict=True))
        padded[:, *places] += blocks[..., *cell]
    return padded[:, *(slice(sweep.before, sweep.before + sweep.size) for sweep in sweeps)]


@moving_elements(ConcatSequence)
def concat_sequence(layer: ConcatSequence, elements: Array, sizes: Array) -> Array:
    if not len(sizes):
        raise InputError("the sequence is empty, so there is nothing to join")
    counts = [math.prod(shape) for shape in sizes.tolist()]
    if (sizes < 0).any() or sum(counts) != elements.size:
        raise InputError(f"its {elements.size} elements do not fill the shapes of its {len(sizes)} tensors")
    others = np.delete(sizes, layer.axis, axis=1)
    if len(odd := sizes[(others != others[0]).any(axis=1)]):
        raise InputError(f"the shapes {sizes[0].tolist()} and {odd[0].tolist()} may differ only on axis {layer.axis}")
    parts = np.split(elements, np.cumsum(counts)[:-1])
    return np.concatenate([part.reshape(shape) for part, shape in zip(parts, sizes, strict=True)], layer.axis)
