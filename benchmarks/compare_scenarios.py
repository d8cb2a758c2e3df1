"""Compare swarp's scenarios, lidar and gradients with VMAS's nearest, and time resets.

Each comparison runs its two simulators in processes of their own, one after the other.
"""

import json
import sys
import time
from typing import Literal, NamedTuple

import torch
import tyro
from compare_sims import rounded, run_worker
from rich.table import Table

import swarp
from swarp.benchmark.throughput import Options, measure
from swarp.cli.common import console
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
    team: dict[str, int] | None = None
    """VMAS's options for a team of that size, if `n_agents` is not one."""


LIDAR = ("lidar={'n_rays': 12}",)
CASES = (
    Case("giveway", "multi_give_way", 4, team={}),
    Case("transport", "transport", 4),
    Case("flocking", "flocking", 8),
    Case("discovery", "discovery", 5),
    Case("sampling", "sampling", 4),
    Case("balance", "balance", 3),
    Case("joint_passage", "joint_passage", 2, team={}),
    Case("tag", "simple_tag", 5, team={"num_adversaries": 3, "num_good_agents": 2}),
    Case("speaker_listener", "simple_speaker_listener", 2, team={}),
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
    table = Table("swarp", "VMAS", "Agents", "swarp, env-steps/s", "VMAS", "Ratio")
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
        team = {"n_agents": case.agents} if case.team is None else case.team
        theirs = [peer_python, "-m", "peers.vmas", "--scenario", case.theirs, *shared]
        theirs += ["--kwargs", json.dumps(team), *["--grad", "--horizon", str(HORIZON)] * case.grad]
        a, b = rate(ours), rate(theirs)
        name = f"`{case.ours}`" + ", lidar" * bool(case.options) + ", gradient" * case.grad
        table.add_row(
            name, f"`{case.theirs}`", str(case.agents), rounded(a), rounded(b), f"{a / b:.1f}x"
        )
    return table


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
    for name in SCENARIOS:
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


Part = Literal["vmas", "resets", "gradients"]


def main(
    parts: tuple[Part, ...] = ("vmas", "resets", "gradients"),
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
    }
    for part in parts:
        console().print(tables[part]())


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
