"""Resource variables: state that operators read and write through a handle."""

from armnb.errors import FileError, UnsupportedError
from armnb.formats.tflite.builder import Builder
from armnb.formats.tflite.site import CONVERTERS, Site, converts
from armnb.graph import Network
from armnb.layers import Reinterpret
from armnb.optimizer import optimize


@converts("VAR_HANDLE")
def handle(site: Site) -> None:
    options = site.options("VarHandleOptions")
    site.builder.handles[site.operator.outputs[0]] = repr((options.Container() or b"", options.SharedName() or b""))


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
    site.builder.assigned[_key(site)] = site.operand(1, "value")


@converts("CALL_ONCE")
def initialize(site: Site) -> None:
    """Another subgraph gives the variables their first values. It has no inputs, so it is computed now."""
    start = Builder(site.builder.file.subgraph(site.options("CallOnceOptions").InitSubgraphIndex()), Network())
    for operator in start.file.operators:
        if operator.code not in CONVERTERS or operator.code == site.code:
            raise UnsupportedError(f"the subgraph that it calls has {operator.code}, which armnb lacks there")
        CONVERTERS[operator.code](Site(start, operator))
    for key, tensor in start.assigned.items():
        start.net.output(tensor, str(key))
    results = {node.output.name: node.inputs[0] for node in optimize(start.net).after.nodes if node.inputs}
    for key in start.assigned:
        first = results[str(key)]
        site.builder.variable(key, first.reshaped(first.shape), first.value)
