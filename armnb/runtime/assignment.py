"""This module gives each layer to a backend, and has that backend build the workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from armnb.backends.base import Backend, Workload
from armnb.backends.store import WeightStore
from armnb.errors import Error, LimitError, UnsupportedError, blaming
from armnb.graph import Constant, Input, Node, Output, guards
from armnb.graph.substitution import symbols_of
from armnb.runtime.options import Options


@dataclass(frozen=True)
class Assigned:
    """This class holds the `backend` that takes a layer, and the `reason` why the earlier backends declined it."""

    backend: Backend
    reason: str


def assign(nodes: Sequence[Node], backends: Sequence[Backend]) -> dict[Node, Assigned]:
    """Return the first backend that takes each layer.

    A layer is left out if a backend cannot decide while the layer's sizes are symbolic.
    """
    assignment, refused = {}, []
    for node in nodes:
        reasons: list[str] = []
        try:
            with guards.attempt():
                for backend in backends:
                    if (reason := backend.declines(node)) is None:
                        assignment[node] = Assigned(backend, "; ".join(reasons))
                        break
                    reasons.append(f"{backend.name}: {reason}")
                else:
                    refused.append(f"\n  {node}: {'; '.join(reasons)}")
        except TypeError:
            if not symbols_of(node):
                raise
    if refused:
        has_reference = any(backend.name == "CpuRef" for backend in backends)
        advice = "" if has_reference else "; add 'CpuRef' to backends= for them to fall back to"
        raise UnsupportedError(f"no backend takes these layers{advice}:{''.join(refused)}")
    return assignment


def build(nodes: Sequence[Node], assigned: Assigned, options: Options, store: WeightStore) -> Workload:
    """Return the workload for a layer, or for several that their backend has agreed to fuse."""
    backend, first = assigned.backend, nodes[0]
    try:
        if (kernel := forced_kernel(first, options)) is None:
            workload = backend.workload(nodes, store)
        else:
            with blaming(f"{first} cannot take the kernel {kernel!r}"):
                workload = backend.forced_workload(nodes, store, kernel)
    except LimitError as error:
        raise LimitError(f"{first}: {str(error).removeprefix(f'{first}: ')}") from None
    return replace(workload, backend=backend.name, reason=assigned.reason)


def forced_kernel(node: Node, options: Options) -> str | None:
    """Return the kernel that the last matching pattern of `kernels=` asks for, or None."""
    return next((kernel for pattern, kernel in reversed([*options.kernels.items()]) if matches(node, pattern)), None)


def matches(node: Node, pattern: str) -> bool:
    """Return whether a pattern such as "conv*" matches the layer's name.

    The helper layers that an importer added never match.
    """
    if isinstance(node.layer, Input | Constant | Output) or (node.origin and node.origin.part_of):
        return False
    return node.name == pattern or fnmatchcase(node.name, pattern)


def require_matches(nodes: Sequence[Node], options: Options) -> None:
    """Raise an error if a pattern of `kernels=` matches no layer.

    A pattern such as "loop/body/add" is accepted, since it may name a layer of a child network.
    """
    for pattern in options.kernels:
        is_in_child = any(pattern.startswith(f"{node.name}/") for node in nodes)
        if not is_in_child and not any(matches(node, pattern) for node in nodes):
            raise Error(f"kernels= has the pattern {pattern!r}, which matches no layer; net.summary() lists them")
