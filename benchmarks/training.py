"""Train each scenario from scratch with `swarp train`, evaluate it, and draw the curves.

A time is that of the whole command, with its imports and any compiles.
"""

import csv
import math
import subprocess
import sys
import time
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from swarp.train import RECIPES, evaluate

THREE_SEEDS = ("navigation", "giveway", "caging", "shepherding")


def curve(folder: Path) -> list[tuple[float, ...]]:
    """The seconds, env-steps and solve rate of each evaluation."""
    with (folder / "metrics.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["eval/solve_rate"]]
    return [tuple(float(r[k]) for k in ("seconds", "env_steps", "eval/solve_rate")) for r in rows]


def draw(runs: dict[str, list[Path]], path: Path) -> None:
    rows = math.ceil(len(runs) / 4)
    figure = Figure(figsize=(10, 2.1 * rows + 0.3), layout="constrained")
    for k, (name, folders) in enumerate(runs.items(), 1):
        axes = figure.add_subplot(rows, 4, k, title=name, ylim=(-0.05, 1.05))
        for folder in folders:
            seconds, _, rates = zip(*curve(folder), strict=True)
            axes.plot(seconds, rates, "o-", markersize=3)
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
    figure.supxlabel("seconds of training; a line for each seed")
    figure.supylabel("share of episodes solved")
    figure.savefig(path, dpi=90)


def main(
    out: Path = Path("runs/benchmark"),
    scenarios: tuple[str, ...] = tuple(RECIPES),
    device: str = "cpu",
    picture: Path | None = None,
) -> None:
    """
    Args:
        out: where the runs go. Those that are there already are not trained again.
        picture: where to draw the curves; by default in that folder.
    """
    print("| Scenario | Seeds | Solved | Seconds | M env-steps |\n|---|---|---|---|---|")
    runs = {}
    for name in scenarios:
        runs[name] = [out / f"{name}-{seed}" for seed in range(3 if name in THREE_SEEDS else 1)]
        cells = []
        for seed, folder in enumerate(runs[name]):
            if not (timing := folder / "seconds.txt").exists():
                command = ["train", name, "--seed", str(seed), "--device", device, "--out", folder]
                start = time.perf_counter()
                subprocess.run([sys.executable, "-m", "swarp", *command], check=True, stdout=2)
                timing.write_text(f"{time.perf_counter() - start:.0f}")
            rate = evaluate(folder, device=device)["policy"].solve_rate
            cells.append(
                (seed, f"{rate:.3f}", timing.read_text(), f"{curve(folder)[-1][1] / 1e6:.1f}")
            )
        columns = " | ".join(", ".join(map(str, column)) for column in zip(*cells, strict=True))
        print(f"| `{name}` | {columns} |", flush=True)
    draw(runs, picture or out / "training.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
