"""This package quantizes a trained network, and measures the error that this causes."""

from armnb.quantizing.quantizer import quantize
from armnb.quantizing.report import QuantizationReport, quantization_report

__all__ = ["QuantizationReport", "quantization_report", "quantize"]
