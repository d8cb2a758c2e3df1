import pytest
import torch
from torch.testing import assert_close

import swarp
from swarp.evaluation import solve_rate

pytestmark = pytest.mark.xdist_group("flocking")

BLOCK = torch.cartesian_prod(torch.tensor([-0.08, 0.08]), torch.tensor([-0.24, -0.08, 0.08, 0.24]))
EAST = torch.tensor([0.5, 0]).expand(1, 8, 2)
FANNED = EAST + torch.tensor([[0, -0.3], [0, -0.3], [0, 0.3], [0, 0.3]] * 2)


def staged(pos=BLOCK, vel=EAST, **options):
    env = swarp.make("flocking", device="cpu", **options)
    env.reset()
    env.state.pos, env.state.vel = pos, vel
    return env


def test_a_cruising_flock_succeeds_once_held():
    env = staged()
    steps = [env.step(EAST) for _ in range(20)]
    assert [bool(step[2]) for step in steps] == [False] * 19 + [True]
    assert_close(steps[0][1], torch.full((1, 8), 1 / 20))
    assert_close(steps[-1][1], torch.full((1, 8), 1 / 20 + 2))


@pytest.mark.parametrize(
    ("pos", "vel", "eased"),
    [
        pytest.param(BLOCK * 1.5, EAST, True, id="loose"),
        pytest.param(BLOCK, FANNED, True, id="misaligned"),
        pytest.param(BLOCK, EAST * 0.7, False, id="slow"),
        pytest.param(BLOCK * 0.64, EAST, False, id="touching"),
    ],
)
def test_each_condition_is_needed_and_difficulty_eases_two(pos, vel, eased):
    env = staged(pos, vel)
    assert not env.step(vel)[4]["flocked"]
    env.configure(difficulty=0.0)
    assert env.step(vel)[4]["flocked"].item() == eased


def test_alignment_is_the_flocks_speed_over_the_mean_speed():
    info = staged(vel=FANNED).step(FANNED)[4]
    assert info["speed"].item() == pytest.approx(0.5)
    assert info["alignment"].item() == pytest.approx(0.5 / 0.34**0.5)


def test_speeding_up_together_pays_by_the_acceleration():
    reward = staged(vel=EAST * 0).step(EAST)[1]
    assert_close(reward, torch.full((1, 8), 4 * 0.05))


def test_closing_in_pays_only_the_outer_agents_and_costs_alignment():
    row = torch.tensor([[x, 0] for x in (-0.7, -0.5, -0.3, -0.1, 0.1, 0.3, 0.5, 0.7)])
    reward = staged(row, EAST * 0).step(-0.2 * row.sign()[None])[1]
    assert_close(reward[0], 0.01 * (row[:, 0].abs() > 0.2) - 0.5 * 0.2)


def test_a_shared_heading_alone_makes_no_flock():
    env = swarp.make("flocking", n_envs=256, device="cpu")
    assert solve_rate(env, lambda obs: EAST.repeat(256, 1, 1), seed=0) < 0.02


def test_agents_start_at_rest_all_over_the_arena_and_see_their_centroid():
    env = swarp.make("flocking", n_envs=4096, device="cpu")
    obs, pos = env.reset(), env.state.pos
    assert torch.histogramdd(pos[:, -1], 4, range=[-0.95, 0.95] * 2).hist.min() > 200
    assert_close(obs[..., 4:6], pos.mean(1, keepdim=True) - pos)
    assert not env.state.vel.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"flock_radius": 0.12}, "do not fit flock_radius"),
        ({"half_extent": 0.3}, "do not fit an arena"),
        ({"min_speed": 1.5}, "min_speed must be at most"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("flocking", **options)
