"""A run's metrics: a CSV file, TensorBoard's events and a picture of the learning curve."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from swarp._core.extras import needs
from swarp.train.storage import write_atomic

with needs("train"):
    from matplotlib.figure import Figure

METRICS, CURVE = "metrics.csv", "curve.png"

Row = dict[str, float]


def tensorboard_writer() -> Any:
    with needs("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter
    return SummaryWriter


def _csv(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue().encode()


def _cells(row: Row) -> list[str]:
    return ["" if math.isnan(v) else f"{v:.0f}" if v % 1 == 0 else f"{v:.6g}" for v in row.values()]


class Log:
    """Appends rows to a run's metrics, after rewinding them to the `rows` of its checkpoint."""

    def __init__(self, folder: Path, rows: Sequence[Row], tensorboard: bool) -> None:
        self.folder, self.rows, self._board = folder, list(rows), None
        self._rewrite()
        if tensorboard:
            purge = int(rows[-1]["env_steps"]) + 1 if rows else 0
            self._board = tensorboard_writer()(str(folder / "tensorboard"), purge_step=purge)

    def _rewrite(self) -> None:
        lines = [list(self.rows[0]), *map(_cells, self.rows)] if self.rows else []
        write_atomic(self.folder / METRICS, lambda file: file.write(_csv(lines)))

    def add(self, row: Row) -> None:
        """A resumed run may have other metrics than before. Each is empty where it is missing."""
        empty = dict.fromkeys(self.rows[0] | row if self.rows else row, math.nan)
        if self.rows and len(empty) > len(self.rows[0]):
            self.rows = [empty | each for each in self.rows]
            self._rewrite()
        row = empty | row
        with (self.folder / METRICS).open("ab") as file:
            file.write(_csv([_cells(row)] if self.rows else [list(row), _cells(row)]))
        self.rows.append(row)
        for name, value in row.items():
            if self._board and not math.isnan(value):
                self._board.add_scalar(name, value, int(row["env_steps"]))

    def close(self, title: str) -> None:
        """Draw the learning curve."""
        if self._board:
            self._board.close()
        if not self.rows:
            return
        figure = Figure(figsize=(9, 3.4), layout="constrained")
        figure.suptitle(title, parse_math=False)
        left, right = figure.subplots(1, 2)
        if any(math.isfinite(row.get("solve_rate", math.nan)) for row in self.rows):
            self._plot(left, "seconds", "eval/solve_rate", "solved: greedy, full difficulty", "o-")
            self._plot(left, "seconds", "solve_rate", "solved in training", "-")
            self._plot(left, "seconds", "difficulty", "difficulty", ":")
            left.set_ylim(-0.03, 1.03)
        else:
            for name in self.rows[0]:
                if name.split("/")[-1] == "reward" and not name.startswith("info/"):
                    self._plot(left, "seconds", name, f"{name} a step, in training", "-")
        self._plot(right, "env_steps", "eval/return", "return: greedy, full difficulty", "o-")
        write_atomic(self.folder / CURVE, lambda file: figure.savefig(file, format="png", dpi=110))

    def _plot(self, axes: Any, x: str, y: str, label: str, style: str) -> None:
        points = [(row[x], row[y]) for row in self.rows if math.isfinite(row.get(y, math.nan))]
        if points:
            axes.plot(*zip(*points, strict=True), style, label=label, markersize=3)
            axes.set_xlabel(x.replace("_", "-"))
            axes.legend(fontsize=8)
            axes.grid(alpha=0.3, visible=True)
