"""The public contract of `Environment`: its results, endings, resets and random streams."""

import random

import numpy as np
import pytest
import torch
from twins import NOISE, RUNNERS, Beacon, actions_for, assert_same, copied, play, rows, started

import swarp
from swarp import Holonomic, Scenario, WorldConfig
from swarp.evaluation import solve_rate
from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("navigation")

every_runner = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
noisy_runners = pytest.mark.parametrize(
    "runner", [NOISE, NOISE | RUNNERS["torch"], RUNNERS["graph"]], ids=["fused", "torch", "graph"]
)


def idle(env):
    return env.step(0 * actions_for(env, 1)[0])


def solve(env, index):
    """Put some envs' agents on their goals."""
    env.state.pos[index] = env.state.goal[index]


def test_make_works_as_it_stands():
    env = swarp.make("giveway")
    assert env.device.type == ("cuda" if torch.cuda.is_available() else "cpu")
    assert (env.n_envs, env.n_agents, env.obs_dim, env.act_dim, env.max_steps) == (1, 4, 30, 2, 300)
    assert not env.auto_reset
    obs = env.reset()
    assert (obs.shape, obs.dtype) == ((1, 4, 30), torch.float32)
    assert swarp.expert(env)(obs).shape == (1, 4, 2)
    assert solve_rate(env, swarp.expert(env)) == 1.0


@every_runner
@pytest.mark.parametrize("auto_reset", [False, True])
def test_results_have_the_promised_shapes_and_dtypes(runner, auto_reset):
    env = started(auto_reset=auto_reset, **runner)
    found = {name: (tuple(t.shape), t.dtype) for name, t in named(idle(env)).items()}
    obs, each, flag = ((5, 4, 18), torch.float32), ((5, 4), torch.float32), ((5,), torch.bool)
    assert found == {
        "obs": obs,
        "reward": each,
        "terminated": flag,
        "truncated": flag,
        "info['success']": flag,
        "info['collisions']": ((5, 4), torch.int32),
        **{f"info[{name!r}]": each for name in ("distance", "progress", "crowding")},
        **({"info['final_obs']": obs} if auto_reset else {}),
    }
    assert env.state.pos.shape == env.state.vel.shape == (5, 4, 2)


@pytest.mark.parametrize("n_envs", [1, 2, 3, 7])
@pytest.mark.parametrize("n_agents", [1, 2, 3, 17])
def test_each_value_stays_with_its_env_and_agent(n_envs, n_agents):
    env = started(Beacon, n_envs=n_envs, n_agents=n_agents)
    line = torch.linspace(-0.9, 0.9, n_agents)
    start = torch.stack(torch.broadcast_tensors(line, torch.arange(n_envs)[:, None] / 10), -1)
    env.state.pos, actions = start, 0.05 * actions_for(env, 1)[0]
    obs, reward, terminated, truncated, info = env.step(actions)
    pos = start + actions * env.world.dt
    torch.testing.assert_close(obs, torch.cat([pos, env.state.goal - pos], -1))
    torch.testing.assert_close(reward, -(env.state.goal - pos).norm(dim=-1))
    assert terminated.shape == truncated.shape == info["success"].shape == (n_envs,)
    assert [bound.shape for bound in env.action_bounds] == [(n_agents, 2)] * 2


@noisy_runners
def test_auto_reset_gives_the_bits_of_step_then_reset_at(runner):
    auto, manual = (started(max_steps=5, auto_reset=on, **runner) for on in (True, False))
    endings = []
    for t, actions in enumerate(actions_for(auto, 12)):
        if t == 2:
            solve(auto, 1), solve(manual, 1)
            actions[1] = 0
        ours, theirs = named(auto.step(actions)), named(manual.step(actions))
        done = theirs["terminated"] | theirs["truncated"]
        assert_same(ours.pop("info['final_obs']")[done], theirs["obs"][done])
        assert_same(ours, theirs | {"obs": manual.reset_at(done)})
        assert_same(dict(auto.state), dict(manual.state))
        endings.append(int(done.sum()))
    assert endings == [0, 0, 1, 0, 4, 0, 0, 1, 0, 4, 0, 0]


@every_runner
def test_reward_flags_and_info_describe_the_step_before_the_reset(runner):
    env = started(auto_reset=True, success_bonus=7.0, crowding_penalty=0.0, **runner)
    solve(env, 2)
    obs, reward, terminated, truncated, info = idle(env)
    assert terminated.tolist() == info["success"].tolist() == [False, False, True, False, False]
    assert not truncated.any()
    assert reward[2].tolist() == [7.0] * 4
    assert info["distance"][2].max() < 1e-6
    assert not info["final_obs"][2, :, 4:6].any()
    assert (obs[2, :, 4:6].norm(dim=-1) > 0.05).all()
    assert env.state.steps.tolist() == [1, 1, 0, 1, 1]


