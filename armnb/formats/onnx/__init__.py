"""This package reads ONNX files. Each operator has a converter, which is looked up in a table."""

from armnb.formats.onnx.reader import read_onnx
from armnb.formats.onnx.schema import parse

__all__ = ["parse", "read_onnx"]
