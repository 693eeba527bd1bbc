"""This module writes If and Loop. In ONNX, a child graph reads outer tensors by their names."""

from armnb import layers
from armnb.graph import Tensor
from armnb.writers.composer import unnamed
from armnb.writers.graph import Graph
from armnb.writers.onnx.writer import OnnxWriter, writes
from armnb.writers.rules import Results, Step


@writes(layers.If)
def branch(out: OnnxWriter, step: Step) -> Results:
    condition, *values = step.inputs
    graphs: dict[str, Graph] = {}
    for name in step.layer.children:
        writer, net = out.child(step, name, values)
        for inner, outer in zip(net.inputs, (x for x in values if x.value is None), strict=True):
            writer.bind(inner, out.in_file(outer))
        graphs[name] = writer.graph(net, {})
        graphs[name].prune()
    return out.operator("If", [condition], step.outputs, **graphs)


@writes(layers.Loop)
def loop(out: OnnxWriter, step: Step) -> Results:
    own = 2 + step.layer.carried
    (trip_count, condition, *carried), captured = step.inputs[:own], step.inputs[own:]
    writer, net = out.child(step, "body", [*[None] * own, *captured])
    for inner, outer in zip(net.inputs[own:], (x for x in captured if x.value is None), strict=True):
        writer.bind(inner, out.in_file(outer))
    # ONNX's counter and condition are scalars, and the counter is int64.
    scalars: list[Tensor] = [
        unnamed(x.reshaped(()), dtype) for x, dtype in zip(net.inputs, ("int64", "bool"), strict=False)
    ]
    for inner, scalar in zip(net.inputs, scalars, strict=False):
        value = writer.cast(scalar, inner.dtype)
        writer.bind(inner, writer.reshape(value, *[1] * inner.rank) if inner.rank else value)
    body = writer.graph(
        net, {x.name: given for x, given in zip(net.inputs, [*scalars, *net.inputs[2:own]], strict=False)}
    )
    name, goes_on = next(iter(body.declared.items()))
    if goes_on.rank:
        as_declared = writer.bind(unnamed(goes_on), body.outputs[name])
        body.outputs[name] = body.declared[name] = writer.in_file(writer.scalar(as_declared))
    body.prune()
    operands = [out.scalar(out.cast(trip_count, "int64")), out.scalar(condition), *carried]
    return out.operator("Loop", operands, step.outputs, body=body)
