"""swarp: a batched, differentiable multi-agent simulator on NVIDIA Warp and PyTorch."""

from swarp.shapes import Body, Box, Capsule, Circle
from swarp.physics.quadrotor import Quadrotor
from swarp.sensors.lidar import Hit, Lidar
from swarp.config import Dynamics, Integrator, WorldConfig, signed, unsigned
from swarp.environment import Environment, expert, make
from swarp.errors import ScenarioError, SimulationError
from swarp.fields import AgentInfo, EnvInfo, PerAgent, PerEnv, real, sized, vec, vec2, vec3, vec4
from swarp.options import bounded
from swarp.physics.models import Bicycle, DifferentialDrive, Holonomic
from swarp.registry import make_scenario, register_scenario
from swarp.scenario import Scenario

__version__ = "0.1.0"

__all__ = [
    "AgentInfo",
    "Bicycle", "Body", "Box", "DifferentialDrive", "Hit", "Lidar", "Quadrotor",
    "Capsule",
    "Circle",
    "Dynamics",
    "EnvInfo",
    "Environment",
    "Holonomic",
    "Integrator",
    "PerAgent",
    "PerEnv",
    "Scenario",
    "ScenarioError",
    "SimulationError",
    "WorldConfig",
    "bounded",
    "expert",
    "make",
    "make_scenario",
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