@every_runner
def test_a_timeout_is_not_an_ending(runner):
    env = started(max_steps=4, auto_reset=True, **runner)
    for step in range(1, 13):
        _, _, terminated, truncated, info = idle(env)
        assert truncated.tolist() == [step in (4, 8, 12)] * 5
        assert not (terminated | info["success"]).any()


@every_runner
def test_without_auto_reset_an_ended_env_goes_on(runner):
    env, endless = started(max_steps=2, **runner), started(**runner)
    solve(env, 0), solve(endless, 0)
    assert idle(env)[2][0] & idle(endless)[2][0]
    for ours, theirs in zip(play(env, 4), play(endless, 4), strict=True):
        assert ours.pop("truncated").all()
        assert not theirs.pop("truncated").any()
        assert_same(ours, theirs)
    assert env.state.steps.tolist() == [5] * 5
    assert env.state.vel[0].all()


@noisy_runners
def test_resetting_one_env_leaves_the_others_bit_equal(runner):
    twins = [started(n_envs=8, max_steps=6, auto_reset=True, **runner) for _ in range(3)]
    plain, emptied, reset = twins
    last = [play(env, 3)[-1]["obs"] for env in twins]
    chosen = torch.arange(8) == 3
    assert_same(emptied.reset_at(chosen & False), last[1])
    obs = reset.reset_at(chosen)
    assert_same(obs[~chosen], last[2][~chosen])
    assert (obs[3, :, :2] != last[2][3, :, :2]).all()
    expected = play(plain, 15)
    assert_same(play(emptied, 15), expected)
    assert_same(rows(play(reset, 15), ~chosen), rows(expected, ~chosen))


@noisy_runners
def test_a_seed_forgets_the_history(runner):
    used = started(seed=1, max_steps=4, auto_reset=True, **runner)
    play(used, 9)
    used.reset_at(torch.arange(5) < 2)
    fresh = swarp.make("navigation", **used.scenario.options(), **used.settings.options())
    assert_same(used.reset(seed=7), fresh.reset(seed=7))
    assert_same(play(used, 9), play(fresh, 9))


@pytest.mark.parametrize("scenario", ["navigation", "giveway"])
def test_an_idle_agents_first_progress_is_zero(scenario):
    env = started(scenario, max_steps=3, auto_reset=True)
    play(env, 3)
    assert not idle(env)[4]["progress"].any()
    play(env, 1)
    env.reset()
    assert not idle(env)[4]["progress"].any()


def test_the_seed_of_make_is_the_seed_of_reset():
    assert_same(started(seed=9).observe(), started().reset(seed=9))


def test_no_seed_env_or_episode_replays_another():
    env = started(n_envs=8)
    seeds = (0, 1, 2, 2**32, 2**32 + 1, 2**63 - 1)
    starts = [env.reset(seed if episode == 0 else None) for seed in seeds for episode in range(4)]
    assert len(torch.cat(starts)[:, 0, :2].unique(dim=0)) == 8 * 4 * len(seeds)


@noisy_runners
def test_a_shard_plays_its_envs_episodes(runner):
    whole = play(started(n_envs=7, max_steps=3, auto_reset=True, **runner), 8)
    shard = started(n_envs=3, env_offset=4, max_steps=3, auto_reset=True, **runner)
    assert_same(play(shard, 8), rows(whole, slice(4, 7)))


def test_noise_has_its_deviation_and_is_new_each_step():
    noisy, clean = started(n_envs=512, **NOISE), started(n_envs=512)
    assert (noisy.observe() - clean.observe()).std() == pytest.approx(0.01, rel=0.03)
    speeds = []
    for _ in range(2):
        idle(noisy)
        speeds.append(noisy.state.vel.flatten().clone())
        assert speeds[-1].std() == pytest.approx(0.1, rel=0.05)
    assert torch.stack(speeds).corrcoef()[0, 1].abs() < 0.06


@every_runner
def test_global_generators_are_untouched(runner):
    def states():
        return torch.get_rng_state().tolist(), repr(np.random.get_state()), random.getstate()

    before = states()
    env = started(max_steps=2, auto_reset=True, **runner)
    env.step(swarp.expert(env)(env.reset(seed=3)))
    play(env, 3)
    env.restore(env.snapshot())
    assert states() == before


def test_torchs_defaults_do_not_matter():
    expected = play(started(), 2)
    env = started()
    plan = actions_for(env, 2)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            env = started()
            steps = [copied(named(env.step(actions))) for actions in plan]
            env.restore(env.snapshot())
            assert env.action_bounds[0].dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same(steps, expected)


@every_runner
@pytest.mark.parametrize("copy", [True, False])
def test_an_env_passes_in_and_out_of_inference_mode(runner, copy):
    with torch.inference_mode():
        env = started(copy=copy, **runner)
        env.state.pos[0] *= 1.0
        steps = play(env, 2)
    env.configure(success_bonus=3.0)
    env.state.pos[0] *= 1.0
    twin = started(**runner)
    assert_same(steps + play(env, 2), play(twin, 2) + play(twin, 2))


