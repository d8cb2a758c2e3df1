"""What lies between a step's command and a model: a delay, and limits on how fast it changes.

`past_commands[e, i, k]` is the command of `k` steps ago, and `applied_command` is what the model
got in the last substep.
"""

from typing import Any

from swarp._core.fields import Sim, real
from swarp._core.intrinsics import unrolled, vector, zero
from swarp._core.maths import clamp
from swarp._physics.membership import is_kind


def _idle(self: Sim, e: int, i: int) -> Any:
    idle = zero(self.command)
    for kind, model in enumerate(self.world.kinds):
        if is_kind(self, e, i, kind):
            padded = vector(model.idle_command(e, i), zero(self.command))
            idle = vector([padded[k] for k in unrolled(self.world.act_dim)])
    return idle


def queue_command(self: Sim, e: int, i: int) -> None:
    """Before an episode's first command come only those of standing by."""
    begins, idle = self.steps[e] == 0, _idle(self, e, i)
    older = [
        idle if begins else self.past_commands[e, i, k] for k in unrolled(self.world.delay_steps)
    ]
    for k, command in enumerate([self.command[e, i], *older]):
        self.past_commands[e, i, k] = command


def _arrived(self: Sim, e: int, i: int, substep: int) -> Any:
    """The command that has come through the delay. A part of a substep blends two."""
    command, n = self.past_commands[e, i, 0], self.world.substeps
    for k in unrolled(self.world.delay_steps):
        share = clamp(self.command_delay[e, i] - real(substep % n + k * n), 0.0, 1.0)
        command = command * (1.0 - share) + self.past_commands[e, i, k + 1] * share
    return command


def _slewed(self: Sim, model: Any, e: int, i: int, wanted: Any) -> Any:
    last, slots = self.applied_command[e, i], list(wanted)
    for k, name in enumerate(model.rate_limits):
        if getattr(model, name) is not None:
            most = getattr(self, name)[e, i] * self.world.h
            slots[k] = clamp(wanted[k], last[k] - most, last[k] + most)
    return vector(slots)


def actuate(self: Sim, e: int, i: int, substep: int) -> None:
    """Set the command of a substep."""
    command = _arrived(self, e, i, substep)
    if self.world.limits_rates:
        for kind, model in enumerate(self.world.kinds):
            if is_kind(self, e, i, kind):
                command = _slewed(self, model, e, i, command)
        self.applied_command[e, i] = command
    self.command[e, i] = command
