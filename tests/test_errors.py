"""Bad input to a running env, and faults that its kernels find."""

import pickle

import numpy as np
import pytest
import torch
from twins import RUNNERS, Beacon, actions_for, assert_same, copied, play, rows, started

import swarp
from swarp import SimulationError
from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("navigation")

every_runner = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
ACTIONS, MASK = torch.zeros(5, 4, 2), torch.ones(5, dtype=torch.bool)


@pytest.mark.parametrize(
    ("method", "argument", "error", "message"),
    [
        ("step", ACTIONS[0], ValueError, r"shape \[5, 4, 2\], got \[4, 2\]"),
        ("step", ACTIONS.transpose(0, 1), ValueError, r"got \[4, 5, 2\]"),
        ("step", ACTIONS.long(), TypeError, "floating point"),
        ("step", ACTIONS.cfloat(), TypeError, "floating point"),
        ("step", ACTIONS.to("meta"), ValueError, "device"),
        ("step", ACTIONS.to_sparse(), TypeError, "dense"),
        ("step", None, TypeError, "actions"),
        ("step", "left", TypeError, "actions"),
        ("step", {"agent_0": ACTIONS[0]}, TypeError, "actions"),
        ("reset_at", MASK[:4], ValueError, r"mask must have shape \[5\]"),
        ("reset_at", MASK[:, None], ValueError, "mask must have shape"),
        ("reset_at", torch.arange(5), TypeError, "mask must be bool"),
        ("reset", -1, ValueError, "seed"),
        ("reset", 2**63, ValueError, "seed"),
        ("reset", 1.5, TypeError, "seed"),
        ("reset", MASK, TypeError, "seed"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(method, argument, error, message):
    env = started()
    before = env.snapshot()["state"]
    with pytest.raises(error, match=message):
        getattr(env, method)(argument)
    assert_same(dict(env.state), before)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"success_bonis": 1.0}, TypeError, "Did you mean 'success_bonus'"),
        ({"margin": -1.0}, ValueError, "margin must be above"),
        ({"margin": float("nan")}, ValueError, "margin must be finite"),
        ({"margin": "wide"}, TypeError, "margin must be float"),
        ({"n_agents": 3}, ValueError, "n_agents is compiled in"),
        ({"shared_reward": True}, ValueError, "shared_reward is compiled in"),
        ({"action_noise": 0.1}, ValueError, "action_noise is compiled in"),
        ({"agent_radius": 0.9}, ValueError, "do not fit"),
        ({"dt": 0.0}, ValueError, "dt must be above"),
    ],
)
def test_a_refused_configure_changes_nothing(options, error, message):
    env, twin = started(), started()
    with pytest.raises(error, match=message):
        env.configure(max_speed=0.1, **options)
    assert env.scenario == twin.scenario
    assert_same(play(env, 2), play(twin, 2))


@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (2.5, TypeError)])
def test_a_bad_max_steps_is_refused(value, error):
    env = started(max_steps=9)
    with pytest.raises(error, match="max_steps"):
        env.max_steps = value
    assert env.max_steps == 9


@pytest.mark.parametrize(
    "call",
    [lambda env: env.step(ACTIONS), lambda env: env.reset_at(MASK), lambda env: env.snapshot()],
)
def test_reset_comes_first(call):
    with pytest.raises(RuntimeError, match=r"reset\(\) first"):
        call(swarp.make("navigation", n_envs=5, device="cpu"))


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.double,
        torch.Tensor.numpy,
        torch.Tensor.tolist,
        lambda a: a.numpy().astype(np.float64),
        lambda a: a.flip(0).numpy()[::-1],
        lambda a: a.permute(2, 1, 0).contiguous().permute(2, 1, 0),
        lambda a: torch.cat([a, a], -1)[..., 2:],
        lambda a: torch.cat([a.new_zeros(1), a.flatten()])[1:].view_as(a),
        lambda a: torch.nn.Parameter(a, requires_grad=False),
    ],
)
def test_actions_may_have_any_float_type_and_layout(convert):
    env, twin = started(), started()
    [actions] = actions_for(env, 1)
    assert_same(env.step(convert(actions)), twin.step(actions))


