"""Boxes and capsules as lidar, gaps and rasters see them, in a wall grid that also has a body.

The judges know only the sizes below and whether a point is inside each thing.
"""

import math

import numpy as np
import pytest
import torch
from sandbox import close, put, tensor

import swarp
from swarp import Body, Box, Capsule, DifferentialDrive, Hit, Lidar, Raster, WallGrid, WorldConfig
from swarp import device as d
from swarp.reference import lidar, sensors

pytestmark = pytest.mark.xdist_group("shaped_agents")

SHAPES = [Box(size=(0.6, 0.3)), Box(size=(0.2, 0.4)), Capsule(length=0.4, radius=0.1), None]
RADII = [math.hypot(0.3, 0.15), math.hypot(0.1, 0.2), 0.3, 0.15]
RAYS, RANGE = 8, 1.5


class Depot(swarp.Scenario):
    """The arena spans ±1.5, with a wall in its top right ninth. Agent 3 is a disc."""

    n_agents: int = 4
    lidar: Lidar = Lidar(n_rays=RAYS, range=RANGE)

    def world(self):
        return WorldConfig(
            agents=[DifferentialDrive(shape=shape) for shape in SHAPES],
            bodies=[Body(shapes=[Box(size=(0.4, 0.2))], pos=(-0.9, 0.9), angle=0.5)],
            wall_grid=WallGrid(blocked=np.eye(3, k=2, dtype=bool), cell=1.0),
            n_neighbours=3,
            alive_mask=True,
        )

    def observe(self, e: int, i: int):
        gaps = [d.neighbour_gap(self, e, i, k) for k in range(3)]
        return [self.lidar.scan(e, i), self.lidar.hits(e, i), gaps, d.crowding(self, e, i, 0.2)]


def depot(n_envs=24):
    """Agents of random sizes at random poses, where some overlap."""
    env = swarp.make(Depot, n_envs=n_envs, dtype=torch.float64, device="cpu", schedule="phased")
    env.reset()
    unit = torch.rand(n_envs, 4, 4, generator=torch.Generator().manual_seed(0), dtype=env.dtype)
    env.state.pos, env.state.heading = 1.5 * unit[..., :2] - 0.9, 7 * unit[..., 2]
    env.state.radius = tensor(RADII) * (0.7 + 0.5 * unit[..., 3])
    return env


def look(env):
    """The ranges, the hits, the gaps and the crowding."""
    return env.observe().split([RAYS, RAYS, 3, 1], -1)


def poses(env):
    """Each agent's position, and its turn times its scale, as complex numbers [E, A]."""
    scale = env.state.radius / tensor(RADII)
    return torch.view_as_complex(env.state.pos.clone()), torch.polar(scale, env.state.heading)


def in_box(z, width, height):
    return (z.real.abs() <= width / 2) & (z.imag.abs() <= height / 2)


def in_own_frame(j, z):
    if j < 2:
        return in_box(z, *SHAPES[j].size)
    return (z - z.real.clamp(-0.2, 0.2)).abs() <= 0.1 if j == 2 else z.abs() <= 0.15


def covering(env, z):
    """Whether complex points [E, ...] are in each agent [E, ..., A], in the body, and in a wall."""
    at, turn = (part.view(len(z), *[1] * (z.ndim - 1), 4) for part in poses(env))
    local = (z[..., None] - at) / turn
    agents = torch.stack([in_own_frame(j, local[..., j]) for j in range(4)], -1)
    body = in_box((z - complex(-0.9, 0.9)) * complex(math.cos(0.5), -math.sin(0.5)), 0.4, 0.2)
    return agents, body, ~in_box(z, 3, 3) | in_box(z - complex(1, 1), 1, 1)


def test_rays_end_where_marching_first_meets_something():
    env = depot()
    (at, turn), distances = poses(env), torch.linspace(0, RANGE, 1501, dtype=env.dtype)
    rays = turn.sgn()[..., None] * torch.exp(2j * math.pi / RAYS * torch.arange(RAYS).double())
    agents, body, wall = covering(env, at[..., None, None] + rays[..., None] * distances)
    others = (agents & ~torch.eye(4, dtype=torch.bool)[:, None, None]).any(-1)
    firsts = [distances.where(inside, RANGE).amin(-1) for inside in (others, body, wall)]
    marched, kind = torch.stack(firsts).min(0)
    ranges, hits, *_ = look(env)
    close(ranges, marched - 5e-4, 5.01e-4)
    ended = (marched > 0) & (marched < RANGE)
    close(hits[ended], tensor([Hit.AGENT, Hit.BODY, Hit.WALL])[kind[ended]])
    assert kind[ended].bincount().min() >= 10
    close(lidar.scan(env.state, env.world, env.scenario.lidar)[0], ranges)


