"""`swarp demo`."""

from __future__ import annotations

import contextlib
import itertools
import time
from pathlib import Path

from torch import Tensor

from swarp.cli.common import console, load_scenario, parse_options
from swarp.cli.timing import hardware, synchronize
from swarp.environment import Environment, make
from swarp.evaluation import expert, has_expert, play, random_policy


def _new_gif(stem: str) -> Path:
    """Create an empty file in the current folder, numbered if its name is taken."""
    for k in itertools.count(1):
        path = Path(f"{stem}.gif" if k == 1 else f"{stem}-{k}.gif")
        with contextlib.suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def _record_first_episode(env: Environment, stem: str) -> Path:
    """Record the first env's first episode, which is the same in a batch of one."""
    from swarp.render import record

    alone = make(env.scenario, **env.settings.options() | {"n_envs": 1, "auto_reset": False})
    path = _new_gif(stem)
    try:
        return record(alone, path, most_frames=300, size=480, overlays=("hud", "trails"))
    except BaseException:
        path.unlink()
        raise


def demo(
    scenario: str,
    /,
    envs: int = 4096,
    device: str | None = None,
    seed: int = 0,
    options: tuple[str, ...] = (),
    video: bool = True,
) -> None:
    """Play one episode in each of many envs under the scripted expert, or else at random.

    Args:
        scenario: a name from `swarp list`, or a file that registers one.
        envs: how many envs to step together.
        device: cpu or cuda; by default CUDA if there is one.
        seed: determines the episodes.
        options: keywords of swarp.make, each as name=value.
        video: write the first episode to a new GIF in this folder; it needs the viz extra.
    """
    out = console()
    keywords = {"n_envs": envs, "device": device, "seed": seed} | parse_options(options)
    with out.status("compiling"):
        env = make(load_scenario(scenario), **keywords)
        env.step(random_policy(env)(env.reset()))
    skilled = has_expert(env)
    policy = expert(env) if skilled else random_policy(env)
    steps, policy_time, first = 0, 0.0, 0.0

    def timed(obs: Tensor) -> Tensor:
        nonlocal steps, policy_time, first
        synchronize(env.device)
        start = time.perf_counter()
        actions = policy(obs)
        synchronize(env.device)
        policy_time = policy_time + time.perf_counter() - start
        steps, first = steps + 1, first or start
        return actions

    episodes = play(env, timed, env.settings.seed)
    elapsed, total = time.perf_counter() - first, steps * env.n_envs
    who = "the expert" if skilled else "a random policy (there is no expert)"
    out.print(f"{scenario}: {env.n_envs:,} envs of {env.n_agents} agents on {hardware(env.device)}")
    out.print(f"schedule: {env.schedule}" if env.settings.backend == "warp" else "backend: torch")
    if env.scenario.has_success:
        out.print(f"solve rate: {episodes.solve_rate:.3f} under {who}")
    else:
        returns = episodes.group_returns.items()
        means = ", ".join(f"{float(each.mean()):.3g} for {group}" for group, each in returns)
        out.print(f"an agent's mean return: {means}, under {who}")
    rate = total / (elapsed - policy_time)
    out.print(f"env-steps/s: {rate:,.0f} ({total / elapsed:,.0f} with the policy)")
    if video:
        try:
            out.print(f"video: {_record_first_episode(env, Path(scenario).stem)}", soft_wrap=True)
        except (ImportError, OSError) as error:
            out.print(f"no video: {error}", soft_wrap=True)
