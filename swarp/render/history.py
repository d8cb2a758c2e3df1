"""The last step's results and recent positions, which overlays need and an env does not keep."""

from __future__ import annotations

from collections import deque
from typing import Any

import torch
from torch import Tensor

from swarp.environment import Environment, StepResult
from swarp.render.raster import Array
from swarp.render.row import Fields, Row

TRAIL_FRAMES = 40


class History:
    """Keeps every env's last step on the device, and trails only for the envs that are drawn."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._last: dict[str, Tensor] = {}
        self._trails: dict[int, tuple[tuple[int, int], deque[Array]]] = {}

    def step(self, actions: Tensor) -> StepResult:
        current, last = self._env.runtime.store.current, self._last
        mid_episode = current("steps") > 0
        result = _, reward, terminated, truncated, info = self._env.step(actions)
        mean = reward.detach().mean(1)
        self._last = {
            "actions": torch.as_tensor(actions).detach().clone(),
            "reward": mean,
            "total": mean + last.get("total", mean * 0).where(mid_episode, 0.0),
            "solved": info["success"] | (mid_episode & last.get("solved", False)),
            "ended": terminated | truncated,
            "key": current("episode_key").clone(),
            "steps": current("steps").clone(),
        }
        return result

    def last_step(self, row: Row) -> Any:
        """The step that led to this row, or None if it did not go through `step`."""
        if not self._last:
            return None
        last = Fields(self._last, lambda name: self._last[name][row.index].cpu().numpy())
        return last if (last.key, last.steps) == (row.state.episode_key, row.state.steps) else None

    def trail(self, row: Row) -> deque[Array]:
        """The agents' positions in this episode's latest frames, this one included."""
        now = int(row.state.episode_key), int(row.state.steps)
        then, points = self._trails.get(row.index, (now, deque(maxlen=TRAIL_FRAMES)))
        if now[0] != then[0] or now[1] < then[1]:
            points.clear()
        elif now == then and points:
            points.pop()
        points.append(row.state.pos)
        self._trails[row.index] = now, points
        return points
