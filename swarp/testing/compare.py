"""Measures an env against its oracle, and its gradients against finite differences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from swarp.environment import Environment, StepResult
from swarp.evaluation import Policy, random_policy

TOLERANCES = {torch.float32: 2e-3, torch.float64: 1e-7}
"""Velocities are moves over a substep, so they carry tens of times a position's rounding error."""

ROUNDINGS = 4
"""How many units in the last place a state is moved by, in looking for a tie."""

RETRIES = 32
"""The most states so moved that are tried for one step."""

UNDETERMINED = ("contact_force", "body_contact_force")
"""Rigid contacts do not always fix the forces, as with three supports under a beam. Two right
solvers may then share a load in different ways, and give the same motion."""

STEP = 1e-7

Tensors = dict[str, Tensor]


def named(result: StepResult) -> dict[str, Tensor]:
    """Every tensor of a step's result."""
    obs, reward, terminated, truncated, info = result
    flags = {"terminated": terminated, "truncated": truncated}
    return {"obs": obs, "reward": reward, **flags, **{f"info[{k!r}]": v for k, v in info.items()}}


def held(policy: Policy, steps: int = 5) -> Policy:
    """`policy`, asked every few steps only: agents then go far enough to meet things."""
    pending: list[Tensor] = []

    def holding(obs: Tensor) -> Tensor:
        if not pending:
            pending.extend([policy(obs)] * steps)
        return pending.pop()

    return holding


def jittered(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """A float tensor moved by as much as a few roundings would move it. Others stay as they are."""
    if not tensor.is_floating_point():
        return tensor
    noise = torch.empty_like(tensor).uniform_(-1.0, 1.0, generator=generator)
    return tensor * (1.0 + ROUNDINGS * torch.finfo(tensor.dtype).eps * noise)


def _outside(ours: Tensors, runs: Sequence[Tensors], tolerance: float) -> Tensors:
    """For each name, the envs in which some number of `ours` is outside the range of `runs`."""
    found = {}
    for name in ours.keys() | runs[0].keys():
        if name not in ours or name not in runs[0] or ours[name].shape != runs[0][name].shape:
            found[name] = torch.ones(len(next(iter(ours.values()))), dtype=torch.bool)
            continue
        value, theirs = ours[name], torch.stack([run[name] for run in runs])
        nearest = value.maximum(theirs.amin(0)).minimum(theirs.amax(0))
        slack = value.is_floating_point()
        same = value.isclose(nearest, tolerance, tolerance) if slack else value == nearest
        found[name] = (~same).reshape(len(value), -1).any(1)
    return found


def _with_state(state: Mapping[str, Tensor], result: StepResult) -> Tensors:
    compared = (name for name in state if name not in UNDETERMINED)
    return named(result) | {f"state.{name}": state[name] for name in compared}


@torch.no_grad()
def oracle_mismatch(
    env: Environment,
    steps: int = 20,
    policy: Policy | None = None,
    envs: int = 32,
    backend: str = "torch",
) -> dict[str, float]:
    """For each output and state field, the share of env-steps on which the oracle disagrees.

    This resets `env` and steps it. The oracle takes every step from the state of the first `envs`
    envs, so errors do not add up. Rounding may decide a tie, such as which of two touching agents
    is nearer. So a number also agrees if the oracle gives as much and as little from states that
    differ only by rounding. With `backend="python"`, the scenario's own hooks are the oracle.

    The state's contact forces are left out, since rigid contacts do not always determine them.
    """
    n = min(envs, env.n_envs)
    settings = env.settings.options() | {"n_envs": n, "backend": backend, "copy": True}
    oracle = Environment(env.scenario, **settings)
    policy, tolerance = policy or held(random_policy(env)), TOLERANCES[env.dtype]
    generator = torch.Generator(env.device).manual_seed(0)

    seed = env.settings.seed or 0
    obs = env.reset(seed)
    expected = {"first obs": oracle.reset(seed)}
    first = _outside({"first obs": obs[:n]}, [expected], tolerance)["first obs"]
    counts: Counter[str] = Counter()
    for _ in range(steps):
        before, actions = {name: env.state[name][:n].clone() for name in env.state}, policy(obs)
        runs = [_with_state(*oracle.pure_step(before, actions[:n]))]
        result = env.step(actions)
        obs, ours = result[0], {k: v[:n] for k, v in _with_state(dict(env.state), result).items()}
        wrong = _outside(ours, runs, tolerance)
        while len(runs) <= RETRIES and any(each.any() for each in wrong.values()):
            nearby = {name: jittered(field, generator) for name, field in before.items()}
            runs.append(_with_state(*oracle.pure_step(nearby, jittered(actions[:n], generator))))
            wrong = _outside(ours, runs, tolerance)
        counts.update({name: int(each.sum()) for name, each in wrong.items()})
    shares = {name: count / (n * steps) for name, count in counts.items()}
    return {"first obs": int(first.sum()) / n, **shares}


def gradient_errors(env: Environment, actions: Tensor, fields: Sequence[str] = ()) -> Tensor:
    """The relative error of a rollout's gradient in each env that is away from a kink.

    `env` is float64 and is left as it is. `actions` are `[T, E, A, act_dim]`. A random mix of all
    observations and rewards is differentiated along a random direction in the actions and in the
    state `fields`, and compared with a central difference. Envs whose one-sided differences
    disagree, through a kink or through rounding, are left out.
    """
    if env.dtype != torch.float64:
        raise ValueError(f"finite differences need dtype=torch.float64, got {env.dtype}")
    generator = torch.Generator(env.device).manual_seed(0)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=env.dtype, device=env.device)

    start = {name: env.state[name].detach().clone() for name in env.state}
    inputs = [actions.detach().transpose(0, 1), *(start[name] for name in fields)]
    directions = [noise(*x.shape) * x.abs().mean().clamp_min(1e-6) for x in inputs]
    weights = noise(len(actions), env.n_agents, env.obs_dim + 1)

    def loss(shift: Tensor) -> Tensor:
        plan, *moved = (
            x + d * shift.view(-1, *[1] * (x.ndim - 1))
            for x, d in zip(inputs, directions, strict=True)
        )
        state, total = start | dict(zip(fields, moved, strict=True)), torch.zeros_like(shift)
        for action, weight in zip(plan.unbind(1), weights, strict=True):
            state, (obs, reward, *_) = env.pure_step(state, action)
            total = total + (torch.cat([obs, reward[..., None]], -1) * weight).sum((1, 2))
        return total

    zero = actions.new_zeros(env.n_envs, requires_grad=True)
    middle = loss(zero)
    [exact] = torch.autograd.grad(middle.sum(), zero)
    with torch.no_grad():
        ahead, behind, further = (
            (loss(zero + step) - middle) / step for step in (STEP, -STEP, 2 * STEP)
        )
    slope = torch.minimum(ahead.abs(), behind.abs())
    scale = slope + 0.1 * slope.median() + 1e-3
    smooth = torch.maximum((ahead - behind).abs(), (ahead - further).abs()) < 1e-5 * scale
    errors: Tensor = ((exact - (ahead + behind) / 2).abs() / scale).nan_to_num(torch.inf)[smooth]
    return errors
