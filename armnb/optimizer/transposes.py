"""This module removes the Transposes that an NCHW model has around each convolution.

Each Transpose is moved towards the outputs, past the layers that work in any layout, until it meets its inverse or an
output of the model.
"""

from dataclasses import replace

import numpy as np

from armnb.graph import Layout, Node, Tensor, shapes
from armnb.layers import BatchMatMul, Dequantize, ExpandDims, FullyConnected, Reduce, Reshape, Transpose
from armnb.layers.reshaping import ShapeChange
from armnb.layers.shuffling import inverse, is_in_order
from armnb.optimizer.editor import Editor
from armnb.optimizer.layouts import Permutation, common_factors, image_operands, restated, then


def remove_transposes(graph: Editor) -> None:
    """Move Transposes down until they cancel, so that an NCHW model pays only at its edges."""
    if not any(isinstance(node.layer, Transpose) for node in graph.nodes):
        return
    mover = _Mover(graph)
    for node in graph.walk():
        if node.layer.is_built_in:
            mover.visit(node)
    for node in graph.walk(Transpose):
        order = _order(graph, node.output)
        if order and shapes.all_known(node.inputs[0].shape) and is_in_order(node.inputs[0].shape, order):
            graph.record([node], "became a Reshape: it moves no element")
            graph.replace(node, Reshape(node.output.sizes), node.inputs)


def _order(graph: Editor, tensor: Tensor) -> Permutation | None:
    """Return the permutation, if a plain Transpose writes this tensor."""
    if (layer := graph.layer_of(tensor, Transpose)) and graph.source(tensor).same_encoding(tensor):
        return layer.order(tensor.rank)
    return None


def _wishes(graph: Editor) -> dict[Tensor, Permutation]:
    """Return the permutation of the Transpose that each tensor leads to, directly or through layers that work in any
    layout.
    """
    wishes: dict[Tensor, Permutation] = {}
    for node in reversed(graph.nodes):
        if order := _order(graph, node.output):
            wishes[node.inputs[0]] = order
        elif (wish := next((wishes[t] for t in node.outputs if t in wishes), None)) and restated(node, wish):
            wishes.update((t, wish) for t in node.inputs[: image_operands(node)] if t.rank == len(wish))
    return wishes


