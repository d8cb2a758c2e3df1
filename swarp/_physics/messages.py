"""Sending and receiving messages on a world's channel."""

from typing import Any

import warp as wp

from swarp._core.errors import Fault
from swarp._core.fields import Sim, real
from swarp._core.intrinsics import argmax, unrolled, vector, zero
from swarp._core.maths import clamp, finite, simd_hint
from swarp._core.streams import DROPOUT_DRAW
from swarp._physics.integration import action_of, is_kind
from swarp._physics.membership import is_alive, speaks
from swarp._physics.random import uniform


def best_symbol(scores: Any, size: Any) -> int:
    if size > 16:
        return argmax(scores[k] for k in range(size))
    found, best = 0, scores[0]
    for k in unrolled(1, size):
        found, best = wp.where(scores[k] > best, k, found), wp.max(scores[k], best)
    return found


def send_message(self: Sim, e: int, i: int, first: Any) -> None:
    """Send the message that starts at the slot `first` of an action."""
    action, size = action_of(self, e, i), self.world.channel.size
    slots = vector([simd_hint(action[first + k]) for k in unrolled(size)])
    speaking, valid = speaks(self, i) and is_alive(self, e, i), finite(slots)
    if self.world.channel.discrete:
        symbol = wp.where(speaking and valid, best_symbol(slots, size), -1)
        self.message[e, i] = [real(symbol == k) for k in unrolled(size)]
    else:
        sent = speaking and valid
        self.message[e, i] = [
            wp.where(sent, clamp(slots[k], self.world.channel.low, 1.0), 0.0)
            for k in unrolled(size)
        ]
    self.agent_fault[e, i] = wp.where(speaking and not valid, Fault.ACTION, self.agent_fault[e, i])


def speak(self: Sim, e: int, i: int) -> None:
    for kind, model in enumerate(self.world.kinds):
        if len(model.actions) + self.world.channel.size <= self.world.act_dim and is_kind(
            self, e, i, kind
        ):
            send_message(self, e, i, len(model.actions))
            return
    self.message[e, i] = zero(self.message)


def hears(self: Sim, e: int, i: int, j: int) -> bool:
    """Whether the last message of agent `j` reaches agent `i`. No agent hears itself."""
    channel = self.world.channel
    offset = self.pos[e, j] - self.pos[e, i]
    near = channel.range is None or wp.dot(offset, offset) <= channel.range * channel.range
    kept = not channel.dropout or uniform(self, e, i, DROPOUT_DRAW - j) >= channel.dropout
    return i != j and speaks(self, j) and is_alive(self, e, j) and near and kept


def heard(self: Sim, e: int, i: int, j: int) -> Any:
    """The last message of agent `j` as agent `i` receives it: zeros unless it `hears`."""
    return self.message[e, j] * real(hears(self, e, i, j))