@pytest.mark.parametrize(
    ("other", "pos", "heading", "gap"),
    [
        (1, (0.5, 0.1), 0.0, 0.1),  # face to face
        (1, (0.43, 0.39), 0.0, 0.05),  # corner to corner
        (1, (0.37, 0.0), 0.0, -0.03),
        (1, (0.0, 0.0), 0.0, -0.35),  # a cross, with no corner of one inside the other
        (2, (0.0, 0.3), 0.0, 0.05),
        (2, (0.0, 0.5), math.pi / 2, 0.05),
        (2, (0.0, 0.5), math.pi / 6, 0.15),
        (3, (0.6, 0.55), 1.0, 0.35),
        (3, (0.0, 0.1), 1.0, -0.2),
    ],
)
def test_gaps_have_their_closed_forms(other, pos, heading, gap):
    env = depot(1)
    put(env, pos=[[0.0, 0.0]] * 4, heading=[0.0] * 4, radius=RADII)
    env.state.alive = tensor([j in (0, other) for j in range(4)]).bool()
    env.state.pos[0, other], env.state.heading[0, other] = tensor(pos), heading
    _, _, gaps, crowding = (part[0, [0, other]] for part in look(env))
    close(gaps, [gap, math.inf, math.inf])
    close(crowding, max(1 - gap / 0.2, 0.0))
    close(sensors.nearest_gap(env.state, env.world)[0, [0, other]], gap)


def test_gaps_and_gradients_match_the_oracle_and_central_differences():
    env, names = depot(), ("pos", "heading", "radius", "body_pos", "body_angle")
    generator = torch.Generator().manual_seed(1)
    weights = torch.randn(4, RAYS + 3, generator=generator, dtype=env.dtype)

    def sensed():
        ranges, _, gaps, _ = look(env)
        return torch.cat([ranges, gaps], -1)

    start = {name: env.state[name].clone().requires_grad_() for name in names}
    for name in names:
        setattr(env.state, name, start[name])
    rays = lidar.scan(env.state, env.world, env.scenario.lidar)[0]
    theirs = torch.cat([rays, sensors.neighbour_gaps(env.state, env.world)], -1)
    wanted = torch.autograd.grad((theirs * weights).sum(), list(start.values()))
    ours = sensed()
    close(ours, theirs)
    assert (ours < 0).sum() >= 10
    found = torch.autograd.grad((ours * weights).sum(), list(start.values()))
    torch.testing.assert_close(found, wanted, rtol=0, atol=1e-7)

    with torch.no_grad():
        for name, gradient in zip(names, found, strict=True):
            along, losses = torch.randn(gradient.shape, generator=generator, dtype=env.dtype), []
            for shift in (1e-7, -1e-7, 0.0):
                setattr(env.state, name, start[name] + shift * along)
                losses.append((sensed() * weights).sum((1, 2)))
            close((gradient * along).flatten(1).sum(1), (losses[0] - losses[1]) / 2e-7, 1e-5)


def test_a_raster_holds_each_living_outline_in_the_viewers_frame():
    env, raster = depot(6), Raster(size=40, extent=1.2)
    env.state.alive[0, 1] = False
    (at, turn), line = poses(env), (torch.arange(40).double() - 19.5) * 0.06
    pixels = at[..., None, None] + turn.sgn()[..., None, None] * (line - 1j * line[:, None])
    agents, body, wall = covering(env, pixels)
    agents &= env.state.alive[:, None, None, None]
    own = torch.eye(4, dtype=torch.bool)[:, None, None]
    wanted = {"walls": wall, "bodies": body, "agents": (agents & ~own).any(-1)}
    image = env.raster(raster).bool()
    for name, inside in (wanted | {"self": (agents & own).any(-1)}).items():
        assert inside.any()
        assert torch.equal(image[:, :, raster.channels.index(name)], inside), name
