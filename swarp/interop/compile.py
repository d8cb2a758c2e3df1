"""The step as a torch custom op, so that `torch.compile` sees a policy and an env as one graph.

The op is the pure step: state goes in and comes out as tensors, and the code around it, which
the compiler traces, stores the new state. The op looks up its env by key in a weak dictionary.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from swarp._core.errors import SimulationError
from swarp._engine.backend import Backend, Tensors
from swarp._engine.layout import Layout
from swarp._engine.warp_backend import WarpBackend, refuse_second_derivatives
from swarp._runtime.assembly import sample_step
from swarp._runtime.runtime import LIVE, Runtime, StepResult, step_result
from swarp.environment import Environment

Names = tuple[str, ...]
Description = tuple[int, str, Names, Names]
"""An env's key, the shapes and dtypes of the op's results, the fields written, and the outputs."""

_TAGS = (torch.Tag.cudagraph_unsafe,)
_keys = itertools.count()  # not ids: a backward pass may outlive its runtime, and find another
_runtimes: weakref.WeakValueDictionary[int, Runtime] = weakref.WeakValueDictionary()
_descriptions: weakref.WeakKeyDictionary[Runtime, Description] = weakref.WeakKeyDictionary()


def _written(backend: Backend) -> Names:
    """The fields that a step may change. A trial step may miss a wrapper's resets, so all count."""
    if isinstance(backend, WarpBackend):
        return tuple(backend.calls["step"].written)
    with torch.no_grad():
        changed, _ = backend.pure(
            "step", backend.buffers, backend.batch.zeros(backend.layout.input)
        )
    return tuple(sorted(changed.keys() | backend.drawn()))


def _results(names: Names, outputs: Tensors, written: Names, fields: Tensors) -> list[Tensor]:
    return [*(outputs[name] for name in names), *(fields[name] for name in written)]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe(identity: int) -> Description:
    """Describe the runtime with that `id`. Torch 2.11 passes such a function only constants."""
    runtime = LIVE[identity]
    if runtime not in _descriptions:
        backend, outputs = runtime.backend, sample_step(runtime.backend)
        written = _written(backend)
        names = ("obs", *sorted(outputs.keys() - {"obs"}))  # opcheck wants a float first
        results = _results(names, outputs, written, backend.buffers)
        # Compiled graphs are cached on disk by their arguments, so shapes must be among those.
        kinds = [(each.shape, str(each.dtype).removeprefix("torch.")) for each in results]
        shapes = json.dumps([*kinds, len(_float_options(backend))])
        _runtimes[key := next(_keys)] = runtime
        _descriptions[runtime] = key, shapes, written, names
    return _descriptions[runtime]


def _runtime_of(key: int) -> Runtime:
    runtime = _runtimes.get(key)
    if runtime is None:
        raise RuntimeError("the env of this step is gone: keep it until its backward pass has run")
    return runtime


def _float_options(backend: Backend) -> dict[str, float]:
    options = backend.layout.scenario.options()
    return {name: value for name, value in options.items() if isinstance(value, float)}


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("swarp::step", mutates_args=(), tags=_TAGS)
def step_op(
    key: int, shapes: str, save: bool, actions: Tensor, state: list[Tensor]
) -> list[Tensor]:
    """Return the outputs, the written fields and, if `save`, all that the backward pass needs.

    The saved tensors are copied here: the compiler would drop a traced copy, not knowing that
    kernels overwrite the original.
    """
    runtime = _runtime_of(key)
    runtime.require_started()
    runtime.guard.settle(stepping=False)
    backend, (_, _, written, names) = runtime.backend, _descriptions[runtime]
    fields = dict(zip(backend.buffers, map(Tensor.contiguous, state), strict=True))
    run = backend.forward if isinstance(backend, WarpBackend) else backend.pure
    with torch.no_grad():
        changed, outputs = run("step", fields, runtime.actions.of_step(actions))
    fields |= changed
    if not backend.raises_alarms or backend.alarmed():
        _report_faults(runtime, fields, outputs)
    results = _results(names, outputs, written, fields)
    if not isinstance(backend, WarpBackend):
        if extra := list(changed.keys() - written):
            raise RuntimeError(f"to be compiled, a torch hook must set s.{extra[0]} on every call")
        results = list(map(_copy, results))  # an op's results may not share memory
    if save:
        options = list(_float_options(backend).values())
        results += [torch.tensor(options, dtype=torch.float64, device="cpu"), _copy(actions)]
        results += map(_copy, state)
    return results


def _report_faults(runtime: Runtime, fields: Tensors, outputs: Tensors) -> None:
    """Raise any faults. That abandons the graph that would store the state, so store it first."""
    faults = {e: code for e, code in enumerate(fields["fault"].tolist()) if code}
    if faults:
        detached = {name: field.detach() for name, field in fields.items()}
        runtime.store.adopt(detached | {"fault": torch.zeros_like(fields["fault"])})
        raise SimulationError.of(faults, step_result(outputs), runtime.backend.causes)


