"""All that the solver's movers can touch, under one numbering.

Colliders are the agents, the bodies' shapes, the obstacles, the arena's walls (two an axis), and
then the cells of a wall grid, row by row.
"""

from typing import Any

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import greater
from swarp._physics.membership import joined, layer_of
from swarp._physics.movers import FIXED
from swarp._physics.solids import agent_shape, filters_meet, obstacle_shape, part_shape, sweep
from swarp._physics.wall_grid import cell_centre

SPARE, SKIN = 1.4, 1e-4
"""A collider's reach is this many times its sweep, plus this many metres."""


def first_obstacle(self: Sim) -> int:
    return self.world.n_agents + self.world.n_parts


def first_wall(self: Sim) -> int:
    return self.world.n_agents + self.world.n_solids


def first_cell(self: Sim) -> int:
    return self.world.n_agents + self.world.n_solids + 2 * self.world.dims


def is_agent(self: Sim, s: int) -> bool:
    return s < self.world.n_agents


def is_part(self: Sim, s: int) -> bool:
    return self.world.n_parts > 0 and self.world.n_agents <= s < first_obstacle(self)


def is_obstacle(self: Sim, s: int) -> bool:
    return self.world.n_obstacles > 0 and first_obstacle(self) <= s < first_wall(self)


def is_cell(self: Sim, s: int) -> bool:
    return self.world.n_tiles > 0 and s >= first_cell(self)


def body_of(self: Sim, s: int) -> int:
    return self.world.part_body[s - self.world.n_agents]


def mover_of(self: Sim, e: int, s: int) -> int:
    if is_agent(self, s):
        return s if self.max_speed[e, s] > 0.0 else FIXED
    if self.world.n_parts > 0 and is_part(self, s):
        return self.world.n_agents + body_of(self, s)
    return FIXED


def moving_shape(self: Sim, e: int, s: int) -> Any:
    """The shape record of an agent, or of a body's shape."""
    if self.world.n_parts > 0 and not is_agent(self, s):
        return part_shape(self, e, s - self.world.n_agents)
    return agent_shape(self, e, s)


def shape_of(self: Sim, e: int, s: int) -> Any:
    """The shape record of any collider but a wall."""
    if self.world.wall_grid and is_cell(self, s):
        cell, grid = s - first_cell(self), self.world.wall_grid
        centre = cell_centre(self, cell % grid.columns, cell // grid.columns)
        return vector(centre, 1.0, 0.0, 0.5 * grid.cell, 0.5 * grid.cell, 0.0)
    if self.world.n_obstacles > 0 and is_obstacle(self, s):
        return obstacle_shape(self, e, s - first_obstacle(self))
    return moving_shape(self, e, s)


def sweep_of(self: Sim, e: int, s: int) -> real:
    """An upper bound on how far any point of a collider goes in its present move."""
    if is_agent(self, s):
        move = self.mover_move[e, s]
        shift = sum(abs(move[k]) for k in unrolled(self.world.dims))
        if self.world.has_shaped_agents:
            return shift + abs(move[2]) / self.outline[e, s][3]
        return shift
    if self.world.n_parts > 0 and is_part(self, s):
        move = self.mover_move[e, self.world.n_agents + body_of(self, s)]
        return sweep(self, e, s - self.world.n_agents, move)
    return 0.0


def note_reach(self: Sim, e: int, s: int) -> None:
    """Note how far from a moving collider its contacts are looked for."""
    self.collider_reach[e, s] = SPARE * sweep_of(self, e, s) + SKIN


def note_part_reach(self: Sim, e: int, k: int) -> None:
    note_reach(self, e, self.world.n_agents + k)


def colliders_of(self: Sim, a: int) -> tuple[int, int]:
    """A mover's first collider, and one past its last."""
    n = self.world.n_agents
    if self.world.n_bodies > 0 and a >= n:
        return n + self.world.first_part[a - n], n + self.world.first_part[a - n + 1]
    return a, a + 1


def filter_of(self: Sim, e: int, s: int) -> tuple[int, int]:
    """The `layer` and `collides_with` of any collider but a wall or a cell."""
    if self.world.n_obstacles > 0 and is_obstacle(self, s):
        m = s - first_obstacle(self)
        return self.obstacle_layer[e, m], self.obstacle_collides_with[e, m]
    if self.world.n_parts > 0 and not is_agent(self, s):
        k = s - self.world.n_agents
        return self.part_layer[e, k], self.part_collides_with[e, k]
    return layer_of(self, e, s), self.collides_with[e, s]


def collide(self: Sim, e: int, s: int, t: int) -> bool:
    """Whether the filters and joints let a moving collider `s` touch a later one."""
    if t >= first_wall(self):
        return True
    a, b = mover_of(self, e, s), mover_of(self, e, t)
    meet = filters_meet(*filter_of(self, e, s), *filter_of(self, e, t))
    return meet and a != b and not joined(self, e, a, b)


def material_of(self: Sim, e: int, s: int, name: Any) -> real:
    """The friction or the restitution of an agent, or of a body's shape."""
    if self.world.n_parts > 0 and not is_agent(self, s):
        return getattr(self, name[1])[e, body_of(self, s)]
    return getattr(self, name[0])[e, s]


def friction_between(self: Sim, e: int, s: int, t: int) -> real:
    names = "friction", "body_friction"
    mine = material_of(self, e, s, names)
    return 0.5 * (mine + material_of(self, e, t, names)) if t < first_obstacle(self) else mine


def restitution_between(self: Sim, e: int, s: int, t: int) -> real:
    names = "restitution", "body_restitution"
    mine = material_of(self, e, s, names)
    if self.world.n_obstacles > 0 and is_obstacle(self, t):
        return greater(mine, self.obstacle_restitution[e, t - first_obstacle(self)])
    return greater(mine, material_of(self, e, t, names)) if t < first_obstacle(self) else mine
