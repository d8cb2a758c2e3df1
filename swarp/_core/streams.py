"""The kernels' per-env random numbers in torch, for oracles and torch hooks. `s` is the state."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

SPAWN_DRAW = -(2**27)
"""The draw of the default `reset`, which no draw of a scenario's own can repeat."""

DROPOUT_DRAW = -(2**28)
"""The draw that decides whether agent 0's message is lost. Agent `j` uses this minus `j`."""

POSE_DRAW = -(2**29)
"""The draw of the error in a pose's first axis. The others count down."""

LIDAR_DRAW = -(2**30)
"""The draws of lidars' faults count down from here: 2048 for each lidar, and two for each ray."""


def _as_int64(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value


def _shift_right(x: Tensor, bits: int) -> Tensor:
    """A logical right shift."""
    return (x >> bits) & ((1 << (64 - bits)) - 1)


def _integers(value: Tensor | int, device: torch.device) -> Tensor:
    """`value` as int64 on `device`. An int is filled in there, since a copy would synchronise."""
    if isinstance(value, Tensor):
        return value.to(device, torch.int64)
    return torch.full((), value, dtype=torch.int64, device=device)


def splitmix(seed: Tensor, position: Tensor | int) -> Tensor:
    """The output at `position` of the SplitMix64 generator."""
    count = _integers(position, seed.device) + 1
    z = seed + count * _as_int64(0x9E3779B97F4A7C15)
    for bits, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ _shift_right(z, bits)) * _as_int64(factor)
    return z ^ _shift_right(z, 31)


def episode_key(s: Any) -> Tensor:
    return splitmix(splitmix(splitmix(s.seed, 0), s.env_index), s.episode)


def unit_square(s: Any, entity: Tensor | int, draw: Tensor | int) -> Tensor:
    """Points of [0, 1)², shaped [E, ..., 2] where `entity` and `draw` broadcast to `...`."""
    entity, draw = (_integers(x, s.steps.device) for x in (entity, draw))
    per_env = (-1,) + (1,) * max(entity.ndim, draw.ndim)
    counter = s.steps.long().view(per_env) * 2**32 + entity
    word = splitmix(splitmix(s.episode_key.view(per_env), counter), draw)
    return torch.stack([_shift_right(word, 40), word % 2**24], -1).to(s.pos.dtype) / 2**24


def gaussians(s: Any, entity: Tensor | int, draw: Tensor | int) -> Tensor:
    """Pairs of standard normal numbers, by the Box-Muller transform."""
    u, v = unit_square(s, entity, draw).unbind(-1)
    return torch.view_as_real(torch.polar((-2 * (1 - u).log()).sqrt(), 2 * math.pi * v))


def gaussian(s: Any, entity: Tensor | int, draw: Tensor | int) -> Tensor:
    return gaussians(s, entity, draw)[..., 0]


def heard(s: Any, world: Any) -> Tensor:
    """The messages as each agent receives them: `[E, listener, speaker, size]`."""
    agents, channel = torch.arange(world.n_agents, device=s.pos.device), world.channel
    reaches = (agents[:, None] != agents)[None]
    if channel.range is not None:
        distance_sq = (s.pos[:, None] - s.pos[:, :, None]).square().sum(-1)
        reaches = reaches & (distance_sq <= channel.range**2)
    if channel.dropout is not None:
        uniform = unit_square(s, agents[:, None], DROPOUT_DRAW - agents)[..., 0]
        reaches = reaches & (uniform >= channel.dropout)
    if world.alive_mask:
        reaches = reaches & s.alive[:, None]
    message: Tensor = s.message[:, None] * reaches[..., None]
    return message
