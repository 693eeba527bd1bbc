"""Models that are given as something other than a path."""

import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import armnb

IMAGES = armnb.examples.digit_images()[0][:2]


@pytest.mark.parametrize("suffix", ["onnx", "tflite", "armnb"])
@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes(tmp_path, suffix, kind):
    armnb.examples.digits().save(path := tmp_path / f"model.{suffix}")
    net = armnb.load(kind(path.read_bytes()))
    assert (armnb.compile(net)(IMAGES) == armnb.compile(armnb.load(path))(IMAGES)).all()


def test_a_model_proto_also_runs_as_it_is_on_onnx_runtime(tmp_path):
    armnb.examples.digits().save(path := tmp_path / "model.onnx")
    model = armnb.compile(armnb.load(onnx.load(path)), engine="onnxruntime")
    assert model.file.read_bytes() == path.read_bytes()
    assert np.allclose(model(IMAGES), armnb.compile(armnb.examples.digits())(IMAGES), atol=1e-4)


def test_bytes_never_reach_for_files_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    armnb.examples.digits().save("whole.onnx")
    onnx.save(onnx.load("whole.onnx"), "split.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(armnb.FileError, match="load the model by its path"):
        armnb.load((tmp_path / "split.onnx").read_bytes())


def test_mistakes():
    with pytest.raises(armnb.FileError, match="the data is not a model: it is empty"):
        armnb.load(b"")
    with pytest.raises(armnb.FileError, match="inputs= is only for a torch module"):
        armnb.load("model.onnx", inputs=IMAGES)


def test_a_torch_module_is_exported_in_evaluation_mode_and_left_as_it_was(monkeypatch):
    """PyTorch is too large for the tests, so this stands in for the little of it that armnb calls."""

    class Module:
        training = True

        def modules(self):
            return [self]

        def eval(self):
            self.training = False

    calls = []

    def export(module, arguments, path, **options):
        calls.append((module.training, [argument.shape for argument in arguments], options["dynamo"]))
        armnb.examples.digits().save(path)

    torch = SimpleNamespace(
        nn=SimpleNamespace(Module=Module), onnx=SimpleNamespace(export=export), as_tensor=np.asarray
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    net = armnb.load(module := Module(), inputs=IMAGES)
    assert (calls, module.training, net.name) == ([(False, [IMAGES.shape], True)], True, "Module")
    with pytest.raises(armnb.FileError, match="needs example inputs"):
        armnb.load(module)
