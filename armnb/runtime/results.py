"""Results that can be found under more than one name."""

from collections.abc import Mapping
from typing import Any

from armnb.graph import Array


class Arrays(dict[str, Array]):
    """Arrays by tensor name. An alias (a signature's name or a layer's) finds one too, but is not listed."""

    def __init__(self, arrays: Mapping[str, Array], aliases: Mapping[str, str], hint: str = "") -> None:
        super().__init__(arrays)
        self._aliases, self._hint = aliases, hint

    def __missing__(self, name: str) -> Array:
        if name not in self._aliases:
            raise KeyError(f"there is no result {name!r}{self._hint}")
        return self[self._aliases[name]]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._aliases

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401
