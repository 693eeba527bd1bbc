"""This module finds which module of the source model, such as a PyTorch module, a layer came from."""

import re

from armnb.graph import Node

Module = tuple[str, ...]
"""The parts of a module's path. An index stays with its list, as in ("encoder", "layer.0", "attention")."""


def module_of(node: Node) -> Module:
    """Return a layer's module: as the file records it, or else from the layer's name or its output's name."""
    origin = node.origin
    if origin and origin.module:
        return tuple(re.split(r"\.(?!\d+(?:\.|$))", origin.module))
    return module_in_name(node.name) or module_in_name(origin.tensors[0] if origin and origin.tensors else "")


def module_in_name(name: str) -> Module:
    """Return the module in a name such as "/encoder/layer.0/Add".

    TensorFlow joins the names of fused layers with ";", and only the first name is used.
    """
    return tuple(part for part in name.partition(";")[0].split("/")[:-1] if part)
