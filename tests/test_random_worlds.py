"""Drawn worlds and orders of calls against the oracle, and wild state against every index.

Each world compiles, so `--worlds` sets how many are drawn. Every index is asserted, unless
`--as-shipped` is given.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sandbox import TEE, random_actions, sandbox

import swarp
from swarp import Anchor, Body, Box, Capsule, Circle, Distance, Holonomic, WorldConfig
from swarp.testing.compare import named

N_ENVS = 11
WILD = (torch.nan, torch.inf, -1e30, 1e9, -1.0, 0.0)


def numbers(least, most):
    """Never round, so that no two distances tie."""
    return st.integers(1, 96).map(lambda k: least + (most - least) * (k * 0.6180339887 % 1))


def points(half):
    return st.tuples(numbers(-half, half), numbers(-half, half))


def shapes(**pose):
    size = numbers(0.03, 0.15)
    return st.one_of(
        st.builds(Circle, radius=numbers(0.02, 0.08), **pose),
        st.builds(Box, size=st.tuples(size, size), **pose),
        st.builds(Capsule, length=size, radius=numbers(0.0, 0.04), **pose),
    )


DISC = {"radius": numbers(0.03, 0.07), "mass": numbers(0.3, 3), "max_speed": numbers(0.3, 1.5)}
DISC |= {"friction": st.just(0.0) | numbers(0, 1), "layer": st.sampled_from([1, 1, 2])}
PLANAR = st.one_of(
    st.builds(Holonomic, control=st.sampled_from(["velocity", "servo", "force"]), **DISC),
    st.builds(swarp.DifferentialDrive, **DISC),
    st.builds(swarp.Bicycle, **DISC),
)
OUTLINES = st.one_of(
    st.builds(Box, size=st.tuples(numbers(0.04, 0.1), numbers(0.04, 0.1))),
    st.builds(Capsule, length=numbers(0.02, 0.08), radius=numbers(0.02, 0.03)),
)
BODIES = st.builds(
    Body,
    shapes=st.just(TEE) | st.lists(shapes(), min_size=1, max_size=1),
    pos=points(0.02),
    angle=numbers(-3, 3),
    mass=numbers(0.3, 3),
    friction=numbers(0, 1),
    table_friction=numbers(0, 0.05),
    inertia=st.none() | numbers(0.002, 0.02),
    centre=st.none() | points(0.02),
)


@st.composite
def worlds(draw):
    extra = draw(st.sampled_from(["bodies", "walls", "flight", "joint", "plain"]))
    models = draw(st.lists(PLANAR, min_size=1, max_size=2))
    models += [swarp.Quadrotor(radius=0.05, friction=0.0)] * (extra == "flight")
    if extra != "flight" and draw(st.booleans()):
        models[0] = models[0].replace(shape=draw(OUTLINES))
    bouncing = st.just(0.0) if draw(st.booleans()) else numbers(0, 1)
    models = [model.replace(restitution=draw(bouncing)) for model in models]
    n = draw(st.sampled_from([3, 9, 17, 2, 16, 5, 1, 33]))
    has_bodies = extra in ("bodies", "joint") or (extra == "walls" and draw(st.booleans()))
    # Bodies start clear of all else, since a jam of rigid things leaves its forces undetermined.
    spots = st.tuples(numbers(-0.5, 0.5), numbers(0.45, 0.5)) if has_bodies else points(0.5)
    obstacles = shapes(pos=spots, angle=numbers(-3, 3), restitution=bouncing)
    options = {
        "agents": [models[-1 - i % len(models)] for i in range(n)],
        "half_extent": 0.5 + 0.13 * n**0.5,
        "obstacles": draw(st.lists(obstacles, max_size=2)),
        "substeps": draw(st.integers(1, 3)),
        "integrator": draw(st.sampled_from(["euler", "rk4"])),
        "n_neighbours": draw(st.sampled_from([3, 0, 1])),
        "neighbour_range": draw(st.none() | numbers(0.2, 1)),
        "search": draw(st.sampled_from(["all_pairs", "grid"])),
        "alive_mask": draw(st.booleans()),
        "contact_forces": draw(st.booleans()),
    }
    if has_bodies:
        bodies = draw(st.lists(BODIES, min_size=1, max_size=2))
        options["bodies"] = [
            body.replace(pos=(x + body.pos[0], body.pos[1]), restitution=draw(bouncing))
            for x, body in zip((-0.3, 0.3), bodies, strict=False)
        ]
        options["planar_gravity"] = draw(st.none() | points(1))
    if extra == "joint":
        x, y = options["bodies"][0].pos
        options["joints"] = [Distance(a=Anchor(body=0), b=Anchor(at=(x, y + 0.2)), length=0.2)]
    if extra == "walls":
        walls = torch.zeros(5, 6, dtype=torch.bool)
        walls.view(-1)[draw(st.lists(st.integers(0, 29), max_size=6))] = True
        walls[1:4, 1:5] &= not has_bodies
        options["wall_grid"] = swarp.WallGrid(blocked=walls, per_env=draw(st.booleans()))
    return WorldConfig(**options)


SETTINGS = st.fixed_dictionaries(
    {
        "lidar": st.builds(swarp.Lidar, n_rays=st.integers(1, 5)) | st.none(),
        "schedule": st.sampled_from(["fused", "phased", "block"]),
        "frame_skip": st.sampled_from([1, 1, 2]),
        "auto_reset": st.booleans(),
        "max_steps": st.integers(3, 12),
    }
)
CALLS = ["step", "reset_at", "restore", "resize", "close", "rollout", "toggle", "grasp"]


def perform(env, name, seed, snapshot):
    generator = torch.Generator().manual_seed(seed)
    match name:
        case "rollout":
            outputs = named(env.rollout(random_actions(env, 2, seed)))
            return {key: value.transpose(0, 1) for key, value in outputs.items()}
        case "reset_at":
            return {"obs": env.reset_at(torch.rand(N_ENVS, generator=generator) < 0.5)}
        case "restore":
            return {"obs": env.restore(snapshot, source=seed % N_ENVS, envs=[0, 3])}
        case "resize":
            env.state.radius *= 0.9
            env.state.mass *= 0.5 + torch.rand(env.n_agents, generator=generator)
        case "toggle" if env.world.alive_mask:
            env.state.alive[:, seed % env.n_agents] = False
        case "grasp" if env.world.joints:
            env.state.joint_engaged[::2] ^= True
        case "close":
            env.close()
    return named(env.step(random_actions(env, 1, seed)[0]))


def run_wild(env):
    """Whatever a field holds, calls return or name the envs. None may crash or hang."""
    snapshot, fields = env.snapshot(), sorted(env.state)
    plan = random_actions(env, 2)
    for name in fields:
        env.restore(snapshot)
        field = env.state[name].data
        for e, value in enumerate(WILD if field.is_floating_point() else (-(2**31), 2**31 - 1, -1)):
            field[e] = value
        for call in (env.observe, lambda: env.rollout(plan), env.reset):
            with contextlib.suppress(swarp.SimulationError):
                call()
        for row in (value[len(WILD) :] for value in dict(env.state).values()):
            assert row.isfinite().all(), name


@pytest.mark.bounds
@pytest.mark.slow
def test_any_world_agrees_with_the_oracle_in_any_order_of_calls(request):
    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=request.config.getoption("--worlds"),
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(worlds(), SETTINGS, st.permutations(CALLS + ["step"] * 9))
    def check(world, options, calls):
        ours = sandbox(world, n_envs=N_ENVS, **options)
        theirs = sandbox(world, n_envs=N_ENVS, backend="torch", **options)
        snapshot, ties = ours.snapshot(), 0
        for seed, name in enumerate(calls):
            theirs.restore(ours.snapshot())
            a, b = (perform(env, name, seed, snapshot) | dict(env.state) for env in (ours, theirs))
            same = [
                a[key].double().isclose(b[key].double(), 1e-6, 1e-6).reshape(N_ENVS, -1)
                for key in b
            ]
            ties += int((~torch.cat(same, 1)).any(1).sum())
        assert ties <= 3
        run_wild(ours)

    check()


@pytest.mark.bounds
@pytest.mark.parametrize("name", ["maze", "sampling", "discovery", "tag", "shepherding"])
@pytest.mark.slow
def test_wild_state_reaches_no_bad_index_in_scenarios_that_compute_some(name):
    env = swarp.make(name, n_envs=N_ENVS, device="cpu", auto_reset=True)
    env.reset()
    run_wild(env)


class Overreach(swarp.Scenario):
    def reward(self, e: int, i: int):
        return self.radius[e, i + self.steps[e]]


@pytest.mark.bounds
@pytest.mark.skipif(sys.platform != "linux", reason="reads how the process died")
def test_the_checks_stop_a_bad_index(tmp_path):
    program = (
        "import torch, swarp, warp; warp.config.mode = 'debug'\n"
        "from test_random_worlds import Overreach\n"
        "from swarp._compiler import checks  # as in swarp's own code, which has none\n"
        "checks.index = lambda b, value, *_: b.lower(value)\n"
        "env = swarp.make(Overreach, n_envs=2, device='cpu'); env.reset()\n"
        "env.step(torch.zeros(2, 4, 2))"
    )
    here = Path(__file__).parent
    done = subprocess.run([sys.executable, "-c", program], cwd=here, capture_output=True, text=True)
    assert done.returncode < 0
    assert "i0 < 4" in done.stdout + done.stderr
