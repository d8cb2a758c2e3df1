"""The oracle of `maze`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp.reference import wall_grid
from swarp.reference.geometry import from_walls, length
from swarp.reference.lidar import scan
from swarp.reference.oracle import Oracle, put
from swarp.reference.sensors import neighbour_distances, observe_neighbours


class Maze(Oracle):
    def generate(self, s: Any) -> None:
        task, device = self.task, s.pos.device
        index = torch.arange(task.rows * task.columns, device=device)
        cells = torch.stack([index % task.columns, index // task.columns], -1)
        chosen = streams.unit_square(s, index, 5)[..., 0] < task.density
        around = (cells[:, None] + wall_grid.window(1, cells)).expand(len(chosen), -1, -1, -1)
        s.wall_cells = torch.zeros_like(s.wall_cells)
        for turn in range(4):
            free = ~wall_grid.blocked_at(s, self.world, around, True)
            sides, corners = free[..., [1, 5, 7, 3]], free[..., [2, 8, 6, 0]]
            arcs = (sides & ~(corners & sides.roll(-1, -1))).sum(-1)
            new = chosen & (arcs <= 1) & (cells[:, 0] % 2 + cells[:, 1] % 2 * 2 == turn)
            left = (~s.wall_cells).sum((1, 2))[:, None] - new.cumsum(1)
            s.wall_cells = s.wall_cells | (new & (left >= 2 * task.n_agents)).view_as(s.wall_cells)

    def candidate_cells(self, s: Any) -> tuple[Tensor, Tensor]:
        """The cells [N, 2] from which starts are drawn, and those from which goals are."""
        grid, columns = self.task.source, self.world.wall_grid.columns  # type: ignore[union-attr]
        if self.task.paired:
            return s.seed.new_tensor(grid.starts), s.seed.new_tensor(grid.goals)
        index = s.seed.new_tensor(grid.mainland if grid else range(self.task.rows * columns))
        cells = torch.stack([index % columns, index // columns], -1)
        return cells, cells

    def start(self, s: Any) -> None:
        task, world = self.task, self.world
        if task.generated:
            self.generate(s)
        starts, goals = self.candidate_cells(s)
        if task.law == "listed":
            s.pos, s.goal = (
                wall_grid.centres(world, cells[: task.n_agents], s.pos).expand_as(s.pos)
                for cells in (starts, goals)
            )
            return

        def row(p: Tensor) -> Tensor:
            return ((p[:, 0] + 1) / 2 * len(starts)).long().clamp_max(len(starts) - 1)

        def vacant(cell: Tensor, taken: Tensor) -> Tensor:
            shared = (wall_grid.cells_of(world, taken) == cell[:, None]).all(-1).any(-1)
            return ~(shared | wall_grid.blocked_at(s, world, cell, True))

        def can_be_start(i: int, p: Tensor) -> Tensor:
            ends = vacant(goals[row(p)], s.goal[:, :i]) if task.paired else True
            return vacant(starts[row(p)], s.pos[:, :i]) & ends

        def can_be_goal(i: int, p: Tensor) -> Tensor:
            return vacant(goals[row(p)], torch.cat([s.goal[:, :i], s.pos[:, i, None]], 1))

        edge = max(3 * task.agent_radius, task.goal_radius + task.max_speed * task.dt)

        def spot(cell: Tensor, i: int, draw: int) -> Tensor:
            shift = (streams.unit_square(s, i, draw) - 0.5) * max(task.cell - edge, 0.0)
            return wall_grid.centres(world, cell, s.pos) + shift

        for i in range(task.n_agents):
            p = self.draw(s, i, 0, 1.0, partial(can_be_start, i))
            s.pos = put(s.pos, i, spot(starts[row(p)], i, 2))
            p = p if task.paired else self.draw(s, i, 1, 1.0, partial(can_be_goal, i))
            s.goal = put(s.goal, i, spot(goals[row(p)], i, 3))

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        task = self.task
        distance, was = length(s.goal - s.pos), length(before.goal - before.pos)
        arrived = distance < task.goal_radius
        s.cost = torch.where(arrived & (was < task.goal_radius), s.cost, s.steps[:, None])
        s.travelled = s.travelled + length(s.pos - before.pos)
        to_agents = neighbour_distances(s, self.world)
        to_cell = wall_grid.nearest_grid_wall(s, self.world, s.pos)[1]
        to_edge = from_walls(self.world, s.pos)[1]
        to_wall = torch.cat([to_cell[..., None], to_edge], -1).min(-1, keepdim=True).values
        gaps = torch.cat([to_wall, to_agents], -1) - s.radius[..., None]
        touching = (gaps < s.radius[..., None] / 10).int()
        info = {
            "distance": distance,
            "progress": was - distance,
            "crowding": (1 - gaps / task.margin).relu().sum(-1),
            "path_length": s.travelled.clone(),
            "wall_collisions": touching[..., 0],
            "agent_collisions": touching[..., 1:].sum(-1, dtype=torch.int32),
            "at_goal": arrived.to(distance).mean(1),
            "makespan": s.cost.amax(1),
            "sum_of_costs": s.cost.sum(1, dtype=torch.int32),
        }
        success = arrived.all(1)
        reward = info["progress"] - task.crowding_penalty * info["crowding"]
        return reward + self.bonus(s, success), success, info

    def observe(self, s: Any) -> Tensor:
        task, world = self.task, self.world
        offset, cells = s.goal - s.pos, wall_grid.cells_of(world, s.pos)
        in_view = cells[:, :, None] + wall_grid.window(task.view, cells)
        parts = [
            s.pos,
            s.vel,
            offset,
            offset / (length(offset)[..., None] + task.cell),
            (s.pos - wall_grid.centres(world, cells, s.pos)) / (task.cell / 2),
            observe_neighbours(s, world, velocity=True),
            wall_grid.blocked_at(s, world, in_view, True).to(s.pos),
        ]
        if task.lidar:
            parts.append(scan(s, world, task.lidar)[0])
        return torch.cat(parts, -1)
