"""An `Environment` as a Gymnasium env or vector env. Importing this registers `swarp/NAME-v0`."""

from __future__ import annotations

import re
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from swarp._core.extras import needs
from swarp._core.options import coerce
from swarp.environment import Environment, Seed, StepResult
from swarp.evaluation import Policy
from swarp.interop import common
from swarp.interop.limits import DeclaredLimits
from swarp.interop.side import Side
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

    Groups may be rivals, whose rewards must not be pooled. So if several take actions, the team is
    the first of them, unless `group` or `reward` says otherwise.

    Args:
        source: an `Environment`, or the scenario to make one of with `num_envs` and `options`.
        autoreset_mode: by default next-step, or same-step for an env made with `auto_reset`.
        transport: whether results are NumPy arrays, or tensors on the env's device.
        reward: the "mean", by default, or the "sum" over the team's agents that take actions, or
            an axis of "agents". Given without `group`, it makes all groups one team.
        group: the one group that is observed, controlled and paid.
        others: a policy that plays the other groups; by default the scenario's expert.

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
        reward: Reward | None = None,
        group: str | None = None,
        others: Policy | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._export = _EXPORTS[coerce("transport", transport, Transport)]
        self._copy = np.ndarray.copy if transport == "numpy" else torch.clone
        self._reward = coerce("reward", "mean" if reward is None else reward, Reward)
        self.render_mode = common.render_mode_of(render_mode)
        for ours, theirs in {"n_envs": "num_envs", "auto_reset": "autoreset_mode"}.items():
            if ours in options:
                raise TypeError(f"Gymnasium's name for {ours} is {theirs}")
        mode = None if autoreset_mode is None else AutoresetMode(autoreset_mode)
        if not isinstance(source, Environment):
            options["auto_reset"] = mode is AutoresetMode.SAME_STEP
        if num_envs is not None:
            options["n_envs"] = num_envs
        self.env = env = common.environment(source, options)
        mode = mode or (AutoresetMode.SAME_STEP if env.auto_reset else AutoresetMode.NEXT_STEP)
        if env.auto_reset != (mode is AutoresetMode.SAME_STEP):
            raise ValueError(f"{mode} needs an env made with auto_reset={not env.auto_reset}")

        self.num_envs = env.n_envs
        self.metadata = {
            "autoreset_mode": mode,
            "render_modes": ["rgb_array"],
            "render_fps": env.runtime.steps_per_second,
        }
        rivals = reward is None and len(env.groups.acting) > 1
        one_group = rivals or group is not None or others is not None
        self._side = side = Side(env, group, others) if one_group else None
        self._limits = DeclaredLimits(env)
        self._resets = common.Resets(env)
        self._rows = side.members.rows if side else slice(None)
        shape = (side.shape[1], side.members.obs_dim) if side else (env.n_agents, env.obs_dim)
        self.single_observation_space = spaces.unbounded(env, *shape)
        self.single_action_space = spaces.action_space(env, side.index if side else ())
        self.observation_space = batch_space(self.single_observation_space, env.n_envs)
        self.action_space = batch_space(self.single_action_space, env.n_envs)
        self._next_step = mode is AutoresetMode.NEXT_STEP
        self._ended = torch.zeros(env.n_envs, dtype=torch.bool, device=env.device)
        team = [side.members] if side else env.groups.acting.values()
        paid = [agent for members in team for agent in members.agents]
        self._weights = torch.zeros(env.n_agents, dtype=env.dtype, device=env.device)
        self._weights[paid] = 1.0
        self._divisor = len(paid) if self._reward == "mean" else 1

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
            result = common.translated(self._convert_reset, self._resets.reset, seed)
        super().reset(seed=int(seed) if isinstance(seed, int | np.integer) else None)
        return result

    def _convert_reset(self, obs: Tensor) -> tuple[Any, dict[str, Any]]:
        return self._observation(obs), {}

    def _observation(self, obs: Tensor) -> Any:
        return self._export(self._side.members.observation(obs) if self._side else obs)

    def step(self, actions: Any) -> Step:
        if type(actions) is np.ndarray and actions.flags.carray:
            actions = torch.from_numpy(actions).to(self.env.device)
        self._limits.check()
        if self._side:
            actions = self._side.actions(actions)
        return common.translated(self._convert_step, self.env.step, actions)

    def _restart_ended(self, result: StepResult) -> StepResult:
        """Next-step autoreset: for each env that had ended, replace the step by a reset."""
        obs, reward, terminated, truncated, info = result
        ended = self._ended
        if ended.is_cuda or ended.any():  # asking a GPU would wait for it
            reward, terminated, truncated = (common.cleared(each, ended) for each in result[1:4])
            info = {name: common.cleared(value, ended) for name, value in info.items()}
            obs = self.env.reset_at(ended)
        self._ended = terminated | truncated
        return obs, reward, terminated, truncated, info

    def _convert_step(self, result: StepResult) -> Step:
        stepped = ~self._export(self._ended)
        if self._next_step:
            result = self._restart_ended(result)
        obs, rewards, terminated, truncated, info = result
        if self._reward == "agents":
            reward = self._export(rewards[:, self._rows].clone())
        else:  # a sum over a short last axis is several times slower than this product
            reward = self._export(rewards.mv(self._weights)) / self._divisor
        terminated, truncated = self._export(terminated), self._export(truncated)
        final_obs = info.pop("final_obs", None)
        values = {name: self._export(value) for name, value in info.items()}
        values["agent_rewards"] = self._export(rewards)
        infos = self._with_masks(values, stepped)
        if final_obs is not None:
            final = {"final_obs": self._observation(final_obs), "final_info": infos.copy()}
            infos |= self._with_masks(final, terminated | truncated)
        return self._observation(obs), reward, terminated, truncated, infos

    def _with_masks(self, values: dict[str, Any], mask: Any) -> dict[str, Any]:
        """Gymnasium pairs each key of info with its own mask of the envs that have it."""
        return values | {f"_{name}": self._copy(mask) for name in values}

    def render(self) -> tuple[Any, ...] | None:
        """A `[H, W, 3]` uint8 picture of each env, if `render_mode` is "rgb_array"."""
        if self.render_mode is None:
            return None
        return tuple(self.env.render(env_index=e) for e in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self.env.close()


class SwarpGymEnv(gymnasium.Env[Any, Any]):
    """One env of a `SwarpVectorEnv`, whose keywords it takes. `gymnasium.make` gives this.

    Attributes:
        env: the `Environment`.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium reads it from the class)

    def __init__(self, source: common.Source, **options: Any) -> None:
        if options.get("reward") == "agents":
            raise ValueError("a single env's reward is one number: read info['agent_rewards']")
        self._batch = batch = SwarpVectorEnv(
            source, autoreset_mode=AutoresetMode.DISABLED, transport="numpy", **options
        )
        if batch.num_envs != 1:
            raise ValueError(f"this is one env, got {batch.num_envs}: use gymnasium.make_vec")
        self.env, self.render_mode = batch.env, batch.render_mode
        self.metadata = self.metadata | {"render_fps": batch.metadata["render_fps"]}
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return common.translated(self._convert_reset, lambda: self._batch.reset(seed=seed))

    def _convert_reset(self, result: tuple[Any, dict[str, Any]]) -> tuple[Any, dict[str, Any]]:
        return result[0][0], {}

    def step(self, action: Any) -> Step:
        return common.translated(self._convert_step, self._batch.step, np.asarray(action)[None])

    def _convert_step(self, result: Step) -> Step:
        obs, reward, terminated, truncated, infos = result
        info = {name: value[0] for name, value in infos.items() if not name.startswith("_")}
        info["success"] = bool(info["success"])
        return obs[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        """A `[H, W, 3]` uint8 picture, if `render_mode` is "rgb_array"."""
        return None if self.render_mode is None else self.env.render()

    def close(self) -> None:
        self.env.close()


def register_envs() -> None:
    """Give each scenario an id. Call this again after registering a scenario of your own."""
    for name in SCENARIOS:
        env_id = f"swarp/{name}-v0"
        if re.fullmatch(r"[\w.-]+", name) and env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point=f"{__name__}:SwarpGymEnv",
                vector_entry_point=f"{__name__}:SwarpVectorEnv",
                kwargs={"source": name},
            )


register_envs()
