"""This module finds out how much of the machine this process may use."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def control_groups(controller: str, root: Path) -> Iterator[tuple[int, Path]]:
    """Yield the version (1 or 2) and the folder of each control group that this process is in, and of their parents."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            version, mount = (1, controller) if controllers else (2, "")
            for level in (group := Path(path.lstrip("/"))), *group.parents:
                yield version, root / "sys/fs/cgroup" / mount / level


@cache
def usable_memory(root: Path = Path("/")) -> int:
    """Return the usable memory in bytes: the smallest of the machine's memory, a container's limit and `ulimit -v`."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for version, folder in control_groups("memory", root):
        with suppress(OSError, ValueError):  # the file is missing, or says "max"
            sizes.append(int((folder / ("memory.limit_in_bytes" if version == 1 else "memory.max")).read_text()))
    return min(size for size in sizes if size > 0)
