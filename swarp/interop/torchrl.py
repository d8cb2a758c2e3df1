"""An `Environment` as a batched TorchRL env, in TorchRL's multi-agent layout."""

from __future__ import annotations

from typing import Any, Self

import torch
from torch import Tensor

from swarp._core.extras import needs
from swarp._core.torch_internals import entries_of, set_unchecked, unchecked_tensordict
from swarp._runtime import seeds
from swarp.environment import Seed, StepResult
from swarp.interop import common
from swarp.interop.limits import DeclaredLimits
from swarp.interop.observations import named_parts, split
from swarp.roster import Members

with needs("torchrl"):
    from tensordict import TensorDict, TensorDictBase
    from torchrl.data import Bounded, Categorical, Composite, MultiCategorical, Unbounded
    from torchrl.envs import EnvBase, Transform

_FLAGS = ("done", "terminated", "truncated")
_CONTROL_KEYS = frozenset({"next", "_step", "_reset"})
_NO_AUTO_RESET = (
    "SwarpEnv needs auto_reset=False: TorchRL resets the envs that end, so each would be reset "
    "twice, and the next episode's first observation would be stored as the last of the old one"
)


class _NoAutoReset(type(EnvBase)):  # type: ignore[misc]
    """TorchRL's metaclass takes the keyword `auto_reset` before `__init__` can refuse it."""

    def __call__(cls, *args: Any, **options: Any) -> Any:
        if options.get("auto_reset"):
            raise ValueError(_NO_AUTO_RESET)
        return super().__call__(*args, **options)


