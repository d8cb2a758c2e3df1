"""Evaluates a run's best policy on held-out episodes, beside baselines or against a rival."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from swarp._core.options import PathLike
from swarp.environment import Environment
from swarp.evaluation import Episodes, Policy, baselines, following, play
from swarp.settings import check_seed
from swarp.train.config import Config
from swarp.train.fingerprint import difference, fingerprint, warn_of
from swarp.train.storage import POLICY, load, load_policy, reading, write_atomic

HELD_OUT = 2**41
"""The global index of the first held-out env. Neither training nor validation reaches it."""

TRAJECTORY_FORMAT = 1


def held_out(run_dir: PathLike, episodes: int, **keywords: Any) -> Environment:
    """A run's env at full difficulty, playing held-out episodes. `keywords` go to `make`."""
    settings = {"n_envs": episodes, "env_offset": HELD_OUT, "seed": 0}
    return Config.load(run_dir).make(**settings | keywords)


def task_changed(run_dir: PathLike) -> bool | None:
    """Whether a run's task has changed since its policy was stored, with a warning if so.

    It is None for a policy that has no fingerprint of its task.
    """
    now, stored = fingerprint(Config.load(run_dir)), load(path := Path(run_dir, POLICY))
    with reading(path):
        change = difference(stored, now)
    warn_of(change, run_dir)
    return None if change is None else bool(change)


def evaluate(
    run_dir: PathLike, episodes: int = 1024, *, seed: int = 0, **keywords: Any
) -> dict[str, Episodes]:
    """Play the same held-out episodes under "policy", "expert" if there is one, and "random"."""
    policy = load_policy(run_dir)
    task_changed(run_dir)
    env = held_out(run_dir, episodes, seed=check_seed(seed), **keywords)
    policies = {"policy": policy} | baselines(env, seed)
    return {name: play(env, each, seed, metrics=True) for name, each in policies.items()}


class Record(NamedTuple):
    """A count of episodes. A group wins if its return is higher than every other group's."""

    wins: int
    draws: int
    losses: int


def match(
    run_dir: PathLike, against: PathLike, episodes: int = 1024, *, seed: int = 0, **keywords: Any
) -> dict[str, Record]:
    """Let one run's policy play each group in turn, and another's the rest, in the first's env."""
    ours, theirs = load_policy(run_dir), load_policy(against)
    if ours.roster is None or len(ours.roster.acting) < 2:
        raise ValueError(f"a match needs two groups that act, and {run_dir} has one")
    first, second = Config.load(run_dir), Config.load(against)
    alike = theirs.roster is not None and theirs.roster.plain() == ours.roster.plain()
    same_actions = first.action_settings() == second.action_settings()
    if not (first.scenario == second.scenario and alike and same_actions):
        raise ValueError(
            f"{run_dir} and {against} must have the same scenario, groups, observations and actions"
        )
    for each in (run_dir, against):
        task_changed(each)
    env = held_out(run_dir, episodes, seed=check_seed(seed), **keywords)
    records = {}
    for group, members in env.groups.acting.items():
        both = _mixed(following(env, ours), following(env, theirs), members.rows)
        returns = play(env, both, seed).group_returns
        own, best = returns.pop(group), torch.stack(list(returns.values())).amax(0)
        drawn = torch.isclose(own, best, atol=1e-6)
        outcomes = ~drawn & (own > best), drawn, ~drawn & (own < best)
        records[group] = Record(*(int(each.sum()) for each in outcomes))
    return records


def _mixed(ours: Policy, theirs: Policy, rows: slice) -> Policy:
    """One policy for some agents, and another for the rest."""

    def act(obs: Tensor) -> Tensor:
        actions = theirs(obs)
        actions[:, rows] = ours(obs)[:, rows]
        return actions

    return act


def save_trajectories(env: Environment, policy: Policy, path: PathLike) -> None:
    """Write an episode of each env to an .npz file, which `docs/training.md` describes."""
    steps: list[dict[str, torch.Tensor]] = []
    shown = ("pos", "heading", "radius", "outline") if env.world.has_shaped_agents else ("pos",)

    def watch(obs: torch.Tensor, **results: torch.Tensor) -> None:
        record = {"obs": obs} | {name: env.state[name] for name in shown} | results
        steps.append({name: tensor.to("cpu", copy=True) for name, tensor in record.items()})

    episodes = play(env, policy, env.settings.seed, watch)
    arrays: dict[str, Any] = {
        name: each.numpy() for name, each in vars(episodes).items() if isinstance(each, Tensor)
    }
    for name in steps[-1]:
        series = torch.stack([step[name] for step in steps if name in step], 1)
        series = series if series.is_floating_point() else series.double()  # to hold NaN
        ends = episodes.lengths + (1 if name in steps[0] else 0)  # the initial state adds a row
        series[torch.arange(series.shape[1]) >= ends[:, None]] = torch.nan
        arrays[name] = series.numpy()
    write_atomic(Path(path), lambda f: np.savez_compressed(f, format=TRAJECTORY_FORMAT, **arrays))
