"""Time a step among few and among many fixed obstacles, at equal density."""

import itertools
import math
import statistics
import time

import numpy as np
import torch
import tyro
from rich.table import Table

import swarp
from swarp.cli.common import console

RADIUS = 0.1


class Pillars(swarp.Scenario):
    """Agents among round pillars, one at a random place in each square metre."""

    n_agents: int = 8
    n_obstacles: int = 10
    control: str = "velocity"
    lidar: swarp.Lidar | None = None

    def world(self) -> swarp.WorldConfig:
        rows = max(k for k in range(1, math.isqrt(self.n_obstacles) + 1) if self.fills(k))
        counts = np.array([self.n_obstacles // rows, rows])
        corners = np.argwhere(np.ones(counts)) - counts / 2
        places = corners + np.random.default_rng(0).uniform(RADIUS, 1 - RADIUS, corners.shape)
        return swarp.WorldConfig(
            agents=[swarp.Holonomic(control=self.control)] * self.n_agents,
            obstacles=[swarp.Circle(radius=RADIUS, pos=place) for place in places],
            half_extent=counts / 2,
        )

    def fills(self, rows: int) -> bool:
        return self.n_obstacles % rows == 0

    def reward(self, e: int, i: int):
        return self.vel[e, i][0]

    def observe(self, e: int, i: int):
        return [self.pos[e, i], self.vel[e, i], self.lidar.scan(e, i) if self.lidar else []]


def agent_step_ns(env: swarp.Environment, episodes: int = 7) -> float:
    """The median over episodes of random actions, each of which includes one reset."""
    low, high = env.action_bounds
    unit = torch.rand(env.max_steps, env.n_envs, *low.shape, device=env.device)
    actions, times = low + (high - low) * unit, []
    env.reset()
    for _ in range(episodes):
        start = time.perf_counter()
        for action in actions:
            reward = env.step(action)[1]
        reward.sum().item()  # this waits for the device
        times.append(time.perf_counter() - start)
    return 1e9 * statistics.median(times) / math.prod(actions.shape[:3])


def table(
    obstacles: tuple[int, ...] = (10, 1000),
    envs: int = 1024,
    per_env: bool = False,
    device: str | None = None,
) -> Table:
    """With `per_env`, each env has a copy of the obstacles and tests them all."""
    counts = (f"{count} obstacles, ns an agent" for count in obstacles)
    result = Table("Control", "Lidar", *counts, "Last over first")
    for control, lidar in itertools.product(("velocity", "force"), (None, swarp.Lidar(range=1.0))):
        costs = []
        for count in obstacles:
            scenario = Pillars(n_obstacles=count, control=control, lidar=lidar)
            env = swarp.make(scenario, n_envs=envs, device=device, seed=0, auto_reset=True)
            if per_env:
                env.state.obstacle_pos = env.state.obstacle_pos
            costs.append(agent_step_ns(env))
        cells = [*(f"{cost:.0f}" for cost in costs), f"{costs[-1] / costs[0]:.2f}"]
        result.add_row(control, "12 rays of 1 m" if lidar else "none", *cells)
    return result


if __name__ == "__main__":
    console().print(tyro.cli(table, description=__doc__))
