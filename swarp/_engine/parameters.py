"""What a world's parameters must obey, whoever sets them: their ranges, and the bodies' inertia."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from swarp._core.errors import FIRST_RANGE
from swarp._core.options import Options
from swarp._engine.layout import Layout
from swarp._world.world import WorldConfig

GEOMETRY = frozenset({"part_pos", "part_core", "part_rounding"})
"""The fields that a body's radius of gyration follows."""

PLACES = frozenset({"pos", "wall_cells", "alive"})
"""The fields that decide whether an agent is inside a wall of the grid."""

_DERIVED = {
    "core": {"least": 0.0},
    "rounding": {"least": 0.0},
    "outline": {"least": 0.0},
    "gyration": {"above": 0.0},
}
"""The ranges of the parameters that are computed from options, and so declare none."""


class Range(NamedTuple):
    """The values that entities `first` to `stop` of a field may take. All must be finite.

    Attributes:
        strict: whether `low` itself is left out.
        fault: the code that reports a value outside it.
    """

    field: str
    first: int
    stop: int
    low: float
    strict: bool
    high: float
    fault: int

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def rule(self) -> str:
        """What it requires, in words."""
        words = ["finite"]
        if math.isfinite(self.low):
            words.append(f"{'above' if self.strict else 'at least'} {self.low:g}")
        if math.isfinite(self.high):
            words.append(f"at most {self.high:g}")
        return f"state.{self.field} must be {' and '.join(words)}"


def _owners(world: WorldConfig, field: str) -> tuple[str, Sequence[Options]]:
    """The name of the option that a field holds, and the description of each of its entities."""
    prefix, _, option = field.partition("_")
    if field == "outline" or any(field in model.parameters for model in world.kinds):
        return field, world.agents
    parts = [part for body in world.bodies for part in body.parts]
    owners: dict[str, Sequence[Options]] = {
        "body": world.bodies,
        "part": parts,
        "obstacle": world.obstacles,
        "joint": world.joints,
    }
    return option, owners.get(prefix, ())


def _limits(owner: type[Options], option: str) -> tuple[float, bool, float]:
    """The `low`, `strict` and `high` that a class declares for an option with `bounded`."""
    declared = {field.name: field.metadata for field in dataclasses.fields(owner)}
    limits: Mapping[str, Any] = declared.get(option) or _DERIVED.get(option, {})
    least, above, most = (limits.get(key) for key in ("least", "above", "most"))
    low = max(bound for bound in (least, above, -math.inf) if bound is not None)
    return float(low), low == above, math.inf if most is None else float(most)


def ranges_of(layout: Layout) -> list[Range]:
    """The ranges of every float parameter."""
    ranges: list[Range] = []
    for field in layout.parameters:
        if layout.fields[field].scalar != "real":
            continue
        option, owners = _owners(layout.world, field)
        limits = {cls: _limits(cls, option) for cls in set(map(type, owners))}
        first = 0
        for own, run in itertools.groupby(limits[type(owner)] for owner in owners):
            stop = first + len(list(run))
            low, strict, high = own
            if field == "command_delay":
                high = float(layout.world.delay_steps * layout.world.n_substeps)
            ranges.append(Range(field, first, stop, low, strict, high, FIRST_RANGE + len(ranges)))
            first = stop
    return ranges


def followers(world: WorldConfig) -> tuple[tuple[int, int, int], ...]:
    """The index, first part and end of the parts of each body whose inertia follows their shapes.

    That is every body but one that was given an inertia of its own.
    """
    return tuple(
        (b, world.first_part[b], world.first_part[b + 1])
        for b, body in enumerate(world.bodies)
        if body.options()["inertia"] is None
    )


def outdates_inertia(written: set[str]) -> bool:
    """Whether writing these fields changes some parts, and leaves their inertia to the engine."""
    return bool(written & GEOMETRY) and "body_gyration" not in written
