"""The stages of a substep under the soft contact law, and the scratch that they need."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace

from swarp._engine.physics_plan import PhysicsPlanner
from swarp._engine.stages import Stage
from swarp._physics import integration, solids
from swarp._physics.soft import contacts, motion


class SoftPlanner(PhysicsPlanner):
    """Makes the stages that move a world, under either law."""

    def damping(self) -> list[Stage]:
        """The stage that slows bodies as a step begins, if any has damping."""
        if "body_damping" not in self.layout.fields:
            return []
        return [self.stage(motion.damp_body, self.layout.world.n_bodies)]

    def parting(self) -> list[Stage]:
        return [] if self.layout.world.soft else super().parting()

    def substep(self) -> list[Stage]:
        world, n = self.layout.world, self.n
        if not world.soft:
            return super().substep()
        self._scratch("agent_near", n, scalar="int32")
        self._scratch("agent_push move", n, width=2)
        simd = not (self.schedule.grid or self.layout.kernel_settings.shared_obstacles)
        stages, dense = self.fill_grid(), contacts.is_dense(SimpleNamespace(**self.context.roots))
        if world.bodies:
            self._scratch("part_near", world.n_parts, scalar="int32")
            self._scratch("part_at part_turn", world.n_parts, width=2)
            self._scratch("part_push", world.n_parts, width=3)
            stages += [
                self.stage(solids.pose_part, world.n_parts),
                self.discrete(contacts.mark_part, world.n_parts, simd=simd),
                self.scalar(self.stage(contacts.press_part, world.n_parts), "part_near"),
            ]
        if world.bodies and dense:
            self._scratch("part_carried", world.n_parts, width=3)
            stages.append(self.stage(contacts.carry_part, world.n_parts))
        pressing = self.stage(contacts.press_agent, n)
        stages.append(self.discrete(contacts.mark_agent, n, simd=simd))
        stages.append(pressing if dense else self.scalar(pressing, "agent_near"))
        if world.joints:
            self._scratch("mover_pull", world.n_movers, width=3)
            stages.append(replace(self.stage(motion.pull_hinges, 1), fusion_group="hinges"))
        stages += [
            self.split_by_role(self.stage(integration.integrate, n)),
            self.split_by_role(self.stage(motion.move_agent, n)),
        ]
        if world.bodies:
            stages.append(self.stage(motion.move_body, world.n_bodies))
        return stages
