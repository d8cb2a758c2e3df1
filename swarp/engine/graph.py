"""Neighbour graphs for the caller, from the same search that the step uses."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from swarp.engine.buffers import Batch
from swarp.engine.layout import Layout
from swarp.engine.plan import Planner
from swarp.engine.probe import Probe
from swarp.engine.search import Kind
from swarp.engine.stages import Plan
from swarp.fields import Field, Role
from swarp.options import check_range, coerce
from swarp.sensors.neighbours import link

MAX_LINKS = 2**31 - 1

Fetch = Callable[[str], Tensor]


class NeighbourGraph:
    """Lists the agents near each agent, for any positions in one world."""

    def __init__(self, layout: Layout, batch: Batch, kind: Kind) -> None:
        self.world, n = layout.world, layout.world.n_agents
        self._seen = ["pos", *["alive"] * layout.world.alive_mask]
        fields = [
            *(layout.fields[name] for name in self._seen),
            Field("link_range", Role.INPUT),
            Field("link_start", Role.INPUT, "int32", shape=(n,)),
            Field("link_room", Role.INPUT, "int32", shape=(n,)),
            Field("link_count", Role.OUTPUT, "int32", shape=(n,)),
            Field("links", Role.OUTPUT, "int32", ragged=True),
        ]

        def plans(planner: Planner) -> dict[str, Plan]:
            return {
                name: [
                    *planner.fill_grid(reaches=False),
                    planner.scalar(planner.stage(link, n, nearest_first=ordered)),
                ]
                for name, ordered in (("nearest", True), ("any", False))
            }

        self._probe = Probe(layout, batch, kind, fields, plans, n)

    def _link(
        self, plan: str, state: Fetch, radius: float, room: Tensor, total: int
    ) -> tuple[Tensor, Tensor]:
        """Up to `room` [E, A] neighbours of each agent, end to end, and how many it has."""
        if total > MAX_LINKS:
            raise ValueError(f"a graph may have {MAX_LINKS} links, and this one would have {total}")
        radius = radius if radius == math.inf else coerce("radius", radius, float)
        check_range("radius", radius, above=0)
        pos = state("pos")
        tensors = {
            **{name: state(name).contiguous() for name in self._seen},
            "link_range": pos.new_full((len(pos),), radius),
            "link_start": room.flatten().cumsum(0, dtype=torch.int32) - room.flatten(),
            "link_room": room,
            "link_count": torch.empty_like(room),
            "links": room.new_full((total,), -1),
        }
        self._probe.run(plan, tensors)
        return tensors["links"].long(), tensors["link_count"]

    def padded(self, state: Fetch, k: int, radius: float) -> tuple[Tensor, Tensor]:
        """See `Environment.neighbours`."""
        check_range("k", coerce("k", k, int), least=1, most=MAX_LINKS)
        pos = state("pos")
        room = pos.new_full(pos.shape[:2], k, dtype=torch.int32)
        links, count = self._link("nearest", state, radius, room, room.numel() * k)
        return links.view(*room.shape, k), count.long()

    def edges(self, state: Fetch, radius: float) -> Tensor:
        """See `Environment.radius_graph`."""
        pos = state("pos")
        _, count = self._link(
            "any", state, radius, pos.new_zeros(pos.shape[:2], dtype=torch.int32), 0
        )
        links, _ = self._link("any", state, radius, count, int(count.sum()))
        n = self.world.n_agents
        targets = torch.repeat_interleave(count.flatten().long(), output_size=len(links))
        if self._probe.schedule.grid:
            links = (targets * n + links).sort().values % n
        return torch.stack([targets // n * n + links, targets])
