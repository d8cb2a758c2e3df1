"""Cases in which a force crosses several contacts, in float32 and with default settings.

Worlds are padded with things that touch nothing, so that each kind compiles once.
"""

import itertools
import math

import pytest
import torch
from sandbox import close, direction, put, sandbox, tensor

from swarp import (
    Anchor,
    Body,
    Box,
    Capsule,
    DifferentialDrive,
    Holonomic,
    Quadrotor,
    Revolute,
    WorldConfig,
)

pytestmark = [pytest.mark.xdist_group("hard cases"), pytest.mark.optimised]

G, R = 9.81, 0.05
GHOST = Box(size=(0.1, 0.1), layer=0)


def play(env, seconds, actions=()):
    """Hold the first agents' `actions`. Yields the state after each step, which must converge."""
    full = torch.zeros(env.n_envs, env.n_agents, env.act_dim)
    if len(actions):
        full[:, : tensor(actions).shape[-2]] = tensor(actions)
    for _ in range(round(seconds / env.world.dt)):
        assert not env.step(full)[4]["unconverged"].any()
        yield env.state


def after(env, seconds, actions=()):
    return list(play(env, seconds, actions))[-1]


def discs(points, n_envs=1, **options):
    """Twenty discs under force control, of which those beyond `points` are ghosts."""
    agents = [Holonomic(control="force", layer=int(k < len(points)), **options) for k in range(20)]
    env = sandbox(WorldConfig(agents=agents, half_extent=8.0), dtype=torch.float32, n_envs=n_envs)
    put(env, pos=points)
    return env


def hexagon(spacing):
    steps = [(q, r) for q, r in itertools.product(range(-2, 3), repeat=2) if abs(q + r) <= 2]
    return [(spacing * (q + r / 2), spacing * r * math.sqrt(0.75)) for q, r in steps]


def yard(bodies, obstacles=(), gravity=(0.0, 0.0), drive=None, servo=None, **world):
    """Up to five boxes and twelve obstacles, with a robot and a servo if those are described."""
    config = WorldConfig(
        agents=[
            DifferentialDrive(**drive or {"layer": 0}),
            Holonomic(control="servo", **servo or {"layer": 0, "max_force": 50.0}),
        ],
        bodies=[*bodies, *[Body(shapes=[GHOST], drag=1e9)] * 5][:5],
        obstacles=[*obstacles, *[GHOST] * 12][:12],
        planar_gravity=gravity,
        half_extent=3.0,
        **world,
    )
    return sandbox(config, dtype=torch.float32)


def box(size, x, y=0.0, **options):
    return Body(shapes=[Box(size=(size, size))], pos=(x, y), **options)


@pytest.mark.parametrize("spacing", [0.11, 0.1])
def test_a_disc_that_hits_a_crowd_keeps_its_momentum(spacing):
    env = discs([(-0.6, 0.0), *hexagon(spacing)], n_envs=8)
    env.state.pos[:, 0, 1] = torch.linspace(0.0, 0.2, 8)
    put(env, vel=[(0.9, 0.0)])
    energy = env.state.vel.square().sum((1, 2))
    for s in play(env, 3.0):
        close(s.vel.sum(1), [0.9, 0.0], 0.0009)
        before, energy = energy, s.vel.square().sum((1, 2))
        assert (energy <= before * (1 + 1e-6)).all()
    assert (env.state.vel[:, 0].norm(dim=-1) < 0.85).all()


@pytest.mark.parametrize("max_speed", [0.5, 1.0, 30.0])
def test_a_crowd_coasts(max_speed):
    env = discs(hexagon(0.11), max_speed=max_speed)
    put(env, vel=[(0.4, 0.25)] * 19)
    close(after(env, 3.0).vel[0, :19], [0.4, 0.25], 1e-6)


@pytest.mark.parametrize("angle", [0.0, math.pi / 2])
@pytest.mark.parametrize("count", [3, 5, 8, 20])
def test_a_file_accelerates_as_one_mass(count, angle):
    ahead = direction(angle).round()
    env = discs(2 * R * torch.arange(count)[:, None] * ahead)
    speed = after(env, 1.0, 0.4 * ahead[None]).vel[0, :count] @ ahead.float()
    close(speed * count / 0.4, 1.0, 0.02)


def test_a_file_of_six_goes_as_far_as_one_mass():
    env = discs([(2 * R * k, 0.0) for k in range(6)], max_speed=2.0)
    assert after(env, 5.0, [(1.0, 0.0)]).pos[0, 0, 0] == pytest.approx(25 / 12, rel=0.02)


