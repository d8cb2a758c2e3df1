"""How gradients fit into the order of calls. The physics tests check their values."""

import pytest
import torch
from twins import RUNNERS, actions_for, assert_same, copied, play, started

import swarp
from swarp._engine.cpu.runner import MIN_WORK
from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("navigation")


def rollout(env, plan):
    """A loss for each env that depends on every float output."""
    total = 0.0
    for actions in plan:
        outputs = [t for _, t in sorted(named(env.step(actions)).items()) if t.is_floating_point()]
        total = total + sum(t.sin().flatten(1).sum(1) for t in outputs)
    return total


def plan_for(env, steps=4):
    return (0.6 * actions_for(env, steps)).requires_grad_()


def gradient(env, steps=4):
    plan = plan_for(env, steps)
    [grad] = torch.autograd.grad(rollout(env, plan).sum(), plan)
    assert grad.count_nonzero() > 0.9 * grad.numel()
    return grad


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
def test_requiring_grad_changes_no_value(runner):
    env, twin = (started(max_steps=3, auto_reset=True, **runner) for _ in range(2))
    plan = actions_for(env, 7).requires_grad_()
    steps = [named(env.step(actions)) for actions in plan]
    assert_same([copied(step) for step in steps], play(twin, 7))
    assert all(t.requires_grad == t.is_floating_point() for t in steps[-1].values())
    assert_same(dict(env.state), dict(twin.state))
    with torch.no_grad():
        assert not env.step(plan[0])[0].requires_grad


@pytest.mark.parametrize("auto_reset", [False, True])
def test_the_gradient_is_the_oracles(auto_reset):
    options = {"max_steps": 3, "auto_reset": auto_reset}
    expected = gradient(started(backend="torch", **options), 7)
    torch.testing.assert_close(gradient(started(**options), 7), expected, rtol=1e-3, atol=1e-3)


def test_leaf_and_non_leaf_actions_get_the_same_gradient():
    env = started()
    leaves = [actions.detach().double().requires_grad_() for actions in plan_for(env)]
    rollout(env, leaves).sum().backward()
    assert_same(torch.stack([leaf.grad for leaf in leaves]), gradient(started()).double())


def test_backward_twice_gives_the_same_and_touches_none_of_the_callers_tensors():
    env = started()
    plan = plan_for(env, 2)
    outputs = [t for actions in plan for t in env.step(actions)[:2]] + [env.state.pos]
    seeds = [torch.full_like(output, 0.5) for output in outputs]
    before = [tensor.detach().clone() for tensor in (plan, *outputs, *seeds)]
    [first] = torch.autograd.grad(outputs, plan, seeds, retain_graph=True)
    kept = first.clone()
    assert_same([*torch.autograd.grad(outputs, plan, seeds), first], [kept, kept])
    assert_same([plan, *outputs, *seeds], before)
    assert kept.any()


MEANWHILE = {
    "step": lambda env: play(env, 3),
    "step without grad": lambda env: torch.no_grad()(play)(env, 3),
    "reset": lambda env: env.reset(seed=3),
    "another backward": lambda env: (env.detach(), gradient(env)),
    "configure": lambda env: env.configure(margin=0.5, max_speed=0.1, dt=0.01),
    "restore": lambda env: env.restore(started(seed=1).snapshot()),
    "change a parameter": lambda env: env.state.max_speed.fill_(0.1),
    "close": lambda env: env.close(),
}


@pytest.mark.parametrize("call", MEANWHILE.values(), ids=MEANWHILE)
@pytest.mark.parametrize("copy", [True, False])
def test_a_call_before_backward_changes_no_gradient(call, copy):
    env = started(copy=copy)
    plan = plan_for(env)
    loss = rollout(env, plan).sum()
    call(env)
    assert_same(torch.autograd.grad(loss, plan)[0], gradient(started()))


def test_one_action_tensor_may_be_refilled_between_steps():
    env = started()
    plan, reused, loss = plan_for(env), torch.zeros(5, 4, 2), 0.0
    for actions in plan:
        loss = loss + rollout(env, [reused.copy_(actions)]).sum()
    assert_same(torch.autograd.grad(loss, plan)[0], gradient(started()))


@pytest.mark.parametrize("backend", ["warp", "torch"])
@pytest.mark.parametrize("how", ["auto", "reset_at"])
def test_no_gradient_crosses_a_reset(backend, how):
    env, mask = started(backend=backend, auto_reset=how == "auto"), torch.arange(5) % 2 == 0
    env.state.steps = mask * (env.max_steps - 1)
    plan = plan_for(env)
    obs, reward, *_, info = env.step(plan[0])
    last = info.get("final_obs", obs)
    obs = obs if how == "auto" else env.reset_at(mask)
    for loss, reaches in (
        (obs.sum(), ~mask),
        (rollout(env, plan[1:]).sum(), ~mask),
        (reward.sum(), mask | True),
        (last.sum(), mask | True),
    ):
        [grad] = torch.autograd.grad(loss, plan, retain_graph=True)
        assert_same(grad[0].flatten(1).any(1), reaches)


@pytest.mark.parametrize("cut", [swarp.Environment.detach, swarp.Environment.reset])
def test_detach_and_reset_free_the_history(cut):
    env = started()
    gradient(env)
    cut(env)
    assert not any(tensor.requires_grad for tensor in dict(env.state).values())
    gradient(env)  # this would fail on meeting the first graph, which is freed


def test_history_passes_through_steps_whose_actions_need_no_grad():
    env = started()
    [first] = plan = plan_for(env, 1)
    env.state.pos = [[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]]
    env.step(first)
    obs = env.step(torch.zeros(5, 4, 2))[0]
    [grad] = torch.autograd.grad(obs[..., :2].sum(), plan)
    torch.testing.assert_close(grad, torch.full_like(grad, env.world.dt))


@pytest.mark.parametrize("field", ["pos", "goal", "max_speed"])
def test_a_state_field_can_be_differentiated(field):
    grads = []
    for backend in ("warp", "torch"):
        env = started(backend=backend, max_speed=0.3)
        leaf = env.state[field].clone().requires_grad_()
        before = leaf.detach().clone()
        setattr(env.state, field, leaf)
        grads += torch.autograd.grad(rollout(env, actions_for(env, 3)).sum(), leaf)
        assert_same(leaf, before)
    assert grads[0].any()
    torch.testing.assert_close(*grads, rtol=1e-3, atol=1e-3)


def test_an_envs_gradient_is_the_same_in_any_batch_on_any_threads():
    before, options = torch.get_num_threads(), {"max_steps": 3, "auto_reset": True}
    torch.set_num_threads(3)
    try:
        grads = []
        for n_envs, first in ((MIN_WORK, 0), (5, MIN_WORK - 5)):
            env = started(n_envs=n_envs, env_offset=first, **options)
            plan = plan_for(env)
            loss = sum(t.sum() for actions in plan for t in env.step(actions)[:2])
            grads.append(torch.autograd.grad(loss, plan)[0][:, -5:])
    finally:
        torch.set_num_threads(before)
    assert_same(*grads)


def test_a_second_derivative_is_refused():
    env = started()
    actions = plan_for(env, 1)[0]
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.functional.hessian(lambda a: env.step(a)[1].sum(), actions)
