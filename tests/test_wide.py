"""Many rays, neighbours and message slots, and the CUDA build of a scenario's checks and draws."""

import pytest
import torch
from cuda_build import build_of, compile_build
from sandbox import random_actions, sandbox

import swarp
from swarp import Channel, Circle, Holonomic, Lidar, PerEnv, WorldConfig, device
from swarp.testing import oracle_mismatch
from swarp.testing.compare import gradient_errors

pytestmark = pytest.mark.slow


def test_they_agree_with_the_oracle_and_with_finite_differences():
    world = WorldConfig(
        agents=[Holonomic()] * 20,
        obstacles=[Circle(radius=0.2)],
        channel=Channel(size=256, discrete=False),
        n_neighbours=64,
    )
    env = sandbox(world, n_envs=128, lidar=Lidar(n_rays=360, range=0.2))
    assert (env.obs_dim, env.act_dim) == (428, 258)
    assert not any(oracle_mismatch(env, 3, envs=2).values())
    errors = gradient_errors(env, 0.3 * random_actions(env, 1), ["pos"])
    assert len(errors) >= 8
    assert errors.max() < 1e-5


class Long(swarp.Scenario):
    chosen: PerEnv[int]

    def reset_env(self, e):
        self.chosen[e] = device.uniform_int(self, e, 4)

    def observe(self, e, i):
        p = self.pos[e, self.chosen[e]]
        return {"waves": [p * k for k in range(2048)], "noise": device.normal(self, e) % 1}


@pytest.mark.parametrize("plan", [None, "step"])
def test_4097_numbers_are_observed_in_the_gpus_schedule_and_compile_for_one(plan, tmp_path):
    env = swarp.make(Long, n_envs=3, device="cpu", schedule="block")
    waves = env.reset()[:, 0, env.obs_slices["waves"]].unflatten(-1, (-1, 2))
    chosen = env.state.pos[torch.arange(3), env.state.chosen]
    assert torch.equal(waves, chosen[:, None] * torch.arange(2048)[:, None])
    assert compile_build(build_of(env, plan), tmp_path).registers > 0
