"""Resource variables: state that operators read and write through a handle."""

import warnings
from typing import Any

from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.builder import Builder
from armnb.formats.tflite.site import CONVERTERS, Site, converts
from armnb.graph import Network, shapes
from armnb.layers import Reinterpret
from armnb.optimizer import optimize


@converts("VAR_HANDLE")
def handle(site: Site) -> None:
    options = site.options("VarHandleOptions")
    site.builder.handles[site.operator.outputs[0]] = _resource_name(options)


def _resource_name(options: Any) -> str:
    parts = (part.decode(errors="replace") for part in (options.Container(), options.SharedName()) if part)
    return "/".join(parts)


def warn_if_shared(builder: Builder) -> None:
    """Warn where another signature of the file uses a variable of this one, since each model has its own state."""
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


def _key(site: Site) -> str:
    if site.index(0) not in site.builder.handles:
        raise FileError("its first operand is not a VAR_HANDLE")
    return site.builder.handles[site.index(0)]


@converts("READ_VARIABLE")
def read(site: Site) -> None:
    builder, key = site.builder, _key(site)
    info = site.declared.reshaped(builder.file.saved_shape(site.operator.outputs[0]))
    value = builder.assigned.get(key) or builder.variable(key, info)
    site.emit(Reinterpret(site.declared.quantization), value)


@converts("ASSIGN_VARIABLE")
def assign(site: Site) -> None:
    builder, key, value = site.builder, _key(site), site.operand(1, "value")
    if builder.file.other_signatures() and shapes.is_fixed(value.shape):  # another signature may be the only reader
        builder.variable(key, value.reshaped(value.shape))
    builder.assigned[key] = value


@converts("CALL_ONCE")
def initialize(site: Site) -> None:
    """Another subgraph gives the variables their first values. It has no inputs, so it is computed now."""
    start = Builder(site.builder.file.subgraph(site.options("CallOnceOptions").InitSubgraphIndex()), Network())
    for operator in start.file.operators:
        if operator.code not in CONVERTERS or operator.code == site.code:
            raise UnsupportedError(f"the subgraph that it calls has {operator.code}, which armnb lacks there")
        CONVERTERS[operator.code](Site(start, operator))
    for key, tensor in start.assigned.items():
        start.net.output(tensor, f"initial {key}")
    results = {node.output.name: node.inputs[0] for node in optimize(start.net).after.nodes if node.inputs}
    for key in start.assigned:
        first = results[f"initial {key}"]
        site.builder.variable(key, first.reshaped(first.shape), first.value)
