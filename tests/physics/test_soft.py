"""Soft contacts against closed forms and conservation laws, and worlds without walls."""

import math

import pytest
import torch
from twins import assert_same

import swarp
from swarp import (
    Anchor,
    Body,
    Box,
    Capsule,
    Choice,
    Circle,
    Frame,
    Holonomic,
    Particle,
    Revolute,
    Scenario,
    Soft,
    SoftBody,
    WorldConfig,
)
from swarp.testing.compare import gradient_errors, named


class Given(Scenario):
    given: WorldConfig

    def world(self):
        return self.given

    def reset(self, e: int, i: int):
        self.pos[e, i] = swarp.device.uniform_box(self, e, 0.5)

    def observe(self, e: int, i: int):
        bodies = [self.body_vel[e, b] for b in range(self.world.n_bodies)]
        return [self.pos[e, i], self.vel[e, i], bodies]


def started(world, n_envs=1, **settings):
    settings = {"dtype": torch.float64, "max_steps": 10**6} | settings
    env = swarp.make(Given, given=world, n_agents=world.n_agents, n_envs=n_envs, **settings)
    env.reset()
    return env


def coast(env, steps):
    return env.rollout(torch.zeros(steps, env.n_envs, env.n_agents, 2, dtype=env.dtype))


def test_two_discs_swap_velocities_after_half_a_springs_period():
    law = Soft(stiffness=200.0, margin=1e-6)
    env = started(WorldConfig(agents=[Particle()] * 2, soft=law, dt=0.001, substeps=20))
    env.state.pos = torch.tensor([[-0.05, 0.0], [0.05, 0.0]])
    env.state.vel = torch.tensor([[0.5, 0.0], [0.0, 0.0]])
    obs = coast(env, 300)[0][:, 0]
    overlap = 0.1 - (obs[:, 1, 0] - obs[:, 0, 0])
    rate = math.sqrt(2 * 200.0)
    assert (overlap > 0).sum() * 0.001 == pytest.approx(math.pi / rate, abs=0.001)
    assert overlap.max() == pytest.approx(0.5 / rate, rel=1e-3)
    assert obs[-1, :, 2].tolist() == pytest.approx([0.0, 0.5], abs=1e-4)


def jumble(n_agents=5, **more):
    """Discs, a box, a bar of two parts and a hinge, which all meet."""
    parts = [Capsule(length=0.4, radius=0.02), Circle(radius=0.06, pos=(0.2, 0.0))]
    return WorldConfig(
        agents=[Particle(radius=0.08, mass=1.0 + k % 3) for k in range(n_agents)],
        bodies=[Body(shapes=[Box(size=(0.3, 0.2))], mass=3.0), Body(shapes=parts, pos=(0.1, 0.12))],
        joints=[Revolute(a=Anchor(agent=0), b=Anchor(body=1, at=(-0.2, 0.0)))],
        soft=Soft(margin=0.02, joint_stiffness=20.0),
        walls=False,
        substeps=2,
        dt=0.02,
        **more,
    )


def momenta(env):
    s = env.state
    mass = torch.cat([s.mass, s.body_mass], 1)[..., None]
    pos, p = torch.cat([s.pos, s.body_pos], 1), mass * torch.cat([s.vel, s.body_vel], 1)
    own = (s.body_mass * s.body_gyration**2 * s.body_spin).sum(1)
    return p.sum(1), (pos[..., 0] * p[..., 1] - pos[..., 1] * p[..., 0]).sum(1) + own


def test_momentum_and_angular_momentum_are_kept():
    env = started(jumble(), n_envs=64)
    env.state.body_angle = torch.rand(64, 2, generator=torch.Generator().manual_seed(0)) * 6
    coast(env, 40)
    assert env.state.body_spin.abs().median() > 0.1
    assert env.state.pos.abs().max() > 1.0  # nothing stopped them at the arena's edge
    for total in momenta(env):
        assert total.abs().max() < 1e-9


def test_gradients_agree_with_finite_differences():
    env = started(jumble(), n_envs=64)
    generator = torch.Generator().manual_seed(0)
    env.state.body_angle = torch.rand(64, 2, generator=generator) * 6
    actions = torch.rand(4, 64, 5, 2, generator=generator, dtype=torch.float64) - 0.5
    errors = gradient_errors(env, actions, ["pos", "body_pos", "body_angle", "mass", "radius"])
    assert len(errors) > 32
    assert errors.max() < 1e-5


