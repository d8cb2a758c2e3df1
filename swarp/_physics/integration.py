"""Free motion: each agent's model, integrated over one substep."""

from typing import Any

import warp as wp

from swarp._core.errors import Fault
from swarp._core.fields import Sim, real, vec, vec2
from swarp._core.intrinsics import epsilon, unrolled, vector, zero
from swarp._core.maths import clamp, finite, lift, limit, simd_hint
from swarp._physics.membership import is_alive, is_kind, is_scripted
from swarp._physics.movers import agent_gyration, as_move, begin_move, no_move
from swarp._physics.random import normal
from swarp._physics.soft.motion import force_on_agent
from swarp._world.world import Integrator

POSES = ("pos", "heading", "attitude")
"""The state fields that semi-implicit Euler updates second, from the new velocities."""

ROUNDING = 100.0
"""A speed that is within this many roundings of its limit is not braked."""

ACTION_NOISE = -1
"""The random draw for the noise on slot 0 of an action. Slot `k` uses this minus `k`."""


def clamp_slot(self: Sim, model: Any, e: int, i: int, k: Any, u: real) -> real:
    """Add noise to `u`, which is slot `k` of an agent's action, and clamp it to its limits."""
    most = getattr(self, model.actions[k][0])[e, i]
    if self.action_noise is not None:
        u += self.action_noise * most * normal(self, e, i, ACTION_NOISE - k)
    return clamp(u, -most if model.actions[k][1] else 0.0, most)


def action_of(self: Sim, e: int, i: int) -> Any:
    """The action that an agent was given, or that its script chose."""
    return self.scripted_action[e, i] if is_scripted(self, i) else self.action[e, i]


def clamp_action(self: Sim, e: int, i: int) -> None:
    """Turn an action into the step's command, which is zero if the action is not finite."""
    action = action_of(self, e, i)
    for kind, model in enumerate(self.world.kinds):
        if is_kind(self, e, i, kind):
            used = len(model.actions)
            valid = used == 0 or finite(vector([simd_hint(action[k]) for k in unrolled(used)]))
            self.command[e, i] = [
                clamp_slot(self, model, e, i, k, wp.where(valid, action[k], 0.0))
                if k < used
                else 0.0
                for k in unrolled(self.world.act_dim)
            ]
            fault = wp.where(valid or not is_alive(self, e, i), 0, Fault.ACTION)
            self.agent_fault[e, i] = wp.where(finite(self.vel[e, i]), fault, Fault.STATE)
            return


def own_command(self: Sim, model: Any, e: int, i: int) -> Any:
    """The slots of an agent's command that its model has."""
    command = self.command[e, i]
    if not model.actions:
        return 0.0
    return vector([simd_hint(command[k]) for k in unrolled(len(model.actions))])


def control(self: Sim, e: int, i: int) -> None:
    """Pass the command through the model's controller, which acts once a step."""
    for kind, model in enumerate(self.world.kinds):
        if model.has_control and is_kind(self, e, i, kind):
            u = vector(model.control_step(e, i, own_command(self, model, e, i)), zero(self.command))
            self.command[e, i] = [u[k] for k in unrolled(self.world.act_dim)]
            return


def packed_state(self: Sim, model: Any, e: int, i: int) -> Any:
    """A model's state as one vector."""
    return vector(
        [
            simd_hint(
                getattr(self, name)[e, i][k] if stop - start > 1 else getattr(self, name)[e, i]
            )
            for name, start, stop in model.spans
            for k in unrolled(stop - start)
        ]
    )


def unpack(x: Any, start: Any, stop: Any) -> Any:
    """One field of a packed state."""
    if stop - start == 1:
        return x[start]
    return vector([x[k] for k in unrolled(start, stop)])


def rates(model: Any, e: int, i: int, u: Any, x: Any) -> Any:
    """The time derivative of a packed state."""
    own = vector(model.rates(e, i, u, *[unpack(x, start, stop) for _, start, stop in model.spans]))
    world = model.world
    if not ((world.planar_gravity or world.soft) and "vel" in model.state):
        return own
    outside = vector(world.planar_gravity or vec2(0.0))
    if world.soft:
        outside += force_on_agent(model, e, i) * (1.0 / model.mass[e, i])
    return own + vector(
        [
            outside[k - start] if name == "vel" else 0.0
            for name, start, stop in model.spans
            for k in unrolled(start, stop)
        ]
    )


def masked(model: Any, x: Any, poses: Any) -> Any:
    """A packed state with only its poses kept or, if `poses` is false, with only those zeroed."""
    return vector(
        [
            x[k] if (name in POSES) == poses else 0.0
            for name, start, stop in model.spans
            for k in unrolled(start, stop)
        ]
    )


