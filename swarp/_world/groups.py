"""Frozen descriptions of groups of agents, and of the channel on which they talk."""

from __future__ import annotations

from swarp._core.options import Options, bounded

MAX_GROUPS = 32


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


class Channel(Options):
    """Messages: `size` more slots of an action, each in [-1, 1], which others hear after the step.

    Attributes:
        discrete: the slots are scores, and only the highest is sent, as a one-hot symbol.
        range: how far a message carries, between centres.
        dropout: the chance that one listener misses one message.
    """

    size: int = bounded(least=1, most=256)
    discrete: bool = False
    range: float | None = bounded(None, least=0.0)
    dropout: float | None = bounded(None, least=0.0, most=1.0)
