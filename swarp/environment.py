"""The torch-facing batch of envs."""

from __future__ import annotations

import importlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from swarp import registry
from swarp._core.options import check_option_names, coerce
from swarp._engine.backend import Backend, Tensors
from swarp._engine.layout import BOOKKEEPING, Layout
from swarp._engine.queries.camera import Camera, image_field
from swarp._engine.queries.neighbour_graph import NeighbourGraph
from swarp._runtime import snapshots, transforms
from swarp._runtime.assembly import assemble, sample_step
from swarp._runtime.inputs import as_tensor
from swarp._runtime.runtime import Runtime, StepResult, step_result
from swarp._runtime.schema import Lifetime, Schema, Spec
from swarp._runtime.seeds import Seed
from swarp._runtime.state import State
from swarp._sensors.raster import Raster
from swarp._world.action_space import ActionSpace
from swarp._world.world import WorldConfig
from swarp.roster import Roster
from swarp.scenario import Scenario
from swarp.settings import Settings

__all__ = ["Environment", "Seed", "StepResult", "make"]


class Environment:
    """`n_envs` copies of a scenario, stepped together. The keywords are those of `Settings`.

    Attributes:
        state: every field that lasts between steps, as a live tensor.
        groups: which agents, observation entries and action slots belong to each group.
        schedule: the name of the schedule that runs the kernels.
        runtime: what swarp's own adapters and renderer use. It may change in any release.
    """

    def __init__(self, scenario: Scenario, **settings: Any) -> None:
        if not isinstance(scenario, Scenario):
            raise TypeError(f"expected a Scenario, got {scenario!r}: swarp.make takes names")
        self.settings = chosen = Settings(**settings)
        self.n_envs, self.dtype, self.device = chosen.n_envs, chosen.dtype, chosen.torch_device
        backend = assemble(scenario, chosen)
        self.runtime = Runtime(backend, chosen)
        self._store = self.runtime.store
        self.n_agents, self.act_dim = self.world.n_agents, self.world.act_dim
        self.obs_dim, self.schedule = backend.obs_dim, chosen.kind_for(self.n_agents)
        self.groups = Roster.of(self.action_space, backend.obs_dims, chosen.frame_stack)
        self.state = State(self._store, self.runtime.guard, self.runtime.unshare_obstacles)
        self.max_steps = chosen.max_steps or scenario.horizon
        self._neighbour_graph: NeighbourGraph | None = None
        self._cameras: dict[Raster, Camera] = {}

    @property
    def _backend(self) -> Backend:
        return self.runtime.backend

    @property
    def scenario(self) -> Scenario:
        """The scenario with its present options; see `configure`."""
        return self._backend.layout.scenario

    @property
    def world(self) -> WorldConfig:
        """The scenario's `WorldConfig`."""
        return self._backend.layout.world

    @property
    def action_space(self) -> ActionSpace:
        return self._backend.layout.action_space

    @property
    def auto_reset(self) -> bool:
        return self.settings.auto_reset

    @property
    def seed(self) -> Seed | None:
        """The seed of the present episodes, or a list if the envs were seeded one by one.

        An env that was given none has None until its first reset. This waits for the device.
        """
        return self.runtime.seeds.get()

    @property
    def max_steps(self) -> int:
        """Steps after which an episode is truncated. It may be set at any time."""
        return self._max_steps

    @max_steps.setter
    def max_steps(self, value: int) -> None:
        self._max_steps: int = Settings(max_steps=value).max_steps or self.scenario.horizon
        self.state.max_steps = self._max_steps

    @property
    def action_bounds(self) -> tuple[Tensor, Tensor]:
        """The `[n_agents, act_dim]` limits to which actions are clamped; the widest of any env."""
        low = -torch.ones(self.n_agents, self.act_dim, dtype=self.dtype, device=self.device)
        high = -low
        if self.world.channel:
            low.fill_(self.world.channel.low)
        acting = [i for i, n_slots in enumerate(self.world.slots) if n_slots]
        for model in self.world.kinds:
            agents = [i for i in acting if self.world.agents[i].kind == model.kind]
            for slot, (name, signed) in enumerate(model.actions):
                high[agents, slot] = self._store.current(name).amax(0)[agents]
                low[agents, slot] = -high[agents, slot] if signed else 0.0
        return low, high

    @property
    def action_counts(self) -> Tensor | None:
        """How many choices each integer of one env's actions has; None if they are continuous."""
        return self.action_space.counts(self.device)

    @cached_property
    def obs_slices(self) -> Mapping[str, slice]:
        """Where each name of the dict that `observe` returns lies along the last axis of `obs`.

        With groups, "group.name" is that group's, and a bare name is there if the groups that have
        it agree. With `frame_stack`, the slices are those of the newest frame.
        """
        found = self._backend.obs_slices
        slices = {
            name: part
            for each in found
            for name, part in each.items()
            if all(other.get(name, part) == part for other in found)
        }
        for group, each in zip(self.world.groups, found, strict=False):
            slices |= {f"{group.name}.{name}": part for name, part in each.items()}
        return MappingProxyType(slices)

    @cached_property
    def schema(self) -> Schema:
        """The shape, dtype and lifetime of each of a step's outputs."""

        def spec(tensor: Tensor) -> Spec:
            lifetime: Lifetime = "owned" if self.settings.copy else "borrowed"
            return Spec(tuple(tensor.shape), tensor.dtype, lifetime)

        obs, reward, terminated, truncated, info = step_result(sample_step(self._backend))
        specs = MappingProxyType({name: spec(tensor) for name, tensor in info.items()})
        return Schema(spec(obs), spec(reward), spec(terminated), spec(truncated), specs)

    @cached_property
    def _critic_fields(self) -> list[str]:
        sample_step(self._backend)  # only running a torch reset hook shows what it sets
        drawn = self._backend.drawn() & self._backend.layout.fields.keys()
        return sorted(drawn - set(BOOKKEEPING))

    def global_state(self) -> Tensor:
        """A central critic's `[n_envs, size]` input: the state, and every field that resets set."""
        fields = (
            self._store.current(name).reshape(self.n_envs, -1) for name in self._critic_fields
        )
        return torch.cat([field.to(self.dtype) for field in fields], 1)

    def reset(self, seed: Seed | None = None) -> Tensor:
        """Start the next episode in every env or, given a seed, that seed's first episode.

        Given a list of seeds, each env plays as a batch of one would. None keeps an env's stream.
        """
        if seed is not None:
            self.runtime.seed(seed)
        self.runtime.detach(self._backend.drawn())
        self.runtime.start()
        everyone = torch.ones(self.n_envs, dtype=torch.bool, device=self.device)
        return self.runtime.checked_now(self.reset_at(everyone))

    def reset_at(self, mask: Tensor, seed: Seed | None = None) -> Tensor:
        """Like `reset`, where the `[n_envs]` bool `mask` is true. Returns every env's obs."""
        mask = as_tensor("mask", mask, (self.n_envs,), self.device)
        if mask.dtype != torch.bool:
            raise TypeError(f"mask must be bool, got {mask.dtype}")
        if seed is not None:
            self.runtime.seed(seed, mask)
        return self.runtime.checked(self.runtime.run("reset", mask.contiguous())["obs"])

    def observe(self) -> Tensor:
        """The observation of the present state, as after changing `env.state`."""
        return self.reset_at(torch.zeros(self.n_envs, dtype=torch.bool, device=self.device))

    def step(self, actions: Tensor) -> StepResult:
        """Advance every env. Returns obs, reward, terminated, truncated and info."""
        runtime = self.runtime
        return runtime.checked(step_result(runtime.run("step", runtime.actions.of_step(actions))))

    def rollout(self, actions: Tensor) -> StepResult:
        """Take a `step` for each of `actions` `[T, n_envs, ...]`, and stack the results over T.

        The loop runs outside Python. You own the results, and any fault is raised at the end.
        """
        transforms.refuse_func_transforms()
        steps = self.runtime.actions.count(actions)
        self.settings.check_size(1, steps * self._result_bytes, f"a rollout of {steps} steps at ")
        outputs = self.runtime.rollout(self.runtime.actions.converted(actions, steps))
        return self.runtime.checked(step_result(outputs))

    @cached_property
    def _result_bytes(self) -> int:
        """Bytes of output that one env produces in a step."""
        *specs, info = self.schema
        specs += info.values()
        return sum(math.prod(spec.shape[1:]) * spec.dtype.itemsize for spec in specs)

    def radius_graph(self, radius: float) -> Tensor:
        """Every ordered pair of one env's agents whose centres are closer than `radius`.

        The result is `[2, n_edges]`: sources over targets, sorted by target and then by source.
        Agent `i` of env `e` is node `e * n_agents + i`. This waits for the device.
        """
        return self._graph().edges(self._store.current, radius)

    def neighbours(self, k: int, radius: float = math.inf) -> tuple[Tensor, Tensor]:
        """The fixed-shape form of `radius_graph`, which does not wait for the device.

        Returns the `[n_envs, n_agents, k]` nearest agents within `radius`, nearest first and
        padded with -1, and the `[n_envs, n_agents]` count within it, which may exceed `k`.
        """
        return self._graph().padded(self._store.current, k, radius)

    def _graph(self) -> NeighbourGraph:
        if self._neighbour_graph is None or self._neighbour_graph.world is not self.world:
            layout, batch = self._backend.layout, self._backend.batch
            self._neighbour_graph = NeighbourGraph(layout, batch, self.schedule)
        return self._neighbour_graph

    def raster(self, sensor: Raster | None = None, /, **options: Any) -> Tensor:
        """A picture of the present state, from a `Raster` or its options, without a host sync.

        It is `[n_envs, n_agents, channels, size, size]`. A global view has no agent axis.
        """
        sensor, layout = coerce("sensor", sensor or Raster(), Raster), self._backend.layout
        sensor = sensor.replace(**options) if options else sensor
        if sensor not in self._cameras or self._cameras[sensor].layout is not layout:
            image = image_field(layout, sensor)
            self.settings.check_size(image.count, image.nbytes(self.dtype.itemsize))
            self._cameras[sensor] = Camera(layout, self._backend.batch, self.schedule, sensor)
        return self._cameras[sensor].draw(self._store.current)

    def pure_step(self, state: Mapping[str, Tensor], actions: Tensor) -> tuple[Tensors, StepResult]:
        """The state and result that `step` would give from `state`, changing nothing.

        `state` is like `dict(env.state)`, and its values are taken as they are. Faults are left in
        the new state's `fault` field.
        """
        transforms.refuse_func_transforms()
        if any(name in state for name in self._store.uniform):
            self.runtime.unshare_obstacles()
        fields = {}
        for name, buffer in self._backend.buffers.items():
            if name not in state:
                raise ValueError(f"the state lacks the field {name!r}")
            field = as_tensor(name, state[name], buffer.shape, self.device).to(buffer.dtype)
            fields[name] = field.clone() if field.data_ptr() == buffer.data_ptr() else field
        actions = self.runtime.actions.of_step(actions)
        if self.settings.backend != "torch":
            transforms.refuse_tangents([actions, *fields.values()])
        changed, outputs = self._backend.pure("step", fields, actions)
        return fields | changed, step_result(outputs)

    def detach(self) -> None:
        """Cut the state's autograd history, as between the windows of truncated backpropagation."""
        self.runtime.detach()

    def configure(self, **options: float) -> None:
        """Change float options of the scenario, without recompiling or recapturing a CUDA graph."""
        old = self._backend.layout
        scenario = old.scenario.replace(**options)
        for name in options:
            before, after = getattr(old.scenario, name), getattr(scenario, name)
            if before != after and not (isinstance(before, float) and isinstance(after, float)):
                raise ValueError(f"{name} is compiled in: make a new env to change it")
        layout = Layout(scenario, old.kernel_settings)
        if layout.fields != old.fields:
            raise ValueError(f"{', '.join(options)} would change the world's size: make a new env")
        for name, table in layout.tables.items():
            if name not in layout.obstacle_tables and not np.array_equal(table, old.tables[name]):
                raise ValueError(f"{', '.join(options)} would change {name}: make a new env")
        self._backend.configure(layout)
        with self.runtime.guard.exempt():
            for name, values in layout.parameters.items():
                if values != old.parameters[name]:
                    self._store.set(name, values)

    def snapshot(self) -> snapshots.Snapshot:
        """Save all that determines the future: state, parameters, float options, random streams."""
        self.runtime.require_started()
        return self._snapshot()

    def _snapshot(self) -> snapshots.Snapshot:
        self.runtime.guard.settle(stepping=False)
        uniform = self._store.uniform
        return snapshots.take(self.scenario, self.max_steps, self._store.fields() | uniform)

    def _fields_of(self, saved: Mapping[str, Tensor]) -> Tensors:
        """A saved value for each buffer. Shared obstacles get buffers if the saved ones differ."""
        uniform = self._store.uniform
        if any((saved[name].to(self.device) != uniform[name][0]).any() for name in uniform):
            self.runtime.unshare_obstacles()
        return {name: saved[name].detach() for name in self._backend.buffers}

    def restore(self, snapshot: snapshots.Snapshot, envs: Any = None, source: Any = None) -> Tensor:
        """Load a snapshot and return every env's obs. One that does not fit changes nothing.

        Args:
            envs: a mask or indices of the envs to restore; by default all.
            source: the snapshot's env to copy into them all, or one each; by default their own.
                A copy continues its source's episode, noise included, and then its own episodes.
        """
        layout, ours = self._backend.layout, self._backend.buffers | self._store.uniform
        saved, differing = snapshots.read(snapshot, layout, ours, same_size=source is None)
        if envs is None and source is None:
            try:
                if differing:
                    self.configure(**differing)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"the snapshot's options do not fit: {error}") from None
            fields = self._fields_of(saved)
            self._max_steps = snapshot["max_steps"]
        else:
            if differing:
                name = next(iter(differing))
                raise ValueError(f"the snapshot has another {name}, which all envs share")
            if envs is not None:
                self.runtime.require_started()
            fields = self._fields_of(saved)
            fields = snapshots.merge(self._store.fields(), fields, envs, source)
        del fields["fault"]  # keep the env's own faults, which may not have been raised yet
        with self.runtime.guard.exempt():
            self._store.adopt(fields)
        if envs is None:
            self.runtime.guard.forget()
        self.runtime.start()
        return self.runtime.checked_now(self.observe())

    def render(
        self,
        env_index: int = 0,
        size: int = 600,
        overlays: Sequence[str] | str = ("hud",),
        mosaic: int | Sequence[int] = 0,
    ) -> np.ndarray[Any, np.dtype[np.uint8]]:
        """An `[H, W, 3]` picture of one env, `size` pixels high; see `swarp.render.Renderer`."""
        renderer = importlib.import_module("swarp.render").Renderer(self, size, overlays)
        frame: np.ndarray[Any, np.dtype[np.uint8]] = renderer.frame(env_index, mosaic)
        return frame

    def close(self) -> None:
        """Free graphs and cached buffers, and raise any pending fault. The env stays usable."""
        self._backend.wait()
        self._backend.close()
        self._cameras = {}
        self._neighbour_graph = None
        self.runtime.checked(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """Pickling and deep copies rebuild the env, whose runners hold raw addresses."""
        snapshot = self._snapshot()
        # Torch sends a tensor to a new process by reference, and these would be gone by then.
        arrays = {name: field.cpu().numpy() for name, field in snapshot["state"].items()}
        return {
            "scenario": self.scenario,
            "settings": self.settings.options(),
            "snapshot": snapshot | {"state": arrays},
            "started": self.runtime.started,
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        Environment.__init__(self, stored["scenario"], **stored["settings"])
        arrays = stored["snapshot"]["state"]
        saved = {name: torch.as_tensor(arrays[name], device=self.device) for name in arrays}
        state = self._fields_of(saved)
        del state["fault"]  # it is the original that raises those
        self._store.adopt(state)
        self._max_steps, self.runtime.started = stored["snapshot"]["max_steps"], stored["started"]

    def __repr__(self) -> str:
        return f"Environment({self.scenario!r}, n_envs={self.n_envs}, device='{self.device}')"


def make(scenario: str | type[Scenario] | Scenario, /, **options: Any) -> Environment:
    """Make an `Environment` from the keywords of `Settings` and the scenario's own options."""
    given = scenario.options() if isinstance(scenario, Scenario) else {}
    cls = type(scenario) if isinstance(scenario, Scenario) else registry.scenario_class(scenario)
    if clashes := cls.hints.keys() & Settings.hints.keys():
        name = min(clashes)
        raise TypeError(f"{cls.__name__} cannot have the option {name!r}: it is a setting of make")
    check_option_names(cls.__name__, options, cls.hints | Settings.hints)
    settings = {name: options.pop(name) for name in Settings.hints if name in options}
    return Environment(cls(**given | options), **settings)
