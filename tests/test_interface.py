"""The settings that every adapter inherits."""

import pytest
import torch

import swarp
from swarp.evaluation import random_policy, solve_rate
from swarp.testing import gradient_errors, oracle_mismatch
from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("interface")

DOUBLE = {"dtype": torch.float64, "device": "cpu"}
SKIPPING = {"frame_skip": 3, "substeps": 2, "info_keys": ["progress"], **DOUBLE}


def navigation(**options):
    env = swarp.make("navigation", **{"n_envs": 6, "device": "cpu"} | options)
    return env, env.reset()


def assert_same(ours, theirs):
    torch.testing.assert_close(named(ours), named(theirs), rtol=0, atol=1e-12)


def agrees_with_oracle(env):
    return max(oracle_mismatch(env, 12).values()) == 0


class TestDiscreteActions:
    def test_a_choice_is_the_digits_of_evenly_spread_values(self):
        env, _ = navigation(action_mode="discrete", action_bins=5)
        twin, _ = navigation()
        assert env.action_counts.tolist() == [25] * 4
        choices = torch.tensor([0, 12, 7, 23]).expand(6, 4)
        values = torch.tensor([[-1, -1], [0, 0], [-0.5, 0], [1, 0.5]]).expand(6, 4, 2)
        assert_same(env.step(choices), twin.step(values))
        assert agrees_with_oracle(env)

    def test_multi_discrete_follows_each_envs_limits(self):
        env, _ = navigation(action_mode="multi_discrete")
        assert env.action_counts.tolist() == [[3, 3]] * 4
        env.state.max_speed[1] = 0.25
        env.state.pos = torch.tensor([[-0.5, -0.5], [0.5, 0.5], [-0.5, 0.5], [0.5, -0.5]])
        env.step(torch.tensor([2, 1], dtype=torch.int32).expand(6, 4, 2).numpy())
        torch.testing.assert_close(env.state.vel[:2, 0], torch.tensor([[1, 0], [0.25, 0]]))
        assert agrees_with_oracle(env)

    @pytest.mark.parametrize("bad", [-1, 25, 2**32])
    def test_a_choice_out_of_range_names_its_env(self, bad):
        env, _ = navigation(action_mode="discrete", action_bins=5)
        choices = torch.zeros(6, 4, dtype=torch.int64)
        choices[2, 1] = bad
        with pytest.raises(swarp.SimulationError, match=r"out of range.* env 2$"):
            env.step(choices)

    def test_floats_are_refused(self):
        env, _ = navigation(action_mode="discrete", action_bins=5)
        with pytest.raises(TypeError, match="discrete actions must be integers"):
            env.step(torch.zeros(6, 4))

    @pytest.mark.parametrize(
        "mode", [{"action_mode": "discrete", "action_bins": 5}, {"action_mode": "multi_discrete"}]
    )
    def test_the_expert_adapts(self, mode):
        env, _ = navigation(n_envs=128, frame_stack=2, **mode)
        assert solve_rate(env, swarp.expert(env)) > 0.9


class TestFrameSkip:
    @pytest.mark.parametrize("use_graph", [False, True])
    def test_it_equals_single_frames_up_to_each_ending(self, use_graph):
        env, _ = navigation(max_steps=7, use_graph=use_graph, **SKIPPING)
        twin, _ = navigation(max_steps=7, **SKIPPING | {"frame_skip": 1})
        for each in (env, twin):
            each.state.steps = torch.tensor([0, 4, 5, 6, 0, 0])
            each.state.goal[4] = each.state.pos[4] + 0.045 * (each.state.pos[4] < 0) - 0.02
        actions = torch.full((6, 4, 2), 0.3, dtype=torch.float64)
        frames = [(named(twin.step(actions)), twin.state.pos.clone()) for _ in range(3)]
        result = named(env.step(actions))
        for e, taken in enumerate([3, 3, 2, 1, 1, 3]):
            expected, pos = frames[taken - 1]
            expected = {name: value[e] for name, value in expected.items()}
            expected["reward"] = sum(frame["reward"][e] for frame, _ in frames[:taken])
            torch.testing.assert_close({name: value[e] for name, value in result.items()}, expected)
            assert torch.equal(env.state.pos[e], pos[e])
        assert result["truncated"].tolist() == [False, True, True, True, False, False]
        assert result["terminated"].tolist() == [False] * 4 + [True, False]

    def test_it_agrees_with_the_oracle_through_resets(self):
        assert agrees_with_oracle(navigation(max_steps=7, auto_reset=True, **SKIPPING)[0])

    def test_gradients_stop_with_the_frames(self):
        env, obs = navigation(n_envs=16, max_steps=7, auto_reset=True, **SKIPPING)
        env.state.steps = torch.arange(16) % 7
        policy = random_policy(env)
        errors = gradient_errors(
            env, 0.9 * torch.stack([policy(obs) for _ in range(3)]), ["pos", "goal"]
        )
        assert len(errors) > 10
        assert errors.max() < 1e-5


