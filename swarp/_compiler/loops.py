"""Which loops Warp differentiates correctly without unrolling them.

Warp's adjoint does not rerun a loop before it reverses the code that follows, so a value that
leaves a loop, or passes from one iteration to the next, is wrong there. That is harmless only
if the value is accumulated and then returned as it is.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from swarp._compiler.routine import Access


def _root(target: ast.expr) -> Iterator[str]:
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple):
        for item in target.elts:
            yield from _root(item)


def assignments(node: ast.AST) -> list[str]:
    """The local name that each assignment under `node` changes, whole or in part."""
    names: list[str] = []
    for child in ast.walk(node):
        if isinstance(child, ast.Assign):
            names += [name for target in child.targets for name in _root(target)]
        elif isinstance(child, ast.AugAssign | ast.AnnAssign | ast.For):
            names += _root(child.target)
    return names


def _live(statements: list[ast.stmt], defined: set[str], skip: ast.stmt | None = None) -> set[str]:
    """Names that `statements` may use before they assign them; updates `defined`."""
    live: set[str] = set()

    def use(node: ast.AST) -> None:
        live.update({n.id for n in ast.walk(node) if isinstance(n, ast.Name)} - defined)

    for statement in statements:
        if statement is skip:
            defined.difference_update(assignments(statement))
        elif isinstance(statement, ast.If):
            use(statement.test)
            first, second = set(defined), set(defined)
            live |= _live(statement.body, first, skip) | _live(statement.orelse, second, skip)
            defined.clear()
            defined.update(first & second)
        elif isinstance(statement, ast.For):
            use(statement.iter)
            inner = defined | set(_root(statement.target))
            live |= _live(statement.body, inner, skip)
            defined.intersection_update(inner)
        elif isinstance(statement, ast.Assign) and not isinstance(
            statement.targets[0], ast.Subscript | ast.Attribute
        ):
            use(statement.value)
            defined.update(assignments(statement))
        else:
            use(statement)
    return live


def always_returns(block: list[ast.stmt]) -> bool:
    """Whether no path through `block` runs off its end."""
    match block[-1:]:
        case [ast.If(body=body, orelse=orelse)]:
            return always_returns(body) and always_returns(orelse)
        case [ast.While(test=ast.Constant(True)) as loop]:
            return not any(isinstance(node, ast.Break) for node in ast.walk(loop))
        case [ast.Return()]:
            return True
    return False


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


def is_safe(loop: ast.For, function: ast.FunctionDef) -> bool:
    """Whether `loop` gives exact gradients as a real loop."""
    if any(isinstance(node, ast.Return | ast.Break) for node in ast.walk(loop)):
        return False
    carried = _live(loop.body, set(_root(loop.target)))
    escaping = _live(function.body, {arg.arg for arg in function.args.args}, skip=loop)
    outliving = set(assignments(loop)) & (carried | escaping)

    inside = set(ast.walk(loop))
    harmless: set[ast.AST] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Return) and node.value:
            harmless.update(node.value.elts if isinstance(node.value, ast.Tuple) else [node.value])
        elif isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub):
            harmless.add(node.target)
        elif isinstance(node, ast.Assign):
            target = node.targets[0]
            if isinstance(target, ast.Subscript):
                harmless.add(target.value)
            elif node not in inside:
                harmless.add(target)
    return all(
        node in harmless
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id in outliving
    )
