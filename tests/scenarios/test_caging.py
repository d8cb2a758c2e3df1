import math

import pytest
import torch
from torch.testing import assert_close

import swarp
from swarp.evaluation import solve_rate

pytestmark = pytest.mark.xdist_group("caging")

EVEN = [0, 72, 144, 216, 288]
STILL = torch.zeros(1, 5, 2)


def ring(degrees, radius=0.25):
    angles = torch.tensor(degrees).deg2rad()
    return torch.stack([angles.cos(), angles.sin()], -1) * torch.tensor(radius).view(-1, 1)


def staged(pos, **options):
    env = swarp.make("caging", device="cpu", **options)
    env.reset()
    env.state.body_pos, env.state.pos = torch.zeros(1, 2), pos
    return env


def test_an_even_ring_stops_the_disc_and_succeeds_once_held():
    env = staged(ring(EVEN))
    steps = [env.step(STILL) for _ in range(10)]
    assert [bool(step[2]) for step in steps] == [False] * 9 + [True]
    assert_close(env.state.body_pos, torch.zeros(1, 1, 2))
    assert_close(steps[0][1], torch.full((1, 5), 0.5 / 10))
    assert_close(steps[-1][1], torch.full((1, 5), 0.5 / 10 + 2))


def test_breaking_the_ring_takes_back_what_holding_paid():
    env = staged(ring(EVEN, 0.29), drift_speed=0.0)
    for _ in range(4):
        env.step(STILL)
    actions = STILL.clone()
    actions[0, 0, 0] = 1.0
    obs, reward, *_, info = env.step(actions)
    assert not info["closed"]
    assert (obs[..., 13] == 0).all()
    assert_close(reward[0], torch.tensor([-0.25, -0.2, -0.2, -0.2, -0.2]))


@pytest.mark.parametrize(
    ("degrees", "radius", "gap", "closed"),
    [
        ([0, 90, 160, 230, 300], 0.25, 90, True),
        ([0, 97, 160, 230, 300], 0.25, 97, False),
        ([-130, 130, 60, 0, -60], 0.25, 100, False),  # across the cut of atan2
        ([0] * 5, [0.25, 0.4, 0.55, 0.7, 0.85], 360, False),
    ],
)
def test_the_largest_gap(degrees, radius, gap, closed):
    info = staged(ring(degrees, radius), drift_speed=0.0).step(STILL)[4]
    assert info["largest_gap"].item() == pytest.approx(math.radians(gap), abs=1e-5)
    assert info["closed"].item() == closed


def test_spacing_pays_agents_that_are_not_beside_the_largest_gap():
    before, after = ring([0, 40, 120, 180, 240]), ring([0, 50, 120, 180, 240])
    env = staged(before, drift_speed=0.0)
    reward = env.step((after - before)[None] / 0.05)[1]
    assert_close(reward[0], 0.2 * torch.tensor([5.0, 10, 5, 0, 0]).deg2rad())


def test_neighbours_are_seen_in_order_of_bearing():
    pos = ring([0, 200, 30, 300, 100], [0.25, 0.3, 0.8, 0.9, 0.25])
    obs = staged(pos).observe()[0, 0]
    assert_close(obs[15:17], pos[2] - pos[0])
    assert_close(obs[19:21], pos[3] - pos[0])


@pytest.mark.parametrize("difficulty", [1.0, 0.4])
def test_the_disc_drifts_away_from_the_mean_bearing(difficulty):
    env = staged(ring([0, 60, -60, 90, -90], 0.5))
    env.configure(difficulty=difficulty)
    env.step(STILL)
    assert_close(env.state.body_vel[0, 0], torch.tensor([-0.5 * difficulty * 2 / 5, 0]))


def test_chasing_the_disc_seldom_cages_it():
    env = swarp.make("caging", n_envs=256, device="cpu")
    assert solve_rate(env, lambda obs: 5 * obs[..., 4:6], seed=0) < 0.1


def test_starts_fill_the_arena_outside_the_cage():
    env = swarp.make("caging", n_envs=4096, device="cpu")
    env.reset()
    disc = env.state.body_pos[:, 0]
    assert torch.histogramdd(disc, 4, range=[-0.65, 0.65] * 2).hist.min() > 200
    assert 0.4 - 1e-6 < (env.state.pos - disc[:, None]).norm(dim=-1).min() < 0.401


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_agents": 20, "disc_radius": 0.1}, "do not fit in a ring"),
        ({"half_extent": 0.5}, "do not fit an arena"),
        ({"cage_width": 0.05}, "cage_width must be above"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("caging", **options)
