"""This module has layers that rescale values by statistics, which are either stored or computed from the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from armnb.errors import GraphError
from armnb.graph import Array, Layer, Tensor, TensorInfo, shapes
from armnb.layers import checks
from armnb.layers.window import image_axes

NormalizationChannel = Literal["Across", "Within"]


@dataclass(frozen=True)
class NormalizingLayer(Layer):
    """This is the base of the normalizing layers.

    Operands such as gamma and beta may be float or quantized, whatever the input's type is.
    """

    operations_per_element: ClassVar[int]

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return self.operations_per_element * outputs[0].size

    def _output(self, x: TensorInfo, shape: shapes.Shape, **parameters: TensorInfo | None) -> TensorInfo:
        checks.require_real(x)
        for name, tensor in parameters.items():
            if tensor is not None:
                checks.require_real(tensor)
                checks.require_shape(name, tensor, shape)
        return TensorInfo(x.shape, x.dtype)


@dataclass(frozen=True)
class BatchNormalization(NormalizingLayer):
    """This layer computes (x - mean) / sqrt(variance + epsilon) * gamma + beta.

    The mean, variance, gamma and beta each have one value for every channel on `axis`.
    """

    operations_per_element = 2

    epsilon: float = 1e-4
    axis: int = -1

    def __post_init__(self) -> None:
        self._set(epsilon=checks.number("epsilon", self.epsilon), axis=checks.integer("axis", self.axis))

    def infer(
        self, x: TensorInfo, mean: TensorInfo, variance: TensorInfo, beta: TensorInfo, gamma: TensorInfo
    ) -> TensorInfo:
        channels = x.shape[shapes.resolve_axis(self.axis, x.rank)]
        return self._output(x, (channels,), mean=mean, variance=variance, beta=beta, gamma=gamma)


def scale_and_shift(layer: BatchNormalization, statistics: Sequence[Tensor]) -> tuple[Array, Array]:
    """Return the factor and the offset that the layer applies to each channel. The statistics must be constants."""
    with np.errstate(all="ignore"):
        reals = (t.dequantize(np.asarray(t.value)) if t.quantization else t.value for t in statistics)
        mean, variance, beta, gamma = (np.asarray(values, np.float64) for values in reals)
        scale = gamma / np.sqrt(variance + layer.epsilon)
        return scale, beta - mean * scale


@dataclass(frozen=True)
class LayerNormalization(NormalizingLayer):
    """This layer brings the values of `axis` and all later axes to mean 0 and variance 1, then applies gamma and beta.

    gamma and beta are optional, and have the shape of the normalized axes. If `center` is False the mean is not
    subtracted, which is RMS normalization.
    """

    operations_per_element = 7

    axis: int = -1
    epsilon: float = 1e-5
    center: bool = True

    def __post_init__(self) -> None:
        self._set(epsilon=checks.number("epsilon", self.epsilon), axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo, gamma: TensorInfo | None = None, beta: TensorInfo | None = None) -> TensorInfo:
        return self._output(x, x.shape[shapes.resolve_axis(self.axis, x.rank) :], gamma=gamma, beta=beta)


@dataclass(frozen=True)
class InstanceNormalization(NormalizingLayer):
    """This layer brings each channel of each NHWC image to mean 0 and variance 1, then applies its optional gamma and
    beta.
    """

    operations_per_element = 7

    epsilon: float = 1e-12

    def __post_init__(self) -> None:
        self._set(epsilon=checks.number("epsilon", self.epsilon))

    def infer(self, x: TensorInfo, gamma: TensorInfo | None = None, beta: TensorInfo | None = None) -> TensorInfo:
        if x.rank < 3:
            raise GraphError(f"the input must have the shape [batch, ..., channels], with 3 axes or more, not {x}")
        return self._output(x, x.shape[-1:], gamma=gamma, beta=beta)


@dataclass(frozen=True)
class L2Normalization(NormalizingLayer):
    """This layer computes x / sqrt(max(sum of x², epsilon)) along `axis`."""

    operations_per_element = 3

    epsilon: float = 1e-12
    axis: int = -1

    def __post_init__(self) -> None:
        self._set(epsilon=checks.number("epsilon", self.epsilon), axis=checks.integer("axis", self.axis))

    def infer(self, x: TensorInfo) -> TensorInfo:
        shapes.resolve_axis(self.axis, x.rank)
        return self._output(x, ())


@dataclass(frozen=True)
class Normalization(NormalizingLayer):
    """This layer computes the local response normalization of an NHWC input: x / (k + alpha * sum of x²) ** beta.

    The sum is over `size` neighbouring channels ("Across") or `size` by `size` pixels ("Within").
    """

    size: int = 5
    alpha: float = 1.0
    beta: float = 0.5
    k: float = 1.0
    channel: NormalizationChannel = "Across"

    def __post_init__(self) -> None:
        self._set(
            size=checks.extents("size", self.size, 1)[0],
            channel=checks.choice("channel", self.channel, NormalizationChannel),
            **{name: checks.number(name, getattr(self, name)) for name in ("alpha", "beta", "k")},
        )

    @property
    def variant(self) -> str:
        return self.channel

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return (self.size ** (1 if self.channel == "Across" else 2) + 5) * outputs[0].size

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.require_rank("the input", x, *image_axes(2))
        return self._output(x, ())
