"""Train a policy through the simulator's gradients, and set it beside MAPPO.

There is no critic and no exploration: the loss is minus the discounted reward of a short window.
Both methods stop at the same solve rate, and are timed without their kernels' compilation.
"""

import tempfile
import time
from dataclasses import dataclass

import torch
import tyro
from torch import Tensor, nn

import swarp
from swarp import train
from swarp.evaluation import play


@dataclass(frozen=True)
class Recipe:
    n_envs: int
    window: int  # steps between cuts of the history
    gamma: float
    rate: float
    crowding: float  # a crash has no gradient, so the ramp before it counts this much more
    iterations: int


RECIPES = {
    "navigation": Recipe(64, 8, 0.8, 5e-3, 0.0, 1000),
    "quadrotor": Recipe(128, 24, 0.95, 3e-3, 0.1, 3000),
}


def through_gradients(scenario: str, seed: int, device: str | None) -> tuple[float, float, int]:
    """The held-out solve rate, and the seconds and env-steps of training."""
    recipe, target = RECIPES[scenario], train.Config(scenario=scenario).hyperparameters().target
    common = {"seed": seed, "device": device}
    env = swarp.make(scenario, n_envs=recipe.n_envs, auto_reset=True, **common)
    judge, held_out = (
        swarp.make(scenario, n_envs=1024, env_offset=k << 20, **common) for k in (1, 2)
    )
    torch.manual_seed(seed)
    layers = nn.Linear(env.obs_dim, 64), nn.ELU(), nn.Linear(64, 64), nn.ELU()
    network = nn.Sequential(*layers, nn.Linear(64, env.act_dim), nn.Sigmoid()).to(env.device)
    optimizer = torch.optim.Adam(network.parameters(), recipe.rate, betas=(0.7, 0.95))
    annealing = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, recipe.iterations)
    low, high = env.action_bounds

    def policy(obs: Tensor) -> Tensor:
        return torch.lerp(low, high, network(obs))

    env.step(policy(env.reset()))[1].sum().backward()  # compiles the backward kernels
    start, obs = time.perf_counter(), env.reset()
    for iteration in range(1, recipe.iterations + 1):
        gain = 0.0
        for t in range(recipe.window):
            obs, reward, _, _, info = env.step(policy(obs))
            gain += recipe.gamma**t * (reward - recipe.crowding * info["crowding"]).mean()
        optimizer.zero_grad()
        (-gain).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.3)  # a collision's gradient is large
        optimizer.step()
        annealing.step()
        env.detach()
        obs = obs.detach()
        if iteration % 50 == 0 and play(judge, policy, seed).interval[0] >= target:
            break
    seconds, env_steps = time.perf_counter() - start, iteration * recipe.window * recipe.n_envs
    return play(held_out, policy, seed).solve_rate, seconds, env_steps


def by_mappo(scenario: str, seed: int, device: str | None) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as folder:
        outcome = train.train(train.Config(scenario=scenario, seed=seed, device=device), folder)
        rate = train.evaluate(folder, device=device)["policy"].solve_rate
    return rate, outcome.seconds, outcome.env_steps


def main(
    scenarios: tuple[str, ...] = tuple(RECIPES),
    seed: int = 0,
    device: str | None = None,
    mappo: bool = True,
) -> None:
    """
    Args:
        scenarios: navigation, quadrotor or both.
        mappo: also train MAPPO, which needs the train extra.
    """
    if unknown := set(scenarios) - RECIPES.keys():
        raise SystemExit(f"there is a recipe for {' and '.join(RECIPES)}, not for {unknown}")
    methods = {"gradients": through_gradients} | ({"MAPPO": by_mappo} if mappo else {})
    for scenario in scenarios:
        for name, method in methods.items():
            rate, seconds, steps = method(scenario, seed, device)
            print(
                f"{scenario}, {name}: solves {rate:.3f} after {seconds:.1f} s, {steps:,} env-steps"
            )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
