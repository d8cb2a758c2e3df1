"""`SwarpEnv` under TorchRL's own checks, collectors and transforms."""

import copy
import functools

import pytest
import torch
from paid import BUILT_IN, MODES, SIZES, Paid, group, paid
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector, MultiSyncCollector
from torchrl.envs import EnvBase, RewardSum, SerialEnv, StepCounter, TransformedEnv, check_env_specs
from torchrl.objectives.value.functional import td0_return_estimate

import swarp
from swarp.evaluation import random_policy
from swarp.interop.torchrl import ResumeEpisodes, SwarpEnv

pytestmark = group

OBS, ACTION, REWARD = (("agents", key) for key in ("observation", "action", "reward"))


def homing(tensordict):
    return tensordict.set(ACTION, -tensordict[OBS][..., :2].clamp(-1, 1))


def staggered(env):
    env.env.state.steps = torch.arange(env.env.n_envs) % env.env.max_steps


def assert_same(ours, theirs):
    assert set(ours.keys(True)) == set(theirs.keys(True))
    for key, value in ours.items(True):
        assert value.shape == theirs[key].shape, key
        assert value.device == theirs[key].device, key
    assert (ours == theirs).all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_meets_its_specs(name):
    env = SwarpEnv(name, n_envs=3, device="cpu", max_steps=2, global_state=True)
    check_env_specs(env, break_when_any_done="both")
    for name, members in env.env.groups.acting.items():
        space = env.full_action_spec_unbatched[name, "action"].space
        bounds = (bound[members.rows, : members.act_dim] for bound in env.env.action_bounds)
        assert all(map(torch.equal, (space.low, space.high), bounds))
    if env.env.groups.whole:
        assert env.group_map == {"agents": [f"agent_{i}" for i in range(env.env.n_agents)]}
    assert torch.equal(env.reset()["state"], env.env.global_state())


@pytest.mark.parametrize(("n_agents", "n_envs"), SIZES)
def test_a_value_meets_its_own_agents_reward_after_minibatching(n_agents, n_envs):
    env = SwarpEnv(paid(n_agents=n_agents, n_envs=n_envs, slope=1.0, max_steps=3))
    check_env_specs(env)
    batch = env.rollout(5, break_when_any_done=False).reshape(-1)
    batch = batch[torch.randperm(5 * n_envs)[:4]]["next"]
    assert batch[REWARD].shape == (4, n_agents, 1)
    assert torch.equal(batch[REWARD], 1 + batch[OBS][..., :1])
    assert torch.equal(batch["agents", "info", "x"], batch[OBS][..., :1])
    assert torch.equal(batch["info", "leader"], batch[OBS][:, 0, :2])


