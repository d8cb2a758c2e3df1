"""Refuses the kinds of differentiation that an env cannot follow, and says what to use instead."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor
from torch.autograd import forward_ad

from swarp._core.torch_internals import in_backward_pass, in_func_transform


def refuse_tangents(tensors: Iterable[Tensor]) -> None:
    """Raise for forward-mode AD, whose tangents the kernels would silently drop."""
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise RuntimeError(
            "an env has no forward-mode derivatives: give it tensors that require grad, and use "
            "torch.autograd.grad or torch.autograd.functional.jacobian"
        )


def refuse_recomputation() -> None:
    """Raise in a backward pass, where a call would advance the env a second time."""
    if in_backward_pass():
        raise RuntimeError(
            "an env cannot be stepped or reset during a backward pass, as torch.utils.checkpoint "
            "would: checkpoint env.pure_step, which changes nothing"
        )


def refuse_func_transforms() -> None:
    """Raise under `torch.func`. Its tensors have no memory, so kernels fail on them."""
    if in_func_transform():
        raise RuntimeError(
            "an env does not work under torch.func. For grad or jacrev, use torch.autograd.grad or "
            "torch.autograd.functional.jacobian. For vmap, make an env with more n_envs"
        ) from None
