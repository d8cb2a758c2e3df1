"""Frozen descriptions of groups of agents, their discrete actions, and their channel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from swarp._core.options import Options, bounded

MAX_GROUPS = 32
MAX_ROWS = 256


class Group(Options):
    """The next `size` agents of a world.

    A scenario's `observe_NAME`, `reward_NAME` and `script_NAME` apply to them in place of
    `observe`, `reward` and `script`.

    Attributes:
        scripted: how many of them, the last ones, take their actions from the `script` hook.
        speaks: whether their actions end in a message, if the world has a channel.
    """

    name: str
    size: int = bounded(least=1)
    scripted: int = bounded(0, least=0)
    speaks: bool = True

    def check(self) -> None:
        if not self.name.isidentifier() or self.name.startswith("_"):
            raise ValueError(f"a group's name must be a public identifier, got {self.name!r}")
        if self.scripted > self.size:
            raise ValueError(f"{self.name} has {self.size} agents, and scripted={self.scripted}")


class Choice(Options):
    """One integer of a discrete action. It picks a row of `values` for the slots from `slot` on."""

    values: Sequence[Sequence[int | float]]
    slot: int = bounded(0, least=0)

    def check(self) -> None:
        widths = {len(row) for row in self.values}
        if not 1 <= len(self.values) <= MAX_ROWS or len(widths) != 1 or widths == {0}:
            raise ValueError(f"a choice needs 1 to {MAX_ROWS} rows of values, all of one length")

    @classmethod
    def one_hot(cls, size: int, slot: int = 0) -> Self:
        """A choice of which one of `size` slots is 1."""
        return cls(values=[[int(k == row) for k in range(size)] for row in range(size)], slot=slot)

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def stop(self) -> int:
        """One past the last slot that it sets."""
        return self.slot + len(self.values[0])


class Channel(Options):
    """Messages: `size` more slots of an action, each up to 1, which others hear after the step.

    Attributes:
        discrete: the slots are scores, and only the highest is sent, as a one-hot symbol.
        range: how far a message carries, between centres.
        dropout: the chance that one listener misses one message.
        signed: whether a slot goes down to -1, or only to 0.
    """

    size: int = bounded(least=1, most=256)
    discrete: bool = False
    range: float | None = bounded(None, least=0.0)
    dropout: float | None = bounded(None, least=0.0, most=1.0)
    signed: bool = True

    @property
    def low(self) -> int:
        return -int(self.signed)
