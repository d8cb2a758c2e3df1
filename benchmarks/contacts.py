"""What contacts cost: the tasks with bodies, and crowds of touching discs.

Tasks run under their experts and under random actions. Only `env.step` is timed.
"""

import math
import time

import torch
import tyro

import swarp
from swarp import Holonomic, WorldConfig
from swarp.evaluation import random_policy

TASKS = ("pusht", "transport", "balance", "joint_passage", "caging", "shepherding")
CROWDED_AGENTS = 4000


class Crowd(swarp.Scenario):
    """Discs under force control, with room to gather at the origin."""

    def world(self) -> WorldConfig:
        agents = [Holonomic(control="force", drag=1.0)] * self.n_agents
        return WorldConfig(agents=agents, half_extent=0.1 * math.sqrt(self.n_agents) + 0.3)

    def observe(self, e: int, i: int) -> swarp.vec2:
        return self.pos[e, i]


def inward(obs: torch.Tensor) -> torch.Tensor:
    return -obs / obs.norm(dim=-1, keepdim=True).clamp_min(0.05)


def seconds_a_step(env: swarp.Environment, policy, warm_up: int, steps: int) -> float:
    obs, total = env.reset(), 0.0
    for step in range(warm_up + steps):
        actions = policy(obs)
        start = time.perf_counter()
        obs = env.step(actions)[0]
        total += (time.perf_counter() - start) * (step >= warm_up)
    return total / steps


def main(n_envs: int = 4096, crowds: tuple[int, ...] = (20, 200, 1000)) -> None:
    print("| Scenario | M env-steps/s, expert | Random actions |\n|---|---|---|")
    for name in TASKS:
        env = swarp.make(name, n_envs=n_envs, device="cpu", auto_reset=True, seed=0)
        expert, chance = (
            n_envs / seconds_a_step(env, policy, warm_up=50, steps=200) / 1e6
            for policy in (swarp.expert(env), random_policy(env))
        )
        print(f"| `{name}` | {expert:.2f} | {chance:.2f} |", flush=True)
    print("\n| Touching discs | µs an agent |\n|---|---|")
    for n in crowds:
        envs = CROWDED_AGENTS // n
        env = swarp.make(Crowd, n_agents=n, n_envs=envs, device="cpu", seed=0, max_steps=10**6)
        seconds = seconds_a_step(env, inward, warm_up=120, steps=40)
        print(f"| {n} | {seconds / (envs * n) * 1e6:.2f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
