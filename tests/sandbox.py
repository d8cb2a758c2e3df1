"""A scenario around any world, with its oracle, for testing physics and sensors by themselves."""

import torch

import swarp
from swarp import Body, Box, Capsule, Circle, Holonomic, Lidar, Scenario, WorldConfig, real
from swarp.device import norm, unrolled
from swarp.reference import Oracle
from swarp.reference.geometry import length
from swarp.reference.lidar import scan
from swarp.reference.sensors import neighbours

TEE = (Box(size=(0.4, 0.1), pos=(0, 0.05)), Box(size=(0.1, 0.3), pos=(0, -0.15)))


class Sandbox(Scenario):
    """Observes itself, its lidar and its neighbours' indices. Scripted bodies chase agent 0."""

    config: WorldConfig
    lidar: Lidar | None = None

    def world(self):
        return self.config

    def steer(self, e: int, b: int):
        return [(swarp.device.planar(self.pos[e, 0]) - self.body_pos[e, b]) * 0.5, 1.0]

    def reward(self, e: int, i: int):
        return -norm(self.pos[e, i])

    def observe(self, e: int, i: int):
        return [
            self.pos[e, i],
            self.vel[e, i],
            self.lidar.scan(e, i) if self.lidar else [],
            [real(self.neighbour[e, i, k]) for k in unrolled(self.world.n_neighbours)],
        ]


class SandboxOracle(Oracle):
    def start(self, s):
        for i in range(self.task.n_agents):
            self.place(s, i)

    def steer(self, s):
        return torch.nn.functional.pad((s.pos[:, :1, :2] - s.body_pos) / 2, (0, 1), value=1.0)

    def judge(self, s, before):
        return -length(s.pos), torch.zeros_like(s.steps, dtype=torch.bool), {}

    def observe(self, s):
        rays = [scan(s, self.world, self.task.lidar)[0]] if self.task.lidar else []
        return torch.cat([s.pos, s.vel, *rays, neighbours(s, self.world).to(s.pos)], -1)


swarp.register_scenario("sandbox", Sandbox, oracle=SandboxOracle)


def sandbox(config, **options):
    """A reset env of `config`; by default float64, on the CPU, and with no time limit."""
    defaults = {"dtype": torch.float64, "device": "cpu", "max_steps": 10**6}
    env = swarp.make(Sandbox, config=config, n_agents=config.n_agents, **defaults | options)
    env.reset()
    return env


def table(agents=(), bodies=(), obstacles=(), control="force", n_envs=1, **world):
    """An env of up to 6 agents, 3 bodies of two shapes and 2 obstacles, in a wide arena.

    Ghosts, which touch nothing, fill the places left, so each `control` compiles once. `agents`
    are options of `Holonomic`, and start at the origin. A step is one substep.
    """
    ghost = Circle(radius=0.01, layer=0)
    team = [*agents, *[{"layer": 0}] * 6][:6]
    bodies = [*bodies, *[Body(shapes=[ghost])] * 3][:3]
    speck = Capsule(length=1e-3, radius=0, layer=0)
    config = WorldConfig(
        agents=[Holonomic(control=control, **options) for options in team],
        bodies=[body.replace(shapes=[*body.shapes, speck][:2]) for body in bodies],
        obstacles=[*obstacles, ghost, ghost][:2],
        **{"half_extent": 20.0, "dt": 0.0125, "substeps": 1} | world,
    )
    env = sandbox(config, n_envs=n_envs)
    env.state.pos = 0.0
    return env


def tensor(values):
    return torch.as_tensor(values, dtype=torch.float64)


def put(env, **fields):
    """Set the first entities of each field, in every env or in each."""
    for name, values in fields.items():
        field, values = env.state[name], tensor(values)
        field[:, : values.shape[1 - field.ndim]] = values


def run(env, steps, actions=None):
    """Hold the first agents' `actions`, and zero for the rest. Returns the state."""
    full = torch.zeros(env.n_envs, env.n_agents, env.act_dim, dtype=env.dtype)
    if actions is not None:
        actions = tensor(actions)
        full[:, : actions.shape[-2]] = actions
    for _ in range(steps):
        env.step(full)
    return env.state


def close(actual, expected, tolerance=1e-9):
    expected = torch.as_tensor(expected, dtype=actual.dtype).expand_as(actual)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def direction(angle):
    angle = tensor(angle)
    return torch.stack([angle.cos(), angle.sin()], -1)


def random_actions(env, steps, seed=0, hold=5):
    """`[steps, E, A, act_dim]` within the bounds, each held for a few steps."""
    low, high = env.action_bounds
    shape, generator = (-(-steps // hold), env.n_envs, *low.shape), torch.Generator()
    unit = torch.rand(shape, generator=generator.manual_seed(seed), dtype=env.dtype)
    return (low + (high - low) * unit).repeat_interleave(hold, 0)[:steps]


def crowd(n_agents=40, search="grid", n_envs=8, half_extent=0.6, **options):
    """Servo-driven discs among obstacles, with lidar and neighbours."""
    config = WorldConfig(
        agents=[Holonomic(control="servo", friction=0.2)] * n_agents,
        obstacles=[Box(size=(0.2, 0.1), angle=0.4), Circle(radius=0.05, pos=(0.3, -0.2))],
        half_extent=half_extent,
        substeps=2,
        n_neighbours=3,
        neighbour_range=0.5,
        search=search,
    )
    return sandbox(config, n_envs=n_envs, lidar=Lidar(n_rays=3), **options)
