"""The MPE tasks against mpe2."""

import importlib
import inspect

import numpy as np
import pytest
import torch
from originals import MPE_MODULES, assert_same_distribution, load_mpe, ported

import swarp
from swarp.interop.pettingzoo import parallel_env
from swarp.registry import SUITES

pytestmark = pytest.mark.suite

QUICK = ("simple_spread", "simple_world_comm")
EVERY_TASK = [ported("mpe", task, quick=task in QUICK) for task in SUITES["mpe"]]
VARIANTS = {
    "simple_spread": {"N": 5, "local_ratio": 0.2, "max_cycles": 40},
    "simple_tag": {"num_good": 3, "num_adversaries": 2, "num_obstacles": 0},
    "simple_adversary": {"N": 4},
    "simple_reference": {"local_ratio": 0.9},
    "simple_world_comm": {"num_good": 3, "num_adversaries": 2, "num_food": 1, "num_forests": 3},
}


def original(task, **options):
    return importlib.import_module(f"mpe2.{MPE_MODULES[task]}").parallel_env(**options)


def play_both(task, **options):
    """Whole episodes from the same starts. Returns in how many steps solid things overlapped."""
    theirs = original(task, **options)
    ours = parallel_env(f"mpe_{task}", dtype=torch.float64, **options)
    rng, contacts = np.random.default_rng(0), 0
    for seed in range(8):
        theirs.reset(seed=seed)
        ours.reset()
        world = theirs.unwrapped.world
        for entity in world.entities if seed % 2 else ():  # a crowded start
            entity.state.p_pos *= 0.25
        load_mpe(ours.env, world)
        actions = {}
        while theirs.agents:
            for name in theirs.agents:
                if name not in actions or rng.random() < 0.4:
                    theirs.action_space(name).seed(int(rng.integers(2**31)))
                    actions[name] = theirs.action_space(name).sample()
            # mpe2 subtracts and scales float32 actions in float32.
            exact = {
                name: a if a.ndim == 0 else (a * 256).round() / 256 for name, a in actions.items()
            }
            expected, got = theirs.step(exact), ours.step(exact)
            for name in theirs.possible_agents:
                np.testing.assert_allclose(got[0][name], expected[0][name], rtol=0, atol=1e-6)
                assert got[1][name] == pytest.approx(expected[1][name], abs=1e-6)
            assert got[2:4] == expected[2:4]
            assert ours.agents == theirs.agents
            solid = [each for each in world.entities if each.collide]
            contacts += any(
                np.linalg.norm(a.state.p_pos - b.state.p_pos) < a.size + b.size
                for k, a in enumerate(solid)
                for b in solid[:k]
            )
        np.testing.assert_allclose(ours.state(), theirs.state(), rtol=0, atol=1e-6)
    return contacts


@pytest.mark.parametrize("continuous", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("task", EVERY_TASK)
def test_whole_episodes_agree(task, continuous):
    contacts = play_both(task, continuous_actions=continuous)
    has_solids = task in ("simple_spread", "simple_tag", "simple_push", "simple_world_comm")
    assert (contacts > 0) == has_solids


@pytest.mark.slow
@pytest.mark.many_builds
@pytest.mark.parametrize("name", [f"mpe_{task}" for task in VARIANTS])
def test_other_sizes_agree(name):
    task = name.removeprefix("mpe_")
    play_both(task, **VARIANTS[task])


@pytest.mark.parametrize("task", EVERY_TASK)
def test_starts_have_the_same_distribution(task):
    theirs = original(task)
    expected = [np.concatenate(list(theirs.reset(seed=k)[0].values())) for k in range(1000)]
    env = swarp.make(f"mpe_{task}", n_envs=4000, dtype=torch.float64, action_mode="discrete")
    parts = env.groups.split(env.reset()).values()
    assert_same_distribution(torch.cat([each.flatten(1) for each in parts], 1), np.array(expected))


@pytest.mark.parametrize("continuous", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("task", EVERY_TASK)
def test_names_spaces_and_keywords_are_those_of_mpe2(task, continuous):
    options = {"continuous_actions": True} if continuous else {}
    theirs = original(task, **options)
    module = importlib.import_module(f"mpe2.{MPE_MODULES[task]}")
    defaults = {k: p.default for k, p in inspect.signature(module.raw_env).parameters.items()}
    ours = parallel_env(f"mpe_{task}", dtype=torch.float64, **defaults | options)
    assert ours.env.scenario == swarp.make_scenario(f"mpe_{task}")
    assert ours.possible_agents == theirs.possible_agents
    assert ours.state_space.shape == theirs.state_space.shape
    for name in theirs.possible_agents:
        assert ours.observation_space(name).shape == theirs.observation_space(name).shape
        mine, expected = ours.action_space(name), theirs.action_space(name)
        if continuous:
            assert (mine.low.tolist(), mine.high.tolist()) == (
                expected.low.tolist(),
                expected.high.tolist(),
            )
        else:
            assert mine == expected


def test_an_unsupported_keyword_is_refused_by_name():
    with pytest.raises(ValueError, match="supports only num_agent_neighbors=None, got 2"):
        parallel_env("mpe_simple_spread", num_agent_neighbors=2)
    with pytest.raises(ValueError, match="other options give 3 agents, not 5"):
        swarp.make("mpe_simple_spread", n_agents=5)
    with pytest.raises(TypeError, match="continuous_actions or action_mode"):
        parallel_env("mpe_simple", continuous_actions=True, action_mode="discrete")