class TestInfoKeys:
    def test_only_the_chosen_are_reported_and_nothing_else_changes(self):
        env, obs = navigation(auto_reset=True, **SKIPPING | {"frame_skip": 1})
        oracle, _ = navigation(auto_reset=True, substeps=2, backend="torch", **DOUBLE)
        actions = random_policy(env)(obs)
        *ours, info = env.step(actions)
        *theirs, everything = oracle.step(actions)
        assert info.keys() == {"progress", "success", "final_obs"}
        assert_same((*ours, info), (*theirs, {name: everything[name] for name in info}))

    @pytest.mark.parametrize("option", ["info_keys", "stack_info"])
    def test_a_typo_is_refused(self, option):
        with pytest.raises(ValueError, match=f"{option} names 'distanse'.*Did you mean 'distance'"):
            navigation(backend="torch", **{option: ["distanse"]})


class TestFrameStack:
    def test_a_large_batch_stacks_as_a_small_one(self):
        runs = []
        for n_envs in (6, 400):
            env, obs = navigation(max_steps=4, frame_stack=3, auto_reset=True, n_envs=n_envs)
            env.state.steps = torch.arange(n_envs) % 4
            runs.append(env.rollout(obs[..., :2].expand(9, -1, -1, -1))[0][:, :6])
        assert torch.equal(*runs)

    @pytest.mark.parametrize("auto_reset", [False, True])
    def test_each_env_stacks_its_own_episode(self, auto_reset):
        env, stacked = navigation(
            max_steps=4, frame_stack=3, stack_info=["distance"], auto_reset=auto_reset
        )
        twin, obs = navigation(max_steps=4)
        env.state.steps = twin.state.steps = torch.arange(6) % 4
        seen, distances, policy = [[row] * 3 for row in obs], [[] for _ in obs], random_policy(twin)
        for _ in range(9):
            assert torch.equal(stacked, torch.stack([torch.cat(rows[-3:], -1) for rows in seen]))
            assert torch.equal(env.observe(), stacked)
            actions = policy(obs)
            stacked, _, _, done, info = env.step(actions)
            obs, *_, plain = twin.step(actions)
            last = info["final_obs"] if auto_reset else stacked
            stacked, fresh = stacked if auto_reset else env.reset_at(done), twin.reset_at(done)
            for e in range(6):
                seen[e].append(obs[e])
                distances[e] += [plain["distance"][e]] * (1 if distances[e] else 3)
                assert torch.equal(last[e], torch.cat(seen[e][-3:], -1))
                assert torch.equal(info["distance"][e], torch.stack(distances[e][-3:], -1))
                if done[e]:
                    seen[e], distances[e] = [fresh[e]] * 3, []

    def test_snapshots_hold_the_history_and_results_do_not(self):
        env, obs = navigation(frame_stack=2)
        actions = random_policy(env)(obs)
        obs = env.step(actions)[0]
        snapshot, kept = env.snapshot(), obs.clone()
        obs.zero_()
        expected = env.step(actions)
        assert torch.equal(expected[0][..., :18], kept[..., 18:])
        assert torch.equal(env.restore(snapshot), kept)
        assert_same(env.step(actions), expected)

    def test_gradients_reach_old_frames(self):
        env, obs = navigation(frame_stack=2, **SKIPPING)
        errors = gradient_errors(env, 0.9 * random_policy(env)(obs).expand(3, -1, -1, -1), ["pos"])
        assert len(errors) > 3
        assert errors.max() < 1e-5


