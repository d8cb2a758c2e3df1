import pytest
import torch

import swarp
from swarp.evaluation import solve_rate

pytestmark = pytest.mark.xdist_group("speaker_listener")


def test_only_the_message_tells_the_listener_the_target():
    env = swarp.make("speaker_listener", n_envs=6000, device="cpu")
    obs = env.reset()
    assert (env.state.chosen.bincount() / 2000 - 1).abs().max() < 0.1
    env.state.chosen = (env.state.chosen + 1) % 3
    env.state.goal = env.state.landmark[torch.arange(6000), env.state.chosen.long()]
    assert torch.equal(env.observe()[:, 1], obs[:, 1])


def test_with_messages_cut_success_falls_to_chance():
    env = swarp.make("speaker_listener", n_envs=6000, device="cpu", dropout=1.0)
    assert solve_rate(env, swarp.expert(env)) == pytest.approx(1 / 3, abs=0.03)


def test_landmarks_that_overlap_are_refused():
    with pytest.raises(ValueError, match="overlap"):
        swarp.make("speaker_listener", n_landmarks=16, landmark_radius=0.2)
