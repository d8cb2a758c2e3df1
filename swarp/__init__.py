"""swarp: a batched, differentiable multi-agent simulator on NVIDIA Warp and PyTorch."""

from swarp.config import Box, Capsule, Circle, Dynamics, Integrator, WorldConfig, signed, unsigned
from swarp.environment import Environment, expert, make
from swarp.errors import ScenarioError, SimulationError
from swarp.fields import AgentInfo, EnvInfo, PerAgent, PerEnv, real, sized, vec, vec2, vec3, vec4
from swarp.options import bounded
from swarp.physics.models import Holonomic
from swarp.registry import make_scenario, register_scenario
from swarp.scenario import Scenario

__version__ = "0.1.0"

__all__ = [
    "AgentInfo",
    "Box",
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
