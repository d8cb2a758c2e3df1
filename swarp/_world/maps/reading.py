"""Maps from text grids, MovingAI's .map and .scen files, images and ROS's .yaml files."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from swarp._core.options import PathLike, check_range, coerce
from swarp._world.maps.grid import Array, Cell, Map, RowError, resampled
from swarp._world.maps.layouts import LAYOUTS
from swarp._world.world import MAX_GRID_SIDE

MAX_BYTES = 2**24
MAX_TASKS = 100_000
IMAGE_SUFFIXES = (".png", ".pgm", ".pbm", ".ppm", ".bmp")
ROS_SUFFIXES = (".yaml", ".yml")

Lines = Sequence[tuple[int, str]]
"""The line number and stripped text of each line that is not empty."""


def _lines(text: str) -> Lines:
    return [(k, line.strip()) for k, line in enumerate(text.split("\n"), 1) if line.strip()]


def _read(path: PathLike) -> Lines:
    with open(os.path.expanduser(path), encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_BYTES + 1)
    if (place := text.find("\0")) >= 0 or (place := text.find("\ufffd")) >= 0:
        raise ValueError(f"{path}:{text.count(chr(10), 0, place) + 1}: this is not UTF-8 text")
    if len(text) > MAX_BYTES:
        line = text.count("\n") + 1
        raise ValueError(f"{path}:{line}: a file has at most {MAX_BYTES // 2**20} MiB")
    return _lines(text)


@contextlib.contextmanager
def _locate_errors(source: PathLike, numbers: Sequence[int]) -> Iterator[None]:
    """Prefix a `Map`'s error with its file and line. `numbers` has the line number of each row."""
    try:
        yield
    except RowError as error:
        raise ValueError(f"{source}:{numbers[error.index]}: {error.cause}") from None
    except ValueError as error:
        raise ValueError(f"{source}:{numbers[0] if numbers else 1}: {error}") from None


def _walls(source: PathLike, rows: Lines) -> Map:
    with _locate_errors(source, [number for number, _ in rows]):
        return Map(walls=[row for _, row in rows])


def _text_grid(source: PathLike, rows: Lines) -> Map:
    grid = _walls(source, rows)
    starts, goals = (
        [(m.start(), y) for y, (_, row) in enumerate(rows) for m in re.finditer(mark, row, re.I)]
        for mark in "SG"
    )
    if len(starts) != len(goals):
        _, y = max(starts, goals, key=len)[min(len(starts), len(goals))]
        raise ValueError(
            f"{source}:{rows[y][0]}: there are {len(starts)} S and {len(goals)} G, and each start "
            "needs a goal"
        )
    with _locate_errors(source, [rows[y][0] for _, y in goals]):
        return grid.replace(starts=starts, goals=goals)


def _movingai(source: PathLike, lines: Lines) -> Map:
    sizes: dict[str, int] = {}
    for place, (number, line) in enumerate(lines):
        key, *values = line.lower().split()
        if key == "map" and not values and len(sizes) == 2:
            rows = lines[place + 1 :]
            break
        if key in {"height", "width"} - sizes.keys() and re.fullmatch(r"\d{1,9}", " ".join(values)):
            sizes[key] = int(values[0])
            if not 1 <= sizes[key] <= MAX_GRID_SIDE:
                raise ValueError(f"{source}:{number}: a map has 1 to {MAX_GRID_SIDE} cells a side")
        elif key != "type":
            raise ValueError(
                f"{source}:{number}: expected 'height N' and 'width N' once each and then 'map', "
                f"got {line[:40]!r}"
            )
    else:
        raise ValueError(f"{source}:{lines[-1][0]}: the file ends before the line 'map'")
    width, height = sizes["width"], sizes["height"]
    for number, row in rows:
        if len(row) != width:
            raise ValueError(f"{source}:{number}: {len(row)} cells, for a width of {width}")
    if len(rows) != height:
        number, _ = rows[height] if len(rows) > height else lines[-1]
        raise ValueError(f"{source}:{number}: {len(rows)} rows, for a height of {height}")
    return _walls(source, rows)


def _parse(source: PathLike, lines: Lines) -> Map:
    has_header = lines and re.match(r"(type|height|width)\b", lines[0][1], re.I)
    return _movingai(source, lines) if has_header else _text_grid(source, lines)


