"""The Warp simulator's in-place calls: a program, its runner, and the tensors bound to it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from swarp._core.fields import Role
from swarp._engine.backend import Backend, Tensors
from swarp._engine.buffers import Batch, Fixed, Fresh, Outputs, Recycled
from swarp._engine.build import runner_for
from swarp._engine.kernel_source import Build
from swarp._engine.layout import Layout
from swarp._engine.program import live_numbers, program_for, roots
from swarp._engine.runner import Runner
from swarp._engine.schedule import Kind


class _Call:
    """What one plan takes and makes, and where its input and outputs go in the forward table.

    Attributes:
        names, fields: its outputs.
        written: the persistent fields that it may change.
        saved_offsets: where a differentiable call saves the live numbers, its input and then each
            persistent field, within one tensor of bytes. The last is that tensor's size.
    """

    def __init__(self, backend: InPlaceBackend, plan: str) -> None:
        fields = backend.program.context.fields
        external = backend.program.forward.memory.external
        outputs = [name for name in external if fields[name].role is Role.OUTPUT]
        if plan == "reset":
            outputs = ["obs"]
        elif not backend.auto_reset:
            outputs.remove("final_obs")
        self.names = outputs
        self.fields = [fields[name] for name in outputs]
        self.input = backend.layout.input if plan == "step" else fields["mask"]
        self.written = [name for name in backend.buffers if name in backend.program.stores[plan]]
        # Each entry's place in (input, *outputs, *fixed). Without auto-reset, final_obs is obs.
        shared = backend.tables | {f"starts_{k}": rows for k, rows in backend.catalogue.items()}
        self.fixed = [*(tensor.data_ptr() for tensor in shared.values()), 0]
        places = [self.input.name, *outputs, *shared]
        aliases = {"final_obs": places.index("obs")}
        entries = external[len(backend.buffers) :]
        picks = [
            places.index(name) if name in places else aliases.get(name, -1) for name in entries
        ]
        self.arrange = operator.itemgetter(*picks)

        sizes = [backend.numbers.nbytes, backend.batch.nbytes(self.input)]
        sizes += [buffer.nbytes for buffer in backend.buffers.values()]
        self.saved_offsets = [0, *itertools.accumulate(-(-size // 16) * 16 for size in sizes)]


class InPlaceBackend(Backend):
    """Runs a schedule on the buffers. With `graph`, the phased one is replayed as a graph."""

    def __init__(
        self,
        layout: Layout,
        batch: Batch,
        catalogue: Tensors,
        kind: Kind,
        *,
        auto_reset: bool,
        graph: bool,
        copy: bool,
    ) -> None:
        self.queue = batch.queue
        super().__init__(layout, batch, catalogue)
        self.auto_reset, self.kind, self.graph, self.copy = auto_reset, kind, graph, copy
        host = roots(layout, kind, auto_reset=auto_reset)
        self.program = program_for(layout, host, batch.dtype.itemsize)
        self.obs_dims, self.obs_slices = self.program.obs_dims, self.program.obs_slices
        self.checks = self.program.context.faults
        external = self.program.forward.memory.external
        self.buffers = {name: self.buffers[name] for name in external[: len(self.buffers)]}
        with torch.inference_mode(False):
            self.numbers = self._numbers(host)
        self.tables = batch.tables(layout, layout.tables)
        # A kernel can write to pinned memory, and the host can read it without a sync.
        on_gpu = batch.device.type == "cuda"
        with torch.inference_mode(False):
            self._alarms = torch.zeros(2, dtype=torch.int32, device="cpu", pin_memory=on_gpu)
            self._flagged = torch.zeros(1, dtype=torch.int32, device=batch.device)
        self._alarm_view = self._alarms.view(torch.int64).numpy().data  # reads both words at once
        self.calls = {plan: _Call(self, plan) for plan in ("step", "reset")}
        self._runner = self._make_runner(self.program.forward)
        self._bind_call = self._runner.binder(len(external) - len(self.buffers))
        self._bound: Mapping[str, Tensor] | None = None
        self._shared_places: list[int] | None = None
        self.close()

    def _numbers(self, host: Mapping[str, Any]) -> Tensor:
        values = live_numbers(self.program.context, host)
        return torch.tensor(values, dtype=self.batch.dtype, device=self.batch.device)

    def _make_runner(self, build: Build) -> Runner:
        world = self.layout.world
        work = (world.n_agents + 4 * world.n_parts) * world.n_substeps
        work *= self.layout.kernel_settings.frame_skip
        return runner_for(build, self.batch, work, graph=self.graph)

    def _owned(self, plan: str, *steps: int) -> Outputs:
        """A source of outputs that belong to the caller."""
        source = Recycled if self.kind == "fused" else Fresh
        return source(self.batch, self.calls[plan].fields, *steps)

    def close(self) -> None:
        self._fresh = {plan: self._owned(plan) for plan in self.calls}
        self._returned = self._fresh
        if not self.copy:
            self._returned = {plan: Fixed(self.batch, c.fields) for plan, c in self.calls.items()}
        self._stacks: Outputs | None = None
        self._backward_runners: dict[str, Runner] = {}
        self._runner.close()

    def configure(self, layout: Layout) -> None:
        host = roots(layout, self.kind, auto_reset=self.auto_reset)
        if path := self.program.context.changed(host):
            name = ".".join(map(str, path))
            raise ValueError(f"that would change {name}, which is compiled in: make a new env")
        self.numbers.copy_(self._numbers(host))
        super().configure(layout)

    def drawn(self) -> set[str]:
        return set(self.calls["reset"].written)

    def reads(self, name: str) -> bool:
        return name in self.program.forward.loaded

    def alarmed(self) -> bool:
        if not self._alarm_view[0] or self.queue.capturing():
            return False
        self._alarm_view[0] = 0
        self._flagged.zero_()
        return True

    def alarm_if(self, flawed: Tensor) -> None:
        # Copying "no" straight to the host could silence an alarm that it has not yet read.
        self._flagged |= flawed.any()
        self._alarms[1:].copy_(self._flagged, non_blocking=True)

    def wait(self) -> None:
        self.queue.wait()

    def _bind(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor, into: Outputs
    ) -> Tensors:
        """Point the table at a call's tensors, and return its outputs.

        `state` is in the order of the buffers.
        """
        outputs, addresses = into.take()
        call = self.calls[plan]
        changing = call.arrange((given.data_ptr(), *addresses, *call.fixed))
        places = None
        if self.shared:  # which may also name a wrapper's fields
            places = [state[name].data_ptr() for name in self.shared if name in state]
        if state is self._bound and places == self._shared_places:
            self._bind_call(*changing)
        else:
            lasting = map(Tensor.data_ptr, (self.numbers, self._alarms, *state.values()))
            self._runner.bind([*lasting, *changing])
            self._bound = state if state is self.buffers else None
            self._shared_places = places
        return dict(zip(call.names, outputs))  # noqa: B905 (`strict` would cost 2% of a small step)

    def run(self, plan: str, given: Tensor) -> Tensors:
        outputs = self._bind(plan, self.buffers, given, self._returned[plan])
        self._runner.run(plan)
        return outputs

    def rollout(self, actions: Tensor) -> Tensors:
        """Each step writes straight into its slice of the results."""
        steps = len(actions)
        if self._stacks is None or self._stacks.steps != (steps,):
            self._stacks = self._owned("step", steps)
        outputs = self._bind("step", self.buffers, actions, self._stacks)
        self._runner.repeat("step", steps, self._strides)
        return outputs

    @cached_property
    def _strides(self) -> tuple[int, ...]:
        """The bytes from one step of a rollout to the next, for the table's last entries."""
        call = self.calls["step"]
        sizes = map(self.batch.nbytes, (call.input, *call.fields))
        strides: tuple[int, ...] = call.arrange((*sizes, *[0] * len(call.fixed)))
        return strides
