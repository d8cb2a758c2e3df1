"""Three worlds that cover the engine's features, in each schedule, precision and team size."""

import math

import numpy as np
import pytest
import torch
from cuda_build import build_of, compile_build
from sandbox import TEE, random_actions, sandbox
from twins import RUNNERS, assert_same, copied, reverse_threads

import swarp
from swarp import Anchor, Body, Box, Capsule, Circle, Holonomic, Lidar, WorldConfig
from swarp.testing import gradient_errors, oracle_mismatch
from swarp.testing.compare import named

SMALL, LARGE = 6, 90  # the first is transposed on the CPU, and the second has a grid and an index


def bodies(n):
    """Three dynamics models, one of them flying, among obstacles and bodies."""
    models = [
        Holonomic(control="servo", friction=0.4),
        swarp.DifferentialDrive(),
        swarp.Quadrotor(friction=0.0),  # a rough one that is pinched has several right motions
    ]
    return WorldConfig(
        agents=models * (n // 3),
        obstacles=[
            Box(size=(0.2, 0.1), pos=(0.4, 0.1), angle=1.0),
            Circle(radius=0.05, pos=(-0.4, 0)),
        ],
        bodies=[
            Body(shapes=[Circle(radius=0.08)], pos=(0.4, 0.4), scripted=True),
            Body(shapes=TEE, friction=0.5, table_friction=0.05, angle=0.3),
            Body(shapes=[Capsule(length=0.2, radius=0.04)], pos=(-0.3, 0.4), mass=0.3, angle=0.1),
            Body(shapes=[Box(size=(0.15, 0.15))], pos=(-0.35, -0.35), drag=0.5, angle=0.2),
        ],
        half_extent=max(0.6, 0.16 * math.sqrt(n)),
        height=0.3,
        substeps=2,
        n_neighbours=2,
    )


def joints(n):
    """Under gravity, a hinged bar with a block welded on, and two agents on a rod."""
    bar = Body(shapes=[Box(size=(0.4, 0.04))], pos=(0.2, 0.0), friction=0.2)
    block = Body(shapes=[Box(size=(0.1, 0.1))], pos=(0.4, 0.0), mass=0.3)
    return WorldConfig(
        agents=[Holonomic(control="force", friction=0.1)] * n,
        bodies=[bar, block],
        joints=[
            swarp.Revolute(a=Anchor(), b=Anchor(body=0, at=(-0.2, 0))),
            swarp.Fixed(a=Anchor(body=0, at=(0.2, 0)), b=Anchor(body=1)),
            swarp.Distance(a=Anchor(agent=0), b=Anchor(agent=1), length=0.4),
        ],
        planar_gravity=(0.0, -1.0),
        half_extent=max(0.6, 0.16 * math.sqrt(n)),
        substeps=2,
    )


def rooms(n):
    """Two groups on a wall grid, one of which talks, under RK4 and with an alive mask."""
    side = max(5, round(math.sqrt(n)))
    blocked = np.zeros((side, side), bool)
    blocked[1::2, 1::2] = True
    return WorldConfig(
        agents=[swarp.Bicycle()] * (n // 2) + [Holonomic(control="force")] * (n // 2),
        wall_grid=swarp.WallGrid(blocked=blocked, cell=0.35),
        groups=[
            swarp.Group(name="cars", size=n // 2),
            swarp.Group(name="walkers", size=n // 2, speaks=False),
        ],
        channel=swarp.Channel(size=2),
        alive_mask=True,
        integrator=swarp.Integrator.RK4,
        n_neighbours=2,
    )


SENSING = {"lidar": Lidar(n_rays=5, range=0.8), "action_noise": 0.05, "observation_noise": 0.01}
WORLDS = (bodies, joints, rooms)


def made(world, n, **options):
    return sandbox(world(n), **{"n_envs": 16} | SENSING | options)


def cell(world, n, dtype):
    usual = (n, dtype) == (SMALL, torch.float32)
    marks = [
        pytest.mark.xdist_group(f"{world.__name__} {n}"),
        *([] if usual else [pytest.mark.slow]),
    ]
    return pytest.param(world, n, dtype, id=f"{world.__name__}-{n}-{dtype}", marks=marks)


DTYPES = (torch.float32, torch.float64)
CELLS = [cell(world, n, dtype) for world in WORLDS for n in (SMALL, LARGE) for dtype in DTYPES]
every_cell = pytest.mark.parametrize(("world", "n", "dtype"), CELLS)


def as_shipped(world, n, dtype, **options):
    """The CPU's kernels, optimised in float32. The other schedules then check the optimiser."""
    return made(world, n, dtype=dtype, optimise=dtype is torch.float32, **options)


@every_cell
def test_the_oracle_agrees(world, n, dtype):
    steps, envs = (40, 16) if n == SMALL else (15, 4)
    assert not any(oracle_mismatch(as_shipped(world, n, dtype), steps, envs=envs).values())


@every_cell
@pytest.mark.usefixtures("fibers")
def test_every_schedule_and_order_of_threads_gives_the_same_bits(world, n, dtype):
    def played(env):
        env.state.steps = env.state.env_index % 25
        steps = [named(env.step(actions)) for actions in plan[:20]]
        return [*steps, named(env.rollout(plan[20:])), copied(env.state)]

    options = {"auto_reset": True, "max_steps": 25, "n_envs": 23 if n == SMALL else 3}
    fused = as_shipped(world, n, dtype, **options)
    plan = random_actions(fused, 30)
    expected = played(fused)
    block, backwards, graph = (
        made(world, n, dtype=dtype, **options, **RUNNERS[runner])
        for runner in ("block", "block", "graph")
    )
    for env in (block, reverse_threads(backwards), graph):
        assert_same(played(env), expected)


@pytest.mark.parametrize(("world", "n", "dtype"), CELLS[1::2])
@pytest.mark.parametrize("runner", ["fused", "block", "graph"])
def test_the_gradient_is_that_of_finite_differences(world, n, dtype, runner):
    crowded = 192 if world is bodies else 96  # few envs of a large team are away from every kink
    env = made(world, n, dtype=dtype, n_envs=32 if n == SMALL else crowded, **RUNNERS[runner])
    for actions in random_actions(env, 4, seed=1):
        env.step(actions)
    env.state.max_speed *= 1.01  # what has reached a limit is at a kink
    env.state.radius *= 0.99
    # Among so many contacts, hardly any env is smooth enough in its positions for differences.
    fields = ["mass"] if (world, n) == (bodies, LARGE) else ["pos", "mass"]
    errors = gradient_errors(env, 0.3 * random_actions(env, 2), fields)
    assert len(errors) >= 8
    assert errors.max() < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_the_phased_schedule_compiles_for_a_gpu(world, tmp_path):
    env = made(world, LARGE, dtype=torch.float32, schedule="phased")
    assert compile_build(build_of(env), tmp_path).spills == 0
