import pytest
import torch
from torch.testing import assert_close

import swarp

pytestmark = pytest.mark.xdist_group("sampling")

STILL = torch.zeros(1, 4, 2)
# Cells (8, 8) twice, (0, 0) and (12, 4).
SPOTS = torch.tensor([[0.01, 0.01], [0.11, 0.11], [-0.94, -0.94], [0.55, -0.45]])
TAKEN = torch.tensor([40.5, 40.5, 1, 65])


def staged(**options):
    """A field whose cell x, y holds (x + 1) * (y + 1), with a total of 1000."""
    env = swarp.make("sampling", device="cpu", **options)
    env.reset()
    profile = torch.zeros(16, 3, 2)
    profile[:, 0] = torch.arange(1.0, 17)[:, None]
    env.state.profile, env.state.emptied, env.state.total = profile, False, 1000.0
    env.state.pos = SPOTS
    return env


def test_a_cell_pays_once_and_is_split_between_those_in_it():
    env = staged()
    _, reward, *_, info = env.step(STILL)
    assert_close(info["sampled"][0], TAKEN / 1000)
    assert_close(reward[0], 5 * 4 * TAKEN / 1000)
    assert not env.step(STILL)[1].any()


def test_a_shared_reward_is_the_rise_in_the_share():
    assert_close(staged(shaping_share=1.0).step(STILL)[1], torch.full((1, 4), 5 * 0.147))


def test_an_agent_sees_what_is_left_around_it_and_nothing_outside():
    obs = staged().step(STILL)[0][0]
    assert obs[2, 6:15].tolist() == [0, 0, 0, 0, 0, 2, 0, 2, 4]
    assert obs[3, 6:15].tolist() == [48, 52, 56, 60, 0, 70, 72, 78, 84]
    assert_close(obs[3, 4:6], torch.tensor([-0.2, -0.2]))


@pytest.mark.parametrize(
    ("options", "solved"),
    [
        ({"target_share": 0.14}, True),
        ({"target_share": 0.15}, False),
        ({"target_share": 0.58, "difficulty": 0.0}, True),
        ({"target_share": 0.6, "difficulty": 0.0}, False),
    ],
)
def test_success_comes_at_the_needed_share(options, solved):
    _, reward, terminated, *_ = staged(sample_factor=0.0, **options).step(STILL)
    assert terminated.item() == solved
    assert (reward == 2 * solved).all()


def test_the_field_is_gaussians_anywhere_and_its_total_leaves_out_the_first_cells():
    env = swarp.make("sampling", n_envs=4096, device="cpu")
    env.reset()
    profile = env.state.profile
    # Second differences of a Gaussian's logarithm are -(cell / deviation)².
    assert_close(profile.log().diff(2, 1), torch.full((4096, 14, 3, 2), -0.25), atol=1e-4, rtol=0)
    peaks = profile[:, :, 0].argmax(1).float()
    assert torch.histogramdd(peaks, 4, range=[1.5, 13.5] * 2).hist.min() > 180
    field = torch.einsum("exk,eyk->eyx", *profile.unbind(-1))
    assert_close(env.state.total, (field * ~env.state.emptied).sum((1, 2)))
    assert not env.step(torch.zeros(4096, 4, 2))[1].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_agents": 200, "half_extent": 1.0}, "do not fit an arena"),
        ({"n_cells": 50}, "cannot be reached"),
        ({"peak_width": 0.05}, "is under one of n_cells"),
        ({"n_agents": 12, "n_cells": 4, "peak_width": 0.5}, "would start on most"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("sampling", **options)
