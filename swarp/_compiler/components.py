"""Assignments to one component of a local vector, in forms that Warp differentiates exactly.

Warp changes the vector in place. Its adjoint then gives the old component a gradient too, and
reverses earlier uses of the vector with its new value.
"""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any

from swarp._compiler.routine import Origin


def _whole(loop: ast.For) -> set[str]:
    """The locals that `loop` assigns whole."""
    assigns = (node for node in ast.walk(loop) if isinstance(node, ast.Assign))
    targets = [item for node in assigns for item in getattr(node.targets[0], "elts", node.targets)]
    return {target.id for target in targets if isinstance(target, ast.Name)}


class Rewriter(ast.NodeTransformer):
    """Rewrites a translated function of `file`, given its loops that are not unrolled."""

    def __init__(self, file: str, kept: Collection[ast.For]) -> None:
        self.file, self.kept = file, kept
        self.loop: ast.For | None = None

    def visit_For(self, node: ast.For) -> ast.AST:
        outer = self.loop
        self.loop = node if node in self.kept else outer
        self.generic_visit(node)
        self.loop = outer
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if isinstance(node.target, ast.Name):
            return node
        return self.rewrite(node, node.target, ast.BinOp(node.target, node.op, node.value))

    def visit_Assign(self, node: ast.Assign) -> Any:
        [target] = node.targets
        if all(isinstance(item, ast.Name) for item in getattr(target, "elts", [target])):
            return node
        return self.rewrite(node, target, node.value)

    def rewrite(self, node: ast.stmt, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        match target:
            case ast.Subscript(ast.Name() as vector, index):
                indices = getattr(index, "elts", [index])
            case ast.Attribute(ast.Name() as vector, "x" | "y" | "z" | "w" as axis):
                indices = [ast.Constant("xyzw".index(axis))]
            case _:
                raise Origin(self.file, node.lineno).error(
                    "this assignment has no exact gradient: set one component at a time, as v[k]"
                )
        if self.loop and vector.id not in _whole(self.loop):
            # Nothing reads this vector before it is returned, so it needs no copy in each turn.
            place: Any = target
            clear = ast.AugAssign(place, ast.Sub(), target)  # its adjoint zeroes the gradient
            return [ast.copy_location(clear, node), node]
        copy = ast.Attribute(ast.Name("wp"), "assign_copy")
        changed = ast.Call(copy, [vector, *indices, value], [])
        return [ast.copy_location(ast.Assign([vector], changed), node)]
