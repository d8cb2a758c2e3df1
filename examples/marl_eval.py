"""Evaluate a run on held-out episodes, from Python. `swarp eval` does the same."""

from pathlib import Path

import tyro

from swarp.train import evaluate


def main(run: Path, /, episodes: int = 1024, seed: int = 0, device: str | None = None) -> None:
    for who, played in evaluate(run, episodes, seed=seed, device=device).items():
        low, high = played.interval
        print(f"{who}: solves {played.solve_rate:.3f} (95% interval {low:.3f} to {high:.3f})")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