def test_expanded_actions_are_read_for_every_env():
    actions = torch.tensor([0.5, -0.25]).expand(5, 4, 2)
    assert_same(started().step(actions), started().step(actions.contiguous()))


def test_a_list_of_actions_keeps_its_precision():
    env = started(backend="torch", dtype=torch.float64)
    env.step([[[0.1, 0.1]] * 4] * 5)
    assert env.state.vel.median().item() == pytest.approx(0.1, abs=1e-12)


@pytest.mark.parametrize("convert", [torch.Tensor.tolist, lambda m: m.repeat_interleave(2)[::2]])
def test_a_mask_may_have_any_layout(convert):
    mask = torch.arange(5) % 2 == 0
    assert_same(started().reset_at(convert(mask)), started().reset_at(mask))


@every_runner
@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
def test_a_non_finite_action_names_its_env_and_harms_no_other(runner, poison):
    env, twin = started(**runner), started(**runner)
    [actions], others = actions_for(env, 1), torch.arange(5) != 3
    expected = named(twin.step(actions))
    actions[3, 1, 0] = poison
    with pytest.raises(SimulationError, match=r"non-finite action.* in env 3$") as caught:
        env.step(actions)
    assert caught.value.envs == [3]
    steps = [copied(named(caught.value.result)), *play(env, 2)]
    assert_same(rows(steps, others), rows([expected, *play(twin, 2)], others))
    assert steps[-1]["obs"].isfinite().all()


@every_runner
@pytest.mark.parametrize("field", ["pos", "vel", "goal"])
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_a_non_finite_state_names_its_env_and_a_reset_clears_it(runner, field, poison):
    env, twin, broken = started(**runner), started(**runner), torch.arange(5) == 2
    env.state[field][2, 0, 1] = poison
    with pytest.raises(SimulationError, match=r"non-finite state.* in env 2$") as caught:
        play(env, 1)
    assert_same(rows([named(caught.value.result)], ~broken), rows(play(twin, 1), ~broken))
    assert_same(env.reset_at(broken), twin.reset_at(broken))
    assert_same(play(env, 3), play(twin, 3))


@every_runner
def test_an_auto_reset_does_not_hide_a_fault(runner):
    env = started(max_steps=1, auto_reset=True, **runner)
    env.state.pos[4] = torch.nan
    with pytest.raises(SimulationError, match="env 4"):
        play(env, 1)
    assert play(env, 1)[0]["obs"].isfinite().all()


def test_a_differentiable_step_reports_a_fault_once():
    env, actions = started(), ACTIONS.clone()
    actions[1] = torch.nan
    with pytest.raises(SimulationError, match="env 1"):
        env.step(actions.requires_grad_())
    assert env.step(ACTIONS.clone().requires_grad_())[1].isfinite().all()


def test_many_faults_are_summarised_and_the_error_pickles():
    env, actions = started(n_envs=20), torch.full((20, 4, 2), torch.nan)
    actions[0] = 0.0
    env.state.pos[0] = torch.nan
    with pytest.raises(
        SimulationError, match=r"env 8 and 11 more\nnon-finite state.* env 0$"
    ) as caught:
        env.step(actions)
    again = pickle.loads(pickle.dumps(caught.value))
    assert (str(again), again.envs) == (str(caught.value), list(range(20)))


def test_a_team_that_cannot_fit_is_refused_at_make():
    with pytest.raises(ValueError, match=r"n_agents=100 .*agent_radius=0.2.*half_extent=0.5"):
        swarp.make("navigation", n_agents=100, agent_radius=0.2, half_extent=0.5)


def test_a_reset_that_finds_no_room_raises():
    env = started(Beacon)
    env.state.radius[3] = 0.8
    with pytest.raises(SimulationError, match=r"no free spot.* in env 3$"):
        env.reset()
    env.state.radius = 0.05
    assert env.reset().isfinite().all()
