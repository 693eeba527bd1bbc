"""This module makes the frame that `Network.summary` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from armnb.errors import Error, GraphError, LimitError
from armnb.graph import Constant, Network, Node, Tensor, shapes
from armnb.layers.control import ControlLayer

COLUMNS = [
    "layer", "type", "variant", "input_shapes", "output_shape", "dtype",
    "parameters", "operations", "bytes", "operator", "source_name",
]  # fmt: skip


def summarize(net: Network, input_shapes: Mapping[str, tuple[int, ...]] | None) -> pd.DataFrame:
    """Return a row for each layer. Those of a child network follow their If or Loop, and name it as their `parent`.

    Without `input_shapes`, shapes show their free dimensions and the counts are for the example shapes.
    """
    try:
        counted = net.specialized(input_shapes)
    except (GraphError, LimitError):
        if input_shapes:
            raise
        counted = None
    frame = pd.DataFrame(_rows(net, counted, bool(input_shapes)), columns=[*COLUMNS, "parent"])
    frame = frame if frame.parent.notna().any() else frame.drop(columns="parent")
    return frame.astype(
        {"operator": "Int64"} | {name: "Int64" for name in ("operations", "bytes") if frame[name].isna().any()}
    )


def _rows(
    net: Network, counted: Network | None, shows_sizes: bool, parent: str | None = None, prefix: str = ""
) -> list[tuple[Any, ...]]:
    """Return a row of the summary for each layer.

    `counted` is the same network with its free dimensions set, or None if the example sizes do not fit it.
    """
    # A constant's elements count once: as parameters of the first layer that reads them.
    uncounted = {node.output for node in net.nodes if isinstance(node.layer, Constant)}
    rows: list[tuple[Any, ...]] = []
    for node, sized in zip(net.nodes, counted.nodes if counted else [None] * len(net.nodes), strict=True):
        shown, operands = sized if shows_sizes and sized else node, (sized or node).inputs
        if sized and not all(shapes.is_fixed(tensor.shape) for tensor in (*sized.inputs, *sized.outputs)):
            sized = None  # the sizes are unknown after a StandIn, or if they depend on values
        constants = uncounted.intersection(node.inputs)
        uncounted -= constants
        rows.append(
            (
                prefix + node.name,
                node.layer.type,
                node.layer.variant,
                tuple(tensor.shape for tensor in shown.inputs),
                shown.output.shape if len(shown.outputs) == 1 else tuple(tensor.shape for tensor in shown.outputs),
                node.output.dtype.name,
                sum(tensor.size for tensor in constants),
                sized and sized.operations,
                sized and _bytes_touched(sized),
                node.origin.operator if node.origin and not parent else None,
                (node.origin and ", ".join(node.origin.tensors)) or None,
                parent,
            )
        )
        for field, child in node.layer.children.items() if isinstance(node.layer, ControlLayer) else ():
            rows += _rows(
                child, _sized_child(child, operands), shows_sizes, prefix + node.name, f"{prefix}{node.name}/{field}/"
            )
    return rows


def _sized_child(child: Network, operands: Sequence[Tensor]) -> Network | None:
    """Return a child network specialized for its parent's operands. A Loop's body gets the first iteration's sizes."""
    given = zip(reversed(child.inputs), reversed(operands), strict=False)
    free = {inner.name: outer.shape for inner, outer in given if not shapes.is_fixed(inner.shape)}
    try:
        return child.specialized({name: shapes.sizes(shape) for name, shape in free.items()})
    except Error:
        return None


def _bytes_touched(node: Node) -> int:
    """Return the bytes that the layer reads and writes. A Constant has 0, because its readers count its bytes."""
    return 0 if isinstance(node.layer, Constant) else sum(tensor.nbytes for tensor in {*node.inputs, *node.outputs})
