"""The backends: CpuAcc, which runs C kernels, and CpuRef, which runs numpy."""

from armnb.backends.base import Backend, Workload
from armnb.backends.native import CpuAcc
from armnb.backends.reference import CpuRef
from armnb.errors import Error

__all__ = ["Backend", "CpuAcc", "CpuRef", "Workload", "as_backend"]

_BUILT_IN: dict[str, type[Backend]] = {"cpuacc": CpuAcc, "cpuref": CpuRef}


def as_backend(spec: str | Backend) -> Backend:
    if isinstance(spec, Backend):
        return spec
    if isinstance(spec, str) and spec.lower() in _BUILT_IN:
        return _BUILT_IN[spec.lower()]()
    raise Error(f"there is no backend {spec!r}; choose from {', '.join(kind.name for kind in _BUILT_IN.values())}")
