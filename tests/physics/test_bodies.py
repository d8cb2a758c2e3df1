"""Rigid bodies against closed forms."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sandbox import TEE, close, direction, put, run, table, tensor

from swarp import Body, Box, Capsule, Circle

pytestmark = pytest.mark.xdist_group("table")

H, G = 0.0125, 9.81
SHAPES = {  # each reaches 0.1 along x
    "circle": Circle(radius=0.1),
    "box": Box(size=(0.2, 0.2)),
    "capsule": Capsule(length=0.12, radius=0.04),
    "upright": Box(size=(0.3, 0.2), angle=math.pi / 2),
}
BOX = SHAPES["box"]
PAIRS = list(itertools.product(SHAPES, repeat=2))
quick = settings(
    max_examples=40, deadline=None, derandomize=True, database=None, phases=["generate"]
)


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def conserved(s):
    """Each env's momentum, angular momentum about the origin, and kinetic energy."""
    mass, pos = torch.cat([s.mass, s.body_mass], 1), torch.cat([s.pos, s.body_pos], 1)
    vel, inertia = torch.cat([s.vel, s.body_vel], 1), s.body_mass * s.body_gyration**2
    return (
        (mass[..., None] * vel).sum(1),
        (mass * cross(pos, vel)).sum(1) + (inertia * s.body_spin).sum(1),
        ((mass * vel.square().sum(-1)).sum(1) + (inertia * s.body_spin**2).sum(1)) / 2,
    )


def collide(env):
    """What is `conserved` before and after 160 steps, less the angular momentum that nudges add.

    A nudge shifts a thing out of an overlap, and so shifts the lever of its momentum.
    """
    s, before, added = env.state, conserved(env.state), 0.0
    for _ in range(160):
        start = torch.cat([s.pos, s.body_pos], 1)
        run(env, 1)
        shift, vel = torch.cat([s.pos, s.body_pos], 1) - start, torch.cat([s.vel, s.body_vel], 1)
        added += (torch.cat([s.mass, s.body_mass], 1) * cross(shift, vel)).sum(1)
    momentum, turning, energy = conserved(s)
    return before, (momentum, turning - added, energy)


def test_inertia_of_simple_shapes():
    assert Body(shapes=[Circle(radius=0.3)], mass=2.0).inertia == pytest.approx(0.09)
    assert Body(shapes=[Box(size=(3, 4), pos=(5, 1), angle=1)], mass=12).inertia == pytest.approx(
        25
    )
    with pytest.raises(ValueError, match="area"):
        Body(shapes=[Capsule(length=1, radius=0)])


def test_a_compound_body_matches_a_sum_over_pixels():
    capsule = Capsule(length=0.4, radius=0.1, pos=(0.5, 0.5), angle=math.pi / 2)
    body = Body(shapes=[*TEE, capsule, Circle(radius=0.2, pos=(-0.6, 0))], mass=3.0)
    x, y = torch.meshgrid(*[(torch.arange(2000.0).double() + 0.5) / 1000 - 1] * 2, indexing="ij")
    inside = (x.abs() < 0.2) & ((y - 0.05).abs() < 0.05) | (x.abs() < 0.05) & (abs(y + 0.15) < 0.15)
    inside |= (x - 0.5).hypot(((y - 0.5).abs() - 0.2).relu()) < 0.1
    inside |= (x + 0.6).hypot(y) < 0.2
    points = torch.stack([x[inside], y[inside]], 1)
    assert body.area == pytest.approx(len(points) * 1e-6, rel=1e-3)
    close(points.mean(0), body.centroid, 1e-4)
    assert body.inertia == pytest.approx(3.0 * points.var(0).sum().item(), rel=1e-3)


def test_free_bodies_coast_and_drag_is_exponential():
    env = table(bodies=[Body(shapes=TEE), Body(shapes=[BOX], drag=2.0, pos=(0, 5))], dt=0.001)
    put(env, body_vel=[[0.5, 0.0]] * 2, body_spin=[3.0] * 2)
    s = run(env, 500)
    close(s.body_pos[0, 0], [0.25, 0.0])
    close(s.body_angle[0, 0], 1.5)
    close(s.body_vel[0, 1, 0], 0.5 / math.e, 1e-3)
    close(s.body_spin[0, 1], 3 / math.e, 2e-3)


@pytest.mark.parametrize("mass", [0.1, 7.0])
def test_table_friction_stops_a_body_in_v_squared_over_2_mu_g(mass):
    env = table(bodies=[Body(shapes=TEE, mass=mass, table_friction=0.2)], dt=0.001)
    put(env, body_vel=[[0.6, 0.8]])
    s = run(env, 600)
    close(s.body_pos[0, 0], tensor([0.6, 0.8]) / (2 * 0.2 * G), 5e-4)
    assert not s.body_vel.any()


