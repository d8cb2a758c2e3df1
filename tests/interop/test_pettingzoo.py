"""`SwarpParallelEnv` under PettingZoo's own tests."""

import copy
import functools

import numpy as np
import pytest
import torch
from paid import BUILT_IN, MODES, group, paid
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

import swarp
from swarp.interop.pettingzoo import parallel_env

pytestmark = group


def sample(env):
    return {name: env.action_space(name).sample() for name in env.agents}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_passes_the_api_and_seed_tests(name):
    make = functools.partial(parallel_env, name, device="cpu", max_steps=10)
    parallel_api_test(env := make())
    parallel_seed_test(make)
    assert env.state() in env.state_space


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_converts_to_the_turn_based_api():
    api_test(parallel_to_aec(parallel_env(paid(max_steps=5))), num_cycles=20)


@pytest.mark.parametrize("mode", MODES)
def test_each_agent_of_a_mixed_team_has_its_own_actions(mode):
    env, twin = parallel_env(paid(mixed=True, action_mode=mode)), paid(mixed=True, action_mode=mode)
    env.reset(0), twin.reset(0)
    rover, drone = (actions := sample(env)).values()
    if mode == "discrete":
        assert [space.n for space in env.action_spaces.values()] == [9, 81]
    else:
        assert (len(rover), len(drone)) == (2, 4)
        rover = np.pad(rover, (0, 2))
    obs = env.step(dict(reversed(actions.items())))[0]
    assert np.array_equal(list(obs.values()), twin.step(np.array([[rover, drone]]))[0][0])


@pytest.mark.parametrize("n_agents", [1, 2, 3, 17])
def test_each_agent_gets_its_own_values(n_agents):
    env = parallel_env(paid(n_agents=n_agents, slope=1.0))
    env.reset()
    obs, reward, _, _, info = env.step(sample(env))
    assert len(obs) == n_agents
    for name in env.agents:
        assert obs[name] in env.observation_space(name)
        assert reward[name] == 1 + obs[name][0]
        assert info[name]["x"] == obs[name][0]
        assert np.array_equal(info[name]["leader"], obs["agent_0"][:2])


def test_timeouts_statistics_and_stored_outputs():
    env, kept, clones = parallel_env(paid(max_steps=4)), [], []
    for _ in range(5):
        env.reset()
        while env.agents:
            kept.append(env.step(sample(env)))
            clones.append(copy.deepcopy(kept[-1]))
    torch.testing.assert_close(kept, clones, rtol=0, atol=0)
    _, rewards, terminated, truncated, _ = zip(*kept, strict=True)
    assert [each["agent_1"] for each in rewards] == [1] * 20
    assert [each["agent_1"] for each in truncated] == [False, False, False, True] * 5
    assert not any(each["agent_1"] for each in terminated)


def test_a_fault_keeps_its_result():
    env = parallel_env(paid())
    env.reset()
    with pytest.raises(swarp.SimulationError) as caught:
        env.step(sample(env) | {"agent_1": [np.nan, 0]})
    assert caught.value.result[1] == {"agent_0": 1, "agent_1": 1}


def test_bad_input_is_refused():
    for options in ({"n_envs": 2}, {"auto_reset": True}):
        with pytest.raises(ValueError, match="one env that its caller resets"):
            parallel_env(paid(**options))
    env = parallel_env(paid(mixed=True, action_mode="discrete"))
    with pytest.raises(RuntimeError, match="reset"):
        env.step({})
    env.reset()
    with pytest.raises(ValueError, match="an action for each"):
        env.step({"agent_0": 0})
    for action in (0.5, [1, 2]):
        with pytest.raises(ValueError, match="action of agent_1"):
            env.step({"agent_0": 0, "agent_1": action})
