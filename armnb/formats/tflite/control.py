"""This module converts TFLite's IF, WHILE and composite operators, which call other subgraphs of the file."""

from collections.abc import Callable, Sequence

import numpy as np

from armnb import layers
from armnb.errors import FileError, GraphError, UnsupportedError, blaming
from armnb.formats.composed import ENDLESS
from armnb.formats.tflite.builder import Builder, Target
from armnb.formats.tflite.context import OperatorContext, convert, converts
from armnb.formats.tflite.schema import File
from armnb.graph import Array, Network, Tensor, TensorInfo

Argument = Tensor | Array
"""An argument of a subgraph. A constant is passed as an array, so that it is still a constant inside the subgraph."""

DEEPEST_CALL = 16


def _arguments(op: OperatorContext, first: int = 0) -> list[Argument]:
    if not op.builder.handles.keys().isdisjoint(op.operator.inputs):
        raise UnsupportedError("it passes a variable to a subgraph, and armnb keeps state only in the main graph")
    positions = range(first, len(op.operator.inputs))
    return [op.operand(position) if (value := op.stored(position)[1]) is None else value for position in positions]


def _call(op: OperatorContext, file: File, target: Target, arguments: Sequence[Argument], prefix: str) -> list[Tensor]:
    """Add a subgraph's layers to `target`, with `prefix` before their names, and return its outputs."""
    if op.builder.depth >= DEEPEST_CALL:
        raise FileError(f"its subgraphs are nested more than {DEEPEST_CALL} deep, or call each other forever")
    if len(arguments) != len(file.inputs):
        raise FileError(f"its subgraph takes {len(file.inputs)} inputs, but is given {len(arguments)}")
    builder = Builder(file, target, prefix, op.builder.depth + 1)
    for index, argument in zip(file.inputs, arguments, strict=True):
        if isinstance(argument, Tensor):
            builder.tensors[index] = argument
        else:
            builder.decoded[index] = argument
    for operator in file.operators:
        with blaming(f"operator {operator.index} ({operator.code}) of subgraph {file.number}"):
            convert(OperatorContext(builder, operator))
    return [builder.tensor(index, f"{prefix}constant_{index}") for index in file.outputs]


def _require_outputs(op: OperatorContext, count: int) -> None:
    if count != len(op.operator.outputs):
        raise FileError(f"it has {len(op.operator.outputs)} outputs, but its subgraph gives {count}")


def _add_inline(op: OperatorContext, file: File, arguments: Sequence[Argument]) -> None:
    results = _call(op, file, op.builder.target, arguments, f"{op.name}/")
    _require_outputs(op, len(results))
    for position, result in enumerate(results):
        op.set_output(position, result)


@converts("STABLEHLO_COMPOSITE")
def composite(op: OperatorContext) -> None:
    """Convert a composite operator.

    A composite has a name for runtimes that know it, and a subgraph that defines it for all other runtimes.
    """
    number = op.options("StableHLOCompositeOptions").DecompositionSubgraphIndex()
    _add_inline(op, op.builder.file.subgraph(number), _arguments(op))


@converts("IF")
def branch(op: OperatorContext) -> None:
    options, arguments = op.options("IfOptions"), _arguments(op, first=1)
    numbers = {"then_branch": options.ThenSubgraphIndex(), "else_branch": options.ElseSubgraphIndex()}
    files = {name: op.builder.file.subgraph(number) for name, number in numbers.items()}
    if (condition := op.stored(0)[1]) is not None:
        _add_inline(op, files["then_branch" if condition.item() else "else_branch"], arguments)
        return

    def child(name: str) -> Network:
        target = Target(name)
        inputs = [target.add_input(x.name, x) if isinstance(x, Tensor) else x for x in arguments]
        return target.with_outputs(_call(op, files[name], target, inputs, ""))

    first, second = map(child, files)
    _require_outputs(op, len(first.outputs))
    if any(a.rank != b.rank for a, b in zip(first.outputs, second.outputs, strict=False)):
        raise UnsupportedError("its branches give different ranks, and armnb needs one rank for each tensor")
    operands = [op.operand(0), *(x for x in arguments if isinstance(x, Tensor))]
    op.builder.attach(layers.If(first, second), operands, op.name, op.operator.outputs, op.operator.index)


@converts("WHILE")
def loop(op: OperatorContext) -> None:
    """Convert WHILE to a Loop.

    WHILE tests its condition before each iteration, but a Loop's body tests it at the end. So the test is also added
    once before the Loop.
    """
    options, builder, arguments = op.options("WhileOptions"), op.builder, _arguments(op)
    test, body = (builder.file.subgraph(n) for n in (options.CondSubgraphIndex(), options.BodySubgraphIndex()))
    _require_outputs(op, len(body.outputs))
    if len(test.outputs) != 1 or not len(arguments) == len(body.inputs) == len(body.outputs):
        raise FileError("its condition must give one value, and its body must take and give all of its operands")
    # The file also passes weights through every iteration. They are the values that the body returns unchanged.
    carried = [i for i, (before, after) in enumerate(zip(body.inputs, body.outputs, strict=True)) if before != after]
    captured = {i: x for i, x in enumerate(arguments) if i not in carried and isinstance(x, Tensor)}
    initial = [op.operand(i, "initial") for i in carried]

    def child(infos: Sequence[TensorInfo]) -> Network:
        target = Target("body")
        target.add_input("iteration", TensorInfo((), np.dtype("int64")))
        target.add_input("condition", TensorInfo((), np.dtype(bool)))
        values = list(arguments)
        for i, info in [*zip(carried, infos, strict=True), *captured.items()]:
            values[i] = target.add_input(body.tensor_names[body.inputs[i]] or "input", info)
        results = _call(op, body, target, values, "")
        following = [results[i] if i in carried else value for i, value in enumerate(values)]
        return target.with_outputs([*_call(op, test, target, following, "test/"), *(results[i] for i in carried)])

    try:
        network = _stable_body(child, initial)
    except GraphError:  # a layer that the first iteration skips need not fit its sizes, so retry with free sizes
        network = _stable_body(child, [x.reshaped((None,) * x.rank) for x in initial])
    (condition,) = _call(op, test, builder.target, arguments, f"{op.name}/test/")
    operands = [op.number(ENDLESS, network.inputs[0], "trip_count"), condition, *initial, *captured.values()]
    outputs = op.operator.outputs
    layer, indices = layers.Loop(network, len(carried)), tuple(outputs[i] for i in carried)
    builder.attach(layer, operands, op.name, indices, op.operator.index)
    for i, argument in enumerate(arguments):
        if i in captured:
            op.set_output(i, captured[i])
        elif i not in carried and not isinstance(argument, Tensor):
            builder.decoded[outputs[i]] = argument


def _stable_body(build: Callable[[Sequence[TensorInfo]], Network], infos: Sequence[TensorInfo]) -> Network:
    """Build a loop's body.

    A carried value may change size between iterations. Each dimension that changes is made free, and the body is
    rebuilt until its outputs have the same shapes as its inputs.
    """
    while True:
        body = build(infos)
        wider = []
        for taken, given in zip(infos, body.outputs[1:], strict=True):
            if taken.rank != given.rank:
                raise UnsupportedError(f"a value goes from {taken} to {given}, and armnb needs one rank for it")
            wider.append(
                taken.reshaped(tuple(a if a == b else None for a, b in zip(taken.shape, given.shape, strict=True)))
            )
        if [info.shape for info in wider] == [info.shape for info in infos]:
            return body
        infos = wider
