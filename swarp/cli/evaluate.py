"""`swarp eval`."""

from __future__ import annotations

import json as json_module
from pathlib import Path
from typing import Any

from rich.table import Table

from swarp import train
from swarp._core.options import check_range
from swarp.cli.common import (
    console,
    load_run,
    load_scenario,
    parse_options,
    register_file,
    unconverged_note,
)
from swarp.cli.view import is_run
from swarp.environment import Environment, make
from swarp.evaluation import Episodes, Policy, baselines, following, play
from swarp.train.assessment import HELD_OUT

Rows = dict[str, dict[str, Any]]


def evaluate(
    run: str,
    /,
    against: Path | None = None,
    episodes: int = 1024,
    seed: int = 0,
    device: str | None = None,
    options: tuple[str, ...] = (),
    scenario: str | None = None,
    video: Path | None = None,
    trajectories: Path | None = None,
    saved_episodes: int = 16,
    json: bool = False,
) -> None:
    """Play a run's best policy on held-out episodes, beside the expert and random actions.

    Args:
        run: the folder that `swarp train` wrote. Given a scenario, only those two play.
        against: another run, whose policy plays the other groups. Counts wins, draws and losses.
        episodes: how many episodes each policy plays, at full difficulty.
        seed: picks other held-out episodes.
        device: cpu or cuda; by default CUDA if there is one.
        options: scenario options that override the run's, each as name=value.
        scenario: the file that registers the run's scenario, if it is not in this folder.
        video: write the first episode to this .gif, .mp4 or .webm.
        trajectories: write the first episodes to this .npz.
        saved_episodes: how many episodes to write to --trajectories.
        json: print JSON instead of a table.
    """
    check_range("episodes", episodes, least=1)
    check_range("saved_episodes", saved_episodes, least=1)
    if trajectories and (trajectories.suffix.lower() != ".npz" or not trajectories.parent.is_dir()):
        raise ValueError(f"--trajectories takes a .npz in a folder that exists: got {trajectories}")
    if scenario:
        register_file(scenario)
    keywords: dict[str, Any] = {"seed": seed, "device": device} | parse_options(options)
    if against:
        if video or trajectories:
            raise ValueError("--against records no --video and no --trajectories")
        return _match(Path(run), against, episodes, keywords, json)
    trained = is_run(run) or (len(Path(run).parts) > 1 and Path(run).suffix.lower() != ".py")
    name = load_run(Path(run)).scenario if trained else register_file(run)
    head: dict[str, Any] = {"scenario": name, "episodes": episodes}
    if trained:
        head["task_changed"] = train.task_changed(run)

    def players(n_envs: int) -> tuple[Environment, dict[str, Policy]]:
        if trained:
            policy, env = train.load_policy(run), train.held_out(run, n_envs, **keywords)
            return env, {"policy": following(env, policy)} | baselines(env, keywords["seed"])
        env = make(load_scenario(name), **{"n_envs": n_envs, "env_offset": HELD_OUT} | keywords)
        return env, baselines(env, keywords["seed"])

    if video:
        from swarp.render import record

        env, policies = players(1)
        record(env, video, next(iter(policies.values())), overlays=("hud", "trails"))
    if trajectories:
        env, policies = players(min(saved_episodes, episodes))
        train.save_trajectories(env, next(iter(policies.values())), trajectories)
    env, policies = players(episodes)
    rows = {
        who: _scores(play(env, policy, keywords["seed"], metrics=True), env.scenario.has_success)
        for who, policy in policies.items()
    }
    if json:
        return print(json_module.dumps(head | rows, indent=2))
    _print_scores(rows, f"{name}: {episodes:,} held-out episodes")
    if list(rows) == ["random"]:
        console().print(f"{name} has no expert, so this is random play", soft_wrap=True)
    for path in filter(None, (video, trajectories)):
        console().print(f"wrote {path}", soft_wrap=True)


def _scores(played: Episodes, solvable: bool) -> dict[str, Any]:
    return {
        "solve_rate": played.solve_rate if solvable else None,
        "interval": played.interval if solvable else None,
        "mean_return": float(played.returns.mean()),
        "return_interval": played.return_interval,
        "mean_steps": float(played.lengths.double().mean()),
        "unconverged": played.unconverged_share,
        "group_returns": {name: float(each.mean()) for name, each in played.group_returns.items()},
        "metrics": {name: float(each.mean()) for name, each in played.metrics.items()},
    }


def _cells(row: dict[str, Any]) -> list[tuple[str, str]]:
    """One policy's scores, each with its heading."""
    cells = []
    if row["interval"]:
        cells.append(("solved", f"{row['solve_rate']:.3f}"))
        cells.append(("  95% interval", "{:.3f} to {:.3f}".format(*row["interval"])))
    cells.append(("return", f"{row['mean_return']:.2f}"))
    if row["return_interval"]:
        cells.append(("  95% interval", "{:.2f} to {:.2f}".format(*row["return_interval"])))
    if len(row["group_returns"]) > 1:
        cells += [(f"  of {name}", f"{value:.2f}") for name, value in row["group_returns"].items()]
    cells.append(("steps", f"{row['mean_steps']:.0f}"))
    return cells + [(name, f"{value:.4g}") for name, value in row["metrics"].items()]


def _print_scores(rows: Rows, title: str) -> None:
    table = Table("", title=title)
    for who in rows:
        table.add_column(who, justify="right")
    for line in zip(*map(_cells, rows.values()), strict=True):
        table.add_row(line[0][0], *(text for _, text in line))
    console().print(table)
    for who, row in rows.items():
        if row["unconverged"]:
            console().print(f"{who}: {unconverged_note(row['unconverged'])}", soft_wrap=True)


def _match(run: Path, against: Path, episodes: int, keywords: dict[str, Any], json: bool) -> None:
    name = load_run(run).scenario
    load_run(against)
    records = train.match(run, against, episodes, **keywords)
    if json:
        sides = {group: record._asdict() for group, record in records.items()}
        return print(
            json_module.dumps({"scenario": name, "episodes": episodes, "as": sides}, indent=2)
        )
    table = Table("playing", title=f"{run} against {against}")
    for heading in ("wins", "draws", "losses"):
        table.add_column(heading, justify="right")
    for group, record in records.items():
        table.add_row(group, *map(str, record))
    table.add_row("in all", *(str(sum(column)) for column in zip(*records.values(), strict=True)))
    return console().print(table)
