import pytest
import torch

import swarp
from swarp.reference.geometry import unit_at

pytestmark = pytest.mark.xdist_group("transport")


def test_one_agent_cannot_move_the_package_well():
    """One, two and four agents push along x. One would not cover the shortest trip in time."""
    env = swarp.make("transport", n_envs=3)
    env.reset()
    task = env.scenario
    bearings = torch.tensor([[0.0, 0, 0, 0], [-0.21, 0.21, 0, 0], [-0.21, 0.21, -0.63, 0.63]])
    pushing = torch.arange(4) < torch.tensor([[1], [2], [4]])
    parked = torch.tensor([[-0.6, 0.9], [-0.2, 0.9], [0.2, 0.9], [0.6, 0.9]])
    package, inward = torch.tensor([-0.5, 0.0]), unit_at(bearings)
    env.state.body_pos = package
    env.state.pos = torch.where(pushing[..., None], package - 0.25 * inward, parked)
    for _ in range(30):
        astray = env.state.body_pos - 0.25 * inward - env.state.pos
        env.step((0.4 * inward + env.state.body_vel + 10 * astray) * pushing[..., None])
    one, two, four = env.state.body_vel[:, 0, 0].tolist()
    assert one > 0.03
    assert one * env.max_steps * task.dt < task.room
    assert two > 3.5 * one
    assert four > 7 * one


def test_starts_spread_and_are_far_from_the_goal():
    env = swarp.make("transport", n_envs=8192)
    env.reset()
    package, room = env.state.body_pos[:, 0], env.scenario.room
    counts = torch.histogramdd(package, 4, range=[-room, room] * 2).hist
    assert (counts / 512 - 1).abs().max() < 0.2
    assert env.state.goal.abs().max() <= room
    x, y = (env.state.goal - package).T
    assert x.hypot(y).min() == pytest.approx(room, abs=1e-3)
    assert y.atan2(x).histc(8, -torch.pi, torch.pi).min() > 900
    assert env.step(torch.zeros(8192, 4, 2))[1].abs().max() < 1e-6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"package_mass": 50.0}, "cannot move a package"),
        ({"n_agents": 1, "max_force": 3.0}, "cannot move a package"),
        ({"package_radius": 0.7}, "no room to start a package"),
        ({"goal_radius": 0.5}, "no room to start a package"),
        ({"half_extent": 1.0, "n_agents": 100}, "do not fit"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swarp.make("transport", **options)
