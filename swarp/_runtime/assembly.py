"""Puts together the backend that a scenario and its settings call for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from swarp import registry
from swarp._core.fields import Role
from swarp._core.options import suggest
from swarp._engine.backend import Backend, Tensors
from swarp._engine.buffers import Batch
from swarp._engine.layout import BOOKKEEPING, RESULTS, KernelSettings, Layout
from swarp._engine.warp_backend import WarpBackend
from swarp._runtime.wrappers.episodes import AutoReset, FrameSkip
from swarp._runtime.wrappers.hooks import TorchHooks, overridden
from swarp._runtime.wrappers.stacking import FrameStack
from swarp.scenario import Scenario
from swarp.settings import MAX_INDEX, Settings

MAX_STARTS = 2**24
"""A draw has 24 bits, so it could not reach every row of a longer catalogue."""


def _rows(starts: Any) -> Tensors:
    """A catalogue's tensors. A snapshot, or a whole state, gives all but its bookkeeping."""
    if starts is None:
        return {}
    if not isinstance(starts, Mapping):
        raise TypeError(f"starts must map state fields to tensors, got {type(starts).__name__}")
    starts = starts["state"] if "format" in starts else starts
    left_out = [
        n
        for n in starts
        if "episode_key" in starts and (n in BOOKKEEPING or n.endswith("_history"))
    ]
    rows = {
        name: torch.as_tensor(value).detach()
        for name, value in starts.items()
        if name not in left_out
    }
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
    """The outputs of a first step, which changes nothing."""
    with torch.no_grad():
        everyone = torch.ones(backend.batch.n_envs, dtype=torch.bool, device=backend.batch.device)
        state = backend.buffers | backend.pure("reset", backend.buffers, everyone)[0]
        return backend.pure("step", state, backend.batch.zeros(backend.layout.input))[1]


def _check_keys(option: str, keys: Iterable[str], valid: set[str]) -> None:
    for key in set(keys) - valid:
        raise ValueError(f"{option} names {key!r}, which is not in info. {suggest(key, valid)}")


def _core(scenario: Scenario, chosen: Settings, hooks: set[str], *, whole: bool) -> Backend:
    """The kernels or the oracle. If not `whole`, layers will skip frames and reset."""
    rows = _rows(chosen.starts)
    kernel_settings = KernelSettings(
        action_mode=chosen.action_mode,
        action_bins=chosen.action_bins,
        frame_skip=chosen.frame_skip if whole else 1,
        optimise=chosen.optimise,
        info_keys=None if hooks else chosen.info_keys,
        adds_noise="observe" not in hooks,
        starts=tuple(rows),
        ends_on_success=float(chosen.end_on_success),
        n_starts=float(max(map(len, rows.values()), default=0)),
    )
    layout = Layout(scenario, kernel_settings)
    kind = chosen.kind_for(layout.world.n_agents)
    held = layout.with_role(*set(Role) - {Role.SCRATCH if kind == "fused" else None})
    nbytes = sum(field.nbytes(chosen.dtype.itemsize) for field in held)
    chosen.check_size(max(field.count for field in layout.fields.values()), nbytes)

    batch = Batch(chosen.n_envs, chosen.dtype, chosen.torch_device)
    parts = (layout, batch, _catalogue(rows, layout, batch))
    core: Backend
    if chosen.backend == "torch":
        core = registry.companion(scenario, "oracle")(*parts)
    else:
        auto_reset, copy = chosen.auto_reset and whole, chosen.copy or not whole
        core = WarpBackend(*parts, kind, auto_reset=auto_reset, graph=chosen.graph, copy=copy)
    for name, values in layout.parameters.items():
        core.buffers[name].copy_(core.buffers[name].new_tensor(values))
    return core


def assemble(scenario: Scenario, chosen: Settings) -> Backend:
    """The backend of an `Environment`, with its parameters set."""
    hooks = overridden(scenario)
    whole = not hooks and chosen.backend == "warp"
    backend = _core(scenario, chosen, hooks, whole=whole)
    if hooks:
        backend = TorchHooks(backend, chosen.info_keys)
    if not whole and chosen.frame_skip > 1:
        backend = FrameSkip(backend, chosen.frame_skip)
    if not whole and chosen.auto_reset:
        backend = AutoReset(backend)
    sample = sample_step(backend) if chosen.info_keys or chosen.stack_info else {}
    reported = sample.keys() - RESULTS
    declared = {
        name
        for name, each in scenario.declared.items()
        if each.role is Role.OUTPUT and name[0] != "_"
    }
    engines = {"success", "final_obs", *["alive"] * backend.layout.world.alive_mask}
    _check_keys("info_keys", chosen.info_keys or (), reported | declared | engines)
    _check_keys("stack_info", chosen.stack_info, reported)
    if chosen.frame_stack > 1 or chosen.stack_info:
        stacked = {name: sample[name] for name in chosen.stack_info}
        backend = FrameStack(backend, chosen.frame_stack, stacked)
    return backend
