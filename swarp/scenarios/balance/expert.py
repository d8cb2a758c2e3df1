"""Agents move the beam as one, and tilt it so that the ball rolls to its middle."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, capped, dot, left

STEEPEST = 0.25  # the sine of the largest tilt that the agents give the beam


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        along, off_place, axis = seen.from_beam[..., :1], seen.off_place, seen.beam_axis
        ball, rolling, to_goal = seen.ball[..., :1], dot(seen.ball_vel, axis), seen.ball_to_goal
        tilt = ((1.0 * ball + 1.8 * rolling) / env.scenario.gravity).clamp(-STEEPEST, STEEPEST)
        turning = 3.0 * (tilt - axis[..., 1:]) * along / env.scenario.length
        wanted = capped(torch.cat([to_goal[..., :1] + ball, to_goal[..., 1:]], -1), 0.3)
        beam = seen.beam_vel
        sideways = beam[..., :1] + (0.7 * wanted[..., :1] - beam[..., :1]).clamp(-0.02, 0.02)
        carrying = torch.cat([sideways, wanted[..., 1:] + 0.02], -1)
        velocity: Tensor = carrying + left(axis) * turning - axis * off_place
        return velocity

    return policy
