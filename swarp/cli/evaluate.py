"""`swarp eval`."""

from __future__ import annotations

import json as json_module
from pathlib import Path
from typing import Any

from rich.table import Table

from swarp import train
from swarp._core.options import check_range
from swarp.cli.common import console, load_run, parse_options, register_file, unconverged_note


def evaluate(
    run: Path,
    /,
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
        run: the folder that `swarp train` wrote.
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
    name, policy = load_run(run).scenario, train.load_policy(run)
    changed = train.task_changed(run)
    keywords: dict[str, Any] = {"seed": seed, "device": device} | parse_options(options)
    if video:
        from swarp.render import record

        record(train.held_out(run, 1, **keywords), video, policy, overlays=("hud", "trails"))
    if trajectories:
        env = train.held_out(run, min(saved_episodes, episodes), **keywords)
        train.save_trajectories(env, policy, trajectories)
    rows: dict[str, dict[str, Any]] = {
        who: {
            "solve_rate": played.solve_rate,
            "interval": played.interval,
            "mean_return": float(played.returns.mean()),
            "mean_steps": float(played.lengths.double().mean()),
            "unconverged": played.unconverged_share,
        }
        for who, played in train.evaluate(run, episodes, **keywords).items()
    }
    if json:
        head = {"scenario": name, "episodes": episodes, "task_changed": changed}
        print(json_module.dumps(head | rows, indent=2))
        return
    table = Table("", title=f"{name}: {episodes:,} held-out episodes")
    for heading in ("solved", "95% interval", "return", "steps"):
        table.add_column(heading, justify="right")
    for who, row in rows.items():
        rate, (low, high), mean_return, steps, _ = row.values()
        interval = f"{low:.3f} to {high:.3f}"
        table.add_row(who, f"{rate:.3f}", interval, f"{mean_return:.2f}", f"{steps:.0f}")
    console().print(table)
    for who, row in rows.items():
        if row["unconverged"]:
            console().print(f"{who}: {unconverged_note(row['unconverged'])}", soft_wrap=True)
    for path in filter(None, (video, trajectories)):
        console().print(f"wrote {path}", soft_wrap=True)
