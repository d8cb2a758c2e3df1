"""Runs a backend's steps and resets, tracks the state's autograd history, and raises faults."""

from __future__ import annotations

import weakref
from typing import TypeVar

import torch
from torch import Tensor

from swarp._core.errors import SimulationError
from swarp._engine.backend import Backend, Tensors
from swarp._runtime.inputs import ActionInput
from swarp._runtime.seeds import Seed, Seeds
from swarp._runtime.state import StateStore
from swarp.settings import Settings

Result = TypeVar("Result")
StepResult = tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Tensor]]

LIVE: weakref.WeakValueDictionary[int, Runtime] = weakref.WeakValueDictionary()
"""Every runtime by its `id`, an integer that `torch.compile` can treat as a constant."""


def step_result(outputs: Tensors) -> StepResult:
    """A backend's outputs, as `Environment.step` returns them."""
    pop = outputs.pop
    outputs["success"] = pop("succeeded")
    if "alive_after" in outputs:
        outputs["alive"] = pop("alive_after")
    return pop("obs"), pop("rewards"), pop("ended"), pop("timed_out"), outputs


class Runtime:
    """What an `Environment` shares with swarp's adapters and renderer.

    Attributes:
        started: whether the envs have been reset or restored.
    """

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self.backend, self._settings = backend, settings
        self.store = StateStore(backend.buffers, backend.shared)
        self.actions = ActionInput(backend)
        self.seeds = Seeds(self.store, settings.seed, settings.env_offset)
        self.started = False
        LIVE[id(self)] = self

    @property
    def steps_per_second(self) -> float:
        """The frame rate at which a video of the steps plays in real time."""
        return 1 / (self.backend.layout.world.dt * self._settings.frame_skip)

    def require_started(self) -> None:
        if not self.started:
            raise RuntimeError("call env.reset() first")

    def seed(self, seed: Seed, mask: Tensor | None = None) -> None:
        """Rewind the random streams of the envs in `mask`, or of all."""
        self.seeds.set(seed, mask)

    def start(self) -> None:
        """Ready the envs for their first episode, with a fresh seed if they were given none."""
        if not self.started:
            self.seeds.draw_missing()
            self.started = True

    def _differentiating(self, given: Tensor) -> bool:
        self.require_started()
        tracked = given.requires_grad or (bool(self.store.shown) and self.store.tracked())
        return tracked and torch.is_grad_enabled()

    def run(self, plan: str, given: Tensor) -> Tensors:
        """Run "step" or "reset": in place, unless a gradient may be taken through it."""
        backend, store = self.backend, self.store
        if self._differentiating(given):
            state = store.fields() if backend.pure_copies_state else store.frozen()
            changed, outputs = backend.pure(plan, state, given)
            backend.write_back(changed)
            store.show(changed)
            return outputs
        if store.shown:  # saves a call in the usual step
            store.detach()
        return backend.run(plan, given)

    def rollout(self, actions: Tensor) -> Tensors:
        if self._differentiating(actions):
            steps = [self.run("step", each) for each in actions.unbind()]
            return {name: torch.stack([step[name] for step in steps]) for name in steps[0]}
        self.store.detach()
        return self.backend.rollout(actions)

    def checked(self, result: Result) -> Result:
        """Return `result`, or raise a `SimulationError` with it if kernels have reported faults."""
        if self.backend.alarmed():
            fault = self.backend.buffers["fault"]
            envs = fault.nonzero().flatten()
            faults = dict(zip(envs.tolist(), fault[envs].tolist(), strict=True))
            fault.zero_()
            if faults:
                raise SimulationError.of(faults, result, self.backend.checks)
        return result

    def checked_now(self, result: Result) -> Result:
        """Like `checked`, but first wait for the device to finish every call so far."""
        self.backend.wait()
        return self.checked(result)
