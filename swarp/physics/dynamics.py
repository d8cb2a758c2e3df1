"""Free motion: each agent's model, integrated over one substep."""

from typing import Any

import warp as wp

from swarp.config import Integrator
from swarp.errors import Fault
from swarp.fields import Sim
from swarp.intrinsics import unrolled
from swarp.physics.maths import clamp, finite, lift, limit, planar

POSES = ("pos", "heading", "attitude")
"""State that semi-implicit Euler moves second, at the new velocities."""


def slots(self: Sim, model: Any, e: int, i: int) -> Any:
    """The part of an agent's action that its model uses."""
    action = self.action[e, i]
    return [action[k] for k in unrolled(len(model.actions))]


def command(self: Sim, model: Any, e: int, i: int) -> Any:
    """An agent's action within its limits, or zero if it is not finite."""
    u = slots(self, model, e, i)
    valid = finite(u)
    most = [getattr(self, name)[e, i] for name, _ in model.actions]
    return [
        clamp(wp.where(valid, u[k], 0.0), -most[k] if action_limit[1] else 0.0, most[k])
        for k, action_limit in enumerate(model.actions)
    ]


def packed_state(self: Sim, model: Any, e: int, i: int) -> Any:
    """A model's state as one vector."""
    return [
        planar(getattr(self, name)[e, i])
        if name in ("pos", "vel") and model.dims == 2
        else getattr(self, name)[e, i]
        for name in model.state
    ]


def piece(x: Any, start: Any, stop: Any) -> Any:
    """One field of a packed state."""
    if stop - start == 1:
        return x[start]
    return [x[k] for k in unrolled(start, stop)]


def rates(model: Any, e: int, i: int, u: Any, x: Any) -> Any:
    """The time derivative of a packed state."""
    return model.rates(e, i, u, *[piece(x, start, stop) for _, start, stop in model.spans])


def only(model: Any, x: Any, poses: Any) -> Any:
    """A packed state with either its poses, or all else, kept and the rest zero."""
    return [
        x[k] if (name in POSES) == poses else 0.0
        for name, start, stop in model.spans
        for k in unrolled(start, stop)
    ]


def mean_rates(self: Sim, model: Any, e: int, i: int, u: Any, x: Any) -> Any:
    """The change of a packed state over a substep, divided by its length."""
    h = self.world.h
    first = rates(model, e, i, u, x)
    if self.world.integrator == Integrator.EULER:
        quick = only(model, first, False)
        return quick + only(model, rates(model, e, i, u, x + quick * h), True)
    second = rates(model, e, i, u, x + first * (0.5 * h))
    third = rates(model, e, i, u, x + second * (0.5 * h))
    fourth = rates(model, e, i, u, x + third * h)
    return (first + (second + third) * 2.0 + fourth) / 6.0


def spatial(self: Sim, model: Any, v: Any) -> Any:
    """A model's vector with as many components as the world's."""
    return lift(self, v) if model.dims == 2 else v


def advance(self: Sim, model: Any, e: int, i: int) -> None:
    """Move all of an agent's state but its position, and note how it would like to move."""
    x = packed_state(self, model, e, i)
    rate = mean_rates(self, model, e, i, command(self, model, e, i), x)
    new = x + rate * self.world.h
    top = self.max_speed[e, i]
    for name, start, stop in model.spans:
        if name == "pos":
            velocity = spatial(self, model, limit(piece(rate, start, stop), top))
            self.move[e, i] = velocity * self.world.h
            if "vel" not in model.state:
                self.vel[e, i] = velocity
        elif name == "vel":
            self.vel[e, i] = spatial(self, model, limit(piece(new, start, stop), top))
        elif name == "attitude":
            self.attitude[e, i] = wp.normalize(piece(new, start, stop))
        else:
            getattr(self, name)[e, i] = piece(new, start, stop)


def vet(self: Sim, e: int, i: int) -> None:
    """Note whether an agent begins the step with a finite action and velocity."""
    flaw = wp.where(finite(self.vel[e, i]), 0, Fault.STATE)
    for k, model in enumerate(self.world.kinds):
        if len(self.world.kinds) == 1 or self.kind[e, i] == k:
            flaw = wp.where(finite(slots(self, model, e, i)), flaw, max(flaw, Fault.ACTION))
    self.flaw[e, i] = flaw


def drive(self: Sim, e: int, i: int) -> None:
    """The first phase of a substep."""
    for k, model in enumerate(self.world.kinds):
        if len(self.world.kinds) == 1 or self.kind[e, i] == k:
            advance(self, model, e, i)
            return
