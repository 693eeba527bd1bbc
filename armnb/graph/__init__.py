"""This package describes networks, tensors, data types and quantization. It holds data and runs nothing."""

from armnb.graph.layer import Assign, Constant, Input, Layer, Output, Variable
from armnb.graph.network import Network
from armnb.graph.node import Layout, Node, Origin
from armnb.graph.quantization import Quantization
from armnb.graph.tensor import Array, Tensor, TensorInfo

__all__ = [
    "Array",
    "Assign",
    "Constant",
    "Input",
    "Layer",
    "Layout",
    "Network",
    "Node",
    "Origin",
    "Output",
    "Quantization",
    "Tensor",
    "TensorInfo",
    "Variable",
]
