"""The Warp simulator: a program, its runners, and the tensors that they are bound to."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
import warp as wp
from torch import Tensor

from swarp.compiler.link import start
from swarp.engine import autograd, cuda
from swarp.engine.backend import Backend, Tensors
from swarp.engine.buffers import Batch, Fixed, Fresh, owned
from swarp.engine.build import Build
from swarp.engine.layout import Layout
from swarp.engine.program import live_numbers, program_for, roots
from swarp.engine.runners import DeviceRunner, Runner, runner_for
from swarp.engine.search import Kind
from swarp.fields import Role


class _Call:
    """The outputs of one plan, and where they and its input go in the forward table."""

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
        # Each slot's place in (input, *outputs, *fixed). Without auto-reset, final_obs is obs.
        shared = backend.tables | {f"starts_{k}": rows for k, rows in backend.catalogue.items()}
        self.fixed = [*(tensor.data_ptr() for tensor in shared.values()), 0]
        places = [self.input.name, *outputs, *shared]
        aliases = {"final_obs": places.index("obs")}
        slots = external[len(backend.buffers) :]
        picks = [places.index(name) if name in places else aliases.get(name, -1) for name in slots]
        self.arrange = operator.itemgetter(*picks)


class WarpBackend(Backend):
    """Runs the fused schedule on the CPU, or another anywhere, with or without a graph."""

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
        start(expect_gpu=torch.cuda.is_available())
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
        return runner_for(build, self.batch, work * self.layout.interface.frame_skip)

    def close(self) -> None:
        self._fresh = {plan: owned(self.batch, call.fields) for plan, call in self.calls.items()}
        self._fixed: dict[str, Fixed] = {}
        self._stacks: Fresh | None = None
        self._graphs: dict[str, tuple[wp.Graph, Tensor, list[int]]] = {}
        self._backward_runners: dict[str, Runner] = {}

    def configure(self, layout: Layout) -> None:
        host = roots(layout, self.kind, auto_reset=self.auto_reset)
        if path := self.program.context.changed(host):
            name = ".".join(map(str, path))
            raise ValueError(f"that would change {name}, which is compiled in: make a new env")
        self.numbers.copy_(self._numbers(host))
        super().configure(layout)

    def drawn(self) -> set[str]:
        return self.program.stores["reset"] & self.buffers.keys()

    def alarmed(self) -> bool:
        if not self._alarm_view[0] or cuda.capturing(self.batch.device):
            return False
        self._alarm_view[0] = 0
        self._flagged.zero_()
        return True

    def alarm_if(self, flawed: Tensor) -> None:
        # Copying "no" straight to the host could silence an alarm that it has not yet read.
        self._flagged |= flawed.any()
        self._alarms[1:].copy_(self._flagged, non_blocking=True)

    def _addresses(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor, outputs: Sequence[int]
    ) -> list[int]:
        return [
            self.numbers.data_ptr(),
            self._alarms.data_ptr(),
            *map(Tensor.data_ptr, state.values()),
            *self.calls[plan].arrange((given.data_ptr(), *outputs, *self.calls[plan].fixed)),
        ]

    def launch(self, plan: str, state: Mapping[str, Tensor], given: Tensor, into: Fresh) -> Tensors:
        """Run `plan` in place on `state`, which is in the order of the buffers."""
        outputs = self._bind(plan, state, given, into)
        self._runner.run(plan)
        return outputs

    def _bind(self, plan: str, state: Mapping[str, Tensor], given: Tensor, into: Fresh) -> Tensors:
        """Point the table at a call's tensors, and return its outputs."""
        outputs, addresses = into.take()
        call = self.calls[plan]
        places = None
        if self.shared:  # which may also name a layer's fields
            places = [state[name].data_ptr() for name in self.shared if name in state]
        if state is self._bound and places == self._shared_places:
            self._bind_call(*call.arrange((given.data_ptr(), *addresses, *call.fixed)))
        else:
            self._runner.bind(self._addresses(plan, state, given, addresses))
            self._bound = state if state is self.buffers else None
            self._shared_places = places
        return dict(zip(call.names, outputs))  # noqa: B905 (`strict` would cost 2% of a small step)

    def run(self, plan: str, given: Tensor) -> Tensors:
        if self.graph and not cuda.capturing(self.batch.device):
            return self._replay(plan, given)
        into = self._fresh[plan] if self.copy else self._fixed_outputs(plan)
        return self.launch(plan, self.buffers, given, into)

    def rollout(self, actions: Tensor) -> Tensors:
        """Each step writes straight into its slice of the results."""
        call, steps = self.calls["step"], len(actions)
        if self.graph and not cuda.capturing(self.batch.device):
            return super().rollout(actions)  # a graph's addresses are fixed
        if self._stacks is None or self._stacks.steps != (steps,):
            self._stacks = owned(self.batch, call.fields, steps)
        outputs = self._bind("step", self.buffers, actions, self._stacks)
        self._runner.repeat("step", steps, self._strides)
        return outputs

    @cached_property
    def _strides(self) -> tuple[int, ...]:
        """The bytes from one step of a rollout to the next, for the table's last entries."""
        call, size = self.calls["step"], self.batch.dtype.itemsize
        sizes = [self.batch.n_envs * field.nbytes(size) for field in (call.input, *call.fields)]
        strides: tuple[int, ...] = call.arrange((*sizes, *[0] * len(call.fixed)))
        return strides

    def _fixed_outputs(self, plan: str) -> Fixed:
        if plan not in self._fixed:
            self._fixed[plan] = Fixed(self.batch, self.calls[plan].fields)
        return self._fixed[plan]

    def _replay(self, plan: str, given: Tensor) -> Tensors:
        call, device, runner = self.calls[plan], self.batch.device, self._runner
        graph, staged, captured = self._graphs.get(plan) or (None, self.batch.zeros(call.input), [])
        outputs, addresses = self._fixed_outputs(plan).take()
        addresses = self._addresses(plan, self.buffers, staged, addresses)
        if graph is None or addresses != captured:
            assert isinstance(runner, DeviceRunner)
            runner.bind(addresses)
            self._bound = None
            graph = cuda.capture(device, lambda stream: runner.run(plan, stream))
            self._graphs[plan] = graph, staged, addresses
        staged.copy_(given.detach())
        cuda.replay(device, graph)
        if self.copy:
            outputs = [output.clone() for output in outputs]
        return dict(zip(call.names, outputs, strict=True))

    def written(self, plan: str) -> list[str]:
        """The persistent fields that `plan` may change."""
        return [name for name in self.buffers if name in self.program.stores[plan]]

    def forward(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        """`pure`, without its gradient."""
        changed = {name: state[name].clone() for name in self.written(plan)}
        working = {name: changed.get(name, state[name]) for name in self.buffers}
        return changed, self.launch(plan, working, given, self._fresh[plan])

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        return autograd.apply(self, plan, {n: state[n].contiguous() for n in self.buffers}, given)

    def backward(self, plan: str, numbers: Tensor, values: Tensors, grads: Tensors) -> None:
        """Turn `grads` of what `plan` made into those of what it was given, in place."""
        build = self.program.backward(plan)
        if plan not in self._backward_runners:
            self._backward_runners[plan] = self._make_runner(build)
        runner = self._backward_runners[plan]
        # The rerun repeats faults that are already reported; their alarm finds nothing new.
        addresses = [numbers.data_ptr(), self._alarms.data_ptr()]
        for tensors, names in (
            (self.tables | values, build.memory.external),
            (grads, build.memory.differentiable),
        ):
            addresses += [tensors[name].data_ptr() if name in tensors else 0 for name in names]
        runner.bind(addresses)
        runner.run(plan)
