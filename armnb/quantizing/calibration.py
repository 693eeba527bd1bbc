"""This module finds the range of values that each float tensor takes on sample inputs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from statistics import median_low
from typing import Any

import numpy as np

from armnb.errors import InputError, blaming
from armnb.graph import Array, Network, Tensor
from armnb.optimizer import PASSES
from armnb.runtime import compile
from armnb.runtime.inputs import InputReader, Inputs

Range = tuple[float, float]
Samples = Iterable[Inputs] | Array

TYPICAL_PERCENTILE = 99
MEDIAN_OF = 2**16  # this many values of a tensor are enough to estimate its median
FEW_STEPS = 2  # for comparison, the median around a convolutional network's dense layers is 10 steps or more
OUTLIER = 32  # a value this many times the typical size leaves the typical values at most 8 of the 256 steps


def read_samples(net: Network, samples: Samples) -> list[list[Array]]:
    """Return each sample as a list of input arrays for one run.

    If `samples` is a single array, it is split along its first axis into batches of the input's batch size.
    """
    if isinstance(samples, np.ndarray) and len(net.inputs) == 1 and samples.ndim == net.inputs[0].rank > 0:
        batch = net.inputs[0].shape[0]
        size = batch if isinstance(batch, int) and batch else 1
        samples = [samples[start : start + size] for start in range(0, len(samples), size)]
    if isinstance(samples, str | Mapping) or not isinstance(samples, Iterable):
        raise InputError("samples must be a list of inputs, each in a form that `model.run` takes")
    reader, read = InputReader(net), []
    for number, sample in enumerate(samples):
        with blaming(f"sample {number}"):
            read.append(reader.read(sample))
    if not read:
        raise InputError("samples is empty; give some real inputs, from which the range of each tensor is learned")
    return read


class Calibration:
    """A Calibration holds statistics of each float tensor over the samples, by tensor name."""

    def __init__(self) -> None:
        self.ranges: dict[str, Range] = {}
        """Each tensor's lowest and highest value. A range always includes 0, so that zero padding is exact."""
        self._largest: dict[str, dict[int, float]] = defaultdict(dict)
        self._typical: dict[str, list[float]] = defaultdict(list)
        self._medians: dict[str, list[float]] = defaultdict(list)

    def add(self, sample: int, name: str, values: Array, percentile: float, is_input: bool) -> None:
        """Update a tensor's statistics with its values for one sample.

        An input's typical size is a percentile of its values. An inner tensor may normally have a few huge values, so
        its typical size is its largest value, and only whole samples can be outliers.
        """
        own = np.percentile(values, [100 - percentile, percentile]) if percentile < 100 else values
        low, high = float(own.min(initial=0)), float(own.max(initial=0))
        known = self.ranges.get(name, (0, 0))
        self.ranges[name] = float(np.minimum(low, known[0])), float(np.maximum(high, known[1]))
        self._largest[name][sample] = typical = max(-low, high)
        if typical:
            self._medians[name].append(float(np.median(np.abs(values[values != 0][:MEDIAN_OF]))))
        if typical and is_input:
            typical = float(np.percentile(np.abs(values[values != 0]), TYPICAL_PERCENTILE, method="lower"))
        if typical:
            self._typical[name].append(typical)

    def outlier(self, names: Collection[str]) -> str | None:
        """Return a warning about the first of these tensors whose range is set by outliers, or None."""
        for name, typicals in self._typical.items():
            sample, largest = max(self._largest[name].items(), key=lambda pair: pair[1])
            if name in names and largest > OUTLIER * (typical := median_low(typicals)):
                return (
                    f"in sample {sample}, tensor {name!r} reaches {largest:.3g}, while its typical values stay within "
                    f"{typical:.3g}. The typical values get only a few of the 256 steps, so the int8 network will be "
                    "inaccurate. Fix or leave out that sample, clip rare values with percentile=, or leave the "
                    "layers in float with keep="
                )
        return None

    def coarseness(self, names: Collection[str]) -> str | None:
        """Return a warning if, in every sample, most values of one of these tensors are within a few steps of 0."""
        for name, sizes in self._medians.items():
            low, high = self.ranges[name]
            if name in names and (size := max(sizes)) < FEW_STEPS * (high - low) / 255:
                return (
                    f"tensor {name!r} spans {low:.3g} to {high:.3g}, while half of its values are within {size:.3g} of "
                    f"0, which is less than {FEW_STEPS} of its 256 steps. Transformers have such outliers, and one "
                    "fixed range loses too much there. Use mode='dynamic', which finds a range for each row"
                )
        return None


def calibrate(net: Network, samples: list[list[Array]], percentile: float) -> Calibration:
    """Run the samples through the network, and return the Calibration of every float32 tensor."""
    model, found = compile(net, skip=PASSES), Calibration()
    for number, arrays in enumerate(samples):
        with blaming(f"sample {number}"):
            if not all(np.isfinite(array).all() for array in arrays):
                raise InputError("it holds NaN or infinity, which cannot be quantized; fix it or leave it out")
            computed = [(inner.tensor, inner.value) for inner in model.inner_tensors(arrays)]
        # Leave out the outputs, because an output can have the same name as a different inner tensor.
        values: list[tuple[Tensor, Any]] = [*zip(net.inputs, arrays, strict=True), *computed[: -len(net.outputs)]]
        for place, (tensor, value) in enumerate(values):
            if tensor.dtype == "float32" and value.size:
                found.add(number, tensor.name, value, percentile, is_input=place < len(arrays))
    return found
