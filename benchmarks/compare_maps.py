"""Time `maze` beside CAMAR on one map, and on a small and a large map of one density."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro
from compare_sims import rate, rounded
from peers.harness import EPISODE_STEPS
from rich.table import Table

from swarp.cli.common import console
from swarp.planning import Map, load_map


def table(
    file: Path, /, envs: int = 1024, agents: int = 32, peer_python: str = sys.executable
) -> Table:
    """
    Args:
        file: a map, such as MovingAI's random-32-32-10.map.
        peer_python: an interpreter with benchmarks/requirements.txt installed.
    """
    shared = ["--envs", str(envs), "--agents", str(agents), "--device", "cpu"]

    def ours(path: Path) -> float:
        command = [sys.executable, "-m", "swarp.benchmark.throughput", "--scenario", "maze"]
        command += [*shared, "--max-steps", str(EPISODE_STEPS), "--json"]
        return rate([*command, "--options", f"map={path}"])

    mine = ours(file)
    theirs = rate([peer_python, "-m", "peers.camar", *shared, "--walls", *load_map(file).walls])
    result = Table("Map", "swarp, env-steps/s", "Beside")
    result.add_row(file.name, rounded(mine), f"CAMAR's {rounded(theirs)}: {mine / theirs:.0f}x")
    rates = []
    with tempfile.TemporaryDirectory() as folder:
        for side in (32, 256):
            walls = Map(walls=np.random.default_rng(0).random((side, side)) < 0.1).walls
            Path(folder, "map.txt").write_text("\n".join(walls))
            rates.append(ours(Path(folder, "map.txt")))
            beside = f"{rates[0] / rates[-1]:.2f}x the time on the small one" * (len(rates) > 1)
            result.add_row(f"{side} by {side}, a tenth walls", rounded(rates[-1]), beside)
    return result


if __name__ == "__main__":
    console().print(tyro.cli(table, description=__doc__))
