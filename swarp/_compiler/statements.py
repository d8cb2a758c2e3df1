"""Statements, and assignments to locals and fields."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from swarp._compiler import access, calls, checks, loops, merging, operators, vectors
from swarp._compiler.builder import is_set_flag
from swarp._compiler.expressions import Expressions
from swarp._compiler.operators import OPERATORS
from swarp._compiler.values import (
    FOREIGN_LIST,
    NONE,
    Code,
    Items,
    Static,
    Value,
    container_kind,
    describe,
    identities,
    new_list,
)
from swarp._core.errors import ScenarioError
from swarp._core.fields import Field

_MISTAKES = (TypeError, NameError, AttributeError, LookupError, ValueError, ArithmeticError)

_FORMS = {
    ast.FunctionDef: "a function within a function",
    ast.ImportFrom: "`import`",
    ast.Delete: "`del`",
}


class Statements(Expressions):
    def refusal(self, cause: str) -> ScenarioError:
        """The error for a mistake at the present line."""
        raise NotImplementedError

    def store(self, field: Field, indices: Sequence[Code], value: Code) -> None:
        raise NotImplementedError

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.ended:
                break
            self.number = statement.lineno
            self.statement_value = getattr(statement, "value", None)
            kind = type(statement)
            try:
                if not (method := getattr(self, f"emit_{kind.__name__}", None)):
                    form = _FORMS.get(kind, f"`{kind.__name__.lower()}`")
                    raise TypeError(f"{form} does not work in device code")
                if isinstance(statement, ast.For | ast.While) and statement.orelse:
                    raise TypeError("a loop in device code cannot have an `else`")
                method(statement)
            except _MISTAKES as error:
                raise self.refusal(str(error)) from error

    def emit_Pass(self, node: ast.Pass) -> None:
        pass

    def emit_For(self, node: ast.For) -> None:
        loops.emit_for(self, node)

    def emit_While(self, node: ast.While) -> None:
        loops.emit_while(self, node)

    def emit_Break(self, node: ast.Break | ast.Continue) -> None:
        loops.emit_jump(self, node)

    emit_Continue = emit_Break

    def emit_Expr(self, node: ast.Expr) -> None:
        self.discarded = node.value
        self.evaluated(self.visit(node.value))

    def emit_Return(self, node: ast.Return) -> None:
        value = self.floats_lowered(self.visit(node.value)) if node.value else NONE
        self.returns.append(self.exit_here(value))
        self.ended = True

    def emit_If(self, node: ast.If) -> None:
        test = self.truth(node.test)
        if isinstance(test, bool):
            self.block(node.body if test else node.orelse)
        else:
            merging.branch(
                self, test, lambda: self.block(node.body), lambda: self.block(node.orelse)
            )

    def emit_Raise(self, node: ast.Raise) -> None:
        """What is sure to raise is refused now, with its message."""
        if self.uncertain and not self.trusted:
            raise TypeError("`raise` does not work under a run-time condition: use `assert`")
        arguments = getattr(node.exc, "args", [])
        raise TypeError(self.constant(arguments[0]) if arguments else "this always raises")

    def emit_Assert(self, node: ast.Assert) -> None:
        test = self.truth(node.test)
        if test is True:
            return
        cause = (
            f"an assertion fails: {self.constant(node.msg)}" if node.msg else "an assertion fails"
        )
        if test is False and not self.uncertain:
            raise TypeError(cause)
        checks.expect(self, operators.as_value(test), cause)

    def emit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def emit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        if len(node.targets) > 1:
            value = self.evaluated(value)
        for target in node.targets:
            self.assign(target, value)

    def emit_AugAssign(self, node: ast.AugAssign) -> None:
        target, symbol = node.target, OPERATORS[type(node.op)][0]
        if isinstance(target, ast.Name):
            old = self.visit(target)
            if symbol == "+" and container_kind(old) is list:
                [more] = self.sequence([node.value])
                if self.is_numeric(more):
                    raise TypeError(
                        f"`+=` could join {describe(more)} to a list or add it: append it, or "
                        "make the list a vector()"
                    )
                _, extended = calls.method(self, old, "extend", [more])
                self.change(target, extended or new_list([]))
                return
            new = operators.binary(self, symbol, old, self.visit(node.value))
            if container_kind(old) in (list, dict) and isinstance(new, Items):
                self.change(target, new)
            else:
                self.assign(target, new)
            return
        owner, index = self._place(target)
        if isinstance(owner, Static) and isinstance(field := owner.value, Field):
            indices = [self.named(each) for each in access.field_indices(self, field, index)]
            old = access.load(self, field, indices, additive=symbol in "+-")
            new = operators.binary(self, symbol, old, self.visit(node.value))
            self.store(field, indices, access.element_of(self, field, new))
            return
        index = self.evaluated(index)
        if container_kind(old := access.item(self, owner, index)) in (list, dict):
            raise TypeError("a list within another cannot be changed in device code")
        new = operators.binary(self, symbol, old, self.visit(node.value))
        self._assign_part(target, owner, index, new)

    def assign(self, target: ast.expr, value: Value, *, own_scope: bool = False) -> None:
        if isinstance(target, ast.Name):
            if target.id in self.source.indexed and isinstance(value, Code) and not self.adjoint:
                self.locals[target.id] = value = self.variable(value, target.id)
                self.in_place.add(value.text)
            else:
                self.locals[target.id] = self.evaluated(value, target.id)
            if target.id in self.hints.tracked and not own_scope:
                self.locals[is_set_flag(target.id)] = Static(True)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, self._unpacked(target, value), strict=True):
                inner = part.value if isinstance(part, ast.Starred) else part
                self.assign(inner, item, own_scope=own_scope)
        else:
            value = self.evaluated(value) if self.hints.in_order else value
            self._assign_part(target, *self._place(target), value)

    def _unpacked(self, target: ast.Tuple | ast.List, value: Value) -> list[Value]:
        """One value for each of several targets, all evaluated before any is assigned."""
        values = (
            loops.turns(self, value) if loops.as_range(value) else vectors.elements(self, value)
        )
        stems, count = [getattr(part, "id", "") for part in target.elts], len(target.elts)
        values = list(map(self.evaluated, values, stems + [""] * len(values)))
        for k, part in enumerate(target.elts):
            if isinstance(part, ast.Starred) and len(values) >= count - 1:
                stop = k + len(values) - count + 1
                values[k:stop] = [new_list(values[k:stop])]
        if len(values) != count:
            raise ValueError(f"cannot unpack {describe(value)} into {count} names")
        return values

    def _place(self, target: ast.expr) -> tuple[Value, Value]:
        """What an assignment changes a part of, and that part's index."""
        if isinstance(target, ast.Subscript):
            return self.visit(target.value), self.visit(target.slice)
        assert isinstance(target, ast.Attribute)
        owner = self.visit(target.value)
        if target.attr not in tuple("xyzw") or not self.is_numeric(owner):
            raise TypeError("assign to a local, or to one whole element of a field")
        return owner, Static("xyzw".index(target.attr))

    def _assign_part(self, target: ast.expr, owner: Value, index: Value, value: Value) -> None:
        if isinstance(owner, Static) and isinstance(field := owner.value, Field):
            code = access.element_of(self, field, value)
            self.store(field, access.field_indices(self, field, index), code)
            return
        whole = getattr(target, "value", None)
        if not (isinstance(whole, ast.Name) and whole.id in self.locals):
            raise TypeError("assign to a local, or to one whole element of a field")
        if items := vectors.container(self, owner):
            self.change(whole, access.with_item(self, items, index, self.evaluated(value)))
        else:
            changed = access.with_component(self, self.lower(owner), index, value, whole.id)
            self.locals[whole.id] = changed

    def change(self, target: ast.expr, items: Items) -> None:
        """Python would show the change through every other name of it, so there must be none."""
        name = target.id if isinstance(target, ast.Name) else ""
        old = self.locals.get(name)
        own = getattr(old, "identities", frozenset[object]())
        others = (identities(value) for other, value in self.locals.items() if other != name)
        held = FOREIGN_LIST.union(*others, *self.iterated)
        if old is None or isinstance(old, Static) or own & held:
            raise TypeError(
                f"`{ast.unparse(target)}` may have another name, so device code cannot change it: "
                "change a copy"
            )
        changed = Items(items.kind, items.values, items.keys, own or frozenset({object()}))
        self.locals[name] = self.evaluated(changed, name)
