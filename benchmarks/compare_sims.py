"""Compare swarp's throughput with CAMAR, JaxMARL and VMAS on open-field navigation with contacts.

Each measurement runs in a process of its own, one after another. The tasks are close but not equal:
each module in benchmarks/peers says what its simulator computes. The exit status is 1 if any
measurement failed.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro
from peers.harness import EPISODE_STEPS
from rich.console import Console
from rich.table import Table

Sim = Literal["swarp", "swarp+policy", "swarp+rollout", "camar", "jaxmarl", "vmas"]
Row = dict[str, Any]

SWARP_FLAGS: dict[Sim, list[str]] = {
    "swarp": [],
    "swarp+policy": ["--policy"],
    "swarp+rollout": ["--rollout", "20"],
}
LABELS: dict[Sim, str] = {
    "swarp": "swarp",
    "swarp+policy": "with a policy",
    "swarp+rollout": "by rollout",
    "camar": "CAMAR",
    "jaxmarl": "JaxMARL",
    "vmas": "VMAS",
}
JAX_PEERS = ("camar", "jaxmarl")


@dataclass(frozen=True)
class Options:
    shapes: tuple[str, ...] = ("64x4", "4096x4", "4096x16", "1024x64")
    """Batch shapes, each as ENVSxAGENTS."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where every simulator runs."""
    sims: tuple[Sim, ...] = tuple(LABELS)
    """What to measure. swarp+policy runs a small torch MLP between steps and times the steps."""
    peer_python: str | None = None
    """The interpreter that has benchmarks/requirements.txt installed, if not this one."""
    timeout: float = 600.0
    """Seconds allowed for each measurement, compilation included."""
    json: bool = False
    """Print JSON instead of a table."""


def parse_shape(shape: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", shape)
    if match is None:
        sys.exit(f"--shapes takes positive ENVSxAGENTS, such as 4096x16, not {shape!r}")
    return int(match[1]), int(match[2])


def worker_command(sim: Sim, n_envs: int, n_agents: int, options: Options) -> list[str]:
    shared = ["--envs", str(n_envs), "--agents", str(n_agents), "--device", options.device]
    if sim not in SWARP_FLAGS:
        return [options.peer_python or sys.executable, "-m", f"peers.{sim}", *shared]
    task = ["--scenario", "navigation", "--max-steps", str(EPISODE_STEPS), *SWARP_FLAGS[sim]]
    return [sys.executable, "-m", "swarp.benchmark.throughput", *task, *shared, "--json"]


def rate(command: list[str]) -> float:
    """A worker's env-steps a second. It exits if the worker fails."""
    row = run_worker(command, 600)
    if "error" in row:
        sys.exit(f"{' '.join(command)}: {row['error']}")
    return row["env_steps_per_s"]


def run_worker(command: list[str], timeout: float) -> Row:
    """A worker's measurement, or `{"error": why}`."""
    paths = filter(None, [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return {"error": f"timed out after {timeout:g} s"}
    except OSError as error:
        return {"error": str(error)}
    if done.returncode != 0:
        lines = done.stderr.strip().splitlines() or ["no message"]
        raised = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
        cause = (raised or lines)[-1]
        return {"error": f"exit status {done.returncode}: {cause}", "stderr": done.stderr}
    try:
        # Libraries print banners, so the report is the last object that starts a line.
        start = ("\n" + done.stdout).rindex("\n{")
        report, _ = json.JSONDecoder().raw_decode(done.stdout, start)
        (row,) = report.pop("rows")
    except (ValueError, KeyError):
        return {"error": f"no report in the output: {done.stdout[-200:]!r}"}
    return report | row


def add_ratios(rows: list[Row]) -> None:
    """Give swarp's rows of one shape their ratio to the faster JAX peer.

    If one of those failed there is no ratio: it may have been the faster one.
    """
    rates = [row.get("env_steps_per_s", 0.0) for row in rows if row["sim"] in JAX_PEERS]
    if rates and all(rates):
        for row in rows:
            if row["sim"] in SWARP_FLAGS and "error" not in row:
                row["vs_jax"] = row["env_steps_per_s"] / max(rates)


def measure_shape(n_envs: int, n_agents: int, options: Options) -> list[Row]:
    rows = []
    for sim in options.sims:
        print(f"measuring {sim} at {n_envs}x{n_agents}", file=sys.stderr)
        result = run_worker(worker_command(sim, n_envs, n_agents, options), options.timeout)
        rows.append({"sim": sim, "n_envs": n_envs, "n_agents": n_agents} | result)
    add_ratios(rows)
    return rows


def measure(options: Options) -> list[Row]:
    shapes = [parse_shape(shape) for shape in options.shapes]
    return [row for shape in shapes for row in measure_shape(*shape, options)]


def by_shape(rows: list[Row]) -> dict[tuple[int, int], dict[Sim, Row]]:
    shapes: dict[tuple[int, int], dict[Sim, Row]] = {}
    for row in rows:
        shapes.setdefault((row["n_envs"], row["n_agents"]), {})[row["sim"]] = row
    return shapes


def rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}"


def cell(row: Row) -> str:
    """Env-steps/s, and swarp's ratio to the faster JAX peer."""
    if "error" in row:
        return "failed"
    ratio = f" ({row['vs_jax']:.1f}x)" if "vs_jax" in row else ""
    return rounded(row["env_steps_per_s"]) + ratio


def table(rows: list[Row]) -> Table:
    shapes = by_shape(rows)
    result = Table("Envs, agents", *(LABELS[sim] for sim in next(iter(shapes.values()))))
    for shape, sims in shapes.items():
        result.add_row("{}, {}".format(*shape), *map(cell, sims.values()))
    return result


def main() -> int:
    options = tyro.cli(Options, description=__doc__)
    rows = measure(options)
    if options.json:
        print(json.dumps({"device": options.device, "rows": rows}, indent=2))
    else:
        console = Console(markup=False, highlight=False)
        console.print("env-steps/s, and the ratio to the faster JAX peer", table(rows))
        for row in rows:
            if "error" in row:
                console.print("{sim} at {n_envs}x{n_agents}: {error}".format(**row), soft_wrap=True)
    return int(any("error" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
