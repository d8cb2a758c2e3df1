"""What the compiler cannot prove is checked when it runs, and fails at the author's line."""

import math

import pytest
import torch

import swarp
from swarp import AgentInfo, Circle, PerAgent, PerEnv, SimulationError, Table, real, sized
from swarp._engine.layout import KernelSettings, Layout
from swarp._engine.program import program_for, roots
from swarp.device import argmin, nearest, obstacle_gap
from swarp.scenarios import SCENARIOS

pytestmark = pytest.mark.xdist_group("checks")


class Risky(swarp.Scenario):
    """`case` picks a line, and `k` is what it uses."""

    n_agents: int = 3

    case: PerEnv[int]
    k: PerEnv[int]
    x: PerAgent[real]
    seen: PerEnv[real] = sized(3)
    shown: PerEnv[real]
    prices: Table[real]
    value: AgentInfo[real]

    def world(self):
        return super().world().replace(obstacles=[Circle(radius=0.1)] * 2)

    def table_values(self):
        return {"prices": [10.0, 20.0]}

    def look(self, e, i, k):
        case = self.case[e]
        if case == 1:
            return self.x[e, k]  # case 1
        if case == 2:
            return self.prices[k]  # case 2
        if case == 3:
            return 7 % k + -(2**31) // k * 0  # case 3
        if case == 4:
            return obstacle_gap(self, e, k, self.pos[e, i])  # case 4
        if case == 5:
            return self.pos[e, i][k] + (4.0, 5.0)[k]  # case 5
        if case == 6:
            assert k < 2, "k is small"  # case 6
        if case == 7:
            for j in range(k):
                last = j
            return last  # case 7
        if case == 8:
            return min(j for j in range(k))  # case 8
        return self.x[e, i - 1] + 10 * self.x[e, argmin(1.0 for j in range(k))]

    def update(self, e, i):
        self.value[e, i] = self.look(e, i, self.k[e])

    def update_env(self, e):
        if self.case[e] == 9:
            self.seen[e, self.k[e]] = 1.0  # case 9
        if self.case[e] == 10:
            self.seen[e, 0] = math.sqrt(self.k[e])  # case 10

    def observe(self, e, i):
        return [self.pos[e, i], self.shown[e], -self.shown[e]]


@pytest.fixture(params=["fused", pytest.param("block", marks=pytest.mark.slow)])
def env(request):
    env = swarp.make(Risky, n_envs=19, device="cpu", schedule=request.param)
    env.reset()
    env.state.x, env.state.k = torch.tensor([1.0, 2.0, 3.0]), 1
    return env


def step(env):
    return env.step(torch.zeros(env.n_envs, 3, 2))


@pytest.mark.parametrize(
    ("case", "bad", "message"),
    [
        (1, 3, "an index is outside 'x', of size 3"),
        (1, -4, "an index is outside 'x', of size 3"),
        (1, -(2**31), "an index is outside 'x', of size 3"),
        (2, 2, "an index is outside 'prices', of size 2"),
        (3, 0, "integer division by zero"),
        (4, 2, "an index is outside 'obstacle_"),
        (5, 2, "an index is outside this"),
        (7, 0, "'last' is read before it is set"),
        (8, 0, r"min\(\) has no terms"),
        (9, 3, "an index is outside 'seen', of size 3"),
        (10, -1, "'seen' gets a NaN"),
        (6, 2, "an assertion fails: k is small"),
    ],
)
def test_a_failed_check_names_its_cause_line_and_envs(env, case, bad, message):
    env.state.case = case
    good = step(env)[4]["value"]
    env.state.k[[3, 17]] = bad
    with pytest.raises(SimulationError, match=message) as caught:
        step(env)
    assert caught.value.envs == [3, 17]
    assert str(caught.value).startswith(f"{__file__}:")
    assert str(caught.value).endswith(f"# case {case}")
    assert torch.equal(caught.value.result[4]["value"][4:17], good[4:17])
    assert not env.state.seen[[4, 18], 0].any() or case == 10


def test_a_negative_index_counts_from_the_end(env):
    env.state.case[:4], env.state.k[:5] = torch.tensor([1, 2, 3, 9]), -1
    value = step(env)[4]["value"]
    assert value[:3, 0].tolist() == [3.0, 20.0, 0.0]
    assert env.state.seen[3].tolist() == [0.0, 0.0, 1.0]
    assert value[4].tolist() == [33.0, 31.0, 32.0]  # an empty argmin is -1


def test_a_nan_in_an_observation_raises_and_an_infinity_does_not(env):
    env.state.shown[5] = math.inf
    assert step(env)[0][5, 0, 2:].tolist() == [math.inf, -math.inf]
    env.state.shown[18] = math.nan
    for call in (step, swarp.Environment.observe):
        with pytest.raises(SimulationError, match=r"NaN in an observation in env 18$"):
            call(env)


def index_checks(scenario):
    layout = Layout(scenario, KernelSettings())
    program = program_for(layout, roots(layout, "fused", auto_reset=False), 4)
    return [message for message in program.context.faults if "NaN" not in message]


class Provable(swarp.Scenario):
    x: PerEnv[real] = sized(5)

    def reward(self, e, i):
        total = sum(self.x[e, k] * self.x[e, 4 - k] for k in range(5))
        total += self.pos[e, (i + 1) % self.n_agents].x + self.pos[e, nearest(self, e, i)].y
        k = self.steps[e]
        if 0 <= k < 5:
            total += self.x[e, k]
        return total + self.x[e, min(max(k, 0), 4)] + self.x[e, i - 1] + k // (i + 1)


@pytest.mark.parametrize("cls", [Provable, SCENARIOS["navigation"], SCENARIOS["discovery"]])
def test_usual_indices_need_no_check(cls):
    assert index_checks(cls()) == []
