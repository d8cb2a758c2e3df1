"""Every way of running a step gives the same bits."""

import itertools

import pytest
import torch
import warp as wp
from twins import RUNNERS, actions_for, assert_same, play, rows, started

from swarp import Scenario
from swarp._engine import queue
from swarp._engine.build import TILE
from swarp._engine.cpu import threads
from swarp._engine.cpu.runner import MIN_WORK

pytestmark = pytest.mark.xdist_group("navigation")

EPISODES = {"max_steps": 7, "auto_reset": True}
CROWDED = {"navigation": {"agent_radius": 0.15}, "giveway": {}}
TILE_ENVS = TILE // 4


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def staggered(scenario="navigation", **options):
    """An env whose episodes end at different steps, and whose agents touch things."""
    env = started(scenario, **EPISODES, **CROWDED[scenario], **options)
    env.state.steps = env.state.env_index % 7
    return env


@pytest.mark.parametrize(
    ("scenario", "runner"),
    [("navigation", "block"), *itertools.product(CROWDED, ["phased", "graph"])],
)
@pytest.mark.parametrize("copy", [True, False])
def test_the_gpus_schedule_equals_the_cpus(scenario, runner, copy):
    fused = staggered(scenario, n_envs=70)
    other = staggered(scenario, n_envs=70, copy=copy, **RUNNERS[runner])
    for seed in range(3):
        expected = play(fused, 10, seed)
        assert any(step["info['crowding']"].max() > 0.99 for step in expected)
        assert_same(play(other, 10, seed), expected)
        mask = torch.arange(70) % 3 == seed
        assert_same(other.reset_at(mask), fused.reset_at(mask))
        assert_same(dict(other.state), dict(fused.state))


@pytest.mark.parametrize("multiprocessors", [3, 7, 132])
@pytest.mark.usefixtures("fibers")
def test_blocks_of_any_size_give_the_same_bits(monkeypatch, multiprocessors):
    monkeypatch.setattr(queue.Queue, "multiprocessors", multiprocessors)
    fused, block = staggered(n_envs=70), staggered(n_envs=70, schedule="block")
    assert block._backend._runner.envs_per_block == {3: 24, 7: 12, 132: 8}[multiprocessors]
    assert_same(play(block, 16), play(fused, 16))
    assert_same(dict(block.state), dict(fused.state))


@pytest.mark.parametrize("runner", ["block", "graph"])
@pytest.mark.usefixtures("fibers")
def test_the_gpus_gradient_is_the_cpus(runner):
    grads = []
    for env in (staggered(n_envs=37), staggered(n_envs=37, **RUNNERS[runner])):
        plan = (0.6 * actions_for(env, 9)).requires_grad_()
        env.state.radius = radius = env.state.radius.clone().requires_grad_()
        loss = sum(t.sin().sum() for actions in plan for t in env.step(actions)[:2])
        grads.append(torch.autograd.grad(loss, [plan, radius]))
    assert all(grad.any() for grad in grads[0])
    torch.testing.assert_close(*grads, rtol=1e-4, atol=1e-4)  # their sums have another order


class Bearing(Scenario):
    n_agents: int = 1

    def observe(self, e: int, i: int):
        return [wp.atan2(self.vel[e, i][1], self.vel[e, i][0])]


def test_the_sign_of_a_zero_turns_no_angle_round_in_one_schedule_alone():
    for schedule in ("fused", "block"):
        env = started(Bearing, dtype=torch.float64, schedule=schedule)
        env.state.vel = [-1.0, -0.0]
        assert (env.observe() == torch.pi).all()


@pytest.mark.parametrize("scenario", CROWDED)
def test_an_env_plays_the_same_in_a_batch_of_any_size(scenario):
    whole = play(staggered(scenario, n_envs=3 * TILE_ENVS), 16)
    for size in (1, 2, 7, 8, 9, 31, 33, TILE_ENVS - 1, TILE_ENVS, TILE_ENVS + 1, 2 * TILE_ENVS + 1):
        for first in (0, 5):
            part = play(staggered(scenario, n_envs=size, env_offset=first), 16)
            assert_same(part, rows(whole, slice(first, first + size)))


@pytest.mark.parametrize("openmp", [True, False], ids=["torch's threads", "our own"])
def test_the_thread_count_may_change_at_any_step(set_threads, monkeypatch, openmp):
    workers, run = [], threads.run
    monkeypatch.setattr(threads, "run", lambda job: (workers.append(job.workers), run(job)))
    monkeypatch.setattr(threads._Process, "forked", not openmp)
    set_threads(1)
    alone, shared = (staggered(n_envs=5 * MIN_WORK // 4 + 3) for _ in range(2))
    for count in (2, 5, 3, 1, 8):
        set_threads(1)
        expected = play(alone, 3)
        set_threads(count)
        assert_same(play(shared, 3), expected)
    assert workers[::3] == [2, 5, 3, 5]


def test_a_fault_on_another_thread_is_reported(set_threads):
    set_threads(2)
    env = staggered(n_envs=MIN_WORK)
    [actions] = actions_for(env, 1)
    actions[-1] = torch.nan
    with pytest.raises(ValueError, match=f"env {MIN_WORK - 1}$"):
        env.step(actions)


def test_a_graph_is_captured_once_whatever_numbers_change(monkeypatch):
    env = staggered(use_graph=True)
    play(env, 1)
    captures, capture = [], queue.Queue.capture
    monkeypatch.setattr(
        queue.Queue, "capture", lambda *args: captures.append(args) or capture(*args)
    )
    snapshot = env.snapshot()
    env.configure(margin=0.1, agent_radius=0.1, dt=0.02)
    env.max_steps, env.state.mass = 3, 2.0
    env.reset(seed=4)
    play(env, 4)
    env.restore(snapshot)
    play(env, 1)
    assert not captures
    env.close()
    play(env, 2)
    assert len(captures) == 1
