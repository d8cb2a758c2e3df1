"""`check_scenario` catches scenarios that are broken on purpose."""

import itertools

import pytest
import torch

import swarp
from swarp.scenarios.navigation import Navigation
from swarp.scenarios.navigation.oracle import Navigation as NavigationOracle
from swarp.testing import CHECKS, check_scenario, oracle_mismatch

pytestmark = pytest.mark.xdist_group("hooks")


def only(check, scenario, **options):
    check_scenario(scenario, skip=CHECKS.keys() - {check}, device="cpu", **options)


def info_without_an_env_axis(self, s):
    s.info["total"] = s.reward.sum(0)
    return s.reward


def setting(name, value):
    return lambda self, s: setattr(s, name, value(s))


CALLS = itertools.count()

BROKEN = [
    ("shapes", "total", {"torch_reward": info_without_an_env_axis}),
    ("finite", "NaN in an observation", {"torch_observe": lambda self, s: (s.obs + 1).sqrt()}),
    ("seeding", "came before", {"torch_reset": setting("goal", lambda s: torch.rand_like(s.goal))}),
    ("seeding", "place in the batch", {"torch_reward": lambda self, s: s.reward.cumsum(0)}),
    ("reset_isolation", "another env", {"torch_observe": lambda self, s: s.obs - s.obs.mean(0)}),
    ("spawns", "overlapping", {"torch_reset": setting("pos", lambda s: s.uniform(4, 2) - 0.5)}),
    ("spawns", "outside the arena", {"torch_reset": setting("pos", lambda s: s.pos * 1.02)}),
    ("spawns", "start solved", {"torch_reset": setting("goal", lambda s: s.pos)}),
    ("schedules", "differs", {"torch_reward": lambda self, s: s.reward + next(CALLS)}),
    (
        "gradients",
        "at 17 agents",
        {"torch_reward": lambda self, s: s.reward * s.pos[..., 0].detach()},
    ),
]


@pytest.mark.parametrize(("check", "message", "hooks"), BROKEN)
def test_a_broken_scenario_fails_its_check(check, message, hooks):
    with pytest.raises(AssertionError, match=f"{check}: .*{message}"):
        only(check, type("Broken", (Navigation,), hooks))


def test_a_start_inside_an_obstacle_is_caught():
    class Inside(Navigation):
        def torch_reset(self, s):
            s.obstacle_pos[:, 0] = s.pos[:, 0]

    with pytest.raises(AssertionError, match="starts in an obstacle"):
        only("spawns", Inside, n_obstacles=2)


@pytest.mark.slow
def test_an_oracle_that_disagrees_is_caught(monkeypatch):
    judge = NavigationOracle.judge

    def generous(self, s, before):
        reward, *rest = judge(self, s, before)
        return reward * 1.01, *rest

    monkeypatch.setattr(NavigationOracle, "judge", generous)
    with pytest.raises(AssertionError, match=r"oracle: .*'reward'"):
        only("oracle", "navigation")


def test_an_oracle_that_is_wrong_in_one_env_step_of_hundreds_is_caught(monkeypatch):
    judge = NavigationOracle.judge

    def seldom_wrong(self, s, before):
        reward, *rest = judge(self, s, before)
        return reward + ((s.env_index == 5) & (s.steps == 7))[:, None], *rest

    monkeypatch.setattr(NavigationOracle, "judge", seldom_wrong)
    shares = oracle_mismatch(swarp.make("navigation", n_envs=32, device="cpu"), 20)
    assert {name: share for name, share in shares.items() if share} == {"reward": 1 / 640}


def test_a_check_that_cannot_run_says_so(capsys):
    only("oracle", type("Plain", (Navigation,), {}))
    assert "skipped the oracle check, since Plain has none" in capsys.readouterr().out


def test_an_unknown_check_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'gradients'"):
        check_scenario("navigation", skip=["gradient"])
