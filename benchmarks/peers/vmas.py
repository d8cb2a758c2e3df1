"""Time VMAS's `navigation` as it ships, with collisions and lidar.

- Observation: 18 numbers: own position and velocity, the goal's offset, and a 12-ray lidar of
  range 0.35 that sees the other agents.
- Contacts: a softplus penalty spring of stiffness 100 between agents.
- Integration: force control, semi-implicit Euler, dt 0.1 in 2 substeps.
- Reward: the team's progress towards its goals, a bonus when all arrive, a collision penalty.
- Resets: rejection sampling keeps starts and goals apart, for the whole batch every 100 steps. An
  env whose team arrives sooner reports done and plays on, since VMAS has no auto-reset and
  `reset_at` takes one env a call. Beyond 4 agents the spawn area grows with the team: in the
  default one the sampler slows down and then never ends.
"""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import torch
import vmas

from .harness import (
    EPISODE_STEPS,
    env_steps_per_s,
    field_half_width,
    make_parser,
    median_seconds,
    report,
)


def make_env(args: argparse.Namespace) -> Any:
    half = max(1.0, field_half_width(args.agents))
    return vmas.make_env(
        "navigation",
        num_envs=args.envs,
        device=args.device,
        max_steps=args.episode_steps,
        seed=0,
        n_agents=args.agents,
        world_spawning_x=half,
        world_spawning_y=half,
    )


@torch.no_grad()
def forward_rate(env: Any, wait: Callable[[], None]) -> float:
    actions = itertools.cycle([env.get_random_actions() for _ in range(EPISODE_STEPS)])
    step_s = median_seconds(lambda: env.step(next(actions)), wait)
    return env_steps_per_s(env.num_envs, step_s, median_seconds(env.reset, wait), env.max_steps)


def main() -> None:
    args = make_parser(__doc__).parse_args()
    wait = torch.cuda.synchronize if args.device == "cuda" else torch.cpu.synchronize
    rate = forward_rate(make_env(args), wait)
    report("vmas", args, scenario="navigation", env_steps_per_s=rate, compile_s=0.0)


if __name__ == "__main__":
    main()
