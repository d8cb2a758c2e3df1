"""The implementations of `apart` in a reset. All give the same answer as testing every point.

A long list of points is indexed by the cells of the neighbour grid, so that a query costs the same
whatever the list's length. Agents that reset in parallel test against each other's drafts: the
points that they chose in the round before. `_engine/resets.py` picks the implementation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import warp as wp

from swarp._core.fields import Field, Sim, real, vec2
from swarp._core.intrinsics import exchange, raise_to
from swarp._physics.neighbour_grid import cell_at, cells_around, grid_index
from swarp._physics.spawn import clear_of_all, clear_of_one

STALE = -1


@dataclass(frozen=True)
class Discs:
    """The fields that a call of `apart` tests against."""

    points: Field
    radii: Field | None

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.points, self.radii) if self.radii else (self.points,)

    def renamed(self, copies: Mapping[Field, Field]) -> Self:
        """The same discs, with each field replaced by its entry in `copies` if it has one."""
        points = copies.get(self.points, self.points)
        return type(self)(points, self.radii and copies.get(self.radii, self.radii))


@dataclass(frozen=True)
class Index:
    """For each cell, a linked list of the discs whose centres are in it.

    Attributes:
        head: each cell's first disc, or -1.
        tail: for each disc, the next one in its cell, or -1.
        widest: the largest radius among them.
        size: how many discs one thread has inserted so far, or `STALE`.
    """

    discs: Discs
    head: Field
    tail: Field
    widest: Field
    size: Field


def empty_cell(self: Sim, e: int, cell: int, index: Any) -> None:
    index.head[e, cell] = -1
    if cell == 0:
        index.widest[e] = 0.0


def insert(self: Sim, e: int, j: int, index: Any) -> None:
    """Add disc `j`, unless it is a draft that has no position yet. This is thread-safe."""
    p = index.discs.points[e, j]
    if p[0] < wp.inf:
        cell = cell_at(self, grid_index(self, 0, p[0], 0.0), grid_index(self, 1, p[1], 0.0))
        index.tail[e, j] = exchange(index.head[e, cell], j)
        if index.discs.radii is not None:
            raise_to(index.widest[e], abs(index.discs.radii[e, j]))


def clear_of_indexed(
    self: Sim, index: Any, e: int, count: int, p: vec2, distance: real, skip: Any, square: Any
) -> bool:
    """`apart`, given an index that holds at least the first `count` discs."""
    points, radii = index.discs.points, index.discs.radii
    cells = cells_around(self, p, abs(distance) + index.widest[e])
    for row in range(cells[1], cells[3] + 1):
        for column in range(cells[0], cells[2] + 1):
            j = index.head[e, cell_at(self, column, row)]
            while j >= 0:
                if j < count and not clear_of_one(points, radii, e, j, p, distance, skip, square):
                    return False
                j = index.tail[e, j]
    return True


def mark_stale(self: Sim, e: int, i: int, indexes: Any) -> None:
    for index in indexes:
        index.size[e] = STALE


def store_indexed(self: Sim, field: Any, indexes: Any, e: int, j: int, value: Any) -> None:
    """Set a disc's centre or radius. An index that already holds that disc becomes stale."""
    field[e, j] = value
    for index in indexes:
        if j < index.size[e]:
            index.size[e] = STALE


def apart_in_turn(
    self: Sim, index: Any, e: int, count: int, p: vec2, distance: real, skip: Any, square: Any
) -> bool:
    """`apart` for a single-threaded reset, which indexes each disc when it is first needed."""
    if index.size[e] == STALE:
        for cell in range(index.head.count):
            empty_cell(self, e, cell, index)
        index.size[e] = 0
    for j in range(index.size[e], count):
        insert(self, e, j, index)
    index.size[e] = max(index.size[e], count)
    return clear_of_indexed(self, index, e, count, p, distance, skip, square)


@dataclass(frozen=True)
class Drafts:
    """The discs as an agent would see them if the agents reset one after another.

    Attributes:
        earlier: the discs of the agents before it, as they drafted them.
        own: the fields themselves, which hold its own disc.
        later: the discs as they were before any agent reset.
        index: an index of `earlier`, if they are many.
    """

    earlier: Discs
    own: Discs
    later: Discs
    index: Index | None

    @property
    def fixed(self) -> bool:
        """Whether no agent changes these discs."""
        return self.earlier == self.own


def apart_at_once(
    self: Sim,
    drafts: Any,
    agent: int,
    e: int,
    count: int,
    p: vec2,
    distance: real,
    skip: Any,
    square: Any,
) -> bool:
    """`apart` for one of the agents that reset in parallel."""
    own, later, earlier = drafts.own, drafts.later, drafts.earlier
    if not drafts.fixed and agent < count:
        if not clear_of_one(own.points, own.radii, e, agent, p, distance, skip, square):
            return False
        if not clear_of_all(
            later.points, later.radii, e, agent + 1, count, p, distance, skip, square
        ):
            return False
    stop = count if drafts.fixed else min(count, agent)
    if drafts.index is None:
        return clear_of_all(earlier.points, earlier.radii, e, 0, stop, p, distance, skip, square)
    return clear_of_indexed(self, drafts.index, e, stop, p, distance, skip, square)
