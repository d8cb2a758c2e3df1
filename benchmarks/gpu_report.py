"""Run the GPU tests, time the step and the peers on a CUDA host, and write one report.

Each part has a time limit, and together they stay under 10 minutes. The report is rewritten after
each part, with the output so far of one that fails or runs out of time. The exit status is 1 if any
did.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import torch
import tyro
import warp

from swarp.cli.timing import copy_bandwidth, hardware

ROOT = Path(__file__).resolve().parent.parent
LIMITS = {"steps": 130, "tests": 270, "memory": 25, "peers": 140}
TITLES = {
    "steps": "Microseconds a step",
    "tests": "Tests",
    "memory": "Memory, with the device to itself",
    "peers": "Peers",
}
TESTS = ("tests/engine/test_gpu.py", "tests/train/test_training_on_gpu.py")
GRACE = 5
"""Seconds in which a command that is interrupted may sum up, as pytest does its failures."""


def run(args: list[str], limit: float) -> tuple[bool, str]:
    """Whether a Python command succeeded within `limit` seconds, and all that it printed."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        process = subprocess.Popen(
            [sys.executable, "-u", *args],
            cwd=ROOT,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that its workers can be stopped with it
        )
        try:
            succeeded, ending = process.wait(limit) == 0, ""
        except subprocess.TimeoutExpired:
            succeeded, ending = False, f"\nstopped after {limit} s"
        finally:
            stop(process)
        output.seek(0)
        return succeeded, output.read() + ending


def stop(process: subprocess.Popen) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        try:
            process.wait(GRACE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def commands(device: str, peer_python: str) -> dict[str, list[str]]:
    pytest = ["-m", "pytest", "-q", "--tb=short"]
    rehearsal = ["--cases", "navigation:1024x4"] if device == "cpu" else []
    return {
        "steps": ["benchmarks/step_times.py", "--device", device, *rehearsal],
        "tests": [*pytest, "--dist", "worksteal", *TESTS],
        "memory": [*pytest, "-n", "0", "-k", "flat_memory", TESTS[0]],
        "peers": [
            *("benchmarks/compare_sims.py", "--device", device, "--shapes", "1024x4", "16384x16"),
            *("--sims", "swarp", "camar", "jaxmarl", "--timeout", "45"),
            *("--peer-python", peer_python),
        ],
    }


def main(
    out: Path = Path("gpu_report.md"),
    parts: tuple[Literal[tuple(LIMITS)], ...] = tuple(LIMITS),
    patience: float = 1.0,
    peer_python: str | None = None,
    device: str = "cuda",
) -> None:
    """
    Args:
        out: the report.
        parts: those to run.
        patience: multiplies each part's time limit.
        peer_python: an interpreter with benchmarks/requirements.txt installed, if not this one.
        device: cpu rehearses the report without a GPU.
    """
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    sections = [
        f"# swarp on {hardware(torch.device(device))}",
        f"torch {torch.__version__}, Warp {warp.__version__}.",
        f"Copy bandwidth: {copy_bandwidth(torch.device(device)) / 1e9:.0f} GB/s.",
    ]
    failed = False
    for part in parts:
        args = commands(device, peer_python or sys.executable)[part]
        succeeded, text = run(args, LIMITS[part] * patience)
        if not (succeeded and part == "steps"):  # that one prints Markdown
            text = "\n".join(f"    {line}" for line in text.strip().splitlines())
        sections += [f"## {TITLES[part]}{'' if succeeded else ' (failed)'}", text]
        out.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
        print(f"{TITLES[part]}: {'done' if succeeded else 'failed'}, in {out}", flush=True)
        failed |= not succeeded
    sys.exit(failed)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
