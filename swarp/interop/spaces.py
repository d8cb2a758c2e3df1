"""The Gymnasium spaces of one env of a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from swarp.environment import Environment


def unbounded(env: Environment, *shape: int) -> spaces.Box:
    dtype = np.float32 if env.dtype is torch.float32 else np.float64
    return spaces.Box(-np.inf, np.inf, shape, dtype)


def action_space(env: Environment, agent: int | None = None) -> spaces.Space[Any]:
    """The team's actions, or one agent's without the slots that it does not use."""
    space, all_counts = env.action_space, env.action_counts
    part = () if agent is None else space.index(agent, space.widths[agent])
    if all_counts is None:
        low, high = (bound.numpy(force=True)[part] for bound in env.action_bounds)
        return spaces.Box(low, high, dtype=low.dtype.type)
    counts = all_counts.numpy(force=True)[part]
    return spaces.MultiDiscrete(counts) if counts.ndim else spaces.Discrete(int(counts))