@every_runner
def test_close_is_idempotent_and_the_env_goes_on(runner):
    with started(**runner) as env:
        steps = play(env, 2)
        env.close()
    env.close()
    twin = started(**runner)
    assert_same(steps + play(env, 2), play(twin, 2) + play(twin, 2))


def test_actions_are_clamped_to_physical_bounds():
    wild, tame = started(max_speed=0.5), started(max_speed=0.5)
    low, high = wild.action_bounds
    assert_same((low, high), (torch.full((4, 2), -0.5), torch.full((4, 2), 0.5)))
    actions = 1e30 * actions_for(wild, 1)[0]
    assert_same(wild.step(actions), tame.step(actions.clamp(low, high)))


class Lift(swarp.Dynamics):
    actions = (swarp.unsigned("max_speed"),)

    def rates(self, e: int, i: int, u, pos):
        return [0.0, u[0]]


class Mixed(Scenario):
    n_agents: int = 2

    def world(self):
        return WorldConfig(agents=[Holonomic(control="force"), Lift(max_speed=0.5)])

    def success(self, e: int) -> bool:
        return self.steps[e] % 2 == 0

    def terminated(self, e: int, success: bool) -> bool:
        return self.succeeded[e]


def test_unused_slots_of_a_mixed_team_are_ignored():
    env, twin = started(Mixed), started(Mixed)
    assert [bound.tolist() for bound in env.action_bounds] == [
        [[-5, -5], [0, -1]],
        [[5, 5], [0.5, 1]],
    ]
    for junk in (0.7, 1e9, torch.nan):
        actions = actions_for(env, 1)[0]
        expected = twin.step(actions)
        actions[:, 1, 1] = junk
        assert_same(env.step(actions)[:2], expected[:2])


def test_terminated_reads_this_steps_verdict():
    env = started(Mixed, copy=False)
    assert [bool(idle(env)[2].any()) for _ in range(4)] == [False, True, False, True]


def test_doubling_a_mass_halves_the_acceleration():
    env = started(Mixed)
    env.state.pos = [[0.0, 0.0], [0.5, 0.5]]
    env.state.mass[1] *= 2
    env.step(torch.ones(5, 2, 2))
    torch.testing.assert_close(env.state.vel[:2, 0], torch.tensor([[0.05] * 2, [0.025] * 2]))


@every_runner
@pytest.mark.parametrize(
    "options", [{"crowding_penalty": 0.5, "margin": 0.4}, {"max_speed": 0.3}, {"agent_radius": 0.1}]
)
def test_an_option_changed_after_stepping_acts_as_if_given_to_make(runner, options):
    env = started(auto_reset=True, **runner)
    before = play(env, 7)
    env.configure(**options)
    env.max_steps = 3
    expected = started(auto_reset=True, max_steps=3, seed=4, **options, **runner)
    assert_same(env.reset(seed=4), expected.observe())
    assert_same(play(env, 7), play(expected, 7))
    assert_same(env.action_bounds, expected.action_bounds)
    env.reset(seed=0)
    assert not torch.equal(play(env, 2)[1]["reward"], before[1]["reward"])


def test_envs_that_share_kernels_do_not_share_options():
    env, other = started(Beacon), started(Beacon)
    other.configure(weight=2.0)
    assert_same(2 * idle(env)[1], idle(other)[1])


@every_runner
def test_crowding_counts_each_contact_once(runner):
    env = started(n_envs=3, crowding_penalty=1.0, **runner)
    env.state.pos = [[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]]
    env.state.pos[1, 1] = torch.tensor([-0.4, -0.5])
    env.state.pos[2, 3, 0] = 0.95
    _, reward, _, _, info = idle(env)
    expected = torch.tensor([[0, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1]], dtype=torch.int32)
    assert_same(info["collisions"], expected)
    torch.testing.assert_close(reward, -expected.float(), rtol=0, atol=1e-4)


def test_one_wall_among_many_counts_once():
    env = started("giveway", n_envs=2)
    env.state.pos[..., 1][:, :2] = 0.0
    env.state.pos[..., 0][:, 2:] = 0.0
    env.state.pos[1, 0, 1] = 0.02
    expected = torch.tensor([[0.0, 0, 0, 0], [1, 0, 0, 0]])
    torch.testing.assert_close(idle(env)[4]["crowding"], expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("scenario", ["navigation", "giveway"])
def test_100_000_starts_are_inside_apart_and_unsolved(scenario):
    env = started(scenario, n_envs=25_000)
    first, second = torch.triu_indices(4, 4, 1)
    for _ in range(4):
        env.reset()
        pos = env.state.pos
        assert pos.abs().max() <= 0.95
        assert (pos[:, first] - pos[:, second]).norm(dim=-1).min() >= 0.1
        if scenario == "giveway":
            assert pos.abs().amin(-1).max() <= 0.07 - 0.05
        assert not idle(env)[4]["success"].any()
