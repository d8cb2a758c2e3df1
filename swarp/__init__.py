"""swarp: a batched, differentiable multi-agent simulator on NVIDIA Warp and PyTorch."""

import importlib
from types import ModuleType

from swarp._core.errors import ScenarioError, SimulationError
from swarp._core.fields import (
    AgentInfo,
    EnvInfo,
    PerAgent,
    PerEnv,
    Summary,
    Table,
    real,
    sized,
    vec,
    vec2,
    vec3,
    vec4,
)
from swarp._core.options import bounded, only
from swarp._sensors.lidar import Hit, Lidar
from swarp._sensors.raster import Raster
from swarp._world.dynamics import Dynamics, signed, unsigned
from swarp._world.groups import Channel, Choice, Group
from swarp._world.joints import Anchor, Distance, Fixed, Revolute
from swarp._world.models import Bicycle, DifferentialDrive, Holonomic, Particle, Stationary
from swarp._world.quadrotor import Quadrotor
from swarp._world.shapes import Body, Box, Capsule, Circle, occupancy
from swarp._world.soft import Frame, Soft, SoftBody
from swarp._world.world import Integrator, WallGrid, WorldConfig
from swarp.environment import Environment, make
from swarp.evaluation import expert
from swarp.registry import make_scenario, register_scenario
from swarp.scenario import Arena, Holding, Scenario, Task

__version__ = "0.3.1"

__all__ = [
    "AgentInfo",
    "Anchor",
    "Arena",
    "Bicycle",
    "Body",
    "Box",
    "Capsule",
    "Channel",
    "Choice",
    "Circle",
    "DifferentialDrive",
    "Distance",
    "Dynamics",
    "EnvInfo",
    "Environment",
    "Fixed",
    "Frame",
    "Group",
    "Hit",
    "Holding",
    "Holonomic",
    "Integrator",
    "Lidar",
    "Particle",
    "PerAgent",
    "PerEnv",
    "Quadrotor",
    "Raster",
    "Revolute",
    "Scenario",
    "ScenarioError",
    "SimulationError",
    "Soft",
    "SoftBody",
    "Stationary",
    "Summary",
    "Table",
    "Task",
    "WallGrid",
    "WorldConfig",
    "bounded",
    "expert",
    "make",
    "make_scenario",
    "occupancy",
    "only",
    "real",
    "register_scenario",
    "signed",
    "sized",
    "unsigned",
    "vec",
    "vec2",
    "vec3",
    "vec4",
]


def __getattr__(name: str) -> ModuleType:
    """`swarp.testing` and the like load when first used."""
    if name not in ("device", "goals", "planning", "render", "scenarios", "testing", "train"):
        raise AttributeError(f"module 'swarp' has no attribute {name!r}")
    return importlib.import_module(f"swarp.{name}")
