"""`env.groups`: which rows and slots of the rectangular step belong to whom."""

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
        agents: the rows of those that take your actions.
        scripted: the rows of those that ignore them.
        obs_dim: the numbers that each observes. In each frame they come first, and zeros follow.
        act_dim: the slots that each uses, which also come first.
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
        """The group's `[..., agents, obs_dim]` of a step's `obs`."""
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
        whole: whether one group is all of a step, with no padding.
        axes: the shape of one env's actions.
    """

    def __init__(self, groups: Mapping[str, Members], axes: Sequence[int]) -> None:
        self._groups, self.axes = dict(groups), tuple(axes)
        self.acting = {name: members for name, members in groups.items() if members.agents}
        first = next(iter(groups.values()))
        self.whole = (len(first.agents), first.act_dim)[: len(axes)] == self.axes

    @classmethod
    def of(cls, space: ActionSpace, obs_dims: Sequence[int], frames: int) -> Roster:
        world, groups = space.world, {}
        for name, (first, scripted, stop), obs_dim in zip(
            world.group_names, world.spans, obs_dims, strict=True
        ):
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
        """The actions of a step, from those of each acting group."""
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
        """The roster as data that `from_plain` reads."""
        groups = {
            name: [
                m.agents.start,
                m.scripted.start,
                m.scripted.stop,
                m.obs_dim,
                m.act_dim,
                m.frames,
            ]
            for name, m in self._groups.items()
        }
        return {"groups": groups, "axes": list(self.axes)}

    @classmethod
    def from_plain(cls, stored: Mapping[str, Any]) -> Roster:
        groups = {
            name: Members(range(first, scripted), range(scripted, stop), *sizes)
            for name, (first, scripted, stop, *sizes) in stored["groups"].items()
        }
        return cls(groups, stored["axes"])
