"""Groups and the alive mask through TorchRL and PettingZoo."""

import numpy as np
import pytest
import torch
from party import LEAVER, group, party, quiet
from torchrl.envs import EnvBase, check_env_specs

from swarp.interop.pettingzoo import parallel_env
from swarp.interop.torchrl import SwarpEnv

pytestmark = group


@pytest.mark.parametrize("options", [{}, {"discrete": True, "action_mode": "discrete"}])
def test_torchrl_gives_each_group_its_own_keys_and_sizes(options):
    env, twin = SwarpEnv(party(**options)), party(**options)
    check_env_specs(env)
    assert env.group_map == {"hosts": ["hosts_0", "hosts_1"], "guests": ["guests_0", "guests_1"]}
    env.set_seed(0)
    batch = env.rollout(5)
    twin.reset(0)
    plan = twin.groups.join({name: batch[name, "action"] for name in env.group_map})
    obs, reward, _, _, info = (
        each.transpose(0, 1) if torch.is_tensor(each) else each
        for each in twin.rollout(plan.transpose(0, 1))
    )
    for name, members in twin.groups.items():
        ours = batch["next", name]
        assert torch.equal(ours["observation"], members.observation(obs))
        assert torch.equal(ours["reward"][..., 0], reward[..., members.rows])
        assert torch.equal(ours["alive"][..., 0], info["alive"].transpose(0, 1)[..., members.rows])


def test_torchrls_partial_reset_brings_an_absent_agent_back():
    results = []
    for step in (SwarpEnv.step_and_maybe_reset, EnvBase.step_and_maybe_reset):
        env = SwarpEnv(party(max_steps=2))
        root = env.reset()
        env.env.state.steps[1] = 1
        results.append(step(env, root.update(env.full_action_spec.zero())))
    stepped, following = results[0]
    assert stepped["next", "guests", "alive"][:, 1, 0].tolist() == [True, False, True]
    assert following["guests", "alive"].all()
    assert all((ours == theirs).all() for ours, theirs in zip(*results, strict=True))


def test_in_pettingzoo_an_agent_terminates_and_joins_again():
    env, twin = parallel_env(party(n_envs=1)), party(n_envs=1)
    env.reset()
    assert env.agents == ["hosts_0", "hosts_1", "guests_0", "guests_1"]
    assert [space.shape for space in env.action_spaces.values()] == [(4,), (4,), (2,), (2,)]
    assert [space.shape for space in env.observation_spaces.values()] == [(3,), (3,), (7,), (7,)]
    history = []
    for _ in range(5):
        actions = {name: np.zeros(env.action_space(name).shape, "f") for name in env.agents}
        obs, rewards, ended, *_ = env.step(actions)
        expected = twin.step(quiet(twin))[0][0]
        history.append((rewards.get("guests_1"), ended.get("guests_1"), "guests_1" in env.agents))
    assert np.array_equal(obs["guests_1"], expected[LEAVER])
    assert history == [
        (2, False, True),
        (2, True, False),
        (None, None, False),
        (0, False, True),
        (2, False, True),
    ]
