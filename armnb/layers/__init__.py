"""This package defines the layers, named as in Arm NN. Each layer is a frozen dataclass of its parameters."""

from armnb.graph import Assign, Constant, Input, Layer, Output, Variable
from armnb.layers.assembling import Col2Im, ConcatSequence, UpdateSlice
from armnb.layers.assertion import Assert
from armnb.layers.attention import Attention, CacheUpdate, RotaryEmbedding
from armnb.layers.bits import Bitcast, Bitwise
from armnb.layers.control import If, Loop
from armnb.layers.conversion import Cast, ConvertFp16ToFp32, ConvertFp32ToFp16, Dequantize, Quantize, Reinterpret
from armnb.layers.convolution import (
    Convolution1d,
    Convolution2d,
    Convolution3d,
    DepthwiseConvolution2d,
    TransposeConvolution2d,
)
from armnb.layers.detection import DetectionPostProcess
from armnb.layers.elementwise import (
    Activation,
    Comparison,
    ElementwiseBinary,
    ElementwiseUnary,
    Floor,
    LogicalBinary,
    Prelu,
    Select,
)
from armnb.layers.indexing import Gather, GatherElements, GatherNd, ScatterElements, ScatterNd
from armnb.layers.interpolation import GridSample, Interpolate
from armnb.layers.movement import BroadcastTo, Concat, Pad, Splitter, Stack, Tile
from armnb.layers.noise import Random
from armnb.layers.normalization import (
    BatchNormalization,
    InstanceNormalization,
    L2Normalization,
    LayerNormalization,
    Normalization,
)
from armnb.layers.placeholders import Deferred, StandIn
from armnb.layers.pooling import Pooling1d, Pooling2d, Pooling3d
from armnb.layers.products import BatchMatMul, Einsum
from armnb.layers.quantized_weights import QuantizedConvolution2d, QuantizedFullyConnected, QuantizedGather
from armnb.layers.recurrent import Gru, Lstm, QLstm, QuantizedLstm, Rnn, UnidirectionalSequenceLstm
from armnb.layers.reduction import ArgMinMax, CumProd, CumSum, LogSoftmax, Mean, Reduce, Softmax, TopK
from armnb.layers.reshaping import ExpandDims, Flatten, Reshape, Squeeze
from armnb.layers.resize import Resize
from armnb.layers.sampling import DeformableConvolution2d, RoiAlign
from armnb.layers.selection import NonMaxSuppression, NonZero, Unique
from armnb.layers.shuffling import (
    BatchToSpaceNd,
    ChannelShuffle,
    DepthToSpace,
    Permute,
    SpaceToBatchNd,
    SpaceToDepth,
    Transpose,
)
from armnb.layers.slicing import ReverseV2, Slice, StridedSlice
from armnb.layers.sources import Fill, Range, Rank, Shape
from armnb.layers.spectral import ComplexPart, Fourier
from armnb.layers.weighted import FullyConnected

__all__ = [
    "Activation",
    "ArgMinMax",
    "Assert",
    "Assign",
    "Attention",
    "BatchMatMul",
    "BatchNormalization",
    "BatchToSpaceNd",
    "Bitcast",
    "Bitwise",
    "BroadcastTo",
    "CacheUpdate",
    "Cast",
    "ChannelShuffle",
    "Col2Im",
    "Comparison",
    "ComplexPart",
    "Concat",
    "ConcatSequence",
    "Constant",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "Convolution1d",
    "Convolution2d",
    "Convolution3d",
    "CumProd",
    "CumSum",
    "Deferred",
    "DeformableConvolution2d",
    "DepthToSpace",
    "DepthwiseConvolution2d",
    "Dequantize",
    "DetectionPostProcess",
    "Einsum",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "ExpandDims",
    "Fill",
    "Flatten",
    "Floor",
    "Fourier",
    "FullyConnected",
    "Gather",
    "GatherElements",
    "GatherNd",
    "GridSample",
    "Gru",
    "If",
    "Input",
    "InstanceNormalization",
    "Interpolate",
    "L2Normalization",
    "Layer",
    "LayerNormalization",
    "LogSoftmax",
    "LogicalBinary",
    "Loop",
    "Lstm",
    "Mean",
    "NonMaxSuppression",
    "NonZero",
    "Normalization",
    "Output",
    "Pad",
    "Permute",
    "Pooling1d",
    "Pooling2d",
    "Pooling3d",
    "Prelu",
    "QLstm",
    "Quantize",
    "QuantizedConvolution2d",
    "QuantizedFullyConnected",
    "QuantizedGather",
    "QuantizedLstm",
    "Random",
    "Range",
    "Rank",
    "Reduce",
    "Reinterpret",
    "Reshape",
    "Resize",
    "ReverseV2",
    "Rnn",
    "RoiAlign",
    "RotaryEmbedding",
    "ScatterElements",
    "ScatterNd",
    "Select",
    "Shape",
    "Slice",
    "Softmax",
    "SpaceToBatchNd",
    "SpaceToDepth",
    "Splitter",
    "Squeeze",
    "Stack",
    "StandIn",
    "StridedSlice",
    "Tile",
    "TopK",
    "Transpose",
    "TransposeConvolution2d",
    "UnidirectionalSequenceLstm",
    "Unique",
    "UpdateSlice",
    "Variable",
]
