"""The phase that turns an agent's discrete choice into its action."""

import math
from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled
from swarp._physics.integration import is_kind
from swarp._physics.membership import speaks


def level(self: Sim, e: int, i: int, counts: Any, k: Any) -> int:
    """Integer `k` of an agent's choice, or -1 if it is invalid. Each has one of `counts` values."""
    count = counts[k]
    if len(self.choice.shape) == 1:  # one number holds all of an agent's integers
        choice = self.choice[e, i]
        valid = wp.int64(0) <= choice < wp.int64(math.prod(counts))
        stride = math.prod(counts[k:]) // count
        digit = wp.uint32(choice) / wp.uint32(stride) % wp.uint32(count)
        return wp.where(valid, int(digit), -1)
    choice = self.choice[e, i, k]
    return wp.where(wp.int64(0) <= choice < wp.int64(count), int(choice), -1)


def slot(self: Sim, model: Any, e: int, i: int, spoken: Any, k: Any) -> real:
    """Slot `k` of an action whose last `spoken` slots are a message."""
    used = len(model.actions)
    symbolic = spoken > 0 and self.world.channel.discrete
    bins = self.kernel_settings.action_bins
    counts = (bins,) * used + ((spoken,) if symbolic else (bins,) * spoken)
    chosen = level(self, e, i, counts, min(k, len(counts) - 1))
    share = real(chosen) / real(bins - 1)
    if k < used:
        most = getattr(self, model.actions[k][0])[e, i]
        value = most * (2.0 * share - 1.0 if model.actions[k][1] else share)
    else:
        spread = 2.0 * share - 1.0 if self.world.channel.signed else share
        value = real(chosen == k - used) if symbolic else spread
    return wp.where(chosen < 0, real(wp.nan), value)


def decoded(self: Sim, model: Any, e: int, i: int, spoken: Any) -> Any:
    return [
        slot(self, model, e, i, spoken, k) if k < len(model.actions) + spoken else 0.0
        for k in unrolled(self.world.act_dim)
    ]


def picked(choice: Any, chosen: int, k: Any) -> real:
    """The value that row `chosen` of a `Choice` has for slot `k`."""
    value = real(choice.values[0][k - choice.slot])
    for row in unrolled(1, choice.count):
        value = wp.where(chosen == row, real(choice.values[row][k - choice.slot]), value)
    return wp.where(chosen < 0, real(wp.nan), value)


def from_choices(self: Sim, e: int, i: int, own: Any) -> Any:
    """An action from the task's `own` choices."""
    counts, action = tuple([each.count for each in own]), [0.0] * self.world.act_dim
    for digit, choice in enumerate(own):
        chosen = level(self, e, i, counts, digit)
        for k in unrolled(choice.slot, choice.stop):
            action[k] = picked(choice, chosen, k)
    return action


def decode(self: Sim, e: int, i: int) -> None:
    """Turn an agent's choice into its action. A choice out of range becomes NaN, and so a fault."""
    if self.world.discrete_actions:
        for span, own in zip(self.world.spans, self.world.discrete_actions):  # noqa: B905
            if span[0] <= i < span[2]:
                self.action[e, i] = from_choices(self, e, i, own)
        return
    spoken = self.world.channel.size if self.world.channel else 0
    for kind, model in enumerate(self.world.kinds):
        if is_kind(self, e, i, kind):
            if len(model.actions) + spoken <= self.world.act_dim and speaks(self, i):
                self.action[e, i] = decoded(self, model, e, i, spoken)
            else:
                self.action[e, i] = decoded(self, model, e, i, 0)
