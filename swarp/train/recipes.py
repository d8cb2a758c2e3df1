"""MAPPO's hyperparameters, and those that each built-in scenario changes."""

from __future__ import annotations

from typing import Any

from swarp import registry
from swarp._core.options import Options, bounded


class Recipe(Options):
    """How a scenario is trained.

    Attributes:
        target: training stops once the solve rate is clearly past this.
        minutes: the default time limit.
        n_envs: the total number of envs, split among the ranks.
        steps: steps of each env in an iteration.
        epochs: passes over an iteration's steps.
        minibatches: gradient steps in an epoch.
        width: units in each of the two hidden layers of the actor and of the critic.
        learning_rate: Adam's initial learning rate.
        anneal_steps: env-steps over which the rate falls to `final_rate` times that.
        gamma: the discount.
        lmbda: the decay of generalised advantage estimation.
        clip: PPO's clip range: how far a probability ratio may move from 1 and still gain.
        entropy: the weight of the entropy bonus, which falls with the learning rate.
        max_kl: the KL divergence from the rollout's policy at which an iteration's updates stop.
        start_scale: the initial standard deviation of the noise that is added before the tanh.
        pace: the most that `difficulty`, which starts at 0, moves in an iteration. 0 keeps it full.
        pass_rate: the solve rate above which `difficulty` rises, and below which it falls.
        eval_every: iterations between evaluations. Each also writes a checkpoint.
        eval_episodes: episodes in one evaluation.
    """

    target: float = bounded(0.99, above=0.0, most=1.0)
    minutes: float = bounded(10.0, above=0.0)
    n_envs: int = bounded(512, least=1, most=2**24)
    steps: int = bounded(32, least=1, most=4096)
    epochs: int = bounded(2, least=1, most=100)
    minibatches: int = bounded(16, least=1, most=4096)
    width: int = bounded(64, least=1, most=8192)
    learning_rate: float = bounded(3e-3, above=0.0)
    anneal_steps: int = bounded(10_000_000, least=1)
    final_rate: float = bounded(0.1, least=0.0, most=1.0)
    gamma: float = bounded(0.98, least=0.0, most=1.0)
    lmbda: float = bounded(0.9, least=0.0, most=1.0)
    clip: float = bounded(0.2, above=0.0, most=0.99)
    entropy: float = bounded(0.002, least=0.0)
    max_kl: float = bounded(0.05, above=0.0)
    start_scale: float = bounded(0.6, least=0.02, most=1.5)
    pace: float = bounded(0.05, least=0.0, most=1.0)
    pass_rate: float = bounded(0.5, above=0.0, most=0.99)
    eval_every: int = bounded(10, least=1)
    eval_episodes: int = bounded(1024, least=1, most=2**20)


RECIPES: dict[str, dict[str, Any]] = registry.built_in_recipes()
"""How each built-in scenario's recipe differs from the defaults. Add your own scenario's here."""
