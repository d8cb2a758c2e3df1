"""Quadrotors fly to their own goals and hover there."""

from typing import Any, Literal

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2, vec3, vec4
from swarp import device as d

RADIUS = 0.05
CONTACT = 0.02  # how far the rotors reach beyond that radius
HEIGHT = 2.5
BORDER = 0.3  # the least distance from a wall to a start or goal
GOAL_SPACING = 0.35
START_SPACING = 0.2
PAD = 0.05  # starts keep this much further from others' goals, so each drone has room at its own
NEAR = 0.1  # the observed offset to the goal is more sensitive within this distance
RATE_SCALE = 0.2  # scales the observed body rates


class Hover(sw.Arena):
    """Crazyflies fly to their own goals in a room 2.5 m high, and hover there without crashing.

    Start: goals are uniform at heights of 1 to 1.5, 0.3 from the walls and, seen from above, 0.35
    apart. Seen from above, each drone is uniform over the same square, 0.2 from the others and
    0.25 from their goals. It is at rest, two goal radii plus up to 0.3 above or below its goal,
    and rolled and pitched by up to 0.3 rad. `difficulty` scales those two ranges, and at 0 keeps a
    drone within 0.1 of its goal in x and y. A new difficulty applies from an env's next reset.

    Observation, 20 + 6 * n_neighbours numbers, with vectors in the drone's frame: the offset to
    the goal (3), that offset over its length plus 0.1 (3), velocity (3), the world's up (3), a
    fifth of the body rates (3), the offset to the room's centre (3), `clearance` up to 1 (1), and
    the share of `hold_steps` held (1). Then come each nearest neighbour's relative position and
    velocity (6; zeros if there is none) and, with `motor_lag`, each rotor's thrust over its
    limit (4).

    Action: four rotor thrusts or, with `control="rates"`, their total and three body rates.

    Reward: `progress`, minus `crowding_penalty` * `crowding`, minus `crash_penalty` for a drone
    that has `crashed`, plus `success_bonus` on success. `progress` is the fall in a cost that adds
    - the distance to the goal;
    - `velocity_factor` * the velocity's distance from twice the goal's offset, capped at 1 m/s;
    - `tilt_factor` * (1 - the tilt's cosine), and `spin_factor` * the body rates' length;
    - `hold_factor` * the share of `hold_steps` not yet held.
    `crowding` is a ramp, 0 at a `clearance` of `margin` and 1 at a crash. By default a crash costs
    more than a whole episode of it, and drones on their goals pay none.

    Ending: success, when every drone has been within `goal_radius` of its goal and slower than
    `goal_speed` for the last `hold_steps` steps; or failure, when any drone's rotors touch the
    ground, a wall, the ceiling or another drone.

    Info: `distance` to the goal, `progress`, `clearance` to the nearest crash in metres,
    `crowding` and `crashed`.
    """

    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    control: Literal["thrust", "rates"] = "thrust"
    motor_lag: float | None = bounded(None, above=0.0)
    n_neighbours: int = bounded(2, least=1, most=64)
    hold_steps: int = bounded(25, least=1, most=10_000)
    substeps: int = 1
    dt: float = bounded(0.02, above=0.0, most=0.1)
    goal_radius: float = bounded(0.1, above=0.0, most=0.2)
    goal_speed: float = bounded(0.25, above=0.0)
    margin: float = bounded(0.22, above=0.0)
    velocity_factor: float = bounded(0.4, least=0.0)
    tilt_factor: float = bounded(0.5, least=0.0)
    spin_factor: float = bounded(0.02, least=0.0)
    hold_factor: float = bounded(0.5, least=0.0)
    crowding_penalty: float = bounded(0.15, least=0.0)
    crash_penalty: float = bounded(40.0, least=0.0)
    success_bonus = 2.0

    goal: sw.PerAgent[vec3]
    held: sw.PerAgent[int]
    distance: sw.AgentInfo[real]
    progress: sw.AgentInfo[real]
    clearance: sw.AgentInfo[real]
    crowding: sw.AgentInfo[real]
    crashed: sw.AgentInfo[bool]

    @property
    def room(self) -> float:
        """The half extent of the square in which drones and goals start."""
        return self.extent - BORDER

    @property
    def leash(self) -> float:
        """How far in x and y a drone may start from its goal."""
        return 0.1 + self.difficulty * (2 * self.room - 0.1)

    @property
    def horizon(self) -> int:
        return round((2.5 + 2.0 * self.extent) / self.dt) + self.hold_steps

    def check(self) -> None:
        self.require(self.room >= 0.1, "{n_agents} do not fit a room of {half_extent}")
        goals = self.n_agents - 1, GOAL_SPACING
        self.require_room("{n_agents} and their goals", goals, border=BORDER, most=0.9)

    def world(self) -> sw.WorldConfig:
        drone = sw.Quadrotor(control=self.control, motor_lag=self.motor_lag, radius=RADIUS)
        return self.arena(drone, height=HEIGHT)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("goal", self.goal_radius)
        canvas.note(f"held {state.held.min()}/{self.hold_steps}")

    def reset_env(self, e: int) -> None:
        for i in range(self.n_agents):
            spot = d.sample(self, e, i, 1, self.room, self.goal_is_free)
            self.goal[e, i] = [spot, 1.0 + 0.5 * d.uniform2(self, e, i, 2)[0]]

    def goal_is_free(self, e: int, i: int, p: vec2) -> bool:
        return d.apart(self.goal, e, i, p, GOAL_SPACING)

    def reset(self, e: int, i: int) -> None:
        offset = d.sample(self, e, i, 0, self.leash, self.offset_is_free)
        rise = 2.0 * d.uniform2(self, e, i, 2)[1] - 1.0
        above = 2.0 * self.goal_radius * wp.sign(rise) + 0.3 * self.difficulty * rise
        self.pos[e, i] = self.goal[e, i] + [offset, above]
        lean = (d.uniform2(self, e, i, 3) - 0.5) * (0.3 * self.difficulty)
        self.attitude[e, i] = wp.normalize(vec4(lean, 0.0, 1.0))

    def offset_is_free(self, e: int, i: int, offset: vec2) -> bool:
        p = d.planar(self.goal[e, i]) + offset
        if d.wall_gap(self, p) < BORDER or not d.apart(self.pos, e, i, p, START_SPACING):
            return False
        return d.apart(self.goal, e, self.n_agents, p, START_SPACING + PAD, skip=i)

    def room_left(self, e: int, i: int) -> real:
        """How far a drone is from crashing."""
        p, j = self.pos[e, i], self.neighbour[e, i, 0]
        gap = min(d.wall_gap(self, p), 0.5 * HEIGHT - abs(p[2] - 0.5 * HEIGHT))
        if self.n_agents > 1:
            gap = min(gap, d.norm(self.pos[e, max(j, 0)] - p) - RADIUS)
        return gap - RADIUS - CONTACT

    def cost(self, e: int, i: int) -> real:
        offset, q = self.goal[e, i] - self.pos[e, i], self.attitude[e, i]
        return (
            d.norm(offset)
            + self.velocity_factor * d.norm(self.vel[e, i] - d.limit(offset * 2.0, 1.0))
            + self.tilt_factor * 2.0 * (q[0] * q[0] + q[1] * q[1])
            + self.spin_factor * d.norm(self.body_rate[e, i])
        )

    def update(self, e: int, i: int) -> None:
        distance, last = d.norm(self.goal[e, i] - self.pos[e, i]), self.held[e, i]
        hovering = (distance < self.goal_radius) & (d.norm(self.vel[e, i]) < self.goal_speed)
        self.held[e, i] = held = min(last + 1, self.hold_steps) * hovering
        holding = self.hold_factor * (held - last) / self.hold_steps
        self.distance[e, i] = distance
        self.progress[e, i] = d.progress(self.cost, e, i) + holding
        self.clearance[e, i] = clearance = self.room_left(e, i)
        self.crowding[e, i] = d.ramp(clearance, self.margin)
        self.crashed[e, i] = clearance <= 0.0

    def success(self, e: int) -> bool:
        n, steps = self.n_agents, self.hold_steps
        return all(self.held[e, i] >= steps and not self.crashed[e, i] for i in range(n))

    def terminated(self, e: int, success: bool) -> bool:
        return success or any(self.crashed[e, i] for i in range(self.n_agents))

    def dense_reward(self, e: int, i: int) -> real:
        shaped = self.progress[e, i] - self.crowding_penalty * self.crowding[e, i]
        return shaped - self.crash_penalty * self.crashed[e, i]

    def relative(self, e: int, i: int, k: int, inverse: vec4) -> Any:
        return [d.rotate(inverse, d.to_neighbour(self, e, i, k, f)) for f in (self.pos, self.vel)]

    def observe(self, e: int, i: int) -> Any:
        p, q = self.pos[e, i], self.attitude[e, i]
        inverse = vec4(q[0], q[1], q[2], -q[3])
        offset = d.rotate(inverse, self.goal[e, i] - p)
        return {
            "to_goal": offset,
            "near_goal": offset * (1.0 / (d.norm(offset) + NEAR)),
            "vel": d.rotate(inverse, self.vel[e, i]),
            "up": d.rotate(inverse, vec3(0.0, 0.0, 1.0)),
            "body_rate": self.body_rate[e, i] * RATE_SCALE,
            "to_centre": d.rotate(inverse, vec3(0.0, 0.0, 0.5 * HEIGHT) - p),
            "clearance": min(self.room_left(e, i), 1.0),
            "held": self.held[e, i] / self.hold_steps,
            "neighbours": [self.relative(e, i, k, inverse) for k in range(self.n_neighbours)],
            "thrust": self.thrust[e, i] / self.max_thrust[e, i]
            if self.motor_lag is not None
            else [],
        }
