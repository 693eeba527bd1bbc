"""This package reads TFLite files, with the flatbuffer classes that the `tflite` package provides."""

from armnb.formats.tflite.reader import read_tflite

__all__ = ["read_tflite"]
