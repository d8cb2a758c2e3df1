"""Passes over generated code: dead assignments, and loops whose gradient Warp would get wrong.

Warp's adjoint does not rerun a loop before it reverses the code that follows. So in the reverse
pass a value that leaves a loop, or passes from one turn to the next, is stale. That is harmless
while it is only added to, moved or returned, since the adjoints of those need no values.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from swarp._compiler.routine import Access

_MOVES = re.compile(r"real|_vec\d+|_join\w+")


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _is_removable(node: ast.AST) -> bool:
    """Whether it only sets a variable. Whatever has an effect takes the table, `_t`."""
    simple = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    return simple and "_t" not in _names(node)


def remove_dead_code(function: ast.FunctionDef) -> None:
    """Drop the assignments to variables that nothing needs."""
    sources: dict[str, set[str]] = {}
    needed: list[str] = []
    for node in _statements(function):
        if isinstance(node, ast.Assign) and _is_removable(node):
            sources.setdefault(ast.unparse(node.targets[0]), set()).update(_names(node.value))
        else:
            needed += (name for part in _expressions(node) for name in _names(part))
    while needed:
        needed += sources.pop(needed.pop(), ())

    def sweep(block: list[ast.stmt]) -> list[ast.stmt]:
        kept = []
        for node in block:
            if isinstance(node, ast.If | ast.For | ast.While):
                node.body = sweep(node.body) or [ast.copy_location(ast.Pass(), node)]
                node.orelse = sweep(node.orelse)
            if not (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in sources):
                kept.append(node)
            elif not _is_removable(node):
                kept.append(node)
        return kept

    function.body = sweep(function.body) or [ast.copy_location(ast.Pass(), function)]


def _statements(owner: ast.AST) -> Iterator[ast.stmt]:
    for node in [*getattr(owner, "body", ()), *getattr(owner, "orelse", ())]:
        yield node
        yield from _statements(node)


def _expressions(statement: ast.stmt) -> list[ast.expr]:
    return [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr)]


def _needed_values(node: ast.expr) -> set[str]:
    """The variables whose values the adjoint of an expression needs."""
    match node:
        case ast.Name():
            return set()
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _needed_values(left) | _needed_values(right)
        case ast.UnaryOp(ast.USub(), operand):
            return _needed_values(operand)
        case ast.Subscript(vector, index):
            return _needed_values(vector) | _names(index)
        case ast.Tuple(parts):
            return set().union(*map(_needed_values, parts))
        case ast.Call(ast.Name(name), parts) if _MOVES.fullmatch(name):
            return set().union(*map(_needed_values, parts))
        case ast.Call(ast.Name(name), [*indices, value]) if name.startswith("_unstore"):
            return _needed_values(value).union(*map(_names, indices))
    return _names(node)


def is_exact(function: ast.FunctionDef, carried: set[str]) -> bool:
    """Whether the gradient needs no value that depends on a loop's `carried` variables."""
    needed: list[str] = []
    sources: dict[str, set[str]] = {}
    for node in _statements(function):
        for part in _expressions(node):
            needed += _names(part) if isinstance(node, ast.If | ast.For) else _needed_values(part)
        if isinstance(node, ast.Assign):
            target = node.targets[0]
            for name in _names(target.value if isinstance(target, ast.Subscript) else target):
                sources.setdefault(name, set()).update(_names(node.value))
    while needed:
        if (name := needed.pop()) in carried:
            return False
        needed += sources.pop(name, ())
    return True


def shared_by_turns(accesses: Sequence[Access], variable: str) -> set[str]:
    """The fields in which one turn of a loop may load what another has stored.

    That is all that it stores to, but for those with an axis always indexed by its `variable`.
    """
    result = set()
    for name in {access.field.name for access in accesses if access.store}:
        axes = zip(*(a.indices for a in accesses if a.field.name == name), strict=False)
        if not any(set(axis) == {variable} for axis in axes):
            result.add(name)
    return result
