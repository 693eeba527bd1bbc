"""Networks, tensors, data types and quantization: plain data that computes nothing."""

from armnb.graph.layer import Constant, Input, Layer, Output
from armnb.graph.network import Network
from armnb.graph.node import Node, Origin
from armnb.graph.quantization import Quantization
from armnb.graph.tensor import Array, Tensor, TensorInfo

__all__ = [
    "Array",
    "Constant",
    "Input",
    "Layer",
    "Network",
    "Node",
    "Origin",
    "Output",
    "Quantization",
    "Tensor",
    "TensorInfo",
]
