"""Runs a backend's steps and resets, tracks the state's autograd history, and raises faults."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import TypeVar

import torch
from torch import Tensor

from swarp._core.errors import SimulationError
from swarp._core.torch_internals import in_backward_pass_or_forward_ad
from swarp._engine.backend import Backend, Tensors
from swarp._engine.sharing_backend import SharingBackend
from swarp._runtime import transforms
from swarp._runtime.assembly import assemble
from swarp._runtime.history import History
from swarp._runtime.inputs import ActionInput
from swarp._runtime.seeds import Seed, Seeds
from swarp._runtime.store import StateStore
from swarp._runtime.validity import Guard
from swarp._runtime.wrappers.base import layers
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
        backends: every `backend` that it has had. Earlier calls' gradients need their own.
        started: whether the envs have been reset or restored.
    """

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self.backend, self._settings = backend, settings
        self.backends = [backend]
        self.store = StateStore(backend.buffers, backend.shared)
        self.guard, self._history = Guard(backend, self.store), History(self.store.shown)
        self.actions = ActionInput(backend)
        self.seeds = Seeds(self.store, settings.seed, settings.env_offset)
        self.started = False
        if isinstance(core := layers(backend)[-1], SharingBackend):
            self.store.uniform = core.obstacle_fields()
        LIVE[id(self)] = self

    @property
    def steps_per_second(self) -> float:
        """The frame rate at which a video of the steps plays in real time."""
        return 1 / (self.backend.layout.world.dt * self._settings.frame_skip)

    def unshare_obstacles(self) -> None:
        """Give each env its own copy of shared obstacles, by moving to kernels that read those.

        The other fields keep their tensors.
        """
        old, core = self.backend, layers(self.backend)[-1]
        if not isinstance(core, SharingBackend):
            return
        if torch.compiler.is_compiling() or core.captured or core.queue.capturing():
            raise RuntimeError(
                "a graph of this env has one copy of the obstacles for all envs: to give each its "
                "own, read env.state.obstacle_pos before capturing or compiling"
            )
        transforms.refuse_func_transforms()
        self.checked_now(None)  # the new backend has neither the old one's alarm nor its codes
        self.backend = new = assemble(old.layout.scenario, self._settings, share=False)
        for layer in layers(new):
            layer.buffers.update({k: old.buffers[k] for k in layer.buffers if k in old.buffers})
        self.store.take_buffers(new.buffers, new.shared)
        self.guard.take_rules(new)
        self.actions = ActionInput(new)
        self.backends.append(new)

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

    def refuse_transforms(self, given: Tensor) -> None:
        """Raise if torch is differentiating in a way that a call cannot follow."""
        transforms.refuse_recomputation()
        transforms.refuse_tangents([given, *self.store.shown.values()])

    def _prepare(self, plan: str, given: Tensor) -> None:
        self.require_started()
        if in_backward_pass_or_forward_ad():
            self.refuse_transforms(given)
        if self.guard.active:
            self.guard.settle(stepping=plan == "step")

    def _differentiating(self, plan: str, given: Tensor) -> bool:
        if not ((given.requires_grad or self.store.tracked()) and torch.is_grad_enabled()):
            return False
        return plan == "reset" or not self._history.is_spent(given)

    def run(self, plan: str, given: Tensor) -> Tensors:
        """Run "step" or "reset": in place, unless a gradient may be taken through it."""
        store, guard = self.store, self.guard
        # The usual step needs none of the methods that this calls, and is spared their cost.
        if guard.active or not self.started or in_backward_pass_or_forward_ad():
            self._prepare(plan, given)
        try:
            if store.shown or given.requires_grad:
                if self._differentiating(plan, given):
                    return self._run_with_history(plan, given)
                store.detach()
            return self.backend.run(plan, given)
        except RuntimeError:
            transforms.refuse_func_transforms()
            raise
        finally:
            if guard.active:
                guard.stamp()

    def _run_with_history(self, plan: str, given: Tensor) -> Tensors:
        backend, store = self.backend, self.store
        self._history.before_call(given)
        state = store.fields() if backend.pure_copies_state else store.frozen()
        changed, outputs = backend.pure(plan, state, given)
        backend.write_back(changed)
        store.show(changed)
        self._history.after_call([*changed.values(), *outputs.values()])
        return outputs

    def rollout(self, actions: Tensor) -> Tensors:
        self._prepare("step", actions)
        if self._differentiating("step", actions):
            steps = [self.run("step", each) for each in actions.unbind()]
            return {name: torch.stack([step[name] for step in steps]) for name in steps[0]}
        with self.guard.exempt():
            self.store.detach()
            return self.backend.rollout(actions)

    def detach(self, names: Iterable[str] | None = None) -> None:
        """Cut the history of some fields, or of all."""
        with self.guard.exempt():
            self.store.detach(names)
        self._history.restart()

    def checked(self, result: Result) -> Result:
        """Return `result`, or raise a `SimulationError` with it if kernels have reported faults."""
        if self.backend.alarmed():
            fault = self.backend.buffers["fault"]
            envs = fault.nonzero().flatten()
            faults = dict(zip(envs.tolist(), fault[envs].tolist(), strict=True))
            fault.zero_()
            if faults:
                raise SimulationError.of(faults, result, self.backend.causes)
        return result

    def checked_now(self, result: Result) -> Result:
        """Like `checked`, but first wait for the device to finish every call so far."""
        self.backend.wait()
        return self.checked(result)
