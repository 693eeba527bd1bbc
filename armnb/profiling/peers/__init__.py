"""This package finds the layers behind the operators that ONNX Runtime and LiteRT time, and those layers' work."""
