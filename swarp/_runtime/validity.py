"""Keeps the state valid when torch writes to it: parameters in range, inertia following shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property

import torch
from torch import Tensor

from swarp._core.torch_internals import version_of
from swarp._engine.backend import Backend
from swarp._engine.parameters import GEOMETRY, PLACES, Range, followers, outdates_inertia
from swarp._runtime.store import StateStore
from swarp._world.shapes import area_and_moment


class Rules:
    """The rules of a backend's state, in torch. None of them waits for the device."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @cached_property
    def fields(self) -> set[str]:
        """The fields that some rule is about."""
        placed = PLACES if self._backend.layout.world.wall_grid else ()
        return {each.field for each in self._backend.ranges}.union(placed)

    def outside(self, fields: Mapping[str, Tensor]) -> Iterator[tuple[Range, Tensor]]:
        """Each range of some of `fields`, and which of its elements are outside it."""
        for each in self._backend.ranges:
            if each.field in fields:
                values = fields[each.field].detach()[:, each.first : each.stop]
                enough = values > each.low if each.strict else values >= each.low
                yield each, ~(enough & (values <= each.high) & values.isfinite())

    @cached_property
    def _shared_walls(self) -> Tensor:
        return self._backend.batch.tables(self._backend.layout, ["wall_cells"])["wall_cells"]

    def walled(self, state: Mapping[str, Tensor], points: Tensor) -> Tensor:
        """Which of the `[n_envs, count, 2 or 3]` points are in a wall of their env's grid."""
        world, pos = self._backend.layout.world, points.detach().nan_to_num()
        grid = world.wall_grid
        assert grid
        column = ((pos[..., 0] + world.arena[0]) / grid.cell).clamp(0, grid.columns - 1).long()
        row = ((world.arena[1] - pos[..., 1]) / grid.cell).clamp(0, grid.rows - 1).long()
        cells = row * grid.columns + column
        if grid.per_env:
            return state["wall_cells"].flatten(1).gather(1, cells)
        return self._shared_walls[cells]

    def in_wall(self, state: Mapping[str, Tensor]) -> Tensor:
        """`[n_envs, n_agents]`: the living agents whose centres are in a wall of the grid."""
        inside = self.walled(state, state["pos"])
        return inside & state["alive"] if self._backend.layout.world.alive_mask else inside

    def gyration(self, state: Mapping[str, Tensor]) -> Tensor:
        """`body_gyration`, with that of each body that follows its parts computed from them."""
        pos, core = state["part_pos"].unbind(-1), state["part_core"].unbind(-1)
        area, moment = area_and_moment(pos[0], pos[1], core[0], core[1], state["part_rounding"])
        radii = list(state["body_gyration"].detach().unbind(1))
        for b, first, stop in followers(self._backend.layout.world):
            radii[b] = (moment[:, first:stop].sum(1) / area[:, first:stop].sum(1)).sqrt()
        return torch.stack(radii, 1)


class Guard:
    """Applies the `Rules` to what the user writes to `env.state`.

    A write in place shows in a tensor's version. The engine's own writes change that too, so it
    makes them while `exempt`, or between `settle` and `stamp`.

    Attributes:
        active: whether the user has had a field that a rule is about. If not, it need not be used.
    """

    def __init__(self, backend: Backend, store: StateStore) -> None:
        self._rules, self._store, self._device = Rules(backend), store, backend.batch.device
        self._versions: dict[str, int] = {}
        self._written: set[str] = set()
        self.active = False

    @property
    def rules(self) -> Rules:
        return self._rules

    def take_rules(self, backend: Backend) -> None:
        """Switch to a backend that has more fields."""
        self._rules = Rules(backend)

    def _version(self, name: str) -> int:
        return version_of(self._store.shown.get(name, self._store.buffers[name]))

    def watch(self, name: str) -> None:
        """Note that the user has a field's tensor, and so may write to it at any time."""
        if name in self._rules.fields and name not in self._versions:
            self._versions[name], self.active = self._version(name), True

    def _collect(self) -> None:
        """Note which fields were written since the last `stamp`."""
        for name, version in self._versions.items():
            if self._version(name) != version:
                self._written.add(name)

    def stamp(self) -> None:
        for name in self._versions:
            self._versions[name] = self._version(name)

    @contextlib.contextmanager
    def exempt(self) -> Iterator[None]:
        """For the engine's own writes."""
        self._collect()
        try:
            yield
        finally:
            self.stamp()

    def forget(self) -> None:
        """Drop the writes so far, once a snapshot has replaced them."""
        self._written.clear()

    def assign(self, name: str, value: Tensor) -> None:
        """Set a field, unless `value` is out of range."""
        if name not in self._rules.fields:
            self._store.adopt({name: value})
            return
        self._check_ranges({name: value})
        with self.exempt():
            self._store.adopt({name: value})
            self._written.add(name)
            self.active = True
            if name in GEOMETRY:
                self._follow()

    def settle(self, *, stepping: bool) -> None:
        """Raise ValueError for a bad write, at each call until it is put right.

        Only a step refuses an agent in a wall, since a reset may be what takes it out.
        """
        self._collect()
        if not self._written:
            return
        self.stamp()
        state = self._store.fields()
        self._check_ranges({name: state[name] for name in self._written})
        if self._follow():
            self.stamp()
            self._check_ranges({"body_gyration": self._store.current("body_gyration")})
        self._written &= PLACES
        if stepping and self._written and self._can_wait():
            if len(found := self._rules.in_wall(state).nonzero()):
                env, agent = found[0].tolist()
                raise ValueError(f"state.pos puts agent {agent} of env {env} in a wall of the grid")
            self._written.clear()
        self.active = bool(self._versions or self._written)

    def _follow(self) -> bool:
        """Compute the bodies' inertia again, if the writes so far call for it."""
        if outdated := outdates_inertia(self._written):
            self._store.set("body_gyration", self._rules.gyration(self._store.fields()))
        return outdated

    def _can_wait(self) -> bool:
        """Whether values can be read, which they cannot while a graph is traced or captured."""
        if torch.compiler.is_compiling():
            return False
        return self._device.type == "cpu" or not torch.cuda.is_current_stream_capturing()

    def _check_ranges(self, fields: Mapping[str, Tensor]) -> None:
        if not self._can_wait():
            return
        for broken, outside in self._rules.outside(fields):
            if outside.any():
                env, entity, *axis = outside.nonzero()[0].tolist()
                at = [env, broken.first + entity, *axis]
                value = fields[broken.field].detach()[tuple(at)]
                raise ValueError(f"{broken.rule}, got {value:g} at {at}")
