"""`sum`, `min`, `max`, `any`, `all`, `argmin` and `argmax` over generator expressions.

Each becomes a function of its own, in a form that Warp differentiates exactly at any length:
a sum is only returned, and an extreme is recomputed from the index where it was found.
"""

from __future__ import annotations

import ast
import copy
import math
from collections.abc import Callable
from typing import Any

from swarp._core import intrinsics

_SUM = """
def total():
    if int(0) > 0:  # never runs: it only reveals the type of a term
        ITEM = int(0)
        _probe = TERM
    _total = type(_probe)(0)
    for ITEM in ITEMS:
        if KEEP:
            _total += TERM
    return _total
"""

_SEARCH = """
def {name}() -> bool:
    _count = 0
    for ITEM in ITEMS:
        if KEEP:
            _count += int({negate} TERM)
    return _count {test} 0
"""

_INDEX = """
def {name}() -> int:
    _index = -1
    _best = {sign}_INF
    for ITEM in ITEMS:
        if KEEP:
            _value = float(TERM)
            if _value {test} _best:
                _index = ITEM
                _best = _value
    return _index
"""

_EXTREME = """
def {name}():
    _best = {sign}_INF
    for ITEM in ITEMS:
        if KEEP:
            _value = float(TERM)
            _best = _value if _value {test} _best else _best
    return _best
"""

_EXTREME_FROM_INDEX = """
def {name}():
    ITEM = _{index}(GENERATOR)
    if ITEM < 0:
        return {sign}_INF
    return float(TERM)
"""

_LEAST, _GREATEST = {"sign": "", "test": "<"}, {"sign": "-", "test": ">"}

_FORWARD: dict[Callable[..., Any], str] = {
    sum: _SUM,
    any: _SEARCH.format(name="some", negate="", test=">"),
    all: _SEARCH.format(name="every", negate="not", test="=="),
    min: _EXTREME.format(name="least", **_LEAST),
    max: _EXTREME.format(name="greatest", **_GREATEST),
    intrinsics.argmin: _INDEX.format(name="argmin", **_LEAST),
    intrinsics.argmax: _INDEX.format(name="argmax", **_GREATEST),
}
_ADJOINT = _FORWARD | {
    min: _EXTREME_FROM_INDEX.format(name="least", index="argmin", **_LEAST),
    max: _EXTREME_FROM_INDEX.format(name="greatest", index="argmax", **_GREATEST),
}

NAMES = {"_INF": math.inf, "_argmin": intrinsics.argmin, "_argmax": intrinsics.argmax}
"""What the templates refer to."""


def outline(reducer: Any, generator: ast.GeneratorExp, *, adjoint: bool) -> ast.FunctionDef:
    """A function without parameters that computes `reducer(generator)`."""
    loop, *more = generator.generators
    if reducer not in _FORWARD:
        raise TypeError("a generator can go only to sum, min, max, any, all, argmin or argmax")
    if more or not isinstance(loop.target, ast.Name):
        raise TypeError("a reduction takes one `for` with one variable; nest reductions for more")
    item = loop.target.id
    keep = ast.BoolOp(ast.And(), [ast.Constant(True), *loop.ifs])
    parts = {"TERM": generator.elt, "ITEMS": loop.iter, "KEEP": keep, "GENERATOR": generator}

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            if node.id in parts:
                return copy.deepcopy(parts[node.id])
            return ast.Name(item, node.ctx) if node.id == "ITEM" else node

    tree: ast.FunctionDef = Fill().visit(
        ast.parse((_ADJOINT if adjoint else _FORWARD)[reducer]).body[0]
    )
    for node in ast.walk(tree):
        ast.copy_location(node, generator)
    return tree
