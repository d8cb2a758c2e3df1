import pytest
import torch

import swarp
from swarp.evaluation import solve_rate

pytestmark = pytest.mark.xdist_group("quadrotor")


def on_goals(n_envs):
    """An env whose drones are level on their goals, and the thrusts that keep them there."""
    env = swarp.make("quadrotor", n_envs=n_envs)
    env.reset()
    env.state.pos, env.state.attitude = env.state.goal, torch.tensor([0.0, 0, 0, 1])
    return env, torch.full((n_envs, 4, 4), env.world.agents[0].mass * env.world.gravity / 4)


def test_goals_must_be_held_without_a_break():
    env, hover = on_goals(2)
    hold, successes = env.scenario.hold_steps, []
    for step in range(hold + 10):
        velocity = torch.zeros(2, 4, 3)
        velocity[1, 2, 0] = 0.5 * (step == 9)
        env.state.vel = velocity
        successes.append(env.step(hover)[4]["success"])
    assert torch.stack(successes).int().argmax(0).tolist() == [hold - 1, hold + 9]


def test_any_contact_ends_the_episode_and_costs_those_in_it():
    env, hover = on_goals(5)
    pos = torch.tensor([[0.0, 0, 1], [0.5, 0, 1], [0, 0.5, 1], [-0.5, 0, 1]]).repeat(5, 1, 1)
    pos[1, 0, 2], pos[2, 0, 2], pos[3, 0, 1], pos[4, 0, 0] = 0.06, 2.44, -0.94, 0.39
    env.state.pos = pos
    _, reward, terminated, _, info = env.step(hover)
    assert terminated.tolist() == [False, True, True, True, True]
    assert not info["success"].any()
    assert info["crashed"].nonzero().tolist() == [[1, 0], [2, 0], [3, 0], [4, 0], [4, 1]]
    assert torch.equal(reward < -env.scenario.crash_penalty, info["crashed"])


def test_a_fast_glancing_hit_is_a_crash():
    env, hover = on_goals(64)
    pos = torch.tensor([[-0.3, 0, 1], [0.3, 0, 1], [0, 0.7, 1], [0, -0.7, 1]]).repeat(64, 1, 1)
    pos[:, 0, 1] = torch.linspace(0, 0.099, 64)
    env.state.pos = pos
    env.state.vel = torch.tensor([[2.0, 0, 0], [-2, 0, 0], [0, 0, 0], [0, 0, 0]])
    crashed = torch.stack([env.step(hover)[4]["crashed"] for _ in range(10)]).any(0)
    assert crashed[:, :2].all()
    assert not crashed[:, 2:].any()


def test_falling_pays_less_than_staying_put():
    env = swarp.make("quadrotor", n_envs=256)
    env.reset()
    returns, playing = torch.zeros(256, 4), torch.ones(256, dtype=torch.bool)
    while playing.any():
        _, reward, terminated, truncated, _ = env.step(torch.zeros(256, 4, 4))
        returns += reward * playing[:, None]
        playing &= ~(terminated | truncated)
    assert returns.max() < 0
    assert returns.amin(1).max() < -env.max_steps * env.scenario.crowding_penalty


@pytest.mark.parametrize("difficulty", [0.0, 0.1, 1.0])
def test_starts_spread_and_are_safe_and_off_goal(difficulty):
    env = swarp.make("quadrotor", n_envs=8192)
    env.configure(difficulty=difficulty)
    obs, task = env.reset(), env.scenario
    offset = env.state.pos - env.state.goal
    assert offset.norm(dim=-1).min() > 1.99 * task.goal_radius
    assert obs[..., 18].min() > 0.079
    assert offset[..., :2].abs().max() == pytest.approx(task.leash, rel=0.03)
    octants = ((offset > 0) * torch.tensor([1, 2, 4])).sum(-1).flatten().bincount()
    assert (octants / 4096 - 1).abs().max() < 0.1
    goals = torch.histogramdd(env.state.goal[:, 0, :2], 4, range=[-task.room, task.room] * 2).hist
    assert (goals / 512 - 1).abs().max() < 0.2


@pytest.mark.slow
def test_the_expert_flies_by_rates_with_lagging_motors():
    env = swarp.make("quadrotor", n_envs=64, control="rates", motor_lag=0.05)
    assert solve_rate(env, swarp.expert(env), 0) >= 0.95


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"half_extent": 0.6}, "do not fit"),
        ({"half_extent": 0.3, "n_agents": 1}, "do not fit"),
        ({"motor_lag": 0.0}, "motor_lag must be above"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("quadrotor", **options)
