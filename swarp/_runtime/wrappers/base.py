"""The base of the wrappers. Each writes its logic once, for both pure and in-place calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from swarp._engine.backend import Backend, Tensors
from swarp._engine.layout import Layout


def where(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`chosen` in the envs of `mask`, else `other`."""
    if other.is_cpu and other.numel() > 2**15 and len(other) == len(chosen) == len(mask):
        # The CPU's `where` does not vectorise over a broadcast mask, and few envs are chosen.
        envs, result = mask.nonzero()[:, 0], other.clone()
        result[envs] = chosen[envs]
        return result
    return torch.where(mask.view(-1, *[1] * (other.ndim - 1)), chosen, other)


def joined(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate the groups' `[E, agents, ...]` tensors, padding narrower ones with zeros."""
    if len(parts) == 1:
        return parts[0]
    if parts[0].ndim == 3:
        width = max(part.shape[-1] for part in parts)
        parts = [torch.nn.functional.pad(part, (0, width - part.shape[-1])) for part in parts]
    return torch.cat(list(parts), 1)


class Transaction:
    """A pure call's access to the inner backend and the state, whose tensors it replaces."""

    def __init__(self, inner: Backend, state: Mapping[str, Tensor]) -> None:
        self.inner, self.state = inner, dict(state)

    def call(self, plan: str, given: Tensor) -> Tensors:
        # A field that the wrapper hides from the user keeps the value in its buffer.
        inner_state = {name: self.state.get(name, own) for name, own in self.inner.buffers.items()}
        changed, outputs = self.inner.pure(plan, inner_state, given)
        self.state |= {name: changed[name] for name in changed if name in self.state}
        return outputs

    def set(self, name: str, value: Tensor) -> None:
        self.state[name] = value.clone()

    def keep(self, name: str) -> Tensor:
        """A field's present value, which later calls leave alone."""
        return self.state[name]


class InPlace(Transaction):
    """A transaction that overwrites the buffers themselves."""

    def call(self, plan: str, given: Tensor) -> Tensors:
        return self.inner.run(plan, given)

    def set(self, name: str, value: Tensor) -> None:
        self.state[name].copy_(value)

    def keep(self, name: str) -> Tensor:
        return self.state[name].clone()


def layers(backend: Backend) -> list[Backend]:
    """A backend and all that it wraps, the innermost last."""
    return [backend, *layers(backend.inner)] if isinstance(backend, Wrapper) else [backend]


class Wrapper(Backend):
    """A backend that forwards every call to `inner`. Subclasses override `step` or `reset`."""

    def __init__(self, inner: Backend) -> None:
        self.inner, self.obs_dims = inner, inner.obs_dims
        self.raises_alarms, self.checks = inner.raises_alarms, inner.checks
        self.layout, self.batch, self.catalogue = inner.layout, inner.batch, inner.catalogue
        self.buffers, self.shared = dict(inner.buffers), inner.shared

    @property
    def obs_slices(self) -> tuple[Mapping[str, slice], ...]:  # type: ignore[override]
        return self.inner.obs_slices

    def step(self, transaction: Transaction, actions: Tensor) -> Tensors:
        return transaction.call("step", actions)

    def reset(self, transaction: Transaction, mask: Tensor) -> Tensors:
        return transaction.call("reset", mask)

    def _dispatch(self, plan: str, transaction: Transaction, given: Tensor) -> Tensors:
        return self.step(transaction, given) if plan == "step" else self.reset(transaction, given)

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        transaction = Transaction(self.inner, state)
        outputs = self._dispatch(plan, transaction, given)
        changed = {name: new for name, new in transaction.state.items() if new is not state[name]}
        return changed, outputs

    def run(self, plan: str, given: Tensor) -> Tensors:
        with torch.no_grad():
            return self._dispatch(plan, InPlace(self.inner, self.buffers), given)

    def drawn(self) -> set[str]:
        return self.inner.drawn() | (self.buffers.keys() - self.inner.buffers.keys())

    def alarmed(self) -> bool:
        return self.inner.alarmed()

    def wait(self) -> None:
        self.inner.wait()

    def configure(self, layout: Layout) -> None:
        self.inner.configure(layout)
        super().configure(layout)

    def close(self) -> None:
        self.inner.close()
