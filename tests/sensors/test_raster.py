"""Rasters against the oracle's geometry at each pixel's centre."""

import math
from types import SimpleNamespace

import pytest
import torch
from cuda_build import compile_build
from twins import assert_same, started

from swarp import Raster
from swarp._sensors.raster import COLOURS
from swarp.reference import geometry, wall_grid
from swarp.reference.dynamics import facing

pytestmark = pytest.mark.xdist_group("raster")


def expected(env, raster):
    """[E, V, 6, S, S] by testing every pixel against everything."""
    s, world, size = env.state, env.world, raster.size
    pixel = 2 * (raster.extent or (0.5 if raster.egocentric else max(world.arena))) / size
    line = (torch.arange(size, dtype=env.dtype) - (size - 1) / 2) * pixel
    points = torch.cartesian_prod(-line, line).flip(-1).expand(env.n_envs, 1, -1, -1)
    if raster.egocentric:
        points = s.pos[:, :, None, :2] + geometry.rotate(points, facing(s, world)[:, :, None])
    views, points = points.shape[1], points.flatten(1, 2)

    def inside(shapes):
        distance = geometry.from_shape(points[:, :, None], *shapes.unsqueeze(1))[1]
        grown = (0.71 * pixel - shapes.core.amin(-1) - shapes.rounding).relu()
        return (distance <= grown[:, None]).unflatten(1, (views, -1))

    def discs(centres, radius):
        centres = centres.reshape(env.n_envs, -1, centres.shape[-1])[..., :2]
        axis = centres.new_tensor([1, 0]).expand_as(centres)
        return inside(geometry.Shapes(centres, axis, 0 * centres, 0 * centres[..., 0] + radius))

    wall = (points.abs() > points.new_tensor(world.arena)).any(-1)
    if world.wall_grid:
        wall |= wall_grid.blocked_at(s, world, wall_grid.cells_of(world, points), False)
    own = torch.eye(env.n_agents, dtype=torch.bool)[:views, None] & raster.egocentric
    agents, goals = (
        inside(geometry.agents(s, world)),
        discs(s.goal, getattr(env.scenario, "goal_radius", 0.05)),
    )
    if env.scenario.goal_body is not None:
        x, y = s.goal_axis.T
        posed = {"body_pos": s.goal[:, None], "body_angle": y.atan2(x)[:, None]}
        goals = inside(geometry.parts(SimpleNamespace(**dict(s) | posed), world))
    mine = own if s.goal.ndim == 3 else own[..., :1] & False
    walls = torch.cat([wall.view(env.n_envs, views, -1, 1), inside(geometry.obstacles(s))], -1)
    bodies = inside(geometry.parts(s, world))
    layers = walls, bodies, goals & ~mine, agents & ~own, goals & mine, agents & own
    return torch.stack([layer.any(-1) for layer in layers], 2).unflatten(-1, (size, size))


def make(scenario, **options):
    return started(scenario, backend="torch", dtype=torch.float64, **options)  # no step to compile


@pytest.mark.parametrize(
    ("scenario", "options", "raster"),
    [
        ("navigation", {"n_obstacles": 3, "dynamics": "bicycle"}, Raster(size=21, extent=1.3)),
        ("pusht", {"schedule": "phased"}, Raster(size=16)),
        ("maze", {"map": "hardest", "n_agents": 3}, Raster(size=25, view="global")),
    ],
)
def test_channels_hold_what_covers_each_pixel(scenario, options, raster):
    env = make(scenario, **options)
    image, wanted = env.raster(raster), expected(env, raster)
    wanted = wanted if raster.egocentric else wanted[:, 0, :4]
    assert image.shape[-3] == len(raster.channels)
    assert wanted.movedim(-3, 0).flatten(1).any(1).sum() >= 3
    assert_same(image, wanted.to(image))
    env.reset()
    assert not torch.equal(env.raster(raster), image)
    assert_same(image, wanted.to(image))


def test_colours_cover_each_other_in_order_on_a_map_of_each_envs_own():
    env, raster = make("maze"), Raster(size=24, mode="rgb", extent=0.9)
    env.state.goal[:, 0] = env.state.pos[:, 0]
    layers, wanted = expected(env, raster), torch.ones(5, 4, 3, 24, 24, dtype=env.dtype)
    for layer in (0, 2, 4, 1, 3, 5):
        wanted = wanted.new_tensor(COLOURS[layer])[:, None, None].where(
            layers[:, :, layer, None], wanted
        )
    assert_same(env.raster(raster), wanted)


def test_what_is_ahead_is_to_the_right_and_nothing_is_too_small_to_show():
    env = make("navigation", n_obstacles=3, dynamics="bicycle", n_envs=1, agent_radius=0.001)
    env.state.pos = torch.tensor([[0, 0], [0, 0.4], [-0.8, 0], [math.nan, 1e30]])
    env.state.heading = math.pi / 2
    agents = env.raster(size=21, extent=1.05)[0, 0, Raster().channels.index("agents")]
    assert agents.nonzero().tolist() == [[2, 10], [10, 14]]


def test_the_kernels_compile_for_a_gpu(tmp_path):
    env = make("pusht", schedule="phased")
    env.raster(size=16)
    [camera] = env._cameras.values()
    assert compile_build(camera._kernel._runner.build, tmp_path).spills == 0


def test_bad_rasters_are_refused():
    env = make("navigation", n_envs=1000)
    with pytest.raises(TypeError, match="Did you mean 'size'"):
        env.raster(sise=3)
    with pytest.raises(ValueError, match="'gaol' is not a state field of points"):
        env.raster(goals=["gaol"])
    with pytest.raises(ValueError, match="32-bit"):
        env.raster(size=4096)