@step_op.register_fake
def _(key: int, shapes: str, save: bool, actions: Tensor, state: list[Tensor]) -> list[Tensor]:
    *results, n_options = json.loads(shapes)
    made = [state[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in results]
    if save:
        made.append(torch.empty(n_options, dtype=torch.float64, device="cpu"))
        made += map(_copy, (actions, *state))
    return made


@contextlib.contextmanager
def _configured(backend: Backend, values: list[float]) -> Iterator[None]:
    """Run the kernels with the float options that the env had earlier."""
    present = _float_options(backend)
    earlier, layout = dict(zip(present, values, strict=True)), backend.layout
    if earlier == present:
        yield
        return
    backend.configure(Layout(layout.scenario.replace(**earlier), layout.kernel_settings))
    try:
        yield
    finally:
        backend.configure(layout)


@torch.library.custom_op("swarp::step_backward", mutates_args=(), tags=_TAGS)
def _backward_op(
    key: int, options: Tensor, inputs: list[Tensor], wanted: list[int], grads: list[Tensor | None]
) -> list[Tensor]:
    """The gradients of the `wanted` inputs, by autograd over the env's own differentiable step."""
    runtime = _runtime_of(key)
    [backend] = (each for each in runtime.backends if len(each.buffers) == len(inputs) - 1)
    _, _, written, names = _descriptions[runtime]
    # An op's body runs below autograd. Leaving inference mode is what brings it back.
    with torch.inference_mode(False), torch.enable_grad(), _configured(backend, options.tolist()):
        leaves = [each.detach().requires_grad_(k in wanted) for k, each in enumerate(inputs)]
        fields = dict(zip(backend.buffers, leaves[1:], strict=True))
        changed, outputs = backend.pure("step", fields, runtime.actions.of_step(leaves[0]))
        fields |= changed
        results = _results(names, outputs, written, fields)
        pairs = [
            (result, grad)
            for result, grad in zip(results, grads, strict=True)
            if grad is not None and result.requires_grad
        ]
        found = torch.autograd.grad(
            [result for result, _ in pairs],
            [leaves[k] for k in wanted],
            [grad for _, grad in pairs],
            materialize_grads=True,
        )
    return [_copy(grad.detach()) for grad in found]


@_backward_op.register_fake
def _(
    key: int, options: Tensor, inputs: list[Tensor], wanted: list[int], grads: list[Tensor | None]
) -> list[Tensor]:
    return [_copy(inputs[k]) for k in wanted]


def _save(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    ctx.key, _, save, _, state = inputs
    if not save:
        raise ValueError("swarp::step is differentiable only with save=True")
    saved = output[-2 - len(state) :]
    ctx.mark_non_differentiable(*saved)
    ctx.save_for_backward(*saved)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grads: list[Tensor | None]) -> Any:
    refuse_second_derivatives()
    options, *inputs = ctx.saved_tensors
    *_, of_actions, of_state = ctx.needs_input_grad
    wanted = [k for k, need in enumerate([of_actions, *of_state]) if need]
    found = _backward_op(ctx.key, options, inputs, wanted, grads[: -1 - len(inputs)])
    by_input = dict(zip(wanted, found, strict=True))
    return None, None, None, by_input.get(0), [by_input.get(k) for k in range(1, len(inputs))]


step_op.register_autograd(_backward, setup_context=_save)


def op_arguments(env: Environment, actions: Tensor) -> tuple[int, str, bool, Tensor, list[Tensor]]:
    """The arguments with which `step_op` steps `env`, for example for `torch.library.opcheck`."""
    key, shapes, _, _ = _describe(id(env.runtime))
    store = env.runtime.store
    state = [store.shown.get(name, buffer) for name, buffer in store.buffers.items()]
    save = torch.is_grad_enabled() and any(each.requires_grad for each in (actions, *state))
    return key, shapes, save, actions, state


def compiled_warp_step(env: Environment, actions: Tensor) -> StepResult:
    """`env.step(actions)`, in a form that `torch.compile(fullgraph=True)` can trace.

    Values, gradients and the env's state are those of `env.step`, and the two may be mixed.
    """
    if not torch.compiler.is_compiling():
        env.runtime.refuse_transforms(actions)
    _, _, written, names = _describe(id(env.runtime))
    results = step_op(*op_arguments(env, actions))
    store = env.runtime.store
    for name, new in zip(written, results[len(names) :], strict=False):
        old = store.shown.get(name, store.buffers[name])
        if new.requires_grad or old.requires_grad:
            store.shown[name] = new
        else:
            old.copy_(new)
    return step_result(dict(zip(names, results, strict=False)))
