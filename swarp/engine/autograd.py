"""The pure step and reset as one torch autograd function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from swarp.engine.backend import Tensors

if TYPE_CHECKING:
    from swarp.engine.warp_backend import WarpBackend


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
        ctx.backend, ctx.plan = backend, plan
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
        grads = backend.backward(ctx.plan, ctx.saved_tensors[0], seeds, wanted)
        return None, None, *(grads[name] if needed else None for name, needed in inputs.items())


def apply(
    backend: WarpBackend, plan: str, state: Tensors, given: Tensor
) -> tuple[Tensors, Tensors]:
    """The changed fields and the outputs of `plan`, attached to the autograd graph."""
    tensors = given, *state.values()
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        return backend.forward(plan, state, given)
    results = _Plan.apply(backend, plan, *tensors)  # type: ignore[no-untyped-call]
    call = backend.calls[plan]
    changed = dict(zip(call.written, results, strict=False))
    return changed, dict(zip(call.names, results[len(changed) :], strict=True))
