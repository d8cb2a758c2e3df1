"""Counter-based random numbers, with a stream for each env.

A number depends on the env's stream, its episode and step, an entity `i` and a `draw`, and on
nothing else. Without a `draw`, each place in a hook's code, and each turn of the loops around it,
has a number of its own. With one, the same arguments give the same number. Draws from 0 to 65535
are the scenario's; the engine uses others.
"""

import math
from typing import Any

import warp as wp

from swarp._core.fields import Sim, real, vec2
from swarp._core.intrinsics import call_site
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


def _unit_square(self: Sim, e: int, i: int, word: wp.uint64, step: int) -> vec2:
    """A point of [0, 1)², on a grid of 24 bits so that float32 and float64 agree."""
    counter = (wp.uint64(step) << wp.uint64(32)) + wp.uint64(i)
    bits = mix(mix(wp.uint64(self.episode_key[e]), counter), word)
    x = int(bits >> wp.uint64(40))
    y = int(bits & wp.uint64(0xFFFFFF))
    return vec2(real(x), real(y)) * 2.0**-24


def _drawn(self: Sim, e: int, i: int, draw: Any) -> vec2:
    if not (draw is None or isinstance(draw, int)):
        raise TypeError("the number of a draw must be an int: without one, write low=..., high=...")
    return _unit_square(self, e, i, call_site() if draw is None else wp.uint64(draw), self.steps[e])


def _between(unit: Any, low: Any, high: Any) -> Any:
    if high is None and isinstance(low, int):  # `uniform(self, e, i, 0, 10)` has a draw, not a low
        raise TypeError("give both low=... and high=...")
    if low is None:
        return unit if high is None else high * unit
    return low + ((1.0 if high is None else high) - low) * unit


def uniform(
    self: Sim, e: int, i: int = 0, draw: Any = None, low: Any = None, high: Any = None
) -> real:
    """A number from `low`, by default 0, up to `high`, by default 1."""
    return _between(_drawn(self, e, i, draw)[0], low, high)


def uniform2(
    self: Sim, e: int, i: int = 0, draw: Any = None, low: Any = None, high: Any = None
) -> vec2:
    """Two such numbers. `low` and `high` are numbers or vectors."""
    return _between(_drawn(self, e, i, draw), low, high)


def uniform_box(self: Sim, e: int, half: Any, *, i: int = 0, draw: Any = None) -> vec2:
    """A point within ±`half`, which is a number or a vector."""
    return (_drawn(self, e, i, draw) * 2.0 - 1.0) * half


def uniform_angle(self: Sim, e: int, *, i: int = 0, draw: Any = None) -> real:
    """An angle from 0 up to 2π."""
    return math.tau * _drawn(self, e, i, draw)[0]


def uniform_int(self: Sim, e: int, count: int, *, i: int = 0, draw: Any = None) -> int:
    """An integer from 0 to `count` - 1, for a `count` of up to 2**24."""
    return wp.clamp(int(_drawn(self, e, i, draw)[0] * count), 0, count - 1)


def normal2(self: Sim, e: int, i: int = 0, draw: Any = None) -> vec2:
    """Two independent standard normal numbers."""
    return _box_muller(_drawn(self, e, i, draw))


def episode_normal2(self: Sim, e: int, i: int, draw: int) -> vec2:
    """Two standard normal numbers that stay the same throughout an episode."""
    return _box_muller(_unit_square(self, e, i, wp.uint64(draw), 0))


def _box_muller(unit: vec2) -> vec2:
    return direction(2.0 * math.pi * unit[1]) * wp.sqrt(-2.0 * wp.log(1.0 - unit[0]))


def normal(self: Sim, e: int, i: int = 0, draw: Any = None) -> real:
    """A standard normal number."""
    return normal2(self, e, i, draw)[0]
