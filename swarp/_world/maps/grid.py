"""A grid of walls, with the starts and goals that come with it."""

from __future__ import annotations

import functools
import hashlib
import numbers
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from scipy import ndimage

from swarp._core.options import Options, bounded
from swarp._world.world import MAX_GRID_SIDE

Cell = tuple[int, int]
"""(x, y): the column from the left, and the row from the top."""

Array = np.ndarray[Any, Any]

P = ParamSpec("P")
T = TypeVar("T")

FREE, BLOCKED = ".GS", "#@OTW"


class RowError(ValueError):
    """An error in row `index` of the walls, or in task `index`."""

    def __init__(self, what: str, index: int, cause: str) -> None:
        super().__init__(f"{what} {index + 1}: {cause}")
        self.index, self.cause = index, cause


def _rows(walls: Any) -> tuple[str, ...]:
    """Normalise walls to rows of "#" and ".", from text, rows of text, or rows of bools."""
    if isinstance(walls, str):
        walls = [line for line in walls.splitlines() if line.strip()]
    if not isinstance(walls, Iterable):
        raise TypeError(f"walls must be text, or rows of text or of bools: got {walls!r}")
    rows: list[str] = []
    for k, row in enumerate(walls):
        if not isinstance(row, str):
            cells = np.asarray(row)
            if cells.ndim != 1 or not np.isin(cells, (0, 1)).all():
                raise RowError("row", k, "it must be text, or bools")
            row = "".join(np.where(cells, "#", "."))
        row = row.strip()
        if k >= MAX_GRID_SIDE or len(row) > MAX_GRID_SIDE:
            raise RowError("row", k, f"a map has at most {MAX_GRID_SIDE} cells a side")
        if unknown := set(row) - set(FREE + BLOCKED + (FREE + BLOCKED).lower()):
            raise RowError("row", k, f"{min(unknown)!r} is none of {FREE} (free) {BLOCKED} (wall)")
        if rows and len(row) != len(rows[0]):
            raise RowError("row", k, f"it has {len(row)} cells, and the first has {len(rows[0])}")
        rows.append(row.upper().translate(str.maketrans(FREE + BLOCKED, "...#####")))
    if not any("." in row for row in rows):
        raise ValueError("the map has no free cell")
    return tuple(rows)


class Map(Options):
    """Walls, and optionally tasks: each start goes with the goal of the same index.

    Attributes:
        walls: the rows, top first. They may be given as one text, or as rows of bools.
        starts, goals: cells (x, y).
        lengths: each task's reference length, if it came from a .scen file.
        resolution: a cell's side in metres, if the map has a scale, as ROS's do.
    """

    walls: Sequence[str]
    starts: Sequence[tuple[int, int]] = ()
    goals: Sequence[tuple[int, int]] = ()
    lengths: Sequence[float] = ()
    resolution: float | None = bounded(None, above=0.0)

    def __init__(self, **options: Any) -> None:
        if "walls" in options:
            options["walls"] = _rows(options["walls"])
        super().__init__(**options)

    def check(self) -> None:
        if len(self.starts) != len(self.goals) or len(self.lengths) not in (0, len(self.starts)):
            raise ValueError(
                f"there are {len(self.starts)} starts, {len(self.goals)} goals and "
                f"{len(self.lengths)} lengths: each start needs a goal"
            )
        for k, (start, goal) in enumerate(zip(self.starts, self.goals, strict=True)):
            try:
                self.check_route(start, goal)
            except ValueError as error:
                raise RowError("task", k, str(error)) from None

    def index(self, cell: Cell, name: str = "cell") -> int:
        """A free cell's index in the flattened grid."""
        if np.shape(cell) != (2,) or not all(isinstance(v, numbers.Integral) for v in cell):
            raise TypeError(f"the {name} must be two integers (x, y), got {cell!r}")
        x, y = map(int, cell)
        if not (0 <= x < self.columns and 0 <= y < self.rows):
            raise ValueError(f"the {name} ({x}, {y}) is off the {self.columns} by {self.rows} map")
        if self.walls[y][x] == "#":
            raise ValueError(f"the {name} ({x}, {y}) is in a wall")
        return y * self.columns + x

    def check_route(self, start: Cell, goal: Cell) -> None:
        """Raise ValueError unless a path joins two cells."""
        region = self.regions.reshape(-1)
        if region[self.index(start, "start")] != region[self.index(goal, "goal")]:
            there, here = (tuple(map(int, cell)) for cell in (goal, start))
            raise ValueError(f"the goal {there} cannot be reached from the start {here}")

    @property
    def rows(self) -> int:
        return len(self.walls)

    @property
    def columns(self) -> int:
        return len(self.walls[0])

    @cached_property
    def blocked(self) -> Array:
        """`[rows, columns]` bools, true at a wall."""
        blocked: Array = np.frombuffer("".join(self.walls).encode(), np.uint8) == ord("#")
        blocked.flags.writeable = False
        return blocked.reshape(self.rows, -1)

    @cached_property
    def regions(self) -> Array:
        """The label of each cell's connected region, or 0 for a wall."""
        labels: Array = ndimage.label(~self.blocked)[0]
        return labels

    @cached_property
    def mainland(self) -> Array:
        """The flat indices of the largest region's cells."""
        return np.flatnonzero(self.regions == 1 + np.bincount(self.regions.flat)[1:].argmax())

    @cached_property
    def _summary(self) -> str:
        digest = hashlib.sha256(repr((self.walls, self.starts, self.goals)).encode()).hexdigest()
        return f"Map({self.columns} by {self.rows}, {len(self.starts)} tasks, {digest[:16]})"

    def __repr__(self) -> str:
        """A short text that identifies the walls, starts and goals. Snapshots store it."""
        return self._summary


def resampled(blocked: Array, ratio: float) -> Array:
    """Walls on cells `ratio` times as large, from the top left. Any wall in a cell fills it.

    What is left over at the right and the bottom is dropped.
    """
    slack = 1e-4  # of an old cell, for sizes that were rounded when they were written
    for _ in range(2):
        count = int((len(blocked) + slack) / ratio)
        if not 1 <= count <= MAX_GRID_SIDE:
            raise ValueError(
                f"it would be {count} cells across, and a map has 1 to {MAX_GRID_SIDE}: "
                "choose another `cell`"
            )
        edges = np.arange(count + 1) * ratio
        firsts, stops = np.floor(edges[:-1] + slack), np.ceil(edges[1:] - slack)
        spans = zip(firsts.astype(int), stops.astype(int), strict=True)
        blocked = np.stack([blocked[first:stop].any(0) for first, stop in spans]).T
    return blocked


def remembered(function: Callable[Concatenate[Map, P], T]) -> Callable[Concatenate[Map, P], T]:
    """Cache a function's results on the map that is its first argument, for that map's lifetime."""

    @functools.wraps(function)
    def wrapper(grid: Map, /, *args: P.args, **keywords: P.kwargs) -> T:
        results = vars(grid).setdefault("_results", {})
        key = (function.__name__, *args, *keywords.items())
        if key not in results:
            results[key] = function(grid, *args, **keywords)
        result: T = results[key]
        return result

    return wrapper
