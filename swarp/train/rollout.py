"""An iteration's experience, gathered into the same tensors each time."""

from __future__ import annotations

import torch
from torch import Tensor

from swarp.environment import Environment
from swarp.layers.hooks import overridden
from swarp.train.capture import Captured
from swarp.train.networks import Actor


class Rollout:
    """`[steps, n_envs, ...]` tensors of an env that resets itself.

    Attributes:
        samples: of the Gaussian, before the tanh.
        noise: what was added to each mean, in deviations.
        final_obs: what each step led to, before any reset.
        info: the mean over the steps of each of the scenario's metrics.
    """

    def __init__(self, env: Environment, actor: Actor, steps: int) -> None:
        self.env, self.actor = env, actor

        def zeros(*axes: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(steps, env.n_envs, *axes, dtype=dtype, device=env.device)

        self.obs, self.final_obs = (zeros(env.n_agents, env.obs_dim) for _ in range(2))
        self.samples, self.noise = (zeros(env.n_agents, env.act_dim) for _ in range(2))
        self.rewards = zeros(env.n_agents)
        self.terminated, self.truncated, self.success = (zeros(dtype=torch.bool) for _ in range(3))
        self.info = {
            name: torch.zeros(spec.shape, device=env.device)
            for name, spec in env.schema.info.items()
            if name not in ("success", "final_obs")
        }
        self.solved = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
        # What is written in torch may wait for the device, which a graph cannot.
        kernels_only = env.settings.backend == "warp" and not overridden(env.scenario)
        self._play = Captured(self._steps, env.device, kernels_only)

    def collect(self, generator: torch.Generator) -> None:
        self.noise.normal_(generator=generator)
        self.obs[0] = self.env.observe()  # this also raises any fault of the last replay
        self._play()

    @torch.no_grad()
    def _steps(self) -> None:
        actor, steps = self.actor, len(self.obs)
        torch.mul(self.noise, actor.log_scale.exp(), out=self.samples)
        for total in self.info.values():
            total.zero_()
        for t in range(steps):
            self.samples[t] += actor.mean(actor.normalizer(self.obs[t]))
            obs, *results, info = self.env.step(actor.squash(self.samples[t]))
            self.rewards[t], self.terminated[t], self.truncated[t] = results
            self.final_obs[t], self.success[t] = info["final_obs"], info["success"]
            if t + 1 < steps:
                self.obs[t + 1] = obs
            for name, total in self.info.items():
                total.add_(info[name], alpha=1 / steps)
            # As in an evaluation, an episode that goes on after a success has still succeeded.
            self.success[t] |= self.solved
            torch.gt(self.success[t], self.terminated[t] | self.truncated[t], out=self.solved)

    def summary(self) -> dict[str, Tensor]:
        """Means over the steps, which average across ranks."""
        ended = self.terminated | self.truncated
        return {
            "ended": ended.float().mean(),
            "solved": (ended & self.success).float().mean(),
            "reward": self.rewards.mean(),
            **{f"info/{name}": total.mean() for name, total in self.info.items()},
        }
