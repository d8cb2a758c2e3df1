"""Time a VMAS scenario, by default `navigation` as it ships, with collisions and lidar.

- Observation: 18 numbers: own position and velocity, the goal's offset, and a 12-ray lidar of
  range 0.35 that sees the other agents.
- Contacts: a softplus penalty spring of stiffness 100 between agents.
- Integration: force control, semi-implicit Euler, dt 0.1 in 2 substeps.
- Reward: the team's progress towards its goals, a bonus when all arrive, a collision penalty.
- Resets: rejection sampling keeps starts and goals apart, for the whole batch every 100 steps. An
  env whose team arrives sooner reports done and plays on, since VMAS has no auto-reset and
  `reset_at` takes one env a call. Beyond 4 agents the spawn area grows with the team: in the
  default one the sampler slows down and then never ends.

With `--grad`, the figure covers a short rollout and the backward pass of its summed reward with
respect to the actions. The reset before each rollout is not counted.
"""

import argparse
import itertools
import json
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
    options: dict[str, Any] = {}
    if args.scenario == "navigation":
        half = max(1.0, field_half_width(args.agents))
        options = {"n_agents": args.agents, "world_spawning_x": half, "world_spawning_y": half}
    return vmas.make_env(
        args.scenario,
        num_envs=args.envs,
        device=args.device,
        max_steps=EPISODE_STEPS,
        seed=0,
        grad_enabled=args.grad,
        **options | args.kwargs,
    )


@torch.no_grad()
def forward_rate(env: Any, wait: Callable[[], None]) -> float:
    actions = itertools.cycle([env.get_random_actions() for _ in range(EPISODE_STEPS)])
    step_s = median_seconds(lambda: env.step(next(actions)), wait)
    return env_steps_per_s(env.num_envs, step_s, median_seconds(env.reset, wait))


def gradient_rate(env: Any, wait: Callable[[], None], horizon: int) -> float:
    # Agents hold one action: a random walk seldom reaches an object whose motion is the reward.
    held = env.get_random_actions()
    plan = [[action.clone().requires_grad_() for action in held] for _ in range(horizon)]
    leaves = list(itertools.chain.from_iterable(plan))

    def reset() -> None:
        # A reset alone leaves tensors that still belong to the last rollout's freed graph.
        env.world.zero_grad()
        for holder in (env.scenario, *env.world.entities):
            for name, value in vars(holder).items():
                if isinstance(value, torch.Tensor):
                    setattr(holder, name, value.detach())
        env.reset()

    def rollout() -> None:
        reset()
        loss = torch.stack([torch.stack(env.step(actions)[1]) for actions in plan]).sum()
        if not loss.requires_grad:
            raise RuntimeError("no action reached the reward: try more --envs or --horizon")
        torch.autograd.grad(loss, leaves, allow_unused=True)

    return env.num_envs * horizon / (median_seconds(rollout, wait) - median_seconds(reset, wait))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--scenario", default="navigation", help="only navigation reads --agents")
    parser.add_argument("--kwargs", type=json.loads, default={}, help="scenario options, as JSON")
    parser.add_argument("--grad", action="store_true", help="time forward plus backward")
    parser.add_argument("--horizon", type=int, default=16, help="steps of a --grad rollout")
    args = parser.parse_args()

    env = make_env(args)
    wait = torch.cuda.synchronize if args.device == "cuda" else torch.cpu.synchronize
    rate = gradient_rate(env, wait, args.horizon) if args.grad else forward_rate(env, wait)
    report(
        "vmas",
        args,
        scenario=args.scenario,
        n_agents=env.n_agents,
        env_steps_per_s=rate,
        compile_s=0.0,
    )


if __name__ == "__main__":
    main()
