"""This module matches armnb's workloads with those nodes of ONNX Runtime that have no name from the model file.

A pair is a row of ONNX Runtime's workloads and a row of armnb's.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from armnb.graph.shapes import is_fixed
from armnb.profiling.trace import Trace, members

Pair = tuple[int, int]

NUMBERED = re.compile(r"([A-Za-z]\w*)_(\d+)")
OPERATOR = re.compile(r"operator (\d+)")
KINDS = {
    "normalization": "LayerNormalization SkipLayerNormalization SimplifiedLayerNormalization "
    "SkipSimplifiedLayerNormalization",
    "product": "Gemm FusedGemm FusedMatMul FullyConnected BatchMatMul",
    "convolution": "FusedConv Convolution1d Convolution2d Convolution3d DepthwiseConvolution2d",
}
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names.split()}
ACTIVATIONS = ("Gelu", "BiasGelu", "FastGelu", "QuickGelu")


def pairs_by_number(theirs: Trace, ours: Trace) -> Iterator[Pair]:
    """Pair the nodes that have no name in the file, by their generated names.

    Both runtimes name such a node after its type and its index in the file: "Conv_12" in ONNX Runtime, and "conv_14" in
    armnb.

    ONNX Runtime does not count the file's Constant nodes, so its numbers can be lower.
    """
    their_rows: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row, (name, kind) in enumerate(zip(theirs.workloads.workload, theirs.workloads.type, strict=True)):
        if (found := NUMBERED.fullmatch(name)) and found[1] == kind:
            their_rows[kind.lower(), int(found[2])].append(row)

    our_rows: dict[int, list[int]] = defaultdict(list)
    kinds: dict[int, str | None] = {}
    for row, (layers, sources) in enumerate(zip(members(ours.workloads), ours.workloads.sources, strict=True)):
        places = {int(found[1]) for source in sources or () if (found := OPERATOR.fullmatch(source))}
        kinds |= dict.fromkeys(places - kinds.keys())
        for layer in layers:
            if (found := NUMBERED.fullmatch(layer)) and int(found[2]) in places:
                kinds[int(found[2])] = found[1]
                our_rows[int(found[2])].append(row)

    if their_rows and our_rows:
        for place, number in _their_numbers(kinds, their_rows).items():
            for row in their_rows.get((kinds[place] or "", number), ()):
                yield from ((row, partner) for partner in our_rows[place])


def _their_numbers(kinds: dict[int, str | None], their_nodes: Collection[tuple[str, int]]) -> dict[int, int]:
    """Return ONNX Runtime's number for each node index in the file at which armnb has a layer.

    Any other index may hold a Constant, or a node that armnb has optimized away. Dynamic programming decides which, so
    that the most nodes agree in type. In a tie, the index counts as a Constant.
    """
    end = max(kinds) + 1
    numbers: dict[str | None, list[int]] = defaultdict(list)
    for kind, number in their_nodes:
        numbers[kind].append(number)
    scores = np.full(end - len(kinds) + 1, -np.inf)  # the best score for each number of Constants so far
    scores[0], is_constant = 0, {}
    for place in range(end):
        if place in kinds:
            lags = place - np.array(numbers[kinds[place]], int)
            scores[lags[(lags >= 0) & (lags < len(scores))]] += 1
        else:
            # a tie-breaker: in total worth less than one node
            with_constant = np.r_[-np.inf, scores[:-1] + 0.5 / len(scores)]
            is_constant[place] = with_constant > scores
            scores = np.maximum(scores, with_constant)

    lag, found = int(scores.argmax()), {}
    for place in reversed(range(end)):
        if place in kinds:
            found[place] = place - lag
        elif is_constant[place][lag]:
            lag -= 1
    return found


def pairs_by_kind(theirs: Trace, ours: Trace, paired: Collection[Pair]) -> Iterator[Pair]:
    """Pair the fused nodes that kept no name, in order, if both sides have equally many of one kind and size."""
    sides = []
    for side, trace in enumerate((theirs, ours)):
        taken, rows = {pair[side] for pair in paired}, defaultdict(list)
        for row, kind in enumerate(trace.workloads.type):
            if row not in taken and kind in KIND_OF:
                rows[
                    KIND_OF[kind], _size(trace.workloads.input_shapes[row]), _size(trace.workloads.output_shapes[row])
                ].append(row)
        sides.append(rows)
    for key, their_rows in sides[0].items():
        if len(their_rows) == len(sides[1][key]):
            yield from zip(their_rows, sides[1][key], strict=True)


def pairs_by_neighbour(theirs: Trace, ours: Trace, paired: Collection[Pair]) -> Iterator[Pair]:
    """Pair a node by way of its neighbour. This handles a Gemm's reshapes, activations, and attention scores."""
    partners, taken = dict(paired), {partner for _, partner in paired}
    for row, (name, kind) in enumerate(zip(theirs.workloads.workload, theirs.workloads.type, strict=True)):
        gives_scores = kind == "FusedMatMul" and theirs.workloads.type.get(row + 1) == "Softmax"
        neighbour = row + 1 if name.startswith("gemm_input_reshape") or gives_scores else row - 1
        if row in partners or neighbour not in partners:
            continue
        partner = partners[neighbour]
        if kind in ACTIVATIONS:
            following = partner + 1
            if following not in taken and ours.workloads.type.get(following) == "Activation":
                partner = following
            elif not ours.workloads.fused[partner]:
                continue
            if _size(theirs.workloads.output_shapes[row]) != _size(ours.workloads.output_shapes[partner]):
                continue
        elif gives_scores:
            if ours.workloads.type[partner] != "Attention":
                continue
        elif not name.startswith(("gemm_input_reshape", "gemm_output_reshape")):
            continue
        partners[row] = partner
        yield row, partner


def _size(shapes: Sequence[Sequence[int]] | None) -> int | None:
    """Return the number of elements in the first tensor, which is the same in every layout."""
    return math.prod(shapes[0]) if shapes and is_fixed(tuple(shapes[0])) else None
