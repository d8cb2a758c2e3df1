"""`swarp train`."""

from __future__ import annotations

import math
import os
import shlex
import statistics
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console

import swarp.train
from swarp.cli.common import console, load_run, parse_options, register_file, unconverged_note
from swarp.train import Config
from swarp.train.ranks import ranks_on
from swarp.train.storage import CONFIG, check_unused, new_folder


def train(
    scenario: str | None = None,
    /,
    out: Path | None = None,
    seed: int | None = None,
    seeds: tuple[int, ...] = (),
    max_minutes: float | None = None,
    max_env_steps: int | None = None,
    device: str | None = None,
    options: tuple[str, ...] = (),
    recipe: tuple[str, ...] = (),
    config: Path | None = None,
    resume: bool = False,
    tensorboard: bool = False,
) -> None:
    """Train PPO until its solve rate is clearly past the target, or the budget is spent.

    Args:
        scenario: a name from `swarp list`, or a file that registers one.
        out: a new or empty folder for the run; by default runs/SCENARIO-N.
        seed: determines the episodes, the initial weights and the exploration noise; by default 0.
        seeds: train once with each of these, in the folders seed-N of --out.
        max_minutes: the time limit, summed over resumptions; by default the recipe's.
        max_env_steps: a limit on env-steps. Unlike a time limit, it is exactly reproducible.
        device: cpu or cuda; by default CUDA if there is one.
        options: the scenario's options, each as name=value.
        recipe: hyperparameters, each as name=value; see swarp.train.Recipe. The network may be a
            file that registers one.
        config: repeat the run of this config.json, or of this folder, with any changes given.
        resume: continue the run in --out from its checkpoint.
        tensorboard: also write the metrics for TensorBoard.
    """
    name, changes = scenario and register_file(scenario), parse_options(recipe)
    if isinstance(changes.get("network"), str):
        changes["network"] = register_file(changes["network"], "network")
    given: dict[str, Any] = {
        "max_minutes": max_minutes,
        "max_env_steps": max_env_steps,
        "device": device,
        "tensorboard": tensorboard or None,
    }

    def configured(source: Path | None, seed: int | None) -> Config:
        base = _base(name, config or source)
        fields = {
            key: value for key, value in (given | {"seed": seed}).items() if value is not None
        }
        env = base.env | parse_options(options)
        return base.replace(**fields, env=env, recipe=base.recipe | changes)

    def resumed(*folders: Path | None) -> Path | None:
        return next((f for f in folders if resume and f and (f / CONFIG).exists()), None)

    if not seeds:
        folder = _run_with_bar(configured(resumed(out), seed), out, resume)
        return _screen().print(f"Next: swarp eval {shlex.quote(str(folder))}", soft_wrap=True)
    if seed is not None or len(set(seeds)) < len(seeds):
        raise ValueError("give --seed or --seeds, and each seed once")
    if resume and out is None:
        raise ValueError("to resume, name the runs' folder")
    # A seed that has not begun takes its config from one that has.
    begun = sorted(out.glob("seed-*")) if out else []
    configs = {k: configured(resumed(out and out / f"seed-{k}", *begun), k) for k in seeds}
    with ranks_on(configs[seeds[0]].resolved().device) as ranks:
        parent = ranks.on_first(lambda: _parent_folder(out, configs, resume))
        try:
            for k, each in configs.items():
                _screen().print(f"seed {k}")
                _run_with_bar(each, parent / f"seed-{k}", resume)
        finally:
            if out is None and ranks.rank == 0 and not any(parent.iterdir()):
                os.removedirs(parent)  # the config was refused
    return _screen().print(f"Next: swarp report {shlex.quote(str(parent))}", soft_wrap=True)


def _base(name: str | None, source: Path | None) -> Config:
    """The config that the flags change: a stored one, or else a scenario's default."""
    if source:
        base = load_run(source)
        if name not in (None, base.scenario):
            raise ValueError(f"{source} is a run of {base.scenario}, not of {name}")
        return base
    if not name:
        raise ValueError("name a scenario, a --config, or with --resume an --out that holds a run")
    return Config(scenario=name)


def _parent_folder(out: Path | None, configs: dict[int, Config], resume: bool) -> Path:
    """The folder of several seeds' runs. One that is taken is refused before any seed trains."""
    if out is None:
        return new_folder(next(iter(configs.values())).scenario)
    if (out / CONFIG).exists():
        raise FileExistsError(f"{out} holds a run of one seed: choose another folder")
    for seed in () if resume else configs:
        check_unused(out / f"seed-{seed}")
    return out


def _screen() -> Console:
    """A console on which only the first rank is heard."""
    screen = console()
    screen.quiet = os.environ.get("RANK", "0") != "0"
    return screen


def _run_with_bar(config: Config, out: Path | None, resume: bool) -> Path:
    """Train, with a progress bar that shows the fraction of the budget spent."""
    config, screen = config.resolved(), _screen()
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
            if not math.isnan(score := row["eval/return"]):
                rate = row["eval/solve_rate"]
                solved = "" if math.isnan(rate) else f"solved {rate:.3f}  "
                screen.print(f"{row['seconds']:5.0f} s  {solved}return {score:6.2f}  {text}")

        outcome = swarp.train.train(config, out, resume=resume, report=report)
    if any(unconverged):
        screen.print(unconverged_note(statistics.fmean(unconverged)), soft_wrap=True)
    if (target := config.recipe["target"]) is None:
        result = f"the budget is spent: the policy's return is {outcome.mean_return:.2f}"
    else:
        verdict = "clearly past" if outcome.solved else "out of budget, and not clearly past"
        result = (
            f"{verdict} the target of {target:g}: the best policy solves {outcome.solve_rate:.3f}"
        )
    spent = f"after {outcome.seconds:.0f} s and {outcome.env_steps:,} env-steps"
    screen.print(f"{result}, {spent}", soft_wrap=True)
    return outcome.folder
