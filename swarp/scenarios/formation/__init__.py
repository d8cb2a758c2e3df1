"""The team holds the corners of a regular polygon."""

import math
from typing import Any

import warp as wp

from swarp import (
    AgentInfo,
    Holonomic,
    PerAgent,
    PerEnv,
    Scenario,
    WorldConfig,
    bounded,
    occupancy,
    real,
    vec2,
)
from swarp.device import direction, neighbour_gap, norm, ramp, to_neighbour, uniform, uniform2

RADIUS = 0.05


class Formation(Scenario):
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
    hold_steps: int = bounded(10, least=1)
    half_extent: float | None = bounded(None, above=0.0)
    side: float = bounded(0.4, above=0.0)
    tolerance: float = bounded(0.05, above=0.0)
    margin: float = bounded(0.05, above=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)
    success_bonus: float = 1.0

    centre: PerEnv[vec2]
    slot: PerAgent[vec2]
    held: PerEnv[int]
    distance: AgentInfo[real]
    progress: AgentInfo[real]
    crowding: AgentInfo[real]
    touching: AgentInfo[bool]

    @property
    def circumradius(self) -> float:
        """The distance from the polygon's centre to a corner."""
        return self.side / (2 * math.sin(math.pi / self.n_agents)) if self.n_agents > 1 else 0.0

    @property
    def extent(self) -> float:
        """The arena's half extent."""
        return self.half_extent or max(1.0, self.circumradius + 0.5)

    @property
    def horizon(self) -> int:
        return round(90 * self.extent) + self.hold_steps

    def check(self) -> None:
        if self.side < 2 * RADIUS:
            raise ValueError(f"agents of radius {RADIUS} do not fit slots side={self.side} apart")
        if self.circumradius + 2 * RADIUS > self.extent:
            raise ValueError(
                f"a polygon of n_agents={self.n_agents} corners and side={self.side} does not fit "
                f"an arena of half_extent={self.extent}"
            )
        discs = (self.n_agents, 1.25 * RADIUS), (1, 2 * self.tolerance)
        if occupancy(self.extent - RADIUS, *discs) > 0.3:
            raise ValueError(
                f"n_agents={self.n_agents} do not fit an arena of half_extent={self.extent} while "
                f"twice tolerance={self.tolerance} from their slots"
            )

    def world(self) -> WorldConfig:
        return WorldConfig(
            agents=[Holonomic(radius=RADIUS)] * self.n_agents,
            half_extent=self.extent,
            n_neighbours=self.n_neighbours,
        )

    def draw(self, canvas: Any, state: Any) -> None:
        canvas.line([*state.slot, state.slot[0]], (200, 206, 214))
        canvas.goals("slot", self.tolerance)
        canvas.note(f"held {state.held}/{self.hold_steps}")

    def reset_env(self, e: int) -> None:
        room = self.extent - self.circumradius - 2.0 * RADIUS
        centre = (uniform2(self, e, 0, 1) * 2.0 - vec2(1.0)) * room
        turned = uniform(self, e, 0, 2, 0.0, math.tau)
        self.centre[e] = centre
        for i in range(self.n_agents):
            corner = direction(turned + real(i) * (math.tau / self.n_agents))
            self.slot[e, i] = centre + corner * self.circumradius

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        return norm(p - self.slot[e, i]) >= 2.0 * self.tolerance and super().start_is_free(e, i, p)

    def to_slot(self, e: int, i: int) -> real:
        return norm(self.slot[e, i] - self.pos[e, i])

    def update(self, e: int, i: int) -> None:
        distance = self.to_slot(e, i)
        self.distance[e, i] = distance
        self.progress[e, i] = self.before.to_slot(e, i) - distance
        gap = neighbour_gap(self, e, i, 0)
        self.crowding[e, i] = ramp(gap, self.margin)
        self.touching[e, i] = gap < 0.1 * RADIUS

    def update_env(self, e: int) -> None:
        formed = all(self.distance[e, i] < self.tolerance for i in range(self.n_agents))
        self.held[e] = wp.where(formed, min(self.held[e] + 1, self.hold_steps), 0)

    def success(self, e: int) -> bool:
        return self.held[e] == self.hold_steps

    def reward(self, e: int, i: int) -> real:
        bonus = self.success_bonus * real(self.succeeded[e])
        return self.progress[e, i] - self.crowding_penalty * self.crowding[e, i] + bonus

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        return [
            p / self.extent,
            self.vel[e, i],
            self.slot[e, i] - p,
            self.centre[e] - p,
            real(self.held[e]) / real(self.hold_steps),
            [
                to_neighbour(self, e, i, k, field)
                for k in range(self.n_neighbours)
                for field in (self.pos, self.vel)
            ],
        ]
