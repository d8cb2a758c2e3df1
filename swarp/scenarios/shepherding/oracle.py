"""The oracle of `shepherding`."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from swarp.reference.geometry import all_beyond, length, pick, shorten
from swarp.reference.oracle import Oracle, put, signed_square
from swarp.reference.sensors import observe_neighbours


def repulsion(sheep: Tensor, sources: Tensor, reach: float) -> Tensor:
    offsets = sheep[:, :, None] - sources[:, None]
    # Mask a sheep's offset from itself: that gradient is so large that its rounding hides the rest.
    offsets = offsets.where(offsets.any(-1, keepdim=True), 0.0)
    return (normalize(offsets, dim=-1) * (1 - length(offsets) / reach).relu()[..., None]).sum(2)


class Shepherding(Oracle):
    def start(self, s: Any) -> None:
        task = self.task
        s.pen = signed_square(s, 0, 1) * (task.extent - task.pen_radius - 0.2)
        least = task.pen_radius + task.spread + 0.05 + task.difficulty / 10
        most = least + task.extent * (1 + 11 * task.difficulty) / 4

        def away(p: Tensor) -> Tensor:
            distance = length(p - s.pen)
            return torch.logical_and(distance >= least, distance <= most)

        def is_free(b: int, p: Tensor) -> Tensor:
            return all_beyond(s.body_pos[:, :b], p, 0.1) & length(p).le(task.spread)

        centre = self.draw(s, 0, 2, task.extent - task.spread - 0.04, away)
        for b in range(task.n_sheep):
            s.body_pos = put(s.body_pos, b, self.draw(s, b, 3, task.spread, partial(is_free, b)))
        s.body_pos = s.body_pos + centre[:, None]
        self.place_agents(s)

    def steer(self, s: Any) -> Tensor:
        task, sheep = self.task, s.body_pos
        flee = task.flee_gain * repulsion(sheep, s.pos, task.flee_radius)
        velocity: Tensor = (
            shorten(flee, flee.new_tensor(task.sheep_speed))
            + task.cohesion * (sheep.mean(1, keepdim=True) - sheep)
            + repulsion(sheep, sheep, task.separation_radius)
            - 5 * sheep.sign() * (sheep.abs() + 0.2 - task.extent).relu()
        )
        return velocity

    def flock(self, s: Any) -> SimpleNamespace:
        centre, to_pen = s.body_pos.mean(1), length(s.body_pos - s.pen[:, None])
        radii = length(s.body_pos - centre[:, None])
        furthest = radii.argmax(1) * (self.task.n_sheep > 2)
        stray, mean_radius = pick(s.body_pos, furthest), radii.mean(1, keepdim=True)
        return SimpleNamespace(
            centre=centre,
            stray=stray,
            collect=stray + 0.2 * normalize(stray - centre) * (self.task.n_sheep > 1),
            drive=centre + (mean_radius + 0.2) * normalize(centre - s.pen),
            mean_radius=mean_radius,
            radius=radii.amax(1),
            distance=to_pen.mean(1),
            penned=(to_pen < self.task.pen_radius).sum(1, dtype=torch.int32),
        )

    def potential(self, s: Any) -> Tensor:
        task, flock = self.task, self.flock(s)
        team = task.penned_factor * flock.penned.to(s.pos) / task.n_sheep
        team = team - task.distance_factor * flock.distance - task.radius_factor * flock.radius
        total: Tensor = team[:, None] - task.approach_factor * length(flock.drive[:, None] - s.pos)
        return total

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task, flock = self.task, self.flock(s)
        success = self.hold(s, flock.penned == task.n_sheep)
        reward = self.potential(s) - self.potential(before) + self.bonus(s, success)
        info = {"pen_distance": flock.distance, "penned": flock.penned}
        return reward, success, info | {"flock_radius": flock.radius}

    def observe(self, s: Any) -> Tensor:
        task, flock = self.task, self.flock(s)
        marks = torch.stack([s.pen, flock.centre, flock.stray, flock.collect, flock.drive], 1)
        shared = [
            s.pen - flock.centre,
            s.body_vel.mean(1),
            flock.mean_radius,
            flock.radius[:, None],
            flock.penned[:, None].to(s.pos) / task.n_sheep,
            s.held[:, None].to(s.pos) / task.hold_steps,
        ]
        sheep = s.body_pos[:, None] - s.pos[:, :, None]
        nearest_first = length(sheep).argsort(dim=2, stable=True)
        parts = [
            s.pos / task.extent,
            s.vel,
            (marks[:, None] - s.pos[:, :, None]).flatten(2),
            torch.cat(shared, 1)[:, None].expand(-1, task.n_agents, -1),
            observe_neighbours(s, self.world),
            sheep.take_along_dim(nearest_first[..., None], 2).flatten(2),
        ]
        return torch.cat(parts, -1)
