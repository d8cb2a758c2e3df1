import pytest
import torch
from twins import RUNNERS, actions_for, assert_same, copied, play, started

pytestmark = pytest.mark.xdist_group("navigation")

every_runner = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
SQUARE = torch.tensor([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])


@every_runner
def test_a_field_is_live_in_both_directions(runner):
    env = started(**runner)
    pos = env.state.pos
    assert_same(pos, play(env, 2)[-1]["obs"][..., :2])
    pos[:] = SQUARE
    assert_same(env.observe()[..., :2], SQUARE.expand(5, 4, 2))
    env.state.pos = 0.5 * SQUARE
    assert_same(pos, 0.5 * SQUARE.expand(5, 4, 2))
    assert_same(pos, env.reset()[..., :2])


@every_runner
def test_an_assigned_tensor_is_copied(runner):
    env, mine = started(**runner), SQUARE.repeat(5, 1, 1)
    env.state.pos = mine
    play(env, 1)
    assert_same(mine, SQUARE.expand(5, 4, 2))


@every_runner
def test_a_field_moved_to_shared_memory_still_follows(runner):
    env, twin = started(**runner), started(**runner)
    play(env, 1), play(twin, 1)
    pos = env.state.pos.share_memory_()
    assert_same(play(env, 2), play(twin, 2))
    assert_same(pos, twin.state.pos)


@every_runner
def test_a_field_may_be_the_action(runner):
    env, twin = started(**runner), started(**runner)
    assert_same(env.step(env.state.pos), twin.step(twin.state.pos.clone()))


def test_a_parameter_outlasts_a_reset_and_task_state_does_not():
    env = started()
    play(env, 1)
    env.state.max_speed[2] = 0.1
    env.state.heading = 1.0
    env.reset()
    assert not env.state.heading.any()
    assert not env.state.vel.any()
    play(env, 1)
    assert env.state.vel[2].norm(dim=-1).max() <= 0.1001 < env.state.vel[1].norm(dim=-1).max()


def test_a_wrong_name_or_shape_is_explained():
    state = started().state
    with pytest.raises(AttributeError, match="Did you mean 'goal'"):
        _ = state.gaol
    with pytest.raises(AttributeError, match="Did you mean 'goal'"):
        state.gaol = 0.0
    with pytest.raises(ValueError, match=r"state.pos has shape \[5, 4, 2\], got \[3\]"):
        state.pos = torch.zeros(3)


def test_the_state_lists_what_lasts():
    state = started().state
    assert {"pos", "vel", "goal", "steps", "radius"} <= dict(state).keys() == set(dir(state))
    assert "distance" not in dir(state)
    assert "pos=[5, 4, 2]" in repr(state)


def test_a_graph_that_saved_a_field_fails_once_a_step_has_changed_it():
    env, weight = started(), torch.ones(2, requires_grad=True)
    loss = (env.state.pos * weight).sum()
    play(env, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@every_runner
def test_pure_step_gives_what_step_would_and_changes_nothing(runner):
    env = started(max_steps=2, auto_reset=True, **runner)
    for actions in actions_for(env, 3):
        before = copied(env.state)
        given = copied(before)
        state, result = env.pure_step(given, actions)
        live = env.pure_step(dict(env.state), actions)
        assert_same([given, dict(env.state)], [before, before])
        expected = env.step(actions)
        assert_same([(state, result), live], [(dict(env.state), expected)] * 2)


def test_pure_step_checks_its_state():
    env = started()
    state, [actions] = dict(env.state), actions_for(env, 1)
    with pytest.raises(ValueError, match="pos must have shape"):
        env.pure_step(state | {"pos": state["pos"][:2]}, actions)
    del state["goal"]
    with pytest.raises(ValueError, match="lacks the field 'goal'"):
        env.pure_step(state, actions)
