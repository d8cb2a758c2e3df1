"""Lidar against closed forms and against marching along each ray."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sandbox import close, direction, put, tensor

import swarp
from swarp import Body, Box, Capsule, Circle, Hit, Lidar, Quadrotor, WorldConfig

pytestmark = pytest.mark.xdist_group("lidar")

AWAY = Circle(radius=0.01, pos=(9, 9))


class SideKernel(swarp.Scenario):
    """Agent 0 has a heading and agent 1 flies. The fan sees layer 2 alone, and no walls."""

    n_agents: int = 2
    ring: Lidar = Lidar(n_rays=8, range=2.0)
    fan: Lidar = Lidar(n_rays=3, range=2.0, fov=math.pi, sees=2, walls=False)
    obstacle: swarp._world.shapes.Shape = AWAY
    part: swarp._world.shapes.Shape = AWAY

    def world(self):
        return WorldConfig(
            agents=[swarp.DifferentialDrive(), Quadrotor(radius=0.1)],
            obstacles=[AWAY, self.obstacle],
            bodies=[Body(shapes=[AWAY, AWAY], pos=(9, -9)), Body(shapes=[self.part], pos=(-9, 9))],
            half_extent=10.0,
            gravity=0.0,
        )

    def observe(self, e: int, i: int):
        return [
            self.ring.scan(e, i),
            self.ring.hits(e, i),
            self.ring.indices(e, i),
            self.fan.scan(e, i),
        ]


def probe(n_envs=1, **options):
    how = {"dtype": torch.float64, "device": "cpu", "schedule": "phased"}  # the quicker compile
    env = swarp.make(SideKernel, n_envs=n_envs, **how | options)
    env.reset()
    put(env, pos=[[0, 0, 0.05], [-9, -9, 0.05]])
    return env


def look(env, agent=0):
    """The ring's ranges, hits and indices, and the fan's ranges."""
    return env.observe()[:, agent].split(8, -1)


def test_rays_turn_with_the_agent():
    env = probe(2, obstacle=Circle(radius=0.1, pos=(0, 1)))
    put(env, heading=[[0.0], [math.pi / 2]])
    close(look(env)[0], [[2, 2, 0.9, 2, 2, 2, 2, 2], [0.9, 2, 2, 2, 2, 2, 2, 2]])


def test_a_lone_agent_sees_nothing():
    ranges, hits, indices, _ = look(probe())
    close(ranges, 2.0)
    close(hits, Hit.NOTHING)
    close(indices, -1)


def test_each_ray_says_what_it_hit():
    env = probe(obstacle=Box(size=(0.2, 0.2), pos=(9, 0.5)), part=Capsule(length=0.2, radius=0.1))
    put(env, pos=[[9, 0, 0.05], [8, 0, 0.05]], body_pos=[[9, -9], [9, -0.7]])
    ranges, hits, indices, _ = look(env)
    close(ranges, [1, 2**0.5, 0.4, 2, 0.9, 2, 0.6, 2**0.5])
    none, agent, obstacle, body, wall = Hit
    close(hits, [wall, wall, obstacle, none, agent, none, body, wall])
    close(indices, [-1, -1, 1, -1, 1, -1, 1, -1])


def test_the_nearest_thing_hides_the_rest():
    env = probe(2, obstacle=Circle(radius=0.1, pos=(1, 0)))
    env.state.pos[:, 1] = tensor([[0.5, 0, 0.05], [1.5, 0, 0.05]])
    ranges, hits, *_ = look(env)
    close(ranges[:, 0], [0.4, 0.9])
    close(hits[:, 0], [Hit.AGENT, Hit.OBSTACLE])


def test_a_moving_body_is_seen_where_it_is_now():
    env = probe(part=Box(size=(0.2, 0.2)))
    put(env, body_pos=[[9, -9], [1, 0]], body_vel=[[0, 0], [1, 0]], body_spin=[0, 2])
    obs, *_ = env.step(torch.zeros(1, 2, 4))
    close(obs[0, 0, 0], 1.05 - 0.1 / math.cos(0.1))


def test_a_fan_spans_its_edges_and_obeys_its_filter():
    env = probe(2, obstacle=Circle(radius=0.1, pos=(9, -1), layer=3))
    put(env, pos=[[9, 0, 0.05], [9, 0.5, 0.05]], layer=[[1, 1], [1, 2]])
    close(look(env)[3], [[0.9, 2, 2], [0.9, 2, 0.4]])


def test_a_drones_rays_are_level_and_follow_its_yaw():
    env = probe(3)
    put(env, pos=[[0, 1, 0.05], [0, 0, 0.05]], attitude=[[0, 0, 0.5**0.5, 0.5**0.5]] * 2)
    env.state.pos[:, 1, 2] += tensor([0.0, 0.03, 0.06])
    close(look(env, 1)[0][:, 0], [0.95, 0.96, 2.0], 1e-8)


@pytest.mark.parametrize(
    "shape", [Circle(radius=0.3), Box(size=(1, 1)), Capsule(length=1, radius=1)]
)
def test_from_inside_a_shape_every_ray_reads_zero(shape):
    close(look(probe(obstacle=shape))[0], 0.0)


def test_a_wall_without_thickness_is_seen():
    env = probe(obstacle=Capsule(length=3, radius=0, pos=(0, 0.5)))
    close(look(env)[0][0, :5], [2, 0.5**0.5, 0.5, 0.5**0.5, 2])


sizes = st.floats(0.05, 0.6)
poses = {"pos": st.tuples(st.floats(0.7, 1.2), st.floats(-1, 1)), "angle": st.floats(-4, 4)}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.builds(Circle, radius=sizes, **poses)
    | st.builds(Box, size=st.tuples(sizes, sizes), **poses)
    | st.builds(Capsule, length=sizes, radius=st.floats(0.02, 0.3), **poses)
)
def test_ranges_match_marching(shape):
    env, headings = probe(16, obstacle=shape), torch.arange(16).double() * math.pi / 64 + 0.01
    env.state.heading[:, 0] = headings
    distances = torch.arange(2001).double() / 1000
    rays = direction(headings[:, None] + torch.arange(8) * math.pi / 4)
    offset = torch.view_as_complex(rays[..., None, :] * distances[:, None] - tensor(shape.pos))
    local = torch.view_as_real(offset * complex(math.cos(shape.angle), -math.sin(shape.angle)))
    gap = (local.abs() - tensor(shape.core)).relu().norm(dim=-1) - shape.rounding
    ranges = look(env)[0]
    assert (ranges < 2).any()
    assert (ranges <= torch.where(gap <= 0, distances, 2.0).amin(-1) + 1e-9).all()
    at_hit = gap.gather(-1, (ranges * 1000).round().long()[..., None])[..., 0]
    close(at_hit[ranges < 2], 0.0, 6e-4)
