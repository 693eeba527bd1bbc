"""Refuses at once what can never fit. The system would grant it, and then end the process when it is used."""

import os

from armnb.errors import Error
from armnb.graph.node import Node

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(size: int, user: object) -> None:
    if size > MEMORY:
        raise Error(
            f"{user} needs {size / 2**30:,.0f} GiB, but this machine has {MEMORY / 2**30:.0f}; "
            "check the layers' parameters and the input's shape"
        )


def require_room(node: Node) -> None:
    require_memory(sum(tensor.nbytes for tensor in node.outputs), node)
