"""This module has a small, trained classifier of handwritten digits. scripts/train_digits.py makes its data file.

The images are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, 1998), licensed under CC BY 4.0.
"""

from pathlib import Path
from typing import Any

import numpy as np

from armnb.errors import Error
from armnb.graph import Array, Layer, Network, Quantization, Tensor, dtypes
from armnb.layers import Activation, Convolution2d, Dequantize, FullyConnected, Pooling2d, Quantize, Softmax
from armnb.layers.weighted import sum_scales


def _data() -> dict[str, Array]:
    with np.load(Path(__file__).with_name("digits.npz")) as archive:
        return dict(archive)


def digit_images() -> tuple[Array, Array]:
    """Return 360 images that the classifier was not trained on, and their digits.

    The images are float32 [360, 8, 8, 1], with values from 0 to 1.
    """
    data = _data()
    return data["images"][..., None].astype(np.float32) / 16, data["labels"].astype(np.int64)


def digits(dtype: Any = "float32") -> Network:
    """Return the classifier, computing in "float32" or "int8".

    Both versions take images [batch, 8, 8, 1] and give probabilities.
    """
    dtype = dtypes.as_dtype(dtype).name
    if dtype not in ("float32", "int8"):
        raise Error(f"the digit classifier comes in float32 and int8, not {dtype}")
    data, net = _data(), Network(f"digits_{dtype}")

    def weighted(layer: Layer, x: Tensor, name: str) -> Tensor:
        weights, bias = data[f"{name}_weights"], data[f"{name}_bias"]
        if not x.quantization:
            return net.add(
                layer, x, net.constant(weights, f"{name}_weights"), net.constant(bias, f"{name}_bias"), name=name
            )
        scales = np.abs(weights).reshape(len(weights), -1).max(axis=1) / 127
        w = net.constant(weights, f"{name}_weights", "int8", Quantization(scales, axis=0))
        b = net.constant(bias, f"{name}_bias", "int32", Quantization(sum_scales(x, w), axis=0))
        return net.add(layer, x, w, b, name=name, quantization=_spanning(*data[f"{name}_range"]))

    x = net.input("image", ("batch", 8, 8, 1))
    if dtype == "int8":
        x = net.add(Quantize("int8"), x, name="quantize", quantization=_spanning(0, 1))
    for number in (1, 2):
        x = weighted(Convolution2d(padding="same"), x, f"conv{number}")
        x = net.add(Activation("ReLu"), x, name=f"relu{number}")
    x = net.add(Pooling2d("Max", 2), x, name="pool")
    x = weighted(FullyConnected(transpose_weights=True), x, "dense")
    x = net.add(Softmax(), x, name="softmax")
    if dtype == "int8":
        x = net.add(Dequantize(), x, name="dequantize")
    net.output(x, "probabilities")
    return net


def _spanning(low: float, high: float) -> Quantization:
    """Return the int8 quantization whose 256 values cover [low, high]."""
    scale = (high - low) / 255
    return Quantization(scale, round(-128 - low / scale))
