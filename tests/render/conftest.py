import numpy as np
import pytest
import torch
from sandbox import sandbox

import swarp


@pytest.fixture
def started():
    def make(scenario="navigation", **options):
        env = swarp.make(scenario, **{"device": "cpu"} | options)
        env.reset()
        return env

    return make


@pytest.fixture
def depot():
    """A box and a capsule, in an arena of ±1.5 with a body and a wall in its top right ninth."""
    shapes = swarp.Box(size=(0.6, 0.3)), swarp.Capsule(length=0.4, radius=0.1)
    config = swarp.WorldConfig(
        agents=[swarp.DifferentialDrive(shape=shape) for shape in shapes],
        bodies=[swarp.Body(shapes=[swarp.Box(size=(0.4, 0.2))], pos=(-0.9, 0.9))],
        wall_grid=swarp.WallGrid(blocked=np.eye(3, k=2, dtype=bool), cell=1.0),
    )
    env = sandbox(config, backend="torch")
    env.state.pos, env.state.heading = torch.tensor([[0.0, 0.0], [-1.0, -0.9]]), 0.0
    return env
