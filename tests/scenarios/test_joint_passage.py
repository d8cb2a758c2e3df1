import pytest
import torch

import swarp
from swarp.evaluation import random_policy
from swarp.testing.compare import held

pytestmark = pytest.mark.xdist_group("joint_passage")


@pytest.mark.parametrize("make", [swarp.expert, lambda env: held(random_policy(env), 10)])
def test_the_bar_stretches_by_under_a_hundredth(make):
    env = swarp.make("joint_passage", n_envs=256, device="cpu", auto_reset=True)
    policy, obs = make(env), env.reset()
    for _ in range(200):
        obs, *_, info = env.step(policy(obs))
        assert info["stretch"].abs().max() < 0.01


def test_the_bar_does_not_pass_broadside():
    env = swarp.make("joint_passage", n_envs=64, device="cpu")
    env.reset()
    centre = env.state.gap * torch.tensor([0.5, 0.0]) - torch.tensor([0.0, 0.2])
    env.state.body_pos, env.state.body_angle = centre[:, None], 0.0
    env.state.pos = centre[:, None] + torch.tensor([[-0.25, 0.0], [0.25, 0.0]])
    env.rollout(torch.tensor([0.0, 0.8]).expand(30, 64, 2, 2))
    assert (env.state.pos[..., 1].amin(1) < 0).all()
