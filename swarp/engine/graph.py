"""Neighbour graphs for the caller, from the same search that the step uses."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from swarp.compiler.context import Context
from swarp.compiler.link import building, start
from swarp.compiler.translate import Translator
from swarp.engine.buffers import Batch
from swarp.engine.build import build
from swarp.engine.layout import Layout
from swarp.engine.plan import Planner
from swarp.engine.program import live_numbers, roots
from swarp.engine.runners import runner_for
from swarp.engine.search import Kind
from swarp.engine.stages import Plan
from swarp.fields import Field, Role
from swarp.options import check_range, coerce
from swarp.sensors.neighbours import link

MAX_LINKS = 2**31 - 1


class NeighbourGraph:
    """Lists the agents near each agent, for any positions in one world."""

    def __init__(self, layout: Layout, batch: Batch, kind: Kind) -> None:
        start(expect_gpu=torch.cuda.is_available())
        self.world, self.batch = layout.world, batch
        n, host = layout.world.n_agents, roots(layout, kind, auto_reset=False)
        fields = [
            layout.fields["pos"],
            Field("link_range", Role.INPUT),
            Field("link_start", Role.INPUT, "int32", shape=(n,)),
            Field("link_room", Role.INPUT, "int32", shape=(n,)),
            Field("link_count", Role.OUTPUT, "int32", shape=(n,)),
            Field("links", Role.OUTPUT, "int32", ragged=True),
            *host["schedule"].fields(n).values(),
        ]
        self._in_order = not host["schedule"].grid
        context = Context(host, {field.name: field for field in fields}, layout.world.dims)
        with building():
            planner = Planner(layout, Translator(context))
            plans: dict[str, Plan] = {
                name: [
                    *planner.fill_grid(reaches=False),
                    planner.scalar(planner.stage(link, n, nearest_first=ordered)),
                ]
                for name, ordered in (("nearest", True), ("any", False))
            }
            self._runner = runner_for(build(context, plans, batch.dtype.itemsize), batch, n)
        self._numbers = torch.tensor(
            live_numbers(context, host), dtype=batch.dtype, device=batch.device
        )

    def _link(
        self, plan: str, pos: Tensor, radius: float, room: Tensor, total: int
    ) -> tuple[Tensor, Tensor]:
        """Up to `room` [E, A] neighbours of each agent, end to end, and how many it has."""
        if total > MAX_LINKS:
            raise ValueError(f"a graph may have {MAX_LINKS} links, and this one would have {total}")
        radius = radius if radius == math.inf else coerce("radius", radius, float)
        check_range("radius", radius, above=0)
        tensors = {
            "pos": pos.contiguous(),
            "link_range": pos.new_full((len(pos),), radius),
            "link_start": room.flatten().cumsum(0, dtype=torch.int32) - room.flatten(),
            "link_room": room,
            "link_count": torch.empty_like(room),
            "links": room.new_full((total,), -1),
        }
        addresses = [tensors[name].data_ptr() for name in self._runner.build.memory.external]
        self._runner.bind([self._numbers.data_ptr(), 0, *addresses])
        self._runner.run(plan)
        return tensors["links"].long(), tensors["link_count"]

    def padded(self, pos: Tensor, k: int, radius: float) -> tuple[Tensor, Tensor]:
        """See `Environment.neighbours`."""
        check_range("k", coerce("k", k, int), least=1, most=MAX_LINKS)
        room = pos.new_full(pos.shape[:2], k, dtype=torch.int32)
        links, count = self._link("nearest", pos, radius, room, room.numel() * k)
        return links.view(*room.shape, k), count.long()

    def edges(self, pos: Tensor, radius: float) -> Tensor:
        """See `Environment.radius_graph`."""
        _, count = self._link(
            "any", pos, radius, pos.new_zeros(pos.shape[:2], dtype=torch.int32), 0
        )
        links, _ = self._link("any", pos, radius, count, int(count.sum()))
        n = self.world.n_agents
        targets = torch.repeat_interleave(count.flatten().long(), output_size=len(links))
        if not self._in_order:
            links = (targets * n + links).sort().values % n
        return torch.stack([targets // n * n + links, targets])
