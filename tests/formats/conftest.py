import hashlib
import os
from functools import wraps
from pathlib import Path

import numpy as np
import pytest

import armnb
from support.peer import litert, noise

LARGEST_SEED = 100_000


@pytest.fixture(autouse=True)
def _keep_seeds(monkeypatch, tmp_path_factory):
    """With ARMNB_FUZZ_SEEDS set, that folder gets each small model that a test builds and loads, for scripts/fuzz."""
    load, folder = armnb.load, os.environ.get("ARMNB_FUZZ_SEEDS")

    @wraps(load)
    def keeping(path, *arguments, **options):
        net = load(path, *arguments, **options)
        if not isinstance(path, str | os.PathLike):
            return net
        path = Path(path)
        is_built = path.is_relative_to(tmp_path_factory.getbasetemp()) and path.suffix in (".tflite", ".onnx")
        if is_built and len(content := path.read_bytes()) < LARGEST_SEED:
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, hashlib.sha1(content).hexdigest()[:16] + path.suffix).write_bytes(content)
        return net

    if folder:
        monkeypatch.setattr(armnb, "load", keeping)


@pytest.fixture
def file():
    from support.tflite_files import TFLiteFile  # not at the top: the Python under qemu has no LiteRT

    return TFLiteFile()


@pytest.fixture
def check(file, tmp_path):
    """Holds `file` against LiteRT's reference kernels."""

    def check(feed=None, steps=1, tolerance=1e-5, expected=None):
        net = armnb.load(file.save(tmp_path))
        feed = feed or noise([(tensor.name, tensor.shape, tensor.dtype) for tensor in net.inputs])
        expected = expected(feed) if expected else litert(file.content(), plain=True)[1](feed)
        for backends in (["CpuAcc", "CpuRef"], ["CpuRef"]):
            results = armnb.compile(net, backends).run(feed)
            assert list(results) == list(expected)
            for tensor in net.outputs:
                allowed = (
                    (tolerance, tolerance) if tensor.dtype.kind in "fc" else (0, steps * bool(tensor.quantization))
                )
                np.testing.assert_allclose(results[tensor.name], expected[tensor.name], *allowed, strict=True)
        return results

    return check