@pytest.mark.parametrize("mass", [1.0, 10.0, 100.0])
def test_a_robot_presses_two_boxes_against_a_wall(mass):
    env = yard([box(0.25, 2.2, mass=2.0), box(0.25, 2.6, mass=2.0)], drive={"mass": mass})
    put(env, pos=[(1.9, 0.0)])
    for s in play(env, 3.0, [(1.0, 0.0)]):
        ends = torch.cat([s.pos[0, :1, 0], s.body_pos[0, :2, 0], torch.tensor([3.0])])
        assert (ends.diff() - torch.tensor([0.175, 0.25, 0.125])).min() > -0.002
    close(env.state.body_pos[0, :2, 0], [2.625, 2.875], 0.002)


@pytest.mark.parametrize("speed", [1.0, 3.0])
@pytest.mark.parametrize(("clear", "pull"), [(0.0, 0.0), (0.005, 0.0), (0.0005, 0.0), (0.0, G)])
def test_a_box_coasts_along_a_wall_of_boxes(clear, pull, speed):
    wall = [Box(size=(0.4, 0.4), pos=(0.4 * k - 2.2, -0.2)) for k in range(12)]
    env = yard([box(0.2, -2.1, 0.1 + clear)], wall, gravity=(0.0, -pull))
    put(env, body_vel=[(speed, 0.0)])
    s = after(env, 3.0 / speed)
    close(s.body_vel[0, 0] / speed, [1.0, 0.0], 0.01)
    close(s.body_spin[0, 0], 0.0, 0.01)
    close(s.body_angle[0, 0], 0.0, 0.001)