class _Mover:
    def __init__(self, graph: Editor) -> None:
        self.graph, self.wishes = graph, _wishes(graph)
        self.made: dict[tuple[Tensor, Permutation], Tensor] = {}

    def visit(self, node: Node) -> None:
        if order := _order(self.graph, node.output):
            self._merge(node, order)
        elif not any(_order(self.graph, tensor) for tensor in node.inputs) and not isinstance(
            node.layer, FullyConnected
        ):
            return
        elif isinstance(node.layer, BatchMatMul):
            self._into_product(node, node.layer)
        elif isinstance(node.layer, FullyConnected):
            self._into_weights(node, node.layer)
        elif isinstance(node.layer, ShapeChange):
            self._past_reshape(node)
        elif isinstance(node.layer, Reduce) and not node.layer.keep_dims:
            self._into_reduction(node, node.layer)
        else:
            self._past_layer(node)

    def _merge(self, node: Node, order: Permutation) -> None:
        graph, (x,) = self.graph, node.inputs
        if earlier := _order(graph, x):
            x, order = graph.source(x), then(earlier, order)
        if order == tuple(range(x.rank)):
            graph.record([node], "removed: it undoes a Transpose before it" if earlier else "removed: it does nothing")
            graph.bypass(node, x)
        elif (twin := self.made.get((x, order))) and graph.exists(twin):
            graph.record([node], f"removed: {graph.producer(twin).name} computes the same")
            graph.bypass(node, twin)
        else:
            self.made[x, order] = node.output
            if earlier:
                graph.record([node], "merged with the Transpose before it")
                graph.replace(node, Transpose(order), [x])

    def _past_layer(self, node: Node) -> None:
        graph, operands = self.graph, node.inputs[: image_operands(node)]
        turned = [tensor for tensor in operands if _order(graph, tensor) and tensor.rank == node.output.rank]
        order = _order(graph, turned[0]) if turned else None
        if not order or not (layer := restated(node, order)):
            return
        back = inverse(order)
        is_wished = any(self.wishes.get(tensor) == back for tensor in node.outputs)
        if not is_wished and not all(self._is_free(tensor, order, node) for tensor in operands):
            return
        inputs = (*(self._transposed(tensor, back) for tensor in operands), *node.inputs[len(operands) :])
        graph.record([node], f"now runs in front of the Transpose {list(order)}")
        self._then_transpose(replace(node, layer=layer, inputs=inputs), order)

    def _is_free(self, tensor: Tensor, order: Permutation, reader: Node) -> bool:
        """Return whether the operand is available in the other layout without adding to the number of Transposes."""
        graph = self.graph
        if _order(graph, tensor) == order:
            return graph.reads(tensor) == reader.inputs.count(tensor) or self.wishes.get(tensor) == inverse(order)
        is_constant = (graph.source(tensor) if graph.layer_of(tensor, Dequantize) else tensor).value is not None
        return is_constant or is_in_order((1,) * (len(order) - tensor.rank) + tensor.shape, inverse(order))

    def _transposed(self, tensor: Tensor, order: Permutation) -> Tensor:
        graph, missing = self.graph, len(order) - tensor.rank
        if all(dim == 1 for dim in tensor.shape) and missing:
            return tensor
        if tensor.value is not None:
            return graph.constant(tensor.value[(None,) * missing].transpose(order), tensor.name, tensor)
        for _ in range(missing):
            tensor = graph.add(ExpandDims(0), [tensor], tensor.name)
        if earlier := _order(graph, tensor):
            tensor, order = graph.source(tensor), then(earlier, order)
        if order == tuple(range(len(order))):
            return tensor
        if not ((twin := self.made.get((tensor, order))) and graph.exists(twin)):
            twin = self.made[tensor, order] = graph.add(Transpose(order), [tensor], f"{tensor.name}:transposed")
        return twin

    def _then_transpose(self, node: Node, order: Permutation) -> None:
        """Insert `node`, which works in the other layout, followed by Transposes that restore its outputs' layout."""
        graph, back = self.graph, inverse(order)
        outputs = tuple(
            replace(old, shape=tuple(old.shape[axis] for axis in back), name=graph.fresh_name(f"{old.name}:transposed"))
            for old in node.outputs
        )
        known = node.layout or Layout(tuple(old.name for old in node.outputs), tuple(range(len(order))))
        graph.insert(replace(node, outputs=outputs, layout=Layout(known.names, then(order, known.permutation))))
        for position, (old, new) in enumerate(zip(node.outputs, outputs, strict=True)):
            if graph.reads(old):
                layout = node.layout and Layout(known.names[position : position + 1], known.permutation)
                graph.insert(
                    Node(graph.fresh_name(f"{node.name}:transpose"), Transpose(order), (new,), (old,), None, layout)
                )
        graph.remove()

    def _past_reshape(self, node: Node) -> None:
        """Move a Transpose from before a reshape to after it.

        The shapes before and after the reshape are split into common factors. The Transpose only reorders those
        factors, so it can run later.
        """
        graph, (x,), y = self.graph, node.inputs, node.output
        order, wish = _order(graph, x), self.wishes.get(y)
        if not (
            order and shapes.all_known(x.shape) and x.same_encoding(y) and (found := common_factors(x.sizes, y.sizes))
        ):
            return
        factors, old_runs, new_runs = found
        stored = [factor for axis in inverse(order) for factor in old_runs[axis]]

        def as_read(axes: Permutation) -> list[int]:
            return [factor for axis in axes for factor in new_runs[axis]]

        back = tuple(sorted(range(y.rank), key=lambda axis: stored.index(new_runs[axis][0]) if new_runs[axis] else -1))
        if wish and as_read(back) != stored and not (graph.is_private(x) and len(factors) <= shapes.MAX_RANK):
            return
        back = wish if wish and (as_read(wish) == stored or as_read(back) != stored) else back
        source = graph.source(x)
        if as_read(back) != stored:
            if not wish:
                return
            source = graph.add(Reshape(tuple(factors[factor] for factor in stored)), [source], f"{node.name}:factors")
            source = graph.add(Transpose(tuple(map(stored.index, as_read(back)))), [source], f"{node.name}:shuffle")
        graph.record([node], f"now runs in front of the Transpose {list(order)}")
        layer = Reshape(tuple(y.sizes[axis] for axis in back))
        if is_in_order(y.shape, back) and back != wish:
            graph.replace(node, Reshape(y.sizes), [source])
        else:
            self._then_transpose(replace(node, layer=layer, inputs=(source,)), inverse(back))

    def _into_reduction(self, node: Node, layer: Reduce) -> None:
        order = _order(self.graph, node.inputs[0]) or ()
        axes = tuple(order[axis] for axis in layer.resolve_axes(len(order)))
        if (kept := [axis for axis in order if axis not in axes]) == sorted(kept):
            self.graph.record([node], "reads its operand without the Transpose")
            self.graph.replace(node, replace(layer, axes=axes), [self.graph.source(node.inputs[0])])

    def _into_product(self, node: Node, layer: BatchMatMul) -> None:
        graph = self.graph
        swaps = [_order(graph, t) == (*range(t.rank - 2), t.rank - 1, t.rank - 2) for t in node.inputs]
        if any(swaps):
            graph.record([node], "reads a matrix transposed, in place of a Transpose")
            operands = [
                graph.source(tensor) if swap else tensor for tensor, swap in zip(node.inputs, swaps, strict=True)
            ]
            graph.replace(node, BatchMatMul(layer.transpose_x != swaps[0], layer.transpose_y != swaps[1]), operands)

    def _into_weights(self, node: Node, layer: FullyConnected) -> None:
        """Remove the Transpose that comes before a feature map is flattened in NCHW order.

        The weights of the dense layer that reads the flattened map are put in NHWC order instead.
        """
        graph, (rows, weights, *bias) = self.graph, node.inputs
        if not (graph.layer_of(rows, ShapeChange) and rows.rank == 2 and graph.is_private(rows)):
            return
        image = graph.source(rows)
        order, depth = _order(graph, image), weights.sizes[1 - layer.output_axis]
        if not order or order[0] or weights.value is None or not image.same_encoding(rows):
            return
        if shapes.element_count(image.shape[1:]) == rows.shape[1] == depth:
            columns = (
                np.arange(depth).reshape(shapes.sizes(image.shape[1:])).transpose([a - 1 for a in inverse(order)[1:]])
            )
            reordered = graph.constant(
                weights.value.take(columns.ravel(), 1 - layer.output_axis), weights.name, weights
            )
            graph.record([graph.producer(image), node], "the weights were reordered, in place of the Transpose")
            flattened = graph.add(
                Reshape((-1, depth)), [graph.source(image)], f"{graph.producer(rows).name}:transposed"
            )
            graph.replace(node, layer, [flattened, reordered, *bias])
