"""One float64 world that has every feature of rigid motion, so that it compiles once.

Nothing touches anything until a test brings it `on_stage`.
"""

import numpy as np
import torch
from sandbox import put, tensor

import swarp
from swarp import (
    Anchor,
    Body,
    Box,
    Capsule,
    Circle,
    DifferentialDrive,
    Distance,
    Fixed,
    Holonomic,
    PerEnv,
    Revolute,
    Scenario,
    WorldConfig,
    real,
)
from swarp.device import engage, norm, unrolled

DISC, SHAPED, SERVO, ROBOT = range(4)
WELD, ROD, HINGE = range(3)
SQUARE = Box(size=(0.2, 0.2))
FLOOR = -1.5
"""The top of the wall grid's lowest row, which is blocked."""


class Workshop(Scenario):
    """Observes all motion and contact forces, and is rewarded with the size of its own.

    The disc is welded to body 0 once it feels over `grasp_force`, and lets go at step `release`.
    """

    config: WorldConfig
    n_agents: int = 4

    grasp_force: PerEnv[real]
    release: PerEnv[int]

    def world(self):
        return self.config

    def reset_env(self, e: int):
        self.grasp_force[e], self.release[e] = 1e9, -1

    def update_env(self, e: int):
        if not self.joint_engaged[e, WELD] and norm(self.contact_force[e, 0]) > self.grasp_force[e]:
            engage(self, e, WELD)
        if self.steps[e] == self.release[e]:
            self.joint_engaged[e, WELD] = False

    def reward(self, e: int, i: int):
        return norm(self.contact_force[e, i])

    def observe(self, e: int, i: int):
        own = [self.pos[e, i], self.vel[e, i], self.heading[e, i], self.spin[e, i]]
        motion = [
            [self.body_pos[e, b], self.body_vel[e, b], self.body_angle[e, b], self.body_spin[e, b]]
            for b in unrolled(3)
        ]
        return [own, motion, self.contact_force[e, i], self.body_contact_force[e, 0]]


def workshop(n_envs=1, bodies=(), shape=None, obstacle=None, restitution=0.0, **world):
    """`bodies` replace the first of three squares, and `obstacle` the first of two flush boxes."""
    walls = np.zeros((8, 16), dtype=bool)
    walls[-1], walls[-2, -1] = True, True
    squares = [Body(shapes=[SQUARE], inertia=inertia) for inertia in (None, None, 0.01)]
    kerb = [Box(size=(1.0, 0.2), pos=(x, 0.9)) for x in (-0.5, 0.5)]
    config = WorldConfig(
        agents=[
            Holonomic(control="force", max_speed=9.0, layer=0, restitution=restitution),
            Holonomic(control="force", shape=shape or Box(size=(0.3, 0.1)), max_speed=9.0, layer=0),
            Holonomic(control="servo", layer=0),
            DifferentialDrive(shape=Capsule(length=0.1, radius=0.05), friction=0.5, layer=0),
        ],
        bodies=[*bodies, *squares[len(bodies) :]],
        obstacles=[obstacle or kerb[0], kerb[1], Circle(radius=0.1, pos=(3, 1), restitution=1.0)],
        joints=[
            Fixed(a=Anchor(agent=DISC), b=Anchor(body=0), engaged=False),
            Distance(a=Anchor(body=0, at=(0.1, 0)), b=Anchor(body=1), length=0.3, engaged=False),
            Revolute(a=Anchor(body=1, at=(0.2, 0)), b=Anchor(body=2, at=(-0.2, 0)), engaged=False),
        ],
        wall_grid=swarp.WallGrid(blocked=walls, cell=0.5),
        **{"planar_gravity": (0.0, 0.0), "substeps": 8} | world,
    )
    settings = {"dtype": torch.float64, "device": "cpu", "max_steps": 10**6}
    env = swarp.make(Workshop, config=config, n_envs=n_envs, **settings)
    env.reset()
    env.state.pos, env.state.heading, env.state.part_layer = tensor([-3.0, 0.0]), 0.0, 0
    return env


def on_stage(env, agents=None, bodies=()):
    """Place some `agents`, by index, and the first `bodies`, and let those collide."""
    for i, pos in (agents or {}).items():
        env.state.pos[:, i], env.state.layer[:, i] = tensor(pos), 1
    if len(bodies):
        put(env, body_pos=bodies, part_layer=[1] * len(bodies))
    return env
