"""This module defines the table that maps an operator's code to its converter. Each format has one such table."""

from collections.abc import Callable
from typing import Any

Converter = Callable[..., Any]


class Converters(dict[str, Converter]):
    def register(self, *codes: str) -> Callable[[Converter], Converter]:
        def decorate(converter: Converter) -> Converter:
            self.update(dict.fromkeys(codes, converter))
            return converter

        return decorate
