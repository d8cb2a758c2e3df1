"""Agents' free motion over one substep.

Each model maps its parameters `p`, state `x` and action `u` to the state's time derivatives.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from swarp._core import streams
from swarp._world.crazyflie import Crazyflie
from swarp._world.models import Bicycle, DifferentialDrive, Holonomic, Stationary
from swarp._world.quadrotor import Quadrotor
from swarp._world.world import Integrator, WorldConfig
from swarp.reference.drones import downwash, quadrotor_rates
from swarp.reference.geometry import length, shorten, unit_at

Fields = dict[str, Tensor]


class Drive(NamedTuple):
    """What the agents [E, A] would do over a substep, if they met nothing."""

    move: Tensor
    free: Tensor  # the move under inertia alone: without a servo's force, or a speed limit
    wanted: Tensor  # the move that a servo is told to make
    turn: Tensor  # where contacts or joints turn agents; elsewhere it is already made


def _holonomic(model: Any, p: Any, x: Fields, u: Tensor, world: WorldConfig) -> Fields:
    if model.control == "velocity":
        return {"pos": u}
    if model.control == "servo":
        wanted = (shorten(u, p.max_speed) - x["vel"]) * p.mass[..., None] / world.h
        wanted = wanted - p.mass[..., None] * u.new_tensor(world.planar_gravity or 0.0)
        return {"pos": x["vel"], "vel": shorten(wanted, p.max_force) / p.mass[..., None]}
    return {"pos": x["vel"], "vel": u / p.mass[..., None] - p.drag[..., None] * x["vel"]}


def _differential(model: Any, p: Any, x: Fields, u: Tensor, world: WorldConfig) -> Fields:
    return {"pos": u[..., :1] * unit_at(x["heading"]), "heading": u[..., 1]}


def _bicycle(model: Any, p: Any, x: Fields, u: Tensor, world: WorldConfig) -> Fields:
    slip = (u[..., 1].tan() / 2).atan()
    turn = u[..., 0] * slip.cos() * u[..., 1].tan() / p.wheelbase
    return {"pos": u[..., :1] * unit_at(x["heading"] + slip), "heading": turn}


_MODELS: dict[type, Callable[..., Fields]] = {
    Holonomic: _holonomic,
    DifferentialDrive: _differential,
    Stationary: lambda model, p, x, u, world: {"pos": torch.zeros_like(x["pos"])},
    Bicycle: _bicycle,
    Quadrotor: quadrotor_rates,
    Crazyflie: quadrotor_rates,
}


def begin(s: Any, world: WorldConfig) -> None:
    """Set the state fields that do not start an episode at zero."""
    if world.dims == 3:
        flying = s.pos.new_tensor([agent.dims == 3 for agent in world.agents])
        s.attitude = pad(flying[:, None], (3, 0)).expand_as(s.attitude)
        lagging = s.pos.new_tensor(["thrust" in agent.state for agent in world.agents])
        s.thrust = (lagging * s.mass * world.gravity / 4)[..., None].expand_as(s.thrust)
    if hasattr(s, "rotor_speed"):
        spinning = s.pos.new_tensor(["rotor_speed" in agent.state for agent in world.agents])
        squared = s.mass * world.gravity / 4 / s.thrust_coefficient.clamp_min(1e-30)
        s.rotor_speed = (spinning * squared.sqrt())[..., None].expand_as(s.rotor_speed)
    if world.alive_mask:
        s.alive = torch.ones_like(s.alive)
    if world.joints:
        s.joint_engaged = s.joint_engaged.new_tensor(world.linkage.engaged).expand_as(
            s.joint_engaged
        )
    if world.bodies:
        s.body_pos, s.body_angle = s.body_start[..., :2], s.body_start[..., 2]


def facing(s: Any, world: WorldConfig) -> Tensor:
    """The unit vector [E, A, 2] along which each agent looks."""
    if world.dims == 2:
        return unit_at(s.heading)
    x, y, z, w = s.attitude.unbind(-1)
    ahead = torch.stack([1 - 2 * (y**2 + z**2) + 1e-6, 2 * (x * y + w * z)], -1)
    flying = ahead.new_tensor([agent.dims == 3 for agent in world.agents]).bool()[:, None]
    return torch.where(flying, ahead / length(ahead)[..., None], unit_at(s.heading))


def _mean_slope(
    own: Callable[[Fields], Fields], x: Fields, world: WorldConfig, euler: bool
) -> Fields:
    """The mean time derivative of `x` over the substep, by semi-implicit Euler or by RK4."""

    def f(x: Fields) -> Fields:
        slope = own(x)
        if world.planar_gravity and "vel" in slope:
            slope["vel"] = slope["vel"] + x["vel"].new_tensor(world.planar_gravity)
        return slope

    def ahead(slope: Fields, time: float) -> Fields:
        return {name: value + time * slope.get(name, 0.0) for name, value in x.items()}

    k1 = f(x)
    if euler:
        velocities = {name: k1[name] for name in k1.keys() - {"pos", "heading", "attitude"}}
        return f(ahead(velocities, world.h)) | velocities
    k2 = f(ahead(k1, world.h / 2))
    k3 = f(ahead(k2, world.h / 2))
    k4 = f(ahead(k3, world.h))
    return {name: (k1[name] + 2 * k2[name] + 2 * k3[name] + k4[name]) / 6 for name in x}


def _idle(s: Any, world: WorldConfig, model: Any, who: Tensor, u: Tensor) -> Tensor:
    if not isinstance(model, Quadrotor) or model.control == "velocity":
        return torch.zeros_like(u)
    if model.control == "position":
        x, y = facing(s, world).unbind(-1)
        return torch.cat([s.pos, y.atan2(x)[..., None]], -1)[:, who]
    shares = [0.25] * 4 if model.control == "thrust" else [1, 0, 0, 0]
    weight: Tensor = s.mass[:, who, None] * world.gravity
    return weight * u.new_tensor(shares)


def _actuated(
    s: Any, world: WorldConfig, model: Any, who: Tensor, u: Tensor, substep: int
) -> Tensor:
    """What reaches a model of the command `u`, after its delay and its limits on change."""
    width, padding = u.shape[-1], (0, world.act_dim - u.shape[-1])
    past = s.past_commands[:, who, :, :width]
    if substep == 0:
        idle = _idle(s, world, model, who, u)[:, :, None]
        older = past[:, :, :-1].where(s.steps.view(-1, 1, 1, 1) > 0, idle)
        past = torch.cat([u[:, :, None], older], 2)
        s.past_commands = s.past_commands.index_copy(1, who, pad(past, padding))
    if world.delay_steps:  # the substep's span of time, as it was `command_delay` ago
        start = (substep - s.command_delay[:, who])[..., None]
        given = -world.n_substeps * torch.arange(world.delay_steps + 1, device=u.device)
        shared = (start + 1).minimum(given + world.n_substeps) - start.maximum(given)
        u = (past * shared.relu()[..., None]).sum(2)
    if world.limits_rates:
        last, slots = s.applied_command[:, who], list(u.unbind(-1))
        for k, name in enumerate(model.rate_limits):
            if getattr(model, name) is not None:
                most = getattr(s, name)[:, who] * world.h
                slots[k] = last[..., k] + (slots[k] - last[..., k]).clamp(-most, most)
        u = torch.stack(slots, -1)
        s.applied_command = s.applied_command.index_copy(1, who, pad(u, padding))
    return u


def drive(
    s: Any, world: WorldConfig, actions: Tensor, noise: float | None, substep: int
) -> tuple[Drive, Tensor]:
    """Integrate all state but the poses. Also returns the envs with a bad action."""
    none = torch.zeros_like(s.pos)
    result = Drive(none, none, none, torch.zeros_like(s.heading))
    bad = torch.zeros_like(s.steps, dtype=torch.bool)
    for model in world.kinds:
        if type(model) not in _MODELS:
            raise ValueError(f"there is no oracle for {type(model).__name__}")
        members = [i for i, agent in enumerate(world.agents) if agent.kind == model.kind]
        who = torch.tensor(members, device=actions.device)
        names = model.parameters.keys() & vars(s).keys()
        p = SimpleNamespace(**{name: getattr(s, name)[:, who] for name in names})
        u = actions[:, who, : len(model.actions)]
        valid = u.isfinite().all(-1, keepdim=True)
        alive = s.alive[:, who] if world.alive_mask else torch.ones_like(valid[..., 0])
        bad |= (alive & ~valid[..., 0]).any(1)
        high = torch.stack([getattr(p, name) for name, _ in model.actions] or [p.mass], -1)
        high = high[..., : len(model.actions)]
        low = -high * high.new_tensor([signed for _, signed in model.actions])
        u = torch.where(valid, u, 0.0)
        if noise is not None:
            draws = -1 - torch.arange(u.shape[-1])
            u = u + noise * high * streams.gaussian(s, who[:, None], draws)
        u = torch.where(u < low, low, torch.where(u > high, high, u))
        if world.has_actuators and model.actions:
            u = _actuated(s, world, model, who, u, substep)
        if isinstance(model, Crazyflie):
            p.downwash = downwash(s, world)[:, who] * model.downwash

        x = {name: getattr(s, name)[:, who] for name in model.state}
        x |= {name: x[name][..., : model.dims] for name in x.keys() & {"pos", "vel"}}
        rates = partial(_MODELS[type(model)], model, p, u=u, world=world)
        slope = _mean_slope(rates, x, world, world.integrator is Integrator.EULER or model.is_servo)
        new = {name: x[name] + world.h * slope[name] for name in x.keys() - {"pos"}}
        padding = (0, world.dims - model.dims)
        velocity = shorten(pad(slope["pos"], padding), p.max_speed)
        free, wanted = velocity, torch.zeros_like(velocity)
        if "vel" in new:
            new["vel"] = shorten(pad(new["vel"], padding), p.max_speed)
            free = pad(slope["pos"], padding)
        if model.is_servo:
            free = s.vel[:, who] + world.h * free.new_tensor(world.planar_gravity or 0.0)
            wanted = pad(shorten(u, p.max_speed), padding)
        spin = torch.zeros_like(p.mass)
        if world.has_turning_agents:
            if new.pop("heading", None) is not None:
                spin = slope["heading"]
            elif "vel" in new:
                spin = s.spin[:, who] / (1 + world.h * p.drag * (model.control == "force"))  # type: ignore[attr-defined]
            new["spin"] = spin
        if "attitude" in new:
            new["attitude"] = torch.nn.functional.normalize(new["attitude"], dim=-1)
            new["body_rate"] = shorten(new["body_rate"], p.max_spin)
        moves = [each * alive[..., None] for each in (velocity, free, wanted)] + [spin * alive]
        pairs = zip(result, moves, strict=True)
        result = Drive(*(old.index_copy(1, who, own * world.h) for old, own in pairs))
        for name, value in ({"vel": velocity} | new).items():
            still = 0.0 if name == "vel" else getattr(s, name)[:, who]
            value = value.where(alive.view(*alive.shape, *[1] * (value.ndim - 2)), still)
            setattr(s, name, getattr(s, name).index_copy(1, who, value))
    return result, bad


def speak(s: Any, world: WorldConfig, actions: Tensor) -> Tensor:
    """Send the message that ends each speaker's action. Returns the envs with a non-finite one."""
    assert world.channel is not None
    size, speaking = world.channel.size, torch.tensor(world.speaking, device=actions.device)
    firsts = actions.new_tensor([len(agent.actions) for agent in world.agents]).long() * speaking
    slots = firsts[:, None] + torch.arange(size, device=actions.device)
    said = actions.take_along_dim(slots[None], 2)
    speaking = speaking & s.alive if world.alive_mask else speaking
    valid = said.isfinite().all(-1)
    sent = (
        one_hot(said.argmax(-1), size).to(said)
        if world.channel.discrete
        else said.clamp(world.channel.low, 1)
    )
    s.message = sent.where((speaking & valid)[..., None], 0.0)
    return (speaking & ~valid).any(1)
