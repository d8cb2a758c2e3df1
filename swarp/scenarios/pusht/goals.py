"""The goals of `pusht`, for goal-conditioned RL and search."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from swarp.goals import Goals
from swarp.reference.geometry import length, unit_at
from swarp.scenarios.pusht import REACH
from swarp.scenarios.pusht.oracle import coverage


class PushT(Goals):
    """A goal is a pose: x, y, and the cosine and sine of the heading."""

    fields = ("goal", "goal_axis")
    reveals = ("tee_to_goal", "goal_axis", "error", "remaining", "remaining_along", "match")

    def achieved(self, state: Any) -> Tensor:
        return torch.cat([state["body_pos"][:, 0], unit_at(state["body_angle"][:, 0])], -1)

    def reached(self, achieved: Tensor, desired: Tensor) -> Tensor:
        # Skip poses too far apart to match. Only the share of the T that is off the target shifts
        # the centroid, and by at most the span of both shapes, which bounds the offset.
        least = float(self.task.success_coverage)
        near = length(achieved[..., :2] - desired[..., :2]) <= 2 * REACH * (1 - least) / least
        (pos, axis), (goal, goal_axis) = (pose[near].split(2, 1) for pose in (achieved, desired))
        parts = self.env.world.bodies[0].parts
        tee = SimpleNamespace(
            part_pos=pos.new_tensor([[part.pos for part in parts]]),
            part_core=pos.new_tensor([[part.core for part in parts]]),
            goal=goal,
            goal_axis=goal_axis / length(goal_axis)[:, None],
        )
        covered = coverage(tee, pos, torch.atan2(axis[:, 1], axis[:, 0]))
        return near.masked_scatter(near, covered >= least)

    def check(self, goal: Tensor) -> None:
        super().check(goal)
        if ((length(goal[..., 2:]) - 1).abs() > 1e-4).any():
            raise ValueError("a pose's last two numbers must be a cosine and a sine")
