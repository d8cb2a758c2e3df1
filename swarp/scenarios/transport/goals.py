"""The goals of `transport`, for goal-conditioned RL and search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from swarp.goals import Goals


class Transport(Goals):
    def achieved(self, state: Any) -> Tensor:
        package: Tensor = state["body_pos"][:, 0]
        return package

    def revealing(self) -> Sequence[int]:
        return range(9, 15)
