"""Random programs give Python's values and gradients. `fuzzing.py` also runs longer series."""

import textwrap

import numpy as np
from fuzzing import fuzz, judge
from random_programs import program

HELPERS = """
def pair(x):
    return x * x, 3 * x

def product(both):
    return both[0] * both[1]

def noting(self, e, x) -> bool:
    self.out[e, 0] += x * x
    return x > 0

def halved(x) -> int:
    return x / 2

def total(*terms, scale=1):
    return scale * sum(terms)
"""

# Forms that Warp by itself gets wrong or refuses. A semicolon starts a new line.
PITFALLS = [
    "lo, hi = x, x;for j in range(5):; lo = min(lo, self.x[e, j]); hi = max(hi, self.x[e, j]);"
    "return lo + 2 * hi",
    "for j in range(3):; x, y = y, x * y;return x - 2 * y",
    "t = pair(x);return t[0] * y + product(pair(y))",
    "return self.gain * y + noting(self, e, x) + halved(x * y)",
    "return max(self.x[e, j] * j for j in range(-3, 2)) + "
    "sum(self.x[e, j] for j in range(k, -4, -1))",
    "s = 0;for j in range(3):; j += 1; s += j * self.x[e, j];return s * j",
    "return (v % 0.75)[0] + (v - 1.0) @ v + x % (y * y + 1)",
    "seen = [x] + [y];seen += [x * y];seen.append(k);"
    "return seen[1] * seen[2] + len(seen) + seen[-1]",
    "return (k or 7) + (k > 0 and x) + any(j * x for j in range(2)) + ((x > 0) is True)",
    "return 5 * x + x**2 + max(x, 0) + min(x, y, k) + 0.1 * (x > 0.5) + "
    "math.exp(x) + (k in (1, 3))",
    "a, b = v;w = vec3(x, y, a);w[0:2] = v * b;return w[0] * w[1] * w[2] * HALF",
    "for j in range(4):; if self.x[e, j] > 1:;  break; x *= y;return x",
    "return total(x, y, scale=k) + total(*v) + sorted([x, y, 0])[1] + sum(map(abs, v))",
    "parts = {f'p{j}': x * j for j in range(3)} | {'p0': y};return math.prod(parts.values())",
]


def written(seed):
    if seed >= len(PITFALLS):
        return program(seed)
    body = f"x, y, k, v = self.x[e, 0], self.x[e, 1], self.n[e, 0], self.v[e];{PITFALLS[seed]}"
    lines = textwrap.indent(body.replace(";", "\n"), "    ")
    return f"{HELPERS * (seed == 0)}\ndef program_{seed}(self, e):\n{lines}\n"


def test_known_pitfalls_and_random_programs_mean_what_python_means(tmp_path):
    report = fuzz(range(70), tmp_path, write=written)
    assert not report.differences
    assert report.smooth >= set(range(len(PITFALLS)))
    assert report.counts["compiled"] > 60
    assert report.counts["gradients"] > 400
    assert report.counts["errors"] > 0


def test_the_judge_sees_a_wrong_value_a_wrong_slope_and_a_wrong_check():
    def square(self, e):
        return self.x[e, self.n[e, 0]] ** 2

    def verdict(index=0, value=9.0, failed=False, slope=6.0):
        inputs = np.full(7, 3.0), np.array([index]), np.ones(7), np.ones(4)
        return judge(square, *inputs, np.array([value, 0, 0, 0]), failed, slope)

    assert verdict() == "gradients"
    assert verdict(index=9, failed=True) == "errors"
    assert verdict(value=9.000001).startswith("it gives")
    assert verdict(slope=6.01).startswith("its slope")
    assert verdict(failed=True).startswith("a check failed")
    assert verdict(index=9).startswith("no check failed")
