"""The rollout buffer, which collects each iteration's experience into the same tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from swarp._runtime.wrappers.hooks import overridden
from swarp.environment import Environment
from swarp.train.capture import Captured
from swarp.train.normalizers import DTYPE, Normalizer
from swarp.train.policy import Actor
from swarp.train.recipes import Recipe
from swarp.train.self_play import Pool

STRIDE = 8
"""The normalisers learn from one step in this many. Nearby steps would tell them little more."""


def episode_steps(env: Environment) -> int:
    """The steps of an episode that times out. An env times out at most once in so many."""
    return -(-env.max_steps // env.settings.frame_skip)


class Series:
    """An input of the networks over a rollout: the observations, the memory or the true state.

    Attributes:
        seen: as the networks get it: before each step, then after the last one, and then at each
            env's timeout in each span of `episode_steps`. Only these states need a value.
        final: as it is after each step, before any reset.
        sample: as it is before one step in every `STRIDE`.
    """

    def __init__(
        self,
        env: Environment,
        steps: int,
        shape: Sequence[int],
        dtype: torch.dtype,
        normalizer: Normalizer | None = None,
    ) -> None:
        self.normalizer, self._steps = normalizer, steps
        spans, samples = -(-steps // episode_steps(env)), -(-steps // STRIDE) if normalizer else 0
        self.seen = torch.zeros(steps + 1 + spans, *shape, dtype=dtype, device=env.device)
        self.final = torch.zeros(steps, *shape, dtype=DTYPE, device=env.device)
        self.sample = torch.zeros(samples, *shape, dtype=DTYPE, device=env.device)
        self._rows = torch.arange(shape[0], device=env.device)
        self._normalize: Callable[[Tensor], Tensor] = lambda raw: raw

    def record(self, t: int, raw: Tensor) -> Tensor:
        """Store what precedes step `t`, and return it as the networks get it."""
        if self.normalizer and t == 0:
            self._normalize = self.normalizer.frozen(raw.shape[:-1])
        if self.normalizer and t % STRIDE == 0 and t < self._steps:
            self.sample[t // STRIDE] = raw
        return self.seen[t].copy_(self._normalize(raw))

    def record_timeouts(self, times: Tensor) -> None:
        """`times` is `[spans, n_envs]`: the step at which each env timed out, if it did."""
        times = times.repeat(1, len(self._rows) // times.shape[1])
        rows = (times * len(self._rows) + self._rows).flatten()
        final = self.final.flatten(0, 1).index_select(0, rows).unflatten(0, times.shape)
        self.seen[self._steps + 1 :] = self._normalize(final)


class Part:
    """One actor's experience. Its batch is the envs of each of its groups in turn.

    Attributes:
        working: the actor in the precision of training.
        outputs, noise, samples: `[slots, steps, batch, agents]`, as its distribution has them.
        rewards: `[steps, batch, agents]`.
        alive_before, alive_after: whether an agent was alive before each step, and after it.
        carried: the memory with which the next rollout starts.
    """

    def __init__(self, env: Environment, actor: Actor, recipe: Recipe, dtype: torch.dtype) -> None:
        self.actor, self.working = actor, actor.in_precision(dtype)
        self.groups = {name: env.groups[name] for name in actor.design.groups}
        self.pool = Pool(env, actor, recipe) if recipe.self_play else None
        steps, members = recipe.steps, env.groups[actor.design.groups[0]]
        team = (len(self.groups) * env.n_envs, len(members.agents))

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=DTYPE, device=env.device)

        self.obs = Series(env, steps, (*team, members.obs_dim), dtype, actor.normalizer)
        self.carried = zeros(*team, actor.memory_size)
        self.memory = Series(env, steps, self.carried.shape, dtype) if actor.memory_size else None
        self.outputs = zeros(actor.distribution.n_outputs, steps, *team)
        self.noise, self.samples = zeros(2, actor.distribution.n_slots, steps, *team)
        self.rewards = zeros(steps, *team)
        self.alive_before, self.alive_after = zeros(2, steps, *team) == 0

    def _batch(self, parts: list[Tensor]) -> Tensor:
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def observation(self, obs: Tensor) -> Tensor:
        """Its part of a step's observations."""
        return self._batch([members.observation(obs) for members in self.groups.values()])

    def rows(self, by_agent: Tensor) -> Tensor:
        """Its part of a step's `[n_envs, n_agents]` tensor."""
        return self._batch([by_agent[:, members.rows] for members in self.groups.values()])

    def by_env(self, flags: Tensor) -> Tensor:
        """`[..., n_envs]` flags as `[..., batch, 1]`."""
        return flags.tile(len(self.groups))[..., None]

    def record(self, t: int, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Store the network's inputs before step `t`, and return them."""
        memory = self.memory.record(t, self.carried) if self.memory else None
        return self.obs.record(t, self.observation(obs)), memory

    def act(self, t: int, obs: Tensor) -> dict[str, Tensor]:
        """Each of its groups' actions at step `t`."""
        distribution, noise = self.actor.distribution, self.noise[:, t]
        outputs, memory = self.working(*self.record(t, obs))
        by_slot = self.outputs[:, t].copy_(outputs.permute(2, 0, 1))
        actions = distribution.action(self.samples[:, t].copy_(distribution.sample(by_slot, noise)))
        if self.memory:
            self.memory.final[t] = memory
        if self.pool:
            rows = self.pool.rows
            inputs = self.observation(obs)[rows], self.carried[rows], noise[:, rows]
            actions[rows], memory = self.pool.opponent.act(*inputs)
            if self.memory and memory is not None:
                self.memory.final[t][rows] = memory
        return dict(zip(self.groups, actions.chunk(len(self.groups)), strict=True))


class Rollout:
    """`[steps, n_envs, ...]` tensors of an env whose episodes follow one another.

    Attributes:
        parts: each actor's tensors, under the name of its first group.
        state: the true state, if the critic takes it. The env must then not reset itself.
        info: the mean over the steps of each of the scenario's metrics.
    """

    def __init__(
        self, env: Environment, actors: Sequence[Actor], recipe: Recipe, dtype: torch.dtype
    ) -> None:
        self.env, steps = env, recipe.steps
        self.parts = {actor.design.groups[0]: Part(env, actor, recipe, dtype) for actor in actors}
        self.state: Series | None = None
        if recipe.critic == "state":
            shape = env.global_state().shape
            self.state = Series(env, steps, shape, dtype, Normalizer(shape[1]).to(env.device))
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
            part.actor.distribution.draw(part.noise, generator)
        self._first_obs.copy_(self.env.observe())  # this also raises any fault of the last replay
        self._play()

    @torch.no_grad()
    def _steps(self) -> None:
        env, steps, obs = self.env, len(self.success), self._first_obs
        for total in self.info.values():
            total.zero_()
        for t in range(steps):
            obs = self._step(t, obs)
        for part in self.parts.values():
            part.record(steps, obs)
        if self.state:
            self.state.record(steps, env.global_state())
        when = self.truncated * torch.arange(steps, device=env.device)[:, None]
        times = torch.stack([span.amax(0) for span in when.split(episode_steps(env))])
        for series in filter(None, (self.state, *self._actors_series())):
            series.record_timeouts(times)

    def _actors_series(self) -> list[Series | None]:
        return [series for part in self.parts.values() for series in (part.obs, part.memory)]

    def _step(self, t: int, obs: Tensor) -> Tensor:
        env, parts = self.env, self.parts.values()
        actions: dict[str, Tensor] = {}
        if self.state:
            self.state.record(t, env.global_state())
        for part in parts:
            actions |= part.act(t, obs)
            if env.world.alive_mask:
                part.alive_before[t] = part.rows(env.state.alive)
        obs, rewards, terminated, truncated, info = env.step(env.groups.join(actions))
        self.terminated[t], self.truncated[t], ended = terminated, truncated, terminated | truncated
        for part in parts:
            part.rewards[t] = part.rows(rewards)
            part.obs.final[t] = part.observation(info.get("final_obs", obs))
            if part.memory:
                torch.mul(part.memory.final[t], ~part.by_env(ended)[..., None], out=part.carried)
            if env.world.alive_mask:
                part.alive_after[t] = part.rows(info["alive"])
        for name, total in self.info.items():
            total.add_(info[name], alpha=1 / len(self.success))
        # As in an evaluation, an episode that goes on after a success has still succeeded.
        success = torch.logical_or(info["success"], self.solved, out=self.success[t])
        torch.gt(success, ended, out=self.solved)
        if self.state:
            self.state.final[t] = env.global_state()
            return env.reset_at(ended)
        return obs

    def moments(self) -> list[tuple[Normalizer, Tensor]]:
        """Each normaliser, with the moments of what it was given in this rollout."""
        found = []
        for part in self.parts.values():
            alive = part.alive_before[::STRIDE] if self.env.world.alive_mask else None
            normalizer = part.actor.normalizer
            found.append((normalizer, normalizer.moments(part.obs.sample, alive)))
        if self.state and self.state.normalizer:
            found.append((self.state.normalizer, self.state.normalizer.moments(self.state.sample)))
        return found

    def summary(self) -> dict[str, Tensor]:
        """Means over the steps, which can be averaged over ranks."""
        ended = self.terminated | self.truncated
        rewards = {
            name: {"reward": own.mean()}
            for part in self.parts.values()
            for name, own in zip(part.groups, part.rewards.chunk(len(part.groups), 1), strict=True)
        }
        return {
            "ended": ended.float().mean(),
            "solved": (ended & self.success).float().mean(),
            **labelled(rewards),
            **{f"info/{name}": total.mean() for name, total in self.info.items()},
        }


def labelled(metrics: dict[str, dict[str, Tensor]]) -> dict[str, Tensor]:
    """Each group's metrics, with its name in front if there are several."""
    return {
        f"{name}/{key}" if len(metrics) > 1 else key: value
        for name, own in metrics.items()
        for key, value in own.items()
    }
