"""The broadphase: marks the agents and bodies that may make contact. The rest skip the solver."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec, vec2
from swarp._core.intrinsics import unrolled, vector
from swarp._core.maths import greater, lesser, planar, simd_hint, to_frame
from swarp._physics.candidates import reach
from swarp._physics.manifold import from_core, half_width
from swarp._physics.movers import shift_of
from swarp._physics.neighbour_grid import agent_in, longest_reach, n_rows, run_start, run_stop
from swarp._physics.obstacle_search import is_indexed, places_near, solid_at
from swarp._physics.packets import across_lanes, lane_agent, lane_is_used, packet_cells
from swarp._physics.records import axis_of, bound_of, centre_of, half_x, half_y, rounding_of
from swarp._physics.solids import obstacle_shape, part_shape, sweep
from swarp._physics.wall_grid import meets_grid_wall


def may_touch(offset: vec, touching: real, mine: vec, theirs: vec) -> bool:
    """A conservative test: False only if the gap between two agents has room for both their moves.

    `mine` and `theirs` are twice the moves, and `theirs` is negated. No square root is needed,
    since (distance² - touching²) / 2 never exceeds distance * gap.
    """
    approach = greater(wp.dot(offset, mine), 0.0) + greater(wp.dot(offset, theirs), 0.0)
    return approach > wp.dot(offset, offset) - touching * touching


def may_hit(shape: Any, p: vec2, move: vec2, radius: real) -> bool:
    """Whether a disc's move crosses the tangent at the nearest point of a shape."""
    local, step = to_frame(p - centre_of(shape), axis_of(shape)), to_frame(move, axis_of(shape))
    x = greater(abs(local[0]) - half_x(shape), 0.0) * wp.sign(local[0])
    y = greater(abs(local[1]) - half_y(shape), 0.0) * wp.sign(local[1])
    squared = x * x + y * y
    return (radius + rounding_of(shape)) * wp.sqrt(squared) >= squared + x * step[0] + y * step[1]


def free_moves(self: Sim) -> Any:
    """The field of the moves that agents make if they meet nothing."""
    return self.mover_lone if self.world.uses_solver else self.move


def free_move(self: Sim, e: int, i: int) -> vec:
    return shift_of(self, self.mover_lone[e, i]) if self.world.uses_solver else self.move[e, i]


def part_sweep(self: Sim, e: int, k: int) -> real:
    return sweep(self, e, k, self.mover_lone[e, self.world.n_agents + self.world.part_body[k]])


def walls_crossed(self: Sim, e: int, i: int) -> int:
    p, r = self.pos[e, i], self.radius[e, i]
    after, count = p + free_move(self, e, i), 0
    for k in unrolled(self.world.dims):
        low, high = after[k], after[k]
        if self.world.uses_solver:  # it also undoes an overlap that the move would leave
            low, high = lesser(low, p[k]), greater(high, p[k])
        count += int(greater(self.world.lower[k] - low, high - self.world.upper[k]) + r > 0.0)
    return count


def solid_and_sweep(self: Sim, e: int, m: int) -> tuple[Any, real]:
    """Solid `m`, an obstacle or a body's shape, and how far it may move in this substep."""
    if self.world.n_parts == 0 or (self.world.n_obstacles > 0 and m < self.world.n_obstacles):
        return obstacle_shape(self, e, m), 0.0
    k = m - self.world.n_obstacles
    return part_shape(self, e, k), part_sweep(self, e, k)


def beyond_wall(self: Sim, shape: Any, axis: Any, side: real) -> real:
    """How far a shape reaches into the arena's wall on one `side` of an `axis`."""
    extent = side * centre_of(shape)[axis] + half_width(shape, vec2(1.0 - axis, float(axis)))
    return extent + rounding_of(shape) - self.world.arena[axis]


