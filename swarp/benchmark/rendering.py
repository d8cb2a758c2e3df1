"""Time the drawing of frames while the expert plays, excluding the time spent stepping."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import tyro
from rich.table import Table

from swarp import registry
from swarp.cli.common import console, load_scenario, reporting
from swarp.cli.timing import hardware, median_seconds, synchronize
from swarp.environment import Environment, make


@dataclass(frozen=True)
class Options:
    scenario: tuple[str, ...] = ("all",)
    """Names from `swarp list`, files that register one, or "all"."""
    size: int = 600
    overlays: tuple[str, ...] = ("hud",)
    device: str | None = None
    """cpu or cuda; by default CUDA if there is one."""
    seconds: float = 0.5
    """The minimum duration of each of five repeats."""
    json: bool = False


def frames_per_second(env: Environment, options: Options) -> float:
    from swarp.render import Renderer
    from swarp.render.recording import default_policy

    renderer, policy = Renderer(env, options.size, options.overlays), default_policy(env)
    obs = env.reset()

    def call() -> float:
        nonlocal obs
        start = time.perf_counter()
        obs = renderer.step(policy(obs))[0]
        synchronize(env.device)
        stepping = time.perf_counter() - start
        renderer.frame()
        return stepping

    return 1 / median_seconds(call, env.device, options.seconds)


def main(args: Sequence[str] | None = None) -> None:
    options = tyro.cli(Options, description=__doc__, args=args)
    with reporting():
        if not options.scenario:
            raise ValueError("give some --scenario")
        rates = {}
        for name in registry.SCENARIOS if options.scenario == ("all",) else options.scenario:
            env = make(load_scenario(name), device=options.device, auto_reset=True, seed=0)
            rates[name] = frames_per_second(env, options)
        if options.json:
            report = {"hardware": hardware(env.device), "size": options.size, "frames_per_s": rates}
            print(json.dumps(report, indent=2))
            return
        table = Table("scenario")
        table.add_column("frames/s", justify="right")
        for name, rate in rates.items():
            table.add_row(name, f"{rate:,.0f}")
        console().print(f"{options.size} pixels on {hardware(env.device)}", table)


if __name__ == "__main__":
    main()
