"""What must hold in any scene, checked on random ones whose masses differ up to 100 times."""

import math

import pytest
import torch
from playground import AGENTS, THINGS, both, playground, scenes, uniform
from sandbox import direction, sandbox

from swarp import Holonomic, WorldConfig

pytestmark = [pytest.mark.xdist_group("playground"), pytest.mark.optimised]

N, G = 64, 9.81
FAST = 5.0
"""In m/s. Contacts are linear over a substep, so a faster spin can sweep into an overlap."""

GRID = 0.3 * torch.cartesian_prod(torch.arange(4.0) - 1.5, torch.arange(3.0) - 1)[:THINGS]
MATERIALS = pytest.mark.parametrize(
    ("friction", "restitution"), [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)]
)


def scattered(friction, restitution, speed):
    """Things apart from one another, that head for the origin. The arguments are upper bounds."""
    things = scenes(N)
    things.pos = GRID[torch.rand(N, THINGS).argsort(1)]
    things.vel = speed * (uniform(-0.3, 0.3, N, THINGS, 2) - 1.3 * things.pos)
    things.angle = uniform(-math.pi, math.pi, N, THINGS)
    things.spin = uniform(-3.0, 3.0, N, THINGS) * things.turns
    things.friction = uniform(0.0, friction, N, THINGS)
    things.restitution = uniform(0.0, 1.2 * restitution, N, THINGS).clamp_max(1.0)
    return things


def momentum(s):
    return (both(s, "mass")[..., None] * both(s, "vel")).sum(1)


def energy(env, floor=0.0):
    """Heights are taken in the middle of the last substep, to which the velocities belong."""
    s, gravity = env.state, -env.world.planar_gravity[1]
    turning = (both(s, "gyration") * both(s, "spin")).square()
    kinetic = (both(s, "vel").square().sum(-1) + turning) / 2
    height = (both(s, "pos") - both(s, "vel") * env.world.h / 2)[..., 1] - floor
    return (both(s, "mass") * (kinetic + gravity * height)).sum(1)


def fastest(s, things):
    """In each env, a bound on the speed of any point."""
    return (both(s, "vel").norm(dim=-1) + both(s, "spin").abs() * things.bound).amax(1)


def overlap(s, things, half_extent):
    """Each env's deepest overlap, as a share of the smaller thing's diameter.

    Two convex shapes overlap by the least that their shadows do, on any direction.
    """
    pos, angle = both(s, "pos").float(), both(s, "angle").float()

    def reach(k, toward):
        local = direction(toward - angle[:, k, None]).float().abs()
        return (local * things.core[:, k, None]).sum(-1) + things.rounding[:, k, None]

    a, b = torch.triu_indices(THINGS, THINGS, 1)
    faces = [angle[:, k, None] + turn for k in (a, b) for turn in (0.0, math.pi / 2)]
    toward = torch.cat([*faces, torch.linspace(0, math.pi, 64).expand(N, len(a), -1)], -1)
    apart = (direction(toward).float() * (pos[:, a] - pos[:, b])[:, :, None]).sum(-1).abs()
    pairs = (reach(a, toward) + reach(b, toward) - apart).amin(-1)
    walls = reach(slice(None), torch.tensor([0.0, math.pi / 2])) + pos.abs() - half_extent
    size = 2 * things.bound
    return torch.cat([pairs / size[:, a].minimum(size[:, b]), walls.amax(-1) / size], 1).amax(1)


def check_each_step(env, things, steps):
    """Yields the state after each step, which may add no energy but what a nudge lifts.

    Of the envs' steps in which no point is over `FAST`, none leaves an overlap of 2%, and at most
    one in 200 reports that it fell short.
    """
    s, half_extent, falls = env.state, env.world.half_extent, env.world.planar_gravity[1] != 0
    floor, slow_steps, short_steps = -half_extent * falls, 0, 0
    start = energy(env, floor)
    for _ in range(steps):
        before, speed = energy(env, floor), fastest(s, things)
        short = env.step(torch.zeros(N, AGENTS, 2))[4]["unconverged"]
        slow = fastest(s, things).maximum(speed) < FAST
        assert ((energy(env, floor) - before) / start).max() < (3e-4 if falls else 1e-5)
        assert (overlap(s, things, half_extent) * slow).max() < 0.02
        slow_steps, short_steps = slow_steps + slow.sum(), short_steps + (short & slow).sum()
        yield s
    assert slow_steps > 0.4 * steps * N or things.vel.max() > FAST
    assert short_steps <= slow_steps / 200


@MATERIALS
def test_collisions_keep_momentum(friction, restitution):
    things = scattered(friction, restitution, speed=1.0)
    env = playground(things)
    start, total = momentum(env.state), (things.mass * things.vel.norm(dim=-1)).sum(1)
    for s in check_each_step(env, things, 20):
        assert ((momentum(s) - start).norm(dim=-1) / total).max() < 1e-5
    deflected = (both(s, "vel") - things.vel).norm(dim=-1) > 0.01
    assert deflected.float().mean() > 0.8


@pytest.mark.slow
@MATERIALS
def test_things_fall_into_a_heap(friction, restitution):
    things = scattered(friction, restitution, speed=0.5)
    env = playground(things, half_extent=0.6, gravity=G)
    *_, s = check_each_step(env, things, 32)
    assert both(s, "pos")[..., 1].mean() < -0.2


@pytest.mark.parametrize("friction", [0.0, 1.0])
def test_contact_forces_are_what_changed_the_momentum(friction):
    env = playground(scattered(friction, 0.0, speed=0.5), half_extent=0.6, gravity=G)
    s, mass = env.state, both(env.state, "mass")[..., None]
    for _ in range(14):
        before = both(s, "vel")
        env.step(torch.zeros(N, AGENTS, 2))
        force = mass * ((both(s, "vel") - before) / env.world.dt + torch.tensor([0.0, G]))
        error = (both(s, "contact_force") - force).norm(dim=-1).amax(1)
        assert (error / force.norm(dim=-1).amax(1).clamp_min(G)).max() < 1e-3


@MATERIALS
@pytest.mark.parametrize("speed", [3.0, 30.0])
def test_nothing_passes_through_a_thin_wall_or_leaves_the_arena(friction, restitution, speed):
    things = scattered(friction, restitution, speed)
    env = playground(things, half_extent=0.6, fence=True)
    for s in check_each_step(env, things, 10):
        assert (both(s, "pos")[..., 0] * things.pos[..., 0]).min() > 0
        assert both(s, "pos").abs().max() < 0.6


def test_a_solve_that_falls_short_says_so_in_its_env_and_its_step():
    """Twenty rough discs on one spot have more contacts than the solver has room for."""
    agents = [Holonomic(control="force", friction=0.5)] * 20
    env = sandbox(WorldConfig(agents=agents, half_extent=8.0), dtype=torch.float32, n_envs=2)
    file = torch.tensor([0.1, 0.0]) * torch.arange(20)[:, None]
    for spacing, expected in [((0.01, 1.0), [True, False]), ((1.0, 1.0), [False, False])]:
        env.state.pos = torch.tensor(spacing)[:, None, None] * file
        assert env.step(torch.ones(2, 20, 2))[4]["unconverged"].tolist() == expected
