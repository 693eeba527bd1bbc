"""This module computes the roofs of a profile's roofline."""

from armnb.profiling.profile import Profile
from armnb.profiling.statistics import is_quantized


def roofs(profile: Profile) -> tuple[dict[str, float], dict[str, float]]:
    """Return the flat roofs in Gop/s and the sloping roofs in GB/s, by name. Each is one core's, times the threads."""
    machine, threads = profile.machine, profile.thread_count or 1
    if machine is None:
        return {}, {}
    flat = {"float32": machine.float_gops}
    if is_quantized(profile.workloads).any():
        flat["8-bit"] = machine.gops("int8")
    if (profile.workloads["dtype"] == "int4").any():
        flat["4-bit"] = machine.gops("int4")
    sizes = [0, *(4 * size for size in machine.caches.values())]  # each size is too large for the previous cache level
    sloping = {name: float(machine.gb_per_s(size)) for name, size in zip(machine.caches, sizes[:3], strict=False)}
    sloping = (sloping or {"cache": machine.reading[0][1]}) | {"memory": machine.reading[-1][1]}
    return {name: rate * threads for name, rate in flat.items()}, {name: r * threads for name, r in sloping.items()}
