"""Long runs under rough actions."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from swarp.environment import Environment
from swarp.evaluation import random_policy
from swarp.testing.compare import held, named

SPELL = 50
"""Steps of random actions, which alternate with as many at the corners of their bounds."""


def rough_steps(env: Environment, steps: int) -> Iterator[int]:
    """Reset `env` and yield after each step. Raises AssertionError for a non-finite output."""
    policy, (low, high) = held(random_policy(env)), env.action_bounds
    obs = env.reset()
    if not obs.isfinite().all():
        raise AssertionError("the first obs is not finite")
    for step in range(steps):
        actions = policy(obs)
        if step // SPELL % 2:
            actions = torch.where(2 * actions > low + high, high, low)
        for name, tensor in named(env.step(actions)).items():
            # A finite sum proves it quickly.
            if tensor.is_floating_point() and not (
                tensor.sum().isfinite() or tensor.isfinite().all()
            ):
                raise AssertionError(f"{name} is not finite at step {step}")
        yield step


def soak(env: Environment, steps: int) -> None:
    """Raise AssertionError if random and saturated actions give a NaN or an infinity, or take any
    of an agent or the centre of a body out of the arena. `env` needs continuous actions."""
    lower, upper = (env.state.pos.new_tensor(x) for x in (env.world.lower, env.world.upper))
    middle, half = (lower + upper) / 2, (upper - lower) / 2 + 1e-5
    for step in rough_steps(env, steps):
        state = env.state
        radius = 0.0 if env.world.soft else state.radius[..., None]  # its walls stop centres
        if not ((state.pos - middle).abs() + radius <= half).all():
            raise AssertionError(f"an agent is outside the arena at step {step}")
        if env.world.bodies and not (state.body_pos.abs() <= half[:2]).all():
            raise AssertionError(f"a body is outside the arena at step {step}")
