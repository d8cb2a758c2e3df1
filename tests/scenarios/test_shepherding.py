import pytest
import torch
from torch.testing import assert_close
from twins import NOISE

import swarp
from swarp.testing import CHECKS, check_scenario

pytestmark = pytest.mark.xdist_group("shepherding")

CROSS = torch.tensor([[0, 0], [0.2, 0], [-0.2, 0], [0, 0.2], [0, -0.2]])
AWAY = torch.tensor([[-0.9, 0.9], [0.9, 0.9], [0.9, -0.9]])
STILL = torch.zeros(1, 3, 2)


def staged(sheep=CROSS, shepherds=AWAY, pen=(0.0, 0.0), **options):
    env = swarp.make("shepherding", device="cpu", **options)
    env.reset()
    env.state.body_pos, env.state.pos, env.state.pen = sheep, shepherds, torch.tensor(pen)
    return env


def test_a_penned_flock_succeeds_on_the_fifth_step():
    env = staged(cohesion=0.0)
    steps = [env.step(STILL) for _ in range(5)]
    assert [bool(step[2]) for step in steps] == [False] * 4 + [True]
    assert [step[1][0].tolist() for step in steps] == [[0] * 3] * 4 + [[2] * 3]


def test_one_sheep_out_restarts_the_count():
    env = staged(cohesion=0.0)
    for _ in range(4):
        env.step(STILL)
    env.state.pen = torch.tensor([0.11, 0.0])
    info = env.step(STILL)[4]
    assert (info["penned"], info["success"], env.state.held) == (4, False, 0)


@pytest.mark.parametrize(("distance", "speed"), [(0.45, 0.0), (0.3, 0.375), (0.12, 0.75)])
def test_a_sheep_flees_by_a_capped_ramp(distance, speed):
    shepherds = torch.cat([torch.tensor([[0.2 + distance, 0]]), AWAY[1:]])
    env = staged(shepherds=shepherds, cohesion=0.0)
    env.step(STILL)
    assert_close(env.state.body_vel[0, 1], torch.tensor([-speed, 0]))


def test_the_cap_on_fleeing_leaves_cohesion_its_say():
    env = staged(shepherds=torch.tensor([[0.1, 0.06], [0.1, -0.06], [0.9, 0.9]]))
    env.step(STILL)
    assert_close(env.state.body_vel[0, 1], torch.tensor([0.75 - 0.5 * 0.2, 0]))


def test_a_flock_left_alone_rests_near_the_stated_radius():
    env = staged(sheep=CROSS + torch.tensor([[0.03, 0.01]] + [[0, 0]] * 4), pen=(0.5, 0.5))
    radii = [env.step(STILL)[4]["flock_radius"].item() for _ in range(200)]
    assert radii[-1] == pytest.approx(env.scenario.resting_radius, abs=0.02)
    assert radii[-1] == pytest.approx(radii[-2], abs=1e-4)


def test_the_reward_of_a_flock_that_draws_together():
    env = staged(approach_factor=0.0, pen_radius=0.198)
    # Four sheep each come 0.005 nearer the centre, which takes them into the pen.
    assert_close(env.step(STILL)[1], torch.full((1, 3), 2 * 0.004 + 0.5 * 4 / 5 + 0.005))


def test_the_points_that_a_shepherd_sees():
    sheep = torch.tensor([[0, 0.4], [0, -0.1], [0, -0.2], [0.1, -0.05], [-0.1, -0.05]])
    obs = staged(sheep=sheep, pen=(0.5, 0.0)).observe()[0, 0]
    mean_radius = (0.7 + 2 * 0.0125**0.5) / 5
    points = torch.tensor([[0.5, 0], [0, 0], [0, 0.4], [0, 0.6], [-mean_radius - 0.2, 0]])
    assert_close(obs[4:14].view(5, 2) + AWAY[0], points)
    assert_close(obs[18:21], torch.tensor([mean_radius, 0.4, 0]))
    assert_close(obs[26:].view(5, 2) + AWAY[0], sheep[[0, 4, 1, 3, 2]])


@pytest.mark.parametrize(("difficulty", "furthest"), [(0.0, (0.8, 1.0)), (1.0, (1.5, 2.0))])
def test_the_flock_starts_together_outside_the_pen_on_any_side(difficulty, furthest):
    env = swarp.make("shepherding", n_envs=4096, device="cpu")
    env.configure(difficulty=difficulty)
    env.reset()
    sheep = env.state.body_pos - env.state.pen[:, None]
    assert sheep.norm(dim=-1).min() >= 0.35
    assert furthest[0] < sheep.norm(dim=-1).max() < furthest[1]
    assert torch.cdist(sheep, sheep).max() <= 2 * env.scenario.spread
    x, y = sheep.mean(1).T
    assert torch.atan2(y, x).histc(8, -torch.pi, torch.pi).min() > 430


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pen_radius": 0.14}, "resting flock"),
        ({"n_sheep": 20}, "resting flock"),
        ({"pen_radius": 0.6}, "cannot start clear"),
        ({"n_agents": 200, "half_extent": 1.0}, "do not fit an arena"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("shepherding", **options)


def test_with_noise_a_reset_of_one_env_changes_no_other():
    check_scenario("shepherding", skip=CHECKS.keys() - {"reset_isolation"}, device="cpu", **NOISE)
