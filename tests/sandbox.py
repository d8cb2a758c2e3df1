"""A scenario around any world, with its oracle, for testing physics and sensors by themselves."""

import torch

import swarp
from swarp import Lidar, Scenario, WorldConfig
from swarp.device import norm
from swarp.reference import Oracle
from swarp.reference.geometry import length
from swarp.reference.lidar import scan


class Sandbox(Scenario):
    """Observes itself and its lidar. Scripted bodies chase agent 0."""

    config: WorldConfig
    lidar: Lidar | None = None

    def world(self):
        return self.config

    def steer(self, e: int, b: int):
        return [(swarp.device.planar(self.pos[e, 0]) - self.body_pos[e, b]) * 0.5, 1.0]

    def reward(self, e: int, i: int):
        return -norm(self.pos[e, i])

    def observe(self, e: int, i: int):
        return [self.pos[e, i], self.vel[e, i], self.lidar.scan(e, i) if self.lidar else []]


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
        return torch.cat([s.pos, s.vel, *rays], -1)


swarp.register_scenario("sandbox", Sandbox, oracle=SandboxOracle)


def sandbox(config, **options):
    """A reset env of `config`; by default float64, on the CPU, and with no time limit."""
    defaults = {"dtype": torch.float64, "device": "cpu", "max_steps": 10**6}
    env = swarp.make(Sandbox, config=config, n_agents=config.n_agents, **defaults | options)
    env.reset()
    return env
