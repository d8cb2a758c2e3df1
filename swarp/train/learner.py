"""MAPPO's update, from TorchRL's loss, advantage estimate and value normalisation."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Independent, Normal

from swarp._core.extras import needs
from swarp._engine.queue import queue_of
from swarp.train.capture import Captured
from swarp.train.networks import Actor, Critic
from swarp.train.ranks import Ranks
from swarp.train.recipes import Recipe
from swarp.train.rollout import Rollout

with needs("train"):
    from tensordict import TensorDict
    from tensordict.nn import TensorDictModule
    from torchrl.modules import PopArtValueNorm
    from torchrl.objectives import MAPPOLoss
    from torchrl.objectives.value.functional import generalized_advantage_estimate

MAX_GRAD_NORM = 1.0
VALUE_MEMORY = 0.95
"""The share of the returns' running statistics that outlasts an iteration."""

CPU_BATCH = 4096
"""Agents that the critic takes at once on a CPU, whose caches then hold its hidden layers."""

STATISTICS = ("kl", "clipped", "value_loss")


class _Gaussian(nn.Module):
    """The actor as TorchRL's loss sees it. The tanh cancels in a ratio, so it is left out."""

    in_keys, out_keys = ("obs",), ("action", "action_log_prob")

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def get_dist(self, batch: TensorDict) -> Independent[Normal]:
        # Validation would wait for the device.
        mean, scale = self.actor.mean(batch["obs"]), self.actor.log_scale.exp()
        return Independent(Normal(mean, scale, validate_args=False), 1, validate_args=False)


