"""The team holds the corners of a regular polygon."""

import math
from typing import Any

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RADIUS = 0.05


class Formation(sw.Holding):
    """Each agent takes its own corner of a regular polygon, and all stay there together.

    Start: the polygon, whose sides are `side` long, is turned by a uniform angle, and its centre is
    uniform over the places where its circumcircle is 0.1 from the walls. Agent i's slot is its i-th
    corner anticlockwise; a lone agent's is the centre. Each agent is uniform over the free space at
    least twice `tolerance` from its slot. The arena grows with the polygon.

    Observation, 9 + 4 * n_neighbours numbers: position over the half extent (2), velocity (2),
    offsets to the slot (2) and to the polygon's centre (2), the share of `hold_steps` held (1),
    then each nearest neighbour's relative position and velocity (4; zeros if there is none).

    Action: a velocity.

    Reward: `progress` toward the slot in metres, minus `crowding_penalty` * `crowding`, plus
    `success_bonus` on success. `crowding` is a ramp, 0 at a gap of `margin` to the nearest agent
    and 1 at contact.

    Ending: success, when every agent is within `tolerance` of its slot for `hold_steps` steps
    in a row.

    Info: `distance` to the slot, `progress`, `crowding`, and `touching`: whether that gap is under
    a tenth of a radius.
    """

    n_agents = 5
    n_neighbours: int = bounded(2, least=1, most=64)
    side: float = bounded(0.4, above=0.0)
    tolerance: float = bounded(0.05, above=0.0)
    margin: float = bounded(0.05, above=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)

    centre: sw.PerEnv[vec2]
    slot: sw.PerAgent[vec2]
    distance: sw.AgentInfo[real]
    progress: sw.AgentInfo[real]
    crowding: sw.AgentInfo[real]
    touching: sw.AgentInfo[bool]

    @property
    def circumradius(self) -> float:
        """The distance from the polygon's centre to a corner."""
        return self.side / (2 * math.sin(math.pi / self.n_agents)) if self.n_agents > 1 else 0.0

    @property
    def extent(self) -> float:
        return self.half_extent or max(1.0, self.circumradius + 0.5)

    @property
    def horizon(self) -> int:
        return round(90 * self.extent) + self.hold_steps

    def check(self) -> None:
        self.require(self.side >= 2 * RADIUS, "agents do not fit slots that are {side} apart")
        fits = self.circumradius + 2 * RADIUS <= self.extent
        self.require(fits, "a polygon of {n_agents} and {side} does not fit {half_extent}")
        discs = (self.n_agents, 1.25 * RADIUS), (1, 2 * self.tolerance)
        self.require_room("{n_agents}, twice {tolerance} from their slots,", *discs)

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.line([*state.slot, state.slot[0]], (200, 206, 214))
        canvas.goals("slot", self.tolerance)
        super().draw(canvas, state)

    def reset_env(self, e: int) -> None:
        centre = d.uniform_box(self, e, self.extent - self.circumradius - 2.0 * RADIUS, draw=1)
        turned = d.uniform_angle(self, e, draw=2)
        self.centre[e] = centre
        for i in range(self.n_agents):
            corner = d.direction(turned + i * (math.tau / self.n_agents))
            self.slot[e, i] = centre + corner * self.circumradius

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        away = d.norm(p - self.slot[e, i]) >= 2.0 * self.tolerance
        return away and super().start_is_free(e, i, p)

    def to_slot(self, e: int, i: int) -> real:
        return d.norm(self.slot[e, i] - self.pos[e, i])

    def update(self, e: int, i: int) -> None:
        self.distance[e, i] = self.to_slot(e, i)
        self.progress[e, i] = d.progress(self.to_slot, e, i)
        self.crowding[e, i] = d.crowding(self, e, i, self.margin)
        self.touching[e, i] = d.neighbour_gap(self, e, i, 0) < 0.1 * RADIUS

    def update_env(self, e: int) -> None:
        self.hold(e, all(self.distance[e, i] < self.tolerance for i in range(self.n_agents)))

    def dense_reward(self, e: int, i: int) -> real:
        return self.progress[e, i] - self.crowding_penalty * self.crowding[e, i]

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return {
            "pos": p / self.extent,
            "vel": self.vel[e, i],
            "to_slot": self.slot[e, i] - p,
            "to_centre": self.centre[e] - p,
            "held": self.share_held(e),
            "neighbours": d.neighbours(self, e, i, self.pos, self.vel),
        }
