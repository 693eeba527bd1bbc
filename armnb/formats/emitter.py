"""This module defines Emitter, through which the converters of every file format add layers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armnb import layers
from armnb.formats import sized
from armnb.graph import Layer, Quantization, Tensor, dtypes
from armnb.optimizer.values import Values


class Emitter(ABC):
    """An Emitter adds the layers that one operator is converted to.

    Each format has a subclass whose `add` decides how the layers are named. The other methods are shortcuts for `add`.
    If one of them is given a plain number as an operand, the number takes the other operand's type.
    """

    values: Values
    """The known values of small tensors that depend only on constants and shapes."""

    @abstractmethod
    def add(self, layer: Layer, *inputs: Tensor) -> Any:
        """Add a layer, and return its output, or a tuple of them if it has several."""

    def constant(
        self, value: ArrayLike, dtype: Any = None, quantization: Quantization | None = None, name: str = ""
    ) -> Tensor:
        """Return a constant tensor with these values. Its Constant layer is added when another layer first reads it."""
        array = np.require(np.asarray(value, dtype), requirements=["C", "A"])
        if quantization:
            quantization.check(array.shape, array.dtype)
        return Tensor(array.shape, dtypes.as_dtype(array.dtype), quantization, name=name, value=array)

    def binary(self, operation: Any, a: Tensor | float, b: Tensor | float) -> Tensor:
        """Return the result of an ElementwiseBinary, such as "Add"."""
        return self.add(layers.ElementwiseBinary(operation), *self._alike(a, b))

    def compare(self, operation: Any, a: Tensor | float, b: Tensor | float) -> Tensor:
        """Return the result of a Comparison, such as "Less"."""
        return self.add(layers.Comparison(operation), *self._alike(a, b))

    def select(self, condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
        """Return `a` where the condition is true, and `b` elsewhere."""
        return self.add(layers.Select(), condition, *self._alike(a, b))

    def unary(self, operation: Any, x: Tensor) -> Tensor:
        """Return the result of an ElementwiseUnary, such as "Abs"."""
        return self.add(layers.ElementwiseUnary(operation), x)

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        """Return x converted to `dtype`. A layer is added only if the type differs."""
        return x if x.dtype == dtype else self.add(layers.Cast(dtype), x)

    def plain(self, x: Tensor) -> Tensor:
        """Return a quantized tensor as its stored integers, without quantization. Other tensors are returned as is."""
        return self.add(layers.Reinterpret(), x) if x.quantization else x

    def scalar(self, x: Tensor) -> Tensor:
        """Reshape a tensor of one element to a scalar."""
        return self.add(layers.Reshape(()), x) if x.rank else x

    def sizes(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Return x.shape[start:stop], as a vector."""
        shape = self.add(layers.Shape("int64"), x)
        return shape if x.shape[start:stop] == x.shape else self.add(layers.StridedSlice((start,), (stop,)), shape)

    def size(self, x: Tensor, axis: int) -> Tensor:
        """Return x.shape[axis], as a vector of one element."""
        return self.sizes(x, axis, axis + 1 or None)

    def vector(self, *parts: Tensor | int) -> Tensor:
        """Join numbers and int64 vectors into one vector."""
        tensors = [part if isinstance(part, Tensor) else self.constant([part], "int64") for part in parts]
        return tensors[0] if len(tensors) == 1 else self.add(layers.Concat(0), *tensors)

    def reshape(self, x: Tensor, *parts: Tensor | int) -> Tensor:
        """Reshape x. `parts` are sizes or vectors of sizes, where 0 copies x's size and -1 takes the rest."""
        return self.add(*sized.reshape(self.values, x, self.vector(*parts), copy_zeros=0 in parts))

    def positions(self, x: Tensor, axis: int) -> Tensor:
        """Return 0, 1, 2 and so on along one axis of x, shaped to broadcast against it."""
        zero, one = self.constant(0, "int64"), self.constant(1, "int64")
        counted = self.add(*sized.count(self.values, zero, self.scalar(self.size(x, axis)), one))
        return self.add(layers.Reshape((0, *[1] * (x.rank - 1 - axis % x.rank)), copy_zeros=True), counted)

    def _alike(self, *operands: Tensor | float) -> list[Tensor]:
        dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
        return [x if isinstance(x, Tensor) else self.constant(x, dtype) for x in operands]
