"""Frozen descriptions of the soft contact law, and of the things that only it can move."""

from __future__ import annotations

from typing import Any

from swarp._core.options import Options, bounded
from swarp._world.joints import Revolute
from swarp._world.models import Stationary
from swarp._world.shapes import Body, Box

TAIL = 36.0
"""At a gap of this many margins a force is below float64's rounding, and is left out."""


class Soft(Options):
    """Contacts and hinges as springs, in place of the rigid solver.

    Shapes that overlap by x repel with `stiffness * soft(x)`, where `soft(x)` is
    `margin * log(1 + exp(x / margin))`. They have no friction and no damping. A hinge whose ends
    are x apart pulls with `joint_stiffness * soft(x)`. Walls stop centres, and keep velocities.

    Attributes:
        stiffness: of a contact, in N/m.
        joint_stiffness: of a hinge, in N/m.
        margin: the width in metres over which the force sets in.
        skin: added to the overlap of any pair but two discs, so that thin segments can touch.
        cutoff: whether shapes that do not overlap feel nothing. If not, the force fades smoothly.
        crossing: whether two shapes with corners feel nothing while their outlines cross.
        position_first: whether a substep moves things with the velocity that they had before it.
    """

    stiffness: float = bounded(100.0, above=0.0)
    joint_stiffness: float = bounded(130.0, above=0.0)
    margin: float = bounded(0.001, above=0.0)
    skin: float = bounded(0.0, least=0.0)
    cutoff: bool = False
    crossing: bool = False
    position_first: bool = False

    @property
    def range(self) -> float:
        """The widest gap across which there is a force."""
        return 0.0 if self.cutoff else TAIL * self.margin


class Frame(Box):
    """The outline of a rectangle, which keeps discs in as well as out. It needs soft contacts."""


class SoftBody(Body):
    """A body with options that need soft contacts.

    Attributes:
        slides: whether forces move its centroid. If not, that stays where it is put.
        turns: whether torques turn it.
        damping: the share of its velocity and spin that it loses as each step begins.
    """

    slides: bool = True
    turns: bool = True
    damping: float = bounded(0.0, least=0.0, most=1.0)


def check_law(world: Any) -> None:
    """Raise ValueError if a `WorldConfig` has something that its contact law cannot move."""
    if not world.soft:
        needing = {
            "a Frame": world.has_frames,
            "a SoftBody": any(isinstance(body, SoftBody) for body in world.bodies),
            "a body with no area": any(body.area == 0 for body in world.bodies),
        }
        for what, found in needing.items():
            if found:
                raise ValueError(f"{what} needs soft contacts: give the world soft=Soft()")
        return
    anchors = [anchor for joint in world.joints for anchor in (joint.a, joint.b)]
    lacking = {
        "flying agents": world.dims == 3,
        "agents' shapes": world.has_shaped_agents,
        "a model without inertia": any(
            "vel" not in model.state and not isinstance(model, Stationary) for model in world.kinds
        ),
        "a wall grid": world.wall_grid,
        "friction between things": any(each.friction for each in (*world.agents, *world.bodies)),
        "restitution": world.bounces,
        "contact_forces": world.contact_forces,
        "a scripted body": any(world.scripted),
        "a joint other than Revolute": not all(isinstance(j, Revolute) for j in world.joints),
        "an anchor off an agent's centre": any(a.agent is not None and any(a.at) for a in anchors),
        "a Frame among other shapes with corners": world.has_frames and world.corners_meet,
    }
    for what, found in lacking.items():
        if found:
            raise ValueError(f"soft contacts do not support {what}")
