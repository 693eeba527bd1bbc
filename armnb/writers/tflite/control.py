"""This module writes If and Loop. In TFLite, a subgraph can read only its own inputs."""

from collections.abc import Sequence

import numpy as np

from armnb import layers
from armnb.formats.composed import FAR
from armnb.graph import Tensor, TensorInfo
from armnb.writers.composer import unnamed
from armnb.writers.graph import Graph
from armnb.writers.rules import Results, Step
from armnb.writers.tflite.writer import TfliteWriter, writes

COUNTER, FLAG = TensorInfo((), np.dtype("int32")), TensorInfo((), np.dtype(bool))


@writes(layers.If)
def branch(out: TfliteWriter, step: Step) -> Results:
    condition, *values = step.inputs
    options = {}
    for name, option in ("then_branch", "ThenSubgraphIndex"), ("else_branch", "ElseSubgraphIndex"):
        writer, net = out.child(step, name, values)
        options[option] = writer.graph(net, {x.name: x for x in net.inputs})
        options[option].prune()
    return out.operator("IF", [condition, *(x for x in values if x.value is None)], step.outputs, **options)


def _numbered(role: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"{role}_{number}": tensor for number, tensor in enumerate(tensors)}


@writes(layers.Loop)
def loop(out: TfliteWriter, step: Step) -> Results:
    """Write a Loop.

    WHILE passes every value through every iteration: the counter, the condition, the limit and all operands.

    Each scanned value adds two more: a vector to which each iteration appends its elements, and their shape.
    """
    own = 2 + step.layer.carried
    (trip_count, condition, *carried), captured = step.inputs[:own], step.inputs[own:]
    writer, net = out.child(step, "body", [*[None] * own, *captured])
    counter, flag, limit = unnamed(COUNTER), unnamed(FLAG), unnamed(COUNTER)
    for inner, scalar in zip(net.inputs, (counter, flag), strict=False):
        value = writer.cast(scalar, inner.dtype)
        writer.bind(inner, writer.reshape(value, *[1] * inner.rank) if inner.rank else value)
    goes_on, *results = writer.graph(net, {}).outputs.values()
    scanned = results[len(carried) :]

    first = [out.indices(0), out.scalar(condition), *carried]
    before = [counter, flag, *net.inputs[2:own]]
    after = [writer.binary("Add", counter, 1), writer.scalar(goes_on), *results[: len(carried)]]
    for value, declared in zip(scanned, net.outputs[1 + len(carried) :], strict=True):
        # LiteRT mishandles empty constants, so the vector starts with a spare element, and the shape with a spare axis.
        first.append(out.constant(np.zeros(1), value.dtype, value.quantization))
        first.append(out.indices([1, *(dim if isinstance(dim, int) else 0 for dim in declared.shape)]))
        before += [unnamed(value.reshaped((None,))), unnamed(first[-1])]
        after.append(writer.joined([before[-2], writer.reshape(value, -1)], 0))
        after.append(writer.add(layers.Shape(), writer.expanded(value, 0)))
    after = [writer.in_file(y) if y.value is None else writer.unchanged(y, unnamed(y)) for y in after]
    after = [
        writer.unchanged(y, unnamed(y)) if y in after[:place] or y in before else y for place, y in enumerate(after)
    ]

    same = [limit, *net.inputs[own:]]
    body = Graph(net.name, _numbered("input", [*before, *same]), _numbered("output", [*after, *same]), writer.operators)
    body.prune()
    bound = out.cast(out.scalar(out.clipped(trip_count, 0, FAR)), "int32")
    operands = [*first, bound, *(x for x in captured if x.value is None)]
    options = {"CondSubgraphIndex": _test(out, [*before, *same], len(before)), "BodySubgraphIndex": body}
    count, _, *last = out.operator("WHILE", operands, [unnamed(x) for x in (*before, *same)], **options)

    outputs = last[: len(carried)]
    for position in range(len(carried), len(before) - 2, 2):
        shape = out.joined([out.reshape(count, 1), out.sliced(last[position + 1], 0, 1, None)], 0)
        outputs.append(out.reshape(out.sliced(last[position], 0, 1, None), shape))
    return outputs


def _test(out: TfliteWriter, like: Sequence[Tensor], limit_position: int) -> Graph:
    """Return the subgraph that tests whether the loop continues."""
    writer, inputs = TfliteWriter(out.remarks), [unnamed(x) for x in like]
    writer.current = out.current
    is_early = writer.compare("Less", inputs[0], inputs[limit_position])
    goes_on = writer.add(layers.LogicalBinary("LogicalAnd"), is_early, inputs[1])
    return Graph("test", _numbered("input", inputs), {"goes_on": writer.in_file(goes_on)}, writer.operators)
