"""The goals of `maze`, for goal-conditioned RL and search."""

from __future__ import annotations

from torch import Tensor

from swarp.goals import Goals
from swarp.reference import wall_grid


class Maze(Goals):
    reveals = ("to_goal", "near_goal")

    def check(self, goal: Tensor) -> None:
        super().check(goal)
        world, state = self.env.world, self.env.state
        if wall_grid.blocked_at(state, world, wall_grid.cells_of(world, goal), True).any():
            raise ValueError("a goal must not be in a wall")