@pytest.mark.parametrize("mode", MODES)
def test_a_mixed_team_in_each_action_mode(mode):
    env = SwarpEnv(paid(n_envs=3, mixed=True, action_mode=mode))
    check_env_specs(env)
    actions = env.rollout(40, break_when_any_done=False)[ACTION]
    if mode == "continuous":
        assert actions[..., 1, 0].min() >= 0 > actions[..., 0, 0].min()
    else:
        most, counts = actions.amax((0, 1)), env.env.action_counts
        assert ((most < counts) & (most >= counts // 2)).all()


def test_the_envs_options_carry_over():
    options = {"frame_skip": 2, "frame_stack": 3, "info_keys": ["x"], "stack_info": ["x"]}
    env = SwarpEnv(Paid, n_envs=2, device="cpu", action_mode="discrete", **options)
    check_env_specs(env)
    assert env.full_action_spec[ACTION].space.n == 9
    last = env.rollout(2)[:, -1]["next"]
    assert last[OBS].shape == (2, 2, 12)
    assert last["agents", "info", "x"].shape == (2, 2, 3)
    assert set(last["info"].keys()) == {"success"}
    assert (last[REWARD] == 2).all()


def test_a_collector_stores_what_the_bare_env_gives():
    env = SwarpEnv("navigation", n_envs=7, device="cpu", max_steps=5)
    collector = Collector(env, homing, frames_per_batch=7 * 10, total_frames=7 * 20)
    staggered(env)
    twin = copy.deepcopy(env.env)
    obs = twin.observe()
    for step in torch.cat(list(collector), 1).unbind(1):
        assert torch.equal(step[OBS], obs)
        last, reward, terminated, truncated, info = twin.step(step[ACTION])
        assert torch.equal(step["next"][OBS], last)
        assert torch.equal(step["next"][REWARD][..., 0], reward)
        assert torch.equal(step["next", "truncated"][:, 0], truncated)
        assert torch.equal(step["next", "agents", "info", "distance"][..., 0], info["distance"])
        obs = twin.reset_at(terminated | truncated)


@pytest.mark.parametrize("stagger", [False, True])
def test_the_short_path_gives_what_torchrls_own_does(stagger):
    runs = []
    for method in (SwarpEnv.step_and_maybe_reset, EnvBase.step_and_maybe_reset):
        env = SwarpEnv(paid(n_envs=3, max_steps=5, slope=1.0), global_state=True)
        present, kept = env.reset(), []
        if stagger:
            staggered(env)
        present["memory"] = TensorDict(cell=torch.ones(3, 5), batch_size=[3])
        for _ in range(12):
            present["agents", "loc"] = present[OBS] + 1
            present["memory", "cell"] = present["memory", "cell"] + 1
            stored, present = method(env, homing(present))
            kept += [(stored, stored.clone()), (present.copy(), present.clone())]
        for stored, clone in kept:
            assert_same(stored, clone)
        runs.append([clone for _, clone in kept])
    for ours, theirs in zip(*runs, strict=True):
        assert_same(ours, theirs)


def test_a_timeout_is_truncated_and_bootstrapped():
    env = SwarpEnv(paid(n_envs=2, max_steps=4))
    after = next(iter(Collector(env, homing, frames_per_batch=24)))["next"]
    assert after["truncated"][..., 0].tolist() == [[False, False, False, True] * 3] * 2
    assert torch.equal(after["done"], after["truncated"])
    reward = after[REWARD][:, :, 0]
    target = td0_return_estimate(0.5, 10 * torch.ones_like(reward), reward, after["terminated"])
    assert (target == 6).all()


def test_an_ending_is_terminated():
    env = SwarpEnv("navigation", n_envs=2, device="cpu")
    present = env.reset()
    env.env.state.goal[1] = env.env.state.pos[1]
    after = env.step(present.set(ACTION, torch.zeros(2, 4, 2)))["next"]
    assert after["terminated"].tolist() == after["done"].tolist() == [[False], [True]]
    assert not after["truncated"].any()


def test_transforms_count_each_episode_alone():
    env = TransformedEnv(SwarpEnv(paid(n_envs=3, max_steps=3)))
    env.append_transform(RewardSum([REWARD], [("agents", "return")], reset_keys=["_reset"]))
    env.append_transform(StepCounter())
    check_env_specs(env)
    first = env.reset()
    staggered(env)
    steps = env.rollout(12, homing, auto_reset=False, tensordict=first, break_when_any_done=False)
    later = steps["next"][:, 3:]
    ends = later[later["done"][..., 0]]
    assert len(ends) == 9
    assert (ends["agents", "return"] == 3).all()
    assert (ends["step_count"] == 3).all()


def test_seeds_and_partial_resets():
    env, twin = SwarpEnv(paid(n_envs=3)), paid(n_envs=3)
    env.set_seed(7)
    assert torch.equal(env.reset()[OBS], twin.reset(7))
    present = env.reset(seed=[4, 5, 6])
    assert torch.equal(present[OBS], twin.reset([4, 5, 6]))
    mask = torch.tensor([False, True, False])
    assert torch.equal(env.reset(present.set("_reset", mask[:, None]))[OBS], twin.reset_at(mask))


@pytest.mark.slow
def test_a_collector_in_two_processes():
    options = {"n_envs": 3, "device": "cpu", "max_steps": 4, "seed": 0}
    makers = [functools.partial(SwarpEnv, "giveway", env_offset=k, **options) for k in (0, 3)]
    collector = MultiSyncCollector(makers, frames_per_batch=48, total_frames=48, cat_results=0)
    try:
        batch = next(iter(collector)).clone()
    finally:
        collector.shutdown()
    twin = swarp.make("giveway", auto_reset=True, **options | {"n_envs": 6})
    starts = [twin.reset() for _ in range(4)]
    assert any(torch.equal(batch[OBS][:, 0], start) for start in starts)
    assert batch["next", "truncated"][..., 0].tolist() == [[False, False, False, True] * 2] * 6


@pytest.mark.parametrize("transformed", [False, True])
def test_an_env_outside_the_step_mask_stays(transformed):
    env = SwarpEnv(paid(n_envs=3, seed=0, frame_stack=2))
    twin, mask = copy.deepcopy(env.env), torch.tensor([True, False, True])
    env = TransformedEnv(env, StepCounter()) if transformed else env
    present, first = env.reset(), twin.reset()
    before, actions = twin.snapshot()["state"], torch.ones(3, 2, 2)
    stepped = twin.step(actions)[0]
    actions[1] = torch.nan
    after = env.step(present.set(ACTION, actions).set("_step", mask))["next"]
    assert torch.equal(after[OBS], stepped.where(mask[:, None, None], first))
    assert after[REWARD][:, 0, 0].tolist() == [1, 0, 1]
    for name, old in before.items():
        assert torch.equal(env.env.state[name][1], old[1]), name
        assert torch.equal(env.env.state[name][mask], twin.state[name][mask]), name


def test_a_rollout_until_all_are_done_holds_those_that_are():
    env = SwarpEnv(paid(n_envs=3, max_steps=3))
    first = env.reset()
    staggered(env)
    after = env.rollout(
        9, auto_reset=False, tensordict=first, break_when_any_done=False, break_when_all_done=True
    )["next"]
    assert env.env.state.steps.tolist() == [3, 3, 3]
    assert after["truncated"][:, -1].all()


@pytest.mark.parametrize("seed", [None, 5])
def test_copies_of_a_checked_env_share_episodes_only_under_a_given_seed(seed, fresh_seeds):
    env = SwarpEnv(paid(n_envs=2))
    env.reset()
    env.set_seed(seed)
    first, second = SerialEnv(2, lambda: copy.deepcopy(env)).reset()[OBS]
    assert torch.equal(first, second) == (seed is not None)


def collector_of(wrap):
    env = wrap(SwarpEnv(paid(n_envs=2, max_steps=1, seed=0)))
    policy = TensorDictModule(torch.nn.Linear(4, 2), [OBS], [ACTION])
    return Collector(env, policy, frames_per_batch=8)


@pytest.mark.parametrize("saves", [True, False])
def test_a_resumed_collector_goes_on_to_new_episodes(saves, fresh_seeds):
    def wrap(env):
        return TransformedEnv(env, ResumeEpisodes()) if saves else env

    first, second = collector_of(wrap), collector_of(wrap)
    batches = iter(first)
    played = next(batches)[OBS].clone()
    second.load_state_dict(first.state_dict())
    resumed = next(iter(second))[OBS][:, 1:]  # it had begun its first episode before the load
    assert not torch.isin(resumed[..., 0], played[..., 0]).any()
    assert torch.equal(resumed, next(batches)[OBS][:, 1:]) == saves


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_gives_named_observations_and_positions(name):
    env = SwarpEnv(name, n_envs=2, device="cpu", named_observations=True, positions=True)
    present = env.reset()
    assert env.observation_spec.is_in(present)
    obs, state = env.env.observe(), env.env.state
    for key, members in env.env.groups.acting.items():
        own = present[key]
        assert torch.equal(torch.cat([*own["observation"].values()], -1), members.observation(obs))
        assert torch.equal(own["position"], state.pos[:, members.rows])
        assert torch.equal(own["velocity"], state.vel[:, members.rows])


def test_a_name_holds_each_frame_through_partial_resets():
    options = {"n_envs": 3, "device": "cpu", "max_steps": 3, "frame_stack": 2}
    env = SwarpEnv("navigation", named_observations=True, positions=True, **options)
    check_env_specs(env)
    first = env.reset()
    staggered(env)
    steps = env.rollout(5, auto_reset=False, tensordict=first, break_when_any_done=False)
    now, after = steps["agents"], steps["next", "agents"]
    assert torch.equal(now["observation", "pos"][..., 2:], now["position"])
    both = torch.cat([now["position"], after["position"]], -1)
    assert torch.equal(after["observation", "pos"], both)


def test_a_fault_keeps_its_result():
    env = SwarpEnv(paid(n_envs=3))
    actions = random_policy(env.env)(None)
    actions[1] = torch.nan
    with pytest.raises(swarp.SimulationError, match="env 1") as caught:
        env.step_and_maybe_reset(env.reset().set(ACTION, actions))
    assert torch.equal(caught.value.result[OBS], env.env.observe())


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="TorchRL resets"):
        SwarpEnv(paid(auto_reset=True))
    with pytest.raises(ValueError, match="TorchRL resets"):
        SwarpEnv("paid", auto_reset=True)
    with pytest.raises(ValueError, match="copy=True"):
        SwarpEnv(paid(copy=False))
    with pytest.raises(TypeError, match="give n_envs to swarp"):
        SwarpEnv(paid(), n_envs=2)
    with pytest.raises(ValueError, match="returns a dict"):
        SwarpEnv(paid(), named_observations=True)
    with pytest.raises(ValueError, match="runs on cpu"):
        SwarpEnv(paid()).to("meta")
