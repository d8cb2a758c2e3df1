"""Time what users call, each beside its floor: the bytes that it must move over copy bandwidth."""

import functools
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
import tyro
from rich.table import Table

import swarp
from swarp.benchmark.throughput import Options, measure
from swarp.cli.common import console
from swarp.cli.timing import copy_bandwidth, median_seconds
from swarp.evaluation import random_policy
from swarp.registry import BUILT_IN
from swarp.scenarios import SCENARIOS

ENVS = 4096
CPU = torch.device("cpu")
SECONDS = 0.2

SIZES = (
    *((envs, 4) for envs in (1, 64, 1001, 4096, 100_000, 1_000_000)),
    *((65_536 // agents, agents) for agents in (1, 3, 7, 16, 17, 64, 100, 1000, 10_000)),
)
VARIANTS = (
    "control=force",
    "dynamics=differential",
    "dynamics=bicycle",
    "n_obstacles=4",
    "lidar={'n_rays': 12}",
    "action_mode=discrete",
    "observation_noise=0.01",
    "frame_skip=4",
    "frame_stack=4",
    "copy=False",
    "backend=torch",
)


@functools.cache
def bandwidth() -> float:
    return copy_bandwidth(CPU)


def over_floor(seconds: float, nbytes: int) -> str:
    return f"{seconds * bandwidth() / nbytes:,.1f}x"


def steps(first: str, cases: dict[str, tuple[str, int, int | None, tuple[str, ...]]]) -> Table:
    table = Table(first, "M env-steps/s", "µs a step", "ns an agent", "Over the floor")
    for label, (name, envs, agents, options) in cases.items():
        row = measure(name, envs, agents, Options(device="cpu", options=options, seconds=SECONDS))
        table.add_row(
            label,
            f"{row['env_steps_per_s'] / 1e6:.3g}",
            f"{row['step_us']:,.0f}",
            f"{row['agent_step_ns']:,.0f}",
            over_floor(row["step_us"] / 1e6, row["bytes_per_step"]),
        )
    table.caption = f"A copy moved {bandwidth() / 1e9:.0f} GB/s."
    return table


def scenarios() -> Table:
    return steps("Scenario", {f"`{name}`": (name, ENVS, None, ()) for name in BUILT_IN})


def sizes() -> Table:
    return steps("Envs, agents", {f"{e:,}, {a:,}": ("navigation", e, a, ()) for e, a in SIZES})


def variants() -> Table:
    return steps("Option", {f"`{each}`": ("navigation", ENVS, None, (each,)) for each in VARIANTS})


class TorchReward(SCENARIOS["navigation"]):
    def torch_reward(self, s: Any) -> torch.Tensor:
        return -(s.goal - s.pos).norm(dim=-1)


def tensors(result: Any) -> Iterator[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, tuple | dict):
        for part in result.values() if isinstance(result, dict) else result:
            yield from tensors(part)


def jobs(n_envs: int) -> dict[str, Callable[[], Any]]:
    env, hooked = (
        swarp.make(cls, n_envs=n_envs, device=CPU, auto_reset=True, seed=0)
        for cls in ("navigation", TorchReward)
    )
    policy, obs, few = random_policy(env), env.reset(), torch.arange(n_envs) % 100 == 0
    plan, snapshot = torch.stack([policy(obs) for _ in range(10)]), env.snapshot()
    plan = torch.cat([plan, -plan])  # or repeating it would press every agent against a wall
    actions = itertools.cycle(plan)
    hooked.reset()
    return {
        "`step`": lambda: env.step(next(actions)),
        "`rollout` of 20 steps": lambda: env.rollout(plan),
        "`step`, with a reward in torch": lambda: hooked.step(next(actions)),
        "`pure_step`": lambda: env.pure_step(snapshot["state"], plan[0]),
        "`reset`": env.reset,
        "`reset_at`, one env in 100": lambda: env.reset_at(few),
        "`observe`": env.observe,
        "`snapshot`": env.snapshot,
        "`restore`": lambda: (env.restore(snapshot), snapshot),
        "`global_state`": env.global_state,
        "`neighbours(3)`": lambda: env.neighbours(3),
        "`radius_graph(1.0)`": lambda: env.radius_graph(1.0),
        "`raster()`": env.raster,
    }


def calls() -> Table:
    """A floor counts what a call returns, or for `restore` also what it is given."""
    table = Table("Call", "µs at 8 envs", f"µs at {ENVS}", "Over the floor")
    small, large = jobs(8), jobs(ENVS)
    for name, job in large.items():
        nbytes = sum(tensor.nbytes for tensor in tensors(job()))
        few, many = (
            median_seconds(lambda call=call: None if call() is None else 0.0, CPU, SECONDS)
            for call in (small[name], job)
        )
        table.add_row(name, f"{1e6 * few:,.0f}", f"{1e6 * many:,.0f}", over_floor(many, nbytes))
    return table


def teams() -> Table:
    """`env.reset()` of one env, which includes its observation."""
    table = Table("Agents", "ms a reset", "ns an agent")
    for agents in (400, 4000, 40_000, 100_000):
        env = swarp.make("navigation", n_agents=agents, device=CPU, seed=0)
        seconds = median_seconds(lambda env=env: None if env.reset() is None else 0.0, CPU, SECONDS)
        table.add_row(f"{agents:,}", f"{1e3 * seconds:.3g}", f"{1e9 * seconds / agents:,.0f}")
    return table


def threads() -> Table:
    table, usual = Table("", "One thread, µs", "Two", "Speed-up"), torch.get_num_threads()
    for policy in (False, True):
        times = []
        for count in (1, 2):
            torch.set_num_threads(count)
            options = Options(device="cpu", policy=policy, max_steps=100)
            times.append(measure("navigation", ENVS, 16, options)["step_us"])
        label = "with a policy between steps" if policy else "steps alone"
        table.add_row(label, *(f"{each:,.0f}" for each in times), f"{times[0] / times[1]:.2f}x")
    torch.set_num_threads(usual)
    return table


def fresh(program: str, *args: object) -> Any:
    """What a program prints as JSON, in a process of its own."""
    command = [sys.executable, "-c", program, *map(str, args)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


MEMORY = """
import resource, sys, torch, swarp
def peak(n_envs):
    env = swarp.make("navigation", n_envs=n_envs, n_agents=16, device="cpu", auto_reset=True,
                     copy=sys.argv[2] == "True")
    result, actions = env.reset(), torch.ones(n_envs, 16, 2)
    for _ in range(5):
        result = env.step(actions)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
peak(256)
before = resident()
print((peak(int(sys.argv[1])) - before) / int(sys.argv[1]) / 16)
"""

START = """
import os, sys, time
os.environ["WARP_CACHE_PATH"] = sys.argv[2]
times = [time.perf_counter()]
import torch
times.append(time.perf_counter())
import swarp
times.append(time.perf_counter())
env = swarp.make(sys.argv[1], device="cpu")
env.reset()
env.step(actions := torch.zeros(1, env.n_agents, env.act_dim))
times.append(time.perf_counter())
env.step(actions.requires_grad_())[1].sum().backward()
times.append(time.perf_counter())
print([b - a for a, b in zip(times, times[1:])])
"""


def memory() -> Table:
    table = Table("Envs of 16 agents", "Peak bytes an agent, `copy=False`", "By default")
    for envs in (ENVS, 10 * ENVS, 100 * ENVS):
        table.add_row(f"{envs:,}", *(f"{fresh(MEMORY, envs, copy):.0f}" for copy in (False, True)))
    return table


def start() -> Table:
    table = Table("Scenario", "First step, s", "Once cached", "First gradient, s", "Once cached")
    for name in ("navigation", "giveway", "pusht"):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (fresh(START, name, cache) for _ in range(2))
        table.add_row(f"`{name}`", *(f"{run[k]:.1f}" for k in (2, 3) for run in (cold, warm)))
    table.caption = f"`import swarp` adds {warm[1]:.1f} s to torch's {warm[0]:.1f} s."
    return table


PARTS = {
    part.__name__: part
    for part in (scenarios, sizes, variants, calls, teams, threads, memory, start)
}


def main(parts: tuple[Literal[tuple(PARTS)], ...] = tuple(PARTS)) -> None:
    for name in parts:
        console().print(name, PARTS[name]())


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
