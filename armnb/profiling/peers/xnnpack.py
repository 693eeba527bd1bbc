"""This module finds which operators of a TFLite file are behind each event in LiteRT's profile.

An event of one of LiteRT's own kernels gives its operator's index. An event of the XNNPACK delegate gives only a kind,
such as "Convolution (NHWC, F32) IGEMM", and its position within its delegated part of the model. XNNPACK's events
follow the file's order, so the events and the operators are aligned by kind.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armnb.graph import Network
from armnb.profiling.peers.work import Timed
from armnb.writers.graph import Graph

OWN_KERNELS, XNNPACK = "LiteRT", "XNNPACK"
HEAVY = {
    "CONV_2D": r"Convolution(?!.*DWConv)|Fully Connected",
    "DEPTHWISE_CONV_2D": "Convolution",
    "FULLY_CONNECTED": "Fully Connected|Batch Matrix",
    "BATCH_MATMUL": "Batch Matrix|Fully Connected",
    "TRANSPOSE_CONV": "Deconvolution",
    "MAX_POOL_2D": "Max Pool",
    "AVERAGE_POOL_2D": "Average Pool|Global Average|Mean",
    "SOFTMAX": "Softmax",
    "RESIZE_BILINEAR": "Resize",
}
"""For each operator that is never fused into another: a pattern for the names of its possible events."""
LIGHT = {
    "ADD": "Add|Binary", "SUB": "Subtract|Binary", "MUL": "Multiply|Square|Binary", "DIV": "Divide|Multiply|Binary",
    "MAXIMUM": "Maximum|Binary", "MINIMUM": "Minimum|Binary", "SQUARED_DIFFERENCE": "Squared Diff|Binary",
    "PRELU": "PReLU|Binary", "POW": "Pow|Binary", "RELU": "Clamp|Unary", "RELU6": "Clamp|Unary",
    "RELU_N1_TO_1": "Clamp|Unary", "LOGISTIC": "Sigmoid|Unary", "SQRT": "Square Root|Unary",
    "RSQRT": "Reciprocal|Unary", "QUANTIZE": "Convert|Unary", "DEQUANTIZE": "Convert|Unary", "CAST": "Convert|Unary",
    "MEAN": "Mean|Reduce|Global Average", "SUM": "Sum|Reduce", "REDUCE_MAX": "Max|Reduce", "REDUCE_MIN": "Min|Reduce",
    "PAD": "Constant Pad", "CONCATENATION": "Copy|Concat", "SPLIT": "Copy|Even Split", "SLICE": "Slice|Static Slice",
    "STRIDED_SLICE": "Slice|Static Slice", "RESHAPE": "Copy|Static Reshape", "EXPAND_DIMS": "Copy|Static Expand",
    "TRANSPOSE": "Transpose", "DEPTH_TO_SPACE": "Depth To|Transpose", "SPACE_TO_DEPTH": "Space To|Transpose",
}  # fmt: skip
PREPARING = re.compile("Convert|Static Reshape|Pack|Transpose")
"""The kinds of event that, if they match no operator, are assigned to the next operator."""


@dataclass(frozen=True)
class FileOperator:
    """A FileOperator is an operator of the main graph, with the layers that it was loaded as or written for."""

    code: str
    inputs: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]
    layers: tuple[str, ...]


@dataclass(frozen=True)
class Event:
    """An Event is one entry of LiteRT's profile.

    `index` is its operator's index or, if it `is_delegated`, its position within its delegated part.
    """

    tag: str
    index: int
    is_delegated: bool


def operators_in_file(content: bytes, net: Network) -> list[FileOperator]:
    """Return the operators of the file that the network was loaded from."""
    from armnb.formats.tflite.schema import File  # the schema's classes are slow to import

    layers = defaultdict(list)
    for node in net.nodes:
        if node.origin and node.origin.operator is not None:
            layers[node.origin.operator].append(node.name)
    operators = File(content, Path()).operators
    return [FileOperator(op.code, op.inputs, op.outputs, tuple(layers[op.index])) for op in operators]


def operators_written(graph: Graph) -> list[FileOperator]:
    """Return the operators of a file that the writer made."""
    return [FileOperator(op.code, tuple(op.inputs), tuple(op.outputs), op.layers) for op in graph.operators]


def attribute(operators: Sequence[FileOperator], events: Sequence[Event]) -> list[Timed]:
    """Return a Timed, with its layers, for each event of one inference."""
    owners: list[list[int]] = [[] for _ in events]
    own = {event.index for event in events if not event.is_delegated}
    waiting = [index for index in range(len(operators)) if index not in own]
    unwritten = {tensor for operator in operators for tensor in operator.outputs}
    for part in _parts(events):
        if not (first := events[part[0]]).is_delegated:
            members = owners[part[0]] = [first.index] if 0 <= first.index < len(operators) else []
            unwritten.difference_update(*(operators[index].outputs for index in members))
            continue
        members = []
        for index in waiting:  # LiteRT puts every operator whose operands are ready into the delegated part
            if unwritten.isdisjoint(operators[index].inputs):
                members.append(index)
                unwritten.difference_update(operators[index].outputs)
        waiting = sorted(set(waiting) - set(members))
        found = _aligned([operators[index] for index in members], [events[position].tag for position in part])
        for position, indices in zip(part, found, strict=True):
            owners[position] = [members[index] for index in indices]
    return [_timed(event, [operators[index] for index in each]) for event, each in zip(events, owners, strict=True)]


def _timed(event: Event, operators: list[FileOperator]) -> Timed:
    layers = tuple(name for operator in operators for name in operator.layers)
    dtype = "int8" if re.search(r"\bQ[A-Z]*8", event.tag) else None
    return Timed(f"{event.tag}:{event.index}", event.tag, XNNPACK if event.is_delegated else OWN_KERNELS, layers, dtype)


def _parts(events: Sequence[Event]) -> list[list[int]]:
    """Return the events' positions in groups: one for each delegated part, and one for each of LiteRT's own events."""
    parts: list[list[int]] = []
    for position, event in enumerate(events):
        before = events[position - 1]
        if position and event.is_delegated and before.is_delegated and event.index > before.index:
            parts[-1].append(position)
        else:
            parts.append([position])
    return parts


def _aligned(operators: Sequence[FileOperator], tags: Sequence[str]) -> list[list[int]]:
    """Return the operators behind each event of one delegated part."""
    partners = _best_pairs(operators, tags)
    owners: list[list[int]] = [[] for _ in tags]
    event_of = {index: position for position, index in partners.items()}
    writers = {tensor: index for index, operator in enumerate(operators) for tensor in operator.outputs}
    # An operator without an event was fused. A PAD or DEQUANTIZE went into the operator that reads it, and any other
    # operator went into the one before it.
    for index in reversed(range(len(operators))):
        for source in (writers[x] for x in operators[index].inputs if x in writers and index in event_of):
            if operators[source].code in ("PAD", "DEQUANTIZE"):
                event_of.setdefault(source, event_of[index])
    for index, operator in enumerate(operators):
        if before := [event_of[writers[x]] for x in operator.inputs if writers.get(x) in event_of]:
            event_of.setdefault(index, max(before))
    for index, position in sorted(event_of.items()):
        owners[position].append(index)
    for position, tag in enumerate(tags):
        if position not in partners and partners:
            earlier = [other for other in partners if other < position]
            later = [other for other in partners if other > position]
            is_preparing = later and (PREPARING.match(tag) or not earlier)
            owners[position] = [partners[min(later) if is_preparing else max(earlier)]]
    return owners


def _best_pairs(operators: Sequence[FileOperator], tags: Sequence[str]) -> dict[int, int]:
    """Match as many events as possible with operators, in order, by a weighted longest common subsequence."""
    gains = {}
    for code in {operator.code for operator in operators}:
        pattern = HEAVY.get(code) or LIGHT.get(code) or f"{re.escape(code.replace('_', '')[:3])}|Unary"
        gains[code] = np.array([bool(re.match(pattern, tag, re.IGNORECASE)) for tag in tags]) * (
            4 if code in HEAVY else 1
        )
    best = np.zeros((len(operators) + 1, len(tags) + 1), np.int32)
    for index, operator in enumerate(operators):
        best[index + 1, 1:] = np.maximum.accumulate(
            np.maximum(best[index, 1:], best[index, :-1] + gains[operator.code])
        )
    pairs, index, position = {}, len(operators), len(tags)
    while index and position:
        if best[index, position] == best[index, position - 1]:
            position -= 1
        elif best[index, position] == best[index - 1, position]:
            index -= 1
        else:
            index, position = index - 1, position - 1
            pairs[position] = index
    return pairs
