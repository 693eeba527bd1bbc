"""A format's converters, by the code of the operator."""

from collections.abc import Callable
from typing import Any

Converter = Callable[..., Any]


class Converters(dict[str, Converter]):
    def register(self, *codes: str) -> Callable[[Converter], Converter]:
        def decorate(converter: Converter) -> Converter:
            self.update(dict.fromkeys(codes, converter))
            return converter

        return decorate
