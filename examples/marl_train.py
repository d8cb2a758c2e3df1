"""Train MAPPO on any registered scenario, from Python. `swarp train` does the same."""

import math
from pathlib import Path

import tyro

from swarp.train import Config, train


def report(row: dict[str, float]) -> None:
    if not math.isnan(row["eval/solve_rate"]):
        print(f"{row['seconds']:4.0f} s: solves {row['eval/solve_rate']:.3f}")


def main(
    scenario: tyro.conf.Positional[str] = "giveway",
    seed: int = 0,
    max_minutes: float | None = None,
    out: Path | None = None,
    device: str | None = None,
    resume: bool = False,
) -> None:
    config = Config(scenario=scenario, seed=seed, max_minutes=max_minutes, device=device)
    outcome = train(config, out, resume=resume, report=report)
    print(f"{outcome.folder}: {outcome.solve_rate:.3f} after {outcome.env_steps:,} env-steps")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
