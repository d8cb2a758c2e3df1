"""`SwarpVecEnv` beside Stable-Baselines3's own `DummyVecEnv`, and under its algorithms."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from paid import group, paid
from party import party, quiet
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import swarp
from swarp.interop.gymnasium import SwarpGymEnv
from swarp.interop.sb3 import SwarpVecEnv

pytestmark = group

EXAMPLE = Path(__file__).parents[2] / "examples" / "sb3_ppo.py"


def make(**options):
    return SwarpVecEnv("paid", **{"n_envs": 3, "device": "cpu", "max_steps": 3} | options)


def sample(envs):
    return np.stack([envs.action_space.sample() for _ in range(envs.num_envs)])


def test_it_steps_as_a_dummy_vec_env_of_single_envs_does():
    options = {"device": "cpu", "max_steps": 3, "seed": 4}
    ours = SwarpVecEnv("navigation", n_envs=2, **options)
    single = functools.partial(SwarpGymEnv, "navigation", **options)
    theirs = DummyVecEnv([functools.partial(single, env_offset=k) for k in range(2)])
    assert np.array_equal(ours.reset(), theirs.reset().reshape(8, -1))
    for env, e in ((ours.env, 1), (theirs.envs[1].env, 0)):
        env.state.goal[e] = env.state.pos[e]
    endings = []
    for step in range(7):
        actions = sample(ours) * (step > 0)
        obs, rewards, dones, infos = ours.step(actions)
        team_obs, team_rewards, team_dones, team_infos = theirs.step(actions.reshape(2, 4, 2))
        assert np.array_equal(obs, team_obs.reshape(8, -1))
        assert np.array_equal(dones, team_dones.repeat(4))
        np.testing.assert_allclose(rewards.reshape(2, 4).mean(1), team_rewards, atol=1e-6)
        for k in dones.nonzero()[0]:
            info, team, i = infos[k], team_infos[k // 4], k % 4
            assert rewards[k] == team["agent_rewards"][i]
            assert np.array_equal(info["terminal_observation"], team["terminal_observation"][i])
            assert info["distance"] == team["distance"][i]
            assert info["TimeLimit.truncated"] == team["TimeLimit.truncated"]
            endings.append((info["is_success"], info["TimeLimit.truncated"]))
    assert set(endings) == {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("algorithm", "mode", "settings"),
    [
        (PPO, "multi_discrete", {"n_steps": 4, "batch_size": 24, "n_epochs": 1}),
        (SAC, "continuous", {"buffer_size": 100, "learning_starts": 18, "batch_size": 4}),
        (DQN, "discrete", {"buffer_size": 100, "learning_starts": 18, "batch_size": 4}),
    ],
)
def test_algorithms_train_under_the_usual_wrappers(algorithm, mode, settings):
    envs = VecNormalize(VecFrameStack(VecMonitor(make(action_mode=mode)), 2))
    model = algorithm("MlpPolicy", envs, seed=7, device="cpu", **settings).learn(24)
    assert envs.unwrapped.env.seed == 7
    assert [episode["r"] for episode in model.ep_info_buffer] == [3] * 6
    assert evaluate_policy(model, envs, 6) == (3, 0)


def test_one_group_is_trained_while_a_policy_plays_the_other():
    def hosts(obs):
        return quiet(twin) + obs[..., 1:2]

    envs = SwarpVecEnv(party(auto_reset=True, seed=0), group="guests", others=hosts)
    twin = party(auto_reset=True, seed=0)
    assert (envs.num_envs, envs.action_space.shape) == (6, (2,))
    envs.reset()
    seen, paid_to_leaver = twin.reset(), []
    for _ in range(4):
        actions, own = hosts(seen), sample(envs)
        actions[:, 3:, :2] = torch.from_numpy(own).view(3, 2, 2)
        seen, (obs, rewards, dones, _) = twin.step(actions)[0], envs.step(own)
        assert np.array_equal(obs, seen[:, 3:].flatten(0, 1))
        assert not dones.any()
        paid_to_leaver.append(rewards[1])
    assert paid_to_leaver == [2, 2, 0, 0]


def test_the_batch_is_set_and_drawn_through_the_vec_envs_methods():
    envs = make(n_envs=2, render_mode="rgb_array")
    envs.reset()
    envs.set_attr("max_steps", 1)
    envs.env_method("configure", slope=1.0)
    assert envs.get_attr("max_steps", [0, 3]) == [1, 1]
    _, rewards, dones, infos = envs.step(sample(envs))
    assert dones.all()
    assert rewards.tolist() == [1 + info["x"] for info in infos]
    assert np.array_equal(envs.render(), np.vstack([envs.env.render(e) for e in range(2)]))


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="auto_reset=True"):
        SwarpVecEnv(paid())
    with pytest.raises(ValueError, match="one policy cannot act"):
        make(mixed=True)
    with pytest.raises(ValueError, match="give `others`"):
        SwarpVecEnv(party(auto_reset=True))
    with pytest.raises(KeyError, match="Did you mean 'agents'"):
        make(group="agent")
    envs = make()
    envs.reset()
    with pytest.raises(ValueError, match=r"shape \(6, 2\)"):
        envs.step(np.zeros((3, 4)))
    with pytest.raises(ValueError, match="one batch"):
        envs.set_attr("max_steps", 5, indices=0)
    with pytest.raises(swarp.SimulationError) as caught:
        envs.step(np.full((6, 2), np.nan))
    assert caught.value.result[1].tolist() == [1] * 6


@pytest.mark.slow
def test_ppo_learns_navigation():
    assert runpy.run_path(str(EXAMPLE))["main"](rounds=10) > 0.8
