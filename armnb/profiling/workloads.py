"""What a plan is made of, as rows: its workloads, its layers and its tensors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from armnb.backends import Workload
from armnb.graph import Constant, Input, Network, Node, Output, Tensor
from armnb.layers import Gather, GatherElements, GatherNd
from armnb.layers.slicing import SlicingLayer
from armnb.layers.sources import MeasuringLayer
from armnb.profiling.subnormals import subnormals_of
from armnb.runtime.plan import Plan

READING_A_PART = Gather | GatherElements | GatherNd | SlicingLayer | MeasuringLayer


def describe_workloads(workloads: Sequence[Workload]) -> pd.DataFrame:
    return pd.DataFrame(map(_labels, workloads))


def _labels(workload: Workload) -> dict[str, Any]:
    """A fused workload goes by its main layer, and its own name joins those of all its layers."""
    return {
        "workload": workload.name,
        "layer": workload.main.name,
        "type": workload.main.layer.type,
        "backend": workload.backend,
        "kernel": workload.kernel,
        "reason": workload.reason,
        "fused": tuple(name for name in workload.members if name != workload.main.name),
    }


def workload_rows(plan: Plan, original: Mapping[str, Node]) -> Iterator[dict[str, Any]]:
    ends = [*plan.first_steps[1:], plan.step_count]
    for workload, begin, end in zip(plan.schedule.workloads, plan.first_steps, ends, strict=True):
        main, inner = workload.main, {tensor for node in workload.nodes for tensor in node.outputs}
        operands = [tensor for node in workload.nodes for tensor in node.inputs if tensor not in inner]
        read = _bytes_read(workload, operands)
        written = sum(tensor.nbytes for tensor in workload.outputs) if read else 0
        yield _labels(workload) | {
            "settings": "" if isinstance(main.layer, Input | Constant | Output) else repr(main.layer),
            "input_shapes": tuple(tensor.sizes for tensor in operands),
            "output_shapes": tuple(tensor.sizes for tensor in workload.outputs),
            "dtype": (main.inputs or main.outputs)[0].dtype.name,
            "parameters": sum(tensor.size for tensor in read if tensor.value is not None),
            "operations": workload.executed_operations,
            "bytes": sum(read.values()) + written,
            "constant_bytes": sum(size for tensor, size in read.items() if tensor.value is not None),
            "threads": max(plan.step_threads[begin:end]),
            "subnormals": subnormals_of(workload, {}),
            "sources": tuple(name for member in workload.members for name in _sources(original.get(member))),
        }


def _bytes_read(workload: Workload, operands: Sequence[Tensor]) -> dict[Tensor, int]:
    """The least that it has to read of each operand."""
    if workload.is_view and not workload.steps:
        return {}
    sizes = {tensor: tensor.nbytes for tensor in operands}
    if isinstance(workload.main.layer, READING_A_PART):
        sizes[operands[0]] = min(operands[0].nbytes, workload.outputs[0].nbytes)
    return sizes


def _sources(node: Node | None) -> tuple[str, ...]:
    """The names that another runtime, reading the same file, may give to this layer."""
    if node is None or node.origin is None or node.origin.part_of:
        return ()
    operator = node.origin.operator
    return (*node.origin.tensors, *([] if operator is None else [operator_name(operator)]))


def operator_name(index: int | str) -> str:
    return f"operator {index}"


def layer_rows(original: Network, plans: Sequence[Plan]) -> list[dict[str, Any]]:
    """The layers as they were built or loaded, and then those that the optimizer added."""
    rows: dict[str, dict[str, Any]] = {}
    for net in (original, *(plan.schedule.network for plan in plans)):
        producers = {tensor: node for node in net.nodes for tensor in node.outputs}
        for node in net.nodes:
            if node.name not in rows and (net is original or not isinstance(node.layer, Constant)):
                inputs = (producers[tensor].name for tensor in node.inputs)
                known = tuple(dict.fromkeys(name for name in inputs if name in rows))
                rows[node.name] = {"layer": node.name, "type": node.layer.type, "inputs": known}
    return list(rows.values())


def tensor_rows(plan: Plan, first_workload: int) -> Iterator[dict[str, Any]]:
    for tensor, block in plan.blocks.items():
        lifetime = {"first": first_workload + block.first, "last": first_workload + block.last}
        yield {"tensor": tensor.name, "offset": block.offset, "bytes": block.size} | lifetime
