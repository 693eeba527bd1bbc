"""Finds the layers behind the operators that ONNX Runtime and LiteRT time, and the work of those layers."""
