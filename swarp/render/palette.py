"""Colours. Agents take Okabe and Ito's set, which colour-blind readers can tell apart."""

from __future__ import annotations

import numbers
from typing import Any

from swarp._core.options import suggest

RGB = tuple[int, int, int]
Colour = int | str | RGB
"""An agent's index, a name in `NAMED`, or red, green and blue from 0 to 255."""

AGENTS: tuple[RGB, ...] = (
    (0, 114, 178),
    (230, 159, 0),
    (204, 121, 167),
    (86, 180, 233),
    (213, 94, 0),
    (0, 158, 115),
    (240, 228, 66),
    (40, 40, 40),
)

NAMED: dict[str, RGB] = {
    "page": (236, 239, 243),
    "floor": (255, 255, 255),
    "grid": (238, 241, 245),
    "wall": (108, 118, 132),
    "body": (208, 194, 168),
    "ink": (33, 39, 48),
    "muted": (120, 129, 142),
    "goal": (0, 138, 100),
    "alert": (200, 30, 45),
}


def rgb(colour: Any) -> RGB:
    """Convert a `Colour` to red, green and blue."""
    if isinstance(colour, str):
        if colour not in NAMED:
            raise ValueError(f"unknown colour {colour!r}. {suggest(colour, NAMED)}")
        return NAMED[colour]
    if isinstance(colour, numbers.Integral):
        return AGENTS[int(colour) % len(AGENTS)]
    red, green, blue = map(int, colour)
    return red, green, blue


def mix(colour: Colour, other: Colour, share: float) -> RGB:
    """Interpolate from `colour`, at a `share` of 0, to `other`, at 1."""
    return rgb([a + (b - a) * share for a, b in zip(rgb(colour), rgb(other), strict=True)])


def readable_on(colour: Colour) -> RGB:
    red, green, blue = rgb(colour)
    return NAMED["ink" if 0.3 * red + 0.59 * green + 0.11 * blue > 140 else "floor"]
