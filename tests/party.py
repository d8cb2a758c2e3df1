"""A small scenario with groups, messages, a scripted agent and an alive mask."""

import pytest
import torch

import swarp
from swarp import Channel, Group, Holonomic, Lidar, Scenario, WorldConfig, real, vec2
from swarp.device import heard, unrolled

group = pytest.mark.xdist_group("party")

SCRIPTED, LEAVER = 2, 4
AWAY = (2, 3)
"""The steps after which the last guest is absent."""


class Party(Scenario):
    """Three hosts talk, and the last is scripted. Two guests listen to the first two hosts.

    Hosts observe their position and their nearest neighbour, and are paid 1. Guests observe their
    position, both messages and a ray along x, and are paid 2.
    """

    n_agents: int = 5
    discrete: bool = False
    earshot: float = 10.0
    dropout: float = 0.0
    lidar: Lidar = Lidar(n_rays=1, range=3.0, walls=False)

    def world(self):
        return WorldConfig(
            agents=[Holonomic()] * 5,
            groups=[
                Group(name="hosts", size=3, scripted=1),
                Group(name="guests", size=2, speaks=False),
            ],
            channel=Channel(
                size=2, discrete=self.discrete, range=self.earshot, dropout=self.dropout
            ),
            alive_mask=True,
            n_neighbours=1,
        )

    def reset(self, e: int, i: int):
        self.pos[e, i] = vec2(0.0, 0.4 * real(i) - 0.8)

    def script_hosts(self, e: int, i: int):
        return [0.2, 0.0, 0.0, 0.5]

    def update(self, e: int, i: int):
        self.alive[e, i] = i != LEAVER or not (AWAY[0] <= self.steps[e] <= AWAY[1])

    def reward_hosts(self, e: int, i: int):
        return 1.0

    def reward_guests(self, e: int, i: int):
        return 2.0

    def observe_hosts(self, e: int, i: int):
        return [self.pos[e, i], real(self.neighbour[e, i, 0])]

    def observe_guests(self, e: int, i: int):
        said = [heard(self, e, i, j) for j in unrolled(2)]
        return [self.pos[e, i], said, self.lidar.scan(e, i)]


swarp.register_scenario("party", Party)


def party(**options):
    """A reset env, by default of three envs on the CPU."""
    env = swarp.make(Party, **{"n_envs": 3, "device": "cpu"} | options)
    env.reset()
    return env


def quiet(env):
    """Actions of zero."""
    return torch.zeros(env.n_envs, env.n_agents, env.act_dim, dtype=env.dtype)
