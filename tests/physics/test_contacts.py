"""Agents' contacts: momentum, friction, filters and tunnelling."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sandbox import TEE, close, direction, put, run, table, tensor

from swarp import Body, Box, Capsule, Circle
from swarp.reference import geometry

pytestmark = pytest.mark.xdist_group("table")

R = 0.05
ANGLES = torch.arange(32, dtype=torch.float64) * math.pi / 16
SUBSTEPS = (1, 4, 16)
EACH_SUBSTEPS = [*SUBSTEPS[:-1], pytest.param(SUBSTEPS[-1], marks=pytest.mark.slow)]
quick = settings(
    max_examples=40, deadline=None, derandomize=True, database=None, phases=["generate"]
)


def local(points, centre, angle):
    """`points` [E, A, 2] in each env's frame."""
    turned = torch.view_as_complex((points - centre).contiguous()) * (-1j * angle).exp()
    return torch.view_as_real(turned)


def box_gap(points, box):
    beyond = (points - tensor(box.pos)).abs() - tensor(box.size) / 2
    return beyond.relu().norm(dim=-1) + beyond.amax(-1).clamp_max(0)


def pair_overlap(s):
    distance = (s.pos[:, :, None] - s.pos[:, None]).norm(dim=-1) + torch.eye(6)
    return (s.radius[:, :, None] + s.radius[:, None] - distance).max()


def charge(env, substeps, heading, start=0.4, seconds=1.5):
    """Drive six agents in file at top speed toward the origin. Yields each substep's state."""
    ahead = direction(heading)[:, None]
    env.state.pos = -ahead * (start + 0.101 * torch.arange(6))[:, None]
    for _ in range(round(seconds / 0.05 * substeps)):
        yield run(env, 1, ahead.expand(-1, 6, 2))


@pytest.mark.parametrize("mass", [0.1, 1.0, 10.0])
@pytest.mark.parametrize("other_speed", [-0.4, 0.0, 0.3])
def test_a_head_on_collision_is_inelastic(mass, other_speed):
    env = table([{}, {"mass": mass}])
    put(env, pos=[[-0.203, 0], [0, 0]], vel=[[0.9, 0], [other_speed, 0]])
    s = run(env, 30)
    close(s.vel[0, :2], [(0.9 + mass * other_speed) / (1 + mass), 0])
    close(s.pos[0, 1, 0] - s.pos[0, 0, 0], 2 * R)


@quick
@given(
    st.tuples(*[st.floats(0.2, 5.0)] * 2),
    st.tuples(*[st.floats(0.02, 0.2)] * 2),
    st.floats(-0.9, 0.9),
    st.floats(-0.5, 0.5),
)
def test_a_glancing_collision_keeps_momentum(masses, radii, aim, drift):
    agents = [
        {"mass": m, "radius": r, "max_speed": 2.0} for m, r in zip(masses, radii, strict=True)
    ]
    env = table(agents, dt=0.005)
    put(env, pos=[[-0.5, aim * sum(radii)], [0, 0]], vel=[[1.0, drift], [0, drift]])

    def totals(s):
        momentum = s.mass[0, :, None] * s.vel[0]
        turning = s.pos[0, :, 0] * momentum[:, 1] - s.pos[0, :, 1] * momentum[:, 0]
        return momentum.sum(0), turning.sum(), (momentum * s.vel[0]).sum()

    before = totals(env.state)
    for _ in range(120):
        s = run(env, 1)
        assert (s.pos[0, 0] - s.pos[0, 1]).norm() > sum(radii) - 1e-6
    after = totals(s)
    close(after[0], before[0])
    close(after[1], before[1])
    assert after[2] < before[2]


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_push_goes_down_a_file(count):
    env = table([{}] * count)
    put(env, pos=[[0.1 * k, 0] for k in range(count)])
    s = run(env, 40, [[1.0, 0.0]])
    close(s.vel[0, :count, 0], 0.5 / count)
    close(run(env, 400).vel[0, :count, 0], 0.5 / count)


def test_an_agent_behind_another_adds_its_force_on_a_body():
    """Table friction holds the box against 1.5 N."""
    box = Body(shapes=[Box(size=(0.2, 0.2))], table_friction=1.5 / 9.81)
    env = table([{}, {}], [box], n_envs=2)
    put(env, pos=[[-0.15, 0], [-0.25, 0]], body_pos=[[0, 0]])
    s = run(env, 80, [[[1.0, 0], [0, 0]], [[1.0, 0], [1.0, 0]]])
    close(s.body_vel[:, 0, 0], [0.0, 0.5 / 3], 1e-6)


