"""Networks and data that work offline."""

from armnb.examples.classifier import digit_images, digits
from armnb.examples.mobilenet import mobilenet_v2

__all__ = ["digit_images", "digits", "mobilenet_v2"]
