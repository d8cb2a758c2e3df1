"""An `Environment` as a Gymnasium vector env. Importing this registers `swarp/NAME-v0`."""

from __future__ import annotations

import re
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from swarp._core.extras import needs
from swarp._core.options import coerce
from swarp.environment import Environment, Seed, StepResult
from swarp.interop import common
from swarp.registry import SCENARIOS

with needs("gymnasium"):
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space

    from swarp.interop import spaces

Transport = Literal["numpy", "torch"]
Reward = Literal["mean", "sum", "agents"]
Step = tuple[Any, Any, Any, Any, dict[str, Any]]


def _array(tensor: Tensor) -> Any:
    return tensor.numpy(force=True)


def _tensor(tensor: Tensor) -> Any:
    return tensor


_EXPORTS = {"numpy": _array, "torch": _tensor}


class SwarpVectorEnv(VectorEnv[Any, Any, Any]):
    """Each sub-env is a whole team: observations and actions have an axis for the agent.

    Args:
        source: an `Environment`, or the scenario to make one of with `num_envs` and `options`.
        autoreset_mode: by default same-step, or disabled for an env made without `auto_reset`.
        transport: whether results are NumPy arrays, or tensors on the env's device.
        reward: the "mean" or "sum" over the team, or an axis of "agents", which Gymnasium's
            wrappers do not expect. `info["agent_rewards"]` always has each agent's.

    Attributes:
        env: the `Environment`.
    """

    def __init__(
        self,
        source: common.Source,
        num_envs: int | None = None,
        *,
        autoreset_mode: AutoresetMode | str | None = None,
        transport: Transport = "numpy",
        reward: Reward = "mean",
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._export = _EXPORTS[coerce("transport", transport, Transport)]
        self._reward = coerce("reward", reward, Reward)
        self.render_mode = common.render_mode_of(render_mode)
        for ours, theirs in {"n_envs": "num_envs", "auto_reset": "autoreset_mode"}.items():
            if ours in options:
                raise TypeError(f"Gymnasium's name for {ours} is {theirs}")
        mode = None if autoreset_mode is None else AutoresetMode(autoreset_mode)
        if not isinstance(source, Environment):
            options["auto_reset"] = mode in (None, AutoresetMode.SAME_STEP)
        if num_envs is not None:
            options["n_envs"] = num_envs
        self.env = env = common.environment(source, options)
        mode = mode or (AutoresetMode.SAME_STEP if env.auto_reset else AutoresetMode.DISABLED)
        if env.auto_reset != (mode is AutoresetMode.SAME_STEP):
            raise ValueError(f"{mode} needs an env made with auto_reset={not env.auto_reset}")

        self.num_envs = env.n_envs
        self.metadata = {
            "autoreset_mode": mode,
            "render_modes": ["rgb_array"],
            "render_fps": env.runtime.steps_per_second,
        }
        self.single_observation_space = spaces.unbounded(env, env.n_agents, env.obs_dim)
        self.single_action_space = spaces.action_space(env)
        self.observation_space = batch_space(self.single_observation_space, env.n_envs)
        self.action_space = batch_space(self.single_action_space, env.n_envs)
        self._next_step = mode is AutoresetMode.NEXT_STEP
        self._ended = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
        self._ones = torch.ones(env.n_agents, dtype=env.dtype, device=env.device)
        # Gymnasium pairs each key of info with a mask of the envs that have it.
        always = (env.schema.info.keys() | {"agent_rewards"}) - {"final_obs"}
        self._masks = {f"_{name}": self._export(~self._ended) for name in sorted(always)}

    def reset(
        self, *, seed: Seed | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Like `Environment.reset`, or like `reset_at` given `options={"reset_mask": mask}`."""
        if options and "reset_mask" in options:
            mask = torch.as_tensor(options["reset_mask"], device=self.env.device)
            result = common.translated(self._convert_reset, self.env.reset_at, mask, seed)
            self._ended = self._ended & ~mask
        else:
            self._ended = torch.zeros_like(self._ended)
            env_seed = common.seed_of(self.env, seed)
            result = common.translated(self._convert_reset, self.env.reset, env_seed)
        super().reset(seed=int(seed) if isinstance(seed, int | np.integer) else None)
        return result

    def _convert_reset(self, obs: Tensor) -> tuple[Any, dict[str, Any]]:
        return self._export(obs), {}

    def step(self, actions: Any) -> Step:
        if type(actions) is np.ndarray and actions.flags.carray:
            actions = torch.from_numpy(actions).to(self.env.device)
        return common.translated(self._convert_step, self.env.step, actions)

    def _restart_ended(self, result: StepResult) -> StepResult:
        """Next-step autoreset: for each env that had ended, replace the step by a reset."""
        obs, reward, terminated, truncated, info = result
        ended = self._ended

        def blank(value: Tensor) -> Tensor:
            return value.masked_fill(ended.view(-1, *[1] * (value.ndim - 1)), 0)

        if ended.any():
            reward, terminated, truncated = map(blank, (reward, terminated, truncated))
            info = {name: blank(value) for name, value in info.items()}
            obs = self.env.reset_at(ended)
        self._ended = terminated | truncated
        return obs, reward, terminated, truncated, info

    def _convert_step(self, result: StepResult) -> Step:
        if self._next_step:
            result = self._restart_ended(result)
        obs, reward, terminated, truncated, info = result
        info["agent_rewards"] = reward
        if self._reward != "agents":
            reward = reward.mv(self._ones)  # a sum over a short last axis is several times slower
        obs, reward, terminated, truncated = map(self._export, (obs, reward, terminated, truncated))
        if self._reward == "mean":
            reward /= self.env.n_agents
        infos = {name: self._export(value) for name, value in info.items()} | self._masks
        if "final_obs" in infos:
            final_obs, done = infos.pop("final_obs"), terminated | truncated
            infos["final_info"], infos["final_obs"] = infos.copy(), final_obs
            infos["_final_info"] = infos["_final_obs"] = done
        return obs, reward, terminated, truncated, infos

    def render(self) -> tuple[Any, ...] | None:
        """A `[H, W, 3]` uint8 picture of each env, if `render_mode` is "rgb_array"."""
        if self.render_mode is None:
            return None
        return tuple(self.env.render(env_index=e) for e in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self.env.close()


def register_envs() -> None:
    """Give each scenario an id. Call this again after registering a scenario of your own."""
    for name in SCENARIOS:
        env_id = f"swarp/{name}-v0"
        if re.fullmatch(r"[\w.-]+", name) and env_id not in gymnasium.registry:
            gymnasium.register(
                env_id, vector_entry_point=f"{__name__}:SwarpVectorEnv", kwargs={"source": name}
            )


register_envs()
