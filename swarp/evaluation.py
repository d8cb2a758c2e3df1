"""The expert and baseline policies, and the share of episodes that a policy solves."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from swarp import registry
from swarp.environment import Environment
from swarp.scenario import Scenario

Policy = Callable[[Tensor], Tensor]

Z = 1.96
"""The half width of a 95% confidence interval, in standard deviations."""

_NOT_METRICS = ("success", "final_obs", "unconverged")


def adapted(env: Environment, policy: Policy) -> Policy:
    """Adapt a continuous policy of one frame to `env`'s frame stack and action mode."""
    frame = env.obs_dim // env.settings.frame_stack
    encode = env.action_space.encoder(*env.action_bounds)
    return lambda obs: encode(policy(obs[..., -frame:]))


def expert(env: Environment) -> Policy:
    """The scenario's scripted controller, as a function from observations to actions."""
    return adapted(env, registry.companion(env.scenario, "expert")(env))


def has_expert(env: Environment) -> bool:
    """Whether there is an expert. An inherited one counts only if its inputs are unchanged."""
    if not registry.has_companion(env.scenario, "expert"):
        return False
    owner = registry.owner_of(env.scenario, "expert")
    try:
        return owner is type(env.scenario) or _acts_as_in(owner, env)
    except (LookupError, RuntimeError):  # it misses a part of the observation, or of another size
        return False


@torch.no_grad()
def _acts_as_in(parent: type[Scenario], env: Environment) -> bool:
    """Whether the expert, in some states of `env`, takes the actions that it would in `parent`."""
    scenario = env.scenario
    if scenario.observation_noise:
        scenario = scenario.replace(observation_noise=0.0)
    settings = env.settings.options() | {"n_envs": 8, "seed": 0, "copy": True}
    ours = Environment(scenario, **settings)
    obs, wander = ours.reset(), random_policy(ours)
    for _ in range(3):
        obs = ours.step(wander(obs))[0]
    actions = expert(ours)(obs)

    try:
        original = parent(**{name: getattr(scenario, name) for name in parent.hints})
    except (TypeError, ValueError):
        return True  # the parent has no such task, so only the parts' names could be checked
    if registry.has_companion(original, "oracle"):  # which needs no compiling
        settings["backend"] = "torch"
    theirs = Environment(
        original, **settings | {"starts": None, "info_keys": None, "stack_info": ()}
    )
    theirs.reset()
    shared = [name for name in theirs.state if name in dir(ours.state) and "_history" not in name]
    if any(theirs.state[name].shape != ours.state[name].shape for name in shared):
        return True  # nor has it such a world
    theirs.runtime.store.adopt({name: ours.state[name] for name in shared})
    expected = expert(theirs)(theirs.observe())
    # Rounding may break a tie in another way, so a few actions may differ.
    return bool(torch.isclose(actions, expected, atol=1e-3).float().mean() > 0.9)


def random_policy(env: Environment, seed: int = 0) -> Policy:
    """A policy that draws actions uniformly within their bounds, from its own generator."""
    generator = torch.Generator(env.device).manual_seed(seed)
    (low, high), counts = env.action_bounds, env.action_counts

    def policy(obs: Tensor) -> Tensor:
        unit = low.new_empty(env.n_envs, *env.action_space.shape).uniform_(generator=generator)
        if counts is None:
            return low + (high - low) * unit
        return (unit * counts).long().minimum(counts - 1)

    return policy


def baselines(env: Environment, seed: int = 0) -> dict[str, Policy]:
    """What a policy is compared with: the "expert" if there is one, and "random" actions."""
    skilled = {"expert": expert(env)} if has_expert(env) else {}
    return skilled | {"random": random_policy(env, seed)}


def following(env: Environment, policy: Policy) -> Policy:
    """Call a recurrent policy's `reset(mask)` for each of `env`'s envs that starts an episode."""
    if not (reset := getattr(policy, "reset", None)):
        return policy
    reset()

    def act(obs: Tensor) -> Tensor:
        reset(env.state.steps == 0)
        return policy(obs)

    return act


def idle_policy(env: Environment) -> Policy:
    """A policy whose actions are all zero."""
    return adapted(env, lambda obs: obs.new_zeros(env.n_envs, env.n_agents, env.act_dim))


