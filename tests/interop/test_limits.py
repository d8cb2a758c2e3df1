"""No adapter steps on with action bounds that the env has outgrown."""

import copy

import numpy as np
import pytest
from paid import group

import swarp
from swarp.interop.gymnasium import SwarpGymEnv, SwarpVectorEnv
from swarp.interop.pettingzoo import parallel_env
from swarp.interop.sb3 import SwarpVecEnv
from swarp.interop.torchrl import SwarpEnv

pytestmark = group

STEPS = {
    SwarpEnv: lambda env: env.rand_step(),
    SwarpGymEnv: lambda env: env.step(env.action_space.sample()),
    SwarpVectorEnv: lambda env: env.step(env.action_space.sample()),
    SwarpVecEnv: lambda env: env.step(np.zeros((4, 2))),
    parallel_env: lambda env: env.step(dict.fromkeys(env.agents, (0.0, 0.0))),
}

CHANGES = {
    "configure": lambda env, speed: env.configure(max_speed=speed),
    "assignment": lambda env, speed: setattr(env.state, "max_speed", speed),
    "in place": lambda env, speed: env.state.max_speed[0, 1:].fill_(speed),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("adapter", "step"), STEPS.items(), ids=[each.__name__ for each in STEPS])
def test_a_limit_may_vary_up_to_the_adapters_bounds(adapter, step, change):
    env = adapter("navigation", device="cpu", max_speed=1.5)
    env.reset()
    for speed in (0.5, 1.5):
        change(env.env, speed)
        step(env)
    change(env.env, 2.0)
    for each in (env, env, copy.deepcopy(env)):
        with pytest.raises(RuntimeError, match="max_speed is now above"):
            step(each)


def test_discrete_actions_follow_a_raised_limit():
    env = SwarpGymEnv(swarp.make("paid", device="cpu", action_mode="discrete", seed=0))
    env.reset()
    env.env.state.max_speed = 2.0
    speeds = np.linalg.norm(env.step([7, 7])[0][:, 2:], axis=1)
    assert speeds.max() == pytest.approx(2.0)
