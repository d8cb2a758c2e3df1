"""`backend="python"`, random draws without numbers, and named observations."""

import math
import sys

import pytest
import torch
import warp as wp

import swarp
from swarp import AgentInfo, PerAgent, PerEnv, device, real, sized, vec2
from swarp.testing import check_scenario
from swarp.testing.checks import CHECKS

pytestmark = pytest.mark.xdist_group("eager")

ALL_BUT_PYTHON = CHECKS.keys() - {"python"}


class Dice(swarp.Task):
    """Draws from many places, none with a number."""

    n_agents: int = 2
    max_speed: float = 0.5

    goal: PerAgent[vec2]
    rolls: PerAgent[real] = sized(12)
    face: PerEnv[int]
    noise: AgentInfo[real]

    def roll(self, e):
        return device.uniform(self, e)

    def reset_env(self, e):
        self.face[e] = device.uniform_int(self, e, 6)

    def reset(self, e, i):
        super().reset(e, i)
        self.goal[e, i] = device.uniform2(self, e, i, 0, -0.95, 0.95)
        rolls = [self.roll(e), self.roll(e), device.uniform_angle(self, e) / math.tau]
        rolls += [self.roll(e) for _ in range(2)]
        rolls.extend(device.sample(self, e, i, 1.0, self.is_positive))
        for k in range(7):
            self.rolls[e, i, k] = rolls[k]
        for k in range(7, 11, 2):
            for j in (0, 1):
                self.rolls[e, i, k + j] = device.uniform(self, e, low=-1, high=1) / 2 + 0.5
        last = 2.0
        while last > 1.0:
            last = device.uniform(self, e, high=3.0)
        self.rolls[e, i, 11] = last

    def is_positive(self, e, i, p):
        return min(p) > 0

    def dense_reward(self, e, i):
        self.noise[e, i] = device.normal(self, e)
        return min(self.vel[e, i].x * self.roll(e) for _ in range(3, 6)) * self.max_speed

    def observe(self, e, i):
        turned = wp.quat_rotate(wp.quat_rpy(0.1, 0.2, 0.3), swarp.vec3(self.pos[e, i], 1))
        others = sum(self.pos[e, j] for j in range(self.n_agents) if j < i)
        return {
            "own": super().observe(e, i),
            "unused": [],
            "turned": turned,
            "others": others,
            "many": [self.vel[e, i].x * k for k in range(300)],
        }


def dice(**settings):
    return swarp.make(Dice, device="cpu", **settings)


def test_each_place_turn_agent_and_episode_has_its_own_uniform_numbers():
    env = dice(n_envs=4096)
    env.reset()
    first = env.state.rolls.flatten(1).clone()
    env.reset()
    starts = torch.cat([env.state.pos, env.state.goal], -1).flatten(1) / 1.9 + 0.5
    numbers = torch.cat([first, env.state.rolls.flatten(1), starts], 1)
    assert 0 <= numbers.min() < numbers.max() <= 1
    assert (numbers.mean(0) - 0.5).abs().max() < 0.02
    assert (numbers.var(0) - 1 / 12).abs().max() < 0.01
    assert (numbers.T.corrcoef() - torch.eye(numbers.shape[1])).abs().max() < 0.07
    assert env.state.face.unique().tolist() == [0, 1, 2, 3, 4, 5]


def test_python_draws_and_observes_the_same(capsys):
    check_scenario(Dice, skip=ALL_BUT_PYTHON, device="cpu")
    assert "check_scenario: python passed" in capsys.readouterr().err


def test_a_gradient_sees_the_forward_passes_draws_and_a_long_observation():
    env = dice(n_envs=8)
    env.reset()
    env.state.pos = torch.tensor([[-0.5, 0.0], [0.5, 0.0]])
    actions = torch.full((8, 2, 2), 0.25, requires_grad=True)
    obs, reward, *_ = env.step(actions)
    [slope] = torch.autograd.grad(reward.sum(), actions, retain_graph=True)
    torch.testing.assert_close(slope[..., 0] * 0.25, reward.detach())
    [slope] = torch.autograd.grad(obs[..., env.obs_slices["many"]].sum(), actions)
    torch.testing.assert_close(slope[..., 0], torch.full((8, 2), 299.0 * 150))


@pytest.mark.parametrize("backend", ["warp", "python"])
def test_names_give_slices(backend):
    assert dice(backend=backend).obs_slices == {
        "own": slice(0, 4),
        "own.pos": slice(0, 2),
        "own.vel": slice(2, 4),
        "turned": slice(4, 7),
        "others": slice(7, 9),
        "many": slice(9, 309),
    }


def test_in_a_stack_the_names_find_the_newest_frame():
    env = dice(frame_stack=3)
    env.reset()
    obs = env.step(torch.ones(1, 2, 2))[0]
    assert torch.equal(obs[..., env.obs_slices["own.pos"]], env.state.pos)
    assert obs[..., env.obs_slices["many"]].shape[-1] == 300


def test_groups_have_their_own_names():
    slices = swarp.make("tag", backend="torch").obs_slices
    assert slices["pos"] == slices["evaders.pos"] == slice(0, 2)
    assert (slices["pursuers.to_prey"], slices["evaders.pursuers"]) == (slice(7, 9), slice(7, 13))


class Rewritten(swarp.Scenario):
    def torch_observe(self, s):
        return torch.cat([s.obs[..., :2], 2 * s.obs[..., 2:], s.pos], -1)


def test_a_torch_hook_keeps_the_names_of_what_it_leaves_in_place():
    assert swarp.make(Rewritten, backend="python").obs_slices == {"pos": slice(0, 2)}


class Chatty(swarp.Scenario):
    n_agents: int = 2

    def reward(self, e, i):
        offset = self.pos[e, 1 - i] - self.pos[e, i]
        print(f"env {e}, agent {i}: {len(offset)} numbers")
        return [1.0][int(self.vel[e, i].x > 0.5)]


def test_print_tracebacks_and_a_debuggers_trace_show_the_hook(capsys):
    env, lines = swarp.make(Chatty, backend="python"), {}
    env.reset()

    def trace(frame, event, _):
        if frame.f_code.co_filename == __file__ and frame.f_code.co_name == "reward":
            lines[frame.f_lineno - Chatty.reward.__code__.co_firstlineno] = set(frame.f_locals)
            return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        env.step(torch.zeros(1, 2, 2))
    finally:
        sys.settrace(outer)
    assert capsys.readouterr().out == "env 0, agent 0: 2 numbers\nenv 0, agent 1: 2 numbers\n"
    assert sorted(lines) == [0, 1, 2, 3]
    assert "offset" in lines[2]

    before = env.snapshot()["state"]
    with pytest.raises(IndexError) as caught:
        env.step(torch.ones(1, 2, 2))
    assert any("[1.0][" in str(entry.statement) for entry in caught.traceback)
    assert all(torch.equal(env.state[name], before[name]) for name in before)


def test_it_has_no_gradients():
    env = swarp.make(Rewritten, backend="python")
    env.reset()
    with pytest.raises(RuntimeError, match="no gradients"):
        env.step(torch.zeros(1, 4, 2, requires_grad=True))


class Overflows(swarp.Scenario):
    def reward(self, e, i):
        return float((self.steps[e] + 65535) * 65536 > 0)


def test_the_check_finds_where_device_code_differs_from_python():
    with pytest.raises(AssertionError, match=r"python: .*Python, running the same hooks.*reward"):
        check_scenario(Overflows, skip=ALL_BUT_PYTHON, device="cpu")
