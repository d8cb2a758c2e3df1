"""What a call asks of a GPU, counted on the CPU with the GPU's schedules."""

import contextlib
from collections import Counter
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from twins import actions_for, assert_same, started

from swarp._compiler.memory import Block
from swarp._engine import copies, queue
from swarp._engine.cuda import block_layout
from swarp._runtime.wrappers.hooks import HookState

pytestmark = pytest.mark.xdist_group("navigation")

FREE = {"empty", "empty_like", "detach"}  # these launch nothing, and wait for nothing


class Operations(TorchDispatchMode):
    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if (name := function.overloadpacket.__name__) not in FREE:
            self.seen[name] += 1
        return function(*args, **kwargs or {})


@contextlib.contextmanager
def counted():
    """Counts launches, replays, waits, copies of many tensors, and each of torch's operations."""
    seen = Counter()

    def counting(name, method):
        def call(*args):
            seen[name] += 1
            return method(*args)

        return call

    with contextlib.ExitStack() as stack:
        for owner, name in [(queue.Queue, n) for n in ("launch", "replay", "wait")]:
            stack.enter_context(
                mock.patch.object(owner, name, counting(name, getattr(owner, name)))
            )
        copy = counting("copy all", copies.Copier._run)
        stack.enter_context(mock.patch.object(copies.Copier, "_run", copy))
        stack.enter_context(Operations(seen))
        yield seen


def warm(**options):
    env = started(max_steps=2, auto_reset=True, **options)
    plan = actions_for(env, 5)
    env.step(plan[0])
    return env, plan


# The graph's one plain launch sends it the addresses of this call's tensors.
WAYS = {
    "block": ({"schedule": "block"}, {"launch": 1}),
    "block with use_graph": ({"schedule": "block", "use_graph": True}, {"launch": 1}),
    "phased graph": ({"use_graph": True}, {"launch": 1, "replay": 1}),
}
each_way = pytest.mark.parametrize(("options", "expected"), WAYS.values(), ids=WAYS)


@each_way
@pytest.mark.parametrize("copy", [True, False])
def test_a_step_or_a_reset_copies_nothing_and_never_waits(options, expected, copy):
    env, plan = warm(copy=copy, **options)
    mask = torch.arange(5) == 2
    for call, given_to_it in [(env.reset_at, mask), *((env.step, each) for each in plan)]:
        with counted() as seen:
            call(given_to_it)
        assert seen == expected


def test_a_rollout_is_one_launch():
    env, plan = warm(schedule="block")
    env.rollout(plan[:1])
    with counted() as seen:
        env.rollout(plan)
    assert seen == {"launch": 1}


@each_way
def test_a_gradient_takes_one_copy_to_save_the_state_and_one_launch_back(options, expected):
    env, plan = warm(**options)
    leaves = [actions.requires_grad_() for actions in plan.clone()]
    env.step(leaves[0])[1].sum().backward()
    env.detach()
    env.step(leaves[1])
    with counted() as seen:
        obs, reward, *_ = env.step(leaves[2])
    assert seen == expected | {"copy all": 2}  # the second updates `env.state`
    seeds = [torch.ones_like(obs), torch.ones_like(reward)]
    with counted() as seen:
        torch.autograd.grad([obs, reward], leaves[2], seeds)
    assert seen == expected


def test_a_torch_hook_draws_without_a_copy_from_the_host():
    """On the meta device, anything made on the host shows as a tensor of another device."""
    state = {name: tensor.to("meta") for name, tensor in dict(started().state).items()}
    devices = set()

    class Devices(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            devices.update(t.device.type for t in (*args, result) if isinstance(t, torch.Tensor))
            assert function.overloadpacket.__name__ != "lift_fresh"  # `torch.tensor` of host data
            return result

    s = HookState(state.__getitem__, set(state), 0)
    with Devices():
        shapes = [s.uniform(4, 2).shape, s.normal().shape]
    assert shapes == [(5, 4, 2), (5,)]
    assert devices == {"meta"}


@pytest.mark.parametrize("threads", ["one", "fibers"])
def test_the_copying_kernel_copies_any_bytes_and_no_others(threads, request):
    if threads == "fibers":
        request.getfixturevalue("fibers")
    copier = copies.Copier(queue.queue_of(torch.device("cpu")))
    sizes = st.integers(0, 70) | st.sampled_from([copies.PART, 3 * copies.PART + 5])
    piece = st.tuples(st.integers(0, 17), st.integers(0, 17), sizes)

    @settings(max_examples=20, deadline=None, derandomize=True, database=None)
    @given(st.lists(piece, min_size=1, max_size=4), st.sampled_from([1, 1, 1, 70]))
    def check(pieces, repeats):
        pieces = pieces + [(0, 3, 21)] * (2 * repeats - 2)  # 138 take two launches
        sources = [torch.randint(1, 256, (n + 40,), dtype=torch.uint8) for *_, n in pieces]
        targets = [torch.zeros_like(source) for source in sources]
        rows = list(zip(targets, sources, pieces, strict=True))
        copier([(t.data_ptr() + a, s.data_ptr() + b, n) for t, s, (a, b, n) in rows])
        for target, source, (a, b, n) in rows:
            assert_same(target[a : a + n], source[b : b + n])
            assert target.count_nonzero() == n

    check()


@settings(deadline=None, derandomize=True, database=None)
@given(st.integers(1, 2000), st.integers(1, 10**6), st.integers(1, 200))
def test_blocks_spread_a_batch_over_the_card_within_its_limits(team, n_envs, multiprocessors):
    block = block_layout.backward_block(team, 0)
    envs = block_layout.envs_per_block(block, n_envs, multiprocessors)
    assert 1 <= envs <= block.envs
    assert block.threads <= 1024
    assert block.threads % 32 == 0
    if envs < block.envs:  # only so that no multiprocessor needs a second block
        assert -(-n_envs // envs) <= multiprocessors


@pytest.mark.parametrize(("n_envs", "blocks"), [(1024, 128), (4096, 128), (16384, 512)])
def test_an_h100_gets_about_a_block_for_each_multiprocessor_or_more(n_envs, blocks):
    block = Block(threads=128, envs=32, team=4, offsets={}, nbytes=0)
    assert n_envs / block_layout.envs_per_block(block, n_envs, 132) == blocks


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 5), st.integers(0, 5)), max_size=12))
def test_fields_that_live_together_never_share_bytes(specs):
    sizes = {str(k): 16 * size for k, (size, _, _) in enumerate(specs)}
    lives = {str(k): {(0, m) for m in range(a, a + b + 1)} for k, (_, a, b) in enumerate(specs)}
    offsets = block_layout._allocate(sizes, lives, 32, 512)
    taken = Counter(
        (moment, byte)
        for name, offset in offsets.items()
        for moment in lives[name]
        for byte in range(offset, offset + sizes[name])
    )
    assert all(32 <= byte < 512 and count == 1 for (_, byte), count in taken.items())
    assert len(offsets) == len(sizes) or sum(sizes.values()) > 480
