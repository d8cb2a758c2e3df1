"""Scripted bodies, mixed teams, and parameters that differ between envs."""

import pytest
import torch
from sandbox import TEE, Sandbox, close, random_actions, run, sandbox, tensor

import swarp
from swarp import Body, Box, Capsule, Circle, Holonomic, Lidar, Quadrotor, WorldConfig, vec2
from swarp.device import uniform

rich_group = pytest.mark.xdist_group("rich")

RICH = WorldConfig(
    agents=[Holonomic(control="servo", friction=0.4), swarp.DifferentialDrive(), Quadrotor()] * 4,
    obstacles=[Box(size=(0.2, 0.1), pos=(0.4, 0.1), angle=1.0), Circle(radius=0.05, pos=(-0.4, 0))],
    bodies=[
        Body(shapes=[Circle(radius=0.08)], pos=(0.4, 0.4), scripted=True),
        Body(shapes=TEE, friction=0.5, table_friction=0.05, angle=0.3),
        Body(shapes=[Capsule(length=0.2, radius=0.04)], pos=(-0.3, 0.4), mass=0.3, angle=0.1),
        Body(shapes=[Box(size=(0.15, 0.15))], pos=(-0.35, -0.35), drag=0.5, angle=0.2),
    ],
    half_extent=0.7,
    height=0.3,
    substeps=2,
    n_neighbours=2,
    search="grid",
)


def rich(n_envs=16, **options):
    sensing = {"lidar": Lidar(n_rays=5, range=0.8), "action_noise": 0.05, "observation_noise": 0.01}
    return sandbox(RICH, n_envs=n_envs, **sensing | options)


@rich_group
def test_a_scripted_body_follows_its_hook_and_still_collides():
    """It heads for agent 0 at half the distance a second, and spins at 1 rad/s."""
    env = rich(2, action_noise=0.0)
    env.state.layer, env.state.obstacle_layer, env.state.part_layer[:, 1:] = 0, 0, 0
    env.state.obstacle_layer[1, 1], env.state.obstacle_pos[1, 1] = 1, tensor([0.1, 0.4])
    env.state.pos[:, 0, :2] = tensor([-0.4, 0.4])
    s = run(env, 40)
    close(s.body_pos[0, 0], [-0.4 + 0.8 * (1 - 0.5 * 0.05) ** 40, 0.4])
    close(s.body_angle[0, 0], 2.0)
    close(s.body_pos[1, 0], [0.1 + 0.05 + 0.08, 0.4], 1e-4)
    close(s.body_pos[:, 1], 0.0)


@rich_group
@pytest.mark.slow
def test_a_light_body_crushed_by_heavy_agents_stays_finite_in_float32():
    env = rich(16, dtype=torch.float32)
    env.state.mass[:, 0::3] = env.state.mass[:, 1::3] = 1000.0
    env.state.body_pos[:, 1] = tensor([0.45, 0.0])
    env.state.pos[..., :2] = env.state.pos[..., :2] / 3 + tensor([0.4, 0.0])
    for actions in random_actions(env, 30):
        env.step(actions)
    assert env.state.body_pos.abs().max() < 0.7


class Randomised(Sandbox):
    def reset(self, e: int, i: int):
        self.mass[e, i] = uniform(self, e, i, 1, 1.0, 3.0)
        self.radius[e, i] = uniform(self, e, i, 2, 0.02, 0.1)
        self.obstacle_pos[e, 0] = vec2(uniform(self, e, i, 3, 0.3, 0.6), 0.0)
        self.pos[e, i] = vec2(0.0)


@pytest.mark.xdist_group("randomised")
@pytest.mark.parametrize("use_graph", [False, True])
def test_parameters_are_drawn_or_set_with_no_compile_or_capture(use_graph, monkeypatch):
    config = WorldConfig(agents=[Holonomic(control="force")], obstacles=[Circle(radius=0.1)])
    options = {"n_envs": 8, "dtype": torch.float64, "device": "cpu", "use_graph": use_graph}
    env = swarp.make(Randomised, config=config, n_agents=1, **options)
    env.reset()
    s = run(env, 1)
    for target in ("swarp._compiler.module.Module.__init__", "swarp._engine.queue.Queue.capture"):
        monkeypatch.setattr(target, lambda *_, **__: pytest.fail("compiled or captured again"))

    earlier = s.mass.clone()
    env.reset()
    assert torch.cat([earlier, s.mass]).unique().numel() == 16
    close(run(env, 1, [[2.0, 0.0]]).vel[..., 0], 2.0 * 0.05 / s.mass)
    close(run(env, 60, [[2.0, 0.0]]).pos[..., 0], s.obstacle_pos[..., 0] - 0.1 - s.radius)

    s.mass = torch.arange(1.0, 9.0)[:, None]
    s.max_force[:4] = 1.0
    close(run(env, 1, [[-2.0, 0.0]]).vel[..., 0], -s.max_force.clamp_max(2.0) * 0.05 / s.mass)
    s.obstacle_pos, s.radius = tensor([0.8, 0.0]), 0.25
    close(run(env, 150, [[2.0, 0.0]]).pos[..., 0], 0.45)
