"""Frame skip and auto-reset in torch, for when an oracle or a torch hook may end an episode."""

from __future__ import annotations

from torch import Tensor

from swarp._engine.backend import Backend, Tensors
from swarp._runtime.wrappers.base import Transaction, Wrapper, where


class FrameSkip(Wrapper):
    """Repeats an action, sums the rewards, and leaves each env where it first ended."""

    def __init__(self, inner: Backend, frames: int) -> None:
        super().__init__(inner)
        self.frames = frames

    def step(self, transaction: Transaction, actions: Tensor) -> Tensors:
        outputs = transaction.call("step", actions)
        for _ in range(self.frames - 1):
            stopped = outputs["ended"] | outputs["timed_out"]
            kept = {name: transaction.keep(name) for name in transaction.state}
            later = transaction.call("step", actions)
            later["rewards"] = later["rewards"] + outputs["rewards"]
            outputs = {name: where(stopped, outputs[name], later[name]) for name in outputs}
            for name, value in kept.items():
                if value is not transaction.state[name]:
                    transaction.set(name, where(stopped, value, transaction.state[name]))
        return outputs


class AutoReset(Wrapper):
    """Resets the envs that a step ended."""

    def step(self, transaction: Transaction, actions: Tensor) -> Tensors:
        outputs = transaction.call("step", actions)
        obs = transaction.call("reset", outputs["ended"] | outputs["timed_out"])["obs"]
        return outputs | {"final_obs": outputs["obs"], "obs": obs}
