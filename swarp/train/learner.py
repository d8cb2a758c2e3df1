"""MAPPO's update, built on TorchRL's loss, advantage estimate and value normalisation."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Independent, Normal

from swarp._core.extras import needs
from swarp._engine.queue import queue_of
from swarp.train.capture import Captured
from swarp.train.networks import DTYPE, Actor, Critic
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
VALUE_NORM_DECAY = 0.95
"""The decay per iteration of the moving averages that normalise the returns."""

CPU_BATCH = 4096
"""Agents in one call of the critic on a CPU, so that its hidden layers fit in the caches."""

STATISTICS = ("kl", "clipped", "value_loss")


class _Gaussian(nn.Module):
    """The actor as TorchRL's loss sees it. The tanh cancels in a ratio, so it is left out."""

    in_keys, out_keys = ("obs",), ("action", "action_log_prob")

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def get_dist(self, batch: TensorDict) -> Independent[Normal]:
        # Validating the arguments would synchronise with the device.
        mean, scale = self.actor.mean(batch["obs"]), self.actor.log_scale.exp()
        if "alive" in batch:  # the dead get a ratio of 1, which adds nothing to the statistics
            mean, scale = mean.where(batch["alive"], 0.0), scale.where(batch["alive"], 1.0)
        return Independent(Normal(mean, scale, validate_args=False), 1, validate_args=False)


