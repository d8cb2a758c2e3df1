"""`swarp report`."""

from __future__ import annotations

import math
from pathlib import Path

from rich.table import Table

from swarp._core.options import check_range
from swarp.cli.common import console, load_run

HEADINGS = {"return": "return", "solve_rate": "solved", "normalised_return": "normalised return"}


def report(
    folders: tuple[Path, ...],
    /,
    episodes: int = 1024,
    device: str | None = None,
    plot: Path | None = None,
    json: Path | None = None,
) -> None:
    """Compare runs by interquartile means over their seeds, with 95% bootstrap intervals.

    Args:
        folders: runs, or folders that hold them at any depth.
        episodes: how many held-out episodes each run's best policy plays.
        device: cpu or cuda; by default CUDA if there is one.
        plot: draw the learning curves in this .png, .pdf or .svg.
        json: write the curves and the scores to this .json, for the marl-eval package.
    """
    from swarp.train.comparison import Comparison, find_runs

    check_range("episodes", episodes, least=1)
    if not folders:
        raise ValueError("name at least one folder of runs")
    for flag, path, suffixes in (
        ("plot", plot, [".png", ".pdf", ".svg"]),
        ("json", json, [".json"]),
    ):
        if path and (path.suffix.lower() not in suffixes or not path.parent.is_dir()):
            kinds = " or ".join(suffixes)
            raise ValueError(f"--{flag} takes a {kinds} in a folder that exists: got {path}")
    for run in find_runs(folders):
        load_run(run)
    comparison = Comparison.of(folders, episodes, device)
    rows = comparison.summary()
    metrics = [name for name in HEADINGS if any(name in scores for *_, scores in rows)]
    title = f"interquartile means of {episodes:,} held-out episodes a run, with 95% intervals"
    table = Table(title=title)
    for heading in ("task", "method", "runs", *map(HEADINGS.get, metrics)):
        table.add_column(heading or "", overflow="fold")
    for task, method, count, scores in rows:
        cells = (_cell(*scores[name]) if name in scores else "" for name in metrics)
        table.add_row(task, method, str(count), *cells)
    console().print(table)
    if plot:
        comparison.save_plot(plot)
    if json:
        comparison.save_json(json)
    for path in filter(None, (plot, json)):
        console().print(f"wrote {path}", soft_wrap=True)


def _cell(mean: float, low: float, high: float) -> str:
    return f"{mean:.3f}" if math.isnan(low) else f"{mean:.3f} ({low:.3f} to {high:.3f})"
