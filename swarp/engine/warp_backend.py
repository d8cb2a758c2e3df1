"""The Warp simulator: a program, its runners, and the tensors that they are bound to."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from swarp.engine import autograd
from swarp.engine.backend import Backend, Tensors
from swarp.engine.buffers import Batch, Fixed, Fresh, Outputs, Recycled
from swarp.engine.build import Build
from swarp.engine.copies import Copier, Copy
from swarp.engine.layout import Layout
from swarp.engine.program import live_numbers, program_for, roots
from swarp.engine.runners import Runner, runner_for
from swarp.engine.search import Kind
from swarp.fields import Role


class _Call:
    """What one plan takes and makes, and where its input and outputs go in the forward table.

    Attributes:
        names, fields: its outputs.
        written: the persistent fields that it may change.
        saved_offsets: where a differentiable call saves the live numbers, its input and then each
            persistent field, within one tensor of bytes. The last is that tensor's size.
    """

    def __init__(self, backend: WarpBackend, plan: str) -> None:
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
        # Each slot's place in (input, *outputs, *fixed). Without auto-reset, final_obs is obs.
        shared = backend.tables | {f"starts_{k}": rows for k, rows in backend.catalogue.items()}
        self.fixed = [*(tensor.data_ptr() for tensor in shared.values()), 0]
        places = [self.input.name, *outputs, *shared]
        aliases = {"final_obs": places.index("obs")}
        slots = external[len(backend.buffers) :]
        picks = [places.index(name) if name in places else aliases.get(name, -1) for name in slots]
        self.arrange = operator.itemgetter(*picks)

        sizes = [backend.numbers.nbytes, backend.batch.nbytes(self.input)]
        sizes += [buffer.nbytes for buffer in backend.buffers.values()]
        self.saved_offsets = [0, *itertools.accumulate(-(-size // 16) * 16 for size in sizes)]


def _copy(target: Tensor, source: Tensor) -> Copy:
    return target.data_ptr(), source.data_ptr(), target.nbytes


class WarpBackend(Backend):
    """Runs one of the schedules. With `graph`, the phased one is replayed as a graph."""

    pure_copies_state = True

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
        self.obs_dims = self.program.obs_dims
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
        self._alarm_view = self._alarms.view(torch.int64).numpy().data  # both at once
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
        work = (world.n_agents + 4 * world.n_parts) * world.substeps
        work *= self.layout.interface.frame_skip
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
        if self.shared:  # which may also name a layer's fields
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

    @cached_property
    def _copy_all(self) -> Copier:
        return Copier(self.queue)

    def room_to_save(self, plan: str) -> Tensor:
        """Memory for all that the backward pass of one call needs."""
        nbytes = self.calls[plan].saved_offsets[-1]
        return torch.empty(nbytes, dtype=torch.uint8, device=self.batch.device)

    def _saves(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor, saved: Tensor
    ) -> list[Copy]:
        start, tensors = saved.data_ptr(), (self.numbers, given, *state.values())
        places = zip(self.calls[plan].saved_offsets, tensors, strict=False)
        return [(start + offset, tensor.data_ptr(), tensor.nbytes) for offset, tensor in places]

    def forward(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor, saved: Tensor | None = None
    ) -> tuple[Tensors, Tensors]:
        """`pure`, without its gradient. It fills `saved` for `backward`, if that is given."""
        changed = {name: torch.empty_like(self.buffers[name]) for name in self.calls[plan].written}
        working = {name: changed.get(name, state[name]) for name in self.buffers}
        copies = [_copy(new, state[name]) for name, new in changed.items()]
        if saved is not None and plan == "step":
            copies += self._saves(plan, state, given, saved)
        self._copy_all(copies)
        outputs = self._bind(plan, working, given, self._fresh[plan])
        self._runner.run(plan)
        # A reset is differentiable only in what it observes, which is the state after it.
        if saved is not None and plan == "reset":
            self._copy_all(self._saves(plan, working, given, saved))
        return changed, outputs

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        return autograd.apply(self, plan, {n: state[n].contiguous() for n in self.buffers}, given)

    def store(self, changed: Mapping[str, Tensor]) -> None:
        buffers = [self.buffers[name] for name in changed]
        self._copy_all(list(map(_copy, buffers, changed.values())))
        torch.autograd.graph.increment_version(buffers)

    def backward(
        self, plan: str, saved: Tensor, seeds: Tensors, wanted: Collection[str]
    ) -> Tensors:
        """The gradients of a call's `wanted` inputs, from the `seeds` of what it made."""
        build, call = self.program.backward(plan), self.calls[plan]
        if plan not in self._backward_runners:
            self._backward_runners[plan] = self._make_runner(build)
        runner, memory = self._backward_runners[plan], build.memory
        # Gradients pass through every field that is both written and read, so those need memory.
        # That of a field which nothing reads is itself only read, and can stay where it is.
        passing = {*call.written, *call.names, *wanted} & build.loaded & {*memory.differentiable}
        fields = self.program.context.fields
        grads = seeds | {name: self.batch.empty(fields[name]) for name in passing}

        numbers, *places = (saved.data_ptr() + offset for offset in call.saved_offsets[:-1])
        values = dict(zip([call.input.name, *self.buffers], places, strict=True))
        values |= {name: table.data_ptr() for name, table in self.tables.items()}
        # The rerun repeats faults that are already reported; their alarm finds nothing new.
        runner.bind(
            [
                numbers,
                self._alarms.data_ptr(),
                *(values.get(name, 0) for name in memory.external),
                *_addresses(grads, memory.differentiable),
                *_addresses(seeds, memory.differentiable),
            ]
        )
        runner.run(plan)
        return grads


def _addresses(tensors: Tensors, names: Sequence[str]) -> list[int]:
    return [tensors[name].data_ptr() if name in tensors else 0 for name in names]
