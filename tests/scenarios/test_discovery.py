import pytest
import torch
from torch.testing import assert_close

import swarp

pytestmark = pytest.mark.xdist_group("discovery")

TARGETS = torch.tensor([[0, 0], [0, 0.5], [0.8, 0.8], [-0.8, 0.8], [0.8, 0.4], [-0.8, 0.4]])
ONE_THERE = torch.tensor([[0.1, 0], [-0.18, 0], [-0.5, -0.8], [0, -0.8], [0.5, -0.8]])
STILL = torch.zeros(1, 5, 2)
ARRIVE = torch.tensor([[[0, 0], [1.0, 0], [0, 0], [0, 0], [0, 0]]])


def staged(**options):
    env = swarp.make("discovery", device="cpu", **options)
    env.reset()
    env.state.target, env.state.pos = TARGETS, ONE_THERE
    return env


def test_one_agent_does_not_cover_and_is_not_paid_to_wait():
    obs, reward, *_, info = staged().step(STILL)
    assert info["n_covered"] == 0
    assert not reward.any()
    assert_close(obs[0, 1, 7:10], torch.tensor([0.18, 0, 0.5]))


def test_a_second_agent_covers_for_good_and_the_focus_moves_on():
    env = staged()
    obs, reward, *_, info = env.step(ARRIVE)
    assert info["newly_covered"] == 1
    assert_close(obs[0, 0, 6:13], torch.tensor([1 / 6, -0.1, 0.5, 0, -0.1, 0.5, 0]))
    assert reward[0, 3].item() == pytest.approx(1 + 0.5 * (0.8 - 1.3))
    for actions in (STILL, -ARRIVE, ARRIVE):
        _, reward, *_, info = env.step(actions)
        assert (info["newly_covered"], info["n_covered"], reward[0, 3]) == (0, 1, 0)


def test_the_last_target_ends_the_episode():
    env = staged()
    env.state.covered = torch.arange(6) > 0
    assert not env.step(STILL)[2]
    obs, reward, terminated, *_ = env.step(ARRIVE)
    assert terminated
    assert_close(reward[0], 1 + 2 + 0.5 * ONE_THERE.norm(dim=-1))
    assert not obs[..., 7:13].any()


def test_targets_start_apart_anywhere_and_unvisited():
    env = swarp.make("discovery", n_envs=4096, device="cpu")
    obs = env.reset()
    target, pos = env.state.target, env.state.pos
    assert torch.histogramdd(target[:, 0], 4, range=[-0.85, 0.85] * 2).hist.min() > 200
    assert (torch.cdist(target, target) + torch.eye(6)).min() >= 0.3 - 1e-6
    assert torch.cdist(target, pos).min() >= 0.2 - 1e-6
    nearest = torch.cdist(pos.mean(1, keepdim=True), target)[:, 0].argmin(1)
    assert_close(obs[:, 0, 7:9], target[range(4096), nearest] - pos[:, 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_agents": 1}, "agents_per_target=2 is more than the team has"),
        ({"agents_per_target": 5, "cover_radius": 0.08}, "do not fit within cover_radius"),
        ({"n_targets": 30, "half_extent": 1.0}, "do not fit an arena"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("discovery", **options)
