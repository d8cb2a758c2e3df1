"""Head for the goal, and swerve around whatever is in the way."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from swarp.evaluation import Policy
from swarp.scenarios._steering import Parts, before_goal, capped, dot, left, length, rows, swerve


def wheeled_action(agent: Any, wanted: Tensor, to_goal: Tensor, ahead: Tensor, dt: float) -> Tensor:
    """The speed and turn that track the velocity `wanted`, in reverse if that turns less."""
    along, across = dot(wanted, ahead), dot(wanted, left(ahead))
    gear = torch.where(along < 0, -1.0, 1.0)
    error = torch.atan2(gear * across, gear * along)
    if not hasattr(agent, "wheelbase"):
        return torch.cat([along, error / dt], -1)
    # If the goal is inside the tightest turning circle, turn away from it in the other gear.
    radius = agent.wheelbase / math.tan(agent.max_steer)
    inside = length(to_goal) ** 2 < 2 * radius * dot(to_goal, left(ahead)).abs() - 2 * radius * 0.04
    speed = gear * torch.where(inside, -1.0, 1.0) * length(wanted)
    return torch.cat([speed, 3 * error * speed.sign()], -1)


def expert(env: Any) -> Policy:
    def policy(obs: Tensor) -> Tensor:
        seen = Parts(env, obs)
        task = env.scenario
        vel, to_goal = seen.vel, seen.to_goal
        offsets = rows(seen.neighbours, 4)[..., :2]
        gaps = length(offsets) - 2 * task.agent_radius
        if task.n_obstacles:
            offsets = torch.cat([offsets, -seen.surroundings__normal[..., None, :]], -2)
            gaps = torch.cat([gaps, seen.surroundings__gap[..., None, :]], -2)
        gaps = before_goal(gaps, to_goal)
        settling = task.dt if task.control == "velocity" else max(0.2, 2 * task.dt)
        wanted = capped(to_goal / settling, task.max_speed)
        wanted = capped(swerve(wanted, offsets, gaps, 2 * task.agent_radius), task.max_speed)
        agent = env.world.agents[0]
        if task.dynamics != "holonomic":
            return wheeled_action(agent, wanted, to_goal, seen.heading, task.dt)
        if task.control == "velocity":
            return wanted
        return capped((wanted - vel) * agent.mass / task.dt, agent.max_force)

    return policy
