import pytest
import torch

import swarp

pytestmark = pytest.mark.xdist_group("balance")


def test_a_level_lift_raises_the_ball_and_a_tilt_drops_it():
    env = swarp.make("balance", n_envs=2, device="cpu", goal_radius=0.001)
    env.reset()
    start, plan = env.state.body_pos[:, 1].clone(), torch.zeros(80, 2, 3, 2)
    plan[:, 0, :, 1], plan[:20, 1, :, 1] = 0.2, torch.tensor([0.0, 0.1, 0.2])
    _, _, terminated, _, info = env.rollout(plan)
    assert env.state.body_pos[0, 1, 1] - start[0, 1] > 0.6
    assert terminated.any(0).tolist() == info["dropped"].any(0).tolist() == [False, True]
    assert not info["success"].any()


def test_a_load_that_the_team_cannot_lift_is_refused():
    with pytest.raises(ValueError, match="cannot lift"):
        swarp.make("balance", beam_mass=10.0)
