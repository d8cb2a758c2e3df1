"""The Warp simulator of a world whose obstacles all envs share."""

from __future__ import annotations

from collections.abc import Mapping

from torch import Tensor

from swarp._engine.backend import Tensors
from swarp._engine.buffers import Outputs
from swarp._engine.layout import Layout
from swarp._engine.warp_backend import WarpBackend


class SharingBackend(WarpBackend):
    """Keeps the obstacles' tables up to date with the scenario's options.

    Attributes:
        captured: whether the caller has recorded a call in a CUDA graph, which then has the tables.
    """

    captured = False

    def _bind(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor, into: Outputs
    ) -> Tensors:
        self.captured = self.captured or self.queue.capturing()
        return super()._bind(plan, state, given, into)

    def configure(self, layout: Layout) -> None:
        """Change the tables in place. The gradients of earlier calls get copies of the old ones."""
        moved = layout.world.obstacles != self.layout.world.obstacles
        super().configure(layout)
        if moved:
            earlier, self.tables = self.tables, dict(self.tables)
            for name, table in self.batch.tables(layout, layout.obstacle_tables).items():
                earlier[name] = earlier[name].clone()
                self.tables[name].copy_(table)

    def obstacle_fields(self) -> Tensors:
        """Each field of the obstacles, as a view with an env axis."""
        fields = (self.layout.fields[name] for name in self.layout.obstacle_fields)
        return {f.name: self.tables[f.name].expand(self.batch.n_envs, *f.axes) for f in fields}
