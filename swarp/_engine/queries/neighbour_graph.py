"""Neighbour graphs for the caller, from the same search that the step uses."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from swarp._core.fields import Field, Role
from swarp._core.options import check_range, coerce
from swarp._engine.buffers import Batch
from swarp._engine.layout import Layout
from swarp._engine.plan import Planner
from swarp._engine.queries.side_kernel import SideKernel
from swarp._engine.schedule import Kind
from swarp._engine.stages import Plan
from swarp._sensors.neighbours import list_edges

MAX_EDGES = 2**31 - 1

Fetch = Callable[[str], Tensor]


class NeighbourGraph:
    """Lists the agents near each agent, for any positions in one world."""

    def __init__(self, layout: Layout, batch: Batch, kind: Kind) -> None:
        self.world, n = layout.world, layout.world.n_agents
        self._seen = ["pos", "alive"] if layout.world.alive_mask else ["pos"]
        fields = [
            *(layout.fields[name] for name in self._seen),
            Field("edge_range", Role.INPUT),
            Field("edge_start", Role.INPUT, "int32", shape=(n,)),
            Field("edge_room", Role.INPUT, "int32", shape=(n,)),
            Field("edge_count", Role.OUTPUT, "int32", shape=(n,)),
            Field("edges", Role.OUTPUT, "int32", ragged=True),
        ]

        def plans(planner: Planner) -> dict[str, Plan]:
            return {
                name: [
                    *planner.fill_grid(reaches=False),
                    planner.scalar(planner.stage(list_edges, n, nearest_first=ordered)),
                ]
                for name, ordered in (("nearest", True), ("any", False))
            }

        self._kernel = SideKernel(layout, batch, kind, fields, plans, n)

    def _list(
        self, plan: str, state: Fetch, radius: float, room: Tensor, total: int
    ) -> tuple[Tensor, Tensor]:
        """Each agent's first `room` [E, A] neighbours in one flat list, and its full count."""
        if total > MAX_EDGES:
            raise ValueError(f"a graph may have {MAX_EDGES} edges, and this one would have {total}")
        radius = radius if radius == math.inf else coerce("radius", radius, float)
        check_range("radius", radius, above=0)
        pos = state("pos")
        tensors = {
            **{name: state(name).contiguous() for name in self._seen},
            "edge_range": pos.new_full((len(pos),), radius),
            "edge_start": room.flatten().cumsum(0, dtype=torch.int32) - room.flatten(),
            "edge_room": room,
            "edge_count": torch.empty_like(room),
            "edges": room.new_full((total,), -1),
        }
        self._kernel.run(plan, tensors)
        return tensors["edges"].long(), tensors["edge_count"]

    def padded(self, state: Fetch, k: int, radius: float) -> tuple[Tensor, Tensor]:
        """See `Environment.neighbours`."""
        check_range("k", coerce("k", k, int), least=1, most=MAX_EDGES)
        pos = state("pos")
        room = pos.new_full(pos.shape[:2], k, dtype=torch.int32)
        edges, count = self._list("nearest", state, radius, room, room.numel() * k)
        return edges.view(*room.shape, k), count.long()

    def edges(self, state: Fetch, radius: float) -> Tensor:
        """See `Environment.radius_graph`."""
        pos = state("pos")
        _, count = self._list(
            "any", state, radius, pos.new_zeros(pos.shape[:2], dtype=torch.int32), 0
        )
        edges, _ = self._list("any", state, radius, count, int(count.sum()))
        n = self.world.n_agents
        targets = torch.repeat_interleave(count.flatten().long(), output_size=len(edges))
        if self._kernel.schedule.grid:
            edges = (targets * n + edges).sort().values % n
        return torch.stack([targets // n * n + edges, targets])
