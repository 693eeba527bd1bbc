"""`Network.summary`."""

from collections.abc import Mapping

import pandas as pd

from armnb.errors import GraphError, LimitError
from armnb.graph import Constant, Network, Node, shapes

COLUMNS = [
    "layer", "type", "variant", "input_shapes", "output_shape", "dtype",
    "parameters", "operations", "bytes", "operator", "source_name",
]  # fmt: skip


def summarize(net: Network, input_shapes: Mapping[str, tuple[int, ...]] | None) -> pd.DataFrame:
    """Without `input_shapes`, shapes show their free dimensions and the counts are for the example shapes."""
    try:
        counted: tuple[Node | None, ...] = net.specialized(input_shapes).nodes
    except (GraphError, LimitError):
        if input_shapes:
            raise
        counted = (None,) * len(net.nodes)

    # A constant's elements count once: as parameters of the first layer that reads them.
    uncounted = {node.output for node in net.nodes if isinstance(node.layer, Constant)}
    rows = []
    for node, sized in zip(net.nodes, counted, strict=True):
        shown = sized if input_shapes and sized else node
        if sized and not all(shapes.is_fixed(tensor.shape) for tensor in (*sized.inputs, *sized.outputs)):
            sized = None  # behind a StandIn
        constants = uncounted.intersection(node.inputs)
        uncounted -= constants
        rows.append(
            (
                node.name,
                node.layer.type,
                node.layer.variant,
                tuple(tensor.shape for tensor in shown.inputs),
                shown.output.shape if len(shown.outputs) == 1 else tuple(tensor.shape for tensor in shown.outputs),
                node.output.dtype.name,
                sum(tensor.size for tensor in constants),
                sized and sized.operations,
                sized and _bytes_touched(sized),
                node.origin and node.origin.operator,
                (node.origin and ", ".join(node.origin.tensors)) or None,
            )
        )
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.astype(
        {"operator": "Int64"} | {name: "Int64" for name in ("operations", "bytes") if frame[name].isna().any()}
    )


def _bytes_touched(node: Node) -> int:
    """What the layer reads and writes. A constant does neither: its readers count it."""
    return 0 if isinstance(node.layer, Constant) else sum(tensor.nbytes for tensor in {*node.inputs, *node.outputs})
