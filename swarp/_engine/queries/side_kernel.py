"""Kernels that run outside the step, on some of a world's fields and some of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from swarp._compiler.context import Context
from swarp._compiler.module import building
from swarp._compiler.translate import Translator
from swarp._core.fields import Field
from swarp._engine.buffers import Batch
from swarp._engine.build import build, runner_for
from swarp._engine.layout import Layout
from swarp._engine.plan import Planner
from swarp._engine.program import live_numbers, roots
from swarp._engine.queue import queue_of
from swarp._engine.schedule import Kind
from swarp._engine.stages import Plan


class SideKernel:
    """Compiles `plans`, whose device code sees `fields` and, beside the usual roots, `more`.

    `work` is what an env costs, in agent-substeps.
    """

    def __init__(
        self,
        layout: Layout,
        batch: Batch,
        kind: Kind,
        fields: Iterable[Field],
        plans: Callable[[Planner], Mapping[str, Plan]],
        work: int,
        **more: Any,
    ) -> None:
        queue_of(batch.device)  # starts Warp
        host = roots(layout, kind, auto_reset=False, transposing=False) | more
        self.schedule = host["schedule"]
        named = {field.name: field for field in fields}
        context = Context(host, named | self.schedule.fields(named), layout.world.dims)
        with building():
            made = build(context, plans(Planner(layout, Translator(context))), batch.dtype.itemsize)
            self._runner = runner_for(made, batch, work)
        self.checks = context.faults
        self._alarm = torch.zeros(1, dtype=torch.int32, device=batch.device)  # nothing reads it
        self._numbers = torch.tensor(
            live_numbers(context, host), dtype=batch.dtype, device=batch.device
        )

    def run(self, plan: str, tensors: Mapping[str, Tensor]) -> None:
        """Run a plan on contiguous tensors, one for each field that is not scratch."""
        addresses = [tensors[name].data_ptr() for name in self._runner.build.memory.external]
        self._runner.bind([self._numbers.data_ptr(), self._alarm.data_ptr(), *addresses])
        self._runner.run(plan)
