"""Who owns what a call returns."""

import gc
import tracemalloc
import weakref

import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from twins import RUNNERS, actions_for, assert_same, copied, play, started

from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("navigation")

EPISODES = {"max_steps": 3, "auto_reset": True}
every_runner = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
warp_runners = pytest.mark.parametrize("runner", ["fused", "phased", "block", "graph"])


def saved_by_autograd(tensor):
    weight = torch.ones(tensor.shape, requires_grad=True)
    loss = (weight * tensor).sum()
    return lambda: torch.autograd.grad(loss, weight)[0]


def kept_as(keep, read):
    return lambda tensor: lambda kept=keep(tensor): read(kept)  # noqa: B008


KEEPERS = {
    "tensor": kept_as(lambda t: t, lambda t: t),
    "view": kept_as(lambda t: t[None], lambda t: t[0]),
    "detach": kept_as(torch.Tensor.detach, lambda t: t),
    "numpy": kept_as(torch.Tensor.numpy, torch.from_numpy),
    "dlpack": kept_as(torch.from_dlpack, lambda t: t),
    "shared memory": kept_as(torch.Tensor.share_memory_, lambda t: t),
    "autograd": saved_by_autograd,
}


@pytest.mark.parametrize("keeper", KEEPERS.values(), ids=KEEPERS)
@pytest.mark.parametrize("runner", ["fused", "graph", "torch"])
def test_stored_outputs_never_change(runner, keeper):
    env, kept = started(**EPISODES, **RUNNERS[runner]), []
    for t, actions in enumerate(actions_for(env, 20)):
        outputs = named(env.step(actions)) | {"reset": env.reset_at(torch.arange(5) == t % 5)}
        kept += [(keeper(tensor), tensor.clone()) for tensor in outputs.values()]
        del outputs
    env.close()
    play(env, 5)
    for read, expected in kept:
        assert_same(read().to(expected.dtype), expected)


@pytest.mark.parametrize("every", [1, 2, 3, 5])
def test_keeping_a_few_outputs_is_as_safe_as_keeping_all(every):
    env, twin, kept = started(**EPISODES), started(**EPISODES), []
    for t, (actions, expected) in enumerate(zip(actions_for(env, 40), play(twin, 40), strict=True)):
        outputs, name = named(env.step(actions)), list(expected)[t % len(expected)]
        assert_same(outputs, expected)
        kept += [(outputs[name][1:], expected[name][1:])] * (t % every == 0)
        del outputs
    assert_same(*zip(*kept, strict=True))


@every_runner
def test_the_caller_may_overwrite_its_outputs(runner):
    env, twin = started(**EPISODES, **runner), started(**EPISODES, **runner)
    for actions, expected in zip(actions_for(env, 7), play(twin, 7), strict=True):
        given = actions.clone()
        for name, tensor in named(env.step(given)).items():
            assert_same(tensor, expected[name])
            tensor.fill_(1)
        assert_same(given, actions)
        env.observe().fill_(torch.nan)
        env.action_bounds[1].zero_()


def test_dropped_outputs_are_reused():
    env, decoys, addresses = started(), [], set()
    for actions in actions_for(env, 10):
        addresses.add(env.step(actions)[0].data_ptr())
        decoys.append(torch.empty(5, 4, env.obs_dim))  # these would take memory that was freed
    assert len(addresses) == 1


@warp_runners
def test_without_copies_a_step_allocates_nothing(runner):
    env = started(copy=False, **EPISODES, **RUNNERS[runner])
    plan = actions_for(env, 200).unbind()
    addresses = [tensor.data_ptr() for tensor in named(env.step(plan[0])).values()]
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
        for actions in plan[:7]:
            result = env.step(actions)
        torch.empty(123, dtype=torch.uint8)  # shows that an allocation would be seen
    assert [e.cpu_memory_usage for e in profiled.events() if e.cpu_memory_usage > 0] == [123]
    assert [tensor.data_ptr() for tensor in named(result).values()] == addresses

    tracemalloc.start()
    try:
        for actions in plan:
            env.step(actions)
        gc.collect()
        grown, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert grown < 16 * len(plan)


@warp_runners
def test_without_copies_results_may_feed_the_next_call(runner):
    env, twin = started(copy=False, max_steps=2, **RUNNERS[runner]), started(max_steps=2)
    ours, theirs = env.observe(), twin.observe()
    for _ in range(5):
        result, expected = env.step(ours[..., 4:6]), twin.step(theirs[..., 4:6])
        assert_same(copied(named(result)), named(expected))
        ours, theirs = env.reset_at(result[3]), twin.reset_at(expected[3])
        assert_same(ours, theirs)


@warp_runners
def test_without_copies_a_graph_that_saved_an_output_fails(runner):
    env = started(copy=False, **RUNNERS[runner])
    first, second = actions_for(env, 2)
    read = saved_by_autograd(env.step(first)[0])
    env.step(second)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        read()


@every_runner
def test_outputs_outlive_their_env_and_do_not_keep_it(runner):
    env = started(**runner)
    outputs = named(env.step(actions_for(env, 1)[0])) | {"pos": env.state.pos}
    expected, backend = copied(outputs), weakref.ref(env._backend)
    del env
    gc.collect()
    assert backend() is None
    play(started(seed=1, **runner), 3)
    assert_same(outputs, expected)
