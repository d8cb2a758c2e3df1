"""`swarp train`."""

from __future__ import annotations

import math
import os
import shlex
import statistics
from pathlib import Path
from typing import Any

from rich import progress

import swarp.train
from swarp.cli.common import console, load_run, parse_options, register_file, unconverged_note
from swarp.train import Config
from swarp.train.storage import CONFIG


def train(
    scenario: str | None = None,
    /,
    out: Path | None = None,
    seed: int | None = None,
    max_minutes: float | None = None,
    max_env_steps: int | None = None,
    device: str | None = None,
    options: tuple[str, ...] = (),
    recipe: tuple[str, ...] = (),
    config: Path | None = None,
    resume: bool = False,
    tensorboard: bool = False,
) -> None:
    """Train MAPPO until its solve rate is clearly past the target, or time runs out.

    Args:
        scenario: a name from `swarp list`, or a file that registers one.
        out: a new or empty folder for the run; by default runs/SCENARIO-N.
        seed: determines the episodes, the initial weights and the exploration noise; by default 0.
        max_minutes: the time limit, summed over resumptions; by default the recipe's.
        max_env_steps: a limit on env-steps. Unlike a time limit, it is exactly reproducible.
        device: cpu or cuda; by default CUDA if there is one.
        options: the scenario's options, each as name=value.
        recipe: hyperparameters, each as name=value; see swarp.train.Recipe.
        config: repeat the run of this config.json, or of this folder, with any changes given.
        resume: continue the run in --out from its checkpoint.
        tensorboard: also write the metrics for TensorBoard.
    """
    name = scenario and register_file(scenario)
    if config is None and resume and out and (out / CONFIG).exists():
        config = out
    if config:
        base = load_run(config)
        if name not in (None, base.scenario):
            raise ValueError(f"{config} is a run of {base.scenario}, not of {name}")
    elif name:
        base = Config(scenario=name)
    else:
        raise ValueError("name a scenario, a --config, or with --resume an --out that holds a run")
    given: dict[str, Any] = {
        "seed": seed,
        "max_minutes": max_minutes,
        "max_env_steps": max_env_steps,
        "device": device,
        "tensorboard": tensorboard or None,
        "env": base.env | parse_options(options),
        "recipe": base.recipe | parse_options(recipe),
    }
    _run_with_bar(base.replace(**{k: v for k, v in given.items() if v is not None}), out, resume)


def _run_with_bar(config: Config, out: Path | None, resume: bool) -> None:
    """Train, with a progress bar that shows the fraction of the budget spent."""
    config, screen = config.resolved(), console()
    screen.quiet = os.environ.get("RANK", "0") != "0"
    status = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TimeElapsedColumn(), status
    unconverged: list[float] = []
    with progress.Progress(*columns, console=screen, transient=True) as bar:
        task = bar.add_task("compiling", total=1.0)

        def report(row: dict[str, float]) -> None:
            unconverged.append(row.get("info/unconverged", 0.0))
            spent = max(
                row["seconds"] / (60 * (config.max_minutes or math.inf)),
                row["env_steps"] / (config.max_env_steps or math.inf),
            )
            level = f", difficulty {row['difficulty']:.2f}" if "difficulty" in row else ""
            text = f"{row['env_steps']:,} env-steps{level}"
            bar.update(task, completed=spent, description=text)
            if not math.isnan(rate := row["eval/solve_rate"]):
                screen.print(
                    f"{row['seconds']:5.0f} s  solved {rate:.3f}  "
                    f"return {row['eval/return']:6.2f}  {text}"
                )

        outcome = swarp.train.train(config, out, resume=resume, report=report)
    if any(unconverged):
        screen.print(unconverged_note(statistics.fmean(unconverged)), soft_wrap=True)
    verdict = "clearly past" if outcome.solved else "out of budget, and not clearly past"
    screen.print(
        f"{verdict} the target of {config.recipe['target']:g}: the best policy solves "
        f"{outcome.solve_rate:.3f}, after {outcome.seconds:.0f} s and {outcome.env_steps:,} "
        f"env-steps\nNext: swarp eval {shlex.quote(str(outcome.folder))}",
        soft_wrap=True,
    )
