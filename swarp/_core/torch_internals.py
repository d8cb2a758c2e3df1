"""Every private name of torch's and tensordict's that swarp uses. None is looked up at import.

Each has no public form, or one that would add over a tenth to a small step.
`tests/test_torch_internals.py` has a test of each.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

T = TypeVar("T")


def library() -> ctypes.CDLL:
    """Torch's native library, through which its OpenMP runtime can be found."""
    return ctypes.CDLL(torch._C.__file__)


def allocator(device: torch.device) -> Callable[..., Tensor]:
    """A function from (shape, strides, dtype) to an empty tensor on that type's current device."""
    empty: Callable[..., Tensor] = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    return empty


def storage_handle(tensor: Tensor) -> int:
    handle: int = tensor.untyped_storage()._cdata
    return handle


def storage_use_counter() -> Callable[[int], int]:
    """A function from a `storage_handle` to the number of tensors that share that storage."""
    return torch._C._storage_Use_Count


def was_changed_in_place(tensor: Tensor) -> bool:
    """Whether a new tensor may have been written to. Under inference mode, nothing records it."""
    return tensor.is_inference() or version_of(tensor) > 0


def in_backward_pass() -> bool:
    return torch._C._current_graph_task_id() != -1


def in_backward_pass_or_forward_ad() -> bool:
    """One call for both, since every step asks."""
    return forward_ad._current_level >= 0 or torch._C._current_graph_task_id() != -1


def backward_keeps_graph() -> bool:
    """Within a backward pass, its `retain_graph`."""
    return torch._C._autograd._get_current_graph_task_keep_graph()


def in_func_transform() -> bool:
    return torch._C._are_functorch_transforms_active()


version_of: Callable[[Tensor], int] = operator.attrgetter("_version")
"""A count that rises whenever torch writes to a tensor, or to a view of it."""


def cuda_state_readers() -> tuple[Callable[[], int], Callable[[int], int]]:
    """Functions that give the current GPU's index, and the handle of a GPU's current stream."""
    return torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream


def unchecked_tensordict(cls: type[T], entries: dict[Any, Any], shape: Any, device: Any) -> T:
    """A `TensorDict` of entries whose shapes and device are known to be right."""
    return cls._new_unsafe(entries, shape, device, nested=False)  # type: ignore[attr-defined, no-any-return]


def set_unchecked(node: Any, key: str, value: Any) -> None:
    """Set an entry of a `TensorDict` whose shape and device are known to be right."""
    node._set_str(key, value, validated=True, inplace=False)


entries_of: Callable[[Any], dict[str, Any]] = operator.attrgetter("_tensordict")
"""The dictionary in which a `TensorDict` keeps its entries."""
