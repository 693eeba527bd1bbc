"""This module converts a PyTorch module to an ONNX model, with PyTorch's own exporter."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from armnb.errors import FileError, UnsupportedError


def is_module(source: object) -> bool:
    """Return whether `source` is a `torch.nn.Module`. A caller who has one has imported torch, so armnb need not."""
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def export(module: Any, inputs: Any, path: Path) -> None:
    """Export the module, in evaluation mode, to an ONNX file.

    `inputs` are example arguments: a single value, a list or tuple of values, or a dict of keyword arguments.
    """
    torch = sys.modules["torch"]
    if inputs is None:
        raise FileError("a torch module needs example inputs: armnb.load(module, inputs=torch.zeros(1, 3, 224, 224))")

    def as_tensor(value: Any) -> Any:
        return torch.as_tensor(value) if hasattr(value, "__array__") else value

    by_name = {name: as_tensor(value) for name, value in inputs.items()} if isinstance(inputs, Mapping) else {}
    in_order = () if isinstance(inputs, Mapping) else inputs if isinstance(inputs, list | tuple) else (inputs,)
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        torch.onnx.export(
            module,
            tuple(map(as_tensor, in_order)),
            path,
            kwargs=by_name,
            dynamo=True,
            external_data=True,
            verbose=False,
        )
    except ImportError as error:
        raise UnsupportedError(f"PyTorch's exporter needs one more package ({error}): pip install onnxscript") from None
    except Exception as error:  # the module's own code runs, and may raise anything
        raise UnsupportedError(f"PyTorch cannot export {type(module).__name__}: {error.__cause__ or error}") from error
    finally:
        for part, is_training in modes.items():
            part.training = is_training
