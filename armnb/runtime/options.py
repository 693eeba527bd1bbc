"""This module holds the options that the user chose when compiling."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from armnb._native import lib
from armnb.backends import Backend, as_backends
from armnb.backends.native.cpu import allowed_cores, core_count
from armnb.errors import Error
from armnb.optimizer import pipeline


@dataclass(frozen=True)
class Options:
    """Options are the checked arguments of `armnb.compile`. They apply to every program of a model."""

    backends: tuple[Backend, ...]
    threads: int
    optimize: bool = True
    skip: frozenset[str] = frozenset()
    cores: tuple[int, ...] = ()
    kernels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def checked(cls, backends: Any, threads: Any, optimize: bool, skip: Any, cores: Any, kernels: Any) -> "Options":
        """Return the options for a user's arguments, or raise an error that says which argument is wrong."""
        pinned = () if cores is None else _checked_cores(cores, threads)
        if threads is not None and threads not in range(1, lib.ARMNB_MAX_THREADS + 1):
            raise Error(f"threads is a whole number from 1 to {lib.ARMNB_MAX_THREADS}, not {threads!r}")
        kernels = {} if kernels is None else kernels
        if not isinstance(kernels, Mapping) or not all(isinstance(text, str) for text in (*kernels, *kernels.values())):
            raise Error(
                f"kernels maps patterns of layer names to kernels, as in {{'conv*': 'direct'}}, not {kernels!r}"
            )
        count = int(threads or min(len(pinned) or core_count(), lib.ARMNB_MAX_THREADS))
        return cls(tuple(as_backends(backends)), count, optimize, pipeline.pass_names(skip), pinned, dict(kernels))

    def runs_pass(self, name: str) -> bool:
        """Return whether the pass of this name is turned on."""
        return self.optimize and name not in self.skip


def _checked_cores(cores: Iterable[int], threads: int | None) -> tuple[int, ...]:
    chosen, allowed = tuple(cores) if isinstance(cores, Iterable) else (cores,), sorted(allowed_cores())
    if not hasattr(os, "sched_setaffinity"):
        raise Error("cores= needs Linux: other systems do not let a program choose its cores")
    if not chosen or any(core not in allowed for core in chosen) or len(set(chosen)) < len(chosen):
        raise Error(f"cores is a list of different cores out of {allowed}, not {cores!r}")
    if threads is not None and threads not in range(1, len(chosen) + 1):
        raise Error(f"threads={threads!r} does not fit {len(chosen)} cores; each thread has one to itself")
    return tuple(map(int, chosen))
