"""Float32 `sin`, `cos`, `atan2`, `log` and `exp` as polynomials, which, unlike calls, vectorise.

The first three are within a few units in the last place of 1, for angles of up to 10,000 radians.
"""

import math

NAMES = ("sin", "cos", "atan2", "log", "exp")

# The sine of x = r + turns * pi, with pi in three parts whose first two products are exact.
_SINE = """
const float r = x - turns * 3.140625f - turns * 9.67502593994140625e-4f - turns * 1.5099580253e-7f;
const float c = r > 1.5708f ? 1.5708f : r < -1.5708f ? -1.5708f : r, s = c * c;
const float tail = {sine};
return (c + c * s * tail) * (1.0f - 4.0f * (0.5f * whole - floorf(0.5f * whole)));
"""

_ATAN2 = """
const float ax = fabsf(x), ay = fabsf(y), low = ax < ay ? ax : ay, high = ax < ay ? ay : ax;
const float z = low / (high == 0.0f ? 1.0f : high), s = z * z;
const float octant = z + z * s * ({arc});
const float quadrant = ax < ay ? 1.57079632679f - octant : octant;
const float half = x < 0.0f ? 3.14159265359f - quadrant : quadrant;
return y < 0.0f ? -half : half;
"""

# The logarithm of x = m * 2^n, with m between sqrt(1/2) and sqrt(2), by the series of atanh.
_LOG = """
union { float real; int bits; } m, special;
const bool small = x < 1e-30f;
m.real = small ? x * 16777216.0f : x;
const int n = (int)((unsigned)m.bits - 0x3f3504f3u) >> 23;
m.bits = (int)((unsigned)m.bits - ((unsigned)n << 23));
const float z = (m.real - 1.0f) / (m.real + 1.0f), s = z * z, twos = (float)(small ? n - 24 : n);
const float tail = 0.666666667f + s * (0.4f + s * (0.285714286f + s * 0.222222222f));
const float usual = twos * 0.693359375f + (2.0f * z + (z * s * tail - twos * 2.12194440e-4f));
special.bits = x == 0.0f ? (int)0xff800000u : x > 0.0f ? 0x7f800000 : 0x7fc00000;
return x > 0.0f && x <= 3.402823466e38f ? usual : special.real;
"""

# The exponential of x = r + n * log(2). Its power of two is made in two halves, which reach both
# the denormal numbers and infinity.
_EXP = """
union {{ float real; int bits; }} low, high;
const float c = x > -105.0f ? x < 89.0f ? x : 89.0f : -105.0f, n = floorf(c * 1.44269504f + 0.5f);
const float s = c - n * 0.693359375f + n * 2.12194440e-4f;
const int half = (int)n >> 1;
low.bits = (half + 127) << 23;
high.bits = ((int)n - half + 127) << 23;
return x == x ? (1.0f + (s + s * s * ({series}))) * low.real * high.real : x;
"""


def _horner(*coefficients: float) -> str:
    first, *rest = coefficients
    return f"{first!r}f + s * ({_horner(*rest)})" if rest else f"{first!r}f"


_sine = _SINE.format(sine=_horner(-0.166666571, 0.00833301729, -0.000198066148, 2.60005385e-06))
_sin = f"const float whole = floorf(x * 0.318309886f + 0.5f), turns = whole; {_sine}"
_cos = f"const float whole = floorf(x * 0.318309886f) + 1.0f, turns = whole - 0.5f; {_sine}"
_atan2 = _ATAN2.format(
    arc=_horner(
        -0.33331659,
        0.199627037,
        -0.139765806,
        0.0979423026,
        -0.0577735275,
        0.0230400909,
        -0.00435539295,
    )
)
_exp = _EXP.format(series=_horner(*(1 / math.factorial(k) for k in range(2, 8))))
_atan2_slope = """
const float squared = x * x + y * y;
if (squared > 0.0f) { adj_y += adj_ret * x / squared; adj_x -= adj_ret * y / squared; }
"""


def _at_once(snippet: str) -> str:
    return f"[&]() {{ {snippet} }}()"


SOURCE = {
    4: f"""
@wp.func_native({_sin!r}, {f"adj_x += adj_ret * {_at_once(_cos)};"!r})
def _sin(x: real) -> real: ...

@wp.func_native({_cos!r}, {f"adj_x -= adj_ret * {_at_once(_sin)};"!r})
def _cos(x: real) -> real: ...

@wp.func_native({_atan2!r}, {_atan2_slope!r})
def _atan2(y: real, x: real) -> real: ...

@wp.func_native({_LOG!r}, "adj_x += adj_ret / x;")
def _log(x: real) -> real: ...

@wp.func_native({_exp!r}, {f"adj_x += adj_ret * {_at_once(_exp)};"!r})
def _exp(x: real) -> real: ...
""",
    8: "".join(
        f"\n@wp.func(inline=True)\ndef _{name}({args}):\n    return wp.{name}({used})\n"
        for name, args, used in (
            ("sin", "x: real", "x"),
            ("cos", "x: real", "x"),
            ("log", "x: real", "x"),
            ("exp", "x: real", "x"),
            # As in float32, the sign of a zero does not count: the fused schedule's loads drop it.
            ("atan2", "y: real, x: real", "y + real(0.0), x + real(0.0)"),
        )
    ),
}
"""Warp source that defines each of `NAMES` after an underscore, by the bytes in a float."""
