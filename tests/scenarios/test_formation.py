import pytest
import torch
from torch.testing import assert_close

import swarp

pytestmark = pytest.mark.xdist_group("formation")

STILL = torch.zeros(1, 5, 2)


def formed():
    env = swarp.make("formation", device="cpu")
    env.reset()
    env.state.pos = env.state.slot
    return env


def test_slots_are_a_regular_polygon_anywhere_at_any_angle():
    env = swarp.make("formation", n_envs=4096, device="cpu")
    env.reset()
    corners = torch.view_as_complex(env.state.slot - env.state.centre[:, None])
    assert_close((corners.roll(-1, 1) - corners).abs(), torch.full((4096, 5), 0.4))
    assert_close((corners.roll(-1, 1) / corners).angle(), torch.full((4096, 5), 0.4 * torch.pi))
    assert corners[:, 0].angle().histc(8, -torch.pi, torch.pi).min() > 430
    assert torch.histogramdd(env.state.centre, 4, range=[-0.56, 0.56] * 2).hist.min() > 200
    assert env.state.slot.abs().max() <= 0.9 + 1e-6
    assert (env.state.pos - env.state.slot).norm(dim=-1).min() >= 0.1 - 1e-6


def test_leaving_a_slot_restarts_the_hold():
    env = formed()
    for _ in range(9):
        obs = env.step(STILL)[0]
    assert_close(obs[..., 8], torch.full((1, 5), 0.9))
    env.state.pos = env.state.slot + torch.tensor([[0.06, 0]] + [[0, 0]] * 4)
    assert not env.step(STILL)[2]
    env.state.pos = env.state.slot
    steps = [env.step(STILL) for _ in range(10)]
    assert [bool(step[2]) for step in steps] == [False] * 9 + [True]
    assert [step[1][0].tolist() for step in steps] == [[0] * 5] * 9 + [[1] * 5]


def test_another_agents_slot_does_not_count():
    env = formed()
    env.state.pos = env.state.slot.roll(1, 1)
    assert_close(env.step(STILL)[4]["distance"], torch.full((1, 5), 0.4))
    assert env.state.held == 0


def test_the_reward_is_progress_less_crowding():
    env = formed()
    pos = torch.tensor([[0, 0], [0.125, 0], [-0.5, 0.5], [0.5, 0.5], [0.6, 0.5]])
    env.state.pos, env.state.slot = pos, pos + torch.tensor([0, -0.3])
    actions = STILL.clone()
    actions[0, 2, 1] = -1.0
    _, reward, *_, info = env.step(actions)
    assert_close(reward[0], torch.tensor([-0.01, -0.01, 0.05, -0.02, -0.02]))
    assert info["touching"][0].tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"side": 0.09}, "do not fit slots"),
        ({"n_agents": 17, "half_extent": 1.0}, "polygon .* does not fit"),
        ({"tolerance": 0.5}, "twice tolerance"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("formation", **options)
