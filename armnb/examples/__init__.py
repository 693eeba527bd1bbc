"""This package has example networks and data. All work offline, except `resnet18` and `smollm2`."""

from armnb.examples.classifier import digit_images, digits
from armnb.examples.language import language_model, smollm2
from armnb.examples.mobilenet import mobilenet_v2
from armnb.examples.resnet import resnet18

__all__ = ["digit_images", "digits", "language_model", "mobilenet_v2", "resnet18", "smollm2"]
