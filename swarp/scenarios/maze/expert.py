"""Follow a shortest path from cell to cell, and swerve around the others.

The observation does not hold the map, so this reads any new one from the env's state.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from swarp._world.maps.grid import Array
from swarp._world.maps.paths import moves_graph
from swarp.evaluation import Policy
from swarp.reference.wall_grid import cells_of, centres
from swarp.scenarios._steering import Parts, before_goal, capped, length, rows, swerve, unit


class _FlowFields:
    """For each goal in use, the next step of a shortest path from each cell, in one byte a cell."""

    def __init__(self, env: Any) -> None:
        self.env, self.grid = env, env.world.wall_grid
        self._graph = moves_graph(self.grid.blocked)
        n_maps = env.n_envs if self.grid.per_env else 0
        self._walls = np.zeros((n_maps, *self.grid.blocked.shape), bool)
        self._goals = np.full((env.n_envs, env.n_agents), -1)
        self._fields = np.empty(self._goals.shape, object)

    def _search(self, graph: Any, goals: Array) -> Array:
        """The step `[goals, cells]` toward each goal, encoded as 3 * (dy + 1) + dx + 1."""
        cells, columns = np.arange(graph.shape[0]), self.grid.columns
        onward = dijkstra(graph, indices=goals, return_predecessors=True)[1]
        onward = np.where(onward < 0, cells, onward)
        dy, dx = onward // columns - cells // columns, onward % columns - cells % columns
        codes: Array = 3 * (dy + 1) + dx + 1
        return codes.astype(np.uint8)

    def steps(self, cells: Array, goals: Array) -> Array:
        """The next steps `[E, A, 2]` from `cells` to `goals`, which are flat indices `[E, A]`."""
        stale = goals != self._goals
        if self.grid.per_env:
            walls = self.env.state.wall_cells.cpu().numpy()
            for e in np.flatnonzero(stale.any(1) | (walls != self._walls).any((1, 2))):
                for i, field in enumerate(self._search(moves_graph(walls[e]), goals[e])):
                    self._fields[e, i] = field
            self._walls = walls.copy()
        elif stale.any():
            known = dict(zip(self._goals.flat, self._fields.flat, strict=True))
            for e, i in np.argwhere(stale):
                if goals[e, i] not in known:
                    known[goals[e, i]] = self._search(self._graph, goals[e, i])
                self._fields[e, i] = known[goals[e, i]]
        self._goals = goals
        codes = np.array([p[k] for p, k in zip(self._fields.flat, cells.flat, strict=True)], int)
        return np.stack([codes % 3 - 1, codes // 3 - 1], -1).reshape(*cells.shape, 2)


def expert(env: Any) -> Policy:
    flow_fields = _FlowFields(env)

    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        task, world = env.scenario, env.world
        pos, to_goal = seen.pos, seen.to_goal
        here, there = cells_of(world, pos), cells_of(world, env.state.goal)
        flat = ((cells.cpu().numpy() @ (1, world.wall_grid.columns)) for cells in (here, there))
        step = torch.as_tensor(flow_fields.steps(*flat), device=obs.device)
        onward = unit(centres(world, here + step, obs) - pos) * task.max_speed
        wanted = torch.where(step.any(-1, True), onward, capped(to_goal / task.dt, task.max_speed))
        offsets = rows(seen.neighbours, 4)[..., :2]
        gaps = before_goal(length(offsets) - 2 * task.agent_radius, to_goal)
        return capped(swerve(wanted, offsets, gaps, 2 * task.agent_radius), task.max_speed)

    return policy
