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


def action_space(env: Environment, part: tuple[int | slice, ...] = ()) -> spaces.Space[Any]:
    """The team's actions, or the `part` of them that `ActionSpace.index` gives."""
    all_counts = env.action_counts
    if all_counts is None:
        low, high = (bound.numpy(force=True)[part] for bound in env.action_bounds)
        return spaces.Box(low, high, dtype=low.dtype.type)
    counts = all_counts.numpy(force=True)[part]
    return spaces.MultiDiscrete(counts) if counts.ndim else spaces.Discrete(int(counts))


def agent_action_space(env: Environment, agent: int) -> spaces.Space[Any]:
    """One agent's actions, without the slots that it does not use."""
    return action_space(env, env.action_space.index(agent, env.action_space.widths[agent]))


def shared_action_space(env: Environment, agents: range) -> spaces.Space[Any]:
    """The actions of a policy that `agents` share. If their limits differ, it has the widest."""
    each = [agent_action_space(env, agent) for agent in agents]
    boxes = [space for space in each if isinstance(space, spaces.Box)]
    if boxes and all(box.shape == boxes[0].shape for box in boxes):
        low, high = np.min([box.low for box in boxes], 0), np.max([box.high for box in boxes], 0)
        return spaces.Box(low, high, dtype=low.dtype.type)
    for space in each:
        if space != each[0]:
            raise ValueError(
                f"one policy cannot act in {each[0]} and {space}: make them two groups"
            )
    return each[0]
