"""ONNX files, through a table of operators."""

from armnb.formats.onnx.reader import read_onnx
from armnb.formats.onnx.schema import parse

__all__ = ["parse", "read_onnx"]
