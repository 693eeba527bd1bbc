"""This module has the layer tests of casts and quantization."""

import math

from armnb import layers
from armnb.graph import Quantization
from armnb.layertests.cases.define import ANY, FLOATS, QUANTIZED, REAL, define, each, plain, quarters

VALUES, SAME = quarters(3, 13), each(lambda x: x)
PLAIN = [dtype for dtype in ANY if dtype not in QUANTIZED]

define("CastToFloat32", layers.Cast("float32"), [VALUES], SAME, PLAIN)
define("CastToFloat16", layers.Cast("float16"), [VALUES], SAME, PLAIN)
define("CastToBool", layers.Cast("bool"), [VALUES], each(bool), PLAIN)
for target in "int8", "int32", "int64":
    define(f"CastTo{target.title()}From", layers.Cast(target), [VALUES], each(math.trunc), PLAIN)
for source in QUANTIZED:
    define("CastToFloat32", layers.Cast("float32"), [plain([0, 1, 100], source)], SAME, [source])
define(
    "CastSaturates",
    layers.Cast("int32"),
    [[2.0**40, -math.inf, math.nan]],
    lambda x: [2**31 - 1, -(2**31), 0],
    ["float32"],
)

define("ConvertFp16ToFp32", layers.ConvertFp16ToFp32(), [[2.0**-24, -65504, 0.5, math.inf]], SAME, ["float16"])
define(
    "ConvertFp32ToFp16",  # halves go to the even neighbour, also among the subnormals and at the top
    layers.ConvertFp32ToFp16(),
    [[2049, 2051, 2.0**-25, 3 * 2.0**-25, 65519, 65520, -0.25]],
    lambda x: [2048, 2052, 0, 2.0**-23, 65504, math.inf, -0.25],
    ["float32"],
    tolerance=0,
)

for target in QUANTIZED:
    define(f"QuantizeTo{target.title()}From", layers.Quantize(target), [VALUES], SAME, REAL)
define("Dequantize", layers.Dequantize(), [VALUES], SAME, [*FLOATS, *QUANTIZED], tolerance=0)
for source in QUANTIZED:
    layer = layers.Reinterpret(Quantization(0.5, 3))
    define("Reinterpret", layer, [plain([0, 3, 100], source)], each(lambda x: (x - 3) / 2), [source], tolerance=0)
