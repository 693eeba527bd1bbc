"""This module rebuilds ONNX Runtime's GroupQueryAttention from the layers that the importer split it into.

Written as simple operators, it would take over a hundred. Other attention layers are still written that way, because
ONNX Runtime's operator accepts only some combinations of sizes.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from armnb import layers
from armnb.graph import Layer, Network, Node, Tensor, TensorInfo
from armnb.writers.rules import Step


@dataclass(frozen=True)
class GroupQueryAttention(Layer):
    """This layer stands for ONNX Runtime's operator. `places` gives each input's position among its operands."""

    options: tuple[tuple[str, Any], ...]
    places: tuple[int, ...]
    results: tuple[TensorInfo, ...]

    def infer(self, *inputs: TensorInfo) -> tuple[TensorInfo, ...]:
        return self.results


class _Group:
    """A _Group holds the layers of one ONNX node. Its methods raise LookupError if they do not match the pattern."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.writers = nodes, {y: node for node in nodes for y in node.outputs}

    def step(self, y: Tensor, kind: type[Layer]) -> Step:
        if type((step := Step.of(self.writers[y])).layer) is not kind:
            raise LookupError(kind)
        return step

    def before(self, y: Tensor, *kinds: type[Layer]) -> Tensor:
        """Follow the first operands back through layers of these kinds."""
        for kind in kinds:
            y = self.step(y, kind).x
        return y

    def reader(self, x: Tensor) -> Node:
        return [node for node in self.nodes if node.inputs[:1] == (x,)][0]  # noqa: RUF015 (IndexError is a LookupError)

    def merged(self) -> tuple[list[Node], Node]:
        """Return the layers to remove, and the layer that replaces the last of them."""
        main = {type(node.layer): node for node in self.nodes}[layers.Attention]
        layer, (queries, keys, values, *_, starts) = Step.of(main).layer, main.inputs
        caches = [self.step(y, layers.CacheUpdate) for y in (keys, values)]
        if layer.masked or layer.nan_to_zero or not (layer.causal and layer.has_starts and caches[0].waiting):
            raise LookupError(layer)
        parts = [queries, *(cache.inputs[1] for cache in caches)]
        operands = {3: caches[0].x, 4: caches[1].x, 6: caches[0].waiting["length"]}
        operands[5] = self.before(starts, *[layers.ElementwiseBinary] * 3)
        options = {"num_heads": queries.shape[1], "kv_num_heads": parts[1].shape[1], "softcap": layer.softcap}
        options |= {"scale": layer.scale or 0.0, "local_window_size": layer.window or -1}
        if isinstance(self.writers[queries].layer, layers.RotaryEmbedding):
            turn = self.step(queries, layers.RotaryEmbedding)
            cosines, sines = (self.step(self.before(x, layers.ExpandDims), layers.Gather) for x in turn.inputs[1:])
            operands |= {7: cosines.x, 8: sines.x} | ({} if (at := cosines.inputs[1]) in self.writers else {9: at})
            options |= {"do_rotary": 1, "rotary_interleaved": int(turn.layer.interleaved)}
            parts[:2] = (self.before(x, layers.RotaryEmbedding) for x in parts[:2])
        parts = [self.before(x, layers.Transpose, layers.Reshape) for x in parts]
        operands |= {0: self.before(parts[0], layers.Splitter)} if parts[0] in self.writers else dict(enumerate(parts))
        turned = self.reader(main.output)
        last = self.reader(turned.output)
        outputs = last.output, keys, values
        whole = GroupQueryAttention(
            tuple(options.items()), tuple(operands), tuple(y.reshaped(y.shape) for y in outputs)
        )
        names = tuple(node.name for node in self.nodes)
        node = replace(main, layer=whole, inputs=tuple(operands.values()), outputs=outputs, merged=names)
        return [*(cache.node for cache in caches), main, turned, last], node


def with_grouped_attention(net: Network) -> Network:
    """Return the network with one layer for each GroupQueryAttention of its file. Their helper layers become dead."""
    groups = defaultdict(list)
    for node in net.nodes:
        if node.origin and node.origin.operator is not None:
            groups[node.origin.operator].append(node)
    successors: dict[Node, Node | None] = {}
    for nodes in groups.values():
        try:
            (*others, last), whole = _Group(nodes).merged()
        except LookupError:
            continue
        gone = {*others, last}
        inner = {node.output for node in others[2:]}
        early = net.nodes[: net.nodes.index(last)]
        is_read = any(not inner.isdisjoint(node.inputs) for node in net.nodes if node not in gone)
        if not is_read and all(node in gone or set(whole.outputs).isdisjoint(node.inputs) for node in early):
            successors |= dict.fromkeys(others) | {last: whole}
    kept = (successors.get(node, node) for node in net.nodes)
    return Network.of_nodes(net.name, filter(None, kept)) if successors else net
