"""This module finds which nodes of an ONNX file are behind each node that ONNX Runtime runs.

ONNX Runtime's optimizer fuses and renames nodes. But a fused node nearly always keeps the name of an original node, or
of a tensor that one wrote. So every node and tensor is first renamed to a number, and the optimized graph is then
searched for those numbers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import onnx

from armnb.graph import Network
from armnb.layers.control import ControlLayer
from armnb.writers.graph import Graph

Place = tuple[int | str, ...]
"""A node's index in its graph, preceded by the indices and attribute names that lead to that graph."""

NUMBER = re.compile(r"@(\d+)[@:]")
BLOCKED = re.compile(r"(_bn|_mul)?_nchwc$")
FOLLOWING = {
    "Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Add", "Sum", "Mul",
    "BatchNormalization", "QuantizeLinear",
}  # fmt: skip
"""The operators that ONNX Runtime can fuse into the convolution before them."""
REORDERING = ("ReorderInput", "ReorderOutput", "Transpose")


def layers_in_file(net: Network, outer: Place = (), prefix: str = "") -> dict[Place, list[str]]:
    """Return the layers that each ONNX node became, for a network that was loaded from a file."""
    found: dict[Place, list[str]] = defaultdict(list)
    for node in net.nodes:
        if node.origin and node.origin.operator is not None:
            place = *outer, node.origin.operator
            found[place].append(prefix + node.name)
            for name, child in node.layer.children.items() if isinstance(node.layer, ControlLayer) else ():
                found |= layers_in_file(child, (*place, name), f"{prefix}{node.name}/{name}/")
    return found


def layers_written(graph: Graph, outer: Place = ()) -> dict[Place, list[str]]:
    """Return the layers that each ONNX node was written for, for a graph that armnb's writer made."""
    found: dict[Place, list[str]] = {}
    for index, operator in enumerate(graph.operators):
        found[*outer, index] = list(operator.layers)
        for name, child in operator.children.items():
            found |= layers_written(child, (*outer, index, name))
    return found


@dataclass
class _Node:
    code: str
    layers: list[str]
    sources: list[int] = field(default_factory=list)
    """The numbers of the nodes that write this node's operands."""


class Numbering:
    """A Numbering renames a model's nodes and inner tensors to numbers, in place."""

    def __init__(self, model: onnx.ModelProto, layers: Mapping[Place, list[str]]) -> None:
        self._layers, self._nodes, self._writers = layers, list[_Node](), dict[str, int]()
        self._rename(model.graph, (), {}, {output.name for output in model.graph.output})

    def _rename(self, graph: onnx.GraphProto, outer: Place, names: dict[str, str], kept: set[str]) -> None:
        first = len(self._nodes)
        for index, node in enumerate(graph.node):
            node.name = f"@{first + index}@"
            self._nodes.append(_Node(node.op_type, self._layers.get((*outer, index), [])))
            for position, name in enumerate(node.output):
                if name and name not in kept:
                    node.output[position] = names[name] = f"@{first + index}:{position}@"
                self._writers[node.output[position]] = first + index
        self._writers.pop("", None)
        for index, node in enumerate(graph.node):
            node.input[:] = [names.get(name, name) for name in node.input]
            self._nodes[first + index].sources = [self._writers[name] for name in node.input if name in self._writers]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    own = {value.name for value in attribute.g.input} | {
                        value.name for value in attribute.g.initializer
                    }
                    visible = {old: new for old, new in names.items() if old not in own}
                    self._rename(attribute.g, (*outer, index, attribute.name), visible, set())
        for value in *graph.output, *graph.value_info:
            value.name = names.get(value.name, value.name)

    def attribute(self, optimized: onnx.GraphProto) -> dict[str, tuple[str, ...]]:
        """Return the layers behind each node of the optimized graph, by the node's name."""
        nodes = list(_all_nodes(optimized))
        anchors = [self._anchors(node) for node in nodes]
        owners = {number: position for position, numbers in enumerate(anchors) for number in numbers}
        # A node with a changed layout writes none of the file's tensors, so its output does not show which following
        # nodes were fused into it.
        is_open = [bool(node.output) and node.output[0] not in self._writers for node in nodes]
        for number, original in enumerate(self._nodes):
            if number not in owners and original.code in FOLLOWING:
                before = [owners[source] for source in original.sources if source in owners]
                if before and is_open[max(before)]:
                    owners[number] = max(before)
        for number in reversed(range(len(self._nodes))):
            for source in self._nodes[number].sources if number in owners else ():
                owners.setdefault(source, owners[number])
        members = [list(numbers) for numbers in anchors]
        for number, position in owners.items():
            members[position].append(number)
        found = [tuple(name for number in sorted(set(each)) for name in self._nodes[number].layers) for each in members]
        return dict(zip((node.name for node in nodes), _with_neighbours(nodes, found), strict=True))

    def _anchors(self, node: onnx.NodeProto) -> list[int]:
        """Return the file's nodes whose names this optimized node has kept, or whose tensors it writes."""
        written = [*node.output, BLOCKED.sub("", node.name)]  # the model's outputs have kept their names
        numbers = [int(number) for name in (node.name, *node.output) for number in NUMBER.findall(name)]
        numbers += [self._writers[name] for name in written if name in self._writers]
        if node.op_type in REORDERING:  # if the optimizer added this node, it only passes on another's result
            return [number for number in numbers if self._nodes[number].code == node.op_type]
        return numbers


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g)


def _with_neighbours(nodes: list[onnx.NodeProto], layers: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Give each node that the optimizer added, such as a change of layout, the layers of the node that it serves."""
    writers = {name: position for position, node in enumerate(nodes) for name in node.output}
    for position, node in enumerate(nodes):
        if not layers[position] and node.op_type == "ReorderOutput":
            layers[position] = layers[writers[node.input[0]]]
    for position in reversed(range(len(nodes))):
        for source in (writers[name] for name in nodes[position].input if name in writers):
            layers[source] = layers[source] or layers[position]
    for position, node in enumerate(nodes):
        for source in (writers[name] for name in node.input if name in writers):
            layers[position] = layers[position] or layers[source]
    return layers
