"""Every way of running a step gives the same bits."""

import itertools

import pytest
import torch
import warp as wp
from twins import RUNNERS, actions_for, assert_same, play, rows, started

from swarp.engine import cuda, team
from swarp.engine.build import TILE
from swarp.engine.runners import MIN_WORK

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


def test_a_block_of_many_threads_equals_a_block_of_one(monkeypatch):
    alone = staggered(n_envs=70, schedule="block")
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)
    together = staggered(n_envs=70, schedule="block")
    assert_same(play(together, 16), play(alone, 16))
    assert_same(dict(together.state), dict(alone.state))


@pytest.mark.parametrize("scenario", CROWDED)
def test_an_env_plays_the_same_in_a_batch_of_any_size(scenario):
    whole = play(staggered(scenario, n_envs=3 * TILE_ENVS), 16)
    for size in (1, 2, 7, 8, 9, 31, 33, TILE_ENVS - 1, TILE_ENVS, TILE_ENVS + 1, 2 * TILE_ENVS + 1):
        for first in (0, 5):
            part = play(staggered(scenario, n_envs=size, env_offset=first), 16)
            assert_same(part, rows(whole, slice(first, first + size)))


@pytest.mark.parametrize("openmp", [True, False], ids=["torch's threads", "our own"])
def test_the_thread_count_may_change_at_any_step(set_threads, monkeypatch, openmp):
    workers, run = [], team.run
    monkeypatch.setattr(team, "run", lambda job: (workers.append(job.workers), run(job)))
    monkeypatch.setattr(team._Process, "forked", not openmp)
    set_threads(1)
    alone, shared = (staggered(n_envs=5 * MIN_WORK // 4 + 3) for _ in range(2))
    for threads in (2, 5, 3, 1, 8):
        set_threads(1)
        expected = play(alone, 3)
        set_threads(threads)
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
    captures, capture = [], cuda.capture
    monkeypatch.setattr(cuda, "capture", lambda *args: captures.append(args) or capture(*args))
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