class SwarpEnv(EnvBase, metaclass=_NoAutoReset):  # type: ignore[misc]
    """A TorchRL env of batch size `[n_envs]`, with a key for each of `env.groups` that acts.

    A group holds "observation", "action", "reward", each agent's "info" and, with an alive mask,
    "alive". The root holds "done", "terminated", "truncated" and each env's "info". Info is zero
    after a reset. Scripted agents are left out.

    Args:
        source: an `Environment`, or the scenario to make one of with `options`.
        global_state: also give `Environment.global_state` as "state", for a central critic.
        named_observations: split "observation" by the names in the dict that `observe` returns.
        positions: also give each group's true "position" and "velocity" in the world's frame.

    Attributes:
        env: the `Environment`.
        n_agents: how many agents take actions.
    """

    def __init__(
        self,
        source: common.Source,
        /,
        *,
        global_state: bool = False,
        named_observations: bool = False,
        positions: bool = False,
        **options: Any,
    ) -> None:
        env = common.environment(source, options)
        if env.auto_reset:
            raise ValueError(_NO_AUTO_RESET)
        if not env.settings.copy:
            raise ValueError("SwarpEnv needs copy=True: TorchRL keeps the tensors of every step")
        super().__init__(device=env.device, batch_size=[env.n_envs])
        self.env, self._global_state = env, global_state
        self.group_map = common.group_map(env)
        self.n_agents = sum(map(len, self.group_map.values()))
        if taken := self.group_map.keys() & {*_FLAGS, "info", "state", "next", "collector"}:
            raise ValueError(f"TorchRL uses the key {min(taken)!r}: give that group another name")
        self._root = torch.Size([env.n_envs])
        self._groups = {
            name: (members, torch.Size([env.n_envs, len(members.agents)]))
            for name, members in env.groups.acting.items()
        }
        self._masked = env.world.alive_mask
        self._agent_info = common.agent_info(env)
        self._parts = named_parts(env) if named_observations else {}
        self._shown = {"position": "pos", "velocity": "vel"} if positions else {}
        if self._masked:
            self._shown["alive"] = "alive"
        self._limits = DeclaredLimits(env)
        self._resets = common.Resets(env)
        self._make_specs()

    def _make_specs(self) -> None:
        env, root = self.env, self._root

        def composite(shape: torch.Size, **specs: Any) -> Composite:
            return Composite(specs, shape=shape, device=env.device)

        def leaf(shape: tuple[int, ...], dtype: torch.dtype) -> Any:
            if dtype is torch.bool:
                return Categorical(2, shape, env.device, dtype)
            return Unbounded(shape, env.device, dtype)

        def infos(shape: torch.Size, of_agents: bool) -> dict[str, Composite]:
            leaves = {
                name: leaf((*shape, *(spec.shape[len(shape) :] or [1])), spec.dtype)
                for name, spec in env.schema.info.items()
                if (name in self._agent_info) == of_agents
                and not (self._masked and name == "alive")
            }
            return {"info": composite(shape, **leaves)} if leaves else {}

        observations, actions, rewards = (
            composite(root, **infos(root, False)),
            composite(root),
            composite(root),
        )
        blank = torch.zeros(env.schema.obs.shape, dtype=env.dtype, device=env.device)
        for name, (members, shape) in self._groups.items():
            observations[name] = composite(shape, **infos(shape, True))
            for key, value in TensorDict(self._seen(name, blank), shape).items(True, True):
                observations[name][key] = leaf(value.shape, value.dtype)
            actions[name] = composite(shape, action=self._actions(members))
            rewards[name] = composite(shape, reward=leaf((*shape, 1), env.dtype))
        if self._global_state:
            observations["state"] = leaf(env.global_state().shape, env.dtype)
        self.full_observation_spec = observations
        self.full_action_spec, self.full_reward_spec = actions, rewards
        self.full_done_spec = composite(
            root, **{name: leaf((*root, 1), torch.bool) for name in _FLAGS}
        )

    def _actions(self, members: Members) -> Any:
        env, counts = self.env, self.env.action_counts
        part = env.action_space.index(members.rows, members.act_dim)
        if counts is None:
            low, high = (bound[part].repeat(env.n_envs, 1, 1) for bound in env.action_bounds)
            return Bounded(low, high, low.shape, env.device, env.dtype)
        counts = counts[part]
        shape = (env.n_envs, *counts.shape)
        if env.action_space.flattened and counts.min() == counts.max():
            return Categorical(int(counts.max()), shape, env.device)
        return MultiCategorical(counts.expand(shape), shape, env.device, remove_singleton=False)

    def _rows(self, tensors: dict[str, Tensor], members: Members) -> dict[str, Tensor]:
        if self.env.groups.whole:
            return tensors
        return {name: tensor[:, members.rows] for name, tensor in tensors.items()}

    def _seen(self, group: str, obs: Tensor) -> dict[str, Any]:
        """A group's entries that describe the present state, and not the step that led to it."""
        env, (members, shape) = self.env, self._groups[group]
        own = members.observation(obs)
        seen: dict[str, Any] = {"observation": own}
        if parts := self._parts.get(group):
            named = split(own, parts, members.frames)
            seen["observation"] = unchecked_tensordict(TensorDict, named, shape, env.device)
        for key, field in self._shown.items():
            rows = env.runtime.store.fields()[field][:, members.rows]
            seen[key] = rows.clone().view(*shape, -1)
        return seen

    def _pack(
        self,
        obs: Tensor,
        agents: dict[str, Tensor],
        flags: tuple[Tensor, ...],
        info: dict[str, Tensor],
    ) -> TensorDict:
        root: dict[str, Any] = dict(zip(_FLAGS, flags, strict=True))
        of_agents, of_env, device = {}, {}, self.env.device
        if self._masked:
            del info["alive"]
        for name, value in info.items():
            if name in self._agent_info:
                of_agents[name] = value.unsqueeze(2) if value.ndim == 2 else value
            else:
                of_env[name] = value.unsqueeze(1) if value.ndim == 1 else value
        for name, (members, shape) in self._groups.items():
            own = self._rows(agents, members) | self._seen(name, obs)
            if of_agents:
                own["info"] = unchecked_tensordict(
                    TensorDict, self._rows(of_agents, members), shape, device
                )
            root[name] = unchecked_tensordict(TensorDict, own, shape, device)
        root["info"] = unchecked_tensordict(TensorDict, of_env, self._root, device)
        if self._global_state:
            root["state"] = self.env.global_state()
        return unchecked_tensordict(TensorDict, root, self._root, device)

    def _convert_step(self, result: StepResult) -> TensorDict:
        obs, reward, terminated, truncated, info = result
        terminated, truncated = terminated.unsqueeze(1), truncated.unsqueeze(1)
        flags = (terminated | truncated, terminated, truncated)
        return self._pack(obs, {"reward": reward.unsqueeze(2)}, flags, info)

    def _convert_reset(self, obs: Tensor) -> TensorDict:
        specs = self.env.schema.info
        info = {name: obs.new_zeros(spec.shape, dtype=spec.dtype) for name, spec in specs.items()}
        flags = tuple(obs.new_zeros(*self._root, 1, dtype=torch.bool) for _ in _FLAGS)
        return self._pack(obs, {}, flags, info)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        actions = self.env.groups.join({name: tensordict[name]["action"] for name in self._groups})
        self._limits.check()
        if tensordict.get("_step", None) is None:
            return common.translated(self._convert_step, self.env.step, actions)
        return common.translated(self._convert_step, self._step_some, tensordict, actions)

    def _step_some(self, tensordict: TensorDictBase, actions: Tensor) -> StepResult:
        """Step the envs of the mask "_step". The others keep their flags, and earn nothing."""
        mask, store = tensordict["_step"].reshape(-1), self.env.runtime.store
        before = store.frozen()

        def undo_the_rest(result: StepResult) -> StepResult:
            after = store.fields()
            store.adopt({k: v.where(common.by_env(mask, v), before[k]) for k, v in after.items()})
            _, reward, terminated, truncated, info = result
            flags = {"terminated": terminated, "truncated": truncated}
            terminated, truncated = (
                flag.where(mask, tensordict.get(name, torch.zeros_like(flag)).reshape(-1))
                for name, flag in flags.items()
            )
            info = {name: common.cleared(value, ~mask) for name, value in info.items()}
            return self.env.observe(), common.cleared(reward, ~mask), terminated, truncated, info

        return common.translated(undo_the_rest, self.env.step, common.cleared(actions, ~mask))

    def _step_proc_data(self, stepped: TensorDictBase) -> TensorDictBase:
        """`_step` gives every flag, and rewards in their final shape, so nothing is left to do."""
        return stepped

    def _reset(self, tensordict: TensorDictBase | None, seed: Seed | None = None) -> TensorDictBase:
        mask = None if tensordict is None else tensordict.get("_reset", None)
        if mask is None or mask.all():
            return common.translated(self._convert_reset, self._resets.reset, seed)
        return common.translated(self._convert_reset, self.env.reset_at, mask.reshape(-1), seed)

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """What TorchRL's own method gives, for a fraction of its work on tensordicts."""
        if tensordict.device != self.env.device or not _is_plain(tensordict):
            return super().step_and_maybe_reset(tensordict)  # type: ignore[no-any-return]
        stepped = self._step(tensordict)
        following = _merged(tensordict, stepped)
        for name in self._groups:
            del entries_of(following[name])["reward"]
        set_unchecked(tensordict, "next", stepped)
        done = stepped["done"].squeeze(1)
        count = int(done.sum())
        if count == 0:
            return tensordict, following
        if count == len(done):
            return tensordict, self.maybe_reset(following)

        def restarted(obs: Tensor) -> TensorDict:
            for name in self._groups:
                del entries_of(following[name])["observation"]
            _clear(following, done)
            for name in self._groups:
                entries_of(following[name]).update(self._seen(name, obs))
            if self._global_state:
                following["state"] = self.env.global_state()
            return following

        return tensordict, common.translated(restarted, self.env.reset_at, done)

    def _set_seed(self, seed: int | None) -> None:
        if seed is not None:
            self.env.runtime.seed(seed)

    def get_extra_state(self) -> dict[str, Tensor]:
        """What `state_dict` saves: how far each env has come in its sequence of episodes."""
        store = self.env.runtime.store
        return {name: store.current(name).clone() for name in common.STREAM_FIELDS}

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        """Let the episodes that are running end, and go on with those after the saved ones.

        A collector holds the observations of the running episodes, so they cannot be replaced.
        """
        if len(state["seed"]) != self.env.n_envs:
            self._move_on()
            return
        for name in common.STREAM_FIELDS:
            self.env.runtime.store.set(name, state[name])

    def load_state_dict(self, state_dict: Any, *args: Any, **keywords: Any) -> Any:
        """A collector saves nothing of a bare env. Its run then goes on under a fresh seed."""
        if not state_dict:
            self._move_on()
            state_dict = self.state_dict()
        return super().load_state_dict(state_dict, *args, **keywords)

    def _move_on(self) -> None:
        self.env.runtime.store.set("seed", seeds.fresh_seed())

    def render(self, mode: str = "rgb_array", env_index: int = 0) -> Any:
        """One env's picture, as a `[H, W, 3]` uint8 NumPy array."""
        common.render_mode_of(mode)
        return self.env.render(env_index=env_index)

    def to(self, device: torch.device | str | int) -> Self:
        if torch.empty(0, device=device).device != self.env.device:
            raise ValueError(f"the env runs on {self.env.device}: make it with device='{device}'")
        return self

    def close(self, *, raise_if_closed: bool = True) -> None:
        self.env.close()
        super().close(raise_if_closed=raise_if_closed)


