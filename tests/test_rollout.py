"""`env.rollout` is a `step` for each action."""

import pytest
import torch
from twins import NOISE, RUNNERS, actions_for, assert_same, play, started

from swarp import SimulationError
from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("navigation")

EPISODES = {"max_steps": 4, "auto_reset": True}
VARIANTS = RUNNERS | {
    "no resets": {"auto_reset": False},
    "no copies": {"copy": False},
    "noise": NOISE,
    "stacked": {"frame_stack": 2},
    "many envs": {"n_envs": 1003},
}


def stacked(steps):
    return {name: torch.stack([step[name] for step in steps]) for name in steps[0]}


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_it_gives_the_bits_of_steps_and_they_are_the_callers(options):
    env, twin = started(**EPISODES | options), started(**EPISODES | options)
    ours, theirs = [], []
    for seed, steps in enumerate([9, 9, 1, 3]):
        ours += [named(env.rollout(actions_for(env, steps, seed))), *play(env, 1)]
        theirs += [stacked(play(twin, steps, seed)), *play(twin, 1)]
    assert_same(ours, theirs)
    assert_same(dict(env.state), dict(twin.state))


def test_threads_change_nothing():
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            env = started(n_envs=301, **EPISODES)
            results.append(env.rollout(actions_for(env, 12)))
    finally:
        torch.set_num_threads(threads)
    assert_same(*results)


def test_its_gradient_is_that_of_steps():
    env, twin = started(**EPISODES), started(**EPISODES)
    plan = actions_for(env, 6).requires_grad_()
    ours, theirs = env.rollout(plan)[1].sum(), sum(twin.step(each)[1].sum() for each in plan)
    [gradient], [expected] = (torch.autograd.grad(loss, plan) for loss in (ours, theirs))
    assert gradient.any()
    assert_same(gradient, expected)


def test_a_fault_is_raised_with_the_whole_result():
    env, twin = started(**EPISODES), started(**EPISODES)
    plan = actions_for(env, 9)
    expected = twin.rollout(plan)[0]
    plan[1, 4, 0, 0] = torch.nan
    with pytest.raises(SimulationError, match=r"non-finite action.* env 4$") as caught:
        env.rollout(plan)
    assert_same(caught.value.result[0][:, :4], expected[:, :4])


@pytest.mark.parametrize(
    ("actions", "error", "message"),
    [
        (torch.zeros(5, 4, 2), ValueError, r"shape \[5, 5, 4, 2\]"),
        (torch.zeros(0, 5, 4, 2), ValueError, "T > 0"),
        (torch.tensor(1.0), ValueError, "T > 0"),
        (torch.zeros(2, 5, 4, 2, dtype=torch.long), TypeError, "floating point"),
        (torch.zeros(1, 5, 4, 2).expand(10**11, -1, -1, -1), MemoryError, "a rollout of"),
    ],
)
def test_bad_actions_are_refused_and_change_nothing(actions, error, message):
    env = started()
    with pytest.raises(error, match=message):
        env.rollout(actions)
    assert not env.state.steps.any()
