"""TFLite files, read through the flatbuffer classes that the `tflite` package generates from the schema."""

from armnb.formats.tflite.reader import read_tflite

__all__ = ["read_tflite"]
