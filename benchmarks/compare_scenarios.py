"""Time what resets and gradients add to a step."""

import time
from typing import Literal

import torch
import tyro
from compare_sims import rounded
from rich.table import Table

import swarp
from swarp.benchmark.throughput import Options, measure
from swarp.cli.common import console
from swarp.evaluation import random_policy
from swarp.registry import BUILT_IN

ENVS = 4096
HORIZON = 16
CPU = torch.device("cpu")


def reset_cost(name: str) -> float:
    """What auto-reset and its `final_obs` add to the same few steps of staggered episodes."""
    on, off = (swarp.make(name, n_envs=ENVS, device=CPU, auto_reset=auto) for auto in (True, False))
    obs, policy = on.reset(seed=0), random_policy(on)
    on.state.steps = torch.arange(ENVS) % on.max_steps
    for _ in range(on.max_steps):
        on.step(policy(obs))
    snapshot, plan = on.snapshot(), [policy(obs) for _ in range(4)]

    def seconds(env: swarp.Environment) -> float:
        for _ in range(2):  # the first round warms the caches
            env.restore(snapshot)
            start = time.perf_counter()
            for actions in plan:
                env.step(actions)
        return time.perf_counter() - start

    return torch.tensor([seconds(on) / seconds(off) for _ in range(100)]).median().item() - 1


def resets() -> Table:
    table = Table("Scenario", "Resets add to a step")
    for name in BUILT_IN:
        table.add_row(f"`{name}`", f"{reset_cost(name):.1%}")
    return table


def gradients() -> Table:
    table = Table("Scenario", "Forward, env-steps/s", "With the backward pass", "Ratio")
    for name in ("navigation", "giveway", "transport"):
        a, b = (
            measure(name, ENVS, None, Options(device="cpu", grad=steps))["env_steps_per_s"]
            for steps in (0, HORIZON)
        )
        table.add_row(f"`{name}`", rounded(a), rounded(b), f"{a / b:.1f}x")
    return table


def main(parts: tuple[Literal["resets", "gradients"], ...] = ("resets", "gradients")) -> None:
    """
    Args:
        parts: what to measure.
    """
    for part in parts:
        console().print({"resets": resets, "gradients": gradients}[part]())


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
