"""The Python constants and helpers that are compiled into a program."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np


def _kept(value: Any) -> Any:
    """`value`, with a copy of each container that could be changed in place."""
    if type(value) in (list, tuple):
        return type(value)(map(_kept, value))
    if type(value) is dict:
        return {key: _kept(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


def _same(kept: Any, now: Any) -> bool:
    if kept is now or type(kept) is not type(now):
        return kept is now
    if isinstance(kept, dict):
        return _same([*kept.items()], [*now.items()])
    if isinstance(kept, list | tuple):
        return len(kept) == len(now) and all(map(_same, kept, now))
    return isinstance(kept, float | int | str | np.ndarray) and np.array_equal(kept, now)


class Names:
    """Keeps each name's first value, so that a gradient compiled later sees what the step saw."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], tuple[Mapping[str, Any], Any]] = {}

    def get(self, space: Mapping[str, Any], name: str) -> Any:
        while isinstance(space, ChainMap):
            space = next(each for each in space.maps if name in each)
        return self._seen.setdefault((id(space), name), (space, _kept(space[name])))[1]

    def attribute(self, owner: Any, name: str) -> Any:
        """`owner.name`, which is kept if it is stored there and not computed."""
        value, space = getattr(owner, name), getattr(owner, "__dict__", {})
        return self.get(space, name) if name in space and space[name] is value else value

    def changed(self) -> bool:
        """Whether any name has another value now, as after a notebook's cell is run again."""
        seen = self._seen.items()
        return not all(_same(kept, space.get(name, kept)) for (_, name), (space, kept) in seen)
