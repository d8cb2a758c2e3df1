import pytest
import torch

import swarp

pytestmark = pytest.mark.xdist_group("tag")


def test_a_catch_pays_the_pursuers_once_and_the_last_ends_the_episode():
    env = swarp.make("tag", device="cpu", shaping=0.0)
    env.reset()
    env.state.obstacle_pos = torch.tensor([[0.0, 0.6], [0.0, -0.6]])
    env.state.pos = torch.tensor([[0.0, 0], [-0.8, 0.8], [-0.8, -0.8], [0.12, 0], [0.8, 0.8]])
    still = torch.zeros(1, 5, 2)
    _, reward, terminated, _, info = env.step(still)
    assert reward.tolist() == [[1, 1, 1, -1, 0]]
    assert info["alive"].tolist() == [[True, True, True, False, True]]
    assert not terminated
    assert not env.step(still)[1].any()
    env.state.max_speed[0, 4], env.state.pos[0, 4] = 0.01, torch.tensor([-0.12, 0.0])
    _, reward, terminated, _, info = env.step(still)
    assert reward.tolist() == [[2, 2, 2, 0, -1]]
    assert terminated & info["success"]


def test_a_scripted_evader_flees():
    env = swarp.make("tag", n_envs=256, device="cpu")
    env.reset()

    def gap():
        return (env.state.pos[:, :3] - env.state.pos[:, 4:]).norm(dim=-1).amin(1)

    before = gap()
    env.rollout(torch.zeros(10, 256, 5, 2))
    assert (gap() - before)[before < 0.7].mean() > 0.1
