"""The Multi-Agent Particle Environments, equal to those of mpe2 1.2.0."""

from swarp.scenarios.mpe.base import Mpe
from swarp.scenarios.mpe.tasks import (
    Simple,
    SimpleAdversary,
    SimpleCrypto,
    SimplePush,
    SimpleReference,
    SimpleSpeakerListener,
    SimpleSpread,
    SimpleTag,
    SimpleWorldComm,
)

__all__ = [
    "Mpe",
    "Simple",
    "SimpleAdversary",
    "SimpleCrypto",
    "SimplePush",
    "SimpleReference",
    "SimpleSpeakerListener",
    "SimpleSpread",
    "SimpleTag",
    "SimpleWorldComm",
]
