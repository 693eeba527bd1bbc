"""This module has matrix and tensor products, whose operands need not be constants."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_letters

from armnb.errors import GraphError
from armnb.graph import Layer, TensorInfo, dtypes, shapes
from armnb.layers import checks

MOST_EINSUM_OPERANDS = 31  # the most that every version of numpy accepts


@dataclass(frozen=True)
class BatchMatMul(Layer):
    """This layer computes x @ y for the matrices in the last two axes, each transposed first if asked.

    The leading axes broadcast.
    """

    transpose_x: bool = False
    transpose_y: bool = False

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        if not (x.quantization and y.quantization):
            checks.require_alike(x, y)
        for operand in x, y:
            checks.require_number(operand)
            if operand.rank < 2:
                raise GraphError(f"an operand needs two axes or more, not {operand}; add one with ExpandDims")
        rows, depth = x.shape[-2:][:: -1 if self.transpose_x else 1]
        other_depth, columns = y.shape[-2:][:: -1 if self.transpose_y else 1]
        if shapes.conflict(depth, other_depth):
            raise GraphError(f"the rows of {x} have {depth} values, but the columns of {y} have {other_depth}")
        return TensorInfo((*shapes.broadcast(x.shape[:-2], y.shape[:-2]), rows, columns), x.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return 2 * outputs[0].size * inputs[0].sizes[-2 if self.transpose_x else -1]


@dataclass(frozen=True)
class Einsum(Layer):
    """This layer computes sums of products, written as for `numpy.einsum`: "bij,bjk->bik"."""

    equation: str

    def __post_init__(self) -> None:
        self._set(equation=str(self.equation).replace(" ", ""))
        term = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
        if not re.fullmatch(f"{term}(,{term})*(->{term})?", self.equation):
            raise GraphError(f"{self.equation!r} is not an equation such as 'bij,bjk->bik'")

    def terms(self, operands: Sequence[TensorInfo]) -> tuple[list[str], str]:
        """Return a letter for each axis of each operand, and of the output."""
        left, arrow, right = self.equation.partition("->")
        written = left.split(",")
        if len(written) != len(operands):
            raise GraphError(f"{self.equation!r} has {len(written)} operands, not {len(operands)}")
        spare = "".join(letter for letter in ascii_letters if letter not in self.equation)
        hidden = [operand.rank - len(term.replace("...", "")) for term, operand in zip(written, operands, strict=True)]
        dots = spare[: max(0, *hidden)]
        terms = [term.replace("...", dots[len(dots) - count :]) for term, count in zip(written, hidden, strict=True)]
        if not arrow:
            right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
        result = right.replace("...", dots)
        if [len(term) for term in terms] != [operand.rank for operand in operands]:
            raise GraphError(f"{self.equation!r} does not fit the ranks of {', '.join(map(str, operands))}")
        if len(set(result)) != len(result) or not set(result) <= set("".join(terms)):
            raise GraphError(
                f"each letter in the result of {self.equation!r} must appear there only once, and must also appear in "
                "an operand"
            )
        return terms, result

    def _sizes(self, operands: Sequence[TensorInfo]) -> dict[str, shapes.Dim]:
        sizes: dict[str, shapes.Dim] = {}
        for term, operand in zip(self.terms(operands)[0], operands, strict=True):
            for letter, dim in zip(term, operand.shape, strict=True):
                if shapes.conflict(dim, operand.shape[term.index(letter)]):
                    raise GraphError(f"the axes {letter!r} of {operand} differ in size")
                (sizes[letter],) = shapes.broadcast((sizes.get(letter, 1),), (dim,))
        return sizes

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        if len(others) >= MOST_EINSUM_OPERANDS:
            raise GraphError(f"takes at most {MOST_EINSUM_OPERANDS} operands, not {1 + len(others)}")
        checks.require_alike(first, *others)
        if first.quantization or not (dtypes.is_float(first.dtype) or first.dtype.kind in "iu"):
            raise GraphError(f"needs floats or plain integers, not {first}")
        sizes = self._sizes([first, *others])
        return TensorInfo(tuple(sizes[letter] for letter in self.terms([first, *others])[1]), first.dtype)

    def operations(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> int:
        return len(inputs) * math.prod(shapes.known_sizes(self._sizes(inputs).values()))
