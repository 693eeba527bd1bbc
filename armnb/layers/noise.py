"""This module defines the layer that makes random numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, dtypes
from armnb.layers import checks

Distribution = Literal["Uniform", "Normal"]


@dataclass(frozen=True)
class Random(Layer):
    """This layer gives random floats of `shape`: "Uniform" from 0 up to 1, or "Normal" with mean 0 and standard
    deviation 1.

    The numbers depend only on `seed` and on the operand, which is an int32 or int64 key. Equal keys give equal numbers.
    For new numbers in each run, use a variable that counts the runs as the key.
    """

    shape: tuple[int, ...]
    distribution: Distribution = "Uniform"
    seed: int = 0
    dtype: str = "float32"

    def __post_init__(self) -> None:
        self._set(
            shape=checks.integers("a size", self.shape, 0),
            distribution=checks.choice("the distribution", self.distribution, Distribution),
            seed=checks.integer("seed", self.seed, 0),
            dtype=dtypes.as_dtype(self.dtype).name,
        )
        if self.dtype not in dtypes.FLOATS:
            raise GraphError(f"Random gives one of {', '.join(dtypes.FLOATS)}, not {self.dtype}")

    @property
    def variant(self) -> str:
        return self.distribution

    def infer(self, key: TensorInfo) -> TensorInfo:
        if key.dtype not in ("int32", "int64"):
            raise GraphError(f"the key must be int32 or int64, not {key}")
        return TensorInfo(self.shape, dtypes.as_dtype(self.dtype))

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return outputs[0].size