@pytest.mark.parametrize("substeps", [None, 1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("speed", [0.05, 0.1, 0.3])
def test_a_servo_pushes_a_box_at_the_speed_that_it_is_told(speed, substeps):
    env = yard([box(0.2, 0.0, table_friction=0.3)], servo={"max_force": 5.0}, substeps=substeps)
    put(env, pos=[(0.0, 2.0), (-0.15, 0.0)])
    s = after(env, 1.0, [(0.0, 0.0), (speed, 0.0)])
    close(s.body_vel[0, 0] / speed, [1.0, 0.0], 0.02)
    close(s.contact_force[0, 1], [-0.3 * G, 0.0], 0.01)
    close(s.body_contact_force[0, 0], [0.3 * G, 0.0], 0.01)


@pytest.mark.parametrize(("share", "stays"), [(0.9, True), (1.1, False)])
def test_a_row_of_boxes_holds_by_their_friction_together(share, stays):
    boxes = [box(0.2, 0.2 * k, table_friction=0.3) for k in range(4)]
    env = yard(boxes, servo={"max_force": share * 4 * 0.3 * G})
    put(env, pos=[(0.0, 2.0), (-0.15, 0.0)])
    start = env.state.body_pos.clone()
    moved = (after(env, 10.0 if stays else 1.0, [(0.0, 0.0), (1.0, 0.0)]).body_pos - start)[0, :4]
    close(moved, [0.0 if stays else 0.1 * 4 * 0.3 * G / 5 / 2, 0.0], 0.001)


@pytest.mark.parametrize(("top", "friction"), [(1.0, 0.0), (1.0, 0.5), (100.0, 0.5)])
def test_a_stack_rests(top, friction):
    masses = [1.0, 1.0, 1.0, 1.0, top]
    boxes = [box(0.2, 0.0, 0.2 * k - 2.9, mass=m, friction=friction) for k, m in enumerate(masses)]
    env = yard(boxes, gravity=(0.0, -G))
    start = env.state.body_pos.clone()
    s = after(env, 10.0)
    close(s.body_pos - start, 0.0, 0.005)
    close(s.body_vel, 0.0, 0.01)


@pytest.mark.parametrize("friction", [0.38, 0.2])
def test_a_box_on_a_slope_sticks_or_slides_by_coulombs_law(friction):
    angle = math.radians(20)
    down, up = -direction(angle), direction(angle + math.pi / 2)
    start = (0.2 * up - 1.5 * down).tolist()
    ramp = Box(size=(5.5, 0.2), angle=angle)
    env = yard([box(0.2, *start, angle=angle, friction=friction)], [ramp], gravity=(0.0, -G))
    s = after(env, 2.0)
    acceleration = G * (math.sin(angle) - friction * math.cos(angle))
    if acceleration < 0:
        close(s.body_pos[0, 0], start, 0.001)
    else:
        close(s.body_vel[0, 0] / (2.0 * acceleration), down, 0.03)


@pytest.mark.parametrize("on", ["floor", "table"])
@pytest.mark.parametrize("friction", [0.1, 0.3, 0.6])
def test_a_box_slides_v_squared_over_2_mu_g(friction, on):
    if on == "floor":
        env = yard([box(0.2, 0.0, -2.9, friction=friction)], gravity=(0.0, -G))
    else:
        env = yard([box(0.2, 0.0, table_friction=friction)])
    put(env, body_vel=[(1.0, 0.0)])
    assert after(env, 1.5).body_pos[0, 0, 0] == pytest.approx(1 / (2 * friction * G), rel=0.07)


def chain(links, angle, radius=0.01, end_mass=1.0):
    """A metre of rods that hangs from the origin at `angle` from the vertical, and its tip."""
    length, along = 1.0 / links, direction(angle - math.pi / 2)
    rods = [
        Body(
            shapes=[Capsule(length=length, radius=radius, layer=0)],
            mass=end_mass if k == links - 1 else 1.0,
            pos=((k + 0.5) * length * along).tolist(),
            angle=angle - math.pi / 2,
        )
        for k in range(links)
    ]
    ends = [Anchor(body=k, at=(x * length, 0)) for k in range(links) for x in (-0.5, 0.5)]
    ends = [Anchor(), *ends[:-1]]
    hinges = [Revolute(a=a, b=b) for a, b in zip(ends[::2], ends[1::2], strict=True)]
    config = WorldConfig(
        agents=[Holonomic(layer=0)],
        bodies=rods,
        joints=hinges,
        planar_gravity=(0.0, -G),
        half_extent=2.0,
    )

    def tip(s):
        return s.body_pos[0, -1] + direction(s.body_angle[0, -1]).float() * length / 2

    return sandbox(config, dtype=torch.float32), tip


def energy_of(s):
    kinetic = (s.body_vel.square().sum(-1) + (s.body_gyration * s.body_spin).square()) / 2
    return float((s.body_mass * (kinetic + G * s.body_pos[..., 1])).sum())


def test_a_chain_swings_as_in_mujoco():
    env, tip = chain(10, 0.3)
    found = torch.stack([tip(after(env, 0.5))[0] for _ in range(4)])
    close(found, [-0.083, -0.245, 0.219, 0.105], 0.03)


@pytest.mark.parametrize(
    ("links", "end_mass"), [(10, 100.0), pytest.param(30, 1.0, marks=pytest.mark.slow)]
)
def test_a_long_or_a_loaded_chain_swings_on(links, end_mass):
    env, tip = chain(links, 0.3, end_mass=end_mass)
    start = energy_of(env.state)
    swing = -start * (1 / math.cos(0.3) - 1)
    path = torch.stack([tip(s) for s in play(env, 4.0)])
    assert path[-40:, 0].min() < -0.25 < 0.25 < path[-40:, 0].max()
    assert path.norm(dim=-1).max() < 1.001
    assert energy_of(env.state) == pytest.approx(start, abs=0.05 * swing)


def test_a_double_pendulum_keeps_its_energy():
    env, _ = chain(2, math.pi / 2)
    fall = 2 * G * 0.5
    states = [(energy_of(s), float(s.body_vel.norm(dim=-1).max())) for s in play(env, 10.0)]
    assert abs(states[-1][0]) < 0.05 * fall
    assert max(speed for _, speed in states) > 3.0


@pytest.mark.parametrize(("force", "stays"), [(0.5, True), (0.95 * G, True), (1.5 * G, False)])
def test_a_parked_robot_grips_sideways(force, stays):
    agents = [Holonomic(control="force", max_force=20.0), DifferentialDrive(friction=1.0)]
    env = sandbox(WorldConfig(agents=agents, half_extent=3.0), dtype=torch.float32)
    put(env, pos=[(0.0, -2 * R), (0.0, 0.0)])
    moved = after(env, 2.0, [(0.0, force)]).pos[0, 1, 1]
    assert moved < 0.001 if stays else moved > 0.1


def test_the_floor_stops_a_landed_drone():
    env = sandbox(WorldConfig(agents=[Quadrotor()], dt=0.01), dtype=torch.float32)
    put(env, pos=[(0.0, 0.0, R)], vel=[(0.6, 0.8, 0.0)])
    s = after(env, 1.0)
    close(s.vel, 0.0, 1e-4)
    close(s.pos[0, 0, :2] * 2 * 0.5 * G, [0.6, 0.8], 0.05)
