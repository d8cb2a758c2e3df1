"""PPO's update of one actor and its critic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from swarp.train.capture import Captured
from swarp.train.critic import Critic
from swarp.train.mlp import MLP
from swarp.train.normalizers import DTYPE
from swarp.train.optimizer import Optimizer, flatten
from swarp.train.ranks import Ranks
from swarp.train.recipes import Recipe
from swarp.train.rollout import Part, Rollout

MAX_GRAD_NORM = 1.0
STATISTICS = ("kl", "clipped", "value_loss")

THROTTLE_STEP = (0.5, 1.25)
"""The most that one iteration's KL divergence lowers the actor's rate by, and raises it by."""

MIN_THROTTLE = 1e-3


def _by_autograd(
    network: nn.Module, run: Callable[[], Tensor]
) -> tuple[Tensor, Callable[[Tensor], None]]:
    """What `MLP.with_backward` gives, for any network."""
    with torch.enable_grad():
        outputs = run()

    def backward(grad: Tensor) -> None:
        learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
        found = torch.autograd.grad(outputs, learning, grad, materialize_grads=True)
        for parameter, each in zip(learning, found, strict=True):
            parameter.grad.copy_(each)  # type: ignore[union-attr]

    return outputs.detach(), backward


def _hidden_matrices(network: nn.Module, n_outputs: int) -> list[nn.Parameter]:
    return [each for each in network.parameters() if each.ndim == 2 and len(each) != n_outputs]


class Learner:
    """Updates an actor and its critic from a rollout, without synchronising with a GPU.

    A sample is one team at one step. For a recurrent actor, a minibatch holds whole sequences.

    Attributes:
        throttle: the share of the learning rate that the actor takes, to stay near `target_kl`.
    """

    def __init__(self, rollout: Rollout, part: Part, recipe: Recipe, ranks: Ranks) -> None:
        self.rollout, self.part, self.recipe, self.ranks = rollout, part, recipe, ranks
        self.actor, self.critic, device = part.actor, Critic(rollout, part, recipe), ranks.device
        self._make_optimizer()
        scalars = torch.zeros(5, dtype=DTYPE, device=device)
        self._entropy, self._going, self._applied, self._worst_kl, self.throttle = scalars
        self.throttle.fill_(1.0)
        self._totals = torch.zeros_like(self._statistics)

        steps, batch, n_agents = part.rewards.shape
        self._length = steps if part.memory else 1
        self._sequences = steps * batch // self._length
        if recipe.minibatches > self._sequences:
            raise ValueError(
                f"minibatches={recipe.minibatches} is more than the {self._sequences} "
                f"{'sequences' if part.memory else 'env-steps'} of a rank's iteration"
            )
        size = self._sequences // recipe.minibatches
        self._offsets = torch.arange(self._length, device=device)[:, None] * batch
        self._indices = torch.zeros(self._length, size, dtype=torch.long, device=device)
        self._masked = rollout.env.world.alive_mask or part.pool is not None
        self._equal_weight = torch.full((), 1 / (self._length * size * n_agents)).to(device, DTYPE)
        self.returns = torch.zeros_like(part.rewards)
        # For each agent's step: whether it counts, its log-probability, its advantage, its value's
        # target and its sample. They lie side by side, so that a minibatch takes one gather.
        self._table = part.rewards.new_zeros(steps * batch, n_agents, 4 + len(part.samples))
        self.estimate, self.differentiate, self.apply = (
            Captured(work, device) for work in (self._estimate, self._differentiate, self._apply)
        )

    def _make_optimizer(self) -> None:
        actor, critic = self.actor, self.critic
        parameters = [*actor.parameters(), *critic.network.parameters()]
        size = sum(parameter.numel() for parameter in parameters)
        # A minibatch's gradient and statistics share one tensor, so ranks need one all-reduce.
        self._bucket = parameters[0].new_zeros(size + len(STATISTICS))
        gradient, self._statistics = self._bucket.split([size, len(STATISTICS)])
        matrices = _hidden_matrices(actor.network, actor.distribution.n_outputs)
        matrices += _hidden_matrices(critic.network, 1)
        by_muon = matrices if self.recipe.optimizer == "muon" else []
        self.optimizer = Optimizer(parameters, gradient, by_muon, self.part.obs.seen.dtype)
        self._actor_size = sum(parameter.numel() for parameter in actor.parameters())
        # Working copies in bfloat16 get vectors of their own, which stand for the end of those.
        self._working: tuple[Tensor, Tensor] | None = None
        if critic.working is not critic.network:
            copies = [*self.part.working.network.parameters(), *critic.working.parameters()]
            grads = copies[0].new_zeros(sum(parameter.numel() for parameter in copies))
            self._working = flatten(copies, grads), grads

    def _refresh_working_copies(self) -> None:
        if self._working:
            self._working[0].copy_(self.optimizer.weights[-len(self._working[0]) :])

    @torch.no_grad()
    def _estimate(self) -> None:
        """Fill the table, but for the values' targets, which wait for the other ranks' returns."""
        part = self.part
        advantage, returns = self.critic.estimate()
        counted = part.alive_before.to(DTYPE)
        if part.pool:
            counted.index_fill_(1, part.pool.rows, 0.0)
        weights = counted / counted.sum().clamp_min(1)
        advantage = (advantage - (advantage * weights).sum()) * counted
        advantage /= (advantage.square() * weights).sum().sqrt() + 1e-8
        self.critic.normalizer.update(self.returns.copy_(returns), weights)
        samples = part.samples.flatten(1, 2)
        log_prob, _ = self.actor.distribution.log_prob(part.outputs.flatten(1, 2), samples)
        columns = self._table.permute(2, 0, 1)
        for column, values in zip(columns, (counted, log_prob, advantage), strict=False):
            column.copy_(values.view_as(column))
        columns[4:] = samples

    def _actor_pass(self, obs: Tensor, rows: Tensor) -> tuple[Tensor, Callable[[Tensor], None]]:
        part, actor = self.part, self.part.working
        if type(actor.network) is MLP:
            return actor.network.with_backward(obs)
        if not part.memory:
            return _by_autograd(actor.network, lambda: actor(obs, None)[0])
        first = part.memory.seen[0].index_select(0, self._indices[0])
        ended = part.by_env(self.rollout.terminated | self.rollout.truncated)
        kept = ~ended.flatten().index_select(0, rows).view(self._length, -1, 1, 1)

        def unroll() -> Tensor:
            memory, outputs = first, []
            for seen, keep in zip(obs.chunk(self._length), kept, strict=True):
                output, memory = actor(seen, memory)
                memory = memory * keep
                outputs.append(output)
            return torch.cat(outputs)

        return _by_autograd(actor.network, unroll)

    @torch.no_grad()
    def _differentiate(self) -> None:
        """Compute a minibatch's statistics, and the gradient of its loss.

        The loss is PPO's clipped objective, less the entropy bonus, plus half the values' mean
        squared error. Its gradient with respect to the networks' outputs has a closed form.
        """
        rows, network, clip = self._indices.view(-1), self.critic.working, self.recipe.clip
        table = self._table.index_select(0, rows).permute(2, 0, 1).contiguous()
        (counted, old_log_prob, advantage, target), samples = table[:4], table[4:]
        weights = counted / counted.sum().clamp_min(1) if self._masked else self._equal_weight
        inputs = [each.index_select(0, rows) for each in self.critic.inputs]
        obs = inputs[0][..., : self.actor.design.obs_dim]

        outputs, backward = self._actor_pass(obs, rows)
        by_slot = outputs.permute(2, 0, 1).contiguous().to(DTYPE)
        log_prob, to_outputs = self.actor.distribution.log_prob(by_slot, samples)
        log_ratio = log_prob.sub_(old_log_prob)
        if self._masked:
            log_ratio.mul_(counted)
        ratio = log_ratio.exp()
        bounded, gain = ratio.clamp(1 - clip, 1 + clip), ratio * advantage
        by_log_prob = gain.mul(-weights).masked_fill_(gain > bounded * advantage, 0.0)
        by_outputs = to_outputs(by_log_prob, self._entropy, weights)
        backward(by_outputs.to(outputs.dtype).permute(1, 2, 0))

        if type(network) is MLP:
            values, backward = network.with_backward(*inputs)
        else:
            values, backward = _by_autograd(network, lambda: network(*inputs))
        error = values[..., 0].to(DTYPE) - target
        backward((error * weights).to(values.dtype)[..., None])

        if self._working:
            self.optimizer.gradient[-len(self._working[1]) :] = self._working[1]
        statistics = ratio - 1 - log_ratio, (bounded - ratio).sign_().abs_(), 0.5 * error * error
        torch.sum(torch.stack(statistics).mul_(weights), (1, 2), out=self._statistics)

    @torch.no_grad()
    def _apply(self) -> None:
        """Take a step, unless a minibatch so far has exceeded `max_kl` or was not finite."""
        gradient, kl = self.optimizer.gradient, self._statistics[0]
        norm = torch.linalg.vector_norm(gradient)
        torch.fmax(self._worst_kl, kl, out=self._worst_kl)
        self._going.mul_((kl + 0 * norm) <= self.recipe.max_kl)  # 0 * norm is NaN unless finite
        gradient.mul_((MAX_GRAD_NORM / norm).clamp_max_(1.0))
        self._bucket.nan_to_num_(0.0, 0.0, 0.0)
        self.optimizer.step(self._going)
        self.actor.distribution.constrain()
        self._refresh_working_copies()
        self._applied += self._going
        self._totals.addcmul_(self._statistics, self._going)

    @torch.no_grad()
    def update(self, env_steps: int, generator: torch.Generator) -> dict[str, Tensor]:
        """Learn from the rollout, which began after `env_steps`. Returns the update's metrics."""
        recipe, device = self.recipe, self.ranks.device
        share = 1 - (1 - recipe.final_rate) * min(env_steps / recipe.anneal_steps, 1)
        self.optimizer.rates.fill_(share * recipe.learning_rate)
        self.optimizer.rates[: self._actor_size] *= self.throttle
        self._entropy.fill_(share * recipe.entropy)
        self._going.fill_(1.0)
        for counter in (self._applied, self._worst_kl, self._totals):
            counter.zero_()
        self.estimate()
        self.ranks.average(self.critic.normalizer.powers)
        mean, deviation = self.critic.normalizer.mean_and_deviation()
        self._table[..., 3] = ((self.returns - mean) / deviation).flatten(0, 1)
        updates, size = recipe.epochs * recipe.minibatches, self._indices.shape[1]
        for update in range(updates):
            start = update % recipe.minibatches * size
            if start == 0:  # a new epoch
                order = torch.randperm(self._sequences, generator=generator, device=device)
            torch.add(self._offsets, order[start : start + size], out=self._indices)
            self.differentiate()
            self.ranks.average(self._bucket)
            self.apply()
            if device.type == "cpu" and not self._going:
                break
        means = self._totals / self._applied
        self._adapt_rate(means[0])
        return {
            **dict(zip(STATISTICS, means, strict=True)),
            "skipped": 1 - self._applied / updates,
            **self.actor.distribution.metrics(),
            "learning_rate": self.optimizer.rates[0],
        }

    def _adapt_rate(self, mean_kl: Tensor) -> None:
        """The divergence grows as the square of the rate, so the rate follows its root."""
        if self.recipe.target_kl:
            # The second term keeps the worst minibatch well short of `max_kl`.
            excess = torch.fmax(
                mean_kl / self.recipe.target_kl, 2 * self._worst_kl / self.recipe.max_kl
            )
            self.throttle.mul_(excess.rsqrt().clamp_(*THROTTLE_STEP)).clamp_(MIN_THROTTLE, 1.0)

    def _stateful(self) -> dict[str, Any]:
        parts = {"actor": self.actor, "critic": self.critic.network, "optimizer": self.optimizer}
        pool = {"pool": self.part.pool} if self.part.pool else {}
        return parts | pool | {"returns": self.critic.normalizer}

    def state_dict(self) -> dict[str, Any]:
        states = {name: dict(each.state_dict()) for name, each in self._stateful().items()}
        return states | {"throttle": self.throttle.clone()}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        for name, each in self._stateful().items():
            each.load_state_dict(stored[name])
        self.throttle.copy_(stored["throttle"])
        self._refresh_working_copies()
