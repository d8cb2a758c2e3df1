"""A window that plays a policy, and lets you drive agents and drag things."""

from __future__ import annotations

import time
from collections.abc import Iterable

import numpy as np
import pygame
import torch
from torch import Tensor

from swarp.environment import Environment
from swarp.evaluation import Policy, adapted
from swarp.registry import name_of
from swarp.render import raster
from swarp.render.camera import ZOOM_RANGE, Camera, View
from swarp.render.canvas import Handle
from swarp.render.driving import keyed_action
from swarp.render.overlays import OVERLAYS
from swarp.render.palette import NAMED
from swarp.render.recording import END_PAUSE, default_policy
from swarp.render.renderer import DEFAULT_MOSAIC, Renderer
from swarp.render.row import Row

FPS = 60
MAX_STEPS_PER_FRAME = 8  # an env that cannot keep up plays in slow motion
LEGEND_WIDTH, LEGEND_LINE = 260, 22
STICK = {
    pygame.K_RIGHT: (1, 0, 0),
    pygame.K_LEFT: (-1, 0, 0),
    pygame.K_UP: (0, 1, 0),
    pygame.K_DOWN: (0, -1, 0),
    pygame.K_w: (0, 0, 1),
    pygame.K_s: (0, 0, -1),
}


class Viewer:
    """Plays `policy`, by default the expert or else random actions. The window lists its keys.

    Attributes:
        driven: the agent that follows the keyboard, if any.
    """

    def __init__(
        self,
        env: Environment,
        policy: Policy | None = None,
        *,
        env_index: int = 0,
        mosaic: int = 0,
        size: int = 600,
        overlays: Iterable[str] | str = ("hud",),
        paused: bool = False,
    ) -> None:
        self.env, self.policy = env, policy or default_policy(env)
        self.renderer = Renderer(env, size, overlays)
        self.env_index = self.renderer.check_index(env_index)
        self.mosaic, self.paused = mosaic, paused
        self.renderer.tiled(self.env_index, mosaic)  # validates `mosaic`
        self.driven: int | None = None
        self._mosaic_when_on = mosaic or DEFAULT_MOSAIC
        self._keys: set[int] = set()
        self._held: tuple[View, Handle | None] | None = None  # without a handle, the view pans
        self._mouse = np.zeros(2)
        self._due = 0.0  # steps by which the env lags real time
        self._ended = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
        self._obs = env.observe() if env.runtime.started else env.reset()

    @torch.no_grad()
    def run(self) -> None:
        """Open the window, and return when it is closed."""
        try:
            pygame.display.init()
            if pygame.display.get_driver() == "offscreen":
                raise RuntimeError("there is no display for a window: record a video instead")
            pygame.display.set_caption(f"swarp: {name_of(self.env.scenario)}")
            clock, then = pygame.time.Clock(), time.monotonic()
            self._show()
            while all(self._handle(event) for event in pygame.event.get()):
                now = time.monotonic()
                self._play(now - then)
                then = now
                self._show()
                clock.tick(FPS)
        finally:
            pygame.display.quit()

    def _play(self, seconds: float) -> None:
        if not self.paused:
            self._due = min(
                self._due + seconds * self.env.runtime.steps_per_second, MAX_STEPS_PER_FRAME
            )
            while self._due >= 1:
                self._due -= 1
                self._step()
                if self._ended[self.env_index]:
                    self._due = -END_PAUSE * self.env.runtime.steps_per_second

    @property
    def _dragging(self) -> bool:
        return bool(self._held and self._held[1])

    def _step(self) -> None:
        """Reset the envs that have ended. Then step, unless the env in focus was one of them."""
        restarts = bool(self._ended[self.env_index])
        if self._ended.any():
            self._reset(self._ended)
        if restarts:
            return
        self._obs, _, terminated, truncated, _ = self.renderer.step(self._actions())
        self._ended = (terminated | truncated) & (not self.env.auto_reset)
        if self._dragging:
            self._drag()

    def _reset(self, mask: Tensor) -> None:
        self._obs, self._ended = self.env.reset_at(mask), self._ended & ~mask

    def _actions(self) -> Tensor:
        env, actions = self.env, self.policy(self._obs)
        if self.driven is None:
            return actions
        stick = sum((np.array(STICK[key]) for key in self._keys), np.zeros(3))
        keyed = keyed_action(Row(env, self.env_index), self.driven, stick)
        wanted = self._obs.new_zeros(env.n_agents, env.act_dim)
        wanted[self.driven, : len(keyed)] = wanted.new_tensor(keyed)
        actions = torch.as_tensor(actions, device=env.device).clone()
        converted = adapted(env, lambda _: wanted)(self._obs)
        actions[self.env_index, self.driven] = converted[self.driven]
        return actions

    def _handle(self, event: pygame.Event) -> bool:
        """Act on an event. Returns whether to go on."""
        if event.type == pygame.KEYDOWN:
            self._press(event.key)
            return event.key not in (pygame.K_ESCAPE, pygame.K_q)
        if event.type == pygame.KEYUP:
            self._keys.discard(event.key)
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button <= pygame.BUTTON_RIGHT:
            self._mouse = np.array(event.pos, float)
            self._click(grabs=event.button == pygame.BUTTON_LEFT)
        elif event.type == pygame.MOUSEBUTTONUP and event.button <= pygame.BUTTON_RIGHT:
            self._held = None
        elif event.type == pygame.MOUSEMOTION:
            self._move(np.array(event.pos, float))
        elif event.type == pygame.MOUSEWHEEL:
            self._zoom(1.2**event.y)
        return event.type != pygame.QUIT

    def _press(self, key: int) -> None:
        if key in STICK:
            self._keys.add(key)
            self.driven = self.driven or 0
        elif key == pygame.K_SPACE:
            self.paused = not self.paused
        elif key == pygame.K_PERIOD:
            self.paused = True
            self._step()
        elif key == pygame.K_r:
            self._held, self._due = None, 0.0
            self._reset(torch.arange(self.env.n_envs, device=self.env.device) == self.env_index)
        elif key in (pygame.K_n, pygame.K_p):
            self._held = None
            self.env_index = (self.env_index + (1 if key == pygame.K_n else -1)) % self.env.n_envs
        elif key == pygame.K_m:
            self.mosaic = 0 if self.mosaic else self._mosaic_when_on
        elif key == pygame.K_d:
            following = 0 if self.driven is None else self.driven + 1
            self.driven = following if following < self.env.n_agents else None
        elif key == pygame.K_0:
            self.renderer.camera = Camera()
        elif 0 <= key - pygame.K_1 < len(OVERLAYS):
            self.renderer.overlays ^= {OVERLAYS[key - pygame.K_1]}

    def _click(self, grabs: bool) -> None:
        for index, rect in self.renderer.tiles.items():
            if rect.collidepoint(*self._mouse):
                self.env_index = index
        for canvas in self.renderer.canvases:
            if canvas.view.rect.collidepoint(*self._mouse):
                under = [h for h in canvas.handles if raster.distance(h.area, *self._mouse) <= 0]
                self._held = canvas.view, under[-1] if under and grabs else None

    def _move(self, mouse: raster.Array) -> None:
        before, self._mouse = self._mouse, mouse
        if self._dragging:
            self._drag()
        elif self._held:
            view = self._held[0]
            self.renderer.camera.shift[view.axes] += view.point(before) - view.point(mouse)

    def _drag(self) -> None:
        """Move the held object to the mouse, inside the walls and at rest. The episode goes on.

        While the mouse is over a wall of the grid, the object is left where it is.
        """
        assert self._held
        view, handle = self._held
        assert handle
        state, at = self.env.state, (self.env_index, *handle.element)
        margin = np.zeros(2)
        if handle.field == "pos":
            margin += raster.half_sizes(Row(self.env, self.env_index).outlines[handle.element[0]])
        point = view.point(self._mouse).clip(view.lower + margin, view.upper - margin)
        moved = state[handle.field][at].detach().clone()
        moved[view.axes] = moved.new_tensor(point)
        if self.env.world.wall_grid:
            rules, points = self.env.runtime.guard.rules, moved.expand(self.env.n_envs, 1, -1)
            if rules.walled(self.env.runtime.store.fields(), points)[self.env_index]:
                return
        state[handle.field][at] = moved
        if handle.field in ("pos", "body_pos"):
            state[handle.field.replace("pos", "vel")][at] = 0.0
        self._obs, self._due = self.env.observe(), max(self._due, 0.0)
        self._ended[self.env_index] = False

    def _zoom(self, factor: float) -> None:
        """Zoom about the point under the mouse."""
        camera = self.renderer.camera
        before, camera.zoom = camera.zoom, float(np.clip(camera.zoom * factor, *ZOOM_RANGE))
        for view in (canvas.view for canvas in self.renderer.canvases):
            if view.rect.collidepoint(*self._mouse) and not self._held:
                offset = (self._mouse - view.rect.center) * (1, -1) / view.scale
                # The view has the last frame's zoom, which earlier events may have changed since.
                camera.shift[view.axes] += offset * view.zoom * (1 / before - 1 / camera.zoom)

    def _legend(self) -> list[tuple[str, str, bool]]:
        """Each control, what it does, and whether it is on."""
        driving, flying = self.driven is not None, self.env.world.dims == 3
        return [
            ("space", "paused" if self.paused else "pause", self.paused),
            (".", "one step", False),
            ("R", "reset", False),
            ("N, P", "next, previous env", False),
            ("M", "mosaic", bool(self.mosaic)),
            *((str(k), name, name in self.renderer.overlays) for k, name in enumerate(OVERLAYS, 1)),
            ("arrows", f"driving agent {self.driven}" if driving else "drive an agent", driving),
            *([("W, S", "climb, sink", driving)] if flying else []),
            ("D", "drive the next, or none", False),
            ("drag", "agent, body, goal or view", False),
            ("wheel", "zoom", False),
            ("0", "whole arena", False),
            ("Q", "quit", False),
        ]

    def _show(self) -> None:
        picture, legend = self.renderer.surface(self.env_index, self.mosaic), self._legend()
        if self.driven is not None:
            for canvas in self.renderer.canvases:
                state = canvas.row.state
                picture.set_clip(canvas.view.rect)
                canvas.circle(state.pos[self.driven], 1.6 * state.radius[self.driven], "ink", 0.0)
        size = picture.width + LEGEND_WIDTH, max(picture.height, LEGEND_LINE * (len(legend) + 1))
        window = pygame.display.get_surface()
        if window is None or window.size != size:
            window = pygame.display.set_mode(size)
        window.fill(NAMED["page"])
        window.blit(picture)
        for k, (key, words, on) in enumerate(legend, 1):
            x, y = picture.width + 58, k * LEGEND_LINE
            if on:
                window.fill(NAMED["goal"], (x + 5, y - 10, LEGEND_WIDTH - 68, 19))
            raster.text(window, (x, y), key, 19, NAMED["ink"], "midright")
            colour = NAMED["floor" if on else "muted"]
            raster.text(window, (x + 10, y), words, 19, colour, "midleft")
        pygame.display.flip()
