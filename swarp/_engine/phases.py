"""The device functions that join the physics to a scenario's hooks.

Each takes an env and an entity `i`; a phase of the whole env ignores `i`.
"""

from typing import Any

import warp as wp

from swarp._core.errors import Fault
from swarp._core.fields import Discrete, Sim, real
from swarp._core.intrinsics import differentiating, has_nan, unrolled, vector, vectorising, zero
from swarp._core.maths import finite, report
from swarp._physics.membership import is_alive
from swarp._physics.random import normal2

OBSERVATION_NOISE = -1024
"""The first of the engine's draws for observation noise; the rest count down."""


def copy(self: Sim, e: int, i: int, pairs: Any) -> None:
    """Copy element `i` of each (source, target) pair of fields."""
    for source, target in pairs:
        target.flat[e, i] = source.flat[e, i]


def save(self: Sim, e: int, i: int, substep: int, pairs: Any) -> None:
    """Log element `i` of each (field, log) pair, before a phase overwrites it."""
    for field, log in pairs:
        log[e, substep, i] = field.flat[e, i]


def undo(self: Sim, e: int, i: int, substep: int, pairs: Any) -> None:
    """Put back what `save` logged."""
    for field, log in pairs:
        field.flat[e, i] = log[e, substep, i]


def clear(self: Sim, e: int, i: int, fields: Any) -> None:
    """Zero element `i` of each field. Its adjoint cuts their gradients."""
    for field in fields:
        field.flat[e, i] = zero(field)


def script(self: Sim, e: int, i: int, hooks: Any) -> None:
    """Run the script of an agent that has one. A short action is padded with zeros."""
    for name, span in zip(hooks, self.world.spans):  # noqa: B905
        if span[1] < span[2] and span[1] <= i < span[2]:
            chosen = vector(getattr(self, name)(e, i), zero(self.scripted_action))
            self.scripted_action[e, i] = [chosen[k] for k in unrolled(self.world.act_dim)]
            return


def steer(self: Sim, e: int, b: int) -> None:
    if self.world.scripted[b] == 1:
        wanted = vector(self.steer(e, b), 0.0)
        self.body_command[e, b] = [wanted[k] for k in unrolled(3)]


def count_step(self: Sim, e: int, i: int) -> None:
    self.steps[e] += 1


def summarize(self: Sim, e: int, i: int) -> None:
    self.summarize(e)


def update(self: Sim, e: int, i: int) -> None:
    self.update(e, i)


def update_env(self: Sim, e: int, i: int) -> None:
    self.update_env(e)


def verdict(value: Any) -> bool:
    if not isinstance(value, int):
        raise TypeError("it must be a bool")
    return bool(value)


def check_done(self: Sim, e: int, i: int) -> None:
    """Decide whether the episode ends, and whether to reset within this step."""
    success = verdict(self.success(e))
    self.succeeded[e] = success
    ended = verdict(self.terminated(e, success and self.kernel_settings.ends_on_success > 0.0))
    if self._ends_in_torch:
        self.succeeded[e] = self._final_success[e] if self._overruled[e] else success
        ended = self._final_ending[e] if self._overruled[e] else ended
    timed_out = self.steps[e] >= self.max_steps[e]
    self.ended[e] = ended
    self.timed_out[e] = timed_out
    self.restart[e] = (ended or timed_out) and self.schedule.auto_reset > 0.0


def reward_of(self: Sim, e: int, i: int, hooks: Any) -> real:
    for g in unrolled(len(hooks) - 1):
        if i < self.world.spans[g][2]:
            return float(getattr(self, hooks[g])(e, i))
    return float(getattr(self, hooks[-1])(e, i))


def reward(self: Sim, e: int, i: int, hooks: Any) -> None:
    """An agent is paid for the step in which it leaves, and not for that in which it joins."""
    value = reward_of(self, e, i, hooks)
    if self.world.alive_mask:
        value = wp.where(self.before.alive[e, i], value, 0.0)
        self.alive_after[e, i] = self.alive[e, i]
    self.rewards[e, i] = value
    self.agent_fault[e, i] = wp.where(
        finite(vector(value, self.pos[e, i])), self.agent_fault[e, i], Fault.STATE
    )


def report_faults(self: Sim, e: int, i: int) -> None:
    """Report an agent's fault. Other phases only note it, and so stay free of branches."""
    if self.agent_fault[e, i] != 0:
        report(self, e, self.agent_fault[e, i])


def sum_frame_reward(self: Sim, e: int, i: int) -> None:
    if not self.stopped[e]:
        self.reward_sum[e, i] += self.rewards[e, i]


def mark_stopped(self: Sim, e: int, i: int) -> None:
    """Mark the envs that have just ended their step's frames early."""
    over = self.ended[e] or self.timed_out[e]
    self.stopping[e] = over and not self.stopped[e]
    self.stopped[e] = over or self.stopped[e]


def named_observation(self: Sim, e: int, i: int, hook: Any) -> Any:
    return getattr(self, hook)(e, i)


def observation(self: Sim, e: int, i: int, hook: Any) -> Any:
    return vector(named_observation(self, e, i, hook))


def noise(self: Sim, e: int, i: int, width: Any) -> Discrete:
    """Standard normal numbers, one for each of an observation's."""
    result = wp.vector(0.0, length=width)
    for k in unrolled(0, width, 2) if width <= 64 else range(0, width, 2):
        pair = normal2(self, e, i, OBSERVATION_NOISE - k)
        result[k] = pair[0]
        if k + 1 < width:
            result[k + 1] = pair[1]
    return result


def noisy(self: Sim, e: int, i: int, hook: Any, width: Any) -> Any:
    seen = observation(self, e, i, hook)
    if self.observation_noise is not None and self.kernel_settings.adds_noise:
        seen = seen + noise(self, e, i, width) * self.observation_noise
    if width == self.obs.width:
        return seen
    return vector(seen, wp.vector(0.0, length=self.obs.width - width))


def sensed(self: Sim, e: int, i: int, views: Any) -> Any:
    """An agent's observation. `views` are each group's hook and width."""
    if not is_alive(self, e, i):
        return zero(self.obs)
    for g in unrolled(len(views) - 1):
        if i < self.world.spans[g][2]:
            return noisy(self, e, i, views[g][0], views[g][1])
    return noisy(self, e, i, views[-1][0], views[-1][1])


def observe(self: Sim, e: int, i: int, views: Any) -> None:
    seen = sensed(self, e, i, views)
    self.obs[e, i] = seen
    if has_nan(seen):
        report(self, e, Fault.OBSERVATION)


def observe_step(self: Sim, e: int, i: int, views: Any) -> None:
    """Observe the step just taken. An env that restarts gets its `obs` after the reset."""
    seen = sensed(self, e, i, views)
    self.final_obs[e, i] = seen
    # The fused kernel scans a whole tile's observations at once.
    if not (vectorising() or differentiating()) and has_nan(seen):
        noted = self.agent_fault[e, i]
        self.agent_fault[e, i] = noted or Fault.OBSERVATION
    if not (differentiating() and self.restart[e]):
        self.obs[e, i] = seen
