"""Which module of the source model a layer came from."""

import re

from armnb.graph import Node

Module = tuple[str, ...]
"""The parts of a path. A number belongs to the list that it indexes: ("encoder", "layer.0", "attention")."""


def module_of(node: Node) -> Module:
    """Return the module by what the file says, or else by the layer's name, or by that of its output."""
    origin = node.origin
    if origin and origin.module:
        return tuple(re.split(r"\.(?!\d+(?:\.|$))", origin.module))
    return module_in_name(node.name) or module_in_name(origin.tensors[0] if origin and origin.tensors else "")


def module_in_name(name: str) -> Module:
    """Return the folders of a name such as "/encoder/layer.0/Add". TensorFlow joins a fused layer's names with ";"."""
    return tuple(part for part in name.partition(";")[0].split("/")[:-1] if part)
