"""Time the trainer: its samples a second, and each scenario from scratch to its target.

It also runs against swarp 0.3.1, if that is first on PYTHONPATH.
"""

import csv
import itertools
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from swarp.train import RECIPES, Config, Recipe, evaluate, train

SAME_RECIPE = {
    "n_envs": 512,
    "steps": 32,
    "epochs": 2,
    "minibatches": 16,
    "width": 64,
    "learning_rate": 0.003,
    "optimizer": "adam",
    "target_kl": None,
    "max_kl": 1e9,
    "eval_every": 10**6,
    "eval_episodes": 1,
}
"""The default recipe of swarp 0.3.1, with no evaluation and no skipped update."""

ITERATIONS = 30


def samples_a_second(scenario: str, changes: dict[str, object], device: str) -> float:
    """Env-steps a second in the median iteration."""
    recipe = {name: value for name, value in changes.items() if name in Recipe.hints}
    config = Config(scenario=scenario, recipe=recipe, device=device)
    size = config.hyperparameters().n_envs * config.hyperparameters().steps
    ends: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        limited = config.replace(max_env_steps=ITERATIONS * size)
        train(limited, folder, report=lambda row: ends.append(row["seconds"]))
    return size / statistics.median(b - a for a, b in itertools.pairwise(ends))


def print_rates(device: str) -> None:
    print("| Scenario | Env-steps/s at 0.3.1's recipe | At its own |\n|---|---|---|")
    for name in ("giveway", "navigation"):
        recipes = SAME_RECIPE, {"eval_every": 10**6, "eval_episodes": 1}
        rates = (f"{samples_a_second(name, recipe, device):,.0f}" for recipe in recipes)
        print(f"| `{name}` | {' | '.join(rates)} |", flush=True)
    print()


def timed_run(name: str, seed: int, device: str, folder: Path) -> float:
    """The seconds of a whole `swarp train` command, with its imports but not its compiles."""
    if not (timing := folder / "seconds.txt").exists():
        for auto_reset in (True, False):
            env = Config(scenario=name).make(device=device, auto_reset=auto_reset, copy=False)
            env.reset()
        arguments = ["train", name, "--seed", str(seed), "--device", device, "--out", folder]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-Pm", "swarp", *arguments], check=True, stdout=2)
        timing.write_text(f"{time.perf_counter() - start:.1f}")
    return float(timing.read_text())


def curve(folder: Path) -> list[tuple[float, ...]]:
    """The seconds, env-steps and solve rate of each evaluation."""
    with (folder / "metrics.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["eval/solve_rate"]]
    return [tuple(float(r[k]) for k in ("seconds", "env_steps", "eval/solve_rate")) for r in rows]


def print_results(runs: dict[str, dict[int, Path]], device: str) -> None:
    print("| Scenario | Target | Solved | Seconds | M env-steps |\n|---|---|---|---|---|")
    total = 0.0
    for name, folders in runs.items():
        seconds = [timed_run(name, seed, device, folder) for seed, folder in folders.items()]
        total += statistics.fmean(seconds)
        rates = [evaluate(each, device=device)["policy"].solve_rate for each in folders.values()]
        columns = (
            [f"{Config(scenario=name).hyperparameters().target:g}"],
            [f"{rate:.3f}" for rate in rates],
            [f"{each:.1f}" for each in seconds],
            [f"{curve(each)[-1][1] / 1e6:.2f}" for each in folders.values()],
        )
        print(f"| `{name}` | {' | '.join(map(', '.join, columns))} |", flush=True)
    print(f"| all {len(runs)} | | | {total:.0f} | |")


def draw(runs: dict[str, dict[int, Path]], path: Path) -> None:
    rows = math.ceil(len(runs) / 4)
    figure = Figure(figsize=(10, 2.1 * rows + 0.3), layout="constrained")
    for k, (name, folders) in enumerate(runs.items(), 1):
        axes = figure.add_subplot(rows, 4, k, title=name, ylim=(-0.05, 1.05))
        for folder in folders.values():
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
    seeds: tuple[int, ...] = (0,),
    device: str = "cpu",
    rates: bool = True,
    picture: Path | None = None,
) -> None:
    """
    Args:
        out: where the runs go. Those that are there already are not trained again.
        scenarios: those to train to their targets, which may be none.
        rates: also measure the samples a second.
        picture: where to draw the curves; by default in that folder.
    """
    if rates:
        print_rates(device)
    if runs := {name: {seed: out / f"{name}-{seed}" for seed in seeds} for name in scenarios}:
        print_results(runs, device)
        draw(runs, picture or out / "training.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
