"""Evaluates a run's best policy on held-out episodes, against the expert and random actions."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch

from swarp._core.options import PathLike
from swarp.environment import Environment
from swarp.evaluation import Episodes, Policy, expert, has_expert, play, random_policy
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
    policies = {"policy": load_policy(run_dir)}
    task_changed(run_dir)
    env = held_out(run_dir, episodes, seed=check_seed(seed), **keywords)
    if has_expert(env):
        policies["expert"] = expert(env)
    policies["random"] = random_policy(env, seed)
    return {name: play(env, policy, seed) for name, policy in policies.items()}


def save_trajectories(env: Environment, policy: Policy, path: PathLike) -> None:
    """Write an episode of each env to an .npz file, which `docs/training.md` describes."""
    steps: list[dict[str, torch.Tensor]] = []
    shown = ("pos", "heading", "radius", "outline") if env.world.has_shaped_agents else ("pos",)

    def watch(obs: torch.Tensor, **results: torch.Tensor) -> None:
        record = {"obs": obs} | {name: env.state[name] for name in shown} | results
        steps.append({name: tensor.to("cpu", copy=True) for name, tensor in record.items()})

    episodes = play(env, policy, env.settings.seed, watch)
    arrays: dict[str, Any] = {name: t.numpy() for name, t in vars(episodes).items()}
    for name in steps[-1]:
        series = torch.stack([step[name] for step in steps if name in step], 1)
        ends = episodes.lengths + (1 if name in steps[0] else 0)  # the initial state adds a row
        series[torch.arange(series.shape[1]) >= ends[:, None]] = torch.nan
        arrays[name] = series.numpy()
    write_atomic(Path(path), lambda f: np.savez_compressed(f, format=TRAJECTORY_FORMAT, **arrays))
