"""What an `Environment` needs of a simulator."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import ClassVar

import torch
from torch import Tensor

from swarp._engine.buffers import Batch
from swarp._engine.layout import Layout
from swarp._engine.parameters import Range, ranges_of

Tensors = dict[str, Tensor]


class Backend:
    """Runs the plans "step", given actions, and "reset", given a mask.

    Attributes:
        buffers: every persistent field. `run` changes them in place.
        shared: the buffers that the user has seen, and whose memory they may thus have moved.
        catalogue: the start states, by the name of the field that each sets.
        obs_dims: the numbers that each group observes.
        obs_slices: for each group, where the named parts of its observation lie.
        checks: the fault code of each of the scenario's run-time checks, by its message.
    """

    obs_dims: tuple[int, ...]
    obs_slices: tuple[Mapping[str, slice], ...]
    checks: Mapping[str, int] = MappingProxyType({})

    pure_copies_state: ClassVar[bool] = False
    """Whether `pure` keeps nothing of the state that it is given, which may thus be the buffers."""

    raises_alarms = False
    """Whether `alarmed` also tells of the faults that `pure` finds."""

    @property
    def obs_dim(self) -> int:
        return max(self.obs_dims)

    def __init__(self, layout: Layout, batch: Batch, catalogue: Tensors) -> None:
        self.layout, self.batch, self.catalogue = layout, batch, catalogue
        self.buffers = {field.name: batch.zeros(field) for field in layout.persistent}
        self.shared: set[str] = set()

    @cached_property
    def ranges(self) -> list[Range]:
        return ranges_of(self.layout)

    @property
    def causes(self) -> dict[int, str]:
        """The message of each fault code that is particular to this scenario."""
        checks = {code: text for text, code in self.checks.items()}
        return checks | {each.fault: f"{each.rule}, and is not" for each in self.ranges}

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        """The fields that `plan` changes, and its outputs. Differentiable; changes nothing."""
        raise NotImplementedError

    def run(self, plan: str, given: Tensor) -> Tensors:
        """Run `plan` on the buffers, and return its outputs."""
        with torch.no_grad():
            changed, outputs = self.pure(plan, self.buffers, given)
        self.write_back(changed)
        return outputs

    def write_back(self, changed: Mapping[str, Tensor]) -> None:
        """Copy the fields that `pure` changed into the buffers."""
        for name, value in changed.items():
            self.buffers[name].copy_(value.detach())

    def rollout(self, actions: Tensor) -> Tensors:
        """Step the buffers once for each of `actions`, and return the outputs stacked."""
        stacks: Tensors = {}
        for t, given in enumerate(actions):
            for name, value in self.run("step", given).items():
                if not t:
                    stacks[name] = value.new_empty(len(actions), *value.shape)
                stacks[name][t] = value
        return stacks

    def drawn(self) -> set[str]:
        """The fields that a reset sets."""
        raise NotImplementedError

    def reads(self, name: str) -> bool:
        """Whether a call may depend on a field's value."""
        return True

    def alarmed(self) -> bool:
        """Whether a kernel may have set the `fault` field since this was last asked."""
        return bool(self.buffers["fault"].any())

    def alarm_if(self, flawed: Tensor) -> None:
        """Sound the alarm if any of `flawed` is true, without waiting for the device."""

    def wait(self) -> None:
        """Return once the device has raised every alarm that the calls so far will."""

    def configure(self, layout: Layout) -> None:
        """Switch to a layout that differs only in its float options."""
        self.layout = layout

    def close(self) -> None:
        """Free what can be made again."""
