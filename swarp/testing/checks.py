"""`check_scenario`: what every scenario must do."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from rich.console import Console
from torch import Tensor

from swarp import registry
from swarp._core.errors import ScenarioError, SimulationError
from swarp._core.options import suggest
from swarp._engine.eager.numbers import NotPythonError
from swarp.environment import Environment, make
from swarp.evaluation import expert, has_expert, idle_policy, random_policy
from swarp.reference import geometry
from swarp.reference.manifold import manifold
from swarp.reference.wall_grid import nearest_grid_wall
from swarp.scenario import Scenario
from swarp.settings import cuda_schedule
from swarp.testing.compare import gradient_errors, held, named, oracle_mismatch
from swarp.testing.soaking import rough_steps

LARGE_TEAM = 17
"""Warp unrolls loops of up to 16 turns, which hides wrong gradients in smaller teams."""

Maker = Callable[..., Environment]


class _CannotCheckError(Exception):
    """A check does not apply to this scenario."""


def _expect(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _play(env: Environment, steps: int, seed: int | None = 0) -> list[dict[str, Tensor]]:
    """Outputs under random actions that are the same in every env."""
    obs = env.reset(seed) if seed is not None else env.observe()
    low, high = env.action_bounds
    generator = torch.Generator().manual_seed(0)
    plan = torch.rand(steps, *low.shape, generator=generator).to(low) * (high - low) + low
    return [{"obs": obs}] + [
        named(env.step(plan[t // 4].expand(env.n_envs, -1, -1))) for t in range(steps)
    ]


def _expect_equal(
    ours: Iterable[Mapping[str, Tensor]],
    theirs: Iterable[Mapping[str, Tensor]],
    what: str,
    rows: Any = ...,
) -> None:
    for step, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        for name in a:
            _expect(torch.equal(a[name][rows], b[name][rows]), f"{name} at step {step} {what}")


def shapes(maker: Maker) -> None:
    env = maker(n_envs=3, auto_reset=True)
    agents, (first, step) = (3, env.n_agents), _play(env, 1)
    wanted = {
        "obs": (*agents, env.obs_dim),
        "reward": agents,
        "terminated": (3,),
        "truncated": (3,),
    }
    _expect(first["obs"].shape == wanted["obs"], f"reset gave {list(first['obs'].shape)}")
    for name, tensor in step.items():
        shape = wanted.get(name, (3, *tensor.shape[1:]))
        _expect(tensor.shape == shape, f"{name} has shape {list(tensor.shape)}, not {list(shape)}")
    for name in ("terminated", "truncated", "info['success']"):
        _expect(step[name].dtype == torch.bool, f"{name} is {step[name].dtype}, not bool")


def finite(maker: Maker) -> None:
    env = maker(n_envs=64, auto_reset=True)
    for _ in rough_steps(env, min(2 * env.max_steps, 400)):
        pass


def seeding(maker: Maker) -> None:
    env = maker(n_envs=6, auto_reset=True, max_steps=5)
    first = _play(env, 12)
    _play(env, 7, seed=1)
    _expect_equal(first, _play(env, 12), "depends on what came before reset(seed=0)")
    shard = _play(maker(n_envs=2, env_offset=4, auto_reset=True, max_steps=5), 12)
    last = [{name: tensor[4:] for name, tensor in step.items()} for step in first]
    _expect_equal(last, shard, "depends on the env's place in the batch")


def reset_isolation(maker: Maker) -> None:
    twins = [maker(n_envs=8, auto_reset=True, max_steps=9) for _ in range(2)]
    chosen = torch.arange(8, device=twins[0].device) == 3
    for env, mask in zip(twins, (chosen, chosen & False), strict=True):
        _play(env, 4)
        env.reset_at(mask)
    reset, untouched = (_play(env, 12, None) for env in twins)
    _expect_equal(reset, untouched, "changed when another env was reset", ~chosen)


def spawns(maker: Maker) -> None:
    team = maker().n_agents
    if maker().world.soft:
        raise _CannotCheckError("soft contacts let things start overlapping")
    env = maker(n_envs=max(1, min(2048, 2**22 // team**2)))
    obs, world, slack = env.reset(), env.world, 1e-5
    s = SimpleNamespace(**dict(env.state))
    radius = s.radius[..., None]
    _expect(
        (geometry.from_walls(world, s.pos)[1] > radius - slack).all(),
        "an agent starts outside the arena",
    )
    others = geometry.may_touch(s, world, "", "") & ~torch.eye(
        team, dtype=torch.bool, device=env.device
    )
    distance = torch.cdist(s.pos, s.pos, compute_mode="donot_use_mm_for_euclid_dist")
    _expect(
        not (others & (distance < radius + radius.mT - slack)).any(), "two agents start overlapping"
    )
    if world.wall_grid:
        gaps = nearest_grid_wall(s, world, s.pos)[1] - s.radius
        _expect((gaps > -slack).all(), "an agent starts in a wall of the grid")
    solids = {"obstacle_": geometry.obstacles(s), "part_": geometry.parts(s, world)}
    for kind, each in solids.items():
        name = "an obstacle" if kind == "obstacle_" else "a body"
        gaps = geometry.from_shape(s.pos[:, :, None, :2], *each.unsqueeze(1))[1] - radius
        _expect(
            not (geometry.may_touch(s, world, "", kind) & (gaps < -slack)).any(),
            f"an agent starts in {name}",
        )
        if world.bodies and each.pos.shape[1]:
            counted = geometry.may_touch(s, world, "part_", kind)
            if kind == "part_":
                owner = torch.tensor(world.part_body, device=env.device)
                counted &= owner != owner[:, None]
            gaps = manifold(solids["part_"].unsqueeze(2), each.unsqueeze(1))[2].amin(-1)
            _expect(not (counted & (gaps < -slack)).any(), f"a body starts in {name}")
    pos, axis, core, rounding = solids["part_"]
    turned = axis.abs()[..., None, :]
    extent = torch.cat([turned, turned.flip(-1)], -2) @ core[..., None]
    inside = pos.abs() + extent[..., 0] + rounding[..., None] < pos.new_tensor(world.arena) + slack
    _expect(inside.all(), "a body starts outside the arena")
    solved = env.step(idle_policy(env)(obs))[4]["success"]
    _expect(not solved.any(), f"{int(solved.sum())} of {env.n_envs} episodes start solved")


def schedules(maker: Maker) -> None:
    common = {"n_envs": 5, "auto_reset": True, "max_steps": 7, "device": "cpu"}
    fused = maker(**common)
    gpus = maker(**common, quick=True, schedule=cuda_schedule(fused.n_agents))
    _expect_equal(
        _play(fused, 16), _play(gpus, 16), "differs between the CPU's schedule and the GPU's"
    )


def _large(maker: Maker, **settings: Any) -> Environment:
    """A float64 env of a large team, or of its own if the scenario takes none that large."""
    try:
        return maker(n_envs=32, dtype=torch.float64, quick=True, team=LARGE_TEAM, **settings)
    except ValueError as error:
        print(f"check_scenario: float64 is checked without a team of {LARGE_TEAM}, since {error}")
        return maker(n_envs=32, dtype=torch.float64, quick=True, **settings)


def gradients(maker: Maker) -> None:
    env = _large(maker)
    policy, obs = held(random_policy(env), 3), env.reset()
    obs = env.step(policy(obs))[0]  # things may start exactly touching, which is a kink
    for name in ("radius", "part_core", "part_rounding") if env.world.uses_solver else ():
        if name in env.state.keys():  # noqa: SIM118
            env.state[name].mul_(0.99)  # rigid things also come to rest exactly touching
    low, high = env.action_bounds
    actions = torch.stack([policy(obs) for _ in range(6)]).lerp((low + high) / 2, 0.1)
    moving = [name for name in ("pos", "body_pos") if name in env.state.keys()]  # noqa: SIM118
    errors = gradient_errors(env, actions, moving)
    if len(errors) < 8 and env.world.soft:  # stiff springs curve a longer rollout too sharply
        errors = gradient_errors(env, actions[:1], moving)
    _expect(len(errors) >= 8, f"only {len(errors)} of 32 rollouts are smooth enough to check")
    _expect(
        errors.max() < 1e-5, f"the relative error is {errors.max():.2g} at {env.n_agents} agents"
    )


def oracle(maker: Maker) -> None:
    scenario = maker().scenario
    if not registry.has_companion(scenario, "oracle"):
        raise _CannotCheckError(f"{type(scenario).__name__} has none")
    # Random actions reach the contacts, and an expert reaches the ending.
    env = maker(n_envs=32, dtype=torch.float32, auto_reset=True, max_steps=12)
    runs = {
        "float32": oracle_mismatch(env, 27),
        "float64": oracle_mismatch(_large(maker, auto_reset=True, max_steps=6), 14),
    }
    if has_expert(env):
        env.max_steps = scenario.horizon
        runs["the expert's episodes"] = oracle_mismatch(
            env, min(env.max_steps, 120), expert(env), 16
        )
    _expect_agreement(runs, "the oracle")


def _expect_agreement(runs: Mapping[str, Mapping[str, float]], judge: str) -> None:
    for run, shares in runs.items():
        wrong = {name: round(share, 4) for name, share in shares.items() if share}
        _expect(not wrong, f"in {run}, {judge} disagrees on these shares: {wrong}")


def python(maker: Maker) -> None:
    env = maker(n_envs=4, auto_reset=True, max_steps=8)
    runs = {"random episodes": oracle_mismatch(env, 18, backend="python")}
    if has_expert(env):
        env.max_steps = env.scenario.horizon
        steps = min(env.max_steps, 120)
        runs["the expert's episodes"] = oracle_mismatch(env, steps, expert(env), 1, "python")
    _expect_agreement(runs, "Python, running the same hooks,")


CHECKS: dict[str, Callable[[Maker], None]] = {
    check.__name__: check
    for check in (
        shapes,
        finite,
        seeding,
        reset_isolation,
        spawns,
        python,
        schedules,
        gradients,
        oracle,
    )
}


def check_scenario(
    scenario: str | type[Scenario] | Scenario, /, *, skip: Iterable[str] = (), **options: Any
) -> None:
    """Raise AssertionError, naming every check in `CHECKS` that the scenario fails.

    `options` are those of `swarp.make`. `skip` names checks to leave out. A check that cannot
    run in full prints why, and progress goes to standard error.
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    if name := min(skipped - CHECKS.keys(), default=None):
        raise ValueError(f"there is no check {name!r}. {suggest(name, CHECKS)}")
    n_agents = make(scenario, **options).n_agents

    def maker(team: int = 0, quick: bool = False, **settings: Any) -> Environment:
        """`quick` is for a build that runs only a few steps, and so is not worth optimising."""
        larger = {"n_agents": team} if team > n_agents else {}
        defaults = {"seed": 0} | ({"optimise": False} if quick else {})
        return make(scenario, **defaults | options | settings | larger)

    failures, console = [], Console(stderr=True)
    for name, check in CHECKS.items():
        if name in skipped:
            continue
        start, outcome = time.monotonic(), "passed"
        try:
            with console.status(f"check_scenario: {name}"):
                check(maker)
        except (_CannotCheckError, NotPythonError) as error:
            print(f"check_scenario: skipped the {name} check, since {error}")
            continue
        except (AssertionError, ScenarioError, SimulationError) as error:
            failures.append(f"{name}: {error}")
            outcome = "FAILED"
        console.out(f"check_scenario: {name} {outcome} in {time.monotonic() - start:.1f} s")
    _expect(not failures, "the scenario fails these checks:\n" + "\n".join(failures))