def broadphase_part(self: Sim, e: int, k: int) -> None:
    """Mark a body's shape that may meet a wall or another shape. Agents mark themselves."""
    shape, swept = part_shape(self, e, k), part_sweep(self, e, k)
    centre, found = centre_of(shape), self.world.n_tiles
    for axis in unrolled(2):
        found += int(beyond_wall(self, shape, axis, wp.sign(centre[axis])) + swept > 0.0)
    first, stop = places_near(self, centre, bound_of(shape) + swept)
    for place in range(first, stop + (self.world.n_parts if self.world.n_bodies > 1 else 0)):
        m = solid_at(self, place, stop)
        other, theirs = solid_and_sweep(self, e, m)
        outward, distance = from_core(other, centre)
        gap = distance - half_width(shape, outward) - rounding_of(shape) - rounding_of(other)
        part = m - self.world.n_obstacles
        own = part >= 0 and self.world.part_body[max(part, 0)] == self.world.part_body[k]
        found += int(gap <= swept + theirs and not own)
    self.part_near[e, k] = found


def broadphase_grid_walls(self: Sim, e: int, i: int) -> None:
    at, move = planar(self.pos[e, i]), planar(free_move(self, e, i))
    self.n_candidates[e, i] += int(meets_grid_wall(self, e, at, move, self.radius[e, i]))


def broadphase_obstacles(self: Sim, e: int, i: int) -> None:
    """Count indexed obstacles, which differ from agent to agent and so cannot share a packet."""
    at, move, radius = planar(self.pos[e, i]), planar(free_move(self, e, i)), self.radius[e, i]
    first, stop = places_near(self, at, radius + wp.length(move))
    for place in range(first, stop):
        shape = obstacle_shape(self, e, solid_at(self, place, stop))
        self.n_candidates[e, i] += int(may_hit(shape, at, move, radius))


def broadphase(self: Sim, e: int, packet: int) -> None:
    """Set `n_candidates` to 0 for exactly those agents of a packet that move freely."""
    lanes = self.schedule.lanes
    points = across_lanes(self, e, packet, self.pos)
    moves = across_lanes(self, e, packet, free_moves(self))
    radii, reaches = wp.vector(0.0, length=lanes), wp.vector(0.0, length=lanes)
    bounds, found = wp.vector(0.0, length=lanes), wp.vector(0, length=lanes)
    for lane in range(lanes):
        i = lane_agent(self, e, packet, lane)
        radii[lane] = self.radius[e, i]
        reaches[lane] = reach(self, e, i)
        # A wall alone needs only a clamp, but sliding along it may lead into something else.
        walls = walls_crossed(self, e, i)
        crosses = int(walls > 0)
        bounds[lane] = wp.where(crosses, reaches[lane], radii[lane])
        cluttered = self.world.n_solids + self.world.n_tiles > 0 or (
            self.world.dims > 2 and walls > 2
        )
        # Start one lower, because each agent will also find itself.
        found[lane] = (crosses & int(cluttered or self.friction[e, i] > 0.0)) - 1
        if self.world.uses_solver:  # the tests below are for discs
            bounds[lane], found[lane] = radii[lane], crosses + int(self.world.has_shaped_agents) - 1
    cells = packet_cells(self, points, reaches + wp.vector(longest_reach(self, e), length=lanes))
    for row in range(n_rows(self, cells)):
        for rank in (
            unrolled(self.world.n_agents)
            if self.schedule.across_envs
            else range(run_start(self, e, cells, row), run_stop(self, e, cells, row))
        ):
            j = agent_in(self, e, rank)
            p, theirs, r = self.pos[e, j], free_move(self, e, j) * -2.0, self.radius[e, j]
            for lane in range(lanes):
                offset = vector([p[k] - points[k, lane] for k in unrolled(self.world.dims)])
                mine = vector([2.0 * moves[k, lane] for k in unrolled(self.world.dims)])
                found[lane] = found[lane] + int(may_touch(offset, bounds[lane] + r, mine, theirs))
    for m in range(self.world.n_obstacles if is_indexed(self) else 0, self.world.n_solids):
        shape, swept = solid_and_sweep(self, e, m)
        for lane in range(lanes):
            at, move = (
                vec2(simd_hint(points[0, lane]), points[1, lane]),
                vec2(simd_hint(moves[0, lane]), moves[1, lane]),
            )
            found[lane] = found[lane] + int(may_hit(shape, at, move, radii[lane] + swept))
    if self.schedule.own_lane:
        self.n_candidates[e, packet] = found[0]
        return
    for lane in range(lanes):
        if lane_is_used(self, packet, lane):
            self.n_candidates[e, lane_agent(self, e, packet, lane)] = found[lane]
