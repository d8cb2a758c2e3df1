"""An actor's critic: what it sees of a rollout, and the advantages that follow from its values."""

from __future__ import annotations

import copy

import torch
from torch import Tensor

from swarp.train.mlp import MLP, over_team
from swarp.train.networks import replicated
from swarp.train.normalizers import DTYPE, ReturnNormalizer
from swarp.train.recipes import Recipe
from swarp.train.rollout import Part, Rollout, episode_steps

CPU_BATCH = 8192
"""Agents in one call of the network on a CPU, so that its hidden layers fit in the caches."""


def advantages(errors: Tensor, decays: Tensor) -> Tensor:
    """Generalised advantages from `[steps, ...]` TD errors. A decay is 0 where an episode ends."""
    totals = errors.clone()
    rows, decay_rows = totals.unbind(), decays.unbind()
    for t in reversed(range(len(rows) - 1)):
        rows[t].addcmul_(decay_rows[t], rows[t + 1])
    return totals


class Critic:
    """Gives each agent a value. With a recurrent actor, it also gets that actor's memory.

    Attributes:
        network: an `MLP`, or one for each agent, whose outputs are standardised returns.
        working: the same in the precision of training.
        inputs: the network's arguments, with a row for each team at each entry of `Series.seen`.
    """

    def __init__(self, rollout: Rollout, part: Part, recipe: Recipe) -> None:
        self._rollout, self._part, self._recipe = rollout, part, recipe
        self.inputs = self._gather()
        own, *context = (each.shape[-1] for each in self.inputs)
        sizes, seen, pooled = (own, 1, recipe.width), part.obs.seen, recipe.critic == "team"
        self.network = replicated(
            lambda: MLP(*sizes, context=sum(context), sees_team=pooled, gain=0.1),
            part.actor.design.copies,
        ).to(seen.device)
        exact = seen.dtype == DTYPE
        self.working = self.network if exact else copy.deepcopy(self.network).to(seen.dtype)
        self.normalizer = ReturnNormalizer().to(seen.device)

    def _gather(self) -> list[Tensor]:
        """Each agent's own input and, if the critic has one, its team's context."""
        part, state = self._part, self._rollout.state
        inputs = [
            torch.cat([part.obs.seen, part.memory.seen], -1) if part.memory else part.obs.seen
        ]
        if state:
            inputs.append(state.seen.repeat(1, len(part.groups), 1))
        elif self._recipe.critic == "team" and len(self._rollout.env.groups.acting) > 1:
            inputs.append(self._other_groups())
        return [each.flatten(0, 1) for each in inputs]

    def _other_groups(self) -> Tensor:
        """The mean observation of each other group: first the rivals that share this critic."""
        part, n_envs, count = self._part, self._rollout.env.n_envs, len(self._part.groups)

        def mean(seen: Tensor) -> Tensor:
            return over_team(seen.flatten(0, 1)).reshape(*seen.shape[:2], -1)

        means = [mean(part.obs.seen).roll(-k * n_envs, 1) for k in range(1, count)]
        for other in self._rollout.parts.values():
            if other is not part:
                by_group = mean(other.obs.seen).split(n_envs, 1)
                means += [each.repeat(1, count, 1) for each in by_group]
        return torch.cat(means, -1)

    def values(self) -> Tensor:
        """The `[len(seen), batch, agents]` values of the latest rollout."""
        for kept, fresh in zip(self.inputs, self._gather(), strict=True):
            if kept.data_ptr() != fresh.data_ptr():
                kept.copy_(fresh)
        own = self.inputs[0]
        size = len(own) if own.is_cuda else -(-CPU_BATCH // own.shape[1])
        outputs = torch.cat(list(map(self.working, *(each.split(size) for each in self.inputs))))
        mean, deviation = self.normalizer.mean_and_deviation()
        return outputs.to(DTYPE).view(self._part.obs.seen.shape[:-1]) * deviation + mean

    def estimate(self) -> tuple[Tensor, Tensor]:
        """The latest rollout's advantages and returns, each `[steps, batch, agents]`.

        A timeout ends the trace but still bootstraps. An agent that leaves has terminated.
        """
        rollout, part, recipe, steps = self._rollout, self._part, self._recipe, self._recipe.steps
        values = self.values()
        spans = torch.arange(steps, device=values.device) // episode_steps(rollout.env)
        truncated = part.by_env(rollout.truncated)
        following = (
            values[steps + 1 :].index_select(0, spans).where(truncated, values[1 : steps + 1])
        )
        going_on = ~part.by_env(rollout.terminated) & part.alive_before & part.alive_after
        discounts = going_on.to(DTYPE).mul_(recipe.gamma)
        errors = torch.addcmul(part.rewards, discounts, following).sub_(values[:steps])
        advantage = advantages(errors, discounts.mul_(recipe.lmbda).masked_fill_(truncated, 0.0))
        return advantage, advantage + values[:steps]