@pytest.mark.slow
def test_no_search_or_schedule_changes_a_bit():
    posts = [Circle(radius=0.03, pos=(k % 6 / 5 - 0.5, k // 6 / 5 - 0.5)) for k in range(36)]
    results = []
    for search, schedule in (("all_pairs", "auto"), ("grid", "auto"), ("grid", "block")):
        world = jumble(30, obstacles=posts, search=search)
        results.append(named(coast(started(world, 3, schedule=schedule), 10)))
    assert results[0]["obs"][-1, ..., 2:4].abs().mean() > 0.1
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])


@pytest.mark.slow
def test_gravity_changes_the_cpus_method_and_no_bit():
    world = jumble(planar_gravity=(0.0, -1.0))
    fused, block = (started(world, 9, schedule=schedule) for schedule in ("auto", "block"))
    assert_same(named(coast(fused, 10)), named(coast(block, 10)))


def test_a_solid_world_without_walls_lets_agents_leave_and_still_collide():
    env = started(WorldConfig(agents=[Holonomic()] * 2, walls=(False, True)))
    env.state.pos = torch.tensor([[0.0, 0.9], [3.0, 0.95]])
    env.rollout(torch.tensor([[0.8, 0.6], [0.0, 0.0]]).double().expand(200, 1, 2, 2))
    (x, y), ahead = env.state.pos[0].tolist()
    assert x > 2.8
    assert y <= 0.95 + 1e-9
    assert ahead[0] > 3.5
    assert math.dist((x, y), ahead) >= 0.1 - 1e-6


class Caged(Given):
    lidar: swarp.Lidar = swarp.Lidar(n_rays=4, range=2.0, walls=False)

    def observe(self, e: int, i: int):
        return self.lidar.scan(e, i)


def test_sensors_see_only_the_outline_of_a_frame():
    world = WorldConfig(agents=[Particle()] * 2, obstacles=[Frame(size=(1.0, 0.6))], soft=Soft())
    env = swarp.make(Caged, given=world, n_agents=2)
    env.reset()
    env.state.pos = torch.tensor([[0.1, 0.1], [-0.8, -0.1]])
    expected = torch.tensor([[0.4, 0.2, 0.6, 0.4], [0.3, 2.0, 2.0, 2.0]])
    torch.testing.assert_close(env.observe()[0], expected)
    row = env.raster(size=21, view="global")[0, 0, 10]
    assert row.nonzero().flatten().tolist() == [5, 15]


@pytest.mark.parametrize("mode", ["discrete", "multi_discrete"])
def test_a_world_has_discrete_actions_of_its_own(mode):
    digits = [Choice(values=[[0.5], [-1]], slot=1), Choice(values=[[0], [0.25], [-0.5]])]
    world = WorldConfig(agents=[Holonomic(max_speed=2.0)], discrete_actions=[digits])
    env = started(world, n_envs=6, action_mode=mode)
    wanted = torch.tensor([[[x, y]] for y in (0.5, -1) for x in (0, 0.25, -0.5)]).double()
    actions = env.action_space.encoder(*env.action_bounds)(wanted + 0.05)
    assert actions.flatten().tolist()[:6] in ([0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 0, 2])
    torch.testing.assert_close(env.step(actions)[0][..., 2:4], wanted)
    with pytest.raises(swarp.SimulationError, match="action"):
        env.step(actions + 6)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"obstacles": [Frame(size=(1, 1))]}, "a Frame needs soft contacts"),
        ({"bodies": [SoftBody(shapes=[Circle(radius=0.1)])]}, "a SoftBody needs soft contacts"),
        ({"soft": Soft(), "agents": [Holonomic()]}, "a model without inertia"),
        ({"soft": Soft(), "agents": [Particle(friction=0.5)]}, "friction between things"),
        ({"soft": Soft(), "agents": [Particle(shape=Box(size=(0.1, 0.1)))]}, "agents' shapes"),
        ({"discrete_actions": [[Choice.one_hot(3)]]}, "must set some of its 2 slots"),
        ({"discrete_actions": [[Choice.one_hot(2)]] * 2}, "one entry for each"),
    ],
)
def test_what_a_world_cannot_do_is_refused(contents, cause):
    with pytest.raises(ValueError, match=cause):
        WorldConfig(**{"agents": [Particle()]} | contents)
