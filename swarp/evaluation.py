"""The expert and baseline policies, and the share of episodes that a policy solves."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from swarp import registry
from swarp.environment import Environment

Policy = Callable[[Tensor], Tensor]


def adapted(env: Environment, policy: Policy) -> Policy:
    """A policy of one frame and continuous actions, as one for `env`'s stack and action mode."""
    chosen, counts = env.settings, env.action_counts
    frame, (low, high) = env.obs_dim // chosen.frame_stack, env.action_bounds
    bins = chosen.action_bins
    used = torch.tensor([len(agent.actions) for agent in env.world.agents], device=env.device)
    digits = used[:, None] - 1 - torch.arange(env.act_dim, device=env.device)

    def adapter(obs: Tensor) -> Tensor:
        actions = policy(obs[..., -frame:])
        if counts is None:
            return actions
        levels = (((actions - low) / (high - low)).clamp(0, 1) * (bins - 1)).round().long() * (
            digits >= 0
        )
        return levels if counts.ndim == 2 else (levels * bins ** digits.clamp_min(0)).sum(-1)

    return adapter


def expert(env: Environment) -> Policy:
    """The scenario's scripted controller, as a function from observations to actions."""
    return adapted(env, registry.companion(env.scenario, "expert")(env))


def random_policy(env: Environment, seed: int = 0) -> Policy:
    """Actions uniform within their bounds, from a generator of its own."""
    generator = torch.Generator(env.device).manual_seed(seed)
    (low, high), counts = env.action_bounds, env.action_counts

    def policy(obs: Tensor) -> Tensor:
        shape = low.shape if counts is None else counts.shape
        unit = low.new_empty(env.n_envs, *shape).uniform_(generator=generator)
        return (
            low + (high - low) * unit
            if counts is None
            else (unit * counts).long().minimum(counts - 1)
        )

    return policy


def idle_policy(env: Environment) -> Policy:
    """Actions of zero."""
    return adapted(env, lambda obs: obs.new_zeros(env.n_envs, env.n_agents, env.act_dim))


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
