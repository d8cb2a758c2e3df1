"""Where a step's time goes in the GPU's schedules: on the host, or on the device.

Prints a Markdown table of microseconds a step, a row at a time. With `--device cpu` the kernels
run on the CPU, and only the time with the launch removed says anything about a GPU.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from unittest import mock

import torch
import tyro

import swarp
from swarp._engine.queue import queue_of
from swarp.benchmark.throughput import Options, workload
from swarp.cli.timing import REPEATS, median_seconds, synchronize

CASES = (
    "navigation:1024x4",
    "navigation:16384x16",
    "navigation:16384x4",
    "navigation:3001x17",
    "quadrotor:65536x4",
)
COLUMNS = (
    *("Scenario", "Envs", "Agents", "Schedule", "Resets"),
    *("Host, no launch", "Host", "Device", "Step", "In a rollout", "M env-steps/s"),
)
EPISODE = 100
"""Steps between an env's resets, and in one graph."""

ROLLOUT = 20


def queueing_seconds(step: Callable[[], None], device: torch.device) -> float:
    """Seconds that the host takes to queue a step, with too few queued for it ever to wait."""
    times = []
    for _ in range(4 * REPEATS):
        synchronize(device)
        start = time.perf_counter()
        for _ in range(EPISODE):
            step()
        times.append((time.perf_counter() - start) / EPISODE)
    return statistics.median(times)


def device_seconds(step: Callable[[], None], device: torch.device, seconds: float) -> float:
    """Seconds that a step takes in a graph of many, where the host has no part."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device):
        with torch.cuda.graph(graph):
            for _ in range(EPISODE):
                step()
        return median_seconds(graph.replay, device, seconds) / EPISODE


def row(case: str, schedule: str, resets: bool, device: str, seconds: float) -> list[object]:
    name, _, shape = case.partition(":")
    n_envs, n_agents = map(int, shape.split("x"))
    sizes = {"n_envs": n_envs, "n_agents": n_agents, "max_steps": EPISODE, "seed": 0}
    graph = schedule == "phased"
    env = swarp.make(
        name, device=device, schedule=schedule, use_graph=graph, auto_reset=resets, **sizes
    )
    step, _ = workload(env, Options())
    whole = median_seconds(step, env.device, seconds)
    nothing = {"launch": lambda _: None, "replay": lambda _: None}
    with mock.patch.multiple(queue_of(env.device), **nothing):
        unlaunched = queueing_seconds(step, env.device)
    host = on_device = None
    if env.device.type == "cuda":
        host = queueing_seconds(step, env.device)
        on_device = device_seconds(step, env.device, seconds)
    rollout, _ = workload(env, Options(rollout=ROLLOUT))
    rolled = median_seconds(rollout, env.device, seconds) / ROLLOUT
    times = (unlaunched, host, on_device, whole, rolled)
    cells = ["" if each is None else f"{1e6 * each:,.1f}" for each in times]
    labels = [name, n_envs, n_agents, schedule, "yes" if resets else "no"]
    return [*labels, *cells, f"{n_envs / whole / 1e6:,.1f}"]


def main(cases: tuple[str, ...] = CASES, device: str = "cuda", seconds: float = 0.1) -> None:
    """
    Args:
        cases: each is SCENARIO:ENVSxAGENTS.
        seconds: the least length of each of five repeats.
    """
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}", flush=True)
    for case, schedule, resets in itertools.product(cases, ("block", "phased"), (True, False)):
        cells = row(case, schedule, resets, device, seconds)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
