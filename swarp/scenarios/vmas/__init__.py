"""The tasks of VMAS 1.5.2 that BenchMARL has, with BenchMARL's defaults."""

from swarp.scenarios.vmas.corridors import GiveWay, MultiGiveWay
from swarp.scenarios.vmas.flocks import Flocking, WindFlocking
from swarp.scenarios.vmas.football import Football
from swarp.scenarios.vmas.joint_passages import JointPassage, JointPassageSize
from swarp.scenarios.vmas.loads import Balance, ReverseTransport, Transport, Wheel
from swarp.scenarios.vmas.particles import (
    SimpleAdversary,
    SimpleCrypto,
    SimplePush,
    SimpleReference,
    SimpleSpeakerListener,
    SimpleSpread,
    SimpleTag,
    SimpleWorldComm,
)
from swarp.scenarios.vmas.passages import BallPassage, Passage
from swarp.scenarios.vmas.sampling import Sampling
from swarp.scenarios.vmas.teams import Discovery, Dispersion, Dropout, Navigation
from swarp.scenarios.vmas.tethers import BallTrajectory, BuzzWire

__all__ = [
    "Balance",
    "BallPassage",
    "BallTrajectory",
    "BuzzWire",
    "Discovery",
    "Dispersion",
    "Dropout",
    "Flocking",
    "Football",
    "GiveWay",
    "JointPassage",
    "JointPassageSize",
    "MultiGiveWay",
    "Navigation",
    "Passage",
    "ReverseTransport",
    "Sampling",
    "SimpleAdversary",
    "SimpleCrypto",
    "SimplePush",
    "SimpleReference",
    "SimpleSpeakerListener",
    "SimpleSpread",
    "SimpleTag",
    "SimpleWorldComm",
    "Transport",
    "Wheel",
    "WindFlocking",
]
