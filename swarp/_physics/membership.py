"""An agent's model and group, whether it is alive, and what it is joined to."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim
from swarp._core.intrinsics import unrolled


def in_group(self: Sim, i: int, name: Any) -> bool:
    """Whether agent `i` is in the group of that name."""
    for group, span in zip(self.world.groups, self.world.spans):  # noqa: B905
        if group.name == name:
            return span[0] <= i < span[2]


def is_scripted(self: Sim, i: int) -> bool:
    for _first, scripted, stop in self.world.spans:
        if scripted < stop and scripted <= i < stop:
            return True
    return False


def speaks(self: Sim, i: int) -> bool:
    if not self.world.channel:
        return False
    for group in self.world.groups:
        if not group.speaks and in_group(self, i, group.name):
            return False
    return True


def is_kind(self: Sim, e: int, i: int, k: Any) -> bool:
    """Whether an agent runs the model `self.world.kinds[k]`."""
    if len(self.world.kinds) == 1:
        return True
    if not self.world.kind_runs:
        return self.kind[e, i] == k
    for run in unrolled(len(self.world.kind_runs) - 1):
        if i < self.world.kind_runs[run][1]:
            return self.world.kind_runs[run][0] == k
    return self.world.kind_runs[-1][0] == k


def flies(self: Sim, e: int, i: int) -> bool:
    for k, model in enumerate(self.world.kinds):
        if model.dims == 3 and is_kind(self, e, i, k):
            return True
    return False


def is_alive(self: Sim, e: int, i: int) -> bool:
    """Whether agent `i` is in the world. Without an alive mask, every agent is."""
    return self.alive[e, i] if self.world.alive_mask else True


def layer_of(self: Sim, e: int, i: int) -> int:
    """An agent's collision layer bits, which are 0 while it is not alive."""
    if self.world.alive_mask:
        return wp.where(self.alive[e, i], self.layer[e, i], 0)
    return self.layer[e, i]


def joined(self: Sim, e: int, one: int, other: int) -> bool:
    """Whether a joint now ties two movers: agents by their indices, and bodies after those."""
    tied = False
    for j, (a, b) in enumerate(self.world.linkage.ends):
        if min(a, b) >= 0 and min(one, other) == min(a, b) and max(one, other) == max(a, b):
            tied = tied or self.joint_engaged[e, j]
    return tied
