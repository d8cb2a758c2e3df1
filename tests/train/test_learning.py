"""The trainer's pieces compute what they should."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from twins import assert_same, copied

import swarp
from swarp.evaluation import Episodes, Z
from swarp.scenarios import SCENARIOS
from swarp.train import RECIPES, Config, Recipe
from swarp.train.curriculum import MIN_EPISODES, Curriculum
from swarp.train.networks import MAX_MEAN, SCALES, Actor, Critic, Normalizer
from swarp.train.ranks import Ranks
from swarp.train.trainer import Trainer

pytestmark = pytest.mark.xdist_group("navigation")

quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)


def started(config):
    trainer = Trainer(config.resolved(), Ranks(torch.device("cpu")))
    trainer.start()
    return trainer


def test_each_built_in_scenario_has_a_recipe():
    built_in = {name for name, cls in SCENARIOS.items() if cls.__module__.startswith("swarp.")}
    assert RECIPES.keys() == built_in
    for name, changes in RECIPES.items():
        assert Config(scenario=name).resolved().recipe.items() >= changes.items()


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_a_timeout_keeps_the_last_observations_value_and_an_ending_does_not(tiny, ending):
    reach = {"truncated": 1e-6, "terminated": 0.05}[ending]
    trainer = started(tiny("navigation", env={"max_steps": 4, "goal_radius": reach}))
    trainer.iterate()
    rollout, learner = trainer.rollout, trainer.learners["agents"]
    part, norm = learner.part, learner.value_norm
    trainer.env.reset()
    if ending == "terminated":
        trainer.env.state.goal = trainer.env.state.pos
        trainer.env.state.max_speed = 1e-3
    rollout.collect(torch.Generator().manual_seed(0))
    t = {"truncated": 3, "terminated": 0}[ending]
    assert getattr(rollout, ending)[t].all()
    assert not torch.equal(part.final_obs[t], part.obs[t + 1])
    with torch.no_grad():
        learner.critic.last.bias += 10.0  # an untrained critic's values are too near zero to tell
        value = norm.denormalize(learner.critic(part.actor.normalizer(part.final_obs[t]), None))
    assert value.abs().min() > 1e-4
    learner.estimate()
    kept = trainer.recipe.gamma * value[..., 0] * (ending == "truncated")
    torch.testing.assert_close(learner.returns.view(8, 8, 4)[t], part.rewards[t] + kept)


@pytest.mark.parametrize("n_envs", [1, 4])
def test_each_stored_step_holds_what_its_own_agent_saw_did_and_got(tiny, n_envs):
    config = tiny("navigation", recipe={"n_envs": n_envs, "steps": 4, "minibatches": 1})
    trainer = started(config)
    twin = config.make(n_envs=n_envs, auto_reset=True, device="cpu")
    obs = twin.restore(trainer.env.snapshot())
    rollout, learner = trainer.rollout, trainer.learners["agents"]
    part = learner.part
    rollout.collect(torch.Generator().manual_seed(0))
    for t in range(4):
        assert_same(part.obs[t], obs)
        obs, reward, *_ = twin.step(trainer.policies.actors["agents"].squash(part.samples[t]))
        assert_same(part.rewards[t], reward)
    # Before any update, every ratio is 1 only if samples, observations and densities line up.
    learner.recipe = learner.recipe.replace(epochs=1)
    metrics = learner.update(0, torch.Generator().manual_seed(0))
    assert abs(metrics["kl"]) < 1e-5
    assert metrics["clipped"] == metrics["skipped"] == 0


def test_updates_stop_once_the_policy_has_moved_too_far(tiny):
    recipe = {"learning_rate": 0.3, "epochs": 8}
    free, held = (started(tiny(recipe=recipe | {"max_kl": kl})).iterate() for kl in (1e9, 0.01))
    assert free["skipped"] == 0
    assert 0.5 < held["skipped"] < 1


def test_a_gradient_that_is_not_finite_changes_nothing_and_is_counted(tiny):
    trainer = started(tiny())
    trainer.iterate()
    before = copied(trainer.policies.actors["agents"].named_parameters())
    trainer.rollout.parts["agents"].samples[:] = torch.nan
    assert trainer.learners["agents"].update(0, torch.Generator())["skipped"] == 1
    assert_same(copied(trainer.policies.actors["agents"].named_parameters()), before)


class Forbidding(TorchDispatchMode):
    """Notes the operations that read a device or copy from the host, which no graph can hold."""

    NAMES = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select", "equal", "is_nonzero")

    def __init__(self):
        super().__init__()
        self.seen, self.count = set(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen |= {function.overloadpacket.__name__} & set(self.NAMES)
        self.count += 1
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("env", [{}, {"frame_stack": 2}])
def test_all_that_cuda_captures_stays_on_the_device(tiny, env):
    trainer = started(tiny("navigation", env=env | {"schedule": "block"}))
    trainer.iterate()
    learner = trainer.learners["agents"]
    for work in (trainer.rollout._play, learner.estimate, learner.differentiate, learner.apply):
        with Forbidding() as mode:
            work()
        assert mode.count > 10
        assert mode.seen == set()


def test_the_rate_falls_to_its_floor(tiny):
    trainer = started(tiny(recipe={"anneal_steps": 128, "learning_rate": 0.01, "final_rate": 0.2}))
    rates = [trainer.iterate()["learning_rate"] for _ in range(4)]
    assert rates == pytest.approx([0.01, 0.006, 0.002, 0.002])
    assert float(trainer.learners["agents"].optimizer.param_groups[0]["lr"]) == pytest.approx(0.002)


def test_the_mean_and_the_scale_are_bounded_and_actions_span_their_limits():
    low, high = torch.tensor([[0.0, -2.0], [0.0, -1.0]]), torch.tensor([[0.1, 2.0], [0.2, 1.0]])
    actor = Actor(3, low, high, 8, 0.5, 0).requires_grad_(False)
    actor.last.bias[:] = actor.log_scale[:] = torch.tensor([1e6, -1e6])
    actor.bound_scale()
    assert actor.log_scale.exp().tolist() == pytest.approx(SCALES[::-1])
    share = (1 + torch.tensor([MAX_MEAN, -MAX_MEAN]).tanh()) / 2
    torch.testing.assert_close(actor(torch.zeros(1, 2, 3))[0], low + (high - low) * share)


def test_the_critic_sees_its_own_team_and_no_other():
    obs = torch.randn(2, 3, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    [grad] = torch.autograd.grad(Critic(5, 0, 16, 0)(obs, torch.zeros(2, 0))[0, 0, 0], obs)
    assert grad[0].any(-1).all()
    assert not grad[1].any()


@quick
@given(st.integers(1, 6), st.integers(2, 9), st.floats(-100, 100), st.integers(0, 99))
def test_the_normalizer_holds_the_moments_of_all_that_it_has_seen(batches, size, offset, seed):
    data = offset + torch.randn(batches, size, 3, generator=torch.Generator().manual_seed(seed))
    normalizer = Normalizer(3)
    for batch in data:
        normalizer.update(normalizer.moments(batch))
    variance, mean = torch.var_mean(data, (0, 1), correction=0)
    torch.testing.assert_close(normalizer.mean, mean, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(normalizer.variance, variance, rtol=1e-3, atol=5e-3)


@quick
@given(st.floats(0, 1), st.integers(MIN_EPISODES, 999), st.floats(0, 1), st.floats(0.1, 0.9))
def test_difficulty_follows_success_both_ways_within_its_range(level, ended, share, pass_rate):
    curriculum, solved = Curriculum(level), round(share * ended)
    curriculum.advance(ended, solved, Recipe(pace=0.1, pass_rate=pass_rate))
    assert 0 <= curriculum.level <= 1
    assert abs(curriculum.level - level) <= 0.1 + 1e-9
    if 0 < level < 1 and abs(surplus := solved / ended - pass_rate) > 1e-6:
        assert (curriculum.level - level) * surplus > 0


def test_a_few_episodes_wait_for_more():
    curriculum = Curriculum(0.5)
    curriculum.advance(MIN_EPISODES - 1, MIN_EPISODES - 1, Recipe())
    assert curriculum.level == 0.5
    curriculum.advance(1, 1, Recipe())
    assert curriculum == Curriculum(0.5 + Recipe().pace)


def test_training_starts_easy_and_is_judged_at_the_runs_full_difficulty(tiny):
    trainer = started(tiny(env={"difficulty": 0.5}, recipe={"pace": 0.1}))
    assert trainer.iterate()["difficulty"] == 0
    trainer.curriculum.level = 1.0
    trainer.iterate()
    assert 0.4 < trainer.env.scenario.difficulty <= trainer.eval_env.scenario.difficulty == 0.5
    assert "difficulty" not in started(tiny(recipe={"pace": 0})).iterate()


@quick
@given(st.integers(1, 5000), st.floats(0, 1))
def test_an_intervals_ends_are_the_rates_that_the_count_lies_z_deviations_from(n, share):
    solved = torch.arange(n) < round(share * n)
    episodes = Episodes(solved, solved.float(), solved.long(), solved.long())
    low, high = episodes.interval
    assert low - 1e-12 <= episodes.solve_rate <= high + 1e-12
    assert low < high
    for end in (low, high):
        deviation = math.sqrt(end * (1 - end) / n)
        assert abs(episodes.solve_rate - end) == pytest.approx(Z * deviation, abs=1e-6)


class Timer(swarp.scenarios.SCENARIOS["navigation"]):
    """Succeeds for a moment, never ends, and reports a metric of its own."""

    def torch_success(self, s):
        return s.steps == 2

    def torch_terminated(self, s):
        return s.steps < 0

    def torch_reward(self, s):
        s.info["seven"] = 0 * s.reward + 7
        return s.reward


def test_a_scenario_in_torch_trains_and_a_passing_success_counts(tiny, monkeypatch):
    monkeypatch.setattr(swarp.registry, "_entries", lambda kept={}: kept)
    swarp.register_scenario("timer", Timer)
    trainer = started(tiny("timer"))
    row = [trainer.iterate() for _ in range(2)][-1]
    assert row["solve_rate"] == trainer.evaluate().solve_rate == 1
    assert row["info/seven"] == pytest.approx(7)


def test_steps_in_which_an_agent_is_not_alive_are_left_out_of_the_update(tiny):
    def updated(nonsense):
        trainer = started(tiny("tag"))
        trainer.iterate()
        learner = trainer.learners["pursuers"]
        part = learner.part
        trainer.rollout.collect(torch.Generator().manual_seed(0))
        part.alive_before[2:, ::2, 1] = part.alive_after[1:, ::2, 1] = False
        for tensor in (part.rewards, part.noise, part.samples):
            tensor[~part.alive_before] = nonsense
        before = learner.value_norm.running_mean_sq.clone()
        metrics = learner.update(0, torch.Generator().manual_seed(0))
        living = learner.returns.view_as(part.rewards)[part.alive_before].square().mean()
        torch.testing.assert_close(learner.value_norm.running_mean_sq, before.lerp(living, 0.05))
        assert metrics["skipped"] == 0
        return metrics, learner.actor.state_dict(), learner.critic.state_dict()

    torch.testing.assert_close(updated(0.0), updated(50.0), rtol=0, atol=0)


def test_only_the_living_are_counted_in_the_statistics_of_observations():
    obs = torch.randn(9, 3, 2, generator=torch.Generator().manual_seed(0))
    alive, normalizer = obs[..., 0] > 0, Normalizer(2)
    for mask in (alive, torch.zeros_like(alive)):
        normalizer.update(normalizer.moments(obs, mask))
        torch.testing.assert_close(normalizer.mean, obs[alive].mean(0))
        torch.testing.assert_close(normalizer.variance, obs[alive].var(0, correction=0))
