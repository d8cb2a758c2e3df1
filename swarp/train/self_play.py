"""Self-play: in some envs, a group is played by one of its own past policies."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from swarp.environment import Environment
from swarp.train.policy import Actor
from swarp.train.recipes import Recipe


class Pool:
    """An actor's latest past weights, one set of which plays against the other groups.

    Attributes:
        opponent: an actor with the weights that were last drawn.
        rows: the entries of the actor's batch that it plays. Each group has envs of its own.
    """

    def __init__(self, env: Environment, actor: Actor, recipe: Recipe) -> None:
        acting = list(env.groups.acting)
        if len(acting) < 2:
            raise ValueError(f"self_play needs two groups that act, and there is only {acting[0]}")
        if not (envs := int(recipe.self_play * env.n_envs) // len(acting)):
            raise ValueError(
                f"self_play={recipe.self_play} of {env.n_envs} envs leaves none for each of the "
                f"{len(acting)} groups"
            )
        starts = [
            k * env.n_envs + acting.index(g) * envs for k, g in enumerate(actor.design.groups)
        ]
        self.rows = torch.cat([torch.arange(s, s + envs, device=env.device) for s in starts])
        self.opponent, self._actor, self._recipe = copy.deepcopy(actor), actor, recipe
        self.members: list[dict[str, Tensor]] = []

    def advance(self, iteration: int, seed: int) -> None:
        """Add the present weights if that is due, and draw an opponent."""
        if due := iteration % self._recipe.pool_every == 0:
            weights = {name: each.clone() for name, each in self._actor.state_dict().items()}
            self.members = [*self.members, weights][-self._recipe.pool_size :]
        # One network's memory means little to another, so a recurrent opponent changes seldom.
        if due or not self.opponent.memory_size:
            drawn = np.random.default_rng(seed).integers(len(self.members))
            self.opponent.load_state_dict(self.members[drawn])

    def state_dict(self) -> dict[str, Any]:
        return {"members": self.members, "opponent": self.opponent.state_dict()}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        device = self.rows.device
        self.members = [{k: v.to(device) for k, v in each.items()} for each in stored["members"]]
        self.opponent.load_state_dict(stored["opponent"])
