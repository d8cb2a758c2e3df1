"""Runs the hooks that a scenario writes in torch, between the kernels' calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from swarp._core import streams
from swarp._core.errors import Fault
from swarp._core.fields import Role
from swarp._core.options import suggest
from swarp._core.torch_internals import was_changed_in_place
from swarp._engine.backend import Backend, Tensors
from swarp._engine.layout import BOOKKEEPING, RESULTS
from swarp._engine.parameters import PLACES, outdates_inertia
from swarp._runtime.validity import Rules
from swarp._runtime.wrappers.base import InPlace, Transaction, Wrapper, joined, where
from swarp.scenario import OVERRULING, Scenario

HOOKS = ("reset", "update", "success", "terminated", "reward", "observe")
FIRST_DRAW = -(2**30)
"""Torch hooks number their random draws down from here, clear of those that kernels use."""


def overridden(scenario: Scenario) -> set[str]:
    """The hooks that a scenario writes in torch."""
    cls = type(scenario)
    return {h for h in HOOKS if getattr(cls, f"torch_{h}") is not getattr(Scenario, f"torch_{h}")}


class HookState:
    """The `s` of a torch hook: state fields as attributes, each fetched when it is first used."""

    def __init__(
        self, fetch: Callable[[str], Tensor], names: set[str], draws: int, **given: Any
    ) -> None:
        vars(self).update(given, _fetch=fetch, _names=names, _draws=draws)

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            known = [key for key in (*self._names, *vars(self)) if key[0] != "_"]
            raise AttributeError(f"a torch hook has no s.{name} here. {suggest(name, known)}")
        vars(self)[name] = self._fetch(name)
        return vars(self)[name]

    def _draw(self, distribution: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        self._draws: int = self._draws - 1
        entities = torch.arange(math.prod(shape), device=self.steps.device).view(shape)
        return distribution(self, entities, self._draws)[..., 0]

    def uniform(self, *shape: int) -> Tensor:
        """`[envs, *shape]` new numbers in [0, 1), each from its own env's stream."""
        return self._draw(streams.unit_square, shape)

    def normal(self, *shape: int) -> Tensor:
        """Like `uniform`, but standard normal."""
        return self._draw(streams.gaussians, shape)

    def heard(self) -> Tensor:
        """The messages as each agent receives them: `[envs, listener, speaker, size]`."""
        return streams.heard(self, self._world)


