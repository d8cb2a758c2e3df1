"""`swarp view`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from swarp import train
from swarp.cli.common import console, load_run, load_scenario, parse_options
from swarp.environment import make
from swarp.evaluation import Policy, following, random_policy
from swarp.registry import SCENARIOS
from swarp.train.storage import POLICY


def is_run(name: str) -> bool:
    """Whether a name is a run's folder. If it also names a scenario, it must hold a policy."""
    return Path(name).is_dir() and (name not in SCENARIOS or Path(name, POLICY).exists())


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
    """Watch a scenario or a trained policy, and interact with it. The window lists its keys.

    Args:
        scenario: a name from `swarp list`, a file that registers one, or a run's folder.
        random: play random actions even if there is an expert or a trained policy.
        save: write one episode to this .gif, .mp4 or .webm, and open no window.
        overlays: any of hud, actions, velocities, trails, lidar, neighbours and contacts, or all.
        mosaic: show up to 16 envs beside the one in focus.
        size: the picture's height in pixels.
        envs: how many envs to step together.
        device: cpu or cuda; by default CUDA if there is one.
        seed: determines the episodes.
        options: keywords of swarp.make, each as name=value.
    """
    from swarp import render

    out = console()
    keywords = {"n_envs": envs, "device": device, "seed": seed} | parse_options(options)
    policy: Policy | None
    with out.status("compiling"):
        if is_run(scenario):
            load_run(Path(scenario))
            train.task_changed(scenario)
            env = train.held_out(scenario, envs, **keywords)
            policy = following(env, train.load_policy(scenario))
        else:
            policy, env = None, make(load_scenario(scenario), **keywords)
    policy = random_policy(env, seed) if random else policy
    looks: dict[str, Any] = {"size": size, "overlays": overlays, "mosaic": mosaic}
    if save:
        out.print(f"video: {render.record(env, save, policy, **looks)}", soft_wrap=True)
    else:
        render.Viewer(env, policy, **looks).run()
