"""Renders one env, optionally beside a mosaic of others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pygame
from torch import Tensor

from swarp._core.options import check_range, coerce
from swarp.environment import Environment, StepResult
from swarp.registry import name_of
from swarp.render import overlays, raster, scene
from swarp.render.camera import ABOVE, SIDE, Axes, Camera, View
from swarp.render.canvas import Canvas
from swarp.render.history import History
from swarp.render.overlays import check_overlays
from swarp.render.palette import NAMED
from swarp.render.raster import Array
from swarp.render.row import Row

MIN_SIZE, MAX_SIZE = 64, 4096
DEFAULT_MOSAIC, MAX_MOSAIC = 16, 256  # in envs


class Renderer:
    """Draws an env's present state, and changes nothing in it.

    The overlays show actions and rewards only if you step the env with `Renderer.step`.

    Attributes:
        size: a frame's height in pixels. Its width is the same, or double with flying agents.
        overlays: a set of names from `OVERLAYS`. It may be changed at any time.
        camera: the pan and zoom. By default the arena just fits.
        canvases: the full-size views in the last frame.
        tiles: the rectangle of each env in the last frame's mosaic.
    """

    def __init__(
        self, env: Environment, size: int = 600, overlays: Iterable[str] | str = ("hud",)
    ) -> None:
        self.env, self.overlays, self.camera = env, check_overlays(overlays), Camera()
        self.size: int = coerce("size", size, int)
        check_range("size", self.size, least=MIN_SIZE, most=MAX_SIZE)
        self.canvases: list[Canvas] = []
        self.tiles: dict[int, pygame.Rect] = {}
        self._history = History(env)

    def step(self, actions: Tensor) -> StepResult:
        """Call `env.step`, and record its actions and results for the overlays."""
        return self._history.step(actions)

    def frame(self, env_index: int = 0, mosaic: int | Sequence[int] = 0) -> Array:
        """A new `[H, W, 3]` uint8 picture of one env.

        Args:
            mosaic: a count of envs, or their indices, to show small in a square beside it.
        """
        return raster.pixels(self.surface(env_index, mosaic))

    def check_index(self, env_index: Any) -> int:
        index: int = coerce("env_index", env_index, int)
        check_range("env_index", index, least=0, most=self.env.n_envs - 1)
        return index

    def tiled(self, env_index: int, mosaic: int | Sequence[int]) -> list[int]:
        """The envs in a mosaic. A count splits the envs into pages, and picks `env_index`'s."""
        if isinstance(mosaic, Iterable):
            indices = [self.check_index(index) for index in mosaic]
            check_range("the mosaic's length", len(indices), most=MAX_MOSAIC)
            return indices
        count = DEFAULT_MOSAIC if mosaic is True else coerce("mosaic", mosaic or 0, int)
        check_range("mosaic", count, least=0, most=MAX_MOSAIC)
        first = env_index - env_index % max(count, 1)
        return list(range(first, min(first + count, self.env.n_envs)))

    def surface(self, env_index: int = 0, mosaic: int | Sequence[int] = 0) -> pygame.Surface:
        """`frame`, as a pygame surface."""
        index, size = self.check_index(env_index), self.size
        others, planes = self.tiled(index, mosaic), (ABOVE, SIDE)[: self.env.world.dims - 1]
        if not self.env.runtime.started:
            raise RuntimeError("call env.reset() first")
        width = size * len(planes)
        surface = pygame.Surface((width + size if others else width, size), depth=32)
        surface.fill(NAMED["page"])
        row = Row(self.env, index)
        header = max(size // 22, 14) if "hud" in self.overlays else 0
        self.canvases = [
            self._paint(surface, row, pygame.Rect(k * size, header, size, size - header), axes)
            for k, axes in enumerate(planes)
        ]
        if header:
            self._hud(surface.subsurface(0, 0, width, header + size // 50), row)
        self.tiles = {}
        columns = math.ceil(math.sqrt(len(others)))
        for k, other in enumerate(others):
            side = (size - header) // columns
            left = width + header // 2 + k % columns * side
            self.tiles[other] = rect = pygame.Rect(left, header + k // columns * side, side, side)
            in_focus = other == index
            self._thumbnail(surface, row if in_focus else Row(self.env, other), rect, in_focus)
        return surface

    def _paint(
        self, surface: pygame.Surface, row: Row, rect: pygame.Rect, axes: Axes, small: bool = False
    ) -> Canvas:
        camera = Camera() if small else self.camera
        shown = self.overlays & {"trails"} if small else self.overlays
        canvas = Canvas(surface, View(row.world, rect, axes, camera), row)
        surface.set_clip(scene.draw_floor(canvas))
        row.scenario.draw(canvas, row.state)
        if "trails" in shown:
            overlays.draw_trails(canvas, self._history.trail(row))
        scene.draw_solids(canvas)
        scene.draw_joints(canvas)
        surface.set_clip(rect)
        if "neighbours" in shown:
            overlays.draw_neighbours(canvas)
        if "lidar" in shown:
            overlays.draw_lidar(canvas)
        scene.draw_agents(canvas)
        if "velocities" in shown:
            overlays.draw_velocities(canvas)
        if "actions" in shown and row.state.steps and (last := self._history.last_step(row)):
            overlays.draw_actions(canvas, self.env.action_space, last.actions)
        if "contacts" in shown:
            overlays.draw_contacts(canvas)
        surface.set_clip(None)
        return canvas

    def _outcome(self, row: Row) -> tuple[str, str]:
        """A label for the episode's outcome, empty until it has one, and the label's colour."""
        last = self._history.last_step(row)
        if not last or not (last.solved or last.ended):
            return "", "ink"
        word, colour = ("solved", "goal") if last.solved else ("not solved", "alert")
        return word if row.state.steps else f"last: {word}", colour

    def _hud(self, strip: pygame.Surface, row: Row) -> None:
        """Draw the outcome at the right, and from the left as many other entries as fit."""
        height, middle = max(self.size / 30, 14), strip.height / 2 + 1
        gap, (outcome, colour) = 0.7 * height, self._outcome(row)
        at = (strip.width - gap, middle)
        right = raster.text(strip, at, outcome, height, NAMED[colour], "midright").left
        entries = [(name_of(row.scenario), "ink"), (f"step {row.state.steps}", "muted")]
        if self.env.n_envs > 1:
            entries.insert(1, (f"env {row.index}", "muted"))
        if row.state.steps and (last := self._history.last_step(row)):
            entries.append((f"reward {last.reward:+.2f}", "muted"))
            entries.append((f"sum {last.total:+.2f}", "muted"))
        left = gap
        for words, colour in entries + [(note, "ink") for note in self.canvases[0].notes]:
            if left + raster.text_image(words, round(height), NAMED[colour]).width < right:
                raster.text(strip, (left, middle), words, height, NAMED[colour], "midleft")
                # Advancing by whole gaps keeps later entries still while digits change.
                left += gap * (math.ceil(0.5 * len(words)) + 1)

    def _thumbnail(self, surface: pygame.Surface, row: Row, rect: pygame.Rect, focus: bool) -> None:
        self._paint(surface, row, rect.inflate(-2, -2), ABOVE, small=True)
        if focus:
            pygame.draw.rect(surface, NAMED["ink"], rect, max(2, rect.height // 30))
        if rect.height >= 48:
            outcome, colour = self._outcome(row)
            words = f" {row.index} {outcome}".rstrip() + " "
            label = raster.text_image(words, max(14, rect.height // 8), NAMED["floor"])
            place = label.get_rect(topleft=rect.inflate(-6, -6).topleft)
            surface.fill(NAMED[colour], place)
            surface.blit(label, place)
