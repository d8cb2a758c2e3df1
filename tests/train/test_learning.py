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
from swarp.train import RECIPES, Config, Recipe
from swarp.train import trainer as trainer_module
from swarp.train.curriculum import MIN_EPISODES, Curriculum
from swarp.train.distributions import MAX_MEAN, SCALES, Gaussian, by_slot
from swarp.train.normalizers import Normalizer

pytestmark = pytest.mark.xdist_group("navigation")

quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)


def test_each_recipe_is_a_valid_one():
    for name, changes in RECIPES.items():
        assert Config(scenario=name, device="cpu").resolved().recipe.items() >= changes.items()


@pytest.mark.parametrize(("n_envs", "precision"), [(1, "float32"), (4, "bfloat16")])
def test_each_stored_step_holds_what_its_own_agent_saw_did_and_got(started, n_envs, precision):
    recipe = {"n_envs": n_envs, "steps": 4, "minibatches": 1, "epochs": 1, "precision": precision}
    trainer = started("navigation", recipe=recipe)
    trainer.iterate()
    twin = trainer.config.make(n_envs=n_envs, auto_reset=True, device="cpu")
    obs = twin.restore(trainer.env.snapshot())
    learner = trainer.learners["agents"]
    part, actor = learner.part, learner.actor
    assert_same(
        copied(part.working.network.state_dict()),
        {
            name: each.to(getattr(torch, precision))
            for name, each in actor.network.state_dict().items()
        },
    )
    trainer.rollout.collect(torch.Generator().manual_seed(0))
    for t in range(4):
        torch.testing.assert_close(part.obs.seen[t], actor.normalizer(obs).to(part.obs.seen))
        obs, reward, *_, info = twin.step(actor.distribution.action(part.samples[:, t]))
        assert_same([part.rewards[t], part.obs.final[t]], [reward, info["final_obs"]])
    # Before any update, every ratio is 1 only if samples, observations and densities line up.
    metrics = learner.update(0, torch.Generator().manual_seed(0))
    assert abs(metrics["kl"]) < 1e-5
    assert metrics["clipped"] == metrics["skipped"] == 0


def test_updates_stop_once_the_policy_has_moved_too_far_and_the_rate_then_adapts(started):
    def rows(iterations, **recipe):
        trainer = started(recipe={"learning_rate": 0.3, "epochs": 4} | recipe)
        return [trainer.iterate() for _ in range(iterations)]

    assert rows(1, max_kl=1e30, target_kl=None)[0]["skipped"] == 0
    assert all(0.5 < row["skipped"] < 1 for row in rows(8, target_kl=None))
    adapted = rows(12, target_kl=0.01)[-4:]
    assert [row["skipped"] for row in adapted] == [0] * 4
    assert 0.005 < sum(row["kl"] for row in adapted) / 4 < 0.02


def test_a_gradient_that_is_not_finite_changes_nothing_and_is_counted(started):
    trainer = started()
    trainer.iterate()
    learner = trainer.learners["agents"]

    def state():
        return copied(learner.optimizer.state_dict() | {"weights": learner.optimizer.weights})

    before = state()
    learner.part.samples[:] = torch.nan
    assert learner.update(0, torch.Generator())["skipped"] == 1
    assert_same(state(), before)
    assert trainer.iterate()["skipped"] == 0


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


@pytest.mark.parametrize(
    ("scenario", "recipe", "env"),
    [
        ("navigation", {}, {"schedule": "block"}),
        ("navigation", {"network": "attention", "neighbours": 2}, {"frame_stack": 2}),
        (
            "Duel",
            {"network": "gru", "critic": "state", "self_play": 0.5},
            {"action_mode": "discrete"},
        ),
    ],
)
def test_all_that_cuda_captures_stays_on_the_device(started, scenario, recipe, env):
    trainer = started(scenario, recipe=recipe, env=env | {"schedule": "block"})
    trainer.iterate()
    learner = next(iter(trainer.learners.values()))
    for work in (trainer.rollout._play, learner.estimate, learner.differentiate, learner.apply):
        with Forbidding() as mode:
            work()
        assert mode.count > 10
        assert mode.seen == set()


