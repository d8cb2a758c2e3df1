"""Run the GPU tests, the throughput grid and the peers on a CUDA host, and write one report.

Each part has a time limit, and together they stay under 8 minutes. The report is rewritten after
each part, so it survives a failure. The exit status is 1 if any part failed.
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
import tyro
import warp

from swarp.benchmark.timing import copy_bandwidth, hardware

ROOT = Path(__file__).resolve().parent.parent
LIMITS = {"tests": 160, "memory": 25, "grid": 50, "peers": 140}  # the grid runs three times
TESTS = ("tests/engine/test_gpu.py", "tests/train/test_training_on_gpu.py")


def run(part: str, *args: str) -> tuple[bool, str]:
    """Whether a Python command succeeded, and its output or why it failed."""
    try:
        done = subprocess.run(
            [sys.executable, *args], cwd=ROOT, capture_output=True, text=True, timeout=LIMITS[part]
        )
    except subprocess.TimeoutExpired:
        return False, f"stopped after {LIMITS[part]} s"
    return (True, done.stdout) if done.returncode == 0 else (False, done.stdout + done.stderr)


def verbatim(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.strip().splitlines()[-60:])


def grid_table(output: str, bandwidth: float) -> str:
    lines = [
        "| Envs | Agents | env-steps/s | µs/step | Share of copy bandwidth |",
        "|---|---|---|---|---|",
    ]
    for row in json.loads(output)["rows"]:
        share = 1e6 * row["bytes_per_step"] / row["step_us"] / bandwidth
        cells = f"{row['env_steps_per_s']:,.0f} | {row['step_us']:.1f} | {share:.1%}"
        lines.append(f"| {row['n_envs']} | {row['n_agents']} | {cells} |")
    return "\n".join(lines)


def main(
    out: Path = Path("gpu_report.md"), peer_python: str | None = None, device: str = "cuda"
) -> None:
    """
    Args:
        out: the report.
        peer_python: an interpreter with benchmarks/requirements.txt installed, if not this one.
        device: cpu rehearses the report without a GPU.
    """
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    bandwidth = copy_bandwidth(torch.device(device))
    sections = [
        f"# swarp on {hardware(torch.device(device))}",
        f"torch {torch.__version__}, Warp {warp.__version__}.",
        f"Copy bandwidth: {bandwidth / 1e9:.0f} GB/s.",
    ]
    outcomes = []

    def add(title: str, succeeded: bool, text: str) -> None:
        outcomes.append(succeeded)
        sections.extend([f"## {title}{'' if succeeded else ' (failed)'}", text])
        out.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
        print(f"{title}: {'done' if succeeded else 'failed'}, in {out}", flush=True)

    ok, text = run("tests", "-m", "pytest", "-q", "--dist", "worksteal", *TESTS)
    add("Tests", ok, verbatim(text))
    ok, text = run("memory", "-m", "pytest", "-q", "-n", "0", "-k", "flat_memory", TESTS[0])
    add("Memory, with the device to itself", ok, verbatim(text))
    shapes = ["--envs", "1024", "16384", "--agents", "4", "16", "--max-steps", "100"]
    for options in (["copy=True"], ["copy=False"], ["copy=False", "schedule=block"]):
        flags = [
            *shapes,
            "--device",
            device,
            "--seconds",
            "0.2",
            "--json",
            "--options",
            *options,
        ]
        ok, text = run("grid", "-m", "swarp.benchmark.throughput", *flags)
        title = ", ".join(["Navigation", *options])
        add(title, ok, grid_table(text, bandwidth) if ok else verbatim(text))
    flags = [
        "--device",
        device,
        "--shapes",
        "1024x4",
        "16384x16",
        "--sims",
        "swarp",
        "camar",
        "jaxmarl",
    ]
    flags += ["--timeout", "45", "--peer-python", peer_python or sys.executable]
    ok, text = run("peers", "benchmarks/compare_sims.py", *flags)
    add("Peers", ok, verbatim(text))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
