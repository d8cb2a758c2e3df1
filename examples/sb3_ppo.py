"""Train Stable-Baselines3's PPO on a batch of envs, with one policy for a group's agents."""

import numpy as np
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

from swarp.interop.sb3 import SwarpVecEnv


def main(
    scenario: str = "navigation",
    rounds: int = 30,
    n_envs: int = 256,
    steps: int = 16,
    seed: int = 0,
) -> float:
    """Train PPO, and return the share of held-out episodes that it solves.

    Args:
        scenario: a name from `swarp list`.
        rounds: rounds of collection and training.
        n_envs: envs stepped together.
        steps: steps of each env in a round.
        seed: of the policy and the episodes.
    """
    envs = VecMonitor(SwarpVecEnv(scenario, n_envs=n_envs))
    model = PPO(
        "MlpPolicy",
        envs,
        n_steps=steps,
        batch_size=2048,
        n_epochs=4,
        learning_rate=3e-3,
        gamma=0.9,
        policy_kwargs={"log_std_init": -0.5},
        seed=seed,
    )
    model.learn(rounds * steps * envs.num_envs)

    held_out = VecMonitor(SwarpVecEnv(scenario, n_envs=n_envs, seed=seed, env_offset=n_envs))
    solved = []

    def count(step: dict, _: dict) -> None:
        if step["done"]:
            solved.append(step["info"]["is_success"])

    evaluate_policy(model, held_out, held_out.num_envs, callback=count)
    print(f"solves {np.mean(solved):.3f} of {n_envs} held-out episodes")
    return float(np.mean(solved))


if __name__ == "__main__":
    tyro.cli(main)
