"""Random scenes of rigid things, one in each env of a single float32 world with default settings.

A scene's things are 4 agents under force control and then 6 bodies. Each is a rectangle of half
sizes `core`, grown by `rounding`. All of a scene's numbers are per-env fields, so it compiles once.
"""

import math
from dataclasses import dataclass

import torch
from sandbox import sandbox
from torch import Tensor

from swarp import Body, Box, Capsule, Holonomic, WorldConfig

AGENTS, THINGS = 4, 10
DISC, BOX, CAPSULE = range(3)


@dataclass
class Scenes:
    """Tensors `[E, THINGS, ...]`. A thing that is not `present` touches nothing."""

    core: Tensor
    rounding: Tensor
    mass: Tensor
    friction: Tensor
    restitution: Tensor
    pos: Tensor
    angle: Tensor
    vel: Tensor
    spin: Tensor
    present: Tensor

    @property
    def bound(self):
        return self.core.norm(dim=-1) + self.rounding

    @property
    def turns(self):
        """Whether contacts turn each thing. They do not turn an agent that is a disc."""
        return (self.core[..., 0] > 0) | (torch.arange(THINGS) >= AGENTS)


def uniform(low, high, *shape):
    return low + (high - low) * torch.rand(shape)


def scenes(n, kinds=(DISC, BOX, CAPSULE), ratio=100.0, seed=0):
    """Things 0.08 to 0.2 m across, at rest at the origin. Masses differ by up to `ratio`.

    It seeds torch, for the caller's further draws too.
    """
    torch.manual_seed(seed)
    kind = torch.tensor(kinds)[torch.randint(len(kinds), (n, THINGS))]
    half, zeros = uniform(0.04, 0.1, n, THINGS, 2), torch.zeros(n, THINGS)
    rounding = half.amin(-1) * (kind != BOX)
    core = half * torch.stack([kind != DISC, kind == BOX], -1)
    core[..., 0] *= torch.where(kind == CAPSULE, 0.5, 1.0)
    return Scenes(
        core=core,
        rounding=rounding,
        mass=ratio ** uniform(-0.75, 0.75, n, THINGS).clamp(-0.5, 0.5),
        friction=zeros.clone(),
        restitution=zeros.clone(),
        pos=torch.zeros(n, THINGS, 2),
        angle=zeros.clone(),
        vel=torch.zeros(n, THINGS, 2),
        spin=zeros.clone(),
        present=zeros == 0,
    )


def playground(things, half_extent=50.0, gravity=0.0, fence=False, drag=0.0):
    """An env of the scenes. A `fence` is a wall without thickness along the y axis."""
    square, unlimited = Box(size=(0.1, 0.1)), {"max_speed": 1000.0, "max_force": 1000.0}
    config = WorldConfig(
        agents=[Holonomic(control="force", shape=square, drag=drag, **unlimited)] * AGENTS,
        bodies=[Body(shapes=[square], restitution=1.0, drag=drag)] * (THINGS - AGENTS),
        obstacles=[Capsule(length=4 * half_extent, radius=0, angle=math.pi / 2, layer=int(fence))],
        planar_gravity=(0.0, -gravity),
        half_extent=half_extent,
    )
    env = sandbox(config, dtype=torch.float32, n_envs=len(things.mass))
    s, agents, bodies = env.state, slice(AGENTS), slice(AGENTS, None)
    for name in ("mass", "friction", "restitution", "pos", "vel", "spin"):
        s[name][:] = getattr(things, name)[:, agents]
        s[f"body_{name}"][:] = getattr(things, name)[:, bodies]
    s.heading, s.body_angle = things.angle[:, agents], things.angle[:, bodies]
    s.layer, s.part_layer = things.present[:, agents].int(), things.present[:, bodies].int()
    s.part_core, s.part_rounding = things.core[:, bodies], things.rounding[:, bodies]
    gyration = ((things.core.square().sum(-1) / 3) + things.rounding**2 / 2).sqrt()
    sizes = torch.cat([things.core, things.rounding[..., None], gyration[..., None]], -1)
    s.radius, s.outline = things.bound[:, agents], (sizes / things.bound[..., None])[:, agents]
    s.body_gyration = gyration[:, bodies]
    return env


def both(s, name):
    """A field of the agents and then of the bodies, in float64."""
    if name == "gyration":
        return torch.cat([s.outline[..., 3] * s.radius, s.body_gyration], 1).double()
    return torch.cat([s["heading" if name == "angle" else name], s[f"body_{name}"]], 1).double()
