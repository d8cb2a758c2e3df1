"""An `Environment` as a Stable-Baselines3 `VecEnv`, in which a group's agents share one policy."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from swarp._core.extras import needs
from swarp.environment import Environment, StepResult
from swarp.evaluation import Policy
from swarp.interop import common
from swarp.interop.limits import DeclaredLimits
from swarp.interop.side import Side
from swarp.settings import check_seed

with needs("sb3"):
    from stable_baselines3.common.vec_env import VecEnv

    from swarp.interop import spaces

Array = np.ndarray[Any, Any]
Step = tuple[Array, Array, Array, list[dict[str, Any]]]


class SwarpVecEnv(VecEnv):
    """Each agent of a group is a sub-env: agent `i` of env `e` is number `e * n_agents + i`.

    An env's agents all end together. One that has left observes zeros and earns nothing until then.
    A sub-env's `info` is filled on the last step of an episode.

    Args:
        source: an `Environment` with `auto_reset`, or the scenario to make one of with `options`.
        group: the group that is trained; by default the first that takes actions.
        others: a policy that plays the other groups; by default the scenario's expert.

    Attributes:
        env: the `Environment`.
        n_agents: how many sub-envs each of its envs has.
    """

    def __init__(
        self,
        source: common.Source,
        /,
        *,
        group: str | None = None,
        others: Policy | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.render_mode = common.render_mode_of(render_mode)
        defaults = {} if isinstance(source, Environment) else {"auto_reset": True}
        self.env = env = common.environment(source, defaults | options)
        if not (env.auto_reset and env.settings.copy):
            raise ValueError(
                "SwarpVecEnv needs auto_reset=True and copy=True: Stable-Baselines3 resets no env "
                "that ends, and keeps each step's arrays"
            )
        self._side, self._limits = Side(env, group, others), DeclaredLimits(env)
        members = self._side.members
        self.n_agents = len(members.agents)
        self._agent_info = common.agent_info(env)
        self._seed: int | None = None
        self._resets = common.Resets(env)
        super().__init__(
            env.n_envs * self.n_agents,
            spaces.unbounded(env, members.obs_dim),
            spaces.shared_action_space(env, members.agents),
        )
        self.metadata: dict[str, Any] = self.metadata | {"render_fps": env.runtime.steps_per_second}

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Give the next `reset` a seed, which is the whole batch's."""
        self._seed = None if seed is None else check_seed(seed)
        return [self._seed] * self.num_envs

    def reset(self) -> Array:
        seed, self._seed = self._seed, None
        return common.translated(self._observations, self._resets.reset, seed)

    def _observations(self, obs: Tensor) -> Array:
        return self._side.members.observation(obs).flatten(0, 1).numpy(force=True)

    def step_async(self, actions: Array) -> None:
        shape = self.num_envs, *(self.action_space.shape or ())
        if np.shape(actions) != shape:
            raise ValueError(f"actions must have the shape {shape}, got {np.shape(actions)}")
        self._actions = np.array(actions).reshape(self._side.shape)

    def step_wait(self) -> Step:
        self._limits.check()
        actions = self._side.actions(self._actions)
        return common.translated(self._convert_step, self.env.step, actions)

    def _convert_step(self, result: StepResult) -> Step:
        obs, reward, terminated, truncated, info = result
        done = (terminated | truncated).numpy(force=True)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        dones = done.repeat(self.n_agents)
        if done.any():
            ended = torch.as_tensor(done.nonzero()[0], device=self.env.device)
            columns = self._last_infos(info, truncated & ~terminated, ended)
            for k, *values in zip(dones.nonzero()[0], *columns.values(), strict=True):
                infos[k] = dict(zip(columns, values, strict=True))
        rewards = reward[:, self._side.members.rows].flatten().numpy(force=True)
        return self._observations(obs), rewards, dones, infos

    def _last_infos(
        self, info: dict[str, Tensor], timed_out: Tensor, ended: Tensor
    ) -> dict[str, Array]:
        """Each key of `info`, with a row for each agent of the envs that `ended`."""
        columns = {"terminal_observation": self._observations(info.pop("final_obs")[ended])}
        info |= {"TimeLimit.truncated": timed_out, "is_success": info["success"]}
        for name, value in info.items():
            if name in self._agent_info:
                rows = value[ended, self._side.members.rows].flatten(0, 1)
            else:
                rows = value[ended].repeat_interleave(self.n_agents, 0)
            columns[name] = rows.numpy(force=True)
        return columns

    def get_images(self) -> list[Array]:
        """A `[H, W, 3]` uint8 picture of each env, which its agents share."""
        return [self.env.render(env_index=e) for e in range(self.env.n_envs)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """An attribute of this object or else of the `Environment`, once for each index."""
        value = getattr(self if attr_name in vars(self) else self.env, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set an attribute of the `Environment`, such as `max_steps`, for the whole batch."""
        self._require_everyone(indices)
        if not hasattr(self.env, attr_name):
            raise AttributeError(f"the env has no {attr_name!r}: `configure` sets its options")
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **keywords: Any
    ) -> list[Any]:
        """Call a method of the `Environment`, such as `configure`, once for the whole batch."""
        self._require_everyone(indices)
        return [getattr(self.env, method_name)(*args, **keywords)] * self.num_envs

    def _require_everyone(self, indices: Any) -> None:
        if indices is not None:
            raise ValueError("the sub-envs are one batch: leave out `indices`, or use `env.state`")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.env.close()
