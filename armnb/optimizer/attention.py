"""These passes recognize attention and rotary position embeddings, which exporters spell out in many layers.

Attention appears as two matrix products with a softmax between them.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armnb import layers
from armnb.graph import Node, Tensor, shapes
from armnb.layers import Attention, BatchMatMul, ElementwiseBinary, RotaryEmbedding, Transpose
from armnb.layers.reshaping import ShapeChange
from armnb.layers.slicing import SlicingLayer
from armnb.optimizer.editor import Editor
from armnb.optimizer.patterns import find, scalar

HIDING = -1e30
"""A mask value below this is so large that adding a score does not change it. Replacing a score with such a value is
therefore the same as adding the value.
"""
ROTATED = ("Add", ("Mul", "x", "cosines"), ("Mul", ("Concat", ("Neg", "second"), "first"), "sines"))


def recognize_attention(graph: Editor) -> None:
    """Make one Attention of two products with a scale, a mask and a softmax between them."""
    for node in graph.walk(BatchMatMul):
        is_plain = node.layer == BatchMatMul() and node.output.dtype == "float32"
        if is_plain and node.output.rank in (3, 4) and all(shapes.all_known(t.shape) for t in node.inputs):
            _Search(graph, node).replace()


@dataclass
class _Search:
    """This class searches for an attention pattern, going back from `last`, its second matrix product.

    `nodes` collects the earlier layers that the Attention will replace, in reverse order.
    """

    graph: Editor
    last: Node
    nodes: list[Node] = field(default_factory=list)
    scale: float = 1.0

    def replace(self) -> None:
        graph, (weights, values) = self.graph, self.last.inputs
        weights, nan_to_zero = self._before_nan_guard(weights)
        softmax = graph.layer_of(weights, layers.Softmax)
        if not softmax or softmax.beta != 1 or softmax.axis % weights.rank != weights.rank - 1:
            return
        if graph.reads(weights) != (3 if nan_to_zero else 1):
            return
        scores, masking = self._take(weights).inputs[0], None
        if not self._is_scores(scores):
            masking = graph.producer(scores)
            if not (graph.is_private(scores) and (unmasked := self._unmasked(masking))):
                return
            self._take(scores)
            scores = unmasked
        product = self._take(self._unscaled(scores))
        layer: Any = product.layer
        if layer.transpose_x or not all(t.rank == weights.rank for t in (*product.inputs, values)):
            return
        if not all(t.shape[:-2] == weights.shape[:-2] for t in (*product.inputs, values)):
            return
        queries, keys = map(self._unscaled_operand, product.inputs)
        if not layer.transpose_y:
            keys = self._with_last_axes_swapped(keys)
        operands = [queries, *self._without_repeated_heads(keys, values)]
        if masking:
            operands.append(self._as_added_mask(masking, scores))
        self._insert(Attention(self.scale, nan_to_zero=nan_to_zero, masked=bool(masking)), operands)

    def _insert(self, layer: Attention, operands: list[Tensor]) -> None:
        graph, last = self.graph, self.last
        nodes = [*reversed(self.nodes), last]
        graph.record(nodes, "recognised as Attention")
        operands = [self._with_four_axes(tensor) for tensor in operands]
        if last.output.rank == 4:
            graph.merge(nodes, last, layer, operands)
        else:
            members = tuple(name for node in nodes for name in node.members)
            result = Tensor((1, *last.output.shape), last.output.dtype, name=graph.fresh_name(f"{last.name}:heads"))
            graph.insert(Node(last.name, layer, tuple(operands), (result,), last.origin, merged=members))
            graph.replace(last, layers.Squeeze(0), [result], name=graph.fresh_name(f"{last.name}:squeeze"), merged=())

    def _take(self, tensor: Tensor) -> Node:
        self.nodes.append(self.graph.producer(tensor))
        return self.nodes[-1]

    def _before_nan_guard(self, weights: Tensor) -> tuple[Tensor, bool]:
        """Return the attention weights from before any layers that replace NaN, and whether there are such layers.

        torch writes where(isnan(weights), 0, weights), for the queries whose keys are all hidden.
        """
        graph = self.graph
        if graph.layer_of(weights, layers.Select) and graph.is_private(weights):
            is_nan, zero, softmax = graph.producer(weights).inputs
            test = graph.producer(is_nan)
            is_guard = test.layer == layers.Comparison("NotEqual") and test.inputs == (softmax, softmax)
            if is_guard and scalar(zero) == 0 and graph.is_private(is_nan) and softmax.shape == weights.shape:
                self.nodes += [graph.producer(weights), test]
                return softmax, True
        return weights, False

    def _scaling(self, tensor: Tensor) -> tuple[Tensor, float] | None:
        """Return x and the factor, if `tensor` is x times a constant factor and has only one reader."""
        node = self.graph.producer(tensor)
        if self.graph.layer_of(tensor, ElementwiseBinary) and self.graph.is_private(tensor):
            orders = {"Mul": [node.inputs, node.inputs[::-1]], "Div": [node.inputs]}.get(node.layer.variant, [])
            for x, other in orders:
                if (number := scalar(other)) and math.isfinite(number) and x.shape == tensor.shape:
                    return x, number if node.layer.variant == "Mul" else 1 / number
        return None

    def _is_scores(self, tensor: Tensor) -> bool:
        while scaling := self._scaling(tensor):
            tensor = scaling[0]
        return bool(self.graph.layer_of(tensor, BatchMatMul)) and self.graph.is_private(tensor)

    def _unscaled(self, tensor: Tensor) -> Tensor:
        while scaling := self._scaling(tensor):
            self._take(tensor)
            tensor, self.scale = scaling[0], self.scale * scaling[1]
        return tensor

    def _unscaled_operand(self, tensor: Tensor) -> Tensor:
        """Return an operand without its constant factor, which goes into `scale`. The factor may also be applied before
        a Transpose.
        """
        graph, tensor = self.graph, self._unscaled(tensor)
        if (
            (turn := graph.layer_of(tensor, Transpose))
            and graph.is_private(tensor)
            and self._scaling(graph.source(tensor))
        ):
            return graph.add(turn, [self._unscaled(graph.source(tensor))], graph.producer(tensor).name)
        return tensor

    def _unmasked(self, masking: Node) -> Tensor | None:
        """Return the scores that the layer `masking` adds a mask to or partly hides, or None if it does neither."""
        candidates: list[Tensor] = []
        if masking.layer == ElementwiseBinary("Add"):
            candidates = list(masking.inputs)
        elif masking.layer == layers.Select():
            branches = masking.inputs[1:], masking.inputs[:0:-1]
            candidates = [scores for scores, other in branches if (scalar(other) or 0) < HIDING]
        return next((t for t in candidates if t.shape == masking.output.shape and self._is_scores(t)), None)

    def _as_added_mask(self, masking: Node, scores: Tensor) -> Tensor:
        if isinstance(masking.layer, ElementwiseBinary):
            return next(tensor for tensor in masking.inputs if tensor is not scores)
        zero = self.graph.constant(np.zeros((), np.float32), f"{masking.name}:zero")
        operands = [zero if tensor is scores else tensor for tensor in masking.inputs]
        return self.graph.add(masking.layer, operands, f"{masking.name}:mask")

    def _with_last_axes_swapped(self, keys: Tensor) -> Tensor:
        graph, order, name = self.graph, list(range(keys.rank)), f"{self.last.name}:keys"
        if turn := graph.layer_of(keys, Transpose):
            order, name, keys = list(turn.order(keys.rank)), graph.producer(keys).name, graph.source(keys)
        order[-2:] = order[-1], order[-2]
        return keys if order == sorted(order) else graph.add(Transpose(tuple(order)), [keys], name)

    def _without_repeated_heads(self, keys: Tensor, values: Tensor) -> list[Tensor]:
        """Return the keys and values as they were before their heads were repeated.

        For grouped heads, exporters copy each head of keys and values once for every query head of its group.
        """
        originals = [self._unrepeated(keys), self._unrepeated(values)]
        return originals if originals[0].shape[:-1] == originals[1].shape[:-1] else [keys, values]

    def _unrepeated(self, tensor: Tensor) -> Tensor:
        graph = self.graph
        if tensor.rank != 4 or not graph.layer_of(tensor, ShapeChange):
            return tensor
        repeated, (batch, _, length, depth) = graph.source(tensor), tensor.sizes
        if not (graph.layer_of(repeated, layers.BroadcastTo) and repeated.rank == 5):
            return tensor
        once, shared_heads = graph.source(repeated), repeated.sizes[1]
        original = batch, shared_heads, length, depth
        if once.shape != (batch, shared_heads, 1, length, depth) or shapes.with_dim(repeated.shape, 2) != original:
            return tensor
        if graph.layer_of(once, ShapeChange) and graph.source(once).shape == original:
            return graph.source(once)
        return graph.add(layers.Squeeze(2), [once], graph.producer(tensor).name)

    def _with_four_axes(self, tensor: Tensor) -> Tensor:
        while tensor.rank < 4:
            tensor = self.graph.add(layers.ExpandDims(0), [tensor], tensor.name)
        return tensor


def recognize_rotary(graph: Editor) -> None:
    """Make one RotaryEmbedding of the layers that compute x * cos + rotate_half(x) * sin."""
    for node in graph.walk(ElementwiseBinary):
        for match in find(graph, ROTATED, node) if node.output.rank == 4 else ():
            x, cosines, sines, first, second = (
                match.tensors[key] for key in ("x", "cosines", "sines", "first", "second")
            )
            (join,) = (inner.layer for inner in match.nodes if isinstance(inner.layer, layers.Concat))
            depth = x.shape[3]
            if not isinstance(depth, int) or depth % 2 or join.axis % 4 != 3 or x.shape != node.output.shape:
                continue
            halves = _is_part(graph, first, x, range(depth // 2)), _is_part(graph, second, x, range(depth // 2, depth))
            if all(halves) and cosines.shape == sines.shape and cosines.rank == 4 and cosines.shape[3] == depth:
                nodes = [*(graph.producer(half) for half in (first, second) if graph.is_private(half)), *match.nodes]
                graph.record(nodes, "recognised as RotaryEmbedding")
                graph.merge(nodes, node, RotaryEmbedding(), [x, cosines, sines])
                break


def _is_part(graph: Editor, part: Tensor, whole: Tensor, channels: range) -> bool:
    """Return whether `part` is a slice of `whole` that takes exactly these channels."""
    cut = graph.layer_of(part, SlicingLayer)
    if not cut or graph.source(part) is not whole or part.shape[:3] != whole.shape[:3]:
        return False
    slices = cut.slices(4)
    is_forward = all(each.step == 1 for each in slices)
    return is_forward and shapes.slice_range(whole.sizes[3], slices[3]) == (channels.start, len(channels))
