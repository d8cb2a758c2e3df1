"""One group of an env as the side that is trained, while a fixed policy plays the other groups."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from swarp._runtime.inputs import as_tensor
from swarp.environment import Environment
from swarp.evaluation import Policy, expert, has_expert


class Side:
    """Fills in the actions of the groups that a trainer does not control.

    Args:
        group: by default, the first that takes actions.
        others: a policy for the whole env, whose actions for `group` are dropped. By default, the
            scenario's expert.
    """

    def __init__(self, env: Environment, group: str | None, others: Policy | None) -> None:
        self._env, self._others = env, others
        self.name = next(iter(env.groups.acting)) if group is None else group
        self.members = env.groups[self.name]
        if not self.members.agents:
            raise ValueError(f"every agent of {self.name!r} is scripted: choose another group")
        self._alone = len(env.groups.acting) == 1
        if not (self._alone or others is not None or has_expert(env)):
            raise ValueError(
                f"the groups {list(env.groups.acting)} take actions, and the scenario has no "
                f"expert: give `others`, a policy that plays all but {self.name!r}"
            )
        self.index = env.action_space.index(self.members.rows, self.members.act_dim)
        self.shape = torch.empty(env.n_envs, *env.action_space.shape)[:, *self.index].shape

    @cached_property
    def _policy(self) -> Policy:
        return expert(self._env) if self._others is None else self._others

    def actions(self, own: Any) -> Tensor:
        """The whole env's actions, from the group's."""
        env = self._env
        own = as_tensor(f"the actions of {self.name}", own, self.shape, env.device)
        if self._alone:
            return env.groups.join({self.name: own})
        with torch.no_grad():
            everyones = self._policy(env.observe())
        joined = everyones.to(torch.promote_types(own.dtype, everyones.dtype), copy=True)
        joined[:, *self.index] = own
        return joined
