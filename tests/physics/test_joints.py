"""Joints and planar gravity."""

import math

import pytest
import torch
from sandbox import close, put, random_actions, run, sandbox
from torch.nn.functional import pad

from swarp import (
    Anchor,
    Body,
    Box,
    Capsule,
    Circle,
    DifferentialDrive,
    Distance,
    Fixed,
    Holonomic,
    Quadrotor,
    Revolute,
    Stationary,
    WorldConfig,
)
from swarp.testing import gradient_errors, oracle_mismatch

pytestmark = pytest.mark.xdist_group("joints")

G = 9.81
PIVOT = (-3.0, 0.0)


def stretch(env):
    """The largest error of any joint, in metres or radians."""
    s, errors = env.state, []
    pos = torch.view_as_complex(pad(torch.cat([s.pos, s.body_pos], 1), (0, 0, 0, 1)))
    angle = pad(torch.cat([s.heading, s.body_angle], 1), (0, 1))
    for j, (joint, (a, b)) in enumerate(zip(env.world.joints, env.world.linkage.ends, strict=True)):
        arms = torch.view_as_complex(s.joint_anchors[:, j].reshape(-1, 2, 2).contiguous())
        apart = (pos[:, [a, b]] + arms * (1j * angle[:, [a, b]]).exp()).diff()[:, 0].abs()
        errors.append(apart - getattr(joint, "length", 0.0))
        if isinstance(joint, Fixed):
            errors.append(angle[:, b] - angle[:, a] - joint.angle)
    return float(torch.stack(errors).abs().max())


def mobile(length=0.5, gravity=G, **options):
    """Apart from each other: a bob on a rod, a hinged bar, and a robot welded to a crate."""
    bar = Body(shapes=[Box(size=(1.0, 0.04), pos=(0.5, 0))], max_speed=9, pos=(-2.5, 0))
    config = WorldConfig(
        agents=[
            Holonomic(control="force", max_speed=9),
            DifferentialDrive(max_speed=9),
            Holonomic(control="force", friction=0.3),
        ],
        bodies=[bar, Body(shapes=[Box(size=(0.2, 0.2))], pos=(3.1, 0), max_speed=9)],
        obstacles=[Circle(radius=0.2, pos=(3.0, 0.6))],
        joints=[
            Distance(a=Anchor(), b=Anchor(agent=0), length=length),
            Revolute(a=Anchor(at=PIVOT), b=Anchor(body=0)),
            Fixed(a=Anchor(agent=1, at=(0.1, 0)), b=Anchor(body=1)),
        ],
        planar_gravity=(0, -gravity),
        half_extent=5.0,
    )
    env = sandbox(config, **options)
    put(env, pos=[(0, -length), (3, 0), (-4.7, 4)])
    return env


def period(env, offset):
    """The mean time between upward crossings of zero by `offset(state)`."""
    values = torch.tensor([float(offset(run(env, 1))) for _ in range(300)])
    [at] = ((values[:-1] < 0) & (values[1:] >= 0)).nonzero(as_tuple=True)
    times = at + values[at] / (values[at] - values[at + 1])
    return float(times.diff().mean()) * env.world.dt


def true_period(equivalent_length, amplitude):
    mean, other = 1.0, math.cos(amplitude / 2)
    for _ in range(6):
        mean, other = (mean + other) / 2, math.sqrt(mean * other)
    return 2 * math.pi * math.sqrt(equivalent_length / G) / mean


@pytest.mark.parametrize("amplitude", [0.1, 1.0])
@pytest.mark.parametrize("length", [0.25, 1.0])
def test_a_bob_swings_with_the_period_of_theory_and_keeps_its_height(length, amplitude):
    env = mobile(length)
    put(env, pos=[(length * math.sin(amplitude), -length * math.cos(amplitude))])
    measured = period(env, lambda state: state.pos[0, 0, 0])
    assert measured == pytest.approx(true_period(length, amplitude), rel=0.01)
    radii, reach = zip(
        *((float(run(env, 1).pos[0, 0].norm()), float(env.state.pos[0, 0, 0])) for _ in range(99)),
        strict=True,
    )
    assert radii == pytest.approx([length] * 99, rel=0.001)
    assert max(reach) == pytest.approx(length * math.sin(amplitude), rel=0.03)


def test_a_hinged_bar_swings_as_a_compound_pendulum():
    env, angle = mobile(), 0.5 - math.pi / 2
    put(env, body_angle=[angle], body_pos=[(math.cos(angle) / 2 - 3, math.sin(angle) / 2)])
    equivalent = 0.5 + env.world.bodies[0].gyration ** 2 / 0.5
    measured = period(env, lambda state: state.body_angle[0, 0] + math.pi / 2)
    assert measured == pytest.approx(true_period(equivalent, 0.5), rel=0.01)


