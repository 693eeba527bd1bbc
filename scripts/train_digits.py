"""Trains the classifier of `armnb.examples.digits`, and writes armnb/examples/digits.npz.

    pip install ".[train]" && python scripts/train_digits.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI
Machine Learning Repository, 1998, CC BY 4.0). Training is plain numpy, and does not use armnb.
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits

Array = NDArray[np.float32]
Arrays = dict[str, Array]

TARGET = Path(__file__).resolve().parents[1] / "armnb" / "examples" / "digits.npz"
SHAPES = {"conv1": (16, 3, 3, 1), "conv2": (32, 3, 3, 16), "dense": (10, 4 * 4 * 32)}
HELD_OUT, EPOCHS, BATCH = 360, 60, 32
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.03, 0.9, 5e-4


def windows(x: Array) -> Array:
    """Return what a 3x3 window covers at each pixel, with the axes [image, y, x, 3, 3, channel]."""
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return np.moveaxis(sliding_window_view(padded, (3, 3), axis=(1, 2)), 3, 5)


def convolve(x: Array, weights: Array) -> Array:
    return np.tensordot(windows(x), weights, axes=([3, 4, 5], [1, 2, 3]))


def forward(parameters: Arrays, images: Array) -> Arrays:
    conv1 = np.maximum(convolve(images, parameters["conv1_weights"]) + parameters["conv1_bias"], 0)
    conv2 = np.maximum(convolve(conv1, parameters["conv2_weights"]) + parameters["conv2_bias"], 0)
    pool = conv2.reshape(-1, 4, 2, 4, 2, 32).max(axis=(2, 4))
    dense = pool.reshape(len(images), -1) @ parameters["dense_weights"].T + parameters["dense_bias"]
    return {"conv1": conv1, "conv2": conv2, "pool": pool, "dense": dense}


def gradients(parameters: Arrays, images: Array, labels: Array) -> Arrays:
    """Return the gradients of the mean cross-entropy."""
    values = forward(parameters, images)
    powers = np.exp(values["dense"] - values["dense"].max(axis=1, keepdims=True))
    dense = (powers / powers.sum(axis=1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]) / len(images)

    def unpool(x: Array) -> Array:
        return x.repeat(2, axis=1).repeat(2, axis=2)

    pool = (dense @ parameters["dense_weights"]).reshape(values["pool"].shape)
    conv2 = unpool(pool) * ((values["conv2"] == unpool(values["pool"])) & (values["conv2"] > 0))
    conv1 = convolve(conv2, parameters["conv2_weights"][:, ::-1, ::-1].transpose(3, 1, 2, 0)) * (values["conv1"] > 0)

    result = {"dense_weights": dense.T @ values["pool"].reshape(len(images), -1), "dense_bias": dense.sum(axis=0)}
    for name, gradient, x in (("conv1", conv1, images), ("conv2", conv2, values["conv1"])):
        result[f"{name}_weights"] = np.tensordot(gradient, windows(x), axes=([0, 1, 2], [0, 1, 2]))
        result[f"{name}_bias"] = gradient.sum(axis=(0, 1, 2))
    return result


def train(images: Array, labels: Array, rng: np.random.Generator) -> Arrays:
    parameters = {}
    for name, shape in SHAPES.items():
        parameters[f"{name}_weights"] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        parameters[f"{name}_bias"] = np.zeros(shape[0], np.float32)
    velocities = {name: np.zeros_like(value) for name, value in parameters.items()}
    shifted = windows(images)  # each image moved by up to a pixel, so that a digit need not be centred
    for epoch in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            down, across = rng.choice(3, (2, len(batch)), p=[0.2, 0.6, 0.2])
            for name, gradient in gradients(parameters, shifted[batch, :, :, down, across], labels[batch]).items():
                velocities[name] = MOMENTUM * velocities[name] + gradient + WEIGHT_DECAY * parameters[name]
                parameters[name] -= LEARNING_RATE * (1 - epoch / EPOCHS) * velocities[name]
    return parameters


def main() -> None:
    rng, data = np.random.default_rng(0), load_digits()
    images = (data.images[..., None] / 16).astype(np.float32)
    test, training = np.split(rng.permutation(len(images)), [HELD_OUT])
    parameters = train(images[training], data.target[training], rng)

    # The int8 network takes its scales from the values seen on the training images.
    ranges = {f"{name}_range": [x.min(), x.max()] for name, x in forward(parameters, images[training]).items()}
    held_out = {"images": data.images[test].astype(np.uint8), "labels": data.target[test].astype(np.uint8)}
    np.savez_compressed(TARGET, **parameters, **ranges, **held_out)
    right = forward(parameters, images[test])["dense"].argmax(axis=1) == data.target[test]
    print(f"{right.sum()} of {HELD_OUT} held-out images are classified correctly")


if __name__ == "__main__":
    main()
