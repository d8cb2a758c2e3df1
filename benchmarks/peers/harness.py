"""The options, timing method and report that all peer workers share."""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version

EPISODE_STEPS = 100
REPEATS = 5
REPEAT_SECONDS = 0.5


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--envs", type=int, default=64)
    parser.add_argument("--agents", type=int, default=4)
    parser.add_argument("--episode-steps", type=int, default=EPISODE_STEPS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    return parser


def field_half_width(n_agents: int) -> float:
    """Half the side of a square spawn area with one square unit for each agent."""
    return math.sqrt(n_agents) / 2


def median_seconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    """Seconds a call takes once warm: the median over repeats of at least `REPEAT_SECONDS`.

    `wait` blocks until the device is idle. It runs after each batch of calls, not after each call,
    so that an asynchronous device keeps a full queue.
    """

    def repeat(batch: int) -> float:
        calls, start = 0, time.perf_counter()
        while time.perf_counter() - start < REPEAT_SECONDS:
            for _ in range(batch):
                call()
            wait()
            calls += batch
        return (time.perf_counter() - start) / calls

    warm_up = repeat(1)
    batch = math.ceil(REPEAT_SECONDS / warm_up / 4)
    return statistics.median(repeat(batch) for _ in range(REPEATS))


def env_steps_per_s(n_envs: int, step_s: float, reset_s: float, episode_steps: int) -> float:
    """Throughput with one reset of the whole batch every `episode_steps`.

    Steps and resets are timed apart, so a slow peer need not play whole episodes to pay exactly
    its share of resets.
    """
    return n_envs / (step_s + reset_s / episode_steps)


def report(package: str, args: argparse.Namespace, **row: object) -> None:
    """Print one measurement in the layout of `swarp.benchmark.throughput --json`."""
    shape = {"n_envs": args.envs, "n_agents": args.agents}
    print(json.dumps({"rows": [{"version": version(package), **shape, **row}]}))
