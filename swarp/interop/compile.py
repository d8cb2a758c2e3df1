"""The step as a torch custom op, so that `torch.compile` sees a policy and an env as one graph.

The op is the pure step: state goes in and comes out as tensors, and the code around it, which
the compiler traces, stores the new state. The op finds its env by a number, held weakly.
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

from swarp.assembly import sample_step
from swarp.engine.autograd import refuse_second_derivatives
from swarp.engine.backend import Backend, Tensors
from swarp.engine.layout import Layout
from swarp.engine.warp_backend import WarpBackend
from swarp.environment import LIVE, Environment, StepResult, _step_result
from swarp.errors import SimulationError

Names = tuple[str, ...]
Description = tuple[int, str, Names, Names]
"""An env's key, the shapes and dtypes of the op's results, the fields written, and the outputs."""

_keys = itertools.count()  # not ids: a backward pass may outlive its env, and find another
_envs: weakref.WeakValueDictionary[int, Environment] = weakref.WeakValueDictionary()
_descriptions: weakref.WeakKeyDictionary[Environment, Description] = weakref.WeakKeyDictionary()


def _written(backend: Backend) -> Names:
    """The fields that a step may change. A layer's resets may miss a sample, so all count."""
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
    """Of the env with that `id`: torch 2.11 passes such a function nothing but constants."""
    env = LIVE[identity]
    if env not in _descriptions:
        backend, outputs = env._backend, sample_step(env._backend)
        written = _written(backend)
        names = ("obs", *sorted(outputs.keys() - {"obs"}))  # opcheck wants a float first
        results = _results(names, outputs, written, backend.buffers)
        # Compiled graphs are cached on disk by their arguments, so shapes must be among those.
        kinds = [(each.shape, str(each.dtype).removeprefix("torch.")) for each in results]
        shapes = json.dumps([*kinds, len(_float_options(env))])
        _envs[key := next(_keys)] = env
        _descriptions[env] = key, shapes, written, names
    return _descriptions[env]


def _env(key: int) -> Environment:
    env = _envs.get(key)
    if env is None:
        raise RuntimeError("the env of this step is gone: keep it until its backward pass has run")
    return env


def _float_options(env: Environment) -> dict[str, float]:
    return {k: v for k, v in env.scenario.options().items() if isinstance(v, float)}


def _own(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("swarp::step", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def step_op(
    key: int, shapes: str, save: bool, actions: Tensor, state: list[Tensor]
) -> list[Tensor]:
    """The outputs and the written fields. If `save`, then all that the backward pass needs.

    Those are copies made here: the compiler would drop a traced copy, not knowing that kernels
    overwrite the original.
    """
    env = _env(key)
    if not env._started:
        raise RuntimeError("call env.reset() first")
    backend, (_, _, written, names) = env._backend, _descriptions[env]
    fields = dict(zip(backend.buffers, map(Tensor.contiguous, state), strict=True))
    run = backend.forward if isinstance(backend, WarpBackend) else backend.pure
    with torch.no_grad():
        changed, outputs = run("step", fields, env._actions.of_step(actions))
    fields |= changed
    if env.settings.backend == "torch" or backend.alarmed():
        _report_faults(env, fields, outputs)
    results = _results(names, outputs, written, fields)
    if not isinstance(backend, WarpBackend):
        for name in changed.keys() - written:
            raise RuntimeError(f"to be compiled, a torch hook must set s.{name} on every call")
        results = list(map(_own, results))  # an op's results may not share memory
    if save:
        options = list(_float_options(env).values())
        results += [torch.tensor(options, dtype=torch.float64, device="cpu"), _own(actions)]
        results += map(_own, state)
    return results


def _report_faults(env: Environment, fields: Tensors, outputs: Tensors) -> None:
    """An error abandons the graph that would have stored the state, so store it first."""
    faults = {e: code for e, code in enumerate(fields["fault"].tolist()) if code}
    if faults:
        detached = {name: field.detach() for name, field in fields.items()}
        env._ledger.adopt(detached | {"fault": torch.zeros_like(fields["fault"])})
        raise SimulationError.of(faults, _step_result(outputs))


@step_op.register_fake
def _(key: int, shapes: str, save: bool, actions: Tensor, state: list[Tensor]) -> list[Tensor]:
    *results, n_options = json.loads(shapes)
    made = [state[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in results]
    if save:
        made.append(torch.empty(n_options, dtype=torch.float64, device="cpu"))
        made += map(_own, (actions, *state))
    return made


@contextlib.contextmanager
def _configured(env: Environment, values: list[float]) -> Iterator[None]:
    """Run the kernels with the float options that the env had earlier."""
    backend, present = env._backend, _float_options(env)
    earlier, layout = dict(zip(present, values, strict=True)), backend.layout
    if earlier == present:
        yield
        return
    backend.configure(Layout(env.scenario.replace(**earlier), layout.interface))
    try:
        yield
    finally:
        backend.configure(layout)


@torch.library.custom_op(
    "swarp::step_backward", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)
def _backward_op(
    key: int, options: Tensor, inputs: list[Tensor], wanted: list[int], grads: list[Tensor | None]
) -> list[Tensor]:
    """The gradients of the `wanted` inputs, by autograd over the env's own differentiable step."""
    env = _env(key)
    backend, (_, _, written, names) = env._backend, _descriptions[env]
    # An op's body runs below autograd. Leaving inference mode is what brings it back.
    with torch.inference_mode(False), torch.enable_grad(), _configured(env, options.tolist()):
        leaves = [each.detach().requires_grad_(k in wanted) for k, each in enumerate(inputs)]
        fields = dict(zip(backend.buffers, leaves[1:], strict=True))
        changed, outputs = backend.pure("step", fields, env._actions.of_step(leaves[0]))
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
    return [_own(grad.detach()) for grad in found]


@_backward_op.register_fake
def _(
    key: int, options: Tensor, inputs: list[Tensor], wanted: list[int], grads: list[Tensor | None]
) -> list[Tensor]:
    return [_own(inputs[k]) for k in wanted]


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
    by_input = list(map(dict(zip(wanted, found, strict=True)).get, range(len(inputs))))
    return None, None, None, by_input[0], by_input[1:]


step_op.register_autograd(_backward, setup_context=_save)


def op_arguments(env: Environment, actions: Tensor) -> tuple[int, str, bool, Tensor, list[Tensor]]:
    """What `step_op` takes to step `env`, as for `torch.library.opcheck`."""
    key, shapes, _, _ = _describe(id(env))
    ledger = env._ledger
    state = [ledger.shown.get(name, buffer) for name, buffer in ledger.buffers.items()]
    save = torch.is_grad_enabled() and any(each.requires_grad for each in (actions, *state))
    return key, shapes, save, actions, state


def compiled_warp_step(env: Environment, actions: Tensor) -> StepResult:
    """`env.step(actions)`, in a form that `torch.compile(fullgraph=True)` can trace.

    Values, gradients and the env's state are those of `env.step`, and the two may be mixed.
    """
    _, _, written, names = _describe(id(env))
    results = step_op(*op_arguments(env, actions))
    ledger = env._ledger
    for name, new in zip(written, results[len(names) :], strict=False):
        old = ledger.shown.get(name, ledger.buffers[name])
        if new.requires_grad or old.requires_grad:
            ledger.shown[name] = new
        else:
            old.copy_(new)
    return _step_result(dict(zip(names, results, strict=False)))
