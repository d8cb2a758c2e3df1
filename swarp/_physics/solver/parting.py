"""The pass that ends a step by parting what overlaps. It is a substep in which no time goes by.

A contact takes a turn for a straight move, so a shape with corners may end a substep in another.
The next substep's nudge undoes that, and this pass does so after the last.
"""

from typing import Any

from swarp._core.fields import Sim
from swarp._physics.movers import begin_move, no_move, shift_body


def is_parting(self: Sim, e: int) -> bool:
    return self.world.has_corners and self.solver_parting[e]


def set_parting(self: Sim, e: int, i: int, parting: Any) -> None:
    self.solver_parting[e] = parting


def rest(self: Sim, e: int, a: int) -> None:
    begin_move(self, e, a, no_move(self), no_move(self))
    if self.world.bounces:
        self.mover_prior[e, a] = no_move(self)


def rest_agent(self: Sim, e: int, i: int) -> None:
    rest(self, e, i)
    self.agent_braked[e, i] = 0


def rest_body(self: Sim, e: int, b: int) -> None:
    rest(self, e, self.world.n_agents + b)


def nudge_body(self: Sim, e: int, b: int) -> None:
    shift_body(self, e, b, self.mover_nudge[e, self.world.n_agents + b])
