"""Scenarios whose hooks are written in torch."""

import pytest
import torch

import swarp
from swarp.evaluation import has_expert, random_policy
from swarp.scenarios.navigation import Navigation
from swarp.testing import check_scenario
from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("hooks")


class Retreat(Navigation):
    """Every hook in torch, over navigation's physics. It succeeds once agent 0 is to the right."""

    def torch_reset(self, s):
        s.goal = 0.9 * (2 * s.uniform(self.n_agents, 2) - 1)
        s.pos[..., 0] -= 2 * s.pos[:, :1, 0].sign().relu() * s.pos[..., 0]

    def torch_update(self, s):
        s.goal = s.goal * 0.99

    def torch_success(self, s):
        return s.pos[:, 0, 0] > 0.02

    def torch_terminated(self, s):
        return s.terminated | (s.pos[:, 0, 1] > 0.9)

    def torch_reward(self, s):
        s.info["shift"] = s.pos[..., 0] - s.before.pos[..., 0]
        return (
            s.info["shift"]
            - 0.1 * s.info["crowding"]
            + s.success[:, None]
            - 0.01 * s.action[..., 0] ** 2
        )

    def torch_observe(self, s):
        return torch.cat([s.obs[..., 4:6], s.pos], -1)


def retreat(**options):
    env = swarp.make(Retreat, **{"n_envs": 64, "device": "cpu"} | options)
    return env, env.reset()


def test_each_hook_decides_its_part():
    env, obs = retreat()
    before, goal = env.state.pos.clone(), env.state.goal.clone()
    assert env.obs_dim == 4
    assert (before[:, 0, 0] <= 0).all()
    assert torch.equal(obs, torch.cat([goal - before, before], -1))
    obs, reward, terminated, _, info = env.step(torch.ones(64, 4, 2))
    pos = env.state.pos
    assert torch.equal(obs, torch.cat([goal * 0.99 - pos, pos], -1))
    assert torch.equal(info["success"], pos[:, 0, 0] > 0.02)
    assert torch.equal(terminated, info["success"] | (pos[:, 0, 1] > 0.9))
    assert 0 < terminated.sum() < 64
    shift = pos[..., 0] - before[..., 0]
    assert torch.equal(info["shift"], shift)
    torch.testing.assert_close(
        reward, shift - 0.1 * info["crowding"] + info["success"][:, None] - 0.01
    )


def test_an_inherited_expert_counts_only_where_it_finds_its_inputs():
    class Longer(Navigation):
        def torch_observe(self, s):
            return torch.cat([s.obs, s.vel], -1)

    class Scaled(Navigation):
        def torch_observe(self, s):
            return 2 * s.obs

    assert has_expert(swarp.make(Longer))
    env = swarp.make(Scaled)
    assert not has_expert(env)
    with pytest.raises(LookupError, match="needs an observation with a part named 'vel'"):
        swarp.expert(env)(env.reset())


def test_it_passes_the_checks_of_any_scenario():
    check_scenario(Retreat, skip=["schedules"])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_auto_reset_follows_the_torch_ending(mode):
    (env, obs), (twin, _) = retreat(auto_reset=True, max_steps=9), retreat(max_steps=9)
    policy, endings = random_policy(env), 0
    with mode():
        for _ in range(12):
            actions = policy(obs).abs()
            ours, theirs = named(env.step(actions)), named(twin.step(actions))
            theirs["info['final_obs']"] = theirs["obs"]
            theirs["obs"] = twin.reset_at(theirs["terminated"] | theirs["truncated"])
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
            endings += ours["terminated"].sum()
    assert endings > 10


def test_frame_skip_stops_at_the_torch_ending():
    (env, _), (twin, _) = retreat(frame_skip=4), retreat()
    actions, playing = torch.ones(64, 4, 2), torch.ones(64, dtype=torch.bool)
    total, frames = torch.zeros(64, 4), torch.zeros(64, dtype=torch.int32)
    for _ in range(4):
        _, reward, terminated, *_ = twin.step(actions)
        total, frames, playing = (
            total + reward * playing[:, None],
            frames + playing,
            playing & ~terminated,
        )
    torch.testing.assert_close(env.step(actions)[1], total)
    assert torch.equal(env.state.steps, frames)
    assert frames.min() < 4


def test_info_keys_choose_among_a_hooks_own():
    env, obs = retreat(info_keys=["shift"])
    assert env.step(random_policy(env)(obs))[4].keys() == {"shift", "success"}


def test_noise_is_added_once_to_what_the_hook_returns():
    (_, noisy), (_, clean) = retreat(n_envs=512, observation_noise=0.1), retreat(n_envs=512)
    torch.testing.assert_close(
        (noisy - clean).std((0, 1)), torch.full((4,), 0.1), rtol=0.08, atol=0
    )


def broken(**hooks):
    env = swarp.make(type("Broken", (Navigation,), hooks), n_envs=3, device="cpu")
    env.step(random_policy(env)(env.reset()))


@pytest.mark.parametrize(
    ("hooks", "error", "message"),
    [
        (
            {"torch_reward": lambda self, s: s.reward.sum(1)},
            ValueError,
            r"torch_reward.*\[3, 4\], got \[3\]",
        ),
        ({"torch_reward": lambda self, s: None}, TypeError, "torch_reward must return a numeric"),
        (
            {"torch_success": lambda self, s: s.pos[:, 0, 0]},
            TypeError,
            "torch_success must return a bool",
        ),
        ({"torch_observe": lambda self, s: s.goals}, AttributeError, "Did you mean 'goal'"),
        (
            {"torch_reset": lambda self, s: setattr(s, "goals", 0)},
            AttributeError,
            "cannot set s.goals",
        ),
        (
            {"torch_reward": lambda self, s: s.reward / (s.env_index[:, None] != 1)},
            swarp.SimulationError,
            "env 1$",
        ),
    ],
)
def test_a_broken_hook_is_named(hooks, error, message):
    with pytest.raises(error, match=message):
        broken(**hooks)
