"""`swarp view`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from swarp.commands import console, load_scenario, parse_options
from swarp.environment import make
from swarp.evaluation import random_policy


def view(
    scenario: str,
    /,
    random: bool = False,
    save: Path | None = None,
    overlays: tuple[str, ...] = ("hud",),
    mosaic: bool = False,
    size: int = 600,
    envs: int = 16,
    device: str | None = None,
    seed: int = 0,
    options: tuple[str, ...] = (),
) -> None:
    """Watch a scenario in a window, and interfere with it. The window lists its keys.

    Args:
        scenario: a name from `swarp list`, or a file that registers one.
        random: play random actions even if there is an expert.
        save: write one episode to this .gif, .mp4 or .webm, and open no window.
        overlays: any of hud, actions, velocities, trails, lidar, neighbours and contacts, or all.
        mosaic: show up to 16 envs beside the one in focus.
        size: the picture's height in pixels.
        envs: how many envs to step together.
        device: cpu or cuda; by default CUDA if there is one.
        seed: decides the episodes.
        options: keywords of swarp.make, each as name=value.
    """
    from swarp import render

    out, chosen = (
        console(),
        {"n_envs": envs, "device": device, "seed": seed} | parse_options(options),
    )
    with out.status("compiling"):
        env = make(load_scenario(scenario), **chosen)
    policy = random_policy(env, seed) if random else None
    looks: dict[str, Any] = {"size": size, "overlays": overlays, "mosaic": mosaic}
    if save:
        out.print(f"video: {render.record(env, save, policy, **looks)}", soft_wrap=True)
    else:
        render.Viewer(env, policy, **looks).run()
