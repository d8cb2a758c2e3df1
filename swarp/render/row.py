"""One env's state, copied from the device a field at a time as it is asked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from swarp._core.options import suggest
from swarp.environment import Environment
from swarp.reference import geometry
from swarp.render.raster import Rounded


def rounded(shapes: geometry.Shapes) -> list[Rounded]:
    """The shapes of a batch of one env, as they are drawn."""
    columns = (tensor[0].tolist() for tensor in shapes)
    return [
        (x, y, math.atan2(s, c), a, b, rounding)
        for (x, y), (c, s), (a, b), rounding in zip(*columns, strict=True)
    ]


class Fields:
    """Attributes that are fetched once, when first read."""

    def __init__(self, names: Iterable[str], fetch: Callable[[str], Any]) -> None:
        self._names, self._fetch = names, fetch

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"the state has no field {name!r}. {suggest(name, self._names)}")
        vars(self)[name] = value = self._fetch(name)
        return value


class Row:
    """The current state of the env at `index` in a batch.

    Attributes:
        batch: the fields as CPU tensors with a batch size of one, as `swarp.reference` expects.
        state: the same as NumPy arrays with no env axis.
    """

    def __init__(self, env: Environment, index: int) -> None:
        self.index, self.scenario, self.world = index, env.scenario, env.world
        store = env.runtime.store
        self.batch = batch = Fields(
            store.names, lambda name: store.current(name)[index, None].to("cpu", copy=True)
        )
        self.state = Fields(store.names, lambda name: getattr(batch, name).numpy()[0])

    @cached_property
    def alive(self) -> Sequence[bool]:
        return self.state.alive.tolist() if self.world.alive_mask else [True] * self.world.n_agents

    @cached_property
    def outlines(self) -> Sequence[Rounded]:
        """Each agent's outline from above."""
        return rounded(geometry.agents(self.batch, self.world))

    @cached_property
    def colours(self) -> Sequence[int]:
        """Each agent's colour: its group's if there are several, else its own."""
        if len(self.world.groups) < 2:
            return range(self.world.n_agents)
        return [g for g, group in enumerate(self.world.groups) for _ in range(group.size)]
