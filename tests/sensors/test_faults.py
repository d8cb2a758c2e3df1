"""A lidar's mount and faults, and errors of a pose."""

import pytest
import torch
from sandbox import close, sandbox, tensor
from scipy import stats

import swarp
from swarp import Box, DifferentialDrive, Lidar, PerEnv, PoseError, WorldConfig, real
from swarp.testing import oracle_mismatch


class Shaky(Lidar):
    def fault(self, e: int, i: int, name):
        return self.shake[e] if name == "noise" else super().fault(e, i, name)


class Room(swarp.Scenario):
    n_agents: int = 1
    lidar: Lidar = Shaky(n_rays=4, range=1.2, mount=(0.1, 0), least_range=0.2, dropout=0.25)
    belief: PoseError = PoseError(bias=0.1, drift=0.5, heading_bias=0.2)

    shake: PerEnv[real]

    def reset(self, e: int, i: int):
        self.pos[e, i], self.heading[e, i] = swarp.vec2(0.0, 0.8), 0.5 * 3.141592653589793

    def observe(self, e: int, i: int):
        pose = [self.belief.position(e, i) - self.pos[e, i], self.belief.angle(e, i)]
        return {"rays": self.lidar.scan(e, i), "hits": self.lidar.hits(e, i), "pose": pose}


@pytest.fixture
def room():
    env = swarp.make(Room, n_envs=4000, dtype=torch.float64)
    env.reset()
    return env


def is_normal(samples, deviation):
    return stats.kstest(samples.flatten() / deviation, "norm").pvalue > 0.001


def test_rays_start_at_the_mount_and_have_their_envs_faults(room):
    room.state.shake[2000:] = 0.02
    rays, hits = room.observe()[:, 0, :8].split(4, 1)
    lost = hits[:, [0, 1, 3]] == swarp.Hit.NOTHING
    assert stats.binomtest(int(lost.sum()), lost.numel(), 0.25).pvalue > 0.001
    assert (rays[hits == swarp.Hit.NOTHING] == 1.2).all()
    close(rays[:2000].amin(0), [0.2, 1.0, 1.2, 1.0])
    assert is_normal(rays[2000:, 1][~lost[2000:, 1]] - 1.0, 0.02)


def test_a_pose_has_one_bias_and_one_drift_for_an_episode(room):
    rest = torch.zeros(4000, 1, 2, dtype=torch.float64)
    start, first, second = (
        obs[:, 0, 8:] for obs in (room.observe(), room.step(rest)[0], room.step(rest)[0])
    )
    assert is_normal(start[:, :2], 0.1)
    assert is_normal(start[:, 2] - torch.pi / 2, 0.2)
    assert is_normal((first - start)[:, :2], 0.5 * 0.05)
    close(second - first, first - start)
    close(room.state.pos, tensor([0.0, 0.8]))
    assert (room.reset()[:, 0, 8:] != start).all()


def test_the_oracle_has_the_same_faults():
    world = WorldConfig(agents=[DifferentialDrive()] * 3, obstacles=[Box(size=(0.3, 0.2))])
    lidar = Lidar(
        n_rays=5, range=1.0, mount=(0.04, -0.02), least_range=0.3, noise=0.05, dropout=0.2
    )
    assert not any(oracle_mismatch(sandbox(world, n_envs=16, lidar=lidar), 4).values())
