"""Shepherds drive a flock of sheep into a pen."""

import math
from typing import Any

import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05
SHEEP_RADIUS = 0.04
LANE = 0.2  # the room for a shepherd between a wall and the pen, or a wall and a sheep
STANDOFF = 0.2  # how far behind the sheep the collect and drive points are


class Shepherding(sw.Holding):
    """Shepherds pen sheep that flee them, cohere and keep apart. The pen is an unfenced circle.

    A sheep's velocity is a sum, capped at `sheep_speed`. Each shepherd within `flee_radius` repels
    it by a ramp up to `flee_gain`, and those pushes together are capped at `sheep_speed` too. It
    approaches the flock's centroid at the rate `cohesion`. Each sheep within `separation_radius`,
    and each wall within 0.2, repels it by a ramp up to 1 m/s. The arena has 0.5 m² a shepherd or
    sheep.

    Start: the pen is uniform over the places 0.2 from the walls. A flock centre is uniform over
    those from which every sheep starts outside the pen, and the sheep are uniform over a disc about
    it. Shepherds are uniform over the free space. At `difficulty` 0 the flock is tight and near the
    pen. At 1 its disc is wider by `scatter`, and may be anywhere 0.15 clear of the pen. A new
    difficulty applies from an env's next reset.

    Observation, 22 + 2 * (n_neighbours + n_sheep) numbers: position over the half extent (2),
    velocity (2), offsets to the pen (2), the flock's centroid (2), the furthest stray (2), the
    collect point (2) and the drive point (2). The first point is 0.2 beyond the stray, seen from
    the centroid; the second is 0.2 behind the flock's mean radius, seen from the pen. Then the
    offset from the centroid to the pen (2), the flock's velocity (2), its mean and largest
    radius (2), the share of sheep penned (1) and of `hold_steps` held (1). Last come offsets to the
    nearest shepherds (zeros if there is none) and to every sheep, both nearest first.

    Action: a velocity.

    Reward: the rise in four potentials, which are -`distance_factor` * `pen_distance`,
    `penned_factor` * the share penned, -`radius_factor` * `flock_radius`, and -`approach_factor` *
    own distance to the drive point. `success_bonus` is added on success.

    Ending: success, when every sheep's centre is in the pen for `hold_steps` steps in a row.

    Info: `pen_distance`, the sheep's mean distance to the pen's centre; the number `penned`; and
    `flock_radius`, the furthest stray's distance from the centroid.
    """

    n_agents = 3
    n_sheep: int = bounded(5, least=1, most=32)
    n_neighbours: int = bounded(2, least=1, most=64)
    difficulty: float = bounded(1.0, least=0.0, most=1.0)
    hold_steps = 5
    pen_radius: float = bounded(0.3, above=0.0)
    separation_radius: float = bounded(0.15, least=2 * SHEEP_RADIUS)
    scatter: float = bounded(0.1, least=0.0)
    sheep_speed: float = bounded(0.75, above=0.0, most=1.0)
    flee_radius: float = bounded(0.4, above=RADIUS + SHEEP_RADIUS)
    flee_gain: float = bounded(1.5, least=0.0)
    cohesion: float = bounded(0.5, least=0.0)
    distance_factor: float = bounded(2.0, least=0.0)
    penned_factor: float = bounded(0.5, least=0.0)
    radius_factor: float = bounded(1.0, least=0.0)
    approach_factor: float = bounded(0.5, least=0.0)
    success_bonus = 2.0

    pen: sw.PerEnv[vec2]
    pen_distance: sw.EnvInfo[real]
    penned: sw.EnvInfo[int]
    flock_radius: sw.EnvInfo[real]
    _progress: sw.EnvInfo[real]
    centre: sw.Summary[vec2]
    stray: sw.Summary[vec2]  # from the centre to the furthest sheep
    drive: sw.Summary[vec2]
    flock_vel: sw.Summary[vec2]
    mean_radius: sw.Summary[real]
    inside: sw.Summary[int]

    @property
    def extent(self) -> float:
        return self.half_extent or math.sqrt(max(self.n_agents + self.n_sheep, 8) / 8)

    @property
    def resting_radius(self) -> float:
        """About how far from their centroid sheep keep when nothing presses them."""
        return self.separation_radius * math.sqrt(self.n_sheep - 1) / 2

    @property
    def huddle(self) -> float:
        """The radius of the disc where the sheep start at difficulty 0."""
        return 0.085 * math.sqrt(self.n_sheep)

    @property
    def spread(self) -> float:
        """The radius of the disc where the sheep start, at the present difficulty."""
        return self.huddle + self.difficulty * self.scatter

    @property
    def horizon(self) -> int:
        return round(195 * self.extent) + self.hold_steps

    def check(self) -> None:
        rest = f"{{n_sheep}} at {{separation_radius}} rest at about {self.resting_radius:.2f}"
        roomy = self.pen_radius > self.resting_radius
        self.require(roomy, "{pen_radius} is no larger than the resting flock: " + rest)
        spread, pen = self.huddle + self.scatter, "a pen of {pen_radius}"
        clear = 1.25 * (self.extent - spread - SHEEP_RADIUS) >= self.pen_radius + spread + 0.15
        self.require(
            clear, "{n_sheep} with {scatter} cannot start clear of " + pen + " in {half_extent}"
        )
        self.require(self.pen_radius + LANE <= self.extent, pen + " does not fit {half_extent}")
        crowd = self.n_agents + self.n_sheep, 1.25 * RADIUS
        self.require_room("{n_agents}, {n_sheep} and " + pen, crowd, border=0.0)

    def world(self) -> sw.WorldConfig:
        disc = sw.Circle(radius=SHEEP_RADIUS)
        sheep = sw.Body(shapes=[disc], max_speed=self.sheep_speed, scripted=True)
        return self.arena(sw.Holonomic(), bodies=[sheep] * self.n_sheep, substeps=1)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.goals("pen", self.pen_radius, "pen")
        super().draw(canvas, state)

    def reset_env(self, e: int) -> None:
        self.pen[e] = d.uniform_box(self, e, self.extent - self.pen_radius - LANE, draw=1)
        centre = d.sample(
            self, e, 0, 2, self.extent - self.spread - SHEEP_RADIUS, self.centre_is_away
        )
        for b in range(self.n_sheep):
            self.body_pos[e, b] = d.sample(self, e, b, 3, self.spread, self.sheep_is_free)
        for b in range(self.n_sheep):
            self.body_pos[e, b] += centre

    def centre_is_away(self, e: int, i: int, p: vec2) -> bool:
        clear = (
            d.norm(p - self.pen[e]) - self.pen_radius - self.spread - 0.05 - 0.1 * self.difficulty
        )
        return 0.0 <= clear <= (0.25 + 2.75 * self.difficulty) * self.extent

    def sheep_is_free(self, e: int, b: int, p: vec2) -> bool:
        return d.norm(p) <= self.spread and d.apart(self.body_pos, e, b, p, 2.5 * SHEEP_RADIUS)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        room = 1.5 * self.radius[e, i]
        clear = d.apart(self.body_pos, e, self.n_sheep, p, room + SHEEP_RADIUS)
        return clear and d.apart(self.pos, e, i, p, room, self.radius)

    def push(self, offset: vec2, reach: real) -> vec2:
        distance = d.norm(offset)
        return offset * (d.ramp(distance, reach) / distance)

    def shy(self, x: real) -> real:
        """The walls' push on a sheep along one axis."""
        return d.ramp(self.extent + x, LANE) - d.ramp(self.extent - x, LANE)

    def steer(self, e: int, b: int) -> vec2:
        p, n, reach = self.body_pos[e, b], self.n_sheep, self.separation_radius
        fear = sum(self.push(p - self.pos[e, i], self.flee_radius) for i in range(self.n_agents))
        flee = d.limit(fear * self.flee_gain, self.sheep_speed)
        separate = sum(self.push(p - self.body_pos[e, c], reach) * (c != b) for c in range(n))
        cohere = (self.centre[e] - p) * self.cohesion
        return flee + cohere + separate + vec2(self.shy(p[0]), self.shy(p[1]))

    def mean_distance(self, e: int, p: vec2) -> real:
        return sum(d.norm(self.body_pos[e, b] - p) for b in range(self.n_sheep)) / self.n_sheep

    def summarize(self, e: int) -> None:
        n, pen, most = self.n_sheep, self.pen[e], self.pen_radius * self.pen_radius
        self.centre[e] = centre = d.mean(self.body_pos, e)
        self.mean_radius[e] = mean_radius = self.mean_distance(e, centre)
        candidates = 1 if n == 2 else n  # two sheep are always equally far from their centroid
        stray = d.argmax(wp.length_sq(self.body_pos[e, c] - centre) for c in range(candidates))
        self.stray[e] = self.body_pos[e, max(stray, 0)] - centre
        self.drive[e] = centre + (centre - pen) * ((mean_radius + STANDOFF) / d.norm(centre - pen))
        self.flock_vel[e] = d.mean(self.body_vel, e)
        self.inside[e] = sum(wp.length_sq(self.body_pos[e, b] - pen) < most for b in range(n))

    def update_env(self, e: int) -> None:
        self.pen_distance[e] = distance = self.mean_distance(e, self.pen[e])
        self.flock_radius[e] = radius = d.norm(self.stray[e])
        self.penned[e] = penned = self.inside[e]
        self._progress[e] = (
            self.distance_factor * (self.before.mean_distance(e, self.pen[e]) - distance)
            + self.penned_factor * (penned - self.before.inside[e]) / self.n_sheep
            + self.radius_factor * (d.norm(self.before.stray[e]) - radius)
        )
        self.hold(e, penned == self.n_sheep)

    def dense_reward(self, e: int, i: int) -> real:
        was = d.norm(self.before.drive[e] - self.before.pos[e, i])
        approach = was - d.norm(self.drive[e] - self.pos[e, i])
        return self._progress[e] + self.approach_factor * approach

    def ranks(self, e: int, p: vec2) -> Any:
        """Each sheep's rank by its distance from `p`, nearest first."""
        far = [wp.length_sq(self.body_pos[e, b] - p) for b in range(self.n_sheep)]
        ranks = wp.vector(0, length=self.n_sheep)
        for b in d.unrolled(self.n_sheep):
            earlier = sum(far[c] <= far[b] for c in range(b))
            ranks[b] = earlier + sum(far[c] < far[b] for c in range(b + 1, self.n_sheep))
        return ranks

    def ranked(self, e: int, ranks: Any, k: int) -> vec2:
        """The position of the sheep of rank `k`. A masked sum vectorises, unlike indexing."""
        return sum(self.body_pos[e, b] * (ranks[b] == k) for b in range(self.n_sheep))

    def observe(self, e: int, i: int) -> Any:
        p, centre = self.pos[e, i], self.centre[e]
        stray, ranks = self.stray[e], self.ranks(e, p)
        return {
            "pos": p / self.extent,
            "vel": self.vel[e, i],
            "to_pen": self.pen[e] - p,
            "to_flock": centre - p,
            "to_stray": centre + stray - p,
            "to_collect": centre
            + stray * (1.0 + STANDOFF / d.norm(stray) if self.n_sheep > 1 else 0.0)
            - p,
            "to_drive": self.drive[e] - p,
            "flock_to_pen": self.pen[e] - centre,
            "flock_vel": self.flock_vel[e],
            "mean_radius": self.mean_radius[e],
            "flock_radius": d.norm(stray),
            "penned": self.inside[e] / self.n_sheep,
            "held": self.share_held(e),
            "neighbours": d.neighbours(self, e, i, self.pos),
            "sheep": [self.ranked(e, ranks, k) - p for k in range(self.n_sheep)],
        }