class Learner:
    """Updates one group's actor and critic from a rollout, without waiting for a GPU."""

    def __init__(
        self, rollout: Rollout, group: str, recipe: Recipe, ranks: Ranks, seed: int
    ) -> None:
        self.rollout, self.part = rollout, (part := rollout.parts[group])
        self._others = [other for other in rollout.parts.values() if other is not part]
        others = sum(other.members.obs_dim for other in self._others)
        critic = Critic(part.members.obs_dim, others, recipe.width, seed).to(ranks.device)
        self.actor, self.critic = part.actor, critic
        self.recipe, self.ranks, device = recipe, ranks, ranks.device
        self.value_norm = PopArtValueNorm(beta=VALUE_MEMORY, device=device)
        self.loss = MAPPOLoss(
            _Gaussian(self.actor),
            TensorDictModule(critic, ["obs", "others"], ["state_value"]),
            clip_epsilon=recipe.clip,
            entropy_bonus=False,  # TorchRL's waits for the device
            loss_critic_type="l2",
            critic_coeff=0.5,
            normalize_advantage=False,
            log_explained_variance=False,
            functional=False,
        )
        self.loss.set_keys(sample_log_prob="action_log_prob")
        self.loss.to(device)

        self._parameters = [*self.actor.parameters(), *critic.parameters()]
        sizes = [parameter.numel() for parameter in self._parameters]
        # One tensor, and so one exchange between ranks, holds a minibatch's whole outcome.
        self._outcome = torch.zeros(sum(sizes) + len(STATISTICS), device=device)
        self._gradient, self._statistics = self._outcome.split([sum(sizes), len(STATISTICS)])
        for parameter, grad in zip(self._parameters, self._gradient.split(sizes), strict=True):
            parameter.grad = grad.view_as(parameter)
        self._rate, self._entropy, self._stopped, self._applied = torch.zeros(4, device=device)
        self.optimizer = torch.optim.Adam(self._parameters, self._rate, eps=1e-5, fused=True)
        # A fused optimiser skips its step while this is set, as it does for mixed precision.
        self.optimizer.found_inf = self._stopped  # type: ignore[attr-defined]
        self._totals = torch.zeros_like(self._statistics)

        steps, n_envs, n_agents = part.rewards.shape
        column = torch.zeros(steps * n_envs, n_agents, 1, device=device)
        self.returns = column.clone()
        self._data = {
            "obs": torch.zeros_like(part.obs).flatten(0, 1),
            "others": torch.zeros(len(column), others, device=device),
            "action": part.samples.flatten(0, 1),
            "action_log_prob": column[..., 0].clone(),
            "advantage": column.clone(),
            "value_target": column.clone(),
        }
        self._chosen = torch.zeros(
            len(column) // recipe.minibatches, dtype=torch.long, device=device
        )
        self.estimate, self.differentiate, self.apply = (
            Captured(work, device) for work in (self._estimate, self._differentiate, self._apply)
        )

    def _seen(self, name: str) -> tuple[Tensor, Tensor]:
        """The group's normalised "obs" or "final_obs", and the mean of each other group's."""
        own, *others = (
            part.actor.normalizer(getattr(part, name)).flatten(0, 1)
            for part in (self.part, *self._others)
        )
        return own, torch.cat([own[:, 0, :0], *(each.mean(1) for each in others)], -1)

    def _values(self, own: Tensor, others: Tensor) -> Tensor:
        size = len(own) if own.is_cuda else -(-CPU_BATCH // own.shape[1])
        values = torch.cat(list(map(self.critic, own.split(size), others.split(size))))
        return self.value_norm.denormalize(values).view(len(self.part.obs), -1)  # type: ignore[no-any-return]

    @torch.no_grad()
    def _estimate(self) -> None:
        """Fill in the advantages and returns.

        A timeout ends a trace, but keeps its last value. An agent that leaves has terminated.
        """
        rollout, part, data = self.rollout, self.part, self._data
        seen = self._seen("obs")
        data["obs"].copy_(seen[0])
        data["others"].copy_(seen[1])
        terminated = rollout.terminated[..., None] | ~(part.acting & part.staying)
        advantage, returns = generalized_advantage_estimate(
            self.recipe.gamma,
            self.recipe.lmbda,
            self._values(*seen),
            self._values(*self._seen("final_obs")),
            part.rewards.flatten(1),
            (terminated | rollout.truncated[..., None]).flatten(1),
            terminated.flatten(1),
        )
        acting = part.acting.flatten(1)
        count = acting.sum().clamp_min(1)
        advantage = (advantage - (advantage * acting).sum() / count) * acting
        advantage = advantage / ((advantage.square().sum() / count).sqrt() + 1e-8)
        data["advantage"].copy_(advantage.view_as(self.returns))
        self.value_norm.update(self.returns.copy_(returns.view_as(self.returns)))
        density = -0.5 * (part.noise.square() + math.log(math.tau)) - self.actor.log_scale
        data["action_log_prob"].copy_(density.sum(-1).flatten(0, 1))

    def _differentiate(self) -> None:
        """Fill in the outcome of the chosen steps. A team's agents stay together."""
        batch = {name: tensor.index_select(0, self._chosen) for name, tensor in self._data.items()}
        losses = self.loss(TensorDict(batch, [len(self._chosen)]))
        bonus = self._entropy * self.actor.log_scale.sum()
        total = losses["loss_objective"] + losses["loss_critic"] - bonus
        grads = torch.autograd.grad(total, self._parameters)
        statistics = losses["kl_approx"], losses["clip_fraction"], losses["loss_critic"].detach()
        torch.cat([part.flatten() for part in (*grads, *statistics)], out=self._outcome)

    @torch.no_grad()
    def _apply(self) -> None:
        """Take a step, unless this minibatch or an earlier one was too far off or not finite."""
        norm = self._gradient.norm()
        usable = (
            norm.isfinite() & (self._statistics[0] <= self.recipe.max_kl) & (self._stopped == 0)
        )
        self._stopped.copy_(~usable)
        self._gradient /= (norm / MAX_GRAD_NORM).clamp_min(1.0)
        # Fused Adam does the same either way, but torch complains unless this matches.
        self.optimizer.param_groups[0]["capturable"] = queue_of(self.ranks.device).capturing()
        self.optimizer.step()
        self.actor.bound_scale()
        self._applied += usable
        self._totals += self._statistics.where(usable, 0.0)

    def update(self, env_steps: int, generator: torch.Generator) -> dict[str, Tensor]:
        """Learn from the rollout, which began after `env_steps`. Returns how that went."""
        recipe, device = self.recipe, self.ranks.device
        share = 1 - (1 - recipe.final_rate) * min(env_steps / recipe.anneal_steps, 1)
        self._rate.fill_(share * recipe.learning_rate)
        self._entropy.fill_(share * recipe.entropy)
        for counter in (self._stopped, self._applied, self._totals):
            counter.zero_()
        self.estimate()
        self.ranks.average(self.value_norm.running_mean, self.value_norm.running_mean_sq)
        self._data["value_target"].copy_(self.value_norm.normalize(self.returns))
        for update in range(updates := recipe.epochs * recipe.minibatches):
            if (place := update % recipe.minibatches * len(self._chosen)) == 0:
                order = torch.randperm(len(self.returns), generator=generator, device=device)
            self._chosen.copy_(order[place : place + len(self._chosen)])
            self.differentiate()
            self.ranks.average(self._outcome)
            self.apply()
            if device.type == "cpu" and self._stopped:
                break
        return {
            **dict(zip(STATISTICS, self._totals / self._applied, strict=True)),
            "skipped": 1 - self._applied / updates,
            "scale": self.actor.log_scale.detach().exp().mean(),
            "learning_rate": self._rate,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "actor": self.actor.state_dict(),
            "critic": self.critic.state_dict(),
            "value_norm": dict(self.value_norm.state_dict()),
            "adam": self.optimizer.state_dict()["state"],
        }

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """Call this before the first update."""
        for name in ("actor", "critic", "value_norm"):
            getattr(self, name).load_state_dict(stored[name])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": stored["adam"]})
        self.optimizer.param_groups[0]["lr"] = self._rate  # loading made a copy of it
