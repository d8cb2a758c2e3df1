"""Streams, capture and late faults, which only a CUDA device can show."""

import contextlib
import gc
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile
from twins import Beacon, actions_for, assert_same, copied, dense_run, play, rows, started

from swarp import Lidar, SimulationError
from swarp.planning import Planner
from swarp.registry import BUILT_IN, PORTED
from swarp.scenarios import SCENARIOS
from swarp.testing.compare import TOLERANCES, named, oracle_mismatch

pytestmark = pytest.mark.gpu

WAYS = {
    "default": {},
    "use_graph": {"use_graph": True},
    "phased": {"schedule": "phased", "use_graph": False},
    "phased graph": {"schedule": "phased"},
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
DELAY = 200_000  # GPU clock cycles: long enough for unordered work to overtake


def on_gpu(scenario="navigation", **options):
    defaults = {"device": "cuda", "n_envs": 64, "max_steps": 7, "auto_reset": True}
    return started(scenario, **defaults | options)


@contextlib.contextmanager
def without_syncs():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("scenario", BUILT_IN)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_gpu_agrees_with_the_oracle(scenario, dtype):
    shares = oracle_mismatch(on_gpu(scenario, dtype=dtype))
    assert not any(shares.values()), shares


@pytest.mark.parametrize("scenario", ["navigation", "giveway"])
def test_the_gpu_agrees_with_the_cpu(scenario):
    gpu, cpu = (on_gpu(scenario, dtype=torch.float64, device=device) for device in ("cuda", "cpu"))
    torch.testing.assert_close(play(gpu, 16), play(cpu, 16), check_device=False, rtol=0, atol=1e-7)


@pytest.mark.parametrize("scenario", PORTED)
def test_a_ported_tasks_first_step_agrees_with_the_cpu(scenario):
    gpu, cpu = (on_gpu(scenario, dtype=torch.float64, device=device) for device in ("cuda", "cpu"))
    torch.testing.assert_close(play(gpu, 1), play(cpu, 1), check_device=False, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        *((name, {}) for name in SCENARIOS),
        ("navigation", {"n_agents": 17, "frame_skip": 3, "n_obstacles": 2, "lidar": Lidar()}),
        ("navigation", {"n_agents": 100, "action_noise": 0.1, "observation_noise": 0.1}),
        ("navigation", {"n_agents": 300, "info_keys": ()}),
        ("navigation", {"n_agents": 1024, "agent_radius": 0.2}),
    ],
)
def test_blocks_and_phases_give_the_same_bits(scenario, options):
    block, phased = (
        on_gpu(scenario, n_envs=301, max_steps=40, schedule=schedule, **options)
        for schedule in ("block", "phased")
    )
    assert_same(play(block, 90), play(phased, 90))
    assert_same(*(env.rollout(actions_for(env, 5)) for env in (block, phased)))
    assert_same(dict(block.state), dict(phased.state))
    assert_same(block.radius_graph(0.5), phased.radius_graph(0.5))


