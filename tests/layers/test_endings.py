"""The device code's reward follows the success and ending that torch hooks decide."""

import pytest
import torch
from twins import actions_for, assert_same, started

import swarp
from swarp.evaluation import play
from swarp.scenarios.navigation import Navigation
from swarp.scenarios.navigation.oracle import Navigation as NavigationOracle

pytestmark = pytest.mark.xdist_group("hooks")


class Late(Navigation):
    """Even envs succeed at their 60th step, long after the agents arrive. Odd ones never do."""

    def torch_success(self, s):
        return (s.steps == 60) & (s.env_index % 2 == 0)


swarp.register_scenario("late", Late, oracle=NavigationOracle)


@pytest.mark.parametrize(("backend", "frame_skip"), [("warp", 1), ("warp", 2), ("torch", 1)])
def test_the_bonus_is_paid_once_and_only_for_the_success_that_is_reported(backend, frame_skip):
    def played(bonus):
        env = started(Late, success_bonus=bonus, frame_skip=frame_skip, backend=backend)
        return play(env, swarp.expert(env), seed=0)

    with_bonus, without = played(5.0), played(0.0)
    assert with_bonus.solved.tolist() == [True, False, True, False, True]
    torch.testing.assert_close(with_bonus.returns - without.returns, 5.0 * with_bonus.solved)


class Graded(swarp.Scenario):
    """Its reward uses both flags, in ways that no added bonus could stand for."""

    n_agents: int = 1

    factor: swarp.AgentInfo[swarp.real]

    def success(self, e):
        return True

    def reward(self, e, i):
        factor = 3.0 if self.succeeded[e] else 1.0
        self.factor[e, i] = factor
        return factor * self.pos[e, i][0] - 10.0 * self.ended[e]

    def torch_success(self, s):
        return s.env_index % 2 == 1

    def torch_terminated(self, s):
        return s.env_index >= 2


FACTOR, PENALTY = torch.tensor([[1.0], [3], [1], [3]]), torch.tensor([[0.0], [0], [10], [10]])


@pytest.mark.parametrize("backend", ["warp", "python"])
def test_any_use_of_the_flags_sees_the_final_ones(backend):
    env = started(Graded, n_envs=4, backend=backend)
    _, reward, *_, info = env.step(actions_for(env, 1)[0])
    torch.testing.assert_close(reward, FACTOR * env.state.pos[..., 0] - PENALTY)
    assert_same(info["factor"], FACTOR)
    assert not [name for name in env.snapshot()["state"] if name.startswith("_")]
    assert env.neighbours(1)[1].tolist() == [[0]] * 4


def test_the_gradient_is_that_of_the_final_reward():
    env, actions = started(Graded, n_envs=4), torch.zeros(4, 1, 2, requires_grad=True)
    env.state.pos = 0.0
    env.step(actions)[1].sum().backward()
    torch.testing.assert_close(actions.grad[..., 0], FACTOR * env.world.dt)
