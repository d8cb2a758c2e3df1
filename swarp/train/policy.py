"""A group's actor, and the policy that joins every group's."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from swarp.roster import Roster
from swarp.train import networks
from swarp.train.distributions import Categorical, Distribution, Gaussian
from swarp.train.normalizers import DTYPE, Normalizer


@dataclass(frozen=True)
class Design:
    """What is stored with an actor's weights, so that it can be made again.

    Attributes:
        groups: those that it plays. Their envs follow one another along the batch axis.
        copies: the number of agents if each has its own network, and otherwise 1.
        position: with `neighbours`, the start and the stop of "pos" in an observation.
    """

    groups: Sequence[str]
    obs_dim: int
    width: int
    network: str = "mlp"
    action_mode: str = "continuous"
    copies: int = 1
    neighbours: int | None = None
    position: Sequence[int] = ()


class Actor(nn.Module):
    """A normaliser of observations, a network, and the distribution that its outputs describe."""

    def __init__(self, design: Design, distribution: Distribution) -> None:
        super().__init__()
        self.design, self.distribution = design, distribution
        self.normalizer = Normalizer(design.obs_dim)
        make = networks.network_named(design.network)
        sizes = design.obs_dim, distribution.n_outputs, design.width
        self.network = networks.replicated(lambda: make(*sizes), design.copies)
        self.memory_size = networks.memory_size(self.network)

    @classmethod
    def of(cls, design: Design, weights: Mapping[str, Tensor]) -> Actor:
        """The actor whose `state_dict` is `weights`."""
        distribution: Distribution
        if design.action_mode == "continuous":
            bounds = weights["distribution.low"], weights["distribution.high"]
            distribution = Gaussian(*bounds, copies=design.copies)
        else:
            counts = weights["distribution.counts"]
            distribution = Categorical(counts, flat=design.action_mode == "discrete")
        with networks.seeded(0):
            actor = cls(design, distribution)
        actor.load_state_dict(weights)
        return actor

    def weights(self) -> dict[str, Tensor]:
        """A copy of `state_dict` on the CPU."""
        return {name: each.to("cpu", copy=True) for name, each in self.state_dict().items()}

    def in_precision(self, dtype: torch.dtype) -> Actor:
        """The same actor, with a copy of its network in `dtype` unless that is float32."""
        if dtype == DTYPE:
            return self
        actor = copy.deepcopy(self, {id(m): m for m in (self.normalizer, self.distribution)})
        actor.network.to(dtype)
        return actor

    def forward(self, normalized: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The network's `[batch, agents, outputs]`, and the next memory if it has one."""
        if self.memory_size:
            outputs, memory = self.network(normalized, memory)
            return outputs, memory
        if self.design.neighbours:
            part = slice(*self.design.position)
            positions = normalized[..., part] * self.normalizer.deviation()[part]
            visible = networks.nearest(positions, self.design.neighbours)
            return self.network(normalized, visible), None
        return self.network(normalized), None

    def act(
        self, obs: Tensor, memory: Tensor | None, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The actions, which without `noise` are greedy, and the next memory."""
        outputs, memory = self(self.normalizer(obs), memory)
        by_slot, choose = outputs.permute(2, 0, 1).contiguous(), self.distribution
        samples = choose.mode(by_slot) if noise is None else choose.sample(by_slot, noise)
        return choose.action(samples), memory


class TrainedPolicy(nn.Module):
    """Maps an env's observations to every acting group's greedy actions.

    It follows its input's device and dtype. A recurrent policy remembers its calls until `reset`.

    Attributes:
        memory_size: the numbers that each agent remembers, which are 0 unless it is recurrent.
        obs_dim: the width of the observations that it takes.
        n_agents: the size of team that it takes, or None if it takes any.
    """

    def __init__(self, actors: Sequence[Actor], roster: Roster | None) -> None:
        """Without a `roster`, the only actor takes every agent."""
        super().__init__()
        self.distinct = nn.ModuleList(actors)
        self.actors = {group: actor for actor in actors for group in actor.design.groups}
        self.roster, first = roster, actors[0]
        self.memory_size = max(actor.memory_size for actor in actors)
        self.obs_dim, rows = first.design.obs_dim, max(first.distribution.rows, first.design.copies)
        self.n_agents = rows if rows > 1 else None
        if roster:
            self.obs_dim = max(members.obs_dim for members in roster.values())
            self.n_agents = roster.axes[0]
        self._whole_teams = bool(self.n_agents) or networks.sees_team(first.network)
        self._memory: Tensor | None = None

    def step(self, obs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The actions and the next memory for `[batch, agents, obs_dim]`, changing nothing.

        `memory` is `[batch, agents, memory_size]`. None stands for the zeros of an episode's start.
        """
        if self.memory_size and memory is None:
            memory = obs.new_zeros(*obs.shape[:2], self.memory_size)
        if self.roster is None:
            return next(iter(self.actors.values())).act(obs, memory)
        actions, after = {}, None if memory is None else torch.zeros_like(memory)
        for group, actor in self.actors.items():
            members = self.roster[group]
            own = (slice(None), members.rows, slice(actor.memory_size))
            before = None if memory is None else memory[own]
            actions[group], remembered = actor.act(members.observation(obs), before)
            if after is not None and remembered is not None:
                after[own] = remembered
        return self.roster.join(actions), after

    def forward(self, obs: Tensor) -> Tensor:
        obs = torch.as_tensor(obs)
        self._check(obs)
        statistics = next(iter(self.actors.values())).normalizer.mean
        if (statistics.device, statistics.dtype) != (obs.device, obs.dtype):
            with torch.inference_mode(False):
                self.to(obs.device, obs.dtype)
        teams = obs.reshape(-1, obs.shape[-2] if obs.ndim > 1 else 1, self.obs_dim)
        if self._memory is not None and self._memory.shape[:2] != teams.shape[:2]:
            raise ValueError(
                f"the policy remembers {list(self._memory.shape[:2])} envs and agents, and got "
                f"{list(teams.shape[:2])}: call its reset() first"
            )
        actions, self._memory = self.step(teams, self._memory)
        return actions.contiguous().view((*obs.shape[:-1], *actions.shape[2:]))

    def _check(self, obs: Tensor) -> None:
        tail = (self.n_agents, self.obs_dim) if self.n_agents else (self.obs_dim,)
        fits = obs.shape[-len(tail) :] == tail and obs.ndim > self._whole_teams
        if not (fits and obs.is_floating_point()):
            wanted = f"[agents, {self.obs_dim}]" if len(tail) == self._whole_teams else list(tail)
            raise ValueError(
                f"the policy takes floats whose shape ends in {wanted}, got {obs.dtype} "
                f"{list(obs.shape)}"
            )

    def reset(self, mask: Tensor | None = None) -> None:
        """Forget the past in every env, or in those where the `[n_envs]` bool `mask` is true."""
        if mask is None or self._memory is None:
            self._memory = None
        else:
            mask = torch.as_tensor(mask, device=self._memory.device)
            self._memory = self._memory.masked_fill(mask.view(-1, 1, 1), 0.0)

    def stored(self) -> dict[str, Any]:
        """The policy as CPU tensors and plain data, from which `of` rebuilds it."""
        distinct = {actor.design.groups[0]: actor for actor in self.actors.values()}
        return {
            "actors": {name: actor.weights() for name, actor in distinct.items()},
            "designs": {name: dataclasses.asdict(a.design) for name, a in distinct.items()},
            "roster": self.roster and self.roster.plain(),
        }

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> TrainedPolicy:
        actors = [
            Actor.of(Design(**stored["designs"][name]), weights)
            for name, weights in stored["actors"].items()
        ]
        return cls(actors, stored["roster"] and Roster.from_plain(stored["roster"]))