@dataclass(frozen=True)
class Episodes:
    """For each episode: whether it succeeded, its agents' mean return, and its length in steps.

    Attributes:
        unconverged: how many of its steps have `info["unconverged"]`.
        group_returns: for each group that acts, the mean return of its acting agents.
        metrics: if asked for, each of the scenario's `info`, as a mean over steps and agents.
    """

    solved: Tensor
    returns: Tensor
    lengths: Tensor
    unconverged: Tensor
    group_returns: dict[str, Tensor] = field(default_factory=dict)
    metrics: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence[Episodes]) -> Episodes:
        def joined(columns: Sequence[Any]) -> Any:
            if isinstance(columns[0], dict):
                return {name: joined([each[name] for each in columns]) for name in columns[0]}
            return torch.cat(list(columns))

        return cls(**joined([vars(part) for part in parts]))

    @property
    def solve_rate(self) -> float:
        return int(self.solved.sum()) / len(self.solved)

    @property
    def unconverged_share(self) -> float:
        """The share of all steps in which the physics solver fell short."""
        return int(self.unconverged.sum()) / int(self.lengths.sum())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% confidence interval of the solve rate."""
        rate, z2_n = self.solve_rate, Z * Z / len(self.solved)
        centre, half = rate + z2_n / 2, math.sqrt(z2_n * rate * (1 - rate) + z2_n * z2_n / 4)
        return max((centre - half) / (1 + z2_n), 0.0), min((centre + half) / (1 + z2_n), 1.0)

    @property
    def return_interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the mean return, or None for a single episode."""
        if len(self.returns) < 2:
            return None
        deviation, mean = map(float, torch.std_mean(self.returns.double()))
        half = Z * deviation / math.sqrt(len(self.returns))
        return mean - half, mean + half


@torch.no_grad()
def play(
    env: Environment,
    policy: Policy,
    seed: int | None = None,
    watch: Callable[..., None] = lambda obs, **step: None,
    *,
    metrics: bool = False,
    sparing: bool = False,
) -> Episodes:
    """Reset `env`, and `policy` if it has a `reset`, and play one episode in each env.

    Args:
        watch: gets each observation, with the `actions` and `rewards` of the step that led to it.
        metrics: whether to average the scenario's `info` too.
        sparing: whether to ask the policy only about the envs that are still playing. It must
            then take any batch and have no memory. This is done on a CPU only.
    """
    watch(obs := env.reset(seed))
    if reset := getattr(policy, "reset", None):
        reset()
    solved = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
    playing, lengths, unconverged = ~solved, solved.long(), solved.long()
    returns = obs.new_zeros(env.n_envs, env.n_agents)
    names = [name for name in env.schema.info if name not in _NOT_METRICS] if metrics else []
    totals = {name: obs.new_zeros(env.n_envs) for name in names}
    while playing.any():
        if sparing and obs.is_cpu and not playing.all():
            rows = playing.nonzero()[:, 0]
            own = policy(obs.index_select(0, rows))
            actions = own.new_zeros(env.n_envs, *own.shape[1:]).index_copy_(0, rows, own)
        else:
            actions = policy(obs)
        obs, reward, terminated, truncated, info = env.step(actions)
        watch(obs, actions=actions, rewards=reward)
        solved |= playing & info["success"]
        returns += reward.where(playing[:, None], 0.0)
        lengths += playing
        if "unconverged" in info:
            unconverged += playing & info["unconverged"]
        for name, total in totals.items():
            total += info[name].reshape(env.n_envs, -1).to(env.dtype).mean(1).where(playing, 0.0)
        playing &= ~(terminated | truncated)
    returns = returns.cpu()
    return Episodes(
        solved.cpu(),
        returns.mean(1),
        lengths.cpu(),
        unconverged.cpu(),
        {name: returns[:, members.rows].mean(1) for name, members in env.groups.acting.items()},
        {name: (total / lengths).cpu() for name, total in totals.items()},
    )


def solve_rate(env: Environment, policy: Policy, seed: int | None = None) -> float:
    """The share of the episodes of `play` that succeed."""
    return play(env, policy, seed).solve_rate
