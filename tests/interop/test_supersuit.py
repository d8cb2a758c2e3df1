"""`SwarpParallelEnv` under SuperSuit's wrappers."""

import numpy as np
import pytest
import supersuit
from paid import group, paid
from party import party
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor

from swarp.interop.pettingzoo import parallel_env

pytestmark = group


def sample(env):
    return {name: env.action_space(name).sample() for name in env.agents}


@pytest.mark.parametrize("tried_first", [False, True])
def test_the_usual_chain_trains_on_eight_different_envs(tried_first, fresh_seeds):
    env = supersuit.black_death_v3(parallel_env(paid(max_steps=4)))
    env = supersuit.frame_stack_v1(
        supersuit.frame_skip_v0(supersuit.pad_observations_v0(env), 2), 3
    )
    if tried_first:
        env.reset()
    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    envs = VecMonitor(supersuit.concat_vec_envs_v1(env, 8, base_class="stable_baselines3"))
    assert len(np.unique(envs.reset(), axis=0)) == 16
    model = PPO("MlpPolicy", envs, n_steps=6, batch_size=96, n_epochs=1, device="cpu").learn(96)
    assert [episode["r"] for episode in model.ep_info_buffer] == [4] * 32


def test_black_death_steps_past_an_ending():
    env = supersuit.black_death_v3(parallel_env(paid(max_steps=2)))
    env.reset()
    rewards = []
    while env.agents:
        obs, reward, *_ = env.step(sample(env))
        rewards.append(reward["agent_1"])
    assert rewards == [1, 1, 0]
    assert not obs["agent_1"].any()


def test_frame_skip_goes_on_when_an_agent_leaves():
    env = supersuit.frame_skip_v0(parallel_env(party(n_envs=1)), 3)
    env.reset()
    _, rewards, terminated, *_ = env.step(sample(env))
    assert (rewards["guests_0"], rewards["guests_1"], terminated["guests_1"]) == (6, 4, True)


def test_a_random_frame_skip_follows_the_seed():
    env = supersuit.frame_skip_v0(parallel_env(paid()), (1, 9))

    def skips(seed):
        env.reset(seed)
        return [env.step(sample(env))[1]["agent_0"] for _ in range(8)]

    assert skips(1) == skips(1) != skips(None)
