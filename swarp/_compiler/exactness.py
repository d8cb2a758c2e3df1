"""Passes over generated code: dead assignments, and loops whose gradient Warp would get wrong.

Warp's adjoint does not rerun a loop before it reverses the code that follows. So in the reverse
pass a value that leaves a loop, or passes from one turn to the next, is stale. That is harmless
while it is only added to, moved or returned, since the adjoints of those need no values.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from swarp._compiler.routine import Access

_MOVES = re.compile(r"real|_vec\d+|_join\w+")


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def remove_dead_code(function: ast.FunctionDef) -> set[str]:
    """Drop the assignments to variables that nothing needs. Returns the names still in use."""
    sources: dict[str, set[str]] = {}
    removable: dict[ast.stmt, str] = {}
    needed: list[str] = []
    for node in statements(function):
        names = set[str]().union(*map(_names, _expressions(node)))
        match node:
            case ast.Assign([ast.Name(target)]) if "_t" not in names:  # effects take the table
                sources.setdefault(target, set()).update(names)
                removable[node] = target
            case _:
                needed += names
    used = set()
    while needed:
        used.add(name := needed.pop())
        needed += sources.pop(name, ())

    def sweep(owner: Any) -> None:
        for name in {"body", "orelse"}.intersection(owner._fields):
            kept = [node for node in getattr(owner, name) if removable.get(node) not in sources]
            setattr(owner, name, kept)
            for node in kept:
                sweep(node)
        if getattr(owner, "body", None) == []:
            owner.body.append(ast.copy_location(ast.Pass(), owner))

    sweep(function)
    return used


def statements(owner: ast.AST) -> Iterator[ast.stmt]:
    """Every statement under `owner`, in the order of its source."""
    for node in [*getattr(owner, "body", ()), *getattr(owner, "orelse", ())]:
        yield node
        yield from statements(node)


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
    for node in statements(function):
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
