"""Time each adapter beside its baseline, on navigation with staggered resets.

- TorchRL: the same `Collector` over `SwarpEnv` and over `VmasEnv`. Both have 4 agents, a 12-ray
  lidar and episodes of 100 steps, and the policy draws uniform actions. Needs `pip install vmas`.
- Gymnasium, PettingZoo and torch.compile: the adapter's step beside `env.step`, on equal actions.
"""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
import tyro
from rich.table import Table

import swarp
from swarp.cli.common import console, reporting
from swarp.cli.timing import hardware, median_seconds
from swarp.evaluation import random_policy

Adapter = Literal["torchrl", "gymnasium", "pettingzoo", "compile"]
Call = Callable[[], None]
Case = tuple[str, Call, str, Call, int]
"""An adapter's name and call, its baseline's name and call, and the steps that a call takes."""

EPISODE_STEPS = 100
BATCH_STEPS = 20


def ages(n_envs: int) -> torch.Tensor:
    """Steps already taken, spread so that envs end at an even rate."""
    return torch.arange(n_envs) * EPISODE_STEPS // n_envs


def navigation(n_envs: int, device: str, **options: Any) -> swarp.Environment:
    env = swarp.make("navigation", n_envs=n_envs, device=device, max_steps=EPISODE_STEPS, **options)
    env.reset(seed=0)
    env.state.steps = ages(n_envs)
    return env


def stepping(step: Callable[[Any], Any], env: swarp.Environment, form: Any = lambda a: a) -> Call:
    """A call of `step` on random actions, put in its `form` beforehand."""
    draw, obs = random_policy(env), env.observe()
    actions = itertools.cycle([form(draw(obs)) for _ in range(EPISODE_STEPS)])

    def call() -> None:
        step(next(actions))

    return call


def torchrl_cases(n_envs: int, device: str) -> Iterator[Case]:
    from torchrl.collectors import Collector
    from torchrl.envs import VmasEnv

    from swarp.interop.torchrl import SwarpEnv

    def policy(tensordict: Any) -> Any:
        seen = tensordict["agents", "observation"]
        return tensordict.set(("agents", "action"), seen.new_empty(n_envs, 4, 2).uniform_(-1, 1))

    def collecting(env: Any) -> Call:
        batches = iter(Collector(env, policy, frames_per_batch=BATCH_STEPS * n_envs))

        def call() -> None:
            next(batches)

        return call

    ours = SwarpEnv(navigation(n_envs, device, lidar=swarp.Lidar(n_rays=12)))
    theirs = VmasEnv(
        "navigation", num_envs=n_envs, n_agents=4, max_steps=EPISODE_STEPS, device=device, seed=0
    )
    calls = collecting(ours), collecting(theirs)
    # A collector resets its env when it is made.
    ours.env.state.steps = ages(n_envs)
    theirs._env.steps.copy_(ages(n_envs))
    yield "Collector, SwarpEnv", calls[0], "Collector, VmasEnv", calls[1], BATCH_STEPS


def gymnasium_cases(n_envs: int, device: str) -> Iterator[Case]:
    from swarp.interop.gymnasium import SwarpVectorEnv

    env = navigation(n_envs, device, auto_reset=True)
    for transport, form in {"numpy": lambda a: a.numpy(force=True), "torch": lambda a: a}.items():
        call = stepping(SwarpVectorEnv(env, transport=transport).step, env, form)
        yield f"Gymnasium, {transport}", call, "env.step", stepping(env.step, env), 1


def pettingzoo_cases(n_envs: int, device: str) -> Iterator[Case]:
    from swarp.interop.pettingzoo import parallel_env

    env, zoo = navigation(n_envs, device, auto_reset=True), parallel_env(navigation(1, device))

    def step(actions: Any) -> None:
        if not zoo.agents:
            zoo.reset()
        zoo.step(actions)

    def by_agent(actions: torch.Tensor) -> dict[str, Any]:
        return dict(zip(zoo.possible_agents, actions[0].numpy(force=True), strict=True))

    yield "PettingZoo", stepping(step, env, by_agent), "env.step", stepping(env.step, env), 1


def compile_cases(n_envs: int, device: str) -> Iterator[Case]:
    from swarp.interop.compile import compiled_warp_step

    env = navigation(n_envs, device, auto_reset=True)
    step = torch.compile(lambda actions: compiled_warp_step(env, actions), fullgraph=True)
    yield "torch.compile", stepping(step, env), "env.step", stepping(env.step, env), 1


CASES = {
    "torchrl": torchrl_cases,
    "gymnasium": gymnasium_cases,
    "pettingzoo": pettingzoo_cases,
    "compile": compile_cases,
}


def measure(case: Case, n_envs: int, device: str, seconds: float) -> dict[str, Any]:
    name, call, baseline, baseline_call, steps = case
    call(), baseline_call()  # compiles
    ours, theirs = (
        1e6 * median_seconds(each, torch.device(device), seconds) / steps
        for each in (call, baseline_call)
    )
    return {
        "adapter": name,
        "n_envs": n_envs,
        "step_us": ours,
        "baseline": baseline,
        "baseline_step_us": theirs,
    }


def measure_all(
    adapters: tuple[Adapter, ...] = tuple(CASES),
    envs: tuple[int, ...] = (10, 4096),
    device: str = "cpu",
    seconds: float = 1.0,
) -> list[dict[str, Any]]:
    return [
        measure(case, n_envs, device, seconds)
        for adapter in adapters
        for n_envs in ([1] if adapter == "pettingzoo" else envs)
        for case in CASES[adapter](n_envs, device)
    ]


def table(rows: list[dict[str, Any]]) -> Table:
    result = Table("Adapter", "Envs", "µs a step", "Baseline", "µs", "Ratio")
    for row in rows:
        name, n_envs, ours, baseline, theirs = row.values()
        ratio = f"{theirs / ours:.3g}x faster" if ours < theirs else f"{ours / theirs:.3g}x slower"
        result.add_row(name, f"{n_envs:,}", f"{ours:,.0f}", baseline, f"{theirs:,.0f}", ratio)
    return result


def main(
    adapters: tuple[Adapter, ...] = tuple(CASES),
    envs: tuple[int, ...] = (10, 4096),
    device: str = "cpu",
    seconds: float = 1.0,
    as_json: bool = False,
) -> None:
    """Time each adapter beside its baseline.

    Args:
        adapters: those to time.
        envs: batch sizes. PettingZoo always has one env.
        device: cpu or cuda.
        seconds: the least length of each of five repeats.
        as_json: print JSON, not a table.
    """
    with reporting():
        rows = measure_all(adapters, envs, device, seconds)
    machine = hardware(torch.device(device))
    if as_json:
        print(json.dumps({"hardware": machine, "rows": rows}, indent=2))
    else:
        console().print(machine, table(rows))


if __name__ == "__main__":
    tyro.cli(main)
