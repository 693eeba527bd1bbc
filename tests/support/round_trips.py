"""Saves a layer test as ONNX or TFLite, and runs the file in that format's runtime and in armnb."""

import re
import warnings

import onnx

import armnb
from armnb.layertests.runner import is_wrong

ENGINES = {"onnx": "onnxruntime", "tflite": "litert"}
REFUSED = {
    "onnx": "ConcatSequence|BitcastTo|Random|NonMaxSuppressionSoft|Fourier|ComplexPart|Col2ImInt(32|64)",
    "tflite": "ConcatSequence|Col2Im|Bitwise(And|Or|XorInt64)|Random|Scatter(Nd|Elements)(Mul|Max|Min)"
    "|RoiAlign|DeformableConvolution|Unique|Fourier(Complex|Inverse|RealCut|RealInverse)",
}
"""The cases that a format may refuse."""
UNDEFINED = {"onnx": "CastSaturates|DivLowest", "tflite": "CastSaturates|DivLowest|DetectionPostProcess"}
"""The cases whose results the peer leaves partly undefined. LiteRT does not clear a detector's unused places."""


def saved(net, folder, suffix):
    """The network as it comes back from such a file, which ONNX's checker has passed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        net.save(path := folder / f"model.{suffix}")
    if suffix == "onnx":
        onnx.checker.check_model(path, full_check=True)
    return armnb.load(path)


def round_trip(name, folder, suffix):
    """Either "passed" or "refused", or else what went wrong."""
    case = armnb.layertests.case(name)
    try:
        back = saved(case.network, folder, suffix)
    except armnb.UnsupportedError as error:
        return "refused" if re.match(REFUSED[suffix], name) else str(error)
    models = [] if re.match("CastSaturates|DivLowest", name) else [armnb.compile(back, "CpuRef", 1, optimize=False)]
    has_bfloat16 = any(tensor.dtype.name == "bfloat16" for tensor in (*back.inputs, *back.outputs))
    if not has_bfloat16 and not re.match(UNDEFINED[suffix], name):  # neither peer takes such an array from Python
        models.append(armnb.compile(back, threads=1, engine=ENGINES[suffix]))
    for model in models:
        results = model.run(case.inputs)
        for tensor in case.network.outputs:
            actual, expected = results[tensor.name], case.expected[tensor.name]
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype) or is_wrong(case, tensor, actual).any():
                return f"{model}: {tensor.name} is {actual}, not {expected}"
    return "passed"
