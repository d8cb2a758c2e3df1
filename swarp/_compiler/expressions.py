"""Expressions: what is known at compile time is evaluated, and the rest becomes Warp source."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import warp as wp

from swarp._compiler import (
    access,
    calls,
    checks,
    kinds,
    loops,
    merging,
    operators,
    reductions,
    vectors,
    warp_calls,
)
from swarp._compiler.builder import Builder, is_set_flag
from swarp._compiler.context import Method, View
from swarp._compiler.operators import OPERATORS, Truth
from swarp._compiler.source import python_function
from swarp._compiler.values import (
    Code,
    Items,
    Static,
    Unusable,
    Value,
    container_kind,
    describe,
    host_value,
    is_known,
    is_plain,
    new_list,
    scalar_type,
    static,
)
from swarp._core import intrinsics
from swarp._core.fields import Field
from swarp._core.options import suggest

_FORMS = {
    ast.Lambda: "a lambda",
    ast.NamedExpr: "`:=`",
    ast.GeneratorExp: "a generator that is not an argument",
    ast.SetComp: "a set comprehension",
}


@dataclasses.dataclass(frozen=True)
class KernelOnly:
    """One of Warp's built-ins that exist only in kernels."""

    name: str


class Expressions(Builder):
    """`statements.py` adds statements, and `translate.py` calls of Python functions."""

    def call_python(
        self, function: Any, args: Sequence[Value], keywords: Mapping[str, Value], node: ast.Call
    ) -> Value:
        raise NotImplementedError

    def change(self, target: ast.expr, items: Items) -> None:
        """Give the list or dict that `target` names new contents."""
        raise NotImplementedError

    def visit(self, node: ast.expr) -> Value:
        outer, self.number = self.number, getattr(node, "lineno", self.number)
        method = getattr(self, f"visit_{type(node).__name__}", None)
        if method is None:
            form = _FORMS.get(type(node), f"`{ast.unparse(node)}`")
            raise TypeError(f"{form} does not work in device code")
        result: Value = method(node)
        self.number = outer
        return result

    def visit_Constant(self, node: ast.Constant) -> Value:
        return Static(node.value)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Value:
        return Static("".join(map(self.constant, node.values)))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Value:
        conversion = f"!{chr(node.conversion)}" if node.conversion >= 0 else ""
        spec = self.constant(node.format_spec) if node.format_spec else ""
        return Static(f"{{{conversion}:{spec}}}".format(self.constant(node.value)))

    def constant(self, node: ast.expr) -> Any:
        """The value of an expression that must be known while compiling."""
        if not is_plain(value := self.visit(node)):
            raise TypeError(f"`{ast.unparse(node)}` must be known at compile time here")
        return host_value(value)

    def visit_Name(self, node: ast.Name) -> Value:
        name = node.id
        if name not in self.locals and name not in self.source.locals:
            if name not in self.source.names:
                raise NameError(f"name {name!r} is not defined")
            return static(self.context.names.get(self.source.names, name))
        value = self.locals.get(name)
        if isinstance(value, Unusable) and value.reason:
            if value.loop and value.loop not in self.hints.written_out:
                self.retry(self.hints.written_out, value.loop)
            raise TypeError(f"{name!r} is {value.reason}")
        if isinstance(value, Unusable) and name not in self.hints.tracked:
            self.retry(self.hints.tracked, name)
        if not isinstance(value, Value):
            raise NameError(f"{name!r} is read before it is set")
        if isinstance(is_set := self.locals.get(is_set_flag(name)), Code) and not self.trusted:
            checks.expect(self, is_set, f"{name!r} is read before it is set")
            self.locals[is_set_flag(name)] = Static(True)
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.visit(node.value), node.attr)

    def attribute(self, owner: Value, name: str) -> Value:
        """`owner.name`."""
        if isinstance(owner, Static) and not (self.is_numeric(owner) and name in tuple("xyzw")):
            return self._static_attribute(owner.value, name)
        code = vectors.numeric(self, owner)
        if name in tuple("xyzw") and not kinds.is_scalar(code.type) and kinds.spell(code.type):
            return access.item(self, code, Static("xyzw".index(name)))
        if not kinds.spell(code.type) and (
            member := warp_calls.apply(self, f"{{}}.{name}", [code])
        ):
            return member
        raise AttributeError(f"{describe(owner)} has no attribute {name!r} in device code")

    def _static_attribute(self, owner: Any, name: str) -> Value:
        if isinstance(owner, View):
            value = self.context.attribute(owner, name)
            return Static(value, self.context.option_named_like(value))
        if isinstance(owner, Field) and name == "flat":
            return Static(dataclasses.replace(owner, shape=(owner.count,)))
        if owner is wp and (name == "vector" or not hasattr(wp, name)):
            return Static(KernelOnly(name))
        return static(self.context.names.attribute(owner, name))

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        return access.item(self, self.visit(node.value), self.visit(node.slice))

    def visit_Slice(self, node: ast.Slice) -> Value:
        return Static(slice(*(p and self.constant(p) for p in (node.lower, node.upper, node.step))))

    def sequence(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """The values of a display's entries or a call's arguments, with starred ones spread."""
        values = []
        for node in nodes:
            inner = node.value if isinstance(node, ast.Starred) else node
            generator = isinstance(inner, ast.GeneratorExp)
            value = self.visit_ListComp(inner) if generator else self.visit(inner)  # type: ignore[arg-type]
            values += [value] if inner is node else loops.turns(self, value)
        return values

    def visit_Tuple(self, node: ast.Tuple | ast.Set) -> Value:
        return Items(tuple, tuple(self.sequence(node.elts)))

    def visit_Set(self, node: ast.Set) -> Value:
        return Static(frozenset(map(self.constant, node.elts)))

    def visit_List(self, node: ast.List) -> Value:
        return new_list(self.sequence(node.elts))

    def visit_ListComp(self, node: reductions.Comprehension) -> Value:
        items, values = self.evaluated(self.visit(node.generators[0].iter)), []
        if packed := reductions.packed(self, node, items):
            return packed
        reductions.each_item(self, node, lambda: values.append(self.visit(node.elt)), items)
        return new_list(values)

    def visit_Dict(self, node: ast.Dict) -> Value:
        result: Value = Static({})
        for key, value in zip(node.keys, node.values, strict=True):
            more = self.entry(key, value) if key else self.visit(value)
            result = operators.binary(self, "|", result, more)
        return operators.binary(self, "|", result, Static({}))

    def visit_DictComp(self, node: ast.DictComp) -> Value:
        result: Value = operators.binary(self, "|", Static({}), Static({}))

        def take() -> None:
            nonlocal result
            result = operators.binary(self, "|", result, self.entry(node.key, node.value))

        reductions.each_item(self, node, take, self.visit(node.generators[0].iter))
        return result

    def entry(self, key: ast.expr, value: ast.expr) -> Items:
        keys = (self.constant(key),)
        return Items(dict, (self.visit(value),), keys)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return operators.as_value(operators.negated(self.truth(node.operand)))
        return operators.unary(self, node.op, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        left, right = self.visit(node.left), self.visit(node.right)
        return operators.binary(self, OPERATORS[type(node.op)][0], left, right)

    def visit_Compare(self, node: ast.Compare) -> Value:
        operands = [self.visit(node.left)]

        def link(k: int) -> Truth:
            right, op = self.visit(node.comparators[k]), node.ops[k]
            if k + 1 < len(node.ops) and isinstance(right, Code):
                right = self.reusable(right)
            operands[k + 1 :] = [right]
            if isinstance(op, ast.Is | ast.IsNot):
                test = operators.identical(self, operands[k], right)
            elif isinstance(op, ast.In | ast.NotIn):
                test = operators.contains(self, right, operands[k])
            else:
                return operators.compare(self, OPERATORS[type(op)][0], operands[k], right)
            return operators.negated(test) if isinstance(op, ast.IsNot | ast.NotIn) else test

        return operators.as_value(self.short_circuit(False, link, len(node.ops)))

    def truth(self, node: ast.expr) -> Truth:
        if not isinstance(node, ast.BoolOp):
            return operators.truth(self, self.visit(node))
        is_or, operands = isinstance(node.op, ast.Or), node.values
        return self.short_circuit(is_or, lambda k: self.truth(operands[k]), len(operands))

    def short_circuit(
        self, is_or: bool, operand: Callable[[int], Truth], count: int, k: int = 0
    ) -> Truth:
        """The `or`, or else the `and`, of the conditions from `operand(k)` on."""
        first = operand(k)
        if k + 1 == count or first is is_or:
            return first

        def others() -> Value:
            return operators.as_value(self.short_circuit(is_or, operand, count, k + 1))

        if isinstance(first, bool):
            return operators.truth(self, others())
        rest = merging.arm(self, first.facts[is_or], others)
        return self._joined(is_or, first, rest)

    def _joined(self, is_or: bool, first: Code, rest: merging.Arm) -> Truth:
        """`first or rest`, or `first and rest`, where both are conditions."""
        second = operators.truth(self, rest.value)
        result = (operators.some if is_or else operators.every)([first, second])
        if not rest.lines:
            return result
        decided = merging.arm(self, {}, lambda: Static(is_or))
        merged = merging.either(self, first, *((decided, rest) if is_or else (rest, decided)))
        if isinstance(result, bool):
            return result
        return dataclasses.replace(self.lower(merged), facts=result.facts)

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        """As in Python, the result is one of the operands."""
        head, *others = node.values
        first, is_or = self.visit(head), isinstance(node.op, ast.Or)
        tail = ast.BoolOp(node.op, others) if len(others) > 1 else others[0]
        if isinstance(first, Code) and first.type is not kinds.BOOL:
            first = self.reusable(first)
        test = operators.truth(self, first)
        if isinstance(test, bool):
            return first if test is is_or else self.visit(tail)
        rest = merging.arm(self, test.facts[is_or], lambda: self.visit(tail))
        if scalar_type(first) is scalar_type(rest.value) is kinds.BOOL:
            return operators.as_value(self._joined(is_or, test, rest))
        kept = Static(is_or) if scalar_type(first) is kinds.BOOL else first
        decided = merging.arm(self, {}, lambda: kept)
        return merging.either(self, test, *((decided, rest) if is_or else (rest, decided)))

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        test = self.truth(node.test)
        if isinstance(test, bool):
            return self.visit(node.body if test else node.orelse)
        yes = merging.arm(self, test.facts[0], lambda: self.visit(node.body))
        no = merging.arm(self, test.facts[1], lambda: self.visit(node.orelse))
        return merging.either(self, test, yes, no)

    def visit_Call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute):
            if container_kind(owner := self.visit(node.func.value)):
                return self._container_method(owner, node.func, node)
            callee = self.attribute(owner, node.func.attr)
        else:
            callee = self.visit(node.func)
        if not isinstance(callee, Static):
            raise TypeError(f"{describe(callee)} cannot be called")
        function = callee.value
        if isinstance(function, Field):
            raise TypeError(f"{function.name!r} is a field: index it, or rename your method")
        if any(function is atomic for atomic in intrinsics.ATOMICS):
            return self._atomic(function.__name__, *node.args)
        if any(function is reducer for reducer in reductions.REDUCERS) and (
            result := self._reduction(function, node)
        ):
            return result
        args, keywords = self.sequence(node.args), self._keywords(node)
        if function is super:
            cls, view = map(host_value, args)
            return Static(dataclasses.replace(view, after=cls))
        if function is getattr and len(args) == 2 and is_known(args[1]):
            return self.attribute(args[0], host_value(args[1]))
        if function == KernelOnly("vector"):
            return calls.warp_vector(self, *args, **keywords)
        if isinstance(function, KernelOnly):
            return warp_calls.call(self, function.name, args, keywords)
        if isinstance(function, Method):
            args, function = [Static(function.owner), *args], function.function
        if not calls.is_built_in(function) and (python := python_function(function)):
            return self.call_python(python, args, keywords, node)
        return calls.call(self, function, args, keywords)

    def _keywords(self, node: ast.Call) -> dict[str, Value]:
        keywords = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif container_kind(value) is dict and (items := vectors.container(self, value)):
                keywords.update(zip(items.keys, items.values, strict=True))
            else:
                raise TypeError(f"`**` takes a dict, not {describe(value)}")
        return keywords

    def _container_method(self, owner: Value, method: ast.Attribute, node: ast.Call) -> Value:
        if node.keywords:
            raise TypeError(f"{method.attr}() takes no keywords in device code")
        result, changed = calls.method(self, owner, method.attr, self.sequence(node.args))
        if changed:
            if node is not self.statement_value:
                raise TypeError(f"{method.attr}() must be a statement of its own in device code")
            self.change(method.value, changed)
        return result

    def _atomic(self, name: str, element: Any, value: ast.expr) -> Value:
        field = host_value(self.visit(element.value))
        indices = access.field_indices(self, field, self.visit(element.slice))
        given = access.element_of(self, field, self.visit(value))
        return self.variable(access.accessor(self, field, indices, name, given))

    def _reduction(self, reducer: Any, node: ast.Call) -> Value | None:
        """A call whose first argument is a generator, or a comprehension that may as well be."""
        forms = ast.GeneratorExp | ast.ListComp if reducer in (sum, min, max) else ast.GeneratorExp
        if not (node.args and isinstance(node.args[0], forms)):
            return None
        if node.args[1:] and reducer is not sum:
            return None
        allowed = {sum: ["start"], min: ["default"], max: ["default"]}.get(reducer, [])
        extras = dict(zip(allowed, self.sequence(node.args[1:]), strict=False))
        extras |= self._keywords(node)
        if unknown := extras.keys() - allowed:
            hint = suggest(min(unknown), allowed).partition("? ")[2]
            raise TypeError(
                f"{reducer.__name__}() takes no {min(unknown)!r} in device code. {hint}"
            )
        extra = next(iter(extras.values()), None)
        return reductions.reduce(self, reducer, node.args[0], extra)
