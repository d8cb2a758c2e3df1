"""Frozen descriptions of the soft contact law, and of the things that only it can move."""

from __future__ import annotations

from swarp._core.options import Options, bounded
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
