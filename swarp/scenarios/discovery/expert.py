"""All agents head for the focus, which is the open target nearest their centroid."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        return capped(Parts(env, obs).focus__offset / env.world.dt, 1.0)

    return policy
