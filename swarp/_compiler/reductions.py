"""Reductions over generators, and long list comprehensions.

Each becomes a function of its own, in a form that Warp differentiates exactly at any length: a sum
or a list is only returned, and an extreme is recomputed at the turn where it was found.
"""

from __future__ import annotations

import ast
import functools
import math
from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import warp as wp

from swarp._compiler import bounds, checks, kinds, loops, merging, operators, vectors
from swarp._compiler.builder import Builder, Loop
from swarp._compiler.kinds import INT, REAL
from swarp._compiler.source import Source
from swarp._compiler.values import (
    ZERO,
    Code,
    Items,
    Packed,
    Static,
    Value,
    as_items,
    describe,
    is_known,
    scalar_type,
    width,
)
from swarp._core import intrinsics
from swarp._core.errors import ScenarioError

Comprehension = ast.GeneratorExp | ast.ListComp

# `for ITEM in _items` stands for all the clauses of a comprehension, and TERM for its element.
_FIRST = """
def first() -> Discrete:
    for ITEM in _items:
        return TERM, ITEM
    return False, False
"""

_SUM = """
def total(_total):
    for ITEM in _items:
        _total = _total + TERM
    return _total
"""

_COUNT = """
def search(_wanted) -> bool:
    _count = 0
    for ITEM in _items:
        _count += _bool(TERM) if _wanted else not TERM
    return _count > 0
"""

_FIND = """
def search(_wanted) -> bool:
    for ITEM in _items:
        if _bool(TERM) == _wanted:
            return True
    return False
"""

_ANY_TURN = """
def any_turn() -> bool:
    for ITEM in _items:
        return True
    return False
"""

_EXTREME = """
def extreme(_best, _least):
    for ITEM in _items:
        _value = TERM
        _best = _value if (_value < _best if _least else _value > _best) else _best
    return _best
"""

_INDEX = """
def index(_best, _least) -> int:
    _index = -1
    for ITEM in _items:
        _value = TERM
        if _value < _best if _least else _value > _best:
            _index, _best = ITEM, _value
    return _index
"""

_TURN = _INDEX.replace("ITEM in _items", "_turn, ITEM in _items").replace("= ITEM", "= _turn")

_AT_TURN = """
def term(_turn, _none, _that_turn):
    if _turn < 0:
        return _none
    for ITEM in _that_turn:
        return TERM
"""

_COLLECT = """
def collect(_size, _turns):
    _result = _wp.vector(0.0, length=_size * _turns)
    for _turn, ITEM in _items:
        _part = _vector(TERM)
        for _k in _unrolled(_size) if _size <= _WIDE else _range(_size):
            _result[_turn * _size + _k] = _part[_k]
    return _result
"""

_NAMES = {
    "_bool": bool,
    "_range": range,
    "_wp": wp,
    "_WIDE": vectors.WIDE,
    "_vector": intrinsics.vector,
    "_unrolled": intrinsics.unrolled,
}

REDUCERS = (sum, min, max, any, all, intrinsics.argmin, intrinsics.argmax)


