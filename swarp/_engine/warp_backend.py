"""The Warp simulator, with the pure and differentiable form of its calls."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from swarp._engine.backend import Tensors
from swarp._engine.copies import Copier, Copy
from swarp._engine.in_place import InPlaceBackend


def refuse_second_derivatives() -> None:
    """In a backward pass. Torch's `once_differentiable` lets most of them come out as zero."""
    if torch.is_grad_enabled():
        raise RuntimeError(
            "the kernels have no second derivatives: leave out create_graph=True, "
            "or make the env with backend='torch'"
        )


class _Plan(torch.autograd.Function):
    """Saves one state a call, whatever the number of substeps, and recomputes the rest."""

    @staticmethod
    def forward(ctx: Any, backend: WarpBackend, plan: str, given: Tensor, *tensors: Tensor) -> Any:
        state, saved = dict(zip(backend.buffers, tensors, strict=True)), backend.room_to_save(plan)
        changed, outputs = backend.forward(plan, state, given, saved)
        ctx.backend, ctx.plan, ctx.tables = backend, plan, backend.tables
        ctx.save_for_backward(saved)
        ctx.set_materialize_grads(False)
        return *changed.values(), *outputs.values()

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        refuse_second_derivatives()
        backend: WarpBackend = ctx.backend
        call = backend.calls[ctx.plan]
        inputs = dict(
            zip([call.input.name, *backend.buffers], ctx.needs_input_grad[2:], strict=True)
        )
        made = dict(zip([*call.written, *call.names], incoming, strict=True))
        seeds = {name: grad.contiguous() for name, grad in made.items() if grad is not None}
        wanted = [name for name, needed in inputs.items() if needed]
        grads = backend.backward(ctx.plan, ctx.saved_tensors[0], ctx.tables, seeds, wanted)
        return None, None, *(grads[name] if needed else None for name, needed in inputs.items())


def _copy(target: Tensor, source: Tensor) -> Copy:
    return target.data_ptr(), source.data_ptr(), target.nbytes


class WarpBackend(InPlaceBackend):
    """A pure call runs the same kernel on copies of the fields that it changes."""

    pure_copies_state = True
    raises_alarms = True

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
        state = {name: state[name].contiguous() for name in self.buffers}
        tensors = given, *state.values()
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
            return self.forward(plan, state, given)
        results = _Plan.apply(self, plan, *tensors)  # type: ignore[no-untyped-call]
        call = self.calls[plan]
        changed = dict(zip(call.written, results, strict=False))
        return changed, dict(zip(call.names, results[len(changed) :], strict=True))

    def write_back(self, changed: Mapping[str, Tensor]) -> None:
        buffers = [self.buffers[name] for name in changed]
        self._copy_all(list(map(_copy, buffers, changed.values())))
        torch.autograd.graph.increment_version(buffers)

    def backward(
        self, plan: str, saved: Tensor, tables: Tensors, seeds: Tensors, wanted: Collection[str]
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
        values |= {name: table.data_ptr() for name, table in tables.items()}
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
