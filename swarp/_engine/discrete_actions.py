"""The phase that turns an agent's discrete choice into its action."""

from typing import Any

import warp as wp

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled
from swarp._physics.integration import is_kind
from swarp._physics.membership import speaks


def level(self: Sim, e: int, i: int, binned: Any, symbols: Any, k: Any) -> int:
    """Integer `k` of an agent's choice, or -1 if it is invalid.

    The first `binned` have `action_bins` values each, and one more has `symbols`.
    """
    bins = self.kernel_settings.action_bins
    count = bins if k < binned else symbols
    if len(self.choice.shape) == 1:  # one number holds all of an agent's integers
        choice = self.choice[e, i]
        valid = wp.int64(0) <= choice < wp.int64(bins**binned * symbols)
        stride = bins ** (binned - 1 - k) * symbols if k < binned else 1
        digit = wp.uint32(choice) / wp.uint32(stride) % wp.uint32(count)
        return wp.where(valid, int(digit), -1)
    choice = self.choice[e, i, k]
    return wp.where(wp.int64(0) <= choice < wp.int64(count), int(choice), -1)


def slot(self: Sim, model: Any, e: int, i: int, spoken: Any, k: Any) -> real:
    """Slot `k` of an action whose last `spoken` slots are a message."""
    used = len(model.actions)
    symbolic = spoken > 0 and self.world.channel.discrete
    binned, symbols = used if symbolic else used + spoken, spoken if symbolic else 1
    chosen = level(self, e, i, binned, symbols, min(k, binned))
    share = real(chosen) / real(self.kernel_settings.action_bins - 1)
    if k < used:
        most = getattr(self, model.actions[k][0])[e, i]
        value = most * (2.0 * share - 1.0 if model.actions[k][1] else share)
    else:
        value = real(chosen == k - used) if symbolic else 2.0 * share - 1.0
    return wp.where(chosen < 0, real(wp.nan), value)


def decoded(self: Sim, model: Any, e: int, i: int, spoken: Any) -> Any:
    return [
        slot(self, model, e, i, spoken, k) if k < len(model.actions) + spoken else 0.0
        for k in unrolled(self.world.act_dim)
    ]


def decode(self: Sim, e: int, i: int) -> None:
    """Turn an agent's choice into its action. A choice out of range becomes NaN, and so a fault."""
    spoken = self.world.channel.size if self.world.channel else 0
    for kind, model in enumerate(self.world.kinds):
        if is_kind(self, e, i, kind):
            if len(model.actions) + spoken <= self.world.act_dim and speaks(self, i):
                self.action[e, i] = decoded(self, model, e, i, spoken)
            else:
                self.action[e, i] = decoded(self, model, e, i, 0)
