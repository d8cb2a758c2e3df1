"""Baseline policies, and the share of episodes that a policy solves."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from swarp.environment import Environment

Policy = Callable[[Tensor], Tensor]


def random_policy(env: Environment, seed: int = 0) -> Policy:
    """Actions uniform within their bounds, from a generator of its own."""
    generator = torch.Generator(env.device).manual_seed(seed)
    low, high = env.action_bounds

    def policy(obs: Tensor) -> Tensor:
        unit = low.new_empty(env.n_envs, *low.shape).uniform_(generator=generator)
        return low + (high - low) * unit

    return policy


def idle_policy(env: Environment) -> Policy:
    """Actions of zero."""
    return lambda obs: obs.new_zeros(env.n_envs, env.n_agents, env.act_dim)


@torch.no_grad()
def solve_rate(env: Environment, policy: Policy, seed: int | None = None) -> float:
    """Reset `env`, play one episode in each of its envs, and return the share that succeeded."""
    obs = env.reset(seed)
    solved = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
    playing = ~solved
    while playing.any():
        obs, _, terminated, truncated, info = env.step(policy(obs))
        solved |= playing & info["success"]
        playing &= ~(terminated | truncated)
    return int(solved.sum()) / env.n_envs
