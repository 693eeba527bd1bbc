import numpy as np
import pytest

import armnb
from support.peer import litert, noise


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
                allowed = (tolerance, tolerance) if tensor.dtype.kind == "f" else (0, steps * bool(tensor.quantization))
                np.testing.assert_allclose(results[tensor.name], expected[tensor.name], *allowed, strict=True)
        return results

    return check


@pytest.fixture
def f(tmp_path):
    from support.onnx_files import OnnxFile

    return OnnxFile(tmp_path)
