"""Goal-conditioned envs, and episodes that play on after a success."""

import pytest
import torch
from twins import actions_for, assert_same, started

import swarp
from swarp.goals import GoalEnv, Goals

every = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.xdist_group(name))
        for name in ("navigation", "maze", "transport", "pusht")
    ],
)


def made(name, **options):
    return GoalEnv(name, **{"n_envs": 4, "device": "cpu"} | options)


@every
def test_the_reward_is_a_function_of_the_goals_that_agrees_with_success(name):
    env = made(name, n_envs=16, end_on_success=False)
    env.reset()
    expert, steps = swarp.expert(env.env), []
    for _ in range(env.env.max_steps):
        obs, reward, terminated, truncated, info = env.step(expert(env.env.observe()))
        assert not terminated.any()
        steps.append((obs["achieved_goal"], obs["desired_goal"], reward, info["success"]))
    achieved, desired, rewards, success = map(torch.stack, zip(*steps, strict=True))
    assert truncated.all()
    assert 0.05 < success.float().mean() < 0.95
    assert torch.equal(rewards.all(-1), success)
    env.reset()
    assert_same(env.compute_reward(achieved, desired), rewards)
    relabelled = env.compute_reward(achieved, achieved[-1].numpy())
    assert relabelled[-1].all()
    assert relabelled[0].mean() < 0.2


@every
def test_a_goal_can_be_set_and_only_the_goal_shows_it(name):
    env, mask = made(name), torch.tensor([True, False, True, False])
    env.reset()
    for actions in actions_for(env.env, 5):
        before = env.step(actions)[0]
    raw = env.env.observe()
    after = env.set_goal(before["achieved_goal"], mask)
    assert_same(after["observation"], before["observation"])
    assert_same(after["desired_goal"][mask], before["achieved_goal"][mask])
    assert_same(after["desired_goal"][~mask], before["desired_goal"][~mask])
    changed = (env.env.observe() != raw).flatten(0, 1).any(0)
    assert changed.nonzero().flatten().tolist() == list(env.goals.revealing())
    _, _, terminated, _, info = env.step(torch.zeros_like(actions))
    assert torch.equal(terminated, mask)
    assert torch.equal(info["success"], mask)


@pytest.mark.xdist_group("navigation")
def test_an_automatic_reset_keeps_the_last_goals():
    env, twin = (made("navigation", max_steps=3, auto_reset=auto) for auto in (True, False))
    assert_same(env.reset(), twin.reset())
    for actions in actions_for(env.env, 3):
        (obs, *_, info), (last, *_) = env.step(actions), twin.step(actions)
    assert_same(info["final_obs"], last)
    assert_same(obs, twin.reset())


@pytest.mark.xdist_group("navigation")
def test_a_fault_carries_a_result_of_the_same_form():
    env = made("navigation")
    env.reset()
    with pytest.raises(swarp.SimulationError) as caught:
        env.step(torch.full((4, 4, 2), torch.nan))
    assert caught.value.result[0]["achieved_goal"].shape == (4, 4, 2)


@pytest.mark.parametrize(
    ("name", "goal", "message"),
    [
        ("navigation", torch.zeros(4, 2), "three axes"),
        ("navigation", torch.zeros(3, 1, 2), "three axes"),
        ("navigation", [torch.nan, 0], "finite"),
        ("navigation", [2.0, 0], "inside the arena"),
        ("maze", [0.0, 0], "in a wall"),
        ("transport", torch.arange(8).view(1, 4, 2) / 10, "share one goal"),
        ("pusht", [0, 0, 1, 1], "a cosine and a sine"),
    ],
)
def test_a_bad_goal_changes_nothing(name, goal, message):
    env = made(name, backend="torch", **{"map": "u"} if name == "maze" else {})
    before = env.reset()["desired_goal"]
    with pytest.raises(ValueError, match=message):
        env.set_goal(goal)
    assert_same(env.reset_at(torch.zeros(4, dtype=torch.bool))["desired_goal"], before)


def test_another_scenario_names_its_own_goals():
    with pytest.raises(ValueError, match=r"subclass swarp\.goals\.Goals"):
        made("giveway", backend="torch")
    env = made("giveway", backend="torch", goals=Goals, frame_stack=2)
    assert env.reset()["observation"].shape == (4, 4, 2 * 28)


class Lenient(swarp.scenarios.SCENARIOS["navigation"]):
    def torch_success(self, s):
        return s.steps > 0


@pytest.mark.xdist_group("navigation")
@pytest.mark.parametrize(
    ("scenario", "backend"), [("navigation", "warp"), ("navigation", "torch"), (Lenient, "warp")]
)
@pytest.mark.parametrize("ends", [True, False])
def test_a_success_ends_the_episode_unless_it_should_not(scenario, backend, ends):
    env = started(scenario, backend=backend, end_on_success=ends, auto_reset=True)
    env.state.goal = env.state.pos
    _, _, terminated, _, info = env.step(torch.zeros(5, 4, 2))
    assert info["success"].all()
    assert terminated.tolist() == [ends] * 5
    assert env.state.steps.tolist() == [int(not ends)] * 5