class ResumeEpisodes(Transform):  # type: ignore[misc]
    """Puts a `SwarpEnv`'s state in that of a `TransformedEnv`, which saves only its transforms."""

    def __init__(self) -> None:
        super().__init__(in_keys=[], out_keys=[])

    def get_extra_state(self) -> Any:
        return self.parent.base_env.state_dict()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        """A checkpoint that was saved without this transform loads too."""
        self.parent.base_env.load_state_dict(state_dict.get(f"{prefix}_extra_state", {}))


def _is_plain(node: Any) -> bool:
    """Whether a tree has only tensors and ordinary tensordicts, and no key that controls a step."""
    if type(node) is not TensorDict or not _CONTROL_KEYS.isdisjoint(entries := entries_of(node)):
        return False
    return all(isinstance(value, Tensor) or _is_plain(value) for value in entries.values())


def _merged(old: TensorDict, new: TensorDict | None) -> TensorDict:
    """A tree of new nodes, with the tensors of `new` and those of `old` that `new` lacks."""
    olds, news = entries_of(old), {} if new is None else entries_of(new)
    entries = {**olds, **news}
    for key, value in entries.items():
        if type(value) is TensorDict:
            entries[key] = _merged(olds.get(key, value), news.get(key))
    return unchecked_tensordict(TensorDict, entries, old.batch_size, old.device)


def _clear(node: TensorDict, mask: Tensor) -> None:
    """Replace each tensor of a tree by one that is zero in the envs of `mask`."""
    entries = entries_of(node)
    for key, value in entries.items():
        if isinstance(value, Tensor):
            entries[key] = common.cleared(value, mask)
        else:
            _clear(value, mask)
