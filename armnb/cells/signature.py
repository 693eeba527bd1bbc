"""This module reads the parameters of a cell's `kernel` function, and matches them to a layer.

Pointers are matched to the layer's tensors by their position, and numbers are matched by their name.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from armnb.display.text import counted
from armnb.errors import Error
from armnb.graph import Node, Tensor

MOST_INPUTS = 3  # a step of the executor has room for this many
MOST_OUTPUTS = 3
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(r"\bvoid\s+kernel\s*\(([^()]*)\)\s*\{")
QUALIFIER = re.compile(r"\b(const|volatile|restrict|__restrict|__restrict__)\b")
OF_TENSOR = re.compile(r"(\w+?)_(count|rank|scale|zero_point|dim\d)")
EXAMPLE = "void kernel(const float *x, float *y, size_t count)"
ELEMENTS = {
    **{f"{name}_t": name for name in ("int8", "uint8", "int16", "uint16", "int32", "int64", "float32", "float16")},
    **{"float": "float32", "double": "float64", "int": "int32", "bool": "bool", "_Float16": "float16"},
}


class Unsuited(Error):
    """This error means that the kernel's parameters do not fit a layer."""


@dataclass(frozen=True)
class Parameter:
    """A Parameter is one parameter of a cell's function. It is either a pointer or a number."""

    name: str
    dtype: str | None
    """The type of a pointer's elements, or None for a number."""
    is_const: bool


class Signature:
    """A Signature holds the parameters of a cell's function.

    `const` pointers are the layer's operands, in order, and the other pointers are its outputs.
    """

    def __init__(self, source: str) -> None:
        if not (found := FUNCTION.search(COMMENT.sub(" ", source))):
            raise Error(f"the cell needs a function such as `{EXAMPLE}`")
        self.parameters = list(map(_parameter, found[1].split(",")))
        self.inputs = [each for each in self.parameters if each.dtype and each.is_const]
        self.outputs = [each for each in self.parameters if each.dtype and not each.is_const]
        self.numbers = [each.name for each in self.parameters if not each.dtype]
        if len(self.inputs) > MOST_INPUTS or not 1 <= len(self.outputs) <= MOST_OUTPUTS:
            raise Error(f"kernel takes up to three `const` pointers to read and three to write, as in `{EXAMPLE}`")

    def values(self, node: Node) -> list[float]:
        """Return the kernel's number arguments for this layer.

        Raise Unsuited if the kernel would misread the layer's tensors.
        """
        if (len(node.inputs), len(node.outputs)) != (len(self.inputs), len(self.outputs)):
            raise Unsuited(
                f"the layer has {counted(len(node.inputs), 'operand')} and {counted(len(node.outputs), 'output')}, but "
                f"the kernel takes {len(self.inputs)} const and {len(self.outputs)} other pointers"
            )
        pairs = list(zip((*self.inputs, *self.outputs), (*node.inputs, *node.outputs), strict=True))
        for parameter, tensor in pairs:
            if tensor.dtype.name != parameter.dtype and (tensor.dtype.name, parameter.dtype) != ("bool", "uint8"):
                raise Unsuited(f"its {parameter.name} is {parameter.dtype}, not {tensor.dtype}")
            if tensor.quantization and (tensor.quantization.axis is not None or not self._asks("scale|zero_point")):
                raise Unsuited(f"{parameter.name} is quantized, but the kernel takes no single {parameter.name}_scale")
        if self._asks_only_count and any(tensor.size != node.output.size for _, tensor in pairs):
            raise Unsuited("its tensors differ in size, as in broadcasting, and the kernel takes only one count")
        tensors = {parameter.name: tensor for parameter, tensor in pairs}
        return [_number(name, node, tensors) for name in self.numbers]

    def _asks(self, about: str) -> bool:
        return any(re.fullmatch(rf"\w+_({about})", name) for name in self.numbers)

    @property
    def _asks_only_count(self) -> bool:
        return "count" in self.numbers and not self._asks(r"count|dim\d") and not {"rows", "depth"} & set(self.numbers)


def _parameter(text: str) -> Parameter:
    bare = QUALIFIER.sub(" ", text)
    *kind, name = re.findall(r"\w+", bare) or [""]
    is_pointer = "*" in bare or "[" in bare
    if not kind or bare.count("*") > 1 or (is_pointer and " ".join(kind) not in ELEMENTS):
        raise Error(f"`{text.strip()}` is neither a number nor a pointer to one of {', '.join(ELEMENTS)}")
    return Parameter(name, ELEMENTS[kind[0]] if is_pointer else None, bool(re.search(r"\bconst\b", text.split("*")[0])))


def _rows(node: Node) -> int:
    return math.prod(node.output.sizes[:-1])


OF_LAYER: dict[str, Callable[[Node], int]] = {
    "count": lambda node: node.output.size,
    "rows": _rows,
    "columns": lambda node: (1, *node.output.sizes)[-1],
    "depth": lambda node: (node.inputs or node.outputs)[0].size // (_rows(node) or 1),
}


def _number(name: str, node: Node, tensors: dict[str, Tensor]) -> float:
    """Return the value that the kernel's number parameter of this name gets for a layer."""
    if name in OF_LAYER:
        return OF_LAYER[name](node)
    if (found := OF_TENSOR.fullmatch(name)) and found[1] in tensors:
        tensor, steps = tensors[found[1]], tensors[found[1]].quantization
        known = {"count": tensor.size, "rank": tensor.rank} | {f"dim{a}": size for a, size in enumerate(tensor.sizes)}
        value = (known | {"scale": steps.scale if steps else 1, "zero_point": steps.zero_point if steps else 0}).get(
            found[2]
        )
    else:
        fields = vars(node.layer) | dict(zip("ab", getattr(node.layer, "coefficients", ()), strict=False))
        tuples = ((field, parts) for field, parts in fields.items() if isinstance(parts, tuple))
        value = (fields | {f"{field}{at}": part for field, parts in tuples for at, part in enumerate(parts)}).get(name)
    if not isinstance(value, int | float):
        raise Unsuited(
            f"the layer has no number for `{name}`; a kernel can take count, rows, columns, depth, the layer's "
            "parameters, and for a pointer x: x_count, x_rank, x_dim0 and so on, x_scale, x_zero_point"
        )
    return value
