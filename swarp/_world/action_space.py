"""The form that actions take in each action mode."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from swarp._world.world import WorldConfig

ActionMode = Literal["continuous", "discrete", "multi_discrete"]

MAX_CHOICES = 2**31 - 1


@dataclass(frozen=True)
class ActionSpace:
    """One env's actions. In a discrete mode, each slot takes one of `bins` evenly spread values.

    A world's `discrete_actions` replace those.
    """

    world: WorldConfig
    mode: ActionMode = "continuous"
    bins: int = 3

    def __post_init__(self) -> None:
        if self.world.discrete_actions and self.bins != ActionSpace.bins:
            raise ValueError("action_bins does not apply: the task has discrete actions of its own")
        if self.flattened and max(map(math.prod, set(self.choices))) > MAX_CHOICES:
            raise ValueError(f"action_bins={self.bins} gives over 2**31 discrete actions")

    @property
    def continuous(self) -> bool:
        return self.mode == "continuous"

    @property
    def flattened(self) -> bool:
        """Whether an agent's integers are the digits of one number, most significant first."""
        return self.mode == "discrete"

    @property
    def shape(self) -> tuple[int, ...]:
        world = self.world
        return (world.n_agents,) if self.flattened else (world.n_agents, world.act_dim)

    @cached_property
    def choices(self) -> list[tuple[int, ...]]:
        """For each agent, how many values each of its integers can take."""
        return self.world.choices(self.bins)

    @cached_property
    def widths(self) -> list[int]:
        """How many numbers each agent's action has, before any flattening."""
        return self.world.slots if self.continuous else [len(each) for each in self.choices]

    def index(self, agents: int | slice, width: int) -> tuple[int | slice, ...]:
        """The index into one env's actions of some agents, each of which has `width` numbers."""
        return (agents,) if self.flattened else (agents, slice(width))

    def _digit_counts(self, device: torch.device) -> Tensor:
        padded = [(*each, *[1] * (self.world.act_dim - len(each))) for each in self.choices]
        return torch.tensor(padded, device=device)

    def counts(self, device: torch.device) -> Tensor | None:
        """How many values each integer of one env's actions has; None if they are continuous."""
        if self.continuous:
            return None
        counts = self._digit_counts(device)
        return counts.prod(1) if self.flattened else counts

    def encoder(self, low: Tensor, high: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that rounds continuous actions in [low, high] to the nearest of this space."""
        if self.continuous:
            return lambda actions: actions
        world, device, counts = self.world, low.device, self._digit_counts(low.device)
        strides = counts.flip(1).cumprod(1).flip(1) // counts
        if world.discrete_actions:
            return self._nearest_choices(strides)
        # A discrete message is one integer, in the place of the first of its slots.
        symbols = world.channel.size if world.channel and world.channel.discrete else 0
        acting = [i for i, choices in enumerate(self.choices) if choices]
        speakers = [i for i in acting if symbols and world.speaking[i]]
        rows = torch.tensor(speakers, device=device).long()
        firsts = torch.tensor([self.widths[i] - 1 for i in speakers], device=device).long()
        message_slots = firsts[:, None] + torch.arange(symbols, device=device)

        def encode(actions: Tensor) -> Tensor:
            levels = (((actions - low) / (high - low)).clamp(0, 1) * (counts - 1)).round().long()
            if speakers:
                levels[..., rows, firsts] = actions[..., rows[:, None], message_slots].argmax(-1)
            return (levels * strides).sum(-1) if self.flattened else levels

        return encode

    def _nearest_choices(self, strides: Tensor) -> Callable[[Tensor], Tensor]:
        """The `encoder` of a world that has discrete actions of its own."""

        def encode(actions: Tensor) -> Tensor:
            levels = torch.zeros_like(actions, dtype=torch.long)
            for span, own in zip(self.world.spans, self.world.discrete_actions, strict=True):
                rows = slice(*span[:2])
                for k, choice in enumerate(own):
                    given = actions[..., rows, None, choice.slot : choice.stop]
                    misses = given - actions.new_tensor(choice.values)
                    levels[..., rows, k] = misses.norm(dim=-1).argmin(-1)
            return (levels * strides).sum(-1) if self.flattened else levels

        return encode

    def _chosen(self, levels: Any, i: int) -> np.ndarray[Any, Any]:
        """The continuous action that agent `i`'s integers pick among the world's own."""
        group = sum(i >= stop for _, _, stop in self.world.spans)
        action = np.zeros(self.world.act_dim)
        for choice, level in zip(self.world.discrete_actions[group], levels, strict=False):
            action[choice.slot : choice.stop] = choice.values[level]
        return action

    def efforts(self, action: Any, i: int, limits: Sequence[float]) -> np.ndarray[Any, Any]:
        """The motion that agent `i`'s `action` asks for, as shares of its slots' upper `limits`."""
        low = -np.array([signed for _, signed in self.world.agents[i].actions], float)
        if not self.continuous:
            levels = np.unravel_index(action, self.choices[i]) if self.flattened else action
            if not self.world.discrete_actions:
                return np.asarray(low + (1 - low) * np.array(levels[: len(low)]) / (self.bins - 1))
            action = self._chosen(levels, i)
        return np.asarray(np.clip(action[: len(low)] / np.maximum(limits, 1e-9), low, 1))
