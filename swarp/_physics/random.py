"""Counter-based random numbers, with a stream for each env.

A number depends on the env's stream, its episode and step, an entity `i` and a `draw` that the
caller picks, and on nothing else: the same arguments give the same number. Draws from 0 to 65535
are the scenario's; the engine uses others.
"""

import math

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.maths import direction

GOLDEN = 0x9E3779B97F4A7C15
MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
DRAWS = 1 << 16


def mix(key: wp.uint64, word: wp.uint64) -> wp.uint64:
    """Output number `word` of the SplitMix64 generator seeded with `key`."""
    x = key + (word + wp.uint64(1)) * wp.uint64(GOLDEN)
    x = (x ^ (x >> wp.uint64(30))) * wp.uint64(MIXERS[0])
    x = (x ^ (x >> wp.uint64(27))) * wp.uint64(MIXERS[1])
    return x ^ (x >> wp.uint64(31))


def episode_key(self: Sim, e: int, episode: int) -> wp.int64:
    """The hash of (seed, global env index, episode)."""
    stream = mix(mix(wp.uint64(self.seed[e]), wp.uint64(0)), wp.uint64(self.env_index[e]))
    return wp.int64(mix(stream, wp.uint64(episode)))


def uniform2(self: Sim, e: int, i: int, draw: int) -> vec2:
    """A point of [0, 1)², on a grid of 24 bits so that float32 and float64 agree."""
    counter = (wp.uint64(self.steps[e]) << wp.uint64(32)) + wp.uint64(i)
    bits = mix(mix(wp.uint64(self.episode_key[e]), counter), wp.uint64(draw))
    x = int(bits >> wp.uint64(40))
    y = int(bits & wp.uint64(0xFFFFFF))
    return vec2(real(x), real(y)) * 2.0**-24


def uniform(self: Sim, e: int, i: int, draw: int, low: real = 0.0, high: real = 1.0) -> real:
    """A number in [low, high)."""
    unit = uniform2(self, e, i, draw)
    return low + (high - low) * unit[0]


def normal2(self: Sim, e: int, i: int, draw: int) -> vec2:
    """Two independent standard normal numbers."""
    unit = uniform2(self, e, i, draw)
    return direction(2.0 * math.pi * unit[1]) * wp.sqrt(-2.0 * wp.log(1.0 - unit[0]))


def normal(self: Sim, e: int, i: int, draw: int) -> real:
    """A standard normal number."""
    pair = normal2(self, e, i, draw)
    return pair[0]
