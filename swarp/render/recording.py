"""Records episodes as frames, as video files, or for display in a notebook."""

from __future__ import annotations

import base64
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from swarp._core.options import check_range, coerce
from swarp.environment import Environment
from swarp.evaluation import Policy, expert, has_expert, random_policy
from swarp.render.raster import Array
from swarp.render.renderer import Renderer
from swarp.render.video import VideoWriter

END_PAUSE = 0.75  # seconds for which an episode's last frame is held


def default_policy(env: Environment) -> Policy:
    """The scenario's expert if it has one, or else random actions."""
    return expert(env) if has_expert(env) else random_policy(env)


def frames(
    env: Environment,
    policy: Policy | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    env_index: int = 0,
    mosaic: int | Sequence[int] = 0,
    size: int = 600,
    overlays: Iterable[str] | str = ("hud",),
) -> Iterator[Array]:
    """Reset `env`, and yield a frame of the start and one after each step.

    Args:
        policy: maps observations to actions; by default the expert, or else random actions.
        steps: how many to play, resetting envs as they end. By default, until every env that is
            drawn has ended once.
        seed: given to the reset.
        env_index, mosaic, size, overlays: as for `Renderer`.
    """
    renderer, act = Renderer(env, size, overlays), policy or default_policy(env)
    drawn = [renderer.check_index(env_index), *renderer.tiled(env_index, mosaic)]
    if steps is not None:
        check_range("steps", coerce("steps", steps, int), least=0)

    @torch.no_grad()
    def play() -> Iterator[Array]:
        obs, playing = env.reset(seed), torch.ones(len(drawn), dtype=torch.bool)
        yield renderer.frame(env_index, mosaic)
        for _ in itertools.count() if steps is None else range(steps):
            obs, _, terminated, truncated, _ = renderer.step(act(obs))
            yield renderer.frame(env_index, mosaic)
            ended = terminated | truncated
            if steps is None:
                playing &= ~ended[drawn].cpu()
                if not playing.any():
                    return
            elif not env.auto_reset and ended.any():
                obs = env.reset_at(ended)

    return play()


def record(
    env: Environment,
    path: str | os.PathLike[str],
    policy: Policy | None = None,
    *,
    fps: float | None = None,
    most_frames: int | None = None,
    **options: Any,
) -> Path:
    """Write `frames(env, policy, **options)` to a .gif, .mp4 or .webm, by default in real time."""
    if most_frames is not None:
        check_range("most_frames", coerce("most_frames", most_frames, int), least=1)
    with VideoWriter(path, env.runtime.steps_per_second if fps is None else fps) as video:
        for frame in itertools.islice(frames(env, policy, **options), most_frames):
            video.write(frame)
        if options.get("steps") is None:
            for _ in range(round(END_PAUSE * video.fps)):
                video.write(frame)
    return video.path


@dataclass(frozen=True)
class Video:
    """An MP4 in memory, which a notebook plays inline."""

    data: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        source = f"data:video/mp4;base64,{base64.b64encode(self.data).decode()}"
        return f'<video controls autoplay loop muted style="max-width:100%" src="{source}"></video>'


def show(env: Environment, policy: Policy | None = None, **options: Any) -> Video:
    """`record` for a notebook: make this a cell's last line. It leaves no file."""
    with tempfile.TemporaryDirectory() as folder:
        return Video(record(env, Path(folder, "video.mp4"), policy, **options).read_bytes())