@pytest.mark.parametrize("scenario", BUILT_IN)
def test_the_gradient_agrees_with_the_oracles(scenario):
    grads = []
    for backend in ("warp", "torch"):
        env = on_gpu(scenario, dtype=torch.float64, backend=backend)
        low, high = env.action_bounds
        plan = (low + (high - low) * (0.5 + 0.3 * actions_for(env, 3))).requires_grad_()
        loss = sum(t.sin().sum() for actions in plan for t in env.step(actions)[:2])
        grads.append(torch.autograd.grad(loss, plan)[0])
    assert grads[1].any()
    torch.testing.assert_close(*grads, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("schedule", ["block", "phased"])
def test_the_gradient_agrees_with_the_cpus_across_resets(schedule):
    grads = []
    for how in ({"schedule": schedule}, {"device": "cpu"}):
        env = on_gpu(dtype=torch.float64, **how)
        plan = (0.6 * actions_for(env, 9)).requires_grad_()
        loss = sum(t.sin().sum() for actions in plan for t in env.step(actions)[:2])
        grads.append(torch.autograd.grad(loss, plan)[0].cpu())
    assert grads[1].any()
    torch.testing.assert_close(*grads, rtol=1e-6, atol=1e-6)


def test_a_graph_equals_plain_launches_after_options_change():
    graph, plain = (on_gpu(**WAYS[way]) for way in ("phased graph", "phased"))
    assert_same(play(graph, 9), play(plain, 9))
    for env in (graph, plain):
        env.configure(margin=0.4, max_speed=0.5)
        env.max_steps = 3
        env.reset(seed=5)
    assert_same(play(graph, 9), play(plain, 9))


@each_way
@pytest.mark.parametrize("side", [True, False], ids=["side stream", "default stream"])
def test_a_step_waits_for_actions_made_late_on_the_current_stream(way, side):
    env, twin = on_gpu(**way), on_gpu(**way)
    plan, expected, seen = actions_for(env, 1000), [], []
    for actions in plan:
        torch.cuda.synchronize()
        obs = twin.step(actions)[0]
        torch.cuda.synchronize()
        expected.append(obs.clone())
    late = torch.zeros_like(plan[0])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side else torch.cuda.default_stream()):
        for actions in plan:
            torch.cuda._sleep(DELAY)
            seen.append(env.step(late.copy_(actions))[0].clone())
    torch.cuda.synchronize()
    assert_same(torch.stack(seen), torch.stack(expected))


@each_way
@pytest.mark.parametrize("copy", [True, False])
def test_step_and_reset_at_run_inside_the_callers_graph(way, copy):
    env, twin = on_gpu(**way, copy=copy, auto_reset=False), on_gpu(auto_reset=False)
    plan = actions_for(env, 1000)
    given = plan[0].clone()

    def advance(env, actions):
        outputs = named(env.step(actions))
        return outputs | {"next": env.reset_at(outputs["terminated"] | outputs["truncated"])}

    assert_same(advance(env, given), advance(twin, given))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = advance(env, given)
    for actions in plan:
        given.copy_(actions)
        graph.replay()
        assert_same(outputs, advance(twin, actions))
    assert_same(play(env, 3), play(twin, 3))


@each_way
def test_step_and_reset_at_never_wait_and_without_copies_never_allocate(way):
    env = on_gpu(**way, copy=False)
    plan, mask = actions_for(env, 20), torch.arange(64, device=env.device) % 3 == 0
    env.step(plan[0])
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda._sleep(20_000 * DELAY)
    slept = torch.cuda.current_stream().record_event()
    with without_syncs():
        for actions in plan:
            env.step(actions)
            env.reset_at(mask)
    assert not slept.query()
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations


@each_way
def test_stored_outputs_never_change(way):
    env, twin = on_gpu(**way), on_gpu()
    assert_same([named(env.step(actions)) for actions in actions_for(env, 20)], play(twin, 20))


@each_way
def test_a_fault_is_raised_by_the_first_call_after_the_device_finds_it(way):
    env, twin = on_gpu(**way, auto_reset=False), on_gpu(auto_reset=False)
    broken, caught, steps = torch.arange(64, device=env.device) == 9, [], []
    env.state.pos[9] = torch.nan
    for actions in actions_for(env, 2):
        try:
            steps.append(copied(named(env.step(actions))))
        except SimulationError as error:
            caught.append(error.envs)
            steps.append(copied(named(error.result)))
        torch.cuda.synchronize()
    assert caught in ([[9]], [[9], [9]])
    assert_same(rows(steps, ~broken), rows(play(twin, 2), ~broken))
    assert_same(env.reset_at(broken), twin.reset_at(broken))
    assert_same(play(env, 3), play(twin, 3))


@each_way
@pytest.mark.parametrize("call", ["reset", "reset_at", "restore"])
def test_a_reset_does_not_erase_a_fault_that_the_host_has_not_seen(way, call):
    env = on_gpu(**way)
    snapshot, [actions] = env.snapshot(), actions_for(env, 1)
    everyone = torch.ones(64, dtype=torch.bool, device=env.device)
    arguments = {"reset": (), "reset_at": (everyone,), "restore": (snapshot,)}[call]
    env.step(actions)
    actions[9] = torch.nan
    torch.cuda._sleep(1000 * DELAY)
    env.step(actions)
    with pytest.raises(SimulationError, match=r"env 9$"), env:  # leaving it waits for the device
        getattr(env, call)(*arguments)


