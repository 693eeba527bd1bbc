"""This module describes a model's workloads and layers as rows for a Trace's tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from armnb.backends import Workload
from armnb.graph import Constant, Input, Network, Node, Output, Tensor, shapes
from armnb.graph.sizes import Size, minimum
from armnb.graph.substitution import Substitution
from armnb.layers import (
    Gather,
    GatherElements,
    GatherNd,
    QuantizedConvolution2d,
    QuantizedFullyConnected,
    QuantizedGather,
)
from armnb.layers.control import ControlLayer
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer
from armnb.profiling.modules import module_of
from armnb.runtime.frames import labels

READING_A_PART = Gather | GatherElements | GatherNd | SlicingLayer | MeasuringLayer


@dataclass(frozen=True)
class Work:
    """Work is the least arithmetic and memory traffic in one execution of a workload. Its figures may be symbolic."""

    operations: int = 0
    bytes: int = 0
    constant_bytes: int = 0
    parameters: int = 0

    @classmethod
    def of(cls, workload: Workload) -> "Work":
        """Return a workload's Work. A view has none, and the work of an If or a Loop is counted in its children."""
        if isinstance(workload.main.layer, ControlLayer) or (workload.is_view and not workload.steps):
            return cls()
        operands = _operands(workload)
        read = {tensor: tensor.nbytes for tensor in operands if shapes.all_known(tensor.shape)}
        sized = [tensor for tensor in workload.outputs if shapes.all_known(tensor.shape)]
        if isinstance(workload.main.layer, READING_A_PART):
            read[operands[0]] = minimum(operands[0].nbytes, workload.outputs[0].nbytes)
        if isinstance(workload.main.layer, QuantizedGather):
            rows, picked = operands[0].sizes[0], operands[1].size
            read |= {
                t: t.nbytes // rows * minimum(picked, rows)
                for t in (operands[0], *operands[2:])
                if t.shape[0] == rows != 0
            }
        return cls(
            workload.executed_operations if len(sized) == len(workload.outputs) else 0,
            sum(read.values()) + sum(tensor.nbytes for tensor in sized) - workload.saved_bytes,
            sum(size for tensor, size in read.items() if tensor.value is not None) - workload.saved_bytes,
            sum(tensor.size for tensor in read if tensor.value is not None),
        )


def _operands(workload: Workload) -> list[Tensor]:
    inner = {tensor for node in workload.nodes for tensor in node.outputs}
    return [tensor for node in workload.nodes for tensor in node.inputs if tensor not in inner]


def workload_row(
    workload: Workload, latest: Substitution, steady: Substitution, original: Mapping[str, Node]
) -> dict[str, Any]:
    """Return the row that describes a workload at its `latest` sizes.

    `steady` has only the sizes that never changed.
    """
    main, sides = latest.node(workload.main), (_operands(workload), workload.outputs)
    inputs, outputs = (tuple(_in_numbers(latest.tensor(tensor).shape) for tensor in side) for side in sides)
    formulas = [[steady.tensor(tensor).shape for tensor in side] for side in sides]
    has_varied = any(isinstance(dim, Size) for side in formulas for shape in side for dim in shape)
    return labels(workload) | {
        "settings": "" if isinstance(main.layer, Input | Constant | Output) else repr(main.layer),
        "input_shapes": inputs,
        "output_shapes": outputs,
        "shape_formula": " -> ".join(", ".join(map(shapes.show, side)) for side in formulas) if has_varied else None,
        "dtype": _arithmetic(main),
        "module": module_of(original.get(main.name, main)),
        "sources": tuple(name for member in workload.members for name in _sources(original.get(member))),
    }


def _arithmetic(node: Node) -> str:
    """Return the type in which a layer computes, which decides the CPU limit that it is compared with."""
    if isinstance(node.layer, QuantizedConvolution2d) or getattr(node.layer, "rounds_inputs", False):
        return "int8"
    if isinstance(node.layer, QuantizedFullyConnected) and node.layer.rounding != "Float":
        return "int8" if node.layer.bits == 8 else "int4"
    return (node.inputs or node.outputs)[0].dtype.name


def _in_numbers(shape: shapes.Shape) -> shapes.Shape:
    return tuple(dim if type(dim) is int else None for dim in shape)


def _sources(node: Node | None) -> tuple[str, ...]:
    """Return the names that another runtime, reading the same file, may give to this layer."""
    if node is None or node.origin is None or node.origin.part_of:
        return ()
    operator = node.origin.operator
    return (*node.origin.tensors, *([] if operator is None else [operator_name(operator)]))


def operator_name(index: int | str) -> str:
    return f"operator {index}"


def layer_rows(original: Network, workloads: Iterable[Workload]) -> list[dict[str, Any]]:
    """Return a row for each original layer, and then for each layer from the optimizer or from a child network."""
    rows: dict[str, dict[str, Any]] = {}
    producers: dict[str, str] = {}
    added = (node for workload in workloads for node in workload.nodes if not isinstance(node.layer, Constant))
    for node in (*original.nodes, *added):
        if node.name not in rows:
            inputs = dict.fromkeys(producers[tensor.name] for tensor in node.inputs if tensor.name in producers)
            rows[node.name] = {"layer": node.name, "type": node.layer.type, "inputs": tuple(inputs)}
        if not isinstance(node.layer, Output):
            producers.update((tensor.name, node.name) for tensor in node.outputs)
    return list(rows.values())
