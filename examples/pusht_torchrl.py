"""MAPPO on pusht in plain TorchRL: an env, a collector and a loss. Copy it and change it."""

import time

import torch
import tyro
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.collectors import Collector
from torchrl.modules import MultiAgentMLP, ProbabilisticActor, TanhNormal
from torchrl.objectives import MAPPOLoss, ValueEstimators

import swarp
from swarp.evaluation import solve_rate
from swarp.interop.torchrl import SwarpEnv

OBS, ACTION, LOG_PROB = (("agents", key) for key in ("observation", "action", "action_log_prob"))
LOC, SCALE, VALUE = (("agents", key) for key in ("loc", "scale", "state_value"))


class Gaussian(nn.Module):
    """Bounds the mean: a large one saturates the tanh, and log-probabilities then blow up."""

    def __init__(self, act_dim: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.full((act_dim,), -0.5))

    def forward(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        return 2.5 * torch.tanh(mean / 2.5), self.log_scale.clamp(-3.0, 0.0).exp().expand_as(mean)


def main(
    scenario: str = "pusht",
    iterations: int = 500,
    n_envs: int = 512,
    steps: int = 32,
    seed: int = 0,
    device: str = "cpu",
) -> float:
    """Train, and return the share of held-out episodes that the greedy policy solves.

    Args:
        iterations: rounds of collection and training.
        steps: steps of each env in a round.
    """
    torch.manual_seed(seed)
    # TorchRL pays for every key on every step, so ask for no info but `success`.
    env = SwarpEnv(scenario, n_envs=n_envs, seed=seed, device=device, info_keys=())
    sim = env.env
    held_out = swarp.make(scenario, n_envs=1024, device=device, env_offset=n_envs)

    def network(outputs: int, centralized: bool) -> MultiAgentMLP:
        shape = {"depth": 2, "num_cells": 64, "activation_class": nn.ReLU, "device": device}
        return MultiAgentMLP(
            sim.obs_dim, outputs, sim.n_agents, centralized=centralized, share_params=True, **shape
        )

    # Each agent acts on its own observation. The critic sees the whole team's.
    head = nn.Sequential(network(sim.act_dim, centralized=False), Gaussian(sim.act_dim).to(device))
    low, high = sim.action_bounds
    actor = ProbabilisticActor(
        TensorDictModule(head, [OBS], [LOC, SCALE]),
        in_keys={"loc": LOC, "scale": SCALE},
        out_keys=[ACTION],
        distribution_class=TanhNormal,
        distribution_kwargs={"low": low, "high": high},
        return_log_prob=True,
        log_prob_key=LOG_PROB,
    )
    critic = TensorDictModule(network(1, centralized=True), [OBS], [VALUE])

    def greedy(obs: Tensor) -> Tensor:
        return low + (high - low) * (1 + torch.tanh(head(obs)[0])) / 2

    loss = MAPPOLoss(actor, critic, entropy_bonus=False)
    loss.set_keys(reward=env.reward_key, action=ACTION, sample_log_prob=LOG_PROB, value=VALUE)
    # This estimator spreads the team's "done" over its agents, and bootstraps through a timeout.
    loss.make_value_estimator(ValueEstimators.MAGAE, gamma=0.98, lmbda=0.9)
    optimizer = torch.optim.Adam(loss.parameters(), 3e-3)
    annealing = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, iterations)

    paced, difficulty, start = hasattr(sim.scenario, "difficulty"), 0.0, time.perf_counter()
    if paced:
        sim.configure(difficulty=difficulty)
    frames = n_envs * steps
    collector = Collector(
        env,
        actor,
        frames_per_batch=frames,
        total_frames=frames * iterations,
        auto_register_policy_transforms=False,
    )
    for iteration, batch in enumerate(collector, 1):
        with torch.no_grad():
            loss.value_estimator(batch, params=loss.critic_network_params)
        flat = batch.select(OBS, ACTION, LOG_PROB, "advantage", "value_target").reshape(-1)
        for _ in range(2):
            for chosen in torch.randperm(frames, device=device).chunk(16):
                losses = loss(flat[chosen])
                optimizer.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"]).backward()
                nn.utils.clip_grad_norm_(loss.parameters(), 1.0)
                optimizer.step()
        annealing.step()

        # The task gets harder while over half of the episodes that end succeed, and else easier.
        solved = batch["next", "info", "success"][batch["next", "done"]]
        if paced and len(solved):
            difficulty = min(max(difficulty + 0.1 * (float(solved.float().mean()) - 0.5), 0.0), 1.0)
            sim.configure(difficulty=difficulty)
        if iteration % 50 == 0 or iteration == iterations:
            rate, seconds = solve_rate(held_out, greedy, seed), time.perf_counter() - start
            print(f"{seconds:4.0f} s, {iteration * frames:,} env-steps: solves {rate:.3f}")
    collector.shutdown()
    return rate


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
