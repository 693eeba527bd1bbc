"""This module builds a Network from a sketch's valid items, and records what is wrong with the others."""

from collections.abc import Mapping
from typing import Any

from armnb.editing.forms import QUANTIZATION, SOURCE_FIELDS, is_source, parse
from armnb.editing.items import Item, Link, Operand, Seeded
from armnb.editing.seeding import Recipe, free_standing, natural_shape, recipe_for
from armnb.errors import Error, GraphError
from armnb.graph import (
    Assign,
    Constant,
    Input,
    Layer,
    Network,
    Node,
    Output,
    Quantization,
    Tensor,
    TensorInfo,
    Variable,
    dtypes,
    shapes,
)
from armnb.graph.names import Names
from armnb.graph.node import describe, infer_outputs
from armnb.graph.quantization import as_quantization

USUAL_STEPS = Quantization(1 / 32)


class Build:
    def __init__(self, name: str, items: Mapping[str, Item]) -> None:
        self.network = Network(name)
        self.nodes: dict[str, Node] = {}
        self.problems: dict[str, str] = {}
        """The error of each invalid layer, by name. Layers that only depend on an invalid layer are not listed."""
        self.operands: dict[str, list[Tensor]] = {}
        """Each layer's operand tensors, as far as they are known."""
        self.recipes: dict[str, Recipe] = {}
        self._constants: dict[Operand, Tensor] = {}
        opened = [item.node for item in items.values() if item.node and item.node.name == item.name]
        written = (tensor.name for node in opened if not isinstance(node.layer, Output) for tensor in node.outputs)
        self._names = Names([*items, *written])
        for item in items.values():
            if all(link.layer in self.nodes for link in item.links):
                self._try(item)
        # Drop the constants that were made for a layer that then failed.
        read = {tensor for node in self.nodes.values() for tensor in node.inputs}
        kept = (node for node in self.network.nodes if node.output in read or self.nodes.get(node.name) is node)
        self.network = Network.of_nodes(name, kept)

    def _try(self, item: Item) -> None:
        try:
            self.nodes[item.name] = self._source(item) if is_source(item.kind) else self._layer(item)
        except Error as error:
            self.problems[item.name] = str(error)
        except Exception as error:  # a field may hold any value, and a user's layer may raise anything
            self.problems[item.name] = f"its parameters do not fit ({type(error).__name__}: {error})"

    def _attach(self, item: Item, layer: Layer, inputs: list[Tensor], **options: Any) -> Node:
        is_same = item.node is not None and item.node.name == item.name
        if item.node and is_same and (len(item.node.outputs) == 1 or layer is item.node.layer):
            options["tensor_names"] = [tensor.name for tensor in item.node.outputs]
        try:
            return self.network.attach(
                layer, inputs, item.name, origin=item.node.origin if item.node else None, **options
            )
        except Error as error:
            raise GraphError(str(error).removeprefix(f"{describe(item.name, layer)}: ")) from None

    def _source(self, item: Item) -> Node:
        if item.node and not item.texts:
            return self._attach(item, item.node.layer, [])
        shape, dtype = (parse(item.text(field)) for field in SOURCE_FIELDS[:2])
        shape = shapes.as_shape([shape] if isinstance(shape, int) else shape)
        info = TensorInfo(shape, dtypes.as_dtype(dtype), _quantization(item))
        if not issubclass(item.kind, Constant | Variable):
            return self._attach(item, Input(info), [])
        if issubclass(item.kind, Variable):
            zeros = _constant(Recipe(info.sizes, info.dtype.name, 0.0, quantization=info.quantization))
            return self._attach(item, Variable(info, initial=zeros.value), [])
        self.recipes[item.name] = free_standing(info, item.seed)
        return self._attach(item, _constant(self.recipes[item.name]), [])

    def _layer(self, item: Item) -> Node:
        layer, roles, inputs = item.layer, item.roles, self.operands.setdefault(item.name, [])
        for place, role in enumerate(roles):
            if (operand := item.operand(place)) is not None:
                before = {role.name: tensor for role, tensor in zip(roles, inputs, strict=False)}
                inputs.append(self._tensor(operand, item, layer, role.name, before))
            elif not role.is_optional or any(map(item.operand, range(place, len(roles)))):
                raise GraphError(f"its operand {role.name} is not connected")
        if isinstance(layer, Assign):
            variable = next((tensor for tensor in self.network.variables if tensor.name == layer.variable), None)
            if variable is None or not (
                variable.same_encoding(inputs[0]) and shapes.fits(inputs[0].shape, variable.sizes)
            ):
                raise GraphError(f"there is no Variable {layer.variable!r} of {inputs[0]} before it")
            if any(node.layer == layer for node in self.nodes.values()):
                raise GraphError(f"variable {layer.variable!r} is already assigned")
        old = item.node
        if old and not item.texts and len(inputs) == len(old.inputs) and all(map(_is_alike, inputs, old.inputs)):
            return self._attach(item, layer, inputs, like=old.outputs, layout=old.layout, merged=old.merged)
        return self._attach(item, layer, inputs, quantization=_output_quantization(item, layer, inputs))

    def _tensor(self, operand: Operand, item: Item, layer: Layer, role: str, before: Mapping[str, Tensor]) -> Tensor:
        if isinstance(operand, Link):
            source = self.nodes[operand.layer]
            if operand.output >= len(source.outputs):
                raise GraphError(
                    f"its {role} is output {operand.output} of {source}, which has only {len(source.outputs)}"
                )
            return source.outputs[operand.output]
        if isinstance(operand, Seeded):
            natural = natural_shape(layer, role, before)
            chosen = operand.sizes if operand.sizes is not None else natural
            shape = tuple(
                (*natural, *[1] * len(chosen))[axis] if size is None else size for axis, size in enumerate(chosen)
            )
            name = self._names.claim(f"{item.name}_{role}")
            self.recipes[name] = recipe_for(layer, role, before, shape, operand.seed)
            return self.network.attach(_constant(self.recipes[name]), (), name).output
        assert operand is not None
        if operand not in self._constants:
            self._constants[operand] = self.network.attach(
                operand.layer, (), self._names.claim(operand.name), origin=operand.origin
            ).output
        return self._constants[operand]


def _is_alike(a: Tensor, b: Tensor) -> bool:
    return a.rank == b.rank and a.same_encoding(b)


def _constant(recipe: Recipe) -> Constant:
    scratch = Network()
    scratch.constant(recipe.values, dtype=recipe.dtype, quantization=recipe.quantization)
    layer = scratch.nodes[0].layer
    assert isinstance(layer, Constant)
    return layer


def _quantization(item: Item) -> Quantization | None:
    if QUANTIZATION.name in item.texts:
        return as_quantization(parse(item.texts[QUANTIZATION.name]))
    return item.node.output.quantization if item.node else None


def _output_quantization(item: Item, layer: Layer, inputs: list[Tensor]) -> Quantization | None:
    """Return the output quantization that was typed or loaded, or None if the layer needs none.

    If the layer needs one and none was given, the input's quantization is used as a starting point.
    """
    if QUANTIZATION not in item.fields() or not layer.needs_quantization(inputs):
        return None
    chosen = _quantization(item)
    preferred = [chosen] if chosen else []
    for candidate in *preferred, None, *(tensor.quantization for tensor in inputs[:1]), USUAL_STEPS:
        try:
            infer_outputs(layer, inputs, candidate)
        except GraphError:
            if candidate is chosen and item.texts.get(QUANTIZATION.name):
                break
        else:
            return candidate
    return chosen
