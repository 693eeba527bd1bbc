"""Networks and data that work offline, and one real network to download."""

from armnb.examples.classifier import digit_images, digits
from armnb.examples.mobilenet import mobilenet_v2
from armnb.examples.resnet import resnet18

__all__ = ["digit_images", "digits", "mobilenet_v2", "resnet18"]
