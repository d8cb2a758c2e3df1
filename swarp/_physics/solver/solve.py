"""Finds the moves of all of an env's movers that meet something in a substep.

The broadphase marks where to start. Each round then lists the contacts that the present moves
press, and solves the islands that have gained one. It ends when no move presses a new contact, so
the result is that of a solve over every pair.
"""

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import epsilon
from swarp._core.maths import TINY, greater
from swarp._physics.colliders import mover_of
from swarp._physics.membership import is_alive
from swarp._physics.movers import FIXED, mass_of
from swarp._physics.solver import dense, joints, rebounds
from swarp._physics.solver.newton import newton
from swarp._physics.solver.pivoting import pivot
from swarp._physics.solver.relaxation import follows_exactly, relax
from swarp._physics.solver.rows import (
    Count,
    count,
    enrol,
    gather_island,
    is_joint,
    member,
    nudge,
    release_island,
    slopes_of,
    spread,
)
from swarp._physics.solver.search import add_joint_row, needs_search, search
from swarp._physics.solver.softness import soften, usual_softness

ROUNDS = 64

ROUNDINGS = 300.0
"""A solve's tolerance, in roundings of its island's longest move."""

SHORTFALL = 0.01
"""A solve has fallen short if its error is over this share of that move."""


def is_marked(self: Sim, e: int, s: int) -> bool:
    """Whether the broadphase found that an agent, or a body's shape, may meet something."""
    if self.world.n_parts > 0 and s >= self.world.n_agents:
        return self.part_near[e, s - self.world.n_agents] != 0
    return (self.n_candidates[e, s] | self.agent_braked[e, s]) != 0 and is_alive(self, e, s)


def begin_lists(self: Sim, e: int) -> None:
    """Enrol the movers that are marked, and those that joints hold."""
    for which in range(self.solver_counts.shape[0]):
        self.solver_counts[e, which] = int(which == Count.ROUND)
    for a in range(self.world.n_movers):
        self.mover_due[e, a], self.mover_searched[e, a], self.mover_watched[e, a] = 0, 0, 0
    for s in range(self.world.n_agents + self.world.n_parts):
        if is_marked(self, e, s) and mover_of(self, e, s) != FIXED:
            enrol(self, e, mover_of(self, e, s))
            if s < self.world.n_agents:
                self.mover_unsolved[e, s] = self.agent_braked[e, s]
    for k in range(self.world.linkage.n_rows):
        if joints.holds(self, e, k):
            add_joint_row(self, e, k)


def island_scale(self: Sim, e: int) -> real:
    """The length of the island's longest move, free or as it now is."""
    longest = TINY
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        longest = greater(longest, wp.length_sq(self.mover_free[e, a]))
        longest = greater(longest, wp.length_sq(self.mover_lone[e, a]))
    return wp.sqrt(longest)


def settle(self: Sim, e: int, scale: real, tolerance: real) -> bool:
    """Try the methods that are quick where they work. Returns whether the island is solved."""
    if count(self, e, Count.ISLAND_ROWS) <= dense.MOST_ROWS:
        if pivot(self, e, scale, tolerance):
            return follows_exactly(self, e)
        release_island(self, e)
    return relax(self, e, tolerance) and follows_exactly(self, e)


def converge(self: Sim, e: int, scale: real) -> bool:
    """Solve the island. Returns whether that came near enough."""
    tolerance = ROUNDINGS * epsilon() * scale
    soften(self, e, usual_softness())
    if settle(self, e, scale, tolerance):
        return True
    return not newton(self, e, scale, tolerance) > SHORTFALL * scale


def solve_island(self: Sim, e: int, root: int) -> None:
    gather_island(self, e, root)
    scale, solved = island_scale(self, e), False
    for _attempt in range(rebounds.ATTEMPTS if self.world.bounces else 1):
        solved = converge(self, e, scale)
        if not (self.world.bounces and rebounds.weaken(self, e, solved, scale)):
            break
    if not solved:
        self.solver_counts[e, Count.SHORT] = 1
    for p in range(count(self, e, Count.ISLAND_MOVERS)):
        a = member(self, e, p)
        self.mover_place[e, a], self.mover_unsolved[e, a] = -1, 0
        if needs_search(self, e, a):
            self.mover_due[e, a] = count(self, e, Count.ROUND) + 1


def find_moves(self: Sim, e: int) -> None:
    begin_lists(self, e)
    for round in range(1, ROUNDS + 1):
        self.solver_counts[e, Count.ROUND] = round
        k = 0
        while k < count(self, e, Count.MOVERS):
            if self.mover_due[e, self.mover_queue[e, k]] == round:
                search(self, e, self.mover_queue[e, k])
            k += 1
        islands = 0
        for k in range(count(self, e, Count.MOVERS)):
            if self.mover_unsolved[e, self.mover_queue[e, k]] != 0:
                solve_island(self, e, self.mover_queue[e, k])
                islands += 1
        if islands == 0 or (round >= ROUNDS // 8 and count(self, e, Count.SHORT) != 0):
            return
    self.solver_counts[e, Count.SHORT] = 1


def solve(self: Sim, e: int, i: int) -> None:
    """The phase of a whole env that changes `mover_move`, `mover_nudge` and `mover_pressure`."""
    find_moves(self, e)
    # Stiff springs magnify errors in the rows' impulses, so their sum is found from the move.
    for k in range(count(self, e, Count.MOVERS)):
        a = self.mover_queue[e, k]
        gained = self.mover_pushed[e, a] - self.mover_free[e, a]
        self.mover_pressure[e, a] = gained * mass_of(self.mover_laws[e, a])
    for r in range(count(self, e, Count.ROWS)):
        error = self.row_error[e, r]
        if is_joint(self, e, r):
            spread(self, e, r, -self.row_impulse[e, r], self.mover_pressure)
        if error != 0.0:
            spread(self, e, r, nudge(self, e, r, slopes_of(self, e, r), error), self.mover_nudge)
    if count(self, e, Count.SHORT) != 0:
        self.unconverged[e] = True
