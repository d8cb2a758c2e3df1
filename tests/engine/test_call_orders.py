"""Any order of calls leaves the kernels and the oracle in step."""

import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from twins import RUNNERS, actions_for, started

from swarp.testing.compare import named

pytestmark = pytest.mark.xdist_group("navigation")

NUMBERS = {"max_speed": (0.3, 1.0), "margin": (0.05, 0.4), "dt": (0.05, 0.02)}
CALLS = st.one_of(
    st.tuples(st.sampled_from(["step", "step with grad"]), st.integers(0, 9)),
    st.tuples(st.just("reset"), st.none() | st.integers(0, 2)),
    st.tuples(st.just("reset_at"), st.tuples(*[st.booleans()] * 3)),
    st.tuples(st.just("restore"), st.integers(0, 3)),
    st.tuples(st.just("configure"), st.tuples(st.sampled_from(list(NUMBERS)), st.integers(0, 1))),
    st.tuples(st.just("max_steps"), st.integers(1, 4)),
    st.tuples(st.just("solve"), st.integers(0, 2)),
    st.tuples(st.sampled_from(["snapshot", "close", "detach", "pickle"]), st.none()),
)


def perform(env, calls):
    """What each call returned, and copies of the state after it."""
    snapshots, log = [env.snapshot()], []
    for name, argument in [*calls, ("step", 0)]:
        match name:
            case "step" | "step with grad":
                plan = 0.5 * actions_for(env, 2, argument).requires_grad_(name != "step")
                log += [named(env.step(actions)) for actions in plan]
            case "reset" | "reset_at":
                log.append(getattr(env, name)(argument))
            case "snapshot":
                snapshots.append(env.snapshot())
            case "restore":
                log.append(env.restore(snapshots[argument % len(snapshots)]))
            case "configure":
                env.configure(**{argument[0]: NUMBERS[argument[0]][argument[1]]})
            case "max_steps":
                env.max_steps = argument
            case "solve":
                env.state.goal[argument] = env.state.pos[argument].detach()
            case "pickle":
                env = pickle.loads(pickle.dumps(env))
            case _:
                getattr(env, name)()
        log.append(env.snapshot()["state"])  # looking at env.state would change what is tested
    return log


@pytest.mark.parametrize("runner", ["fused", "graph"])
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(calls=st.lists(CALLS, min_size=4, max_size=12), auto_reset=st.booleans())
def test_any_order_of_calls_agrees_with_the_oracle(runner, calls, auto_reset):
    ours, theirs = (
        perform(started(n_envs=3, max_steps=3, auto_reset=auto_reset, **RUNNERS[name]), calls)
        for name in (runner, "torch")
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
