"""Compare swarp's scenarios, lidar and gradients with VMAS's nearest, and time resets and scaling.

Each comparison runs its two simulators in processes of their own, one after the other.
"""

import json
import sys
import time
from typing import Literal, NamedTuple

import torch
import tyro
from compare_sims import run_worker
from rich.table import Table

import swarp
from swarp.benchmark.throughput import Options, measure
from swarp.commands import console
from swarp.evaluation import random_policy
from swarp.scenarios import SCENARIOS

ENVS = 4096
HORIZON = 16
CPU = torch.device("cpu")


class Case(NamedTuple):
    ours: str
    theirs: str
    agents: int
    options: tuple[str, ...] = ()
    grad: bool = False


LIDAR = ("lidar={'n_rays': 12}",)
CASES = (
    Case("giveway", "multi_give_way", 4),
    Case("transport", "transport", 4),
    Case("flocking", "flocking", 8),
    Case("discovery", "discovery", 5),
    Case("sampling", "sampling", 4),
    Case("navigation", "navigation", 4, LIDAR),
    Case("navigation", "navigation", 16, LIDAR),
    Case("navigation", "navigation", 4, LIDAR, grad=True),
    Case("transport", "transport", 4, grad=True),
)


def rate(command: list[str]) -> float:
    row = run_worker(command, 600)
    if "error" in row:
        sys.exit(f"{' '.join(command)}: {row['error']}")
    return row["env_steps_per_s"]


def against_vmas(peer_python: str) -> Table:
    table = Table("swarp", "VMAS", "agents", "swarp /s", "VMAS /s", "ratio", title="env-steps/s")
    for case in CASES:
        shared = ["--envs", str(ENVS), "--agents", str(case.agents), "--device", "cpu"]
        ours = [
            sys.executable,
            "-m",
            "swarp.benchmark.throughput",
            "--scenario",
            case.ours,
            *shared,
        ]
        ours += [
            "--json",
            "--grad",
            str(HORIZON * case.grad),
            "--max-steps",
            "100",
            "--options",
            *case.options,
        ]
        team = {} if case.theirs == "multi_give_way" else {"n_agents": case.agents}
        theirs = [peer_python, "-m", "peers.vmas", "--scenario", case.theirs, *shared]
        theirs += ["--kwargs", json.dumps(team), *["--grad", "--horizon", str(HORIZON)] * case.grad]
        a, b = rate(ours), rate(theirs)
        name = case.ours + ", lidar" * bool(case.options) + ", gradient" * case.grad
        table.add_row(
            name, case.theirs, str(case.agents), f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.0f}x"
        )
    return table


def reset_cost(name: str) -> float:
    """What auto-reset and its `final_obs` add to the same few steps of staggered episodes."""
    on, off = (swarp.make(name, n_envs=ENVS, device=CPU, auto_reset=auto) for auto in (True, False))
    obs, policy = on.reset(), random_policy(on)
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
    table = Table("scenario", "added to a step", title="auto-reset")
    for name in SCENARIOS:
        table.add_row(name, f"{reset_cost(name):.1%}")
    return table


def gradients() -> Table:
    table = Table("scenario", "forward /s", "with backward /s", "ratio", title="env-steps/s")
    for name in ("navigation", "giveway", "transport"):
        a, b = (
            measure(name, ENVS, None, Options(device="cpu", grad=steps))["env_steps_per_s"]
            for steps in (0, HORIZON)
        )
        table.add_row(name, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.1f}x")
    return table


def teams() -> Table:
    table = Table("envs", "agents", "ns an agent-step", title="navigation at equal density")
    for agents in (100, 1000, 10_000):
        row = measure("navigation", 40_000 // agents, agents, Options(device="cpu"))
        table.add_row(str(row["n_envs"]), str(agents), f"{row['agent_step_ns']:.0f}")
    return table


Part = Literal["vmas", "resets", "gradients", "teams"]


def main(
    parts: tuple[Part, ...] = ("vmas", "resets", "gradients", "teams"),
    peer_python: str = sys.executable,
) -> None:
    """
    Args:
        parts: what to measure.
        peer_python: an interpreter with benchmarks/requirements.txt installed.
    """
    tables = {
        "vmas": lambda: against_vmas(peer_python),
        "resets": resets,
        "gradients": gradients,
        "teams": teams,
    }
    for part in parts:
        console().print(tables[part]())


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
