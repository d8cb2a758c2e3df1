"""Each adapter gives the pictures of `env.render`."""

import gymnasium
import numpy as np

from swarp.interop.pettingzoo import parallel_env
from swarp.interop.torchrl import SwarpEnv


def test_gymnasium_renders_each_env():
    name = "swarp.interop.gymnasium:swarp/giveway-v0"
    envs = gymnasium.make_vec(name, num_envs=2, render_mode="rgb_array", device="cpu")
    envs.reset(seed=0)
    np.testing.assert_equal(envs.render(), tuple(envs.env.render(e) for e in range(2)))


def test_gymnasium_renders_a_single_env():
    name = "swarp.interop.gymnasium:swarp/giveway-v0"
    env = gymnasium.make(name, render_mode="rgb_array", device="cpu")
    env.reset(seed=0)
    np.testing.assert_equal(env.render(), env.unwrapped.env.render())


def test_pettingzoo_renders_its_env():
    game = parallel_env("giveway", render_mode="rgb_array", device="cpu")
    game.reset(seed=0)
    assert game.render().shape == (600, 600, 3)


def test_torchrl_renders_the_env_asked_for():
    adapter = SwarpEnv("navigation", n_envs=2, device="cpu")
    adapter.reset()
    np.testing.assert_equal(adapter.render(env_index=1), adapter.env.render(1))
    assert (adapter.render(env_index=0) != adapter.render(env_index=1)).any()
