"""Builds an env's backend: the kernels or the oracle, inside the wrappers that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch

from swarp import registry
from swarp._core.fields import Role
from swarp._core.options import suggest
from swarp._engine.backend import Backend, Tensors
from swarp._engine.buffers import Batch
from swarp._engine.eager.backend import PythonBackend
from swarp._engine.layout import BOOKKEEPING, RESULTS, KernelSettings, Layout
from swarp._engine.program import program_for, roots
from swarp._engine.sharing_backend import SharingBackend
from swarp._engine.warp_backend import WarpBackend
from swarp._runtime.snapshots import without_held_back
from swarp._runtime.wrappers.episodes import AutoReset, FrameSkip
from swarp._runtime.wrappers.hooks import TorchHooks, overridden
from swarp._runtime.wrappers.stacking import FrameStack
from swarp.scenario import Scenario
from swarp.settings import MAX_INDEX, Settings

MAX_STARTS = 2**24
"""A random draw has 24 bits, so it could not reach every row of a longer catalogue of starts."""

SHARED_FROM = 33
"""The number of obstacles from which envs share them, and search them through an index."""


def _start_rows(starts: Any, scenario: Scenario) -> Tensors:
    """The `starts` setting as tensors. A snapshot or a whole state loses its bookkeeping fields."""
    if starts is None:
        return {}
    if not isinstance(starts, Mapping):
        raise TypeError(f"starts must map state fields to tensors, got {type(starts).__name__}")
    if "format" in starts:
        old = starts["format"] == 1
        starts = without_held_back(starts["state"], scenario) if old else starts["state"]
    if "held_back" in starts and "held_back" not in scenario.declared:
        raise ValueError(
            "starts cannot set 'held_back': add it to 'vel', which is an agent's whole velocity"
        )
    names = list(starts)
    if "episode_key" in starts:
        names = [name for name in names if not (name in BOOKKEEPING or name.endswith("_history"))]
    rows = {name: torch.as_tensor(starts[name]).detach() for name in names}
    lengths = {name: len(value) if value.ndim else 0 for name, value in rows.items()}
    if len(set(lengths.values())) != 1 or not 0 < max(lengths.values()) <= MAX_STARTS:
        raise ValueError(
            f"the fields of starts need one length, from 1 to {MAX_STARTS}: got {lengths}"
        )
    return rows


def _catalogue(rows: Tensors, layout: Layout, batch: Batch) -> Tensors:
    catalogue = {}
    for name, value in rows.items():
        field = layout.fields[name]
        if value.shape[1:] != field.axes:
            wanted = [len(value), *field.axes]
            raise ValueError(f"starts[{name!r}] must have shape {wanted}, got {list(value.shape)}")
        if value.numel() > MAX_INDEX or not value.isfinite().all():
            raise ValueError(f"starts[{name!r}] must be finite, and under 2**31 numbers")
        catalogue[name] = value.to(batch.device, batch.dtype_of(field), copy=True).contiguous()
    return catalogue


def sample_step(backend: Backend) -> Tensors:
    """The outputs of a step after a reset, computed without changing the backend's state."""
    with torch.no_grad():
        everyone = torch.ones(backend.batch.n_envs, dtype=torch.bool, device=backend.batch.device)
        state = backend.buffers | backend.pure("reset", backend.buffers, everyone)[0]
        return backend.pure("step", state, backend.batch.zeros(backend.layout.input))[1]


def _check_keys(option: str, keys: Iterable[str], valid: set[str]) -> None:
    if unknown := set(keys) - valid:
        key = min(unknown)
        raise ValueError(f"{option} names {key!r}, which is not in info. {suggest(key, valid)}")


def _check_size(layout: Layout, settings: Settings, obs_dim: int, stacked: int = 0) -> None:
    """Refuse a batch that is too large, with frames of `obs_dim` and `stacked` bytes of info."""
    n_agents, real_size = layout.world.n_agents, settings.dtype.itemsize
    roles = set(Role) - {Role.SCRATCH} if settings.kind_for(n_agents) == "fused" else set(Role)
    nbytes = sum(field.nbytes(real_size) for field in layout.with_role(*roles))
    frame = n_agents * obs_dim * real_size
    nbytes += frame * (1 + settings.auto_reset)
    if settings.frame_stack > 1 or settings.stack_info:
        # A stack is there as history, as the result of the last step, and as that of the next.
        nbytes += settings.frame_stack * (frame * (3 + 2 * settings.auto_reset) + 3 * stacked)
    settings.check_size(max(field.count for field in layout.fields.values()), nbytes)


