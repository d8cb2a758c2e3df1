"""Small scenarios whose outputs are known, for testing the adapters."""

import pytest

import swarp
from swarp import (
    AgentInfo,
    EnvInfo,
    Holonomic,
    Quadrotor,
    Scenario,
    WorldConfig,
    real,
    registry,
    vec2,
)
from swarp.device import planar
from swarp.scenarios import SCENARIOS

SIZES = [(1, 1), (1, 3), (2, 2), (2, 7), (3, 1), (3, 3), (17, 2)]
"""Pairs of a number of agents and a number of envs."""

MODES = ["continuous", "discrete", "multi_discrete"]

group = pytest.mark.xdist_group("interop")


class Paid(Scenario):
    """Never ends. Pays 1 a step, plus `slope` times the agent's x, which it observes first."""

    n_agents: int = 2
    slope: float = 0.0
    mixed: bool = False

    x: AgentInfo[real]
    leader: EnvInfo[vec2]

    def world(self):
        last = Quadrotor() if self.mixed else Holonomic()
        return WorldConfig(agents=[Holonomic()] * (self.n_agents - 1) + [last])

    def update(self, e: int, i: int):
        self.x[e, i] = self.pos[e, i][0]

    def update_env(self, e: int):
        self.leader[e] = planar(self.pos[e, 0])

    def reward(self, e: int, i: int):
        return 1.0 + self.slope * self.pos[e, i][0]

    def observe(self, e: int, i: int):
        return [self.pos[e, i], self.vel[e, i]]


swarp.register_scenario("paid", Paid)

BUILT_IN = [name for name in SCENARIOS if name in registry.BUILT_IN]
"""The registered scenarios, without those that tests add."""


def paid(**options):
    return swarp.make(Paid, **{"device": "cpu"} | options)
