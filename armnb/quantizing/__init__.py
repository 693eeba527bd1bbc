"""This package has post-training quantization to int8, and what it costs in error."""

from armnb.quantizing.quantizer import quantize
from armnb.quantizing.report import QuantizationReport, quantization_report

__all__ = ["QuantizationReport", "quantization_report", "quantize"]
