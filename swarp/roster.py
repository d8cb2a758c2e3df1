"""`env.groups`: which part of a step's padded observations and actions belongs to each group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from swarp._core.options import suggest
from swarp._world.action_space import ActionSpace


@dataclass(frozen=True)
class Members:
    """One group's part of a step.

    Attributes:
        agents: the indices of its agents that take your actions.
        scripted: the indices of its scripted agents, which ignore them.
        obs_dim: how many numbers each agent observes. In each frame, zero padding follows them.
        act_dim: how many action slots each agent uses. They also come before the padding.
    """

    agents: range
    scripted: range
    obs_dim: int
    act_dim: int
    frames: int = 1

    @property
    def rows(self) -> slice:
        """`agents`, as an index that makes a view."""
        return slice(self.agents.start, self.agents.stop)

    def observation(self, obs: Tensor) -> Tensor:
        """The group's part of a step's `obs`, without padding: `[..., agents, obs_dim]`."""
        if len(self.agents) != obs.shape[-2]:
            obs = obs[..., self.rows, :]
        if self.obs_dim == obs.shape[-1]:
            return obs
        frames: Tensor = obs.unflatten(-1, (self.frames, -1))
        return frames[..., : self.obs_dim // self.frames].flatten(-2)


class Roster(Mapping[str, Members]):
    """Each group by name. A world that declares none has one, called "agents".

    Attributes:
        acting: the groups that have agents which are not scripted.
        whole: whether a single group fills the action tensor, with no padding.
        axes: the shape of one env's actions.
    """

    def __init__(self, groups: Mapping[str, Members], axes: Sequence[int]) -> None:
        self._groups, self.axes = dict(groups), tuple(axes)
        self.acting = {name: members for name, members in groups.items() if members.agents}
        first = next(iter(groups.values()))
        self.whole = (len(first.agents), first.act_dim)[: len(axes)] == self.axes

    @classmethod
    def of(cls, space: ActionSpace, obs_dims: Sequence[int], frames: int) -> Roster:
        names, spans, groups = space.world.group_names, space.world.spans, {}
        for name, (first, scripted, stop), obs_dim in zip(names, spans, obs_dims, strict=True):
            rows = range(first, scripted), range(scripted, stop)
            groups[name] = Members(*rows, obs_dim, max(space.widths[first:stop]), frames)
        return cls(groups, space.shape)

    def __getitem__(self, name: str) -> Members:
        if name not in self._groups:
            raise KeyError(f"there is no group {name!r}. {suggest(str(name), self._groups)}")
        return self._groups[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __repr__(self) -> str:
        return repr(self._groups)

    def split(self, obs: Tensor) -> dict[str, Tensor]:
        """Each acting group's observations."""
        return {name: members.observation(obs) for name, members in self.acting.items()}

    def join(self, actions: Mapping[str, Tensor]) -> Tensor:
        """Combine the actions of each acting group into the tensor that `step` takes."""
        if actions.keys() != self.acting.keys():
            raise ValueError(f"expected actions for {list(self.acting)}, got {list(actions)}")
        rank, first = len(self.axes), torch.as_tensor(next(iter(actions.values())))
        if self.whole:
            return first
        joined = first.new_zeros(*first.shape[:-rank], *self.axes)
        for name, members in self.acting.items():
            part = joined[..., *(members.rows, slice(members.act_dim))[:rank]]
            given = torch.as_tensor(actions[name])
            if given.shape != part.shape or given.is_floating_point() != first.is_floating_point():
                raise ValueError(
                    f"the actions of {name} must be {part.dtype} {list(part.shape)}, got "
                    f"{given.dtype} {list(given.shape)}"
                )
            part.copy_(given)
        return joined

    def plain(self) -> dict[str, Any]:
        """The roster as plain data, which `from_plain` reads."""
        groups = {}
        for name, members in self._groups.items():
            span = members.agents.start, members.scripted.start, members.scripted.stop
            groups[name] = [*span, members.obs_dim, members.act_dim, members.frames]
        return {"groups": groups, "axes": list(self.axes)}

    @classmethod
    def from_plain(cls, stored: Mapping[str, Any]) -> Roster:
        groups = {
            name: Members(range(first, scripted), range(scripted, stop), *sizes)
            for name, (first, scripted, stop, *sizes) in stored["groups"].items()
        }
        return cls(groups, stored["axes"])
