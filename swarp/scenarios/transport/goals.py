"""The goals of `transport`, for goal-conditioned RL and search."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from swarp.goals import Goals


class Transport(Goals):
    reveals = ("forward", "distance", "bearing", "to_spot")

    def achieved(self, state: Any) -> Tensor:
        package: Tensor = state["body_pos"][:, 0]
        return package
