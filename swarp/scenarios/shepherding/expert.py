"""Strömbom's rule: collect the furthest stray while the flock is loose, and else drive it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, dot, left, length, unit


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        task = env.scenario
        centre, collect, drive = seen.to_flock, seen.to_collect, seen.to_drive
        to_pen, radius = length(seen.flock_to_pen), seen.flock_radius
        loose = radius > (task.resting_radius + task.pen_radius) / 2
        post = torch.where(loose, collect, drive) - centre

        # Circle the centroid at a distance that does not scare the flock, then close in.
        outward, distance = unit(-centre), length(centre)
        fan = torch.linspace(-1, 1, task.n_agents + 2, device=obs.device)[1:-1, None]
        angle = torch.atan2(dot(post, left(outward)), dot(post, outward)) + fan
        calm = radius + task.flee_radius
        settled = ~loose & (to_pen < (task.pen_radius - radius) / 2)
        wary = torch.where(settled, 1.0, (angle.abs() - 0.3).clamp(0.0, 1.0))
        wanted = length(post).lerp(calm, wary)
        close = (10 * (wanted - distance)).clamp(-1.0, 1.0)
        circle = (10 * distance * angle).clamp(-1.0, 1.0)
        return capped(outward * close + left(outward) * circle, 1.0)

    return policy
