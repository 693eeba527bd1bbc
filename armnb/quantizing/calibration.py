"""The range of values that each float tensor takes on sample inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from armnb.errors import InputError, blaming
from armnb.graph import Array, Network, Tensor
from armnb.optimizer import PASSES
from armnb.runtime import compile
from armnb.runtime.inputs import InputReader, Inputs

Range = tuple[float, float]
Samples = Iterable[Inputs] | Array


def read_samples(net: Network, samples: Samples) -> list[list[Array]]:
    """Each sample as the arrays of one run. One array stands for its rows, each of which gets a batch dimension."""
    if isinstance(samples, np.ndarray) and len(net.inputs) == 1 and samples.ndim == net.inputs[0].rank > 0:
        batch = net.inputs[0].shape[0]
        size = batch if isinstance(batch, int) and batch else 1
        samples = [samples[start : start + size] for start in range(0, len(samples), size)]
    if isinstance(samples, str | Mapping) or not isinstance(samples, Iterable):
        raise InputError("samples is a list of inputs, each as `model.run` takes them")
    reader, read = InputReader(net), []
    for number, sample in enumerate(samples):
        with blaming(f"sample {number}"):
            read.append(reader.read(sample))
    if not read:
        raise InputError("samples is empty; give some real inputs, from which the range of each tensor is learned")
    return read


def ranges(net: Network, samples: list[list[Array]], percentile: float) -> dict[str, Range]:
    """By tensor name. Every range holds 0, which padding needs to be exact."""
    model, found = compile(net, skip=PASSES), dict[str, Range]()
    for number, arrays in enumerate(samples):
        with blaming(f"sample {number}"):
            if not all(np.isfinite(array).all() for array in arrays):
                raise InputError("it holds NaN or infinity, which no range covers")
            computed = [(inner.tensor, inner.value) for inner in model._inner_tensors(arrays)]
        # An output may have the name of another tensor than the one that it shows.
        values: list[tuple[Tensor, Any]] = [*zip(net.inputs, arrays, strict=True), *computed[: -len(net.outputs)]]
        for tensor, value in values:
            if tensor.dtype == "float32" and value.size:
                own = np.percentile(value, [100 - percentile, percentile]) if percentile < 100 else value
                known = found.get(tensor.name, (0, 0))
                found[tensor.name] = float(own.min(initial=known[0])), float(own.max(initial=known[1]))
    return found
