"""The device functions of a reset. Each takes an env and an entity, as in `phases.py`."""

import math
from collections.abc import Callable
from typing import Any

import warp as wp

from swarp._core.errors import Fault
from swarp._core.fields import Sim
from swarp._core.intrinsics import vector
from swarp._core.maths import finite, planar, report
from swarp._engine.layout import Layout
from swarp._engine.parameters import PLACES, followers, outdates_inertia, ranges_of
from swarp._physics.membership import is_alive, is_kind
from swarp._physics.random import episode_key, uniform
from swarp._physics.wall_grid import column_at, is_wall, row_at
from swarp._world.shapes import area_and_moment

START_DRAW = -1023


def mark_resets(self: Sim, e: int, i: int) -> None:
    """Mark the envs that the caller resets."""
    self.restart[e] = self.mask[e]


def begin_episode(self: Sim, e: int, i: int) -> None:
    episode = self.episode[e] + 1
    self.episode[e] = episode
    self.episode_key[e] = episode_key(self, e, episode)
    for j in range(len(self.world.linkage.engaged)):
        self.joint_engaged[e, j] = self.world.linkage.engaged[j] == 1


def begin_agent(self: Sim, e: int, i: int) -> None:
    if self.world.alive_mask:
        self.alive[e, i] = True
    for kind, model in enumerate(self.world.kinds):
        if is_kind(self, e, i, kind):
            model.begin(e, i)


def begin_body(self: Sim, e: int, b: int) -> None:
    start = self.body_start[e, b]
    self.body_pos[e, b] = planar(start)
    self.body_angle[e, b] = start[2]


def reset_env(self: Sim, e: int, i: int) -> None:
    self.reset_env(e)


def reset_agent(self: Sim, e: int, i: int) -> None:
    self.reset(e, i)


def pick_start(self: Sim, e: int, i: int) -> None:
    """Choose a row of the catalogue of start states."""
    pick = int(uniform(self, e, 0, START_DRAW) * self.kernel_settings.n_starts)
    self.start_index[e] = min(pick, int(self.kernel_settings.n_starts) - 1)


def take_start(self: Sim, e: int, k: int, pairs: Any) -> None:
    """Set element `k` of each (field, catalogue) pair's field from the chosen row."""
    for field, catalogue in pairs:
        field.flat[e, k] = catalogue[self.start_index[e] * field.count + k]


def follow_parts(self: Sim, e: int, i: int, bodies: Any) -> None:
    """Compute the radius of gyration of each (body, first part, end of its parts)."""
    for b, first, stop in bodies:
        area, moment = 0.0, 0.0
        for k in range(first, stop):
            at, core = self.part_pos[e, k], self.part_core[e, k]
            own = area_and_moment(at[0], at[1], core[0], core[1], self.part_rounding[e, k])
            area, moment = area + own[0], moment + own[1]
        self.body_gyration[e, b] = math.sqrt(moment / area)


def check_range(self: Sim, e: int, k: int, field: Any, limits: Any) -> None:
    """Report the `k`-th entity of a `Range` if it is outside it."""
    first, low, strict, high, fault = limits
    numbers = vector(field[e, first + k])
    enough = all(x > low if strict else x >= low for x in numbers)
    if not (enough and all(x <= high for x in numbers) and finite(numbers)):
        report(self, e, fault)


def check_range_in_step(self: Sim, e: int, k: int, field: Any, limits: Any) -> None:
    """With frame skipping, an env that has ended plays on, and what it then sets is dropped."""
    if self.kernel_settings.frame_skip == 1 or not self.stopped[e]:
        check_range(self, e, k, field, limits)


def check_place(self: Sim, e: int, i: int) -> None:
    p = self.pos[e, i]
    inside = is_alive(self, e, i) and is_wall(self, e, column_at(self, p), row_at(self, p))
    if inside and self.fault[e] == 0:  # keep the fault of a reset that found no free spot
        report(self, e, Fault.IN_WALL)


Phase = tuple[Callable[..., None], int, dict[str, Any]]


def range_checks(check: Callable[..., None], layout: Layout, written: set[str]) -> list[Phase]:
    """A phase of `check` for each range of the parameters among some fields."""
    phases: list[Phase] = []
    for each in ranges_of(layout):
        if each.field in written and each.bounded:
            limits = each.first, each.low, each.strict, each.high, each.fault
            arguments = {"field": layout.fields[each.field], "limits": limits}
            phases.append((check, each.stop - each.first, arguments))
    return phases


def validating(layout: Layout, written: set[str]) -> list[Phase]:
    """What must follow a reset that wrote some fields, each with its entities and arguments."""
    phases: list[Phase] = []
    if outdates_inertia(written) and (bodies := followers(layout.world)):
        phases.append((follow_parts, 1, {"bodies": bodies}))
        written = written | {"body_gyration"}
    phases += range_checks(check_range, layout, written)
    if layout.world.wall_grid and written & PLACES:
        phases.append((check_place, layout.world.n_agents, {}))
    return phases


def in_turn(self: Sim, e: int, i: int, phases: Any) -> None:
    """Run each (function, entities, arguments) for one entity after another, on this thread."""
    for function, count, arguments in phases:
        for k in range(count):
            function(self, e, k, *arguments)


def begin_drafts(self: Sim, e: int, i: int, pairs: Any) -> None:
    """Before the first round, each (field, draft) pair has its points infinitely far away."""
    for field, draft in pairs:
        draft[e, i] = wp.vector(wp.inf, length=field.width) if field.width else field[e, i]


def draft_agent(self: Sim, e: int, i: int) -> None:
    """Run an agent's reset. A fault is only noted, since a later round may not meet it."""
    self.agent_fault[e, i] = 0
    self.reset(e, i)


def note_fault(self: Sim, agent: int, e: int, fault: Fault) -> None:
    self.agent_fault[e, agent] = fault


def differs(a: Any, b: Any, width: Any) -> bool:
    """Whether two vectors differ. Two NaNs count as alike."""
    return any(a[k] != b[k] and (a[k] == a[k] or b[k] == b[k]) for k in range(width))


def publish_drafts(self: Sim, e: int, i: int, pairs: Any) -> None:
    """Copy each (field, draft) pair, and note whether that changed any draft."""
    changed = False
    for field, draft in pairs:
        changed = changed or differs(vector(field[e, i]), vector(draft[e, i]), field.width or 1)
        draft[e, i] = field[e, i]
    self._draft_changed[e, i] = changed
