"""Frozen descriptions of joints, and the index tables that their solver reads."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import ClassVar

from swarp._core.options import Options, bounded

MAX_JOINTS = 64


class Axis(enum.IntEnum):
    """The degree of freedom that one constraint row of the solver removes."""

    X = 0
    Y = 1
    ANGLE = 2
    LENGTH = 3


class Anchor(Options):
    """A point on an `agent`, on a `body` or, with neither, in the world.

    Attributes:
        at: its offset, in the frame of the agent's heading, or in that of the body's shapes.
    """

    agent: int | None = bounded(None, least=0)
    body: int | None = bounded(None, least=0)
    at: tuple[float, float] = (0.0, 0.0)

    def check(self) -> None:
        if self.agent is not None and self.body is not None:
            raise ValueError("an anchor is on an agent or on a body, not on both")


class Joint(Options):
    """Ties the anchor `a` to the anchor `b`. While it does, the two do not collide.

    Attributes:
        engaged: whether it holds as an episode starts. Hooks switch it by `joint_engaged[e, j]`.
    """

    axes: ClassVar[tuple[Axis, ...]] = ()

    a: Anchor
    b: Anchor
    engaged: bool = True

    def check(self) -> None:
        if not self.axes:
            raise TypeError("a joint is a Revolute, a Distance or a Fixed")
        if (self.a.agent, self.a.body) == (self.b.agent, self.b.body):
            raise ValueError(f"a joint needs two different things to join, got {self}")

    @property
    def rest(self) -> float:
        """The length or the angle that it keeps."""
        return 0.0


class Revolute(Joint):
    """A hinge: the anchors stay together."""

    axes = (Axis.X, Axis.Y)


class Distance(Joint):
    """A weightless rod: the anchors stay `length` apart."""

    axes = (Axis.LENGTH,)

    length: float = bounded(above=0.0)

    @property
    def rest(self) -> float:
        return self.length


class Fixed(Joint):
    """A weld: the anchors stay together, and `b` stays turned from `a` by `angle`."""

    axes = (Axis.X, Axis.Y, Axis.ANGLE)

    angle: float = 0.0

    @property
    def rest(self) -> float:
        return self.angle


class Linkage:
    """The joints as the solver's rows. A mover is an agent, or `n_agents` plus a body.

    Attributes:
        ends: the two movers of each joint, with -1 for the world.
        movers: all that a joint holds, in order.
        joint, axis, first, second: for each row, its joint, its `Axis`, and its two movers.
        first_row, engaged: for each joint, its first row, and whether it starts engaged.
        most_rows: the most rows that hold one mover.
    """

    def __init__(self, joints: Sequence[Joint], n_agents: int, n_bodies: int) -> None:
        if len(joints) > MAX_JOINTS:
            raise ValueError(f"a world has at most {MAX_JOINTS} joints, got {len(joints)}")

        def mover(anchor: Anchor) -> int:
            agent, body = anchor.agent, anchor.body
            for name, index, count in (("agent", agent, n_agents), ("body", body, n_bodies)):
                if index is not None and index >= count:
                    raise ValueError(f"a joint holds {name} {index}, and the world has {count}")
            if body is not None:
                return n_agents + body
            return -1 if agent is None else agent

        self.ends = tuple((mover(joint.a), mover(joint.b)) for joint in joints)
        self.movers = tuple(sorted({end for pair in self.ends for end in pair} - {-1}))
        rows = [(j, int(axis)) for j, joint in enumerate(joints) for axis in joint.axes]
        self.joint, self.axis = (tuple(row[k] for row in rows) for k in range(2))
        self.first, self.second = (tuple(self.ends[j][k] for j in self.joint) for k in range(2))
        self.n_rows = len(rows)
        self.first_row = tuple(map(self.joint.index, range(len(joints))))
        self.engaged = tuple(int(joint.engaged) for joint in joints)
        self.most_rows = max(map((self.first + self.second).count, self.movers), default=0)
