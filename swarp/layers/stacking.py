"""The last few observations, and the last few values of chosen info."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from swarp.engine.backend import Backend, Tensors
from swarp.layers.base import Layer, Session, where


class FrameStack(Layer):
    """Stacks oldest first. An episode's first value stands in for those before it.

    Observations are joined along their last axis, and info gets a new last axis. Their histories
    are state, so snapshots and gradients include them.
    """

    def __init__(self, inner: Backend, depth: int, info: Mapping[str, Tensor]) -> None:
        super().__init__(inner)
        self.depth, self.keys = depth, tuple(info)
        self.obs_dims = tuple(depth * width for width in inner.obs_dims)
        batch, n_agents = self.batch, self.layout.world.n_agents
        with torch.inference_mode(False):
            shape = (batch.n_envs, n_agents, self.obs_dim)
            self.buffers["obs_history"] = torch.zeros(shape, dtype=batch.dtype, device=batch.device)
            self.buffers["has_history"] = torch.zeros(
                batch.n_envs, dtype=torch.bool, device=batch.device
            )
            for name, sample in info.items():
                self.buffers[f"{name}_history"] = sample.new_zeros(*sample.shape, depth)

    def _begin(self, session: Session, mask: Tensor, obs: Tensor, otherwise: Tensor) -> Tensor:
        """The stack of `obs` in the envs of `mask`, and `otherwise` in the rest."""
        frames = otherwise.unflatten(-1, (self.depth, -1))
        stacked = where(mask, obs[:, :, None], frames).flatten(2)
        session.set("obs_history", stacked)
        return stacked

    def step(self, session: Session, actions: Tensor) -> Tensors:
        outputs, state = session.call("step", actions), session.state
        restarted = outputs["ended"] | outputs["timed_out"]
        last = outputs.get("final_obs", outputs["obs"])
        stacked = torch.cat([state["obs_history"][..., self.inner.obs_dim :], last], -1)
        for name in self.keys:
            newest = outputs[name][..., None]
            shifted = torch.cat([state[f"{name}_history"][..., 1:], newest], -1)
            outputs[name] = where(~state["has_history"], newest, shifted)
            session.set(f"{name}_history", outputs[name])
        if "final_obs" not in outputs:
            session.set("has_history", torch.ones_like(restarted))
            session.set("obs_history", stacked)
            return outputs | {"obs": stacked}
        session.set("has_history", ~restarted)
        return outputs | {
            "final_obs": stacked,
            "obs": self._begin(session, restarted, outputs["obs"], stacked),
        }

    def reset(self, session: Session, mask: Tensor) -> Tensors:
        obs, state = session.call("reset", mask)["obs"], session.state
        session.set("has_history", state["has_history"] & ~mask)
        present = torch.cat([state["obs_history"][..., : -self.inner.obs_dim], obs], -1)
        return {"obs": self._begin(session, mask, obs, present)}
