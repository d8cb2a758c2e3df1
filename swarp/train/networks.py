"""The actor that a group's agents share, and its critic, which sees every group."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from swarp.roster import Roster

DTYPE = torch.float32
"""That of the networks and all they learn from, whatever torch's default is."""

MAX_MEAN = 2.5
"""The bound on the mean before the tanh. Further out, noise would no longer change the action."""

SCALES = (0.02, 1.5)
MAX_DEVIATIONS = 8.0
MIN_VARIANCE = 1e-4


def _linear(inputs: int, outputs: int, gain: float, generator: torch.Generator) -> nn.Linear:
    layer: nn.Linear = nn.utils.skip_init(nn.Linear, inputs, outputs, dtype=DTYPE)
    nn.init.orthogonal_(layer.weight, gain, generator)
    nn.init.zeros_(layer.bias)
    return layer


class Normalizer(nn.Module):
    """Standardises each observation feature by its running mean and standard deviation."""

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=DTYPE))
        self.register_buffer("variance", torch.ones(size, dtype=DTYPE))
        self.register_buffer("batches", torch.zeros((), dtype=DTYPE))

    def forward(self, obs: Tensor) -> Tensor:
        scaled = (obs - self.mean) * self.variance.clamp_min(MIN_VARIANCE).rsqrt()
        return scaled.clamp_(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def moments(self, obs: Tensor, alive: Tensor | None = None) -> Tensor:
        """A batch's first two moments about the running mean. They can be averaged over ranks."""
        offset = (obs - self.mean).flatten(0, -2)
        if alive is None:
            return torch.stack([offset.mean(0), offset.square_().mean(0)])
        offset *= alive.reshape(-1, 1)
        moments = torch.stack([offset.sum(0), offset.square_().sum(0)]) / alive.sum()
        return moments.where(alive.any(), torch.stack([torch.zeros_like(self.mean), self.variance]))

    def update(self, moments: Tensor) -> None:
        """Merge in the `moments` of one more batch. All batches must have the same size."""
        weight = self.batches.add_(1).reciprocal()
        shift = moments[0] * weight
        self.variance.lerp_(moments[1], weight).sub_(shift.square())
        self.mean.add_(shift)


class Actor(nn.Module):
    """A tanh-squashed Gaussian policy, scaled to the action bounds."""

    low: Tensor
    high: Tensor

    def __init__(
        self, obs_dim: int, low: Tensor, high: Tensor, width: int, scale: float, seed: int
    ) -> None:
        super().__init__()
        generator, act_dim = torch.Generator().manual_seed(seed), low.shape[-1]
        self.normalizer = Normalizer(obs_dim)
        self.first = _linear(obs_dim, width, 1.0, generator)
        self.second = _linear(width, width, math.sqrt(2), generator)
        self.last = _linear(width, act_dim, 0.01, generator)
        self.log_scale = nn.Parameter(torch.full((act_dim,), math.log(scale), dtype=DTYPE))
        # If all agents have the same bounds, one row is kept, and the policy fits any team size.
        rows = 1 if (low == low[0]).all() and (high == high[0]).all() else len(low)
        self.register_buffer("low", low[:rows].to("cpu", DTYPE, copy=True))
        self.register_buffer("high", high[:rows].to("cpu", DTYPE, copy=True))

    @classmethod
    def of(cls, weights: dict[str, Tensor]) -> Actor:
        """The actor whose `state_dict` is `weights`."""
        width, obs_dim = weights["first.weight"].shape
        actor = cls(obs_dim, weights["low"], weights["high"], width, 1.0, 0)
        actor.load_state_dict(weights)
        return actor

    def mean(self, normalized: Tensor) -> Tensor:
        hidden = self.second(self.first(normalized.flatten(0, -2)).relu_()).relu_()
        mean: Tensor = MAX_MEAN * torch.tanh(self.last(hidden) / MAX_MEAN)
        return mean.view(*normalized.shape[:-1], -1)

    def squash(self, sample: Tensor) -> Tensor:
        """Map a sample of the Gaussian to an action within the bounds."""
        return torch.lerp(self.low, self.high, torch.sigmoid(2 * sample))

    def forward(self, obs: Tensor) -> Tensor:
        """The greedy action."""
        return self.squash(self.mean(self.normalizer(obs)))

    @torch.no_grad()
    def bound_scale(self) -> None:
        self.log_scale.clamp_(*map(math.log, SCALES))


class Policies:
    """Combines each acting group's actor into one greedy policy over the env's padded tensors.

    Without a `roster`, the only actor takes every agent, in a team of any size.
    """

    def __init__(self, actors: dict[str, Actor], roster: Roster | None) -> None:
        self.actors, self.roster = actors, roster

    def __call__(self, obs: Tensor) -> Tensor:
        if self.roster is None:
            actions: Tensor = next(iter(self.actors.values()))(obs)
            return actions
        parts = self.roster.split(obs)
        return self.roster.join({name: actor(parts[name]) for name, actor in self.actors.items()})

    def stored(self) -> dict[str, Any]:
        """The policies as CPU tensors and plain data, from which `of` rebuilds them."""
        weights = {
            group: {name: tensor.cpu() for name, tensor in actor.state_dict().items()}
            for group, actor in self.actors.items()
        }
        return {"actors": weights, "roster": self.roster and self.roster.plain()}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Policies:
        actors = {name: Actor.of(weights) for name, weights in stored["actors"].items()}
        return cls(actors, stored["roster"] and Roster.from_plain(stored["roster"]))


class Critic(nn.Module):
    """Each agent's value, from its features, its group's mean features and `others` more inputs."""

    def __init__(self, obs_dim: int, others: int, width: int, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.first = _linear(obs_dim, width, 1.0, generator)
        self.own = _linear(width, width, 1.0, generator)
        self.team = _linear(width, width, 1.0, generator)
        self.last = _linear(width, 1, 0.1, generator)
        self.others = _linear(others, width, 1.0, generator) if others else None

    def forward(self, normalized: Tensor, others: Tensor) -> Tensor:
        """Map `[batch, n_agents, obs_dim]` and `[batch, others]` to `[batch, n_agents, 1]`."""
        batch, n_agents, _ = normalized.shape
        own = self.first(normalized.flatten(0, 1))
        if self.others:
            own = own + self.others(others).repeat_interleave(n_agents, 0)
        own = own.relu_()
        team = self.team(own.view(batch, n_agents, -1).sum(1) / n_agents)
        hidden = self.own(own).view(batch, n_agents, -1) + team[:, None]
        value: Tensor = self.last(hidden.relu_())
        return value