def test_a_welded_robot_turns_its_crate():
    env = mobile(gravity=0.0)
    state = run(env, 20, [(0, 0), (0, 6)])
    assert state.body_angle[0, 1] > 1
    close(state.heading[0, 1], state.body_angle[0, 1], 1e-4)
    assert stretch(env) < 1e-3


def test_gravity_pulls_what_has_inertia_and_a_servo_holds_against_it():
    models = [
        Holonomic(control=c, max_speed=9, max_force=9) for c in ("force", "servo", "velocity")
    ]
    config = WorldConfig(agents=models, planar_gravity=(1, -2), half_extent=9.0)
    env = sandbox(config)
    put(env, pos=[(0, 0), (3, 0), (-3, 0)])
    close(run(env, 20).vel[0], [(1, -2), (0, 0), (0, 0)])


def test_a_hinge_holds_while_a_free_agent_pushes_its_bar_round():
    env = mobile(gravity=0.0)
    put(env, pos=[(0, -0.5), (3, 0), (-2.2, -0.3)])
    worst = max((run(env, 1, [(0, 0), (0, 0), (0, 5)]), stretch(env))[1] for _ in range(30))
    assert env.state.body_angle[0, 0] > 0.5
    assert worst < 1e-3


@pytest.mark.parametrize("gravity", [0.0, G])
@pytest.mark.slow
def test_joints_hold_under_random_actions_and_agree_with_the_oracle(gravity):
    env = mobile(gravity=gravity, n_envs=32)
    env.state.pos[:, 2] = torch.tensor([-2.5, -0.3])
    env.state.max_speed[:, 1] = 1.0
    start = {name: env.state[name].clone() for name in ("pos", "body_pos", "max_speed")}
    for actions in random_actions(env, 100):
        env.step(actions)
        assert stretch(env) < 0.005
    twin = mobile(gravity=gravity, n_envs=32, starts=start)
    assert not any(oracle_mismatch(twin, 10).values())


def test_gradients_pass_through_joints():
    env = mobile(n_envs=32)
    put(env, pos=[(0.3, -0.4), (3, 0), (-2.5, -0.2)])
    env.state.pos[:, 2, 0] += torch.linspace(-0.2, 0.2, 32)
    env.state.body_angle[:, 0] += 0.001  # joints start a little off, clear of ties
    env.state.body_pos[:, 1, 0] += 0.001
    fields = ["pos", "body_angle", "joint_rest", "joint_anchors", "body_mass"]
    errors = gradient_errors(env, 0.2 * random_actions(env, 6, hold=2), fields)
    assert len(errors) >= 8
    assert errors.max() < 1e-5


def chain(links=8, **options):
    """A chain between two agents, twice over at one hinge, and a wall in their way."""
    rod = Body(shapes=[Capsule(length=0.1, radius=0.01)], mass=0.1)
    ends = [Anchor(body=k, at=(x, 0)) for k in range(links) for x in (-0.05, 0.05)]
    ends = [Anchor(agent=0), *ends, Anchor(agent=1)]
    hinges = [Revolute(a=a, b=b) for a, b in zip(ends[::2], ends[1::2], strict=True)]
    config = WorldConfig(
        agents=[Holonomic(control="servo", radius=0.03)] * 2,
        bodies=[rod.replace(pos=(0.1 * k + 0.05, 0)) for k in range(links)],
        joints=[*hinges, hinges[2]],
        substeps=4,
    )
    env = sandbox(config, **options)
    put(env, pos=[(0, 0), (0.1 * links, 0)])
    return env


@pytest.mark.slow
def test_a_light_chain_with_a_redundant_hinge_drags_a_heavy_agent():
    env = chain(dtype=torch.float32)
    env.state.max_force[0, 1] = 1e-3
    for _ in range(20):
        env.step(torch.tensor([[[-0.5, 0.1], [0, 0]]]))
        assert stretch(env) < 0.001
    assert env.state.pos[0, 1, 0] < 0.5


@pytest.mark.parametrize(
    ("world", "words"),
    [
        ({"joints": [Revolute(a=Anchor(), b=Anchor(agent=2))]}, "holds agent 2"),
        ({"joints": [Revolute(a=Anchor(), b=Anchor(body=0))]}, "holds body 0"),
        ({"joints": [Revolute(a=Anchor(), b=Anchor(agent=1))]}, "never moves"),
        ({"joints": [Revolute(a=Anchor(), b=Anchor(agent=0))] * 65}, "at most 64"),
        ({"agents": [Quadrotor()], "planar_gravity": (0, 1)}, "without flying"),
    ],
)
def test_a_joint_that_cannot_hold_is_refused(world, words):
    with pytest.raises(ValueError, match=words):
        WorldConfig(**{"agents": [Holonomic(), Stationary()]} | world)


def test_a_joint_needs_two_things():
    with pytest.raises(ValueError, match="two different things"):
        Revolute(a=Anchor(), b=Anchor(at=(1, 0)))
    with pytest.raises(ValueError, match="not on both"):
        Anchor(agent=0, body=0)