@pytest.mark.parametrize("against", ["wall", "obstacle", "agent"])
def test_coulomb_friction(against):
    """Pressed with 4 N at a coefficient of 0.5, 1.9 N along the surface sticks and 3 N slides."""
    floor = -20.0 if against == "wall" else 0.0
    obstacles = [Box(size=(4, 1), pos=(0, -0.5))] * (against == "obstacle")
    planet = [{"radius": 9.0, "mass": 1e9, "friction": 0.7}] * (against == "agent")
    env = table([{"friction": 0.3 if planet else 0.5}, *planet], [], obstacles, n_envs=2)
    put(env, pos=[[0, floor + R], [0, -9.0]])
    s = run(env, 20, [[[1.9, -4.0]], [[3.0, -4.0]]])
    close(s.vel[:, 0, 0], [0.0, 0.25], 2e-3 if planet else 1e-9)


def test_without_friction_a_wall_takes_only_the_normal_velocity():
    env = table([{}, {}], obstacles=[Capsule(length=4, radius=0, angle=math.pi / 4)])
    put(env, pos=[[-0.2, 0], [19.9, 0]], vel=[[0.8, 0], [0.6, 0.5]])
    close(run(env, 30).vel[0, :2], [[0.4, 0.4], [0, 0.5]])


@pytest.mark.parametrize(
    "shape", [Circle(radius=0.1), Box(size=(0.2, 0.4)), Capsule(length=0.1, radius=0.05)]
)
def test_an_agent_stops_at_each_shape(shape):
    env = table([{}], obstacles=[shape], control="velocity")
    put(env, pos=[[-0.4, 0]])
    s = run(env, 40, [[1.0, 0.0]])
    close(s.pos[0, 0], [-0.15, 0])
    close(s.vel[0, 0], 0.0)


def test_filters_need_both_sides_to_agree():
    env = table([{}, {}], obstacles=[Circle(radius=0.1, pos=(0.5, 0), layer=2)], n_envs=4)
    put(env, pos=[[-0.3, 0], [0, 0]], vel=[[1.0, 0]])
    put(env, collides_with=[[-1, -1], [2, -1], [-1, 2], [0, -1]])
    close(run(env, 200).pos[:, 0, 0], [0.25, 0.35, 0.35, 2.2], 0.02)


def test_a_wall_at_opposite_angles_is_the_same_wall():
    outcomes = []
    for angle in (math.pi / 2, -math.pi / 2):
        body = Body(shapes=TEE, mass=2.5, pos=(-0.4, 0.1), friction=0.3)
        env = table([{}, {}], [body], [Capsule(length=3, radius=0, angle=angle)])
        put(env, pos=[[-0.8, 0.1], [-0.2, -0.6]])
        s = run(env, 150, [[4.0, 0.2], [2.0, -0.3]])
        assert s.body_pos[0, 0, 0] < 0
        close(s.pos[0, 1, 0], -R)
        outcomes.append(torch.cat([s.pos.flatten(), s.body_pos.flatten(), s.body_angle.flatten()]))
    close(*outcomes, 1e-7)


@pytest.mark.parametrize("substeps", EACH_SUBSTEPS)
@pytest.mark.parametrize("speed", [1.0, 20.0])
def test_no_tunnelling_through_a_wall_without_thickness(substeps, speed):
    wall = Capsule(length=80, radius=0)
    env = table([{"max_speed": speed}] * 6, [], [wall], "velocity", 32, dt=0.05 / substeps)
    ahead = direction((ANGLES + 1.5) / 2.5 - 0.2)[:, None]
    env.state.pos = -ahead * (0.4 + 0.101 * torch.arange(6))[:, None]
    for _ in range(30 * substeps):
        s = run(env, 1, speed * ahead.expand(-1, 6, 2))
        assert s.pos[..., 1].max() < -R + 1e-4
        assert pair_overlap(s) < 1e-4
    assert s.pos[..., 1].amax(1).min() > -R - 1e-4


