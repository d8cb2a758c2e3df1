"""The stages of a substep, and the scratch that they need."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from swarp._compiler.routine import Mode
from swarp._core.fields import Field, Role, Scalar
from swarp._engine.stage_maker import StageMaker
from swarp._engine.stages import Stage
from swarp._physics import (
    broadphase,
    candidates,
    colliders,
    integration,
    movers,
    neighbour_grid,
    projection,
    solids,
)
from swarp._physics.solver import adjoint, dense, parting, rows, solve

Phase = Callable[..., None]

ROWS_PER_DISC = 12
"""The solver has room for this many rows for each disc, and twice as many for another shape."""

SPARE_ROWS = 64

BAND = 16
"""The mean width, in movers, of the widest band that is factored."""


class PhysicsPlanner(StageMaker):
    """Makes the stages that move a world."""

    def fill_grid(self, *, reaches: bool = True) -> list[Stage]:
        """A counting sort of the agents into the neighbour grid's cells, if there is a grid."""
        if not self.schedule.grid:
            return []
        columns, rows = self.schedule.grid
        sorting = [(neighbour_grid.empty_cell, columns * rows), (neighbour_grid.enter_cell, self.n)]
        if reaches:
            sorting.append((neighbour_grid.note_reach, self.n))
        sorting += [(neighbour_grid.count_row, rows), (neighbour_grid.number_row, rows)]
        sorting.append((neighbour_grid.place_in_order, self.n))
        return [self.discrete(function, n_entities, simd=False) for function, n_entities in sorting]

    def substep(self) -> list[Stage]:
        return self._solving() if self.layout.world.uses_solver else self._projecting()

    def _scratch(
        self, names: str, *shape: int, scalar: Scalar = "real", width: int = 0, own: bool = False
    ) -> None:
        for name in names.split():
            self.context.add(Field(name, Role.SCRATCH, scalar, width, shape, workspace=own))

    def _broadphase(self) -> list[Stage]:
        self._scratch("n_candidates", self.n, scalar="int32")
        stages = [*self.fill_grid(), self.pairwise(broadphase.broadphase)]
        if self.layout.kernel_settings.shared_obstacles:
            stages.append(self.discrete(broadphase.broadphase_obstacles, self.n, simd=False))
        if self.layout.world.wall_grid:
            stages.append(self.discrete(broadphase.broadphase_grid_walls, self.n))
        return stages

    def _projecting(self) -> list[Stage]:
        world, n = self.layout.world, self.n
        listed = min(n - 1 + world.n_solids + world.n_tiles + 2 * world.dims, candidates.CAPACITY)
        self._scratch("move moved midway remaining", n, width=world.dims)
        self._scratch("contact_candidates", n, listed, scalar="int32")
        if self.schedule.fused:
            self._scratch("candidate_sides", n, listed, width=world.dims + 1)
        return [
            self.split_by_role(self.stage(integration.integrate, n)),
            self.stage(projection.coast, n),
            *self._broadphase(),
            self.scalar(self.discrete(candidates.list_candidates, n), entity_mask="n_candidates"),
            self.scalar(self.stage(projection.collide, n), entity_mask="n_candidates"),
            self.scalar(self.stage(projection.follow, n), entity_mask="n_candidates"),
            self.stage(projection.settle, n),
        ]

    def _most_rows(self) -> int:
        world = self.layout.world
        shapes, points = self.n + world.n_parts, 1 + bool(world.bodies or world.has_shaped_agents)
        room = points * (ROWS_PER_DISC * shapes + SPARE_ROWS)
        if not world.wall_grid:
            pairs = shapes * (shapes - 1) // 2 + shapes * (world.n_obstacles + 2 * world.dims)
            room = min(room, pairs * points * world.dims)
        return room + world.linkage.n_rows

    def _add_workspace(self) -> None:
        """The solver's lists. `_physics/solver/` gives their meanings."""
        n, most, width = self.layout.world.n_movers, self._most_rows(), self.layout.world.freedoms
        ints = {
            "solver_counts": len(rows.Count),
            "solver_nearby": self.n,
            "mover_queue mover_due mover_searched mover_unsolved mover_first_row mover_place": n,
            "mover_watched mover_overlaps island_movers island_last island_start": n,
            "row_kind row_a row_b row_next_a row_next_b row_s row_t row_detail row_normal": most,
            "island_rows": most,
        }
        for names, size in ints.items():
            self._scratch(names, size, scalar="int32", own=True)
        moves = "mover_target mover_pushed mover_hold mover_brake mover_residual mover_step"
        self._scratch(moves, n, width=width, own=True)
        self._scratch("conjugate_rest conjugate_heading conjugate_image", n, width=width, own=True)
        self._scratch("mover_slip", n, width=width, own=True)
        self._scratch("mover_held mover_left", n, own=True)
        entries = min(math.ceil(most / dense.CHUNK) * dense.CHUNK, dense.MOST_ROWS)
        self._scratch("dense_row", entries + 1, scalar="int32", own=True)
        self._scratch("dense_tableau", entries + 1, entries, own=True)
        self._scratch("dense_slopes", min(n, entries + 1) * width, entries, own=True)
        self._scratch("mover_laws", n, width=5, own=True)
        self._scratch("mover_curvature", n, width, width=width, own=True)
        slots = min(n * (n + 1) // 2, n * BAND)
        self._scratch("island_band", slots, width, width=width, own=True)
        self._scratch("row_slope_a row_slope_b", most, width=width, own=True)
        self._scratch("row_mass row_target row_error row_friction row_low row_high", most, own=True)
        self._scratch("row_impulse row_slack row_step row_weight row_trial", most, own=True)
        self._scratch("row_give row_preload", most, own=True)
        self._scratch("row_lift row_lift_error row_lean row_bounce row_gap", most, own=True)

    def _reversing(self) -> list[Stage]:
        """The stages that take the solver's gradient."""
        world, most = self.layout.world, self._most_rows()
        moves = "mover_solved seed_move seed_nudge seed_pressure dual_move dual_hold dual_brake"
        self._scratch(moves, world.n_movers, width=world.freedoms, own=True)
        self._scratch("dual_row", most, own=True)
        for name in ("mover_move", "mover_nudge", "mover_pressure"):
            field = self.context.fields[name]
            self.context.add(replace(field, name=f"{name}_gradient", gradient_of=field))
        work = self.stage(adjoint.mover_work, world.n_movers), self.stage(adjoint.row_work, most)
        return [
            self.discrete(adjoint.reverse, 1, simd=False),
            *(replace(stage, mode=Mode.ADJOINT, simd=False) for stage in work),
        ]

    def _solving(self) -> list[Stage]:
        world, n = self.layout.world, self.n
        moves = "mover_free mover_lone mover_move mover_nudge mover_pressure"
        self._scratch(moves + " mover_prior" * world.bounces, world.n_movers, width=world.freedoms)
        self._scratch("agent_braked", n, scalar="int32")
        self._scratch("collider_reach", n + world.n_parts)
        self._add_workspace()
        agents = [self.split_by_role(self.stage(integration.integrate, n))]
        return self._around_solver(agents, movers.coast_body, movers.settle_body, is_parting=False)

    def parting(self) -> list[Stage]:
        """The stages that follow a step's last substep."""
        if not self.context.lookup(("world", "has_corners")):
            return []
        agents = [self.stage(parting.rest_agent, self.n)]
        stages = self._around_solver(agents, parting.rest_body, parting.nudge_body, is_parting=True)
        if bodies := self.layout.world.n_bodies:
            stages.append(self.scalar(self.stage(parting.note_way_back, bodies)))
            stages.append(self.stage(parting.nudge_body, bodies))
        return stages

    def _around_solver(
        self, agents: list[Stage], begin_body: Phase, end_body: Phase, *, is_parting: bool
    ) -> list[Stage]:
        """The solver, between the stages that give it moves and those that make them."""
        world, n = self.layout.world, self.n
        before = [*agents, self.discrete(colliders.note_reach, n)]
        after = [self.stage(movers.settle_agent, n)]
        if world.has_corners:
            self._scratch("solver_parting", scalar="bool")
            marking = self.stage(parting.set_parting, 1, parting=is_parting)
            before.insert(0, replace(marking, discrete=True))
        if world.bodies:
            self._scratch("part_near", world.n_parts, scalar="int32")
            self._scratch("part_at part_turn", world.n_parts, width=2)
            simd = self.schedule.across_envs and not self.layout.kernel_settings.shared_obstacles
            before += [
                self.stage(solids.pose_part, world.n_parts),
                self.stage(begin_body, world.n_bodies),
                self.discrete(colliders.note_part_reach, world.n_parts),
                self.discrete(broadphase.broadphase_part, world.n_parts, simd=simd),
            ]
            after.append(self.stage(end_body, world.n_bodies))
        solving = replace(self.scalar(self.stage(solve.solve, 1)), reverse=self._reversing)
        return [*before, *self._broadphase(), solving, *after]
