"""Torch's other ways to differentiate are right or refused, and a used-up graph stops growing."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from twins import actions_for, assert_same, copied, play, started

from swarp.interop.compile import compiled_warp_step

pytestmark = pytest.mark.xdist_group("navigation")

every_backend = pytest.mark.parametrize("backend", ["warp", "torch"])

CALLS = {
    "step": lambda env, actions: env.step(actions)[1].sum(),
    "rollout": lambda env, actions: env.rollout(actions[None])[1].sum(),
    "pure_step": lambda env, actions: env.pure_step(dict(env.state), actions)[1][1].sum(),
    "assignment": lambda env, actions: setattr(env.state, "vel", actions) or env.observe().sum(),
}
FORWARD_CALLS = CALLS | {"compiled": lambda env, actions: compiled_warp_step(env, actions)[1]}


@pytest.mark.parametrize("call", FORWARD_CALLS.values(), ids=FORWARD_CALLS)
def test_forward_mode_is_refused(call):
    env = started()
    before, [actions] = copied(env.state), actions_for(env, 1)
    with forward_ad.dual_level():
        with pytest.raises(RuntimeError, match=r"no forward-mode.*torch\.autograd\.grad"):
            call(env, forward_ad.make_dual(actions, torch.ones_like(actions)))
        assert_same(dict(env.state), before)
        call(env, actions)  # without a tangent, nothing is lost


TRANSFORMS = {
    "grad": torch.func.grad,
    "jacrev": torch.func.jacrev,
    "vmap": lambda function: lambda actions: torch.func.vmap(function)(actions[None]),
}


@every_backend
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_torch_func_is_refused_with_what_to_use(call, transform, backend):
    env, twin = started(backend=backend), started(backend=backend)
    with pytest.raises(RuntimeError, match=r"under torch\.func.*autograd\.grad.*n_envs"):
        transform(lambda actions: call(env, actions))(actions_for(env, 1)[0])
    assert_same(play(env, 1), play(twin, 1))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("through_the_step", [False, True])
def test_a_checkpoint_around_step_is_refused_before_it_steps_again(reentrant, through_the_step):
    env, weight = started(), torch.ones((), requires_grad=True)
    [actions] = actions_for(env, 1)

    def loss(weight):
        return (weight * env.step(weight * actions if through_the_step else actions)[1]).sum()

    total = checkpoint(loss, weight, use_reentrant=reentrant)
    with pytest.raises(RuntimeError, match=r"checkpoint env\.pure_step"):
        total.backward()
    assert env.state.steps.tolist() == [1] * 5


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_pure_step_gives_the_same_gradient(reentrant):
    env = started()
    plan, start = actions_for(env, 3).requires_grad_(), copied(env.state)

    def loss(plan):
        state, total = start, 0.0
        for actions in plan:
            state, (_, reward, *_) = env.pure_step(state, actions)
            total = total + reward.sum()
        return total

    checkpoint(loss, plan, use_reentrant=reentrant).backward()
    assert_same(plan.grad, torch.autograd.grad(loss(plan), plan)[0])


@pytest.mark.parametrize("settings", [{}, {"backend": "torch"}, {"frame_stack": 2}], ids=str)
@pytest.mark.parametrize("source", ["actions", "max_speed"])
def test_plain_steps_after_a_backward_pass_build_no_graph(settings, source):
    env, twin = (started(auto_reset=True, **settings) for _ in range(2))
    [actions], speed = actions_for(env, 1), torch.tensor(1.0, requires_grad=True)
    twin.step(actions)
    if source == "max_speed":
        env.state.max_speed = speed
    env.step(speed * actions if source == "actions" else actions)[1].sum().backward()
    env.observe()
    assert not env.step(actions)[0].requires_grad
    assert not any(field.requires_grad for field in dict(env.state).values())
    twin.step(actions)
    assert_same(dict(env.state), dict(twin.state))


def test_a_graph_that_may_still_be_used_is_kept():
    env = started()
    first, later = actions_for(env, 2)
    env.step(first.requires_grad_())[1].sum().backward(retain_graph=True)
    assert torch.autograd.grad(env.step(later)[0].square().sum(), first)[0].any()

    # That pass freed the graph. What is given to the env after it starts a new one.
    start = env.state.pos.detach().clone().requires_grad_()
    env.state.pos = start
    assert torch.autograd.grad(env.step(later)[0].square().sum(), start)[0].any()

    env.state.max_speed = speed = torch.tensor(0.5, requires_grad=True)
    for _ in range(2):
        env.reset()
        assert torch.autograd.grad(env.step(later)[0].square().sum(), speed)[0]


def test_a_gradient_through_a_freed_graph_is_still_an_error():
    env = started()
    first, later = actions_for(env, 2).requires_grad_()
    env.step(first)[1].sum().backward()
    with pytest.raises(RuntimeError, match="a second time"):
        env.step(later)[1].sum().backward()