def _with_shared_obstacles(layout: Layout, settings: Settings) -> Layout:
    """`layout` with its obstacles shared, unless they are few, or a hook or a start sets them."""
    if layout.world.n_obstacles < SHARED_FROM:
        return layout
    if any(name in layout.obstacle_fields for name in layout.kernel_settings.starts):
        return layout
    shared = Layout(layout.scenario, replace(layout.kernel_settings, shared_obstacles=True))
    _check_size(shared, settings, 0)
    host = roots(layout, settings.kind_for(layout.world.n_agents), auto_reset=settings.auto_reset)
    stores = program_for(layout, host, settings.dtype.itemsize).stores
    return layout if set().union(*stores.values()) & set(layout.obstacle_fields) else shared


def _base_backend(
    scenario: Scenario, settings: Settings, hooks: set[str], native: bool, share: bool
) -> Backend:
    """The kernels or the oracle. Unless `native`, wrappers do the frame skip and auto-reset."""
    rows = _start_rows(settings.starts, scenario)
    kernel_settings = KernelSettings(
        action_mode=settings.action_mode,
        action_bins=settings.action_bins,
        frame_skip=settings.frame_skip if native else 1,
        optimise=settings.optimise and settings.backend != "python",
        info_keys=None if hooks else settings.info_keys,
        adds_noise="observe" not in hooks,
        starts=tuple(rows),
        ends_on_success=float(settings.end_on_success),
        n_starts=float(max(map(len, rows.values()), default=0)),
    )
    layout = Layout(scenario, kernel_settings)
    if share and native:  # what a torch hook sets is not known until it runs
        layout = _with_shared_obstacles(layout, settings)
    kind = settings.kind_for(layout.world.n_agents)
    auto_reset, copy = settings.auto_reset and native, settings.copy or not native
    _check_size(layout, settings, 0)  # before compiling, which is what finds the observation's size
    if settings.backend == "warp":
        host = roots(layout, kind, auto_reset=auto_reset)
        program = program_for(layout, host, settings.dtype.itemsize)
        _check_size(layout, settings, 0 if "observe" in hooks else max(program.obs_dims))

    batch = Batch(settings.n_envs, settings.dtype, settings.torch_device)
    parts = (layout, batch, _catalogue(rows, layout, batch))
    core: Backend
    if settings.backend == "torch":
        core = registry.companion(scenario, "oracle")(*parts)
    elif settings.backend == "python":
        core = PythonBackend(*parts)
    else:
        cls = SharingBackend if layout.kernel_settings.shared_obstacles else WarpBackend
        core = cls(*parts, kind, auto_reset=auto_reset, graph=settings.graph, copy=copy)
    for name, values in layout.parameters.items():
        core.buffers[name].copy_(core.buffers[name].new_tensor(values))
    return core


def assemble(scenario: Scenario, settings: Settings, *, share: bool = True) -> Backend:
    """The backend of an `Environment`, with its parameters set. It may `share` the obstacles."""
    hooks = overridden(scenario)
    native = not hooks and settings.backend == "warp"
    backend = _base_backend(scenario, settings, hooks, native, share)
    if hooks:
        backend = TorchHooks(backend, settings.info_keys)
    if not native and settings.frame_skip > 1:
        backend = FrameSkip(backend, settings.frame_skip)
    if not native and settings.auto_reset:
        backend = AutoReset(backend)
    sample = sample_step(backend) if settings.info_keys or settings.stack_info else {}
    reported = sample.keys() - RESULTS
    outputs = [name for name, field in scenario.declared.items() if field.role is Role.OUTPUT]
    valid = reported | {name for name in outputs if name[0] != "_"} | {"success", "final_obs"}
    if backend.layout.world.alive_mask:
        valid.add("alive")
    _check_keys("info_keys", settings.info_keys or (), valid)
    _check_keys("stack_info", settings.stack_info, reported)
    stacked = {name: sample[name] for name in settings.stack_info}
    info_bytes = sum(each[0].nbytes for each in stacked.values())
    _check_size(backend.layout, settings, backend.obs_dim, info_bytes)
    if settings.frame_stack > 1 or settings.stack_info:
        backend = FrameStack(backend, settings.frame_stack, stacked)
    return backend
