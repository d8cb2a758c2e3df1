"""Time a step of `SwarpVecEnv` beside SuperSuit's route from PettingZoo to Stable-Baselines3.

Both play navigation on the CPU, with one sub-env for each agent, the same random actions, and
episodes that end at an even rate. Needs the `sb3` and `pettingzoo` extras, and SuperSuit.
"""

import itertools

import numpy as np
import supersuit
import torch
import tyro
from stable_baselines3.common.vec_env import VecEnv

from swarp.cli.timing import hardware, median_seconds
from swarp.interop.pettingzoo import parallel_env
from swarp.interop.sb3 import SwarpVecEnv

EPISODE_STEPS = 100
OPTIONS = {"device": "cpu", "max_steps": EPISODE_STEPS}


def batched(ages: torch.Tensor) -> VecEnv:
    envs = SwarpVecEnv("navigation", n_envs=len(ages), **OPTIONS)
    envs.reset()
    envs.env.state.steps = ages
    return envs


def through_supersuit(ages: torch.Tensor, workers: int) -> VecEnv:
    one = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env("navigation", **OPTIONS))
    envs = supersuit.concat_vec_envs_v1(one, len(ages), workers, "stable_baselines3")
    envs.reset()
    if workers <= 1:  # a worker's envs are out of reach, and all end at once
        for copy, age in zip(envs.venv.vec_envs, ages, strict=True):
            copy.par_env.env.state.steps = age
    return envs


def step_seconds(envs: VecEnv, seconds: float) -> float:
    shape = EPISODE_STEPS, envs.num_envs, *envs.action_space.shape
    actions = itertools.cycle(np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32))

    def step() -> None:
        envs.step(next(actions))

    step()
    result = median_seconds(step, torch.device("cpu"), seconds)
    envs.close()
    return result


def main(n_envs: int = 256, seconds: float = 3.0, workers: int = 0) -> None:
    """Time both routes.

    Args:
        n_envs: envs of four agents.
        seconds: spent on timing each route.
        workers: SuperSuit's `num_cpus`.
    """
    ages = torch.arange(n_envs) * EPISODE_STEPS // n_envs
    theirs = step_seconds(through_supersuit(ages, workers), seconds)
    ours = step_seconds(batched(ages), seconds)
    print(hardware(torch.device("cpu")))
    print(f"SuperSuit: {theirs * 1e3:.3f} ms a step of {n_envs} envs")
    print(f"SwarpVecEnv: {ours * 1e3:.3f} ms, {theirs / ours:.1f}x")


if __name__ == "__main__":
    tyro.cli(main)
