"""Time `env.step` over a grid of batch shapes, with random actions and staggered resets."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import tyro
from rich.table import Table

from swarp import registry
from swarp.cli.common import console, load_scenario, parse_options, reporting
from swarp.cli.timing import hardware, median_seconds, synchronize
from swarp.environment import Environment, make
from swarp.evaluation import random_policy
from swarp.testing.compare import oracle_mismatch

Row = dict[str, Any]

ORACLE_PAIRS = 2**21
"""The oracle stores every pair of agents, so it checks only as many envs as fit this many pairs."""


@dataclass(frozen=True)
class Options:
    scenario: tuple[str, ...] = ("navigation",)
    """Names from `swarp list`, files that register one, or "all"."""
    envs: tuple[int, ...] = (64, 1024, 4096)
    agents: tuple[int, ...] = ()
    """Team sizes; by default each scenario's own."""
    device: str | None = None
    """cpu or cuda; by default CUDA if there is one."""
    max_steps: int | None = None
    """Steps between an env's resets, unless it ends sooner; by default the scenario's horizon."""
    options: tuple[str, ...] = ()
    """More keywords of swarp.make, each as name=value."""
    policy: bool = False
    """Run a small torch policy between steps, and leave its own time out."""
    grad: int = 0
    """Time rollouts of this many steps with their backward pass."""
    rollout: int = 0
    """Time `env.rollout` over this many steps."""
    resets: bool = True
    seconds: float = 0.5
    """The minimum duration of each of five repeats."""
    json: bool = False


def check_oracle(env: Environment) -> str:
    """Raise unless a copy of the env agrees with its oracle. Returns what was checked."""
    if not registry.has_companion(env.scenario, "oracle"):
        return "no oracle"
    envs = min(32, ORACLE_PAIRS // env.n_agents**2)
    if not envs:  # the same code, on the largest team that the oracle can hold
        team = int(ORACLE_PAIRS**0.5)
        check_oracle(make(env.scenario, **env.settings.options() | {"n_envs": 1, "n_agents": team}))
        return f"ok at {team} agents"
    twin = Environment(env.scenario, **env.settings.options() | {"max_steps": 4})
    shares = oracle_mismatch(twin, 6, envs=envs)
    if wrong := {name: share for name, share in shares.items() if share}:
        raise RuntimeError(f"the oracle disagrees on these shares of env-steps: {wrong}")
    return "ok"


def workload(env: Environment, options: Options) -> tuple[Callable[[], float | None], int]:
    """The call to time, and the number of steps in one call."""
    obs, draw = env.reset(), random_policy(env)
    env.state.steps = torch.arange(env.n_envs) * 7919 % env.max_steps
    samples = [draw(obs) for _ in range(max(2, min(100, 2**22 // (env.n_envs * env.n_agents))))]
    actions = itertools.cycle(samples)

    def step() -> None:
        env.step(next(actions))

    def differentiate() -> None:
        leaves = [next(actions).detach().requires_grad_() for _ in range(options.grad)]
        torch.autograd.grad(torch.stack([env.step(leaf)[1] for leaf in leaves]).sum(), leaves)
        env.detach()

    layers = torch.nn.Linear(env.obs_dim, 64), torch.nn.Tanh(), torch.nn.Linear(64, env.act_dim)
    network = torch.nn.Sequential(*layers).to(env.device, env.dtype).requires_grad_(False)

    def policy_and_step() -> float:
        nonlocal obs
        synchronize(env.device)
        start = time.perf_counter()
        chosen = torch.add(next(actions), network(obs), alpha=0.01)  # still a random walk
        synchronize(env.device)
        policy_time = time.perf_counter() - start
        obs = env.step(chosen)[0]
        return policy_time

    if options.grad:
        return differentiate, options.grad
    if options.rollout:
        count = -(-len(samples) // options.rollout)  # the same actions as in the timing of `step`
        sequences = itertools.cycle(
            [torch.stack([next(actions) for _ in range(options.rollout)]) for _ in range(count)]
        )

        def rollout() -> None:
            env.rollout(next(sequences))

        return rollout, options.rollout
    return policy_and_step if options.policy else step, 1


def measure(name: str, n_envs: int, team: int | None, options: Options) -> Row:
    keywords = {
        "n_envs": n_envs,
        "device": options.device,
        "max_steps": options.max_steps,
        "auto_reset": options.resets,
        "seed": 0,
    }
    keywords |= ({} if team is None else {"n_agents": team}) | parse_options(options.options)
    cls, start = load_scenario(name), time.perf_counter()
    env = make(cls, **keywords)
    env.step(random_policy(env)(env.reset()))
    if options.grad:
        env.step(random_policy(env)(env.observe()).requires_grad_())[1].sum().backward()
    synchronize(env.device)
    compile_s, parity = time.perf_counter() - start, check_oracle(env)
    call, steps = workload(env, options)
    step_s = median_seconds(call, env.device, options.seconds) / steps
    return {
        "scenario": name,
        "n_envs": env.n_envs,
        "n_agents": env.n_agents,
        "env_steps_per_s": env.n_envs / step_s,
        "step_us": 1e6 * step_s,
        "agent_step_ns": 1e9 * step_s / (env.n_envs * env.n_agents),
        "compile_s": compile_s,
        "oracle": parity,
        "bytes_per_step": bytes_per_step(env),
        "hardware": hardware(env.device),
    }


def bytes_per_step(env: Environment) -> int:
    """Bytes a step must move: it reads actions, writes results, and does both to pos and vel."""
    actions = random_policy(env)(env.observe())
    *results, info = env.step(actions)
    motion = env.state.pos.nbytes + env.state.vel.nbytes
    return int(sum(t.nbytes for t in (actions, *results, *info.values())) + 2 * motion)


def print_table(rows: Sequence[Row]) -> None:
    table = Table("scenario", title=rows[0]["hardware"])
    formats = {
        "n_envs": ("envs", ","),
        "n_agents": ("agents", ","),
        "env_steps_per_s": ("env-steps/s", ",.0f"),
        "step_us": ("µs/step", ",.1f"),
        "compile_s": ("compile s", ".1f"),
        "oracle": ("oracle", ""),
    }
    for heading, _ in formats.values():
        table.add_column(heading, justify="right")
    for row in rows:
        cells = (format(row[key], spec) for key, (_, spec) in formats.items())
        table.add_row(row["scenario"], *cells)
    console().print(table)


def main(args: Sequence[str] | None = None) -> None:
    options = tyro.cli(Options, description=__doc__, args=args)
    with reporting():
        modes = (options.grad, options.rollout, options.policy)
        if min(modes) < 0 or sum(map(bool, modes)) > 1 or not (options.envs and options.scenario):
            raise ValueError(
                "give some --scenario and --envs, and at most one of --policy, a positive --grad "
                "and a positive --rollout"
            )
        names = list(registry.SCENARIOS) if options.scenario == ("all",) else options.scenario
        grid = itertools.product(names, options.envs, options.agents or [None])
        rows = [measure(*cell, options) for cell in grid]
        if options.json:
            print(json.dumps({"hardware": rows[0]["hardware"], "rows": rows}, indent=2))
        else:
            print_table(rows)


if __name__ == "__main__":
    main()