class TorchHooks(Wrapper):
    """Runs the torch hooks around an inner backend that neither skips frames nor auto-resets."""

    def __init__(self, inner: Backend, keys: Sequence[str] | None) -> None:
        super().__init__(inner)
        self.keys, self._rules = keys, Rules(self)
        self.hooks = overridden(self.layout.scenario)
        self.buffers = {name: each for name, each in self.buffers.items() if name not in OVERRULING}
        # The flags that a torch hook may overrule, and on which the device code's reward depends.
        deciders = {"succeeded": {"success"}, "ended": {"success", "terminated"}}
        self._paid_flags = [f for f in deciders if deciders[f] & self.hooks and inner.reads(f)]
        self._names, self._drawn = set(self.buffers), set[str]()
        if "observe" in self.hooks:  # run it once, to learn the sizes of its observations
            shape = (self.batch.n_envs, self.layout.world.n_agents, inner.obs_dim)
            places = 2.0 + torch.arange(inner.obs_dim, device=self.batch.device)
            obs = places.to(self.batch.dtype).expand(shape).clone()
            self.obs_dims = (-1,) * len(inner.obs_dims)
            seen = self._rewritten(InPlace(inner, self.buffers), obs)[0][0]
            self._kept = (seen[:, : inner.obs_dim] == places[: seen.shape[-1]]).cpu()

    @property
    def obs_slices(self) -> tuple[Mapping[str, slice], ...]:  # type: ignore[override]
        """After `torch_observe`, a name stays only if its numbers come through in their places."""
        if "observe" not in self.hooks:
            return self.inner.obs_slices
        return tuple(
            {
                name: part
                for name, part in slices.items()
                if self._kept[span[0], part].sum() == part.stop - part.start
            }
            for slices, span in zip(self.inner.obs_slices, self.layout.world.spans, strict=True)
        )

    def _hook_state(self, hook: str, fetch: Callable[[str], Tensor], **given: Any) -> HookState:
        draws = FIRST_DRAW - 2**20 * HOOKS.index(hook)
        return HookState(fetch, self._names, draws, _world=self.layout.world, **given)

    def _call(self, hook: str, transaction: Transaction, **given: Any) -> Any:
        """Call a hook for its result. It gets copies of the fields, so it cannot change them."""
        s = self._hook_state(hook, lambda name: transaction.state[name].clone(), **given)
        return getattr(self.layout.scenario, f"torch_{hook}")(s)

    def _checked(self, hook: str, value: Any, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        label = f"{type(self.layout.scenario).__name__}.torch_{hook}"
        flags = like.dtype == torch.bool
        if not isinstance(value, Tensor) or (value.dtype == torch.bool) != flags:
            kind, got = "bool" if flags else "numeric", getattr(value, "dtype", value)
            raise TypeError(f"{label} must return a {kind} tensor, got {got}")
        sizes = zip(value.shape, shape, strict=True)
        if value.ndim != len(shape) or any(wanted not in (size, -1) for size, wanted in sizes):
            raise ValueError(f"{label} must return the shape {[*shape]}, got {[*value.shape]}")
        return value.to(like.dtype).contiguous()

    def _flags(self, hook: str, transaction: Transaction, like: Tensor, **given: Any) -> Tensor:
        return self._checked(hook, self._call(hook, transaction, **given), like, like.shape)

    def _parts(self, hook: str, value: Any, like: Tensor, widths: Sequence[int]) -> list[Tensor]:
        """Check a hook's result, and return it as one tensor or, from a dict, one a group."""
        world, envs = self.layout.world, len(like)
        if not isinstance(value, Mapping):
            return [self._checked(hook, value, like, (envs, world.n_agents, *widths[:1]))]
        if value.keys() != set(world.group_names):
            raise ValueError(f"torch_{hook} must give {world.group_names}, got {tuple(value)}")
        sizes = [stop - first for first, _, stop in world.spans]
        return [
            self._checked(hook, value[name], like, (envs, sizes[g], *widths[g : g + 1]))
            for g, name in enumerate(world.group_names)
        ]

    def _rewritten(self, transaction: Transaction, obs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """What `torch_observe` gives: joined, and for each group."""
        result = self._call("observe", transaction, obs=obs)
        parts = self._parts("observe", result, obs, self.obs_dims)
        self.obs_dims = tuple(part.shape[-1] for part in parts) * (len(self.obs_dims) // len(parts))
        return joined(parts), parts

    def _report(self, transaction: Transaction, flawed: Tensor, fault: int) -> None:
        """Record a fault in each env that has a true in `flawed`, and no fault yet."""
        faults = transaction.state["fault"]
        invalid = flawed.reshape(len(faults), -1).any(1) & (faults == 0)
        transaction.set("fault", faults.masked_fill(invalid, fault))
        self.inner.alarm_if(invalid)

    def _observe(self, transaction: Transaction, obs: Tensor) -> Tensor:
        if "observe" not in self.hooks:
            return obs
        seen, parts = self._rewritten(transaction, obs)
        if (noise := self.layout.scenario.observation_noise) is not None:
            s = HookState(transaction.keep, self._names, FIRST_DRAW // 2)
            used = joined([torch.ones_like(part[:1]) for part in parts])
            seen = seen + noise * used * s.normal(*seen.shape[1:])
        if self.layout.world.alive_mask:
            seen = seen.where(transaction.keep("alive")[..., None], 0.0)
        self._report(transaction, seen.detach().flatten(1).amax(1).isnan(), Fault.OBSERVATION)
        return seen

    def _set(self, hook: str, transaction: Transaction, mask: Tensor | None, **given: Any) -> bool:
        """Run a hook that sets fields, in the envs of `mask` or all. True if it set any."""
        rows = chosen = None
        if mask is not None:
            # Finding the envs of the mask would wait for a GPU, so there the hook draws them all.
            n, device = len(mask), mask.device
            rows = mask.nonzero().flatten() if mask.is_cpu else torch.arange(n, device=device)
            if not len(rows):
                return False
            chosen = mask[rows]
        fetched: Tensors = {}

        def fetch(name: str) -> Tensor:
            whole = transaction.state[name]
            fetched[name] = whole.clone() if rows is None else whole.detach()[rows]
            return fetched[name]

        s = self._hook_state(hook, fetch, **given)
        getattr(self.layout.scenario, f"torch_{hook}")(s)
        changed = set[str]()
        for name, value in vars(s).items():
            if name[0] == "_" or name in given:
                continue
            as_fetched = name in fetched and value is fetched[name]
            if as_fetched and (name in BOOKKEEPING or not was_changed_in_place(value)):
                continue
            if name not in self._names or name in BOOKKEEPING:
                valid = self._names - set(BOOKKEEPING)
                raise AttributeError(f"torch_{hook} cannot set s.{name}. {suggest(name, valid)}")
            whole = transaction.state[name]
            old = whole if rows is None else whole[rows]
            new = torch.as_tensor(value, dtype=old.dtype, device=old.device).expand_as(old)
            new = new.contiguous() if chosen is None else where(chosen, new, old)
            transaction.set(name, new if rows is None else whole.index_copy(0, rows, new))
            changed.add(name)
        if outdates_inertia(changed):
            old, new = transaction.state["body_gyration"], self._rules.gyration(transaction.state)
            transaction.set("body_gyration", new if mask is None else where(mask, new, old))
            changed.add("body_gyration")
        self._validate(transaction, changed, mask)
        if hook == "reset":
            self._drawn |= changed
        return bool(changed)

    def _validate(self, transaction: Transaction, changed: set[str], mask: Tensor | None) -> None:
        """Report the envs of `mask`, or of all, in which a hook has broken a rule of the state."""
        fields = {name: transaction.state[name] for name in changed & self._rules.fields}
        flaws = [
            (outside, each.fault) for each, outside in self._rules.outside(fields) if each.bounded
        ]
        if fields.keys() & PLACES:
            flaws.append((self._rules.in_wall(transaction.state), Fault.IN_WALL))
        for name in changed:
            if (field := transaction.state[name]).is_floating_point() and field.numel():
                flaws.append((field.isnan(), Fault.STATE))
        for flawed, fault in flaws:
            envs = flawed.reshape(len(flawed), -1).any(1)
            self._report(transaction, envs if mask is None else envs & mask, fault)

    def _paid_again(
        self, start: Tensors, actions: Tensor, first: Tensors, final: Tensors
    ) -> Tensors:
        """The step's outputs had the device code known the `final` flags, or none if it did.

        Its reward may use them in any way, so the step is taken again from its `start`.
        """
        if all(final[f].is_cpu and torch.equal(final[f], first[f]) for f in self._paid_flags):
            return {}  # on a GPU, finding that out would wait for the device
        flags = torch.ones_like(final["ended"]), final["succeeded"], final["ended"]
        state = start | dict(zip(OVERRULING, flags, strict=True))
        return self.inner.pure("step", state, actions)[1]

    def step(self, transaction: Transaction, actions: Tensor) -> Tensors:
        kept: Tensors = {}
        if self._paid_flags:
            kept = {name: transaction.keep(name) for name in self.buffers}
        elif self.hooks - {"reset", "observe"}:  # the other hooks may read `s.before`
            kept = {f.name: transaction.keep(f.name) for f in self.layout.with_role(Role.STATE)}
        before = HookState(transaction.keep, self._names, 0, **kept)
        out = transaction.call("step", actions)
        first = out | {flag: out[flag].clone() for flag in self._paid_flags}
        info = {name: out.pop(name) for name in out.keys() - RESULTS}
        given: dict[str, Any] = {"before": before, "action": actions, "info": info}
        if "update" in self.hooks and self._set("update", transaction, None, **given):
            out["obs"] = transaction.call("reset", torch.zeros_like(out["ended"]))["obs"]
            if self.layout.world.alive_mask:
                out["alive_after"] = transaction.keep("alive").clone()
        success, ended = out["succeeded"], out["ended"]
        if "success" in self.hooks:
            ours = self._flags("success", transaction, success, success=success, **given)
            if self.layout.kernel_settings.ends_on_success:
                ended = ours | (ended & ~success)
            success = ours
        given |= {"success": success}
        if "terminated" in self.hooks:
            ended = self._flags("terminated", transaction, ended, terminated=ended, **given).clone()
        final = {"succeeded": success, "ended": ended}
        if again := self._paid_again(kept, actions, first, final):
            out["rewards"] = again["rewards"]
            info |= {name: again[name] for name in info if info[name] is first.get(name)}
            self._report(transaction, ~out["rewards"].isfinite(), Fault.STATE)
        if "reward" in self.hooks:
            given |= {"reward": out["rewards"], "terminated": ended}
            result = self._call("reward", transaction, **given)
            reward = joined(self._parts("reward", result, out["rewards"], ()))
            if self.layout.world.alive_mask:
                reward = reward.where(kept["alive"], 0.0)
            out["rewards"] = reward
            self._report(transaction, ~reward.isfinite(), Fault.STATE)
        info = {name: info[name] for name in info if self.keys is None or name in self.keys}
        obs = self._observe(transaction, out["obs"])
        return out | info | final | {"obs": obs}

    def reset(self, transaction: Transaction, mask: Tensor) -> Tensors:
        obs = transaction.call("reset", mask)["obs"]
        if "reset" in self.hooks and self._set("reset", transaction, mask):
            obs = transaction.call("reset", torch.zeros_like(mask))["obs"]
        return {"obs": self._observe(transaction, obs)}

    def drawn(self) -> set[str]:
        return super().drawn() | self._drawn
