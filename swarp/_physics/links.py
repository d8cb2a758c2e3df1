"""Agents and bodies as joints see them. `joints.py` has the solver.

A link's move is a body's: x, y, and its turn times its radius of gyration. An agent turns as a
solid disc.
"""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec3
from swarp._core.intrinsics import vector
from swarp._core.maths import TINY, greater, left, lesser, norm, planar
from swarp._physics.bodies import SKIN, bumped, safe_share, share_until
from swarp._physics.candidates import filtered_in, first_wall, is_part, separation, travel
from swarp._physics.integration import is_kind
from swarp._physics.membership import is_alive
from swarp._physics.springs import STIFFNESS, effort, pressing, springs


def is_agent(self: Sim, k: int) -> bool:
    linkage = self.world.linkage
    if linkage.n_agents == 0 or linkage.n_agents == linkage.n_links:
        return linkage.n_agents > 0
    return k < linkage.n_agents


def index_of(self: Sim, k: int) -> int:
    """A link's index among the agents, or among the bodies."""
    return self.world.linkage.entity[k] - (0 if is_agent(self, k) else self.world.n_agents)


def holds(self: Sim, e: int, k: int) -> bool:
    """Whether joints act on a link, or on the world if `k` is -1. They let go of the absent."""
    if self.world.alive_mask and k >= 0 and is_agent(self, k):
        return is_alive(self, e, index_of(self, k))
    return True


def mass_of(self: Sim, e: int, k: int) -> real:
    if is_agent(self, k):
        return self.mass[e, index_of(self, k)]
    return self.body_mass[e, index_of(self, k)]


def pose_link(self: Sim, e: int, k: int) -> None:
    """Note a link's position, angle and radius of gyration as the substep begins."""
    n = index_of(self, k)
    if is_agent(self, k):
        gyration = self.radius[e, n] * 0.5**0.5
        self.link_pose[e, k] = [self.pos[e, n], self.heading[e, n], gyration]
    else:
        self.link_pose[e, k] = [
            self.body_pos[e, n],
            self.body_angle[e, n],
            self.body_gyration[e, n],
        ]


def moves_itself(self: Sim, e: int, i: int, name: Any) -> bool:
    """Whether an agent's model moves the state field `name`."""
    for kind, model in enumerate(self.world.kinds):
        if name in model.state and is_kind(self, e, i, kind):
            return True
    return False


def free_link(self: Sim, e: int, k: int) -> None:
    """Note how a link would move without its joints. An agent that does not steer spins on."""
    n, pose = index_of(self, k), self.link_pose[e, k]
    if is_agent(self, k):
        turn = self.heading[e, n] - pose[2]
        if not moves_itself(self, e, n, "heading"):
            turn = self.spin[e, n] * self.world.h * real(holds(self, e, k))
        free = vector(self.move[e, n], turn * pose[3])
    else:
        free = bumped(self, e, n)
    self.link_free[e, k] = free
    self.link_move[e, k] = free


def stop_at(self: Sim, e: int, i: int, j: int, move: vec3, with_friction: real) -> Any:
    normal, gap = separation(self, e, i, j, self.pos)
    friction = with_friction * self.friction[e, i]
    return pressing(
        move, vector(normal, 0.0), vector(left(normal), 0.0), gap, 0.0, STIFFNESS, friction
    )


def is_stop(self: Sim, e: int, i: int, j: int) -> bool:
    return not is_part(self, j) and is_alive(self, e, i) and filtered_in(self, e, i, j)


def clear_of_stop(self: Sim, e: int, i: int, j: int, move: vec3) -> real:
    normal, gap = separation(self, e, i, j, self.pos)
    return share_until(wp.dot(normal, planar(move)), greater(gap, 0.0) + SKIN)


def link_springs(self: Sim, e: int, k: int, move: vec3, with_friction: real) -> Any:
    """The contacts that `move` presses: all of a body's, and an agent's with what is fixed."""
    n = index_of(self, k)
    if not is_agent(self, k):
        return springs(self, e, n, move, with_friction)
    return sum(
        stop_at(self, e, n, j, move, with_friction)
        for j in range(self.world.n_agents, first_wall(self) + 4)
        if is_stop(self, e, n, j)
    )


def limit_link(self: Sim, e: int, k: int) -> None:
    """Note the share of its move that a link may make, what brakes it, and what drives it."""
    n, move, pressed = index_of(self, k), self.link_move[e, k], self.link_springs[e, k]
    h, braking = self.world.h, 0.0
    if is_agent(self, k):
        clear = min(
            clear_of_stop(self, e, n, j, move)
            for j in range(self.world.n_agents, first_wall(self) + 4)
            if is_stop(self, e, n, j)
        )
        share = lesser(share_until(norm(planar(move)), travel(self, e, n)), clear)
    else:
        share = share_until(norm(move), self.body_max_speed[e, n] * h)
        braking = self.body_table_friction[e, n] * self.world.gravity * h * h * norm(move)
        if pressed[0] + pressed[3] > 0.0:
            share = lesser(share, safe_share(self, e, n, move))
    mass = mass_of(self, e, k)
    self.link_limit[e, k] = [share, braking * mass, effort(move, pressed) * mass]


def limit_of(self: Sim, e: int, k: int, part: Any) -> real:
    noted = self.link_limit[e, k]
    return noted[part]


def slow_link(self: Sim, e: int, k: int) -> None:
    """An assembly is slowed as one, to keep its shape."""
    assembly, links = self.world.linkage.assembly, self.world.linkage.n_links
    share = min(limit_of(self, e, m, 0) for m in range(links) if assembly[m] == assembly[k])
    both = sum(self.link_limit[e, m] for m in range(links) if assembly[m] == assembly[k])
    kept = lesser(share, greater(1.0 - both[1] / (both[2] + TINY), 0.0))
    self.link_move[e, k] = self.link_move[e, k] * kept


def move_link(self: Sim, e: int, k: int) -> None:
    """Hand the contacts as much of a link's move as the rows of its assembly allow."""
    rows, own = self.world.linkage.row_assembly, self.world.linkage.assembly[k]
    share = min(self.row_share[e, r] for r in range(len(rows)) if rows[r] == own)
    move = self.link_move[e, k] * share
    n, pose, free = index_of(self, k), self.link_pose[e, k], self.link_free[e, k]
    if is_agent(self, k):
        self.vel[e, n] += planar(move - free) / self.world.h
        self.move[e, n] = planar(move)
        self.heading[e, n] = pose[2] + move[2] / pose[3]
        kept = wp.where(moves_itself(self, e, n, "spin"), self.spin[e, n], 0.0)
        gained = move[2] - wp.where(moves_itself(self, e, n, "spin"), free[2], 0.0)
        self.spin[e, n] = kept + gained / (pose[3] * self.world.h)
    else:
        self.body_moved[e, n] = move