@pytest.mark.parametrize(("agent_mass", "mass"), [(1.0, 1.0), (0.2, 3.0), (4.0, 0.5)])
def test_table_friction_holds_below_mu_m_g(agent_mass, mass):
    body = Body(shapes=[BOX], mass=mass, table_friction=0.1)
    env, threshold = table([{"mass": agent_mass}], [body], n_envs=3), 0.1 * mass * G
    put(env, pos=[[-0.15, 0.0]])
    s = run(env, 40, tensor([0.99, 1.01, 1.5])[:, None, None] * tensor([threshold, 0]))
    speeds = tensor([0, 0.01, 0.5]) * threshold / (mass + agent_mass) * 0.5
    close(s.body_vel[:, 0, 0], speeds, 1e-6)
    close(s.vel[:, 0, 0], speeds, 1e-6)


def test_two_agents_move_what_one_cannot():
    env = table([{}, {}], [Body(shapes=[BOX], table_friction=0.3)], n_envs=2)
    put(env, pos=[[-0.15, -0.06], [-0.15, 0.06]])
    env.state.pos[0, :2, 1] = tensor([0.0, 1.0])
    s = run(env, 40, [[2.0, 0.0]] * 2)
    close(s.body_vel[:, 0, 0], [0.0, (4 - 0.3 * G) / 3 * 0.5], 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mass", [0.2, 5.0])
def test_an_agent_and_a_body_go_on_together(shape, mass):
    env = table([{}], [Body(shapes=[SHAPES[shape]], mass=mass)])
    put(env, pos=[[-0.303, 0.0]], vel=[[0.9, 0.0]])
    s = run(env, 30)
    close(s.vel[0, 0], [0.9 / (1 + mass), 0])
    close(s.body_vel[0, 0], [0.9 / (1 + mass), 0])
    close(s.body_pos[0, 0, 0] - s.pos[0, 0, 0], 0.15)


def test_a_blow_off_centre_spins_a_body():
    body = Body(shapes=[BOX], mass=2.0)
    env = table([{}], [body])
    put(env, pos=[[-0.15, 0.07]], vel=[[0.5, 0.0]])
    impulse = 0.5 / (1 + 1 / 2 + 0.07**2 / body.inertia)
    s = run(env, 1)
    close(s.vel[0, 0], [0.5 - impulse, 0])
    close(s.body_vel[0, 0], [impulse / 2, 0])
    close(s.body_spin[0, 0], -impulse * 0.07 / body.inertia)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_two_bodies_go_on_together(first, second):
    bodies = [Body(shapes=[SHAPES[first]], pos=(-0.403, 0)), Body(shapes=[SHAPES[second]], mass=3)]
    env = table(bodies=bodies)
    put(env, body_vel=[[1.0, 0.0]])
    s = run(env, 30)
    close(s.body_vel[0, :2], [0.25, 0.0], 1e-6)
    close(s.body_spin, 0.0, 1e-6)
    close(s.body_pos[0, 1] - s.body_pos[0, 0], [0.2, 0.0], 1e-6)


@pytest.mark.parametrize(("first", "second"), [*PAIRS, *((shape, "wall") for shape in SHAPES)])
def test_a_body_stops_at_what_is_fixed(first, second):
    obstacles = [] if second == "wall" else [SHAPES[second].replace(pos=(0.1, 0))]
    face = 20.0 if second == "wall" else 0.0
    env = table(bodies=[Body(shapes=[SHAPES[first]], pos=(face - 0.303, 0))], obstacles=obstacles)
    put(env, body_vel=[[1.0, 0.0]])
    s = run(env, 30)
    close(s.body_pos[0, 0], [face - 0.1, 0.0], 1e-6)
    close(s.body_vel[0, 0], 0.0, 1e-6)
    close(s.body_spin, 0.0, 1e-6)


@pytest.mark.parametrize("angle", [0.0, 0.3, math.pi / 2, -2.0])
def test_equal_boxes_meet_face_to_face_at_any_angle(angle):
    ahead = direction(angle)
    env = table(bodies=[Body(shapes=[BOX], angle=angle)] * 2)
    put(env, body_pos=(-0.303 * ahead)[None], body_vel=ahead[None])
    s = run(env, 30)
    close(s.body_vel[0, :2], ahead / 2, 1e-6)
    close(s.body_angle[0, :2], angle, 1e-6)


shapes = st.one_of(
    st.builds(Circle, radius=st.floats(0.05, 0.2)).map(lambda shape: [shape]),
    st.builds(Box, size=st.tuples(*[st.floats(0.08, 0.3)] * 2)).map(lambda shape: [shape]),
    st.builds(Capsule, length=st.floats(0.05, 0.3), radius=st.floats(0.04, 0.1)).map(lambda s: [s]),
    st.just(list(TEE)),
)
any_body = st.builds(
    Body,
    shapes=shapes,
    mass=st.floats(0.3, 5.0),
    angle=st.floats(-4, 4),
    friction=st.sampled_from([0.0, 0.5]),
    max_speed=st.just(10.0),
)


@quick
@given(any_body, any_body, st.floats(-0.04, 0.04))
def test_bodies_keep_momentum_and_gain_no_energy(first, second, offset):
    env = table(bodies=[first.replace(pos=(-0.6, offset)), second], dt=0.005)
    put(env, body_vel=[[1.0, 0.0]], body_spin=[1.0])
    before, after = collide(env)
    assert env.state.body_vel[0, 1].norm() > 0
    close(after[0], before[0])
    close(after[1], before[1])
    assert after[2] < before[2]


@quick
@given(any_body, st.floats(0.3, 5.0), st.floats(0.03, 0.1), st.floats(-0.04, 0.04))
def test_an_agent_and_a_body_keep_momentum_and_gain_no_energy(body, mass, radius, offset):
    env = table([{"mass": mass, "radius": radius, "max_speed": 2.0}], [body], dt=0.005)
    put(env, pos=[[-0.5, offset]], vel=[[1.0, 0.0]])
    before, after = collide(env)
    assert env.state.body_vel[0, 0].norm() > 0
    close(after[0], before[0])
    # An agent does not spin, so the torque of friction about its own centre is lost.
    close(after[1], before[1], 1e-9 + mass * radius * body.friction / 2)
    assert after[2] < before[2]


@pytest.mark.parametrize("against", ["obstacle", "body"])
def test_a_box_slides_by_coulombs_law(against):
    floor = Box(size=(4.0, 1.0), pos=(0, -0.6))
    box = Body(shapes=[Box(size=(0.6, 0.02))], pos=(0, -0.09), friction=0.3)  # too low to tip
    slab = Body(shapes=[floor], pos=(0, -0.6), mass=1e9)
    if against == "body":
        env = table(bodies=[box, slab.replace(friction=0.3)], n_envs=2)
    else:
        env = table(bodies=[box], obstacles=[floor], n_envs=2)
    put(env, body_vel=[[[1.0, -0.5]], [[0.1, -0.5]]])
    s = run(env, 10)
    close(s.body_vel[:, 0], [[0.85, 0.0], [0.0, 0.0]], 1e-6)
    close(s.body_spin[:, 0], 0.0, 1e-6)


def test_an_agent_drags_a_body_by_friction():
    slab = Body(shapes=[Box(size=(4.0, 1.0))], mass=50.0, friction=0.2)
    env = table([{"friction": 0.4, "max_speed": 2.0}], [slab], n_envs=2)
    put(env, pos=[[0.0, 0.55]], vel=[[[1.0, -0.5]], [[0.1, -0.5]]])
    s = run(env, 1)
    close(s.vel[0, 0, 0], 1 - 0.3 * 0.5 * 50 / 51, 1e-3)
    close(s.body_vel[0, 0, 0], 0.3 * 0.5 / 51, 1e-4)
    close(s.vel[1, 0, 0], s.body_vel[1, 0, 0] - 0.5 * s.body_spin[1, 0], 1e-3)


@pytest.mark.parametrize("masses", [(1.0, 1.0), (0.5, 3.0), (3.0, 0.5)])
def test_a_push_goes_through_one_body_to_the_next(masses):
    bodies = [Body(shapes=[BOX], mass=mass, pos=(0.2 * k, 0)) for k, mass in enumerate(masses)]
    env = table([{}], bodies)
    put(env, pos=[[-0.15, 0.0]])
    s = run(env, 80, [[2.0, 0.0]])
    close(s.body_vel[0, :2, 0], 2 / (1 + sum(masses)))
    close(s.body_pos[0, 1, 0] - s.body_pos[0, 0, 0], 0.2)


@pytest.mark.parametrize("control", ["force", "velocity"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_boxes_pushed_against_a_wall_come_to_rest(control, count):
    bodies = [Body(shapes=[BOX], pos=(19.85 - 0.21 * k, 0)) for k in range(count)]
    env = table([{}], bodies, control=control)
    put(env, pos=[[19.1, 0.0]])
    s = run(env, 400, [[5.0, 0.0]])
    close(s.body_vel, 0.0, 1e-6)
    close(s.body_pos[0, :count, 0], 19.9 - 0.2 * torch.arange(count), 1e-5)


def test_filters_let_bodies_pass():
    shy = BOX.replace(layer=2, collides_with=~1)
    bodies = [Body(shapes=[shy], pos=(-0.4, 0)), Body(shapes=[BOX])]
    env = table([{}], bodies, [BOX.replace(pos=(0.4, 0))], n_envs=4)
    put(env, pos=[[0.8, 0.0]], body_vel=[[1.0, 0.0]])
    env.state.obstacle_layer[1, 0] = env.state.layer[1, 0] = 0
    env.state.part_layer[1, 2] = env.state.obstacle_layer[2, 0] = env.state.layer[3, 0] = 4
    close(run(env, 120).body_vel[:, 0, 0], [1.0, 0.5, 0.0, 0.5], 1e-6)
