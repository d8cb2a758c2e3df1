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
        state = dict(zip(backend.buffers, tensors, strict=True))
        changed, outputs = backend.forward(plan, state, given)
        # A reset is differentiable only in what it observes, which is the state after it.
        saved = state if plan == "step" else state | {k: v.clone() for k, v in changed.items()}
        ctx.backend, ctx.plan = backend, plan
        ctx.save_for_backward(backend.numbers.clone(), given.clone(), *saved.values())
        ctx.set_materialize_grads(False)
        return *changed.values(), *outputs.values()

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        refuse_second_derivatives()
        backend: WarpBackend = ctx.backend
        call, written = backend.calls[ctx.plan], backend.written(ctx.plan)
        numbers, given, *tensors = ctx.saved_tensors
        inputs = [call.input.name, *backend.buffers]
        values = {
            name: tensor.clone() if name in written else tensor
            for name, tensor in zip(inputs, [given, *tensors], strict=True)
        }
        wanted = [name for name, need in zip(inputs, ctx.needs_input_grad[2:], strict=True) if need]

        # Gradients pass through every field that is both written and read, so those need memory.
        fields, loaded = backend.program.context.fields, backend.program.backward(ctx.plan).loaded
        made = dict(zip([*written, *call.names], incoming, strict=True))
        grads = {}
        for name in made.keys() | wanted:
            grad = made.get(name)
            if name not in loaded and grad is not None:
                grads[name] = grad.contiguous()
            elif grad is not None:
                grads[name] = grad.clone(memory_format=torch.contiguous_format)
            elif name in loaded and fields[name].scalar == "real":
                grads[name] = backend.batch.zeros(fields[name])
        backend.backward(ctx.plan, numbers, values, grads)
        return None, None, *(grads[name] if name in wanted else None for name in inputs)


def apply(
    backend: WarpBackend, plan: str, state: Tensors, given: Tensor
) -> tuple[Tensors, Tensors]:
    """The changed fields and the outputs of `plan`, attached to the autograd graph."""
    results = _Plan.apply(backend, plan, given, *state.values())  # type: ignore[no-untyped-call]
    written = backend.written(plan)
    changed = dict(zip(written, results, strict=False))
    return changed, dict(zip(backend.calls[plan].names, results[len(written) :], strict=True))
