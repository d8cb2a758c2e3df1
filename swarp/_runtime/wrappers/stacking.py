"""Frame stacking of observations, and of chosen info keys."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from swarp._engine.backend import Backend, Tensors
from swarp._runtime.wrappers.base import Transaction, Wrapper, where


class FrameStack(Wrapper):
    """Stacks the last `depth` values, oldest first. An episode's first value fills the stack.

    Observations are joined along their last axis, and info gets a new last axis. Their histories
    are state, so snapshots and gradients include them.
    """

    def __init__(self, inner: Backend, depth: int, info: Mapping[str, Tensor]) -> None:
        super().__init__(inner)
        self.depth, self.keys = depth, tuple(info)
        self.obs_dims = tuple(depth * width for width in inner.obs_dims)
        n_envs, dtype, device = self.batch.n_envs, self.batch.dtype, self.batch.device
        with torch.inference_mode(False):
            shape = (n_envs, self.layout.world.n_agents, self.obs_dim)
            self.buffers["obs_history"] = torch.zeros(shape, dtype=dtype, device=device)
            self.buffers["has_history"] = torch.zeros(n_envs, dtype=torch.bool, device=device)
            for name, sample in info.items():
                self.buffers[f"{name}_history"] = sample.new_zeros(*sample.shape, depth)

    @property
    def obs_slices(self) -> tuple[Mapping[str, slice], ...]:  # type: ignore[override]
        """Counted from the end, so that they find the newest frame, in a stack or by itself."""
        frame = self.inner.obs_dim
        return tuple(
            {
                name: slice(part.start - frame, part.stop - frame or None)
                for name, part in each.items()
            }
            for each in self.inner.obs_slices
        )

    def _begin(self, transaction: Transaction, mask: Tensor, obs: Tensor, stack: Tensor) -> Tensor:
        """Store and return `stack`, with every frame set to `obs` in the envs of `mask`."""
        frames = stack.unflatten(-1, (self.depth, -1))
        stacked = where(mask, obs[:, :, None], frames).flatten(2)
        transaction.set("obs_history", stacked)
        return stacked

    def step(self, transaction: Transaction, actions: Tensor) -> Tensors:
        outputs, state = transaction.call("step", actions), transaction.state
        restarted = outputs["ended"] | outputs["timed_out"]
        last = outputs.get("final_obs", outputs["obs"])
        stacked = torch.cat([state["obs_history"][..., self.inner.obs_dim :], last], -1)
        for name in self.keys:
            newest = outputs[name][..., None]
            shifted = torch.cat([state[f"{name}_history"][..., 1:], newest], -1)
            outputs[name] = where(~state["has_history"], newest, shifted)
            transaction.set(f"{name}_history", outputs[name])
        if "final_obs" not in outputs:
            transaction.set("has_history", torch.ones_like(restarted))
            transaction.set("obs_history", stacked)
            return outputs | {"obs": stacked}
        transaction.set("has_history", ~restarted)
        obs = self._begin(transaction, restarted, outputs["obs"], stacked)
        return outputs | {"final_obs": stacked, "obs": obs}

    def reset(self, transaction: Transaction, mask: Tensor) -> Tensors:
        obs, state = transaction.call("reset", mask)["obs"], transaction.state
        transaction.set("has_history", state["has_history"] & ~mask)
        present = torch.cat([state["obs_history"][..., : -self.inner.obs_dim], obs], -1)
        return {"obs": self._begin(transaction, mask, obs, present)}
