"""This package has the backends: CpuAcc, which runs C kernels, and CpuRef, which runs numpy."""

from typing import Any

from armnb.backends.base import Backend, Workload
from armnb.backends.native import CpuAcc
from armnb.backends.reference import CpuRef
from armnb.errors import Error
from armnb.layers import checks

__all__ = [
    "Backend",
    "BackendSpec",
    "CpuAcc",
    "CpuRef",
    "Workload",
    "as_backends",
    "register",
    "registered",
    "unregister",
]

BackendSpec = str | Backend | type[Backend]

_BUILT_IN: dict[str, type[Backend]] = {"CpuAcc": CpuAcc, "CpuRef": CpuRef}
_registered: dict[str, Backend] = {}


def register(backend: Backend) -> None:
    """Register a backend of your own, so that its name can be used. It replaces any earlier backend of that name."""
    if not isinstance(backend, Backend) or backend.name.lower() in map(str.lower, _BUILT_IN):
        raise Error(f"register takes a Backend with a name of its own, not {getattr(backend, 'name', backend)!r}")
    _registered[backend.name] = backend


def unregister(name: str) -> None:
    """Remove the backend that was registered under this name, if there is one."""
    _registered.pop(name, None)


def registered(name: str) -> Backend | None:
    """Return the backend that was registered under this name."""
    return _registered.get(name)


def as_backends(specs: Any) -> list[Backend]:
    """Return the backends for one name, instance or class, or for a list of them."""
    if not (backends := [_as_backend(spec) for spec in checks.items(specs)]):
        raise Error("backends is empty; use for example ['CpuAcc', 'CpuRef']")
    return backends


def _as_backend(spec: Any) -> Backend:
    if isinstance(spec, Backend):
        return spec
    if isinstance(spec, type) and issubclass(spec, Backend):
        return spec()
    if isinstance(spec, str) and spec in _registered:
        return _registered[spec]
    for name, kind in _BUILT_IN.items():
        if isinstance(spec, str) and spec.lower() == name.lower():
            return kind()
    raise Error(
        f"there is no backend {spec!r}; choose from {', '.join([*_BUILT_IN, *_registered])}, or pass an armnb.Backend"
    )