@functools.cache
def _outline(outer: Source, node: Comprehension, template: str, used: tuple[str, ...]) -> Source:
    """A template filled in. Its parameters are its own, then `_items`, then the locals `used`."""
    tree = ast.parse(template).body[0]
    assert isinstance(tree, ast.FunctionDef)
    for each in ast.walk(tree):
        ast.copy_location(each, node)
    tree.args.args += [ast.arg(name) for name in ("_items", *used)]
    head = node.generators[0]
    simple = isinstance(head.target, ast.Name)

    class Fill(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            if name.id == "ITEM":
                return head.target if simple or isinstance(name.ctx, ast.Store) else ast.Constant(0)
            return node.elt if name.id == "TERM" else name

        def visit_For(self, loop: ast.For) -> ast.stmt:
            ours = ast.unparse(loop.iter) == "_items"
            self.generic_visit(loop)
            for clause in reversed(node.generators if ours else []):
                for test in reversed(clause.ifs):
                    loop.body = [ast.copy_location(ast.If(test, loop.body, []), node)]
                if clause is not head:
                    inner = ast.For(clause.target, clause.iter, loop.body, [])
                    loop.body = [ast.copy_location(inner, node)]
            return loop

    names: Any = ChainMap(_NAMES, outer.names)  # type: ignore[arg-type]
    return Source(Fill().visit(tree), outer.file, names)


def _free_names(node: ast.AST) -> set[str]:
    """The names that an expression reads from the function around it."""
    if isinstance(node, ast.Name):
        return {node.id}
    if not isinstance(node, Comprehension | ast.DictComp):
        return set().union(*map(_free_names, ast.iter_child_nodes(node)))
    return _inner_names(node) | _free_names(node.generators[0].iter)


def _inner_names(node: Comprehension | ast.DictComp) -> set[str]:
    """The same for a comprehension, but for its first iterable, which is evaluated outside it."""
    clauses = node.generators
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    parts += [test for clause in clauses for test in clause.ifs]
    parts += [clause.iter for clause in clauses[1:]]
    own = set().union(*(_free_names(clause.target) for clause in clauses))
    return set().union(*map(_free_names, parts)) - own


class _Outlined:
    """A comprehension, whose first iterable has been evaluated."""

    def __init__(self, b: Builder, node: Comprehension, items: Value) -> None:
        self.b, self.node, self.items = b, node, items
        self.used = tuple(sorted(_inner_names(node) & (b.source.locals | b.locals.keys())))
        self.values = [b.visit(ast.Name(name)) for name in self.used]

    def run(self, template: str, *args: Any, items: Value | None = None) -> Value:
        source = _outline(self.b.source, self.node, template, self.used)
        return self.b.call(source, *args, items or self.items, *self.values)

    def sample(self) -> tuple[Value, Value, set[str]]:
        """Stand-ins for any term and any item, and the fields that computing them stores to."""
        roll_back, first = self.b.checkpoint(), len(self.b.routine.accesses)
        term, item = vectors.elements(self.b, self.run(_FIRST))
        stored = {access.field.name for access in self.b.routine.accesses[first:] if access.store}
        roll_back()
        return term, item, stored


def reduce(b: Builder, reducer: Any, node: Comprehension, extra: Value | None) -> Value:
    """`reducer(node)`. `extra` is a sum's start, or an extreme's default."""
    outlined = _Outlined(b, node, b.evaluated(b.visit(node.generators[0].iter)))
    if reducer is sum:
        return outlined.run(_SUM, extra or ZERO)
    if reducer in (any, all):
        # Counting has no branch, but it must not run a check or a store that Python would skip.
        roll_back, first = b.checkpoint(), len(b.routine.accesses)
        found = outlined.run(_COUNT, reducer is any)
        if any(access.store for access in b.routine.accesses[first:]):
            roll_back()
            found = outlined.run(_FIND, reducer is any)
        return found if reducer is any else operators.unary(b, ast.Not(), found)

    term, item, stored = outlined.sample()
    if not (kind := scalar_type(term)):
        raise TypeError(f"{reducer.__name__}() compares numbers, not {describe(term)}")
    least = reducer in (min, intrinsics.argmin)
    worst = Static(math.inf if least else -math.inf)
    if reducer in (intrinsics.argmin, intrinsics.argmax):
        if not isinstance(node.generators[0].target, ast.Name) or node.generators[1:]:
            raise TypeError(f"{reducer.__name__}() takes one `for` with one variable")
        index = b.lower(outlined.run(_INDEX, worst, least))
        return replace(index, bounds=bounds.spanning([-1, *b.lower(item).bounds]))
    span = loops.as_range(outlined.items)
    if kinds.is_integral(kind) and not is_known(term):
        best = outlined.run(_EXTREME, bounds.HIGHEST if least else -bounds.HIGHEST, least)
        best = replace(b.convert(best, INT), bounds=b.convert(term, INT).bounds)
        return _or_default(outlined, best, extra, f"{reducer.__name__}() has no terms")
    if b.adjoint and span and not (span.numbered or node.generators[1:] or stored - {"fault"}):
        turn = outlined.run(_TURN, worst, least, items=replace(span, numbered=ZERO))
        turn = b.evaluated(turn)
        best = outlined.run(_AT_TURN, turn, worst, replace(span, only=turn))
    else:
        best = outlined.run(_EXTREME, worst, least)
    return _or_default(outlined, best, extra, "") if extra else best


def _or_default(outlined: _Outlined, best: Value, default: Value | None, cause: str) -> Value:
    b, span, [head, *more] = outlined.b, loops.as_range(outlined.items), outlined.node.generators
    if span and loops.known_range(span) and not (head.ifs or more):
        return best
    best, found = b.evaluated(best), operators.truth(b, outlined.run(_ANY_TURN))
    if found is True:
        return best
    found = b.reusable(b.lower(operators.as_value(found)))
    if default is None:
        checks.expect(b, found, cause)
    return merging.select(b, found, best, default or ZERO)


def each_item(
    b: Builder, node: Comprehension | ast.DictComp, take: Callable[[], None], items: Value
) -> None:
    """Write out a comprehension that runs through `items`, calling `take` for each element."""
    names = set().union(*(_free_names(clause.target) for clause in node.generators))
    outer = {name: b.locals[name] for name in names & b.locals.keys()}

    def through(depth: int, turns: list[Value], first: int = 0) -> None:
        clause = node.generators[depth]
        for turn, item in enumerate(turns, first):
            b.loops.append(Loop(b.lower(Static(turn))))
            b.assign(clause.target, item, own_scope=True)
            if all(_known_truth(b, test) for test in clause.ifs):
                if depth + 1 == len(node.generators):
                    take()
                else:
                    through(depth + 1, loops.turns(b, b.visit(node.generators[depth + 1].iter)))
            b.loops.pop()

    through(0, loops.turns(b, items))
    b.locals = {name: value for name, value in b.locals.items() if name not in names} | outer


def _known_truth(b: Builder, test: ast.expr) -> bool:
    if not isinstance(known := b.truth(test), bool):
        raise TypeError(
            f"a list's length is fixed, so `{ast.unparse(test)}` must be known at compile time"
        )
    return known


@functools.cache
def _one_turn(node: Comprehension) -> ast.ListComp:
    """The same comprehension, with a list of all that a turn of its first clause adds."""
    head, *inner = node.generators
    turn = ast.ListComp(node.elt, inner) if inner else ast.List([node.elt], ast.Load())
    return ast.copy_location(ast.ListComp(ast.copy_location(turn, node), [head]), node)


def _is_floats(value: Value) -> bool:
    if items := as_items(value):
        return all(map(_is_floats, items.values))
    return isinstance(value, Code) and value.type in (REAL, kinds.vector(width(value)))


def packed(b: Builder, node: Comprehension, items: Value) -> Packed | None:
    """A long comprehension of floats as one vector that a loop fills, if it can be one."""
    span, head = loops.as_range(items), node.generators[0]
    known = span and loops.known_range(span)
    if not span or not known or len(known) <= vectors.WIDE or head.ifs or span.numbered:
        return None
    roll_back, each = b.checkpoint(), _one_turn(node)
    try:
        b.assign(
            head.target, Code("_", INT, bounds.spanning([known[0], known[-1]])), own_scope=True
        )
        period = b.floats_lowered(b.visit(each.elt))
        roll_back()
        if isinstance(period, Items) and _is_floats(period) and width(period):
            outlined = _Outlined(b, each, replace(span, numbered=ZERO))
            return Packed(b.lower(outlined.run(_COLLECT, width(period), len(known))), period)
    except (ScenarioError, TypeError):
        roll_back()
    return None
