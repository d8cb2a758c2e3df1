"""Agents' free motion over one substep."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from swarp.config import Integrator, WorldConfig
from swarp.physics.models import Holonomic
from swarp.reference.geometry import shorten

Fields = dict[str, Tensor]


def _holonomic(model: Any, p: Any, x: Fields, u: Tensor, h: float) -> Fields:
    if model.control == "velocity":
        return {"pos": u}
    if model.control == "servo":
        force = shorten((shorten(u, p.max_speed) - x["vel"]) * p.mass[..., None] / h, p.max_force)
        return {"pos": x["vel"], "vel": force / p.mass[..., None]}
    return {"pos": x["vel"], "vel": u / p.mass[..., None] - p.drag[..., None] * x["vel"]}


_MODELS: dict[type, Callable[..., Fields]] = {Holonomic: _holonomic}


def _mean_slope(f: Callable[[Fields], Fields], x: Fields, world: WorldConfig) -> Fields:
    def ahead(slope: Fields, time: float) -> Fields:
        return {name: value + time * slope.get(name, 0.0) for name, value in x.items()}

    k1 = f(x)
    if world.integrator is Integrator.EULER:
        quick = {name: k1[name] for name in k1.keys() - {"pos", "heading", "attitude"}}
        return f(ahead(quick, world.h)) | quick
    k2 = f(ahead(k1, world.h / 2))
    k3 = f(ahead(k2, world.h / 2))
    k4 = f(ahead(k3, world.h))
    return {name: (k1[name] + 2 * k2[name] + 2 * k3[name] + k4[name]) / 6 for name in x}


def drive(s: Any, world: WorldConfig, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Advance all but positions in `s`. Returns the free moves, and which envs had a bad action."""
    move, bad = torch.zeros_like(s.pos), torch.zeros_like(s.steps, dtype=torch.bool)
    for model in world.kinds:
        if type(model) not in _MODELS:
            raise ValueError(f"there is no oracle for {type(model).__name__}")
        members = [i for i, agent in enumerate(world.agents) if agent.kind == model.kind]
        who = torch.tensor(members, device=actions.device)
        p = SimpleNamespace(**{name: getattr(s, name)[:, who] for name in model.parameters})
        u = actions[:, who, : len(model.actions)]
        valid = u.isfinite().all(-1, keepdim=True)
        bad |= ~valid.flatten(1).all(1)
        high = torch.stack([getattr(p, name) for name, _ in model.actions], -1)
        low = -high * high.new_tensor([signed for _, signed in model.actions])
        u = torch.where(valid, u, 0.0)
        u = torch.where(u < low, low, torch.where(u > high, high, u))

        x = {name: getattr(s, name)[:, who] for name in model.state}
        x |= {name: x[name][..., : model.dims] for name in x.keys() & {"pos", "vel"}}
        slope = _mean_slope(
            lambda at, model=model, p=p, u=u: _MODELS[type(model)](model, p, at, u, world.h),  # type: ignore[misc]
            x,
            world,
        )
        new = {name: x[name] + world.h * slope[name] for name in x.keys() - {"pos"}}
        padding = (0, world.dims - model.dims)
        velocity = torch.nn.functional.pad(shorten(slope["pos"], p.max_speed), padding)
        if "vel" in new:
            new["vel"] = torch.nn.functional.pad(shorten(new["vel"], p.max_speed), padding)
        if "attitude" in new:
            new["attitude"] = torch.nn.functional.normalize(new["attitude"], dim=-1)
        move = move.index_copy(1, who, velocity * world.h)
        for name, value in ({"vel": velocity} | new).items():
            setattr(s, name, getattr(s, name).index_copy(1, who, value))
    return move, bad
