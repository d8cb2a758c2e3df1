"""The script of the red team in VMAS's football. Reds attack the net on the left."""

import math
from typing import Any

from swarp import device as d
from swarp import real, vec2

NET = (-1.5375, 0.0)


def unit(v: vec2) -> vec2:
    return v * (1.0 / d.norm(v))


def _effort(self: Any, e: int, i: int) -> real:
    """How hard it is for a red to take the ball towards the net."""
    p, ball = self.pos[e, i], self.pos[e, self.ball]
    lead = ball - p + (self.vel[e, self.ball] - self.vel[e, i]) * 0.5
    return d.norm(lead) - 0.5 * (unit(ball - p) @ unit(d.vector(NET) - p))


def _on_pitch(q: vec2) -> vec2:
    most = 1.575 if abs(q[1]) < 0.15 else 1.475
    return vec2(d.clamp(q[0], -most, most), d.clamp(q[1], -0.725, 0.725))


def _rating(self: Any, e: int, i: int, q: vec2) -> real:
    """How good a place `q` is for a red that is off the ball."""
    to_ball, net = self.pos[e, self.ball] - q, d.vector(NET)
    toward = unit(to_ball)
    near = math.exp(-2.0 * (to_ball @ to_ball) ** 2)
    behind = min(1.25 + toward @ unit(net - q), 1.0) + max(toward @ (q + net), 0.0)
    crowding = sum(math.exp(-10.0 * d.norm(self.pos[e, j] - q)) * (j != i) for j in self.reds())
    walls = vec2(math.exp(-8.0 * (1.5 - abs(q[0]))), math.exp(-8.0 * (0.75 - abs(q[1]))))
    return near + behind - math.sqrt(crowding + 1e-18) - d.norm(walls)


def _best_place(self: Any, e: int, i: int) -> vec2:
    ball = self.pos[e, self.ball]
    best = _on_pitch(ball + self.post[e, i])
    rating = _rating(self, e, i, best)
    for centre in (ball, self.pos[e, i]):
        q = _on_pitch(centre + d.normal2(self, e) * 0.5)
        other = _rating(self, e, i, q)
        best, rating = best + (q - best) * (other > rating), max(rating, other)
    return best


def _steering(p: vec2, v: vec2, target: vec2, start: vec2, end: vec2) -> vec2:
    """The action that follows a cubic Hermite curve from `p`, a hundredth of the way along it."""
    t = 0.01
    ahead = (
        (target - p) * (3 * t**2 - 2 * t**3) + start * (t**3 - 2 * t**2 + t) + end * (t**3 - t**2)
    )
    pace = (
        (target - p) * (6 * t - 6 * t**2)
        + start * (3 * t**2 - 4 * t + 1)
        + end * (3 * t**2 - 2 * t)
    )
    return (ahead + pace - v) * 12.5


def play(self: Any, e: int, i: int) -> vec2:
    """The red that is best placed dribbles, and the others go to the best of three places."""
    p, v, ball = self.pos[e, i], self.vel[e, i], self.pos[e, self.ball]
    own = _effort(self, e, i)
    carries = float(not any(j != i and _effort(self, e, j) < own for j in self.reds()))
    aim = unit(d.vector(NET) - ball)
    approach = unit(ball - aim * (0.6 * d.norm(ball - p)) - p)
    kick, place = ball - unit(aim + approach * 0.5) * 0.0315, _best_place(self, e, i)
    walk = unit(place - p) * (d.norm(place - p) >= 0.1)
    target = place + (kick - place) * carries
    self.post[e, i] = target - ball
    start = walk + (approach * 0.32 - walk) * carries
    return _steering(p, v, target, start, aim * (0.32 * carries))