def mean_rates(self: Sim, model: Any, e: int, i: int, u: Any, x: Any) -> Any:
    """The change of a packed state over a substep, divided by the substep's duration."""
    h = self.world.h
    first = rates(model, e, i, u, x)
    if self.world.soft and self.world.soft.position_first:
        return first
    if self.world.integrator == Integrator.EULER or model.is_servo:  # it acts once a substep
        non_pose = masked(model, first, False)
        return non_pose + masked(model, rates(model, e, i, u, x + non_pose * h), True)
    second = rates(model, e, i, u, x + first * (0.5 * h))
    third = rates(model, e, i, u, x + second * (0.5 * h))
    fourth = rates(model, e, i, u, x + third * h)
    return (first + (second + third) * 2.0 + fourth) / 6.0


def to_world(self: Sim, model: Any, v: Any) -> Any:
    """A model's vector with as many components as the world's."""
    return lift(self, v) if model.dims == 2 else v


def free_turn(self: Sim, model: Any, e: int, i: int, new: Any) -> real:
    """How far an agent turns if it meets nothing. `new` is its packed state after the substep."""
    for name, start, stop in model.spans:
        if name == "heading":
            return model.constrain(e, i, name, unpack(new, start, stop)) - self.heading[e, i]
    if "vel" not in model.state:
        return 0.0
    return self.spin[e, i] * self.world.h / (1.0 + model.spin_drag(e, i) * self.world.h)


def offer_move(self: Sim, model: Any, e: int, i: int, velocity: vec, new: Any) -> None:
    """Give the solver an agent's moves. `velocity` is its mean one, before the speed limit."""
    h, gyration, turn, spin = self.world.h, agent_gyration(self, e, i), 0.0, 0.0
    if self.world.has_turning_agents:
        turn, spin = free_turn(self, model, e, i, new), self.spin[e, i]
        if "spin" not in model.state:
            self.spin[e, i] = turn / h
    if self.world.bounces:
        self.mover_prior[e, i] = as_move(self, self.vel[e, i] * h, spin * h * gyration)
    max_speed = self.max_speed[e, i]
    lone = limit(velocity, max_speed)
    free, braked = velocity if "vel" in model.state else lone, False
    if model.is_servo:  # the solver finds its force anew
        free = self.vel[e, i] + vector(self.world.planar_gravity or vec(0.0)) * h
        braked = wp.length_sq(velocity) > max_speed * max_speed * (1.0 + ROUNDING * epsilon())
    self.agent_braked[e, i] = int(braked)
    turn *= gyration
    begin_move(self, e, i, as_move(self, free * h, turn), as_move(self, lone * h, turn))


def advance(self: Sim, model: Any, e: int, i: int) -> None:
    """Integrate all of an agent's state but its pose, and store its free move."""
    x = packed_state(self, model, e, i)
    rate = mean_rates(self, model, e, i, own_command(self, model, e, i), x)
    new = x + rate * self.world.h
    max_speed = self.max_speed[e, i]
    for name, start, stop in model.spans:
        if name == "pos":
            velocity = to_world(self, model, unpack(rate, start, stop))
            if self.world.soft:
                velocity = model.constrain(e, i, "vel", velocity)
            if self.world.uses_solver:
                offer_move(self, model, e, i, velocity, new)
            else:
                self.move[e, i] = limit(velocity, max_speed) * self.world.h
            if "vel" not in model.state:
                self.vel[e, i] = limit(velocity, max_speed)
    for name, start, stop in model.spans:
        if name == "vel":
            vel = to_world(self, model, unpack(new, start, stop))
            vel = model.constrain(e, i, name, vel) if self.world.soft else vel
            self.vel[e, i] = limit(vel, max_speed)
        elif name != "pos" and not (name == "heading" and self.world.has_turning_agents):
            getattr(self, name)[e, i] = model.constrain(e, i, name, unpack(new, start, stop))


def halt(self: Sim, e: int, i: int) -> None:
    self.vel[e, i] = vec(0.0)
    if self.world.uses_solver:
        self.agent_braked[e, i] = 0
        begin_move(self, e, i, no_move(self), no_move(self))
    else:
        self.move[e, i] = vec(0.0)


def integrate(self: Sim, e: int, i: int) -> None:
    """Integrate an agent under its own model. This is the first phase of a substep."""
    if not is_alive(self, e, i):
        halt(self, e, i)
        return
    for k, model in enumerate(self.world.kinds):
        if is_kind(self, e, i, k):
            advance(self, model, e, i)
            return


def facing(self: Sim, e: int, i: int) -> vec2:
    """The unit vector in the plane along which an agent looks."""
    for k, model in enumerate(self.world.kinds):
        if k == len(self.world.kinds) - 1 or is_kind(self, e, i, k):
            return model.facing(e, i)
    return vec2(1.0, 0.0)