def test_the_rate_falls_to_its_floor(started):
    recipe = {"anneal_steps": 128, "learning_rate": 0.01, "final_rate": 0.2, "target_kl": None}
    trainer = started(recipe=recipe)
    rates = [trainer.iterate()["learning_rate"] for _ in range(4)]
    assert rates == pytest.approx([0.01, 0.006, 0.002, 0.002])


@torch.no_grad()
def test_the_mean_and_the_scale_are_bounded_and_actions_span_their_limits():
    low, high = torch.tensor([[0.0, -2.0], [0.0, -1.0]]), torch.tensor([[0.1, 2.0], [0.2, 1.0]])
    gaussian, extremes = Gaussian(*by_slot(low, high)), torch.tensor([1e6, -1e6]).view(2, 1, 1)
    gaussian.log_scale[:] = extremes
    gaussian.constrain()
    assert gaussian.log_scale.exp().flatten().tolist() == pytest.approx(SCALES[::-1])
    share = (1 + torch.tensor([MAX_MEAN, -MAX_MEAN]).tanh()) / 2
    greedy = gaussian.action(gaussian.mode(extremes.expand(2, 1, 2)))
    torch.testing.assert_close(greedy[0], low + (high - low) * share)


def test_an_evaluation_ends_early_only_if_its_first_episodes_fall_short(started, monkeypatch):
    monkeypatch.setattr(trainer_module, "PILOT_EPISODES", 2)
    easy, hard = (started("navigation", recipe={"target": target}) for target in (0.1, 0.9))
    full, pilot = easy.evaluate(), hard.evaluate()
    assert len(full.returns) == 8
    torch.testing.assert_close(pilot.returns, full.returns[:2])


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


def test_training_starts_easy_and_is_judged_at_the_runs_full_difficulty(started):
    trainer = started(env={"difficulty": 0.5}, recipe={"pace": 0.1})
    assert trainer.iterate()["difficulty"] == 0
    trainer.curriculum.level = 1.0
    trainer.iterate()
    assert 0.4 < trainer.env.scenario.difficulty <= trainer.eval_env.scenario.difficulty == 0.5
    assert "difficulty" not in started(recipe={"pace": 0}).iterate()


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


def test_a_scenario_in_torch_trains_and_a_passing_success_counts(started):
    trainer = started(Timer)
    row = [trainer.iterate() for _ in range(2)][-1]
    assert row["solve_rate"] == trainer.evaluate().solve_rate == 1
    assert row["info/seven"] == pytest.approx(7)


def test_steps_in_which_an_agent_is_not_alive_are_left_out_of_the_update(started):
    def updated(nonsense):
        trainer = started("tag")
        trainer.iterate()
        learner = trainer.learners["pursuers"]
        part = learner.part
        trainer.rollout.collect(torch.Generator().manual_seed(0))
        part.alive_before[2:, ::2, 1] = part.alive_after[1:, ::2, 1] = False
        for tensor in (part.rewards, part.outputs, part.samples):
            tensor[..., ~part.alive_before] = nonsense
        before = learner.critic.normalizer.powers[2].clone()
        metrics = learner.update(0, torch.Generator().manual_seed(0))
        living = learner.returns.view_as(part.rewards)[part.alive_before].square().mean()
        torch.testing.assert_close(learner.critic.normalizer.powers[2], before.lerp(living, 0.05))
        assert metrics["skipped"] == 0
        return metrics, learner.optimizer.weights

    torch.testing.assert_close(updated(0.0), updated(50.0), rtol=0, atol=0)


def test_only_the_living_are_counted_in_the_statistics_of_observations():
    obs = torch.randn(9, 3, 2, generator=torch.Generator().manual_seed(0))
    alive, normalizer = obs[..., 0] > 0, Normalizer(2)
    for mask in (alive, torch.zeros_like(alive)):
        normalizer.update(normalizer.moments(obs, mask))
        torch.testing.assert_close(normalizer.mean, obs[alive].mean(0))
        torch.testing.assert_close(normalizer.variance, obs[alive].var(0, correction=0))
