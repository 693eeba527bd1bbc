"""This module lists the layers that can be added, and derives each layer's form from its dataclass."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from armnb import layers
from armnb.errors import GraphError
from armnb.graph import Constant, Input, Layer, Network, dtypes
from armnb.graph.annotations import unaliased
from armnb.layers.control import ControlLayer

ONLY_FROM_FILES = (layers.Deferred, layers.StandIn)
FAMILY_FIELDS = ("function", "operation", "algorithm")
FIRST = ("Input", "Output", "Convolution2d", "DepthwiseConvolution2d", "FullyConnected", "Pooling2d", "Softmax")
SIZES_WITH_CROSSES = re.compile(r"\d{1,18}(\s*[xX\N{MULTIPLICATION SIGN}]\s*\d{1,18})+")
HINTS = {"padding": "same, valid, 1, or (1, 1), (0, 1)", "widths": "(0, 0), (1, 1), …", "equation": "ij,jk->ik"}


@dataclass(frozen=True)
class Field:
    name: str
    default: str
    """The default value as text. It is empty if the field has no default, or if the default is None."""
    is_required: bool = False
    choices: tuple[str, ...] = ()
    hint: str = ""


QUANTIZATION = Field("quantization", "", hint="scale, zero point")
SOURCE_FIELDS = (
    Field("shape", "(1, 8, 8, 3)", True, hint="1, 8, 8, 3; None or a 'name' if free"),
    Field("dtype", "float32", True, dtypes.NAMES),
    QUANTIZATION,
)


def kinds() -> dict[str, type[Layer]]:
    """Return the built-in and the user's layer classes, by name. If a class was defined twice, the latest is used."""
    built_in = (getattr(layers, name) for name in (*FIRST, *layers.__all__))
    found = {kind.__name__: kind for kind in built_in if kind not in (Layer, *ONLY_FROM_FILES)}
    return found | {kind.__name__: kind for kind in _descendants(Layer) if not kind.__module__.startswith("armnb.")}


def _descendants(kind: type[Layer]) -> Iterator[type[Layer]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def palette() -> Iterator[tuple[str, str, str]]:
    """Yield each layer's type, variant and description. A type such as Activation is yielded once for each variant.

    Layers that hold child networks are left out, because a form cannot make a network.
    """
    for name, kind in kinds().items():
        if issubclass(kind, ControlLayer):
            continue
        family = family_field(kind)
        for variant in family.choices if family else [""]:
            yield name, variant, about(kind).partition("\n\n")[0].replace("\n", " ")


def about(kind: type[Layer]) -> str:
    return (inspect.getdoc(kind) or "").replace("`", "")


def family_field(kind: type[Layer]) -> Field | None:
    return next((field for field in fields_of(kind)[:1] if field.name in FAMILY_FIELDS and field.choices), None)


def is_source(kind: type[Layer]) -> bool:
    return issubclass(kind, Input | Constant)


def fields_of(kind: type[Layer]) -> tuple[Field, ...]:
    if is_source(kind):
        return SOURCE_FIELDS
    own = () if issubclass(kind, ONLY_FROM_FILES) else dataclasses.fields(kind)
    return tuple(_field(each) for each in own if each.init and each.name != "alias")


def _field(field: dataclasses.Field[Any]) -> Field:
    has_default = field.default is not dataclasses.MISSING
    hint = unaliased(field.type)
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    choices = ("False", "True") if hint is bool else dtypes.NAMES if field.name == "dtype" else choices
    spelled = getattr(field.type, "__name__", str(field.type)) if isinstance(field.type, type) else str(field.type)
    is_required = not has_default and field.default_factory is dataclasses.MISSING
    default = as_text(field.default) if has_default else ""
    return Field(field.name, default, is_required, tuple(map(str, choices)), HINTS.get(field.name, spelled))


def inner_networks(layer: Layer) -> dict[str, Network]:
    """Return the networks that a layer such as If or Loop holds, by the names of their fields."""
    return layer.children if isinstance(layer, ControlLayer) else {}


def as_text(value: Any) -> str:
    if hasattr(value, "zero_point"):
        return f"{value.scale:.9g}, {value.zero_point}" if value.axis is None else str(value)
    return "" if value is None else value if isinstance(value, str) else repr(value)


def parse(text: str) -> Any:
    """Parse typed text as a Python literal, or as sizes such as 1x8x8x3. Any other text is returned as a string.

    The text is never run as code.
    """
    if SIZES_WITH_CROSSES.fullmatch(text.strip()):
        return tuple(map(int, re.findall(r"\d+", text)))
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        value = ast.literal_eval(text.strip())
        return tuple(value) if isinstance(value, list) else text if isinstance(value, dict | set | bytes) else value
    with suppress(ValueError):
        return float(text)  # such as "inf"
    return text.strip() or None


def make_layer(kind: type[Layer], base: Layer | None, texts: Mapping[str, str]) -> Layer:
    """Return a layer made from the typed fields. Other fields come from the layer `base`, or else are the defaults.

    A field that was left empty gets its default.
    """
    fields = fields_of(kind)
    if base is not None and not any(field.name in texts for field in fields):
        return base
    values = {field.name: getattr(base, field.name) for field in fields if base is not None}
    for field in fields:
        if field.name in texts:
            values[field.name] = parse(texts[field.name])
        if values.get(field.name) is None:
            values.pop(field.name, None)
            if field.is_required:
                raise GraphError(f"{field.name} needs a value ({field.hint})")
    return kind(**values)


@dataclass(frozen=True)
class Role:
    """A Role is a named slot for one of a layer's operands, such as "weights"."""

    name: str
    is_optional: bool = False


def roles_of(kind: type[Layer], layer: Layer | None, filled: int) -> list[Role]:
    """Return the Roles of a layer's operands.

    A layer that takes any number of operands always has one more slot than the number that are `filled`.
    """
    if names := getattr(layer, "operand_names", ()):
        return [Role(name) for name in names]
    roles: list[Role] = []
    for parameter in list(inspect.signature(kind.infer).parameters.values())[1:]:
        if parameter.kind is parameter.VAR_POSITIONAL:
            roles += [Role(f"operand {place}", True) for place in range(len(roles), max(filled, len(roles)) + 1)]
        elif parameter.kind is not parameter.VAR_KEYWORD:
            roles.append(Role(parameter.name, parameter.default is not parameter.empty))
    return roles
