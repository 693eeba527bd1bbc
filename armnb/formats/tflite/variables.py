"""This module converts TFLite's resource variables: state that operators read and write through a handle."""

import warnings
from typing import Any

from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.builder import Builder, Target
from armnb.formats.tflite.context import CONVERTERS, OperatorContext, converts
from armnb.graph import shapes
from armnb.layers import Reinterpret
from armnb.optimizer import optimize


@converts("VAR_HANDLE")
def handle(op: OperatorContext) -> None:
    op.builder.require_main_graph()
    options = op.options("VarHandleOptions")
    op.builder.handles[op.operator.outputs[0]] = _resource_name(options)


def _resource_name(options: Any) -> str:
    parts = (part.decode(errors="replace") for part in (options.Container(), options.SharedName()) if part)
    return "/".join(parts)


def warn_if_shared(builder: Builder) -> None:
    """Warn if another signature of the file uses the same variable, because each compiled model has its own state."""
    own = set(builder.handles.values())
    for signature, file in builder.file.other_signatures().items() if own else ():
        handles = (operator for operator in file.operators if operator.code == "VAR_HANDLE")
        if shared := own & {_resource_name(operator.options("VarHandleOptions")) for operator in handles}:
            warnings.warn(
                f"the signature {signature!r} uses the variable {min(shared)!r} too, but each compiled model has a "
                "state of its own; to share it as LiteRT does, use armnb.compile(net, state_of=other_model)",
                stacklevel=6,
            )
            return


def _key(op: OperatorContext) -> str:
    if op.index(0) not in op.builder.handles:
        raise FileError("its first operand is not a VAR_HANDLE")
    return op.builder.handles[op.index(0)]


@converts("READ_VARIABLE")
def read(op: OperatorContext) -> None:
    builder, key = op.builder, _key(op)
    info = op.declared.reshaped(builder.file.saved_shape(op.operator.outputs[0]))
    value = builder.assigned.get(key) or builder.variable(key, info)
    op.add_result(Reinterpret(op.declared.quantization), value)


@converts("ASSIGN_VARIABLE")
def assign(op: OperatorContext) -> None:
    builder, key, value = op.builder, _key(op), op.operand(1, "value")
    if builder.file.other_signatures() and shapes.is_fixed(value.shape):  # another signature may be the only reader
        builder.variable(key, value.reshaped(value.shape))
    builder.assigned[key] = value


@converts("CALL_ONCE")
def initialize(op: OperatorContext) -> None:
    """Convert CALL_ONCE.

    The called subgraph gives the variables their initial values. It has no inputs, so it is computed while loading.
    """
    start = Builder(op.builder.file.subgraph(op.options("CallOnceOptions").InitSubgraphIndex()), Target("start"))
    for operator in start.file.operators:
        if operator.code not in CONVERTERS or operator.code == op.code:
            raise UnsupportedError(f"the subgraph that it calls has {operator.code}, which armnb lacks there")
        CONVERTERS[operator.code](OperatorContext(start, operator))
    for key, tensor in start.assigned.items():
        start.net.output(tensor, f"initial {key}")
    results = {node.output.name: node.inputs[0] for node in optimize(start.net).after.nodes if node.inputs}
    for key in start.assigned:
        first = results[f"initial {key}"]
        op.builder.variable(key, first.reshaped(first.shape), first.value)