class Learner:
    """Updates one group's actor and critic from a rollout, without synchronising with a GPU."""

    def __init__(
        self, rollout: Rollout, group: str, recipe: Recipe, ranks: Ranks, seed: int
    ) -> None:
        self.rollout, self.part = rollout, (part := rollout.parts[group])
        self._others = [other for other in rollout.parts.values() if other is not part]
        others = sum(other.members.obs_dim for other in self._others)
        critic = Critic(part.members.obs_dim, others, recipe.width, seed).to(ranks.device)
        self.actor, self.critic = part.actor, critic
        self.recipe, self.ranks, device = recipe, ranks, ranks.device
        self.value_norm = PopArtValueNorm(beta=VALUE_NORM_DECAY, device=device).to(DTYPE)
        self.loss = MAPPOLoss(
            _Gaussian(self.actor),
            TensorDictModule(critic, ["obs", "others"], ["state_value"]),
            clip_epsilon=recipe.clip,
            entropy_bonus=False,  # TorchRL's bonus synchronises with the device
            loss_critic_type="l2",
            critic_coeff=0.5,
            normalize_advantage=False,
            log_explained_variance=False,
            functional=False,
        )
        self.loss.set_keys(sample_log_prob="action_log_prob")
        self.loss.loss_mask_key = "alive"
        self.loss.to(device, DTYPE)

        self._parameters = [*self.actor.parameters(), *critic.parameters()]
        sizes = [parameter.numel() for parameter in self._parameters]
        # A minibatch's gradient and statistics share one tensor, so ranks need one all-reduce.
        self._bucket = torch.zeros(sum(sizes) + len(STATISTICS), dtype=DTYPE, device=device)
        self._gradient, self._statistics = self._bucket.split([sum(sizes), len(STATISTICS)])
        for parameter, grad in zip(self._parameters, self._gradient.split(sizes), strict=True):
            parameter.grad = grad.view_as(parameter)
        self._rate, self._entropy, self._stopped, self._applied = torch.zeros(
            4, dtype=DTYPE, device=device
        )
        self.optimizer = torch.optim.Adam(self._parameters, self._rate, eps=1e-5, fused=True)
        # A fused optimiser skips its step while this is set, as it does for mixed precision.
        self.optimizer.found_inf = self._stopped  # type: ignore[attr-defined]
        self._totals = torch.zeros_like(self._statistics)

        steps, n_envs, n_agents = part.rewards.shape
        column = torch.zeros(steps * n_envs, n_agents, 1, dtype=DTYPE, device=device)
        self.returns = column.clone()
        self._data = {
            "obs": torch.zeros_like(part.obs).flatten(0, 1),
            "others": torch.zeros(len(column), others, dtype=DTYPE, device=device),
            "action": part.samples.flatten(0, 1),
            "action_log_prob": column[..., 0].clone(),
            "advantage": column.clone(),
            "value_target": column.clone(),
        }
        if rollout.env.world.alive_mask:
            self._data["alive"] = part.alive_before.view_as(column)
        minibatch_size = len(column) // recipe.minibatches
        self._indices = torch.zeros(minibatch_size, dtype=torch.long, device=device)
        self.estimate, self.differentiate, self.apply = (
            Captured(work, device) for work in (self._estimate, self._differentiate, self._apply)
        )

    def _critic_inputs(self, name: str) -> tuple[Tensor, Tensor]:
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

        Truncation ends the GAE trace but still bootstraps. An agent that leaves has terminated.
        """
        rollout, part, data = self.rollout, self.part, self._data
        obs, others = self._critic_inputs("obs")
        data["obs"].copy_(obs)
        data["others"].copy_(others)
        terminated = rollout.terminated[..., None] | ~(part.alive_before & part.alive_after)
        advantage, returns = generalized_advantage_estimate(
            self.recipe.gamma,
            self.recipe.lmbda,
            self._values(obs, others),
            self._values(*self._critic_inputs("final_obs")),
            part.rewards.flatten(1),
            (terminated | rollout.truncated[..., None]).flatten(1),
            terminated.flatten(1),
        )
        acting = part.alive_before.flatten(1)
        count = acting.sum().clamp_min(1)
        advantage = (advantage - (advantage * acting).sum() / count) * acting
        advantage = advantage / ((advantage.square().sum() / count).sqrt() + 1e-8)
        data["advantage"].copy_(advantage.view_as(self.returns))
        targets = self.returns.copy_(returns.view_as(self.returns))
        log_prob = -0.5 * (part.noise.square() + math.log(math.tau)) - self.actor.log_scale
        if "alive" in data:
            mean = (returns * acting).sum() / count
            spread = (((returns - mean) * acting).square().sum() / count).sqrt()
            targets = torch.stack([mean - spread, mean + spread])[:, None]  # the living's moments
            data["action"].masked_fill_(~data["alive"], 0.0)
            log_prob = log_prob.where(part.alive_before[..., None], -0.5 * math.log(math.tau))
        self.value_norm.update(targets)
        data["action_log_prob"].copy_(log_prob.sum(-1).flatten(0, 1))

    def _differentiate(self) -> None:
        """Compute a minibatch's gradient and statistics. Each sample holds the group's agents."""
        batch = {name: tensor.index_select(0, self._indices) for name, tensor in self._data.items()}
        losses = self.loss(TensorDict(batch, [len(self._indices)]))
        bonus = self._entropy * self.actor.log_scale.sum()
        total = losses["loss_objective"] + losses["loss_critic"] - bonus
        grads = torch.autograd.grad(total, self._parameters)
        kl, clipped = losses["kl_approx"], losses["clip_fraction"]
        if "alive" in batch:
            share = batch["alive"].sum().clamp_min(1) / batch["alive"].numel()
            kl, clipped = kl / share, clipped / share
        statistics = kl, clipped, losses["loss_critic"].detach()
        torch.cat([part.flatten() for part in (*grads, *statistics)], out=self._bucket)

    @torch.no_grad()
    def _apply(self) -> None:
        """Take an Adam step, unless a minibatch so far has exceeded `max_kl` or was not finite."""
        norm, kl = self._gradient.norm(), self._statistics[0]
        usable = norm.isfinite() & (kl <= self.recipe.max_kl) & (self._stopped == 0)
        self._stopped.copy_(~usable)
        self._gradient /= (norm / MAX_GRAD_NORM).clamp_min(1.0)
        # Fused Adam does the same either way, but torch complains unless this matches.
        self.optimizer.param_groups[0]["capturable"] = queue_of(self.ranks.device).capturing()
        self.optimizer.step()
        self.actor.bound_scale()
        self._applied += usable
        self._totals += self._statistics.where(usable, 0.0)

    def update(self, env_steps: int, generator: torch.Generator) -> dict[str, Tensor]:
        """Learn from the rollout, which began after `env_steps`. Returns the update's metrics."""
        recipe, device = self.recipe, self.ranks.device
        share = 1 - (1 - recipe.final_rate) * min(env_steps / recipe.anneal_steps, 1)
        self._rate.fill_(share * recipe.learning_rate)
        self._entropy.fill_(share * recipe.entropy)
        for counter in (self._stopped, self._applied, self._totals):
            counter.zero_()
        self.estimate()
        self.ranks.average(self.value_norm.running_mean, self.value_norm.running_mean_sq)
        self._data["value_target"].copy_(self.value_norm.normalize(self.returns))
        updates = recipe.epochs * recipe.minibatches
        for update in range(updates):
            start = update % recipe.minibatches * len(self._indices)
            if start == 0:  # a new epoch
                order = torch.randperm(len(self.returns), generator=generator, device=device)
            self._indices.copy_(order[start : start + len(self._indices)])
            self.differentiate()
            self.ranks.average(self._bucket)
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
