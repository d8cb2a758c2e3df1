"""Anti-aliased drawing in pixels, with y downward and pixel centres at halves.

pygame snaps its circles to whole pixels, so solids are shaded from their signed distance into
sprites. Sprites are cached, so a shape that is still or only translates costs one blit.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pygame
from numpy.typing import NDArray
from pygame import Surface

from swarp.render.palette import RGB

Array = NDArray[Any]
Rounded = tuple[float, float, float, float, float, float]
"""A rounded rectangle: its centre's x and y, its angle, its core's half sizes and its rounding."""

SUBPIXELS = 4
SMALL_AREA = 80 * 80  # sprites of up to this many pixels go in the cache with more entries
MAX_COORD = 1e5  # pygame walks every pixel of a line, even outside the surface


def distance(shape: Rounded, xs: Any, ys: Any) -> Any:
    """The signed distance of points from a shape."""
    x, y, angle, a, b, rounding = shape
    c, s = math.cos(angle), math.sin(angle)
    u, v = abs(c * (xs - x) + s * (ys - y)) - a, abs(c * (ys - y) - s * (xs - x)) - b
    outside = np.sqrt(np.maximum(u, 0) ** 2 + np.maximum(v, 0) ** 2)
    return outside + np.minimum(np.maximum(u, v), 0) - rounding


def _sprite(
    size: tuple[int, int],
    shapes: tuple[Rounded, ...],
    fill: RGB,
    opacity: float,
    edge: RGB,
    width: float,
) -> Surface:
    xs = np.arange(size[0], dtype=np.float32) + 0.5
    ys = np.arange(size[1], dtype=np.float32)[:, None] + 0.5
    # A union's edge lies outside it, so that no seam shows where its shapes meet.
    grown = width if len(shapes) > 1 else 0.0
    inner, outer = np.zeros((2, size[1], size[0]), np.float32)
    for shape in shapes:
        depth = (0.5 + grown) - distance(shape, xs, ys)
        outer += depth.clip(0, 1)
        inner += (depth - width).clip(0, 1)
    inner, outer = np.minimum(inner, 1), np.minimum(outer, 1)
    alpha = outer - inner * (1 - opacity)
    share = (outer - inner) / np.maximum(alpha, 1e-6)
    pixels = np.empty((size[1], size[0], 4), np.uint8)
    for k in range(3):
        pixels[..., 2 - k] = share * (edge[k] - fill[k]) + (fill[k] + 0.5)
    pixels[..., 3] = alpha * 255 + 0.5
    return pygame.image.frombytes(pixels.tobytes(), size, "BGRA")


_small_sprite = functools.lru_cache(1024)(_sprite)
_large_sprite = functools.lru_cache(16)(_sprite)


def _snap(value: float) -> float:
    return round(value * SUBPIXELS) / SUBPIXELS


def half_sizes(shape: Rounded) -> tuple[float, float]:
    """Half the width and half the height of a shape's axis-aligned bounding box."""
    _, _, angle, a, b, rounding = shape
    c, s = abs(math.cos(angle)), abs(math.sin(angle))
    return a * c + b * s + rounding, a * s + b * c + rounding


def solid(
    surface: Surface, shapes: Sequence[Rounded], fill: RGB, opacity: float, edge: RGB, width: float
) -> None:
    """Draw the union of `shapes` with an opaque edge, or nothing if any of them is not finite."""
    if not shapes or not math.isfinite(sum(map(sum, shapes))):
        return
    clip, pad = surface.get_clip(), (1 + width if len(shapes) > 1 else 1)
    spans = [(shape[0], shape[1], *half_sizes(shape)) for shape in shapes]
    left = max(math.floor(min(x - w for x, _, w, _ in spans) - pad), clip.left)
    top = max(math.floor(min(y - h for _, y, _, h in spans) - pad), clip.top)
    right = min(math.ceil(max(x + w for x, _, w, _ in spans) + pad), clip.right)
    bottom = min(math.ceil(max(y + h for _, y, _, h in spans) + pad), clip.bottom)
    if left >= right or top >= bottom:
        return
    dx, dy = _snap(shapes[0][0]) - shapes[0][0] - left, _snap(shapes[0][1]) - shapes[0][1] - top
    local = tuple(
        (round(x + dx, 2), round(y + dy, 2), round(angle, 3), round(a, 2), round(b, 2), round(r, 2))
        for x, y, angle, a, b, r in shapes
    )
    size = (right - left, bottom - top)
    sprite = _small_sprite if size[0] * size[1] <= SMALL_AREA else _large_sprite
    surface.blit(sprite(size, local, fill, opacity, edge, width), (left, top))


def polygon(surface: Surface, corners: Array, colour: RGB) -> None:
    if (abs(corners) < MAX_COORD).all():
        pygame.draw.polygon(surface, colour, corners.tolist())
        pygame.draw.aalines(surface, colour, True, (corners - 0.5).tolist())


def _thin_line(surface: Surface, points: Array, colour: RGB) -> None:
    path = (points - 0.5).tolist()
    if len(path) == 2:  # aalines would read a third point from beyond its memory
        pygame.draw.aaline(surface, colour, path[0], path[1])
    else:
        pygame.draw.aalines(surface, colour, False, path)


def line(surface: Surface, points: Array, colour: RGB, width: float) -> None:
    """Draw a polyline through `points`. A wide one is made of thin lines side by side."""
    if len(points) < 2 or not (abs(points) < MAX_COORD).all():
        return
    if width <= 1:
        _thin_line(surface, points, colour)
        return
    along = np.gradient(points, axis=0)
    across = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-9)[:, None]
    for offset in np.linspace(1 - width, width - 1, math.ceil(1.5 * width)) / 2:
        _thin_line(surface, points + across * offset, colour)


@functools.lru_cache(1024)
def _glyph(letter: str, height: int, colour: RGB) -> Surface:
    pygame.font.init()  # fonts are not kept, since anyone's pygame.quit() frees them
    return pygame.font.Font(None, height).render(letter, True, colour)


@functools.lru_cache(256)
def text_image(words: str, height: int, colour: RGB) -> Surface:
    glyphs = [_glyph(letter, height, colour) for letter in words or " "]
    lefts = [0, *itertools.accumulate(glyph.width for glyph in glyphs)]
    image = Surface((lefts[-1], max(glyph.height for glyph in glyphs)), pygame.SRCALPHA)
    for glyph, left in zip(glyphs, lefts, strict=False):
        image.blit(glyph, (left, 0))
    return image


def text(
    surface: Surface, at: Any, words: str, height: float, colour: RGB, anchor: str = "center"
) -> pygame.Rect:
    """Draw text so that the point `anchor` of its rectangle, such as "midleft", is at `at`."""
    image = text_image(words, round(height), colour)
    if not abs(at[0]) + abs(at[1]) < MAX_COORD:
        return pygame.Rect()
    place = image.get_rect(**{anchor: (round(at[0]), round(at[1]))})
    surface.blit(image, place)
    return place


def pixels(surface: Surface) -> Array:
    """Copy a surface into a new `[H, W, 3]` uint8 array."""
    frame = np.empty((surface.height, surface.width, 3), np.uint8)
    pygame.image.frombuffer(frame.data, surface.size, "RGB").blit(surface)
    return frame