def with_scen(grid: Map, path: PathLike) -> Map:
    """The map with the tasks of a .scen file."""
    lines = _read(path)
    lines = lines[1:] if lines and lines[0][1].lower().startswith("version") else lines
    if not 0 < len(lines) <= MAX_TASKS:
        number = lines[MAX_TASKS][0] if lines else 1
        raise ValueError(f"{path}:{number}: a .scen file has 1 to {MAX_TASKS} tasks")
    starts: list[Cell] = []
    goals: list[Cell] = []
    lengths: list[float] = []
    for number, line in lines:
        # The map's name may hold spaces, so the numbers are counted from the end.
        words = line.split()
        if len(words) < 9 or not re.fullmatch(
            r"(-?\d{1,9} ){6}\d{1,9}(\.\d*)?(e[+-]?\d\d?)?", " ".join(words[-7:]), re.I
        ):
            raise ValueError(
                f"{path}:{number}: expected a bucket, a map's name, its width and height, the "
                f"start's x and y, the goal's, and a length: got {line[:80]!r}"
            )
        width, height, x, y, goal_x, goal_y = map(int, words[-7:-1])
        if (width, height) != (grid.columns, grid.rows):
            raise ValueError(
                f"{path}:{number}: this is for a map {width} wide and {height} high, and the map "
                f"is {grid.columns} wide and {grid.rows} high"
            )
        starts.append((x, y))
        goals.append((goal_x, goal_y))
        lengths.append(float(words[-1]))
    with _locate_errors(path, [number for number, _ in lines]):
        return grid.replace(starts=starts, goals=goals, lengths=lengths)


def _to_scale(blocked: Array, resolution: float, cell: float | None) -> Map:
    """A map with cells of `cell` metres, from walls on cells of `resolution` metres."""
    if cell is None:
        cell = resolution
    check_range("cell", coerce("cell", cell, float), above=0.0)
    return Map(walls=resampled(blocked, cell / resolution), resolution=cell)


def _from_image(path: Path, cell: float | None) -> Map:
    from swarp._world.maps import images  # its libraries are optional

    is_ros = path.suffix.lower() in ROS_SUFFIXES
    blocked, resolution = images.read_ros(path) if is_ros else (images.read_image(path), None)
    try:
        return Map(walls=blocked) if resolution is None else _to_scale(blocked, resolution, cell)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def load_map(path: PathLike, scen: PathLike | None = None, *, cell: float | None = None) -> Map:
    """Read a MovingAI .map, a text grid, an image or a ROS .yaml, and optionally a .scen file.

    A ROS map is resampled to cells of `cell` metres, by default its pixels. Others have no scale.
    """
    if Path(path).suffix.lower() in IMAGE_SUFFIXES + ROS_SUFFIXES:
        grid = _from_image(Path(path).expanduser(), cell)
    else:
        grid = _parse(path, _read(path))
    return grid if scen is None else with_scen(grid, scen)


def _at_cell(grid: Map, cell: float | None) -> Map:
    if cell is None or grid.resolution is None or grid.resolution == cell:
        return grid
    if grid.starts:
        raise ValueError(
            f"the map's tasks are on cells of {grid.resolution} m, and cell is {cell}: "
            "give the same cell to load_map"
        )
    return _to_scale(grid.blocked, grid.resolution, cell)


def as_map(source: Any, *, cell: float | None = None) -> Map:
    """Make a `Map` from a `Map`, a dict of its fields, a layout's name, a file, text or rows.

    One that has a scale is resampled to cells of `cell` metres.
    """
    if isinstance(source, Map):
        return _at_cell(source, cell)
    if isinstance(source, Mapping):
        return _at_cell(Map(**source), cell)
    if isinstance(source, os.PathLike):
        return load_map(source, cell=cell)
    if not isinstance(source, str):
        rows = list(source) if hasattr(source, "__iter__") else []
        if rows and all(isinstance(row, str) for row in rows):
            return _text_grid("the map's rows", [(k, row.strip()) for k, row in enumerate(rows, 1)])
        return Map(walls=source)
    text = LAYOUTS.get(source.strip().lower(), source).removeprefix("\ufeff")
    if "\n" in text or (re.fullmatch(r"[#.SGsg]+", text) and not os.path.isfile(text)):
        return _parse("the map's text", _lines(text))
    if not Path(source).expanduser().is_file():
        raise FileNotFoundError(f"there is no file {source}, and the layouts are {list(LAYOUTS)}")
    return load_map(source, cell=cell)
