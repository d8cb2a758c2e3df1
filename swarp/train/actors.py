"""Makes the untrained actors that a recipe asks for in an env."""

from __future__ import annotations

from typing import Any

import torch

from swarp.environment import Environment
from swarp.train.distributions import Categorical, Distribution, Gaussian, by_slot
from swarp.train.normalizers import DTYPE
from swarp.train.policy import Actor, Design
from swarp.train.recipes import Recipe


def make_actors(env: Environment, recipe: Recipe) -> list[Actor]:
    """An actor for each acting group, or for each set of rivals that share one."""
    actors = []
    for groups in _sharing(env, recipe):
        members = env.groups[groups[0]]
        design = Design(
            groups=groups,
            obs_dim=members.obs_dim,
            width=recipe.width,
            network=recipe.network,
            action_mode=env.action_space.mode,
            copies=len(members.agents) if recipe.share == "none" else 1,
            neighbours=recipe.neighbours,
            position=_position(env, groups[0]) if recipe.neighbours else (),
        )
        actor = Actor(design, _distribution(env, groups[0], recipe.start_scale, design.copies))
        _check_outputs(actor, len(members.agents))
        actors.append(actor.to(env.device))
    return actors


def _distribution(env: Environment, group: str, scale: float, copies: int) -> Distribution:
    members, counts = env.groups[group], env.action_counts
    own = (members.rows, slice(members.act_dim))
    if counts is None:
        low, high = by_slot(*(bound[own] for bound in env.action_bounds))
        return Gaussian(low, high, scale, copies)
    [table] = by_slot(counts.view(env.n_agents, -1)[own])
    return Categorical(table, flat=env.action_space.flattened)


def _sharing(env: Environment, recipe: Recipe) -> list[list[str]]:
    """The acting groups, in lists that each share their weights."""
    if recipe.share != "rivals":
        return [[group] for group in env.groups.acting]
    alike: dict[Any, list[str]] = {}
    for group, members in env.groups.acting.items():
        actions = [table.tolist() for table in _distribution(env, group, 1.0, 1).buffers()]
        alike.setdefault((len(members.agents), members.obs_dim, repr(actions)), []).append(group)
    if len(alike) == len(env.groups.acting):
        sizes = (f"{name} has {n} that observe {d}" for (n, d, _), [name] in alike.items())
        raise ValueError(
            "share='rivals' needs two groups with the same number of agents, observation width "
            f"and actions, but {', and '.join(sizes)}"
        )
    return list(alike.values())


def _position(env: Environment, group: str) -> tuple[int, int]:
    """Where the newest "pos" lies in a group's observation, once its padding is left out."""
    part = env.obs_slices.get(
        f"{group}.pos", None if env.world.groups else env.obs_slices.get("pos")
    )
    if part is None:
        raise ValueError(f"neighbours needs a part named 'pos' in the observation of {group}")
    frames = env.settings.frame_stack
    padding = (env.obs_dim - env.groups[group].obs_dim) // frames * (frames - 1)
    return part.start - padding, part.stop - padding


@torch.no_grad()
def _check_outputs(actor: Actor, n_agents: int) -> None:
    """Try the network once, so that a user's own is refused before any training."""
    obs = torch.zeros(2, n_agents, actor.design.obs_dim, dtype=DTYPE)
    outputs, _ = actor(obs, obs.new_zeros(2, n_agents, actor.memory_size))
    wanted = [2, n_agents, actor.distribution.n_outputs]
    got = list(outputs.shape) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
    if got != wanted:
        raise ValueError(
            f"the network {actor.design.network} must map {list(obs.shape)} to {wanted}, got {got}"
        )
