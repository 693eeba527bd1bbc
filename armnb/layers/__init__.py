"""The layers, with Arm NN's families and spellings. Each is a frozen dataclass of its parameters."""

from armnb.graph import Constant, Input, Layer, Output
from armnb.layers.conversion import Cast, Dequantize, Quantize
from armnb.layers.elementwise import Activation, Comparison, ElementwiseBinary, ElementwiseUnary, Prelu
from armnb.layers.indexing import Gather, GatherNd, StridedSlice
from armnb.layers.movement import Concat, ExpandDims, Pad, Reshape, Splitter, Squeeze, Transpose
from armnb.layers.pooling import Pooling2d
from armnb.layers.reduction import ArgMinMax, Mean, Reduce, Softmax
from armnb.layers.resize import Resize
from armnb.layers.weighted import Convolution2d, DepthwiseConvolution2d, FullyConnected

__all__ = [
    "Activation",
    "ArgMinMax",
    "Cast",
    "Comparison",
    "Concat",
    "Constant",
    "Convolution2d",
    "DepthwiseConvolution2d",
    "Dequantize",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "ExpandDims",
    "FullyConnected",
    "Gather",
    "GatherNd",
    "Input",
    "Layer",
    "Mean",
    "Output",
    "Pad",
    "Pooling2d",
    "Prelu",
    "Quantize",
    "Reduce",
    "Reshape",
    "Resize",
    "Softmax",
    "Splitter",
    "Squeeze",
    "StridedSlice",
    "Transpose",
]