class TestStarts:
    def test_each_reset_takes_a_row(self):
        catalogue = navigation(n_envs=5, seed=9)[0].snapshot()
        rows = {name: catalogue["state"][name] for name in ("pos", "goal")}
        env, obs = navigation(n_envs=2000, starts=rows, auto_reset=True, max_steps=1)
        first = env.state.start_index.clone()
        env.step(random_policy(env)(obs))
        picked = env.state.start_index
        assert torch.equal(env.state.pos, rows["pos"][picked])
        assert torch.equal(env.state.goal, rows["goal"][picked])
        assert (5 * first + picked).bincount().min() > 50  # of 80 for each pair of rows
        assert agrees_with_oracle(env)

    def test_a_snapshot_is_a_catalogue(self):
        source, obs = navigation(n_envs=1, seed=3, backend="torch")
        env, started = navigation(starts=source.snapshot(), backend="torch")
        assert torch.equal(started, obs.expand(6, -1, -1))
        assert env.state.env_index.tolist() == list(range(6))

    @pytest.mark.parametrize(
        ("starts", "message"),
        [
            ({"poss": torch.zeros(2, 4, 2)}, "Did you mean 'pos'"),
            ({"seed": torch.zeros(2)}, "cannot set 'seed'"),
            ({"pos": torch.zeros(2, 3, 2)}, r"shape \[2, 4, 2\]"),
            ({"pos": torch.zeros(0, 4, 2)}, "one length"),
            ({"pos": torch.zeros(2, 4, 2), "goal": torch.zeros(3, 4, 2)}, "one length"),
            ({"pos": torch.full((2, 4, 2), torch.nan)}, "finite"),
        ],
    )
    def test_a_bad_catalogue_is_refused(self, starts, message):
        with pytest.raises(ValueError, match=message):
            navigation(starts=starts)


class TestPartialRestore:
    @pytest.mark.parametrize(
        "envs", [[1, 4], torch.tensor([False, True, False, False, True, False])]
    )
    def test_only_the_chosen_go_back(self, envs):
        env, first = navigation()
        snapshot = env.snapshot()
        expected = env.step(random_policy(env)(first))[0]
        expected[[1, 4]] = first[[1, 4]]
        assert torch.equal(env.restore(snapshot, envs=envs), expected)
        assert env.state.steps.tolist() == [1, 0, 1, 1, 0, 1]

    def test_one_env_into_many_shares_an_episode_and_not_the_next(self):
        lone, obs = navigation(n_envs=2, seed=5)
        env, _ = navigation()
        twin, _ = navigation()
        assert torch.equal(env.restore(lone.snapshot(), source=1), obs[1].expand(6, -1, -1))
        assert (env.state.episode_key == lone.state.episode_key[1]).all()
        assert torch.equal(env.reset(), twin.reset())

    @pytest.mark.parametrize(
        ("chosen", "error"),
        [
            ({"envs": [6]}, IndexError),
            ({"source": -1}, IndexError),
            ({"envs": [1, 1]}, ValueError),
            ({"envs": [0.5]}, TypeError),
            ({"source": [0, 1]}, ValueError),
        ],
    )
    def test_bad_indices_change_nothing(self, chosen, error):
        env, _ = navigation()
        snapshot, obs = env.snapshot(), env.reset()
        with pytest.raises(error, match=r"envs|source"):
            env.restore(snapshot, **chosen)
        assert torch.equal(env.observe(), obs)


def test_a_seed_for_each_env_plays_what_a_lone_env_would():
    env, _ = navigation(n_envs=3)
    twin, _ = navigation(n_envs=3)
    obs = env.reset(seed=[7, None, 2])
    assert torch.equal(obs[1], twin.reset()[1])
    for e, seed in ((0, 7), (2, 2)):
        assert torch.equal(obs[e], navigation(n_envs=1, seed=seed)[1][0])
    again = env.reset_at(torch.tensor([False, False, True]), seed=4)
    assert torch.equal(again[:2], obs[:2])
    assert torch.equal(again[2], twin.reset(seed=4)[2])
    assert torch.equal(env.reset(seed=torch.tensor(4)), twin.reset(seed=4))
    assert torch.equal(env.reset(seed=4), twin.reset(seed=4))


@pytest.mark.parametrize(
    "options",
    [{}, {"auto_reset": True, "copy": False}, {"frame_stack": 2, "stack_info": ["collisions"]}],
)
def test_the_schema_describes_a_step_without_taking_one(options):
    env = swarp.make("navigation", n_envs=3, device="cpu", **options)
    specs = named(env.schema)
    obs = env.reset()
    assert torch.equal(obs, navigation(n_envs=3, **options)[1])
    lifetime = "owned" if options.get("copy", True) else "borrowed"
    result = named(env.step(random_policy(env)(obs)))
    assert specs == {name: (t.shape, t.dtype, lifetime) for name, t in result.items()}
    with pytest.raises(TypeError):
        env.schema.info["new"] = None


def test_the_global_state_holds_all_that_varies():
    env, _ = navigation()
    state = env.global_state()
    assert state.shape == (6, 4 * (2 + 1 + 2 + 2))
    assert torch.equal(state[:, :8], env.state.goal.flatten(1))
