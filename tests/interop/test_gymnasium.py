"""`SwarpVectorEnv` through `make_vec` and under Gymnasium's wrappers."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector
from paid import BUILT_IN, MODES, SIZES, group, paid
from party import party

import swarp
from swarp.interop.gymnasium import SwarpGymEnv, SwarpVectorEnv, register_envs

pytestmark = group


def make(num_envs=2, **options):
    register_envs()
    return gymnasium.make_vec("swarp/paid-v0", num_envs, device="cpu", **options)


def step(envs):
    """A random step, and the reset that a caller owes when autoreset is disabled."""
    result = envs.step(envs.action_space.sample())
    done = result[2] | result[3]
    if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and done.any():
        envs.reset(options={"reset_mask": done})
    return result


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_fits_its_spaces(name):
    envs = gymnasium.make_vec(f"swarp.interop.gymnasium:swarp/{name}-v0", 3, device="cpu")
    assert envs.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    assert envs.reset(seed=0)[0] in envs.observation_space
    obs, reward, terminated, truncated, _ = step(envs)
    assert obs in envs.observation_space
    assert reward.shape == terminated.shape == truncated.shape == (3,)
    space = envs.single_action_space
    team = next(iter(envs.env.groups.acting.values()))
    bounds = torch.stack(envs.env.action_bounds)[:, team.rows, : team.act_dim]
    assert np.array_equal([space.low, space.high], bounds)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_is_a_single_env(name):
    env = gymnasium.make(f"swarp.interop.gymnasium:swarp/{name}-v0", device="cpu")
    with pytest.warns(UserWarning, match="infinity|symmetric and normalized"):
        check_env(env.unwrapped, skip_render_check=True)


def test_the_batch_plays_as_gymnasiums_own_vector_env_of_single_envs():
    ours, theirs = (
        gymnasium.make_vec("swarp/navigation-v0", 3, mode, device="cpu", max_steps=3)
        for mode in ("vector_entry_point", "sync")
    )
    assert np.array_equal(ours.reset(seed=[4, 5, 6])[0], theirs.reset(seed=4)[0])
    ours.env.state.steps[1] = theirs.envs[1].unwrapped.env.state.steps[0] = 1
    for _ in range(9):
        actions = ours.action_space.sample()
        (*got, info), (*wanted, wanted_info) = ours.step(actions), theirs.step(actions)
        for array, wanted_array in zip(got, wanted, strict=True):
            np.testing.assert_allclose(array, wanted_array, rtol=0, atol=1e-7)
        np.testing.assert_equal(info, wanted_info)


def test_rival_groups_are_not_paid_as_one_team():
    envs = SwarpVectorEnv("tag", 3, device="cpu", seed=0)
    twin = swarp.make("tag", n_envs=3, device="cpu", seed=0)
    pursuers, expert = twin.groups["pursuers"], swarp.expert(twin)
    envs.reset()
    seen = twin.reset()
    for _ in range(5):
        actions, own = expert(seen), envs.action_space.sample()
        actions[:, pursuers.rows] = torch.from_numpy(own)
        (seen, rewards, *_), (obs, reward, *_) = twin.step(actions), envs.step(own)
        assert np.array_equal(obs, pursuers.observation(seen))
        np.testing.assert_allclose(reward, rewards[:, pursuers.rows].mean(1), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "wanted", "shape"),
    [
        ({"reward": "sum"}, 6, (5, 7)),
        ({"reward": "mean"}, 1.5, (5, 7)),
        ({"others": lambda obs: torch.zeros(3, 5, 4)}, 1, (2, 3)),
        ({"others": lambda obs: torch.zeros(3, 5, 4), "group": "guests"}, 2, (2, 7)),
    ],
)
def test_the_team_is_a_group_or_everyone_but_the_scripted(options, wanted, shape):
    envs = SwarpVectorEnv(party(auto_reset=True), **options)
    envs.reset()
    obs, reward, _, _, info = step(envs)
    assert obs.shape == info["final_obs"].shape == (3, *shape)
    assert reward.tolist() == [wanted] * 3


@pytest.mark.parametrize(("n_agents", "n_envs"), SIZES)
@pytest.mark.parametrize("team", ["mean", "sum", "agents"])
def test_axes_and_the_teams_reward(n_agents, n_envs, team):
    envs = make(n_envs, n_agents=n_agents, slope=1.0, reward=team)
    envs.reset()
    obs, reward, _, _, info = step(envs)
    assert obs.shape == (n_envs, n_agents, 4)
    each = 1 + obs[..., 0]
    assert np.array_equal(info["agent_rewards"], each)
    wanted = {"mean": each.mean(1), "sum": each.sum(1), "agents": each}[team]
    np.testing.assert_allclose(reward, wanted, rtol=1e-6, strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_a_mixed_team_in_each_action_mode(mode):
    envs, twin = make(mixed=True, action_mode=mode), paid(n_envs=2, mixed=True, action_mode=mode)
    envs.reset(seed=0), twin.reset(0)
    for _ in range(20):
        actions = envs.action_space.sample()
        assert actions[0] in envs.single_action_space
        assert np.array_equal(envs.step(actions)[0], twin.step(actions)[0])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_timeouts_are_truncated(mode):
    envs = make(max_steps=4, autoreset_mode=mode)
    envs.reset()
    results = [step(envs) for _ in range(14)]
    steps = [k + 1 for k, result in enumerate(results) if result[3].any()]
    assert steps == ([4, 9, 14] if mode is AutoresetMode.NEXT_STEP else [4, 8, 12])
    assert not any(result[2].any() for result in results)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episode_statistics_do_not_drift(mode):
    envs = vector.RecordEpisodeStatistics(make(3, max_steps=3, autoreset_mode=mode))
    envs.reset()
    step(envs)
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    for _ in range(16):
        step(envs)
    assert len(envs.return_queue) >= 12
    assert set(envs.return_queue) == set(envs.length_queue) == {3}


def test_every_mode_plays_the_same_episodes():
    same, later, manual = (
        make(max_steps=1, autoreset_mode=mode) for mode in ("SameStep", "NextStep", "Disabled")
    )
    actions = same.action_space.sample()
    for envs in (same, later, manual):
        envs.reset(seed=3)
    first, _, _, _, info = same.step(actions)
    assert np.array_equal(info["final_obs"], manual.step(actions)[0])
    assert np.array_equal(info["final_obs"], later.step(actions)[0])
    assert np.array_equal(first, manual.reset()[0])
    obs, reward, _, truncated, _ = later.step(actions)
    assert np.array_equal(first, obs)
    assert not reward.any()
    assert not truncated.any()


def test_only_envs_that_ended_have_final_info():
    envs = vector.DictInfoToList(make(max_steps=3, autoreset_mode="SameStep"))
    envs.reset()
    envs.unwrapped.env.state.steps[1] = 2
    running, ended = step(envs)[4]
    assert running.keys() == {"x", "leader", "success", "agent_rewards"}
    assert ended.keys() == running.keys() | {"final_obs", "final_info"}
    assert np.array_equal(ended["final_info"]["x"], ended["final_obs"][:, 0])


def test_wrappers_of_observations_actions_and_rewards():
    envs = vector.DtypeObservation(vector.FlattenObservation(make(max_steps=3, seed=0)), np.float64)
    envs = vector.TransformObservation(envs, np.negative)
    envs = vector.ClipAction(vector.NormalizeReward(vector.NormalizeObservation(envs)))
    envs.reset()
    seen = np.stack([step(envs)[0] for _ in range(50)])
    assert seen.shape == (50, 2, 8)
    assert 0.7 < seen.std() < 1.3


@pytest.mark.parametrize("mode", AutoresetMode)
def test_editing_a_mask_of_info_harms_no_other(mode):
    envs = make(autoreset_mode=mode)
    envs.reset()
    info = step(envs)[4]
    info["_success"][:] = False
    assert info["_x"].all()
    assert step(envs)[4]["_success"].all()


@pytest.mark.parametrize("transport", ["numpy", "torch"])
def test_stored_outputs_never_change(transport):
    envs = make(3, max_steps=3, slope=1.0, transport=transport, autoreset_mode="SameStep")
    kept = [envs.reset()]
    clones = [copy.deepcopy(kept[0])]
    for _ in range(20):
        kept.append(step(envs))
        clones.append(copy.deepcopy(kept[-1]))
    kind = np.ndarray if transport == "numpy" else torch.Tensor
    assert all(type(each) is kind for each in (kept[0][0], *kept[1][:4], kept[1][4]["_final_obs"]))
    torch.testing.assert_close(kept, clones, rtol=0, atol=0)


def test_seeds_and_masks():
    envs, lone = make(3), make(1)
    obs, _ = envs.reset(seed=[5, 6, 7])
    assert np.array_equal(obs[1:2], lone.reset(seed=6)[0])
    again, _ = envs.reset(seed=[1, 9, 1], options={"reset_mask": np.array([False, True, False])})
    assert np.array_equal(again[::2], obs[::2])
    assert np.array_equal(again[1:2], lone.reset(seed=9)[0])


def test_actions_may_be_any_array():
    envs = make()
    actions, seen = envs.action_space.sample(), []
    frozen = np.broadcast_to(actions, actions.shape)
    backwards = actions[::-1].copy()[::-1]
    for form in (actions, frozen, backwards, actions.astype(float), actions.tolist()):
        envs.reset(seed=0)
        seen.append(envs.step(form)[0])
    assert all(np.array_equal(each, seen[0]) for each in seen)


def test_a_fault_keeps_its_result():
    envs = make()
    envs.reset()
    with pytest.raises(swarp.SimulationError, match="env 0") as caught:
        envs.step(np.full((2, 2, 2), np.nan))
    assert caught.value.result[0] in envs.observation_space
    assert caught.value.result[1].tolist() == [1, 1]


def test_bad_input_is_refused():
    assert SwarpVectorEnv(paid()).metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    with pytest.raises(ValueError, match="make_vec"):
        SwarpGymEnv(paid(n_envs=2))
    with pytest.raises(ValueError, match="one number"):
        SwarpGymEnv(paid(), reward="agents")
    with pytest.raises(ValueError, match="auto_reset=True"):
        SwarpVectorEnv(paid(), autoreset_mode="SameStep")
    with pytest.raises(TypeError, match="num_envs"):
        make(n_envs=3)
    for option in ("transport", "reward", "render_mode"):
        with pytest.raises(ValueError, match=option):
            make(**{option: "human"})