def test_a_default_step_or_rollout_is_one_kernel():
    env = on_gpu()
    plan = actions_for(env, 5)
    first = plan[0]
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        env.step(first)
        env.rollout(plan)
        torch.cuda.synchronize()
    names = [event.name for event in profiled.events() if event.device_type == DeviceType.CUDA]
    assert [name[:5] for name in names] == ["block"] * 2


def test_a_result_that_another_stream_still_reads_is_not_reused():
    env, twin, side = on_gpu(), on_gpu(), torch.cuda.Stream()
    plan, expected = actions_for(env, 5), play(twin, 5)[0]["obs"]
    obs = env.step(plan[0])[0]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(1000 * DELAY)
        late = obs.clone()
    obs.record_stream(side)
    del obs
    for actions in plan[1:]:
        env.step(actions)
    torch.cuda.synchronize()
    assert_same(late, expected)


@each_way
def test_another_thread_steps_an_env_on_the_last_gpu_and_keeps_its_own_device(way):
    last = f"cuda:{torch.cuda.device_count() - 1}"
    with ThreadPoolExecutor(1) as pool:
        env = pool.submit(on_gpu, device=last, **way).result()
        assert pool.submit(torch.cuda.current_device).result() == 0
    with ThreadPoolExecutor(1) as pool:
        steps = pool.submit(play, env, 9).result()
        assert pool.submit(torch.cuda.current_device).result() == 0
    torch.testing.assert_close(steps, play(on_gpu(), 9), rtol=0, atol=0, check_device=False)


class Jittery(Beacon):
    def torch_reward(self, s):
        return s.reward + s.uniform(self.n_agents) + s.normal(self.n_agents)


def test_a_torch_hook_that_draws_never_waits():
    env = on_gpu(Jittery)
    [actions] = actions_for(env, 1)
    with without_syncs():
        reward = env.step(actions)[1]
    assert reward.isfinite().all()


def test_envs_come_and_go_beside_a_live_one_in_flat_memory():
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("other workers change the device's free memory: run this with -n 0")
    live, twin, held = on_gpu(), on_gpu(), []
    for k in range(100):
        play(on_gpu(n_envs=4096, seed=k, schedule=["block", "phased"][k % 2]), 2)
        assert_same(play(live, 1, k), play(twin, 1, k))
        if k in (9, 99):
            gc.collect()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            held.append((torch.cuda.memory_allocated(), -torch.cuda.mem_get_info()[0]))
    (torchs_before, drivers_before), (torchs_after, drivers_after) = held
    assert torchs_after == torchs_before
    assert drivers_after - drivers_before < 2**26


def test_two_processes_give_the_same_bits_in_dense_contact():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs = pool.submit(dense_run, "cuda").result()
    ours = dense_run("cuda")
    assert ours["info['collisions']"].float().mean() > 1
    assert_same(ours, theirs)


@pytest.mark.parametrize("view", ["egocentric", "global"])
def test_a_raster_agrees_with_the_cpus(view):
    gpu, cpu = (
        on_gpu("maze", dtype=torch.float64, device=device, backend="torch")
        for device in ("cuda", "cpu")
    )
    assert_same(gpu.raster(view=view, mode="rgb").cpu(), cpu.raster(view=view, mode="rgb"))


def test_search_finds_plans():
    env = on_gpu("maze", map="big", n_envs=8, max_steps=500)
    assert all(plan.solved for plan in Planner(env).astar(weight=2.0))


def test_a_snapshot_moves_between_devices():
    gpu, cpu = on_gpu(), on_gpu(device="cpu", seed=1)
    play(gpu, 3)
    torch.testing.assert_close(cpu.restore(gpu.snapshot()), gpu.observe().cpu())
    play(cpu, 3)
    torch.testing.assert_close(gpu.restore(cpu.snapshot()).cpu(), cpu.observe())


def test_actions_on_the_cpu_are_refused():
    with pytest.raises(ValueError, match="must be on the env's device cuda"):
        on_gpu().step(torch.zeros(64, 4, 2))
