"""Frame skipping and auto-reset for endings that no kernel sees: an oracle's, or a torch hook's."""

from __future__ import annotations

from torch import Tensor

from swarp.engine.backend import Backend, Tensors
from swarp.layers.base import Layer, Session, where


class FrameSkip(Layer):
    """Repeats an action, sums the rewards, and leaves each env where it first ended."""

    def __init__(self, inner: Backend, frames: int) -> None:
        super().__init__(inner)
        self.frames = frames

    def step(self, session: Session, actions: Tensor) -> Tensors:
        outputs = session.call("step", actions)
        for _ in range(self.frames - 1):
            stopped = outputs["ended"] | outputs["timed_out"]
            kept = {name: session.keep(name) for name in session.state}
            later = session.call("step", actions)
            later["rewards"] = later["rewards"] + outputs["rewards"]
            outputs = {name: where(stopped, outputs[name], later[name]) for name in outputs}
            for name, value in kept.items():
                if value is not session.state[name]:
                    session.set(name, where(stopped, value, session.state[name]))
        return outputs


class AutoReset(Layer):
    """Resets the envs that a step ended."""

    def step(self, session: Session, actions: Tensor) -> Tensors:
        outputs = session.call("step", actions)
        obs = session.call("reset", outputs["ended"] | outputs["timed_out"])["obs"]
        return outputs | {"final_obs": outputs["obs"], "obs": obs}
