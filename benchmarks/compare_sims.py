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

Sim = Literal["swarp", "swarp+policy", "camar", "jaxmarl", "vmas"]
Row = dict[str, Any]

SWARP_FLAGS: dict[Sim, list[str]] = {"swarp": [], "swarp+policy": ["--policy"]}
BASELINES: dict[str, tuple[Sim, ...]] = {"vs_jax": ("camar", "jaxmarl"), "vs_vmas": ("vmas",)}


@dataclass(frozen=True)
class Options:
    shapes: tuple[str, ...] = ("64x4", "4096x4", "4096x16")
    """Batch shapes, each as ENVSxAGENTS."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where every simulator runs."""
    sims: tuple[Sim, ...] = ("swarp", "swarp+policy", "camar", "jaxmarl", "vmas")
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
    """Give swarp's rows of one shape their ratio to each baseline.

    If one of a baseline's simulators failed there is no ratio: it may have been the faster one.
    """
    rates = {row["sim"]: row.get("env_steps_per_s") for row in rows}
    for name, sims in BASELINES.items():
        baseline = [rates[sim] for sim in sims if sim in rates]
        if baseline and None not in baseline:
            for row in rows:
                if row["sim"] in SWARP_FLAGS and "error" not in row:
                    row[name] = row["env_steps_per_s"] / max(baseline)


def measure_shape(n_envs: int, n_agents: int, options: Options) -> list[Row]:
    rows = []
    for sim in options.sims:
        print(f"measuring {sim} at {n_envs}x{n_agents}", file=sys.stderr)
        result = run_worker(worker_command(sim, n_envs, n_agents, options), options.timeout)
        rows.append({"sim": sim, "n_envs": n_envs, "n_agents": n_agents} | result)
    add_ratios(rows)
    return rows


def print_table(rows: list[Row], options: Options) -> None:
    hardware = next((row["hardware"] for row in rows if "hardware" in row), options.device)
    table = Table("shape", "simulator", title=f"Navigation on {hardware}")
    for heading in ("env-steps/s", "compile s", "vs best JAX", "vs VMAS"):
        table.add_column(heading, justify="right")
    errors = []
    for row in rows:
        shape = f"{row['n_envs']}x{row['n_agents']}"
        if "error" in row:
            cells = ["failed"]
            errors.append(f"{row['sim']} at {shape}: {row['error']}")
        else:
            cells = [f"{row['env_steps_per_s']:,.0f}", f"{row['compile_s']:.1f}"]
            cells += [f"{row[name]:,.1f}x" if name in row else "" for name in BASELINES]
        table.add_row(shape, row["sim"], *cells, end_section=row["sim"] == options.sims[-1])
    console = Console(markup=False, highlight=False)
    console.print(table)
    for error in errors:
        console.print(error, soft_wrap=True)


def main() -> int:
    options = tyro.cli(Options, description=__doc__)
    shapes = [parse_shape(shape) for shape in options.shapes]
    rows = [row for shape in shapes for row in measure_shape(*shape, options)]
    if options.json:
        print(json.dumps({"device": options.device, "rows": rows}, indent=2))
    else:
        print_table(rows, options)
    return int(any("error" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
