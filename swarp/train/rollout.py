"""The rollout buffer, which collects each iteration's experience into the same tensors."""

from __future__ import annotations

import torch
from torch import Tensor

from swarp._runtime.wrappers.hooks import overridden
from swarp.environment import Environment
from swarp.roster import Members
from swarp.train.capture import Captured
from swarp.train.networks import DTYPE, Actor, Policies


class Part:
    """One group's `[steps, n_envs, agents, ...]` tensors.

    Attributes:
        samples: the actions as sampled from the Gaussian, before the tanh.
        noise: the noise that was added to each mean, in standard deviations.
        final_obs: the observation after each step, before any reset.
        alive_before, alive_after: whether an agent was alive before each step, and after it.
    """

    def __init__(self, env: Environment, members: Members, actor: Actor, steps: int) -> None:
        self.members, self.actor = members, actor

        def zeros(*axes: int) -> Tensor:
            shape = (steps, env.n_envs, len(members.agents), *axes)
            return torch.zeros(shape, dtype=DTYPE, device=env.device)

        self.obs, self.final_obs = zeros(members.obs_dim), zeros(members.obs_dim)
        self.samples, self.noise = zeros(members.act_dim), zeros(members.act_dim)
        self.rewards = zeros()
        self.alive_before, self.alive_after = zeros() == 0, zeros() == 0

    def act(self, t: int, obs: Tensor) -> Tensor:
        self.obs[t] = self.members.observation(obs)
        self.samples[t] += self.actor.mean(self.actor.normalizer(self.obs[t]))
        return self.actor.squash(self.samples[t])


class Rollout:
    """`[steps, n_envs, ...]` tensors of an env that resets itself.

    Attributes:
        parts: the tensors of each group that acts.
        info: the mean over the steps of each of the scenario's metrics.
    """

    def __init__(self, env: Environment, policies: Policies, steps: int) -> None:
        self.env = env
        self.parts = {
            name: Part(env, env.groups[name], actor, steps)
            for name, actor in policies.actors.items()
        }
        flags = torch.zeros(3, steps, env.n_envs, dtype=torch.bool, device=env.device)
        self.terminated, self.truncated, self.success = flags
        self.info = {
            name: torch.zeros(spec.shape, dtype=DTYPE, device=env.device)
            for name, spec in env.schema.info.items()
            if name not in ("success", "final_obs")
        }
        self.solved = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
        self._first_obs = torch.zeros(env.schema.obs.shape, dtype=DTYPE, device=env.device)
        # Code written in torch may synchronise with the device, which a CUDA graph cannot do.
        kernels_only = env.settings.backend == "warp" and not overridden(env.scenario)
        self._play = Captured(self._steps, env.device, kernels_only)

    def collect(self, generator: torch.Generator) -> None:
        for part in self.parts.values():
            part.noise.normal_(generator=generator)
        self._first_obs.copy_(self.env.observe())  # this also raises any fault of the last replay
        self._play()

    @torch.no_grad()
    def _steps(self) -> None:
        env, steps, obs = self.env, len(self.success), self._first_obs
        for part in self.parts.values():
            torch.mul(part.noise, part.actor.log_scale.exp(), out=part.samples)
        for total in self.info.values():
            total.zero_()
        for t in range(steps):
            alive = env.state.alive.clone() if env.world.alive_mask else None
            actions = env.groups.join({name: p.act(t, obs) for name, p in self.parts.items()})
            obs, rewards, self.terminated[t], self.truncated[t], info = env.step(actions)
            for part in self.parts.values():
                rows = part.members.rows
                part.rewards[t] = rewards[:, rows]
                part.final_obs[t] = part.members.observation(info["final_obs"])
                if alive is not None:
                    part.alive_before[t] = alive[:, rows]
                    part.alive_after[t] = info["alive"][:, rows]
            for name, total in self.info.items():
                total.add_(info[name], alpha=1 / steps)
            # As in an evaluation, an episode that goes on after a success has still succeeded.
            torch.logical_or(info["success"], self.solved, out=self.success[t])
            torch.gt(self.success[t], self.terminated[t] | self.truncated[t], out=self.solved)

    def summary(self) -> dict[str, Tensor]:
        """Means over the steps, which can be averaged over ranks."""
        ended = self.terminated | self.truncated
        return {
            "ended": ended.float().mean(),
            "solved": (ended & self.success).float().mean(),
            **self.labelled({name: {"reward": p.rewards.mean()} for name, p in self.parts.items()}),
            **{f"info/{name}": total.mean() for name, total in self.info.items()},
        }

    def labelled(self, metrics: dict[str, dict[str, Tensor]]) -> dict[str, Tensor]:
        """Each group's metrics, with its name in front if there are several."""
        return {
            f"{name}/{key}" if len(self.parts) > 1 else key: value
            for name, own in metrics.items()
            for key, value in own.items()
        }
