"""`compiled_warp_step` beside `env.step`."""

import gc
import weakref

import pytest
import torch
import torch._inductor.config
from paid import group, paid
from torch.testing import assert_close

import swarp
from swarp.evaluation import random_policy
from swarp.interop.compile import compiled_warp_step, op_arguments, step_op

pytestmark = group


@pytest.fixture(autouse=True)
def forget_graphs():
    """Also spares the C++ compiler its probes and headers for vector code, most of its time."""
    torch.compiler.reset()
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False}):
        yield


def compiled(function, backend="aot_eager"):
    return torch.compile(function, fullgraph=True, backend=backend)


def twins(**options):
    envs = [paid(**{"n_envs": 3, "slope": 1.0} | options) for _ in range(2)]
    for env in envs:
        env.reset()
    return envs


def assert_same(ours, theirs):
    assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["giveway", "quadrotor"])
@pytest.mark.slow
def test_a_scenario_steps_as_it_does_eagerly(name):
    env, twin = (
        swarp.make(name, n_envs=3, device="cpu", max_steps=2, auto_reset=True) for _ in "ab"
    )
    env.reset(), twin.reset()
    step, draw = compiled(compiled_warp_step), random_policy(env)
    plan = [draw(None) for _ in range(5)]
    assert_same([step(env, actions) for actions in plan], list(map(twin.step, plan)))
    assert_same(dict(env.state), dict(twin.state))


@pytest.mark.parametrize("differentiable", [False, True])
def test_the_op_passes_opcheck(differentiable):
    env, _ = twins()
    actions = random_policy(env)(None).requires_grad_(differentiable)
    report = torch.library.opcheck(step_op, op_arguments(env, actions))
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("inductor", {"auto_reset": True, "max_steps": 3}),
        ("aot_eager", {"auto_reset": True, "max_steps": 3, "frame_stack": 2}),
    ],
)
def test_a_policy_and_its_steps_compile_whole_with_their_gradient(backend, options):
    env, twin = twins(**options)
    policy = torch.nn.Linear(env.obs_dim, 2)

    def two_steps(step, env, obs):
        obs, first, *_ = step(env, policy(obs).tanh())
        obs, second, _, _, info = step(env, policy(obs).tanh())
        return obs, (first * second + info["x"]).sum()

    def gradient(run, step, env):
        env.state.max_speed = speed = torch.tensor(0.3, requires_grad=True)
        obs, loss = env.reset(seed=1), 0
        for _ in range(2):
            obs, more = run(step, env, obs)
            loss = loss + more
        loss = loss + env.state.pos.square().sum() + obs.sum()
        # None of these may reach the backward pass.
        env.configure(slope=5.0)
        env.detach()
        env.reset()
        return loss, torch.autograd.grad(loss, [speed, *policy.parameters()])

    ours = gradient(compiled(two_steps, backend), compiled_warp_step, env)
    assert_close(ours, gradient(two_steps, swarp.Environment.step, twin))
    assert ours[1][1].abs().sum() > 0
    assert env.scenario.slope == 5.0


@pytest.mark.parametrize("frame_stack", [1, 2])
def test_a_reset_cuts_all_history(frame_stack):
    env, _ = twins(frame_stack=frame_stack)
    compiled_warp_step(env, torch.ones(3, 2, 2, requires_grad=True))
    assert env.state.pos.requires_grad
    env.reset()
    assert [name for name in env.state if env.state[name].requires_grad] == []


def test_it_mixes_with_eager_calls_and_edits_of_the_state():
    def play(step, env):
        draw, mask, seen = random_policy(env), torch.tensor([True, False, False]), []
        pos = env.state.pos
        for grad in (False, False, True, False):
            with torch.set_grad_enabled(grad):
                seen.append(step(env, draw(None).requires_grad_(grad)))
            with torch.no_grad():
                env.state.pos[1] *= 0.5
                seen += [pos.clone()] if len(seen) < 4 else []
                seen += [env.step(draw(None)), env.reset_at(mask)]
        return seen, dict(env.state)

    env, twin = twins()
    assert_same(play(compiled(compiled_warp_step), env), play(swarp.Environment.step, twin))


def test_two_envs_and_their_states_in_one_graph():
    def play(step, small, large):
        before = small.state.pos + 0
        step(small, torch.ones(3, 2, 2))
        reward = step(large, torch.full((5, 2), 7))[1]
        return small.state.pos - before, reward

    smalls, larges = twins(), twins(n_envs=5, mixed=True, action_mode="discrete")
    run = compiled(play)
    for env in smalls:
        assert env.state.pos.shape == (3, 2, 2)
    for _ in range(2):
        ours = run(compiled_warp_step, smalls[0], larges[0])
        assert_same(ours, play(swarp.Environment.step, smalls[1], larges[1]))


@pytest.mark.parametrize("backend", ["warp", "torch"])
def test_a_fault_is_raised_with_the_step_complete(backend):
    seen = []
    for step in (compiled(compiled_warp_step), swarp.Environment.step):
        env = swarp.make("navigation", n_envs=3, device="cpu", backend=backend)
        env.reset()
        actions = torch.ones(3, 4, 2)
        actions[1] = torch.nan
        with pytest.raises(swarp.SimulationError, match="env 1") as caught:
            step(env, actions)
        seen.append([caught.value.result, step(env, actions.nan_to_num())])
    assert_same(*seen)


def test_no_env_is_kept_alive():
    env, step = twins()[0], compiled(compiled_warp_step)
    reward = step(env, torch.ones(3, 2, 2, requires_grad=True))[1]
    reference = weakref.ref(env)
    del env
    gc.collect()
    assert reference() is None
    with pytest.raises(RuntimeError, match="env of this step is gone"):
        reward.sum().backward()


def test_bad_input_is_refused():
    env, step = paid(), compiled(compiled_warp_step)
    with pytest.raises(RuntimeError, match="reset"):
        step(env, torch.zeros(1, 2, 2))
    env.reset()
    with pytest.raises(ValueError, match=r"shape \[1, 2, 2\]"):
        step(env, torch.zeros(2, 2))
