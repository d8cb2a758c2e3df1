import math
from types import SimpleNamespace

import pytest
import torch

import swarp
from swarp.reference.geometry import from_parts, rotate, unit_at
from swarp.scenarios.pusht import RADIUS, UNIT
from swarp.scenarios.pusht.oracle import coverage

pytestmark = pytest.mark.xdist_group("pusht")


def still(env):
    return env.step(torch.zeros(env.n_envs, env.n_agents, 2))


def posed(shifts, turns, heading=0.0):
    """An env whose T is off a target at the origin, and whose agents are in the corners."""
    env = swarp.make("pusht", n_envs=len(shifts))
    env.reset()
    axis = unit_at(torch.full((len(shifts),), heading))
    env.state.goal, env.state.goal_axis = 0.0, axis
    env.state.body_pos = rotate(torch.as_tensor(shifts) * UNIT, axis)[:, None]
    env.state.body_angle = (heading + torch.as_tensor(turns))[:, None]
    env.state.pos = 0.94 * torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    return env


@pytest.mark.parametrize("heading", [0.0, 0.7, math.pi / 2, -2.5])
def test_coverage_has_the_figures_of_gym_pusht(heading):
    shifts = [[0.0, 0.0], [2.0, 0.0], [-3.0, 0.0], [6.0, 0.0], [0.0, 30.0], [130.0, 0.0]]
    _, _, terminated, _, info = still(posed(shifts, [0.0] * 6, heading))
    wanted = [1.0, 0.9619, 0.9429, 1 - 720 / 6300, 2700 / 6300, 0.0]
    assert info["coverage"].tolist() == pytest.approx(wanted, abs=1e-4)
    assert terminated.tolist() == [True] * 3 + [False] * 3


def test_coverage_matches_polygon_clipping_at_any_pose():
    generator = torch.Generator().manual_seed(0)
    scale = torch.logspace(-6, 0, 2048)
    shifts = (torch.rand(2048, 2, generator=generator) - 0.5) * 240 * scale[:, None]
    turns = (torch.rand(2048, generator=generator) - 0.5) * 6 * scale
    env = posed(shifts, turns + torch.arange(2048) % 4 * math.pi / 2)
    ours = still(env)[4]["coverage"]
    s = SimpleNamespace(**{name: env.state[name].double() for name in env.state})
    assert (ours - coverage(s, s.body_pos[:, 0], s.body_angle[:, 0])).abs().max() < 1e-5


def test_a_column_at_top_speed_does_not_sink_into_the_tee():
    env = swarp.make("pusht", n_envs=32, n_agents=6)
    env.reset()
    ahead = unit_at(torch.arange(32) * math.pi / 16)[:, None].expand(-1, 6, -1)
    env.state.body_pos, env.state.body_angle = 0.0, 0.0
    env.state.pos = -ahead * (0.42 + 0.101 * torch.arange(6))[:, None]
    env.state.vel = ahead
    gaps = []
    for _ in range(100):
        env.step(ahead)
        s = SimpleNamespace(**dict(env.state))
        gaps.append(from_parts(s, env.world, s.pos)[1].amin((1, 2)) - RADIUS)
    least = torch.stack(gaps).amin(0)
    assert least.max() < 1e-3
    assert least.min() > -0.1 * RADIUS


@pytest.mark.parametrize("success_coverage", [0.5, 0.9])
@pytest.mark.parametrize("difficulty", [0.0, 0.3, 1.0])
def test_no_start_is_near_success(difficulty, success_coverage):
    env = swarp.make("pusht", n_envs=8192, success_coverage=success_coverage)
    env.configure(difficulty=difficulty)
    env.reset()
    _, reward, _, _, info = still(env)
    assert info["coverage"].max() < success_coverage - 0.249
    assert reward.abs().max() < 1e-5
    widest = 2 * math.sin(difficulty * math.pi / 2)
    assert info["misalignment"].max() == pytest.approx(widest, abs=0.01)


def test_starts_spread_over_positions_and_headings():
    env = swarp.make("pusht", n_envs=8192)
    env.reset()
    s, room = env.state, env.scenario.room
    angles = torch.cat([s.goal_axis[:, 1:].atan2(s.goal_axis[:, :1]), s.body_angle], 1)
    for pairs in (s.goal / room, s.body_pos[:, 0] / room, angles / math.pi % 2 - 1):
        counts = torch.histogramdd(pairs, 4, range=[-1.0, 1.0] * 2).hist
        assert counts.sum() == 8192
        assert (counts / 512 - 1).abs().max() < 0.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"half_extent": 0.8}, "no room to start the T"),
        ({"half_extent": 1.0, "n_agents": 100}, "do not fit"),
        ({"tee_mass": 100.0}, "cannot move a T"),
        ({"success_coverage": 1.0}, "success_coverage must be at most"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("pusht", **options)
