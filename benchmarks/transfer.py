"""Train on ported tasks, and score each greedy policy both here and in the original package."""

import importlib
import tempfile

import numpy as np
import torch
import tyro
from rich.table import Table
from scipy import stats
from torch import Tensor

import swarp
from swarp.cli.common import console
from swarp.evaluation import Policy, play, random_policy
from swarp.train import Config, load_policy, train

EPISODES = 2048
MPE_MODULES = {"mpe_simple_spread": "mpe2.simple_spread_v4"}
TASKS = (*MPE_MODULES, "vmas_navigation", "vmas_balance", "vmas_sampling")


def in_mpe2(name: str, policy: Policy) -> Tensor:
    env, returns = importlib.import_module(MPE_MODULES[name]).parallel_env(), torch.zeros(EPISODES)
    for episode in range(EPISODES):
        seen = env.reset(seed=episode)[0]
        while env.agents:
            actions = policy(torch.from_numpy(np.stack([*seen.values()]))[None])[0].tolist()
            seen, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            returns[episode] += np.mean([*rewards.values()])
    return returns


def in_vmas(name: str, policy: Policy) -> Tensor:
    import vmas

    scenario = swarp.make_scenario(name)
    task = name.removeprefix("vmas_")
    env = vmas.make_env(task, EPISODES, seed=0, clamp_actions=True, **scenario.keywords())
    seen, returns, playing = env.reset(), torch.zeros(EPISODES), torch.ones(EPISODES, dtype=bool)
    for _ in range(scenario.horizon):
        seen, rewards, done, _ = env.step(list(policy(torch.stack(seen, 1)).unbind(1)))
        returns += torch.stack(rewards).mean(0) * playing
        playing &= ~done
    return returns


def with_interval(returns: Tensor) -> str:
    return f"{returns.mean():.3f} ± {1.96 * stats.sem(returns):.3f}"


def main(tasks: tuple[str, ...] = TASKS, env_steps: int = 3_000_000, seed: int = 0) -> None:
    """
    Args:
        tasks: `mpe_simple_spread`, or VMAS tasks of one group.
        env_steps: how long each is trained.
        seed: of the training.
    """
    table = Table("Task", "Random play", "Trained, in swarp", "In the original", "Welch's p")
    for name in tasks:
        is_mpe = name in MPE_MODULES
        options = {"action_mode": "discrete"} if is_mpe else {}
        with tempfile.TemporaryDirectory() as folder:
            budget = {"max_env_steps": env_steps, "recipe": {"anneal_steps": env_steps}}
            train(Config(scenario=name, env=options, seed=seed, device="cpu", **budget), folder)
            policy = load_policy(folder)
        env = swarp.make(name, n_envs=EPISODES, device="cpu", seed=seed + 1, **options)
        with torch.no_grad():
            ours, theirs = play(env, policy).returns, (in_mpe2 if is_mpe else in_vmas)(name, policy)
        scores = map(with_interval, (play(env, random_policy(env)).returns, ours, theirs))
        p = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
        table.add_row(f"`{name}`", *scores, f"{p:.2f}")
    console().print(table)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
