"""The size of each group's observation, and where its named parts lie."""

from __future__ import annotations

from collections.abc import Iterator

from swarp._compiler.context import View
from swarp._compiler.routine import Mode
from swarp._compiler.translate import Translator
from swarp._compiler.values import Value, as_items, width
from swarp._engine import phases
from swarp._engine.layout import Layout

Slices = dict[str, slice]


def named_parts(value: Value, start: int = 0, prefix: str = "") -> Iterator[tuple[str, slice]]:
    """The entries of every dict in `value`. One within another is named "outer.inner"."""
    if not (items := as_items(value)):
        return
    for k, item in enumerate(items.values):
        name = f"{prefix}{items.keys[k]}" if items.keys else ""
        if name and width(item):
            yield name, slice(start, start + width(item))
        yield from named_parts(item, start, f"{name}." if name else prefix)
        start += width(item)


def observations(layout: Layout, translator: Translator) -> Iterator[tuple[int, Slices]]:
    """For each group, how many numbers it observes, and the slices of those that have names."""
    for hook in layout.hooks("observe"):
        n, given = layout.world.n_agents, {"self": View(), "hook": hook}
        translator.phase(phases.observation, Mode.FORWARD, n, **given)  # refuses what is no vector
        result = translator.phase(phases.named_observation, Mode.FORWARD, n, **given).result
        yield width(result), dict(named_parts(result))
