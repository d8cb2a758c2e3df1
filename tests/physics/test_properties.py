"""What must hold in any scene, checked on random ones whose masses differ up to 100 times."""

import math

import pytest
import torch
from playground import THINGS, both, play, playground, scenes, uniform
from sandbox import direction

pytestmark = [pytest.mark.xdist_group("playground"), pytest.mark.optimised]

N, G = 64, 9.81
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


def energy(s, gravity=0.0, floor=0.0):
    turning = (both(s, "gyration") * both(s, "spin")).square()
    kinetic = (both(s, "vel").square().sum(-1) + turning) / 2
    return (both(s, "mass") * (kinetic + gravity * (both(s, "pos")[..., 1] - floor))).sum(1)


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


@MATERIALS
def test_collisions_keep_momentum_and_add_no_energy(friction, restitution):
    things = scattered(friction, restitution, speed=1.0)
    env = playground(things)
    start, before = momentum(env.state), energy(env.state)
    total = (things.mass * things.vel.norm(dim=-1)).sum(1, keepdim=True)
    for s in play(env, 30):
        assert ((momentum(s) - start).abs() / total).max() < 1e-4
        assert (energy(s) / before).max() < 1 + 1e-4
        assert overlap(s, things, 50.0).max() < 0.02
        before = energy(s)
    deflected = (both(s, "vel") - things.vel).norm(dim=-1) > 0.01
    assert deflected.float().mean() > 0.8


@MATERIALS
def test_a_heap_falls_without_gaining_energy_or_sinking_into_itself(friction, restitution):
    things = scattered(friction, restitution, speed=0.5)
    env = playground(things, half_extent=0.6, gravity=G)
    before = start = energy(env.state, G, -0.6)
    for s in play(env, 40):
        now = energy(s, G, -0.6)
        assert ((now - before) / start).max() < 1e-3
        assert overlap(s, things, 0.6).max() < 0.02
        before = now


@MATERIALS
@pytest.mark.parametrize("speed", [3.0, 30.0])
def test_nothing_passes_through_a_thin_wall_or_leaves_the_arena(friction, restitution, speed):
    things = scattered(friction, restitution, speed)
    env = playground(things, half_extent=0.6, fence=True)
    for s in play(env, 10):
        assert (both(s, "pos")[..., 0] * things.pos[..., 0]).min() > 0
        assert both(s, "pos").abs().max() < 0.6
        assert overlap(s, things, 0.6).max() < 0.02
