"""The trainer's hyperparameters, and those that each built-in scenario changes."""

from __future__ import annotations

from typing import Any, Literal

from swarp import registry
from swarp._core.options import Options, bounded


class Recipe(Options):
    """How a scenario is trained.

    Attributes:
        target: training stops once the solve rate is clearly past this. With None, or for a task
            that has no success, it spends a fixed budget.
        minutes: the default time limit of a run that has a target.
        network: the actor: "mlp", "gru", "attention", or a name given to `register_network`.
        neighbours: with attention, how many of its nearest team-mates an agent attends to, by the
            part "pos" of their observations. With None it attends to all of them.
        critic: besides an agent's own observation, its value comes from every other agent's
            ("team", as in MAPPO), from nothing ("agent", as in IPPO), or from `env.global_state()`.
        share: who shares weights: each "group", "none" of the agents, or all "rivals", which are
            groups of the same size, observation width and actions.
        width: units in each hidden layer of the actor and of the critic.
        precision: that of the networks' arithmetic in training. Their weights are always float32.
            "auto" is bfloat16 for an MLP on a device that has instructions for it.
        n_envs: the total number of envs, split among the ranks.
        steps: steps of each env in an iteration.
        epochs: passes over an iteration's steps.
        minibatches: gradient steps in an epoch.
        optimizer: "muon" takes the hidden layers' matrices, and leaves the rest to Adam.
        learning_rate: the initial learning rate.
        anneal_steps: env-steps over which the rate falls to `final_rate` times that. Without a
            target, it is also the default budget.
        target_kl: the actor's rate is held down so that an iteration's mean KL divergence from
            the rollout's policy stays near this, or below it. None turns that off.
        max_kl: the KL divergence at which the rest of an iteration's updates are skipped.
        gamma: the discount.
        lmbda: the decay of generalised advantage estimation.
        clip: PPO's clip range: how far a probability ratio may move from 1 and still gain.
        entropy: the weight of the entropy bonus, which falls with the learning rate.
        start_scale: the initial standard deviation of the noise that is added before the tanh.
        self_play: the share of the envs in which one group is played by one of its past policies.
        pool_size: how many past policies are kept.
        pool_every: iterations between additions to that pool.
        pace: the most that `difficulty`, which starts at 0, moves in an iteration. 0 keeps it full.
        pass_rate: the solve rate above which `difficulty` rises, and below which it falls.
        eval_every: iterations between evaluations. Each also writes a checkpoint.
        eval_episodes: episodes in one evaluation.
    """

    target: float | None = bounded(0.99, above=0.0, most=1.0)
    minutes: float = bounded(10.0, above=0.0)
    network: str = "mlp"
    neighbours: int | None = bounded(None, least=1, most=1024)
    critic: Literal["team", "agent", "state"] = "team"
    share: Literal["group", "none", "rivals"] = "group"
    width: int = bounded(64, least=1, most=8192)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    n_envs: int = bounded(512, least=1, most=2**24)
    steps: int = bounded(32, least=1, most=4096)
    epochs: int = bounded(1, least=1, most=100)
    minibatches: int = bounded(16, least=1, most=4096)
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: float = bounded(6e-3, above=0.0)
    anneal_steps: int = bounded(10_000_000, least=1)
    final_rate: float = bounded(0.1, least=0.0, most=1.0)
    target_kl: float | None = bounded(0.02, above=0.0)
    max_kl: float = bounded(0.15, above=0.0)
    gamma: float = bounded(0.98, least=0.0, most=1.0)
    lmbda: float = bounded(0.9, least=0.0, most=1.0)
    clip: float = bounded(0.2, above=0.0, most=0.99)
    entropy: float = bounded(0.002, least=0.0)
    start_scale: float = bounded(0.6, least=0.02, most=1.5)
    self_play: float = bounded(0.0, least=0.0, most=1.0)
    pool_size: int = bounded(16, least=1, most=1024)
    pool_every: int = bounded(10, least=1)
    pace: float = bounded(0.05, least=0.0, most=1.0)
    pass_rate: float = bounded(0.5, above=0.0, most=0.99)
    eval_every: int = bounded(10, least=1)
    eval_episodes: int = bounded(1024, least=1, most=2**20)

    def check(self) -> None:
        if self.neighbours and self.network != "attention":
            raise ValueError(f"neighbours needs network='attention', not {self.network!r}")


RECIPES: dict[str, dict[str, Any]] = registry.built_in_recipes()
"""How each built-in scenario's recipe differs from the defaults. Add your own scenario's here."""

ON_CUDA = {"n_envs": 8192}
"""What a GPU changes in any scenario's recipe, since it takes a large batch as fast as a small."""


def recipe_of(scenario: str) -> dict[str, Any]:
    """The entry of `RECIPES` for a scenario, or else for the nearest of its bases that has one."""
    if scenario in RECIPES or scenario not in registry.SCENARIOS:
        return RECIPES.get(scenario, {})
    names = (name for cls in registry.SCENARIOS[scenario].__mro__ for name in names_of(cls))
    return next((RECIPES[name] for name in names if name in RECIPES), {})


def names_of(cls: type) -> list[str]:
    """The names under which a scenario's class is registered."""
    return list(registry._entries_of(cls))
