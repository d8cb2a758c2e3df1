"""A team pushes a T to a target pose."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2, vec3
from swarp import device as d

RADIUS = 0.05
UNIT = 0.004  # metres in one of gym-pusht's pixels
TEE = sw.Body(
    shapes=[
        sw.Box(size=(120 * UNIT, 30 * UNIT)),
        sw.Box(size=(30 * UNIT, 90 * UNIT), pos=(0.0, -60 * UNIT)),
    ]
)
AREA, GYRATION = TEE.area, TEE.gyration
REACH = math.hypot(15 * UNIT, 105 * UNIT + TEE.centroid[1])  # from the centroid to a far corner
NEAR = 0.1  # observations and shaping are more sensitive to errors under this many metres
LEAST_ROOM = 0.5
TIE = 1e-6  # breaks ties, so that an agent wedged under the bar sees the bar despite rounding


class PushT(sw.Arena):
    """Agents push a T, one rigid body on a rough table, to a target position and heading.

    The bar is 120 by 30 and the stem 30 by 90, in units of 4 mm. The T's frame is at its
    centroid, with x along the bar and the stem toward -y. It is heavy and moves no faster than
    `tee_speed`.

    Start: the target has any heading, and is uniform over the square in which an agent can pass
    between it and the walls. So is the T at `difficulty` 1. At 0 it has the target's heading and
    35% of that offset. Its coverage is at least 0.25 short of success. Each agent is uniform over
    the free space. A new difficulty applies from an env's next reset.

    Observation, 29 + 2 * n_neighbours numbers. A sharpened error is divided by its length plus
    0.1 m, and turns count as arcs at the T's radius of gyration.
    - Along the world's axes: position (2), velocity (2), the offset to the T (2), its x axis (2),
      velocity (2) and spin (1), and its offset to the target (2).
    - In the T's frame: position (2), the target's x axis (2), and the sharpened offset (2) and
      turn (1) to the target.
    - Of the T's nearest point: the direction (2) and gap (1) to it, the moment arm of a push there
      over the radius of gyration (1), its sharpened offset to its place on the target (2), that
      offset along and left of the push (2), and how well the push matches the sharpened error (1).
    - Each nearest neighbour's relative position (2; zeros if there is none).

    Action: a velocity, which the agent tracks with a force of at most `max_force`.

    Reward: `progress`, plus `approach_factor` * `approach`, plus `success_bonus` on success.
    `progress` is the fall in x + `precision_factor` * x / (x + 0.1), where x is `distance` +
    `heading_factor` * `misalignment`. `approach` is the fall in the agent's gap to the T.

    Ending: success, when `coverage` is at least `success_coverage`.

    Info: `coverage`, the exact share of the target that the T covers; `distance` between their
    centroids; `misalignment`, the distance from 0 to 2 between their x axes; `progress` and
    `approach`.
    """

    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    success_coverage: float = bounded(0.9, least=0.5, most=0.999)
    n_neighbours: int = bounded(2, least=1, most=64)
    substeps: int = 2
    dt: float = 0.05
    tee_mass: float = bounded(8.0, above=0.0)
    tee_drag: float = bounded(2.0, least=0.0)
    tee_speed: float = bounded(0.25, above=0.0)
    table_friction: float = bounded(0.02, least=0.0)
    max_force: float = bounded(4.0, above=0.0)
    heading_factor: float = bounded(0.4, least=0.0)
    precision_factor: float = bounded(1.0, least=0.0)
    approach_factor: float = bounded(0.3, least=0.0)
    success_bonus = 2.0

    goal_body = 0

    goal: sw.PerEnv[vec2]
    goal_axis: sw.PerEnv[vec2]
    coverage: sw.EnvInfo[real]
    distance: sw.EnvInfo[real]
    misalignment: sw.EnvInfo[real]
    progress: sw.EnvInfo[real]
    approach: sw.AgentInfo[real]
    axis: sw.Summary[vec2]

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents + 4, 8) / 8)

    @property
    def room(self) -> float:
        """The half extent of the square in which the T and its target start."""
        return self.extent - REACH - 3 * RADIUS

    @property
    def horizon(self) -> int:
        return round(self.extent * max(15.0, 40.0 / self.n_agents) / self.dt)

    def check(self) -> None:
        needed = f"it needs {self.extent - self.room + LEAST_ROOM:.3f}"
        problem = "{half_extent} leaves no room to start the T off its target: " + needed
        self.require(self.room >= LEAST_ROOM, problem)
        discs = (self.n_agents, 2.5 * RADIUS), (1, REACH + 1.5 * RADIUS)
        self.require_room("{n_agents} and the T", *discs, most=0.9)
        resistance = self.table_friction * self.tee_mass * self.world().gravity
        problem = "{n_agents} of {max_force} cannot move a T of {tee_mass} against {table_friction}"
        self.require(self.n_agents * self.max_force > resistance, problem)

    def world(self) -> sw.WorldConfig:
        tee = TEE.replace(
            mass=self.tee_mass,
            drag=self.tee_drag,
            table_friction=self.table_friction,
            max_speed=self.tee_speed,
        )
        return self.arena(sw.Holonomic(control="servo", max_force=self.max_force), bodies=[tee])

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.shapes(TEE.parts, state.goal, math.atan2(state.goal_axis[1], state.goal_axis[0]))
        canvas.goals("goal", 0.0)
        canvas.text(state.goal, "goal", "goal", within=15 * UNIT)

    def reset_env(self, e: int) -> None:
        heading = d.uniform(self, e, 0, 1, -math.pi, math.pi)
        self.goal[e] = d.uniform_box(self, e, self.room, draw=2)
        self.goal_axis[e] = d.direction(heading)
        turn = d.uniform(self, e, 0, 3, -math.pi, math.pi)
        self.body_angle[e, 0] = heading + self.difficulty * turn
        self.body_pos[e, 0] = self.eased(e, d.sample(self, e, 0, 4, self.room, self.is_off))

    def eased(self, e: int, p: vec2) -> vec2:
        """The start `p`, moved toward the target at a lower difficulty."""
        return wp.lerp(self.goal[e], p, wp.lerp(0.35, 1.0, self.difficulty))

    def is_off(self, e: int, i: int, p: vec2) -> bool:
        covered = self.covered(e, self.eased(e, p), d.direction(self.body_angle[e, 0]))
        return covered <= self.success_coverage - 0.25

    def covered(self, e: int, pos: vec2, axis: vec2) -> real:
        """The share of the target that a T in this pose covers."""
        offset = d.to_frame(pos - self.goal[e], self.goal_axis[e])
        if wp.length_sq(offset) > 4.0 * REACH * REACH:
            return 0.0
        turn = d.to_frame(axis, self.goal_axis[e])
        area = sum(self.shared(e, k // 2, k % 2, offset, turn) for k in range(4))
        return d.clamp(area / AREA, 0.0, 1.0)

    def shared(self, e: int, target: int, part: int, offset: vec2, turn: vec2) -> real:
        """The area of overlap between one box of the target and one box of the T."""
        centre = offset + d.from_frame(self.part_pos[e, part], turn) - self.part_pos[e, target]
        return d.box_overlap(self.part_core[e, target], centre, turn, self.part_core[e, part])

    def to_part(self, e: int, k: int, local: vec2) -> vec2:
        p, half = local - self.part_pos[e, k], self.part_core[e, k]
        return vec2(d.clamp(p[0], -half[0], half[0]), d.clamp(p[1], -half[1], half[1])) - p

    def to_surface(self, e: int, local: vec2) -> vec2:
        """The offset from a point to the nearest point of the T, both in the T's frame."""
        bar, stem = self.to_part(e, 0, local), self.to_part(e, 1, local)
        return wp.lerp(bar, stem, wp.length_sq(stem) < wp.length_sq(bar) - TIE)

    def summarize(self, e: int) -> None:
        self.axis[e] = d.direction(self.body_angle[e, 0])

    def from_tee(self, e: int, i: int) -> real:
        local = d.to_frame(self.pos[e, i] - self.body_pos[e, 0], self.axis[e])
        return d.norm(self.to_surface(e, local))

    def cost(self, e: int) -> real:
        turn = self.heading_factor * d.norm(self.goal_axis[e] - self.axis[e])
        error = d.norm(self.goal[e] - self.body_pos[e, 0]) + turn
        return error + self.precision_factor * error / (error + NEAR)

    def update_env(self, e: int) -> None:
        axis = self.axis[e]
        self.coverage[e] = self.covered(e, self.body_pos[e, 0], axis)
        self.distance[e] = d.norm(self.goal[e] - self.body_pos[e, 0])
        self.misalignment[e] = d.norm(self.goal_axis[e] - axis)
        self.progress[e] = d.progress(self.cost, e)

    def success(self, e: int) -> bool:
        return self.coverage[e] >= self.success_coverage

    def dense_reward(self, e: int, i: int) -> real:
        self.approach[e, i] = approach = d.progress(self.from_tee, e, i)
        return self.progress[e] + self.approach_factor * approach

    def observe(self, e: int, i: int) -> Any:
        axis, tee = self.axis[e], self.body_pos[e, 0]
        local = d.to_frame(self.pos[e, i] - tee, axis)
        shift, turn = d.to_frame(self.goal[e] - tee, axis), d.to_frame(self.goal_axis[e], axis)
        chord = d.norm(turn - vec2(1.0, 0.0)) * wp.sign(turn[1])
        error = sharpened(vec3(shift, chord * GYRATION))
        inward = self.to_surface(e, local)
        push, point = inward * (1.0 / d.norm(inward)), local + inward
        moment_arm = d.cross(point, push) / GYRATION
        remaining = sharpened(shift + d.from_frame(point, turn) - point)
        return {
            "pos": self.pos[e, i],
            "vel": self.vel[e, i],
            "to_tee": tee - self.pos[e, i],
            "tee_axis": axis,
            "tee_vel": self.body_vel[e, 0],
            "tee_spin": self.body_spin[e, 0] * GYRATION,
            "tee_to_goal": self.goal[e] - tee,
            "local": local,
            "goal_axis": turn,
            "error": error,
            "inward": d.from_frame(push, axis),
            "gap": d.norm(inward) - RADIUS,
            "moment_arm": moment_arm,
            "remaining": d.from_frame(remaining, axis),
            "remaining_along": d.to_frame(remaining, push),
            "match": wp.dot([push, moment_arm], error),
            "neighbours": d.neighbours(self, e, i, self.pos),
        }


def sharpened(error: Any) -> Any:
    return error * (1.0 / (d.norm(error) + NEAR))