@pytest.mark.parametrize("substeps", EACH_SUBSTEPS)
@pytest.mark.parametrize("opening", [0.4, math.pi / 2, 2.5])
def test_no_tunnelling_into_a_corner(substeps, opening):
    """Two thin walls meet at the origin, and open toward -x."""
    sides = [math.pi - opening / 2, math.pi + opening / 2]
    walls = [Capsule(length=6, radius=0, angle=angle) for angle in sides]
    env = table([{}] * 6, [], walls, "velocity", 32, dt=0.05 / substeps)
    heading = (ANGLES / math.pi - 1) * opening * 0.15
    inward = torch.stack([direction(sides[0] + math.pi / 2), direction(sides[1] - math.pi / 2)], 1)
    for s in charge(env, substeps, heading):
        assert (s.pos @ inward).min() > R - 1e-4
        assert pair_overlap(s) < 1e-4
    assert s.pos[..., 0].amax(1).min() > -R / math.sin(opening / 2) - R


@pytest.mark.parametrize("substeps", EACH_SUBSTEPS)
def test_no_tunnelling_into_a_boxs_corner(substeps):
    box = Box(size=(0.3, 0.3))
    env = table([{}] * 6, [], [box], "velocity", 32, dt=0.05 / substeps)
    for s in charge(env, substeps, ANGLES):
        assert box_gap(s.pos, box).min() > R - 1e-4
        assert pair_overlap(s) < 1e-4


def deepest_overlap_with_a_t(control, substeps, half_extent, **options):
    """As a share of a radius, while six agents charge it at 32 angles."""
    body, deepest = Body(shapes=TEE, **options), 0.0
    world = {"dt": 0.05 / substeps, "half_extent": half_extent}
    env = table([{"max_force": 10.0}] * 6, [body], [], control, 32, **world)
    env.state.body_angle[:, 0] = ANGLES
    for s in charge(env, substeps, 0 * ANGLES, start=0.35, seconds=2.5):
        points = local(s.pos, s.body_pos[:, :1], s.body_angle[:, :1])
        gap = min(box_gap(points, part).min() for part in body.parts)
        deepest = max(deepest, R - gap.item(), pair_overlap(s).item())
    assert s.body_pos[:, 0].abs().max() < half_extent
    return deepest / R


@pytest.mark.parametrize("control", ["servo", "velocity"])
@pytest.mark.slow
def test_no_tunnelling_through_a_t(control):
    overlaps = [deepest_overlap_with_a_t(control, n, 20.0, table_friction=0.6) for n in (1, 4)]
    assert overlaps[0] < 0.1
    assert overlaps[1] < 0.02


@pytest.mark.slow
def test_no_tunnelling_through_a_t_at_a_wall():
    overlaps = [deepest_overlap_with_a_t("servo", n, 1.0, table_friction=0.6) for n in (1, 4)]
    assert overlaps[0] < 0.1
    assert overlaps[1] < 0.02


@pytest.mark.parametrize("half_extent", [20.0, 1.0])
def test_a_heavy_t_stops_at_a_trapped_agent(half_extent):
    options = {"mass": 20.0, "table_friction": 0.3, "friction": 0.3}
    assert deepest_overlap_with_a_t("velocity", 4, half_extent, **options) < 0.02


@pytest.mark.parametrize("mass", [0.1, 1.0, 20.0])
@pytest.mark.slow
def test_a_jam_keeps_a_body_in_the_arena_and_centres_out_of_it(mass):
    """Kinematic agents ram a T around a small arena, at one long substep."""
    body = Body(shapes=TEE, mass=mass)
    env = table([{}] * 6, [body], control="velocity", n_envs=64, half_extent=0.6, dt=0.05)
    env.state.pos = 0.5 * direction(torch.arange(6.0) + 0.1 * torch.arange(64)[:, None])
    aims = 0.15 * torch.randn(8, 64, 1, 2, generator=torch.Generator().manual_seed(0))
    for aim in aims.repeat_interleave(25, 0):
        s = env.state
        env.step(torch.nn.functional.normalize(s.body_pos[:, :1] + aim - s.pos, dim=-1))
        assert geometry.from_parts(s, env.world, s.pos)[1][..., :2].min() > -1e-3
        pos, axis, core, _ = (part[:, :2] for part in geometry.parts(s, env.world))
        extent = torch.stack(
            [(axis.abs() * core).sum(-1), (axis.abs().flip(-1) * core).sum(-1)], -1
        )
        assert (pos.abs() + extent).max() < 0.6 + 0.05 * R
