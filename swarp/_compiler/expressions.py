"""Evaluates the compile-time part of an expression and leaves the rest to Warp."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import enum
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import warp as wp

from swarp._compiler import polynomials, warp_internals
from swarp._compiler.context import Context, Number, View
from swarp._compiler.memory import SCALAR_TYPES
from swarp._compiler.routine import Mode, Routine
from swarp._compiler.source import Source
from swarp._core import fields, intrinsics
from swarp._core.fields import Field


@dataclass(frozen=True)
class Static:
    """A value known while compiling."""

    value: Any


Value = Static | ast.expr

# The names under which the generated module defines each type for its dtype.
TYPE_NAMES: dict[Any, str] = {
    float: "real",
    wp.float32: "real",
    fields.vec: "vec",
    wp.vec2f: "vec2",
    wp.vec3f: "vec3",
    wp.vec4f: "vec4",
    wp.quatf: "quat",
    wp.mat22f: "mat22",
    wp.mat33f: "mat33",
    int: "int",
    bool: "bool",
}
_PASSED_ON = (range, abs, min, max, len, type)
_FOLDED = (abs, min, max, len, tuple)
_SHORT = 6
_TABLE = ast.Name("_t")


def call(name: str, *args: ast.expr) -> ast.Call:
    """The syntax of `name(*args)`."""
    return ast.Call(ast.Name(name), list(args), [])


def table_call(name: str, *args: ast.expr) -> ast.Call:
    """A call that passes on the table of pointers, as every generated function does."""
    return call(name, _TABLE, *args)


def _plain(value: Value) -> bool:
    """Whether Python can compute with it now."""
    if not isinstance(value, Static):
        return False
    if isinstance(value.value, tuple):
        return all(_plain(Static(item)) for item in value.value)
    return value.value is None or isinstance(value.value, int | float | str | enum.Enum)


def _evaluate(template: ast.expr, **operands: Static) -> Static:
    tree = ast.fix_missing_locations(ast.Expression(template))
    names = {name: operand.value for name, operand in operands.items()}
    return Static(eval(compile(tree, "<constant>", "eval"), names))


def _built_in(name: str) -> ast.expr:
    """One of Warp's functions, or ours in its place."""
    ours = name in polynomials.NAMES
    return ast.Name(f"_{name}") if ours else ast.Attribute(ast.Name("wp"), name)


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


class Expressions:
    """The expression half of the translator; `translate.py` adds statements and calls."""

    def __init__(self, context: Context, source: Source, routine: Routine) -> None:
        self.context = context
        self.source = source
        self.routine = routine
        self.bound: dict[str, Value] = {}
        self.variables: set[str] = set()
        self.origin = source.origin

    def load(self, field: Field, index: ast.expr) -> ast.expr:
        raise NotImplementedError

    def visit_Call(self, node: ast.Call) -> Value:
        raise NotImplementedError

    def visit(self, node: ast.expr) -> Value:
        """Translate an expression, which may turn out to be known now."""
        method = getattr(self, f"visit_{type(node).__name__}", None)
        if method is None:
            raise TypeError(f"{type(node).__name__} expressions do not work in device code")
        result: Value = method(node)
        return result

    def runtime(self, node: ast.expr) -> ast.expr:
        """Translate an expression that must yield a run-time value."""
        return self.lower(self.visit(node))

    def lower(self, result: Value) -> ast.expr:
        """The syntax that yields `result` at run time."""
        if not isinstance(result, Static):
            return result
        value = result.value
        if isinstance(value, Number):
            return table_call("_number", ast.Constant(value.index))
        if isinstance(value, float):
            infinite = ast.parse("wp.inf" if value > 0 else "-wp.inf", mode="eval").body
            return call("real", infinite if math.isinf(value) else ast.Constant(value))
        if isinstance(value, int):
            return ast.Constant(value if isinstance(value, bool) else int(value))
        if isinstance(value, tuple):
            return self.concatenate([Static(item) for item in value])
        if isinstance(value, type) and value in TYPE_NAMES:
            return ast.Name(TYPE_NAMES[value])
        if any(value is builtin for builtin in _PASSED_ON):
            return ast.Name(value.__name__)
        name = warp_internals.builtin_name(value)
        if getattr(wp, name, None) is value:
            return _built_in(name)
        if warp_internals.is_warp_object(value):
            alias = f"_external_{self.routine.name}_{len(self.routine.externals)}"
            self.routine.externals[alias] = value
            return ast.Name(alias)
        if isinstance(value, Field):
            if hasattr(self.context.roots["scenario"], value.name):  # an option of the same name
                return self.lower(Static(self.context.lookup(("scenario", value.name))))
            raise TypeError(f"the field {value.name!r} needs an index, such as [e, i]")
        raise TypeError(f"{value!r} cannot be used in device code")

    def concatenate(self, parts: list[Value]) -> ast.expr:
        """One vector of all the components of `parts`."""
        if not parts:
            raise TypeError("a list must have at least one value")
        if len(parts) == 1:
            return call("_part", self.lower(parts[0]))
        spread = [ast.Starred(call("_part", self.lower(part))) for part in parts]
        return ast.Call(ast.Attribute(ast.Name("wp"), "vector"), list(spread), [])

    @contextlib.contextmanager
    def binding(self, target: ast.expr, item: Value) -> Iterator[None]:
        """Give a loop variable, or a tuple of them, a value for one written-out iteration."""
        outer = dict(self.bound)
        if isinstance(target, ast.Tuple) and isinstance(item, Static):
            for name, value in zip(target.elts, item.value, strict=True):
                self.bound[ast.unparse(name)] = Static(value)
        else:
            self.bound[ast.unparse(target)] = item
        yield
        self.bound = outer

    def items(self, node: ast.expr) -> list[Value]:
        """The items of a list, a comprehension or a compile-time sequence, flattened."""
        if isinstance(node, ast.List | ast.Tuple):
            return [item for part in node.elts for item in self.entry(part)]
        if isinstance(node, ast.ListComp):
            loop, *inner = node.generators
            body = ast.ListComp(node.elt, inner) if inner else node.elt
            result = []
            for item in self.items(loop.iter):
                with self.binding(loop.target, item):
                    if all(self.constant(test) for test in loop.ifs):
                        result += self.entry(body)
            return result
        return [Static(item) for item in self.constant(node)]

    def entry(self, node: ast.expr) -> list[Value]:
        """The items that one entry of a list stands for."""
        if isinstance(node, ast.IfExp) and isinstance(test := self.truth(node.test), bool):
            return self.entry(node.body if test else node.orelse)
        if isinstance(node, ast.List | ast.ListComp):
            return self.items(node)
        return self.items(node.value) if isinstance(node, ast.Starred) else [self.visit(node)]

    def constant(self, node: ast.expr) -> Any:
        """The value of an expression that must be known while compiling."""
        result = self.visit(node)
        if not isinstance(result, Static) or isinstance(result.value, Number):
            raise TypeError(f"`{ast.unparse(node)}` must be known at compile time here")
        return result.value

    def fold_call(self, function: Any, args: list[Value]) -> Value | None:
        """The result of a call that happens at compile time, or None if this one does not."""
        if not all(isinstance(arg, Static) for arg in args):
            return None
        values = [arg.value for arg in args if isinstance(arg, Static)]
        if function is intrinsics.zero:
            zero = f"{SCALAR_TYPES[values[0].scalar]}(0)"
            text = f"wp.vector({zero}, length={values[0].width})" if values[0].width else zero
            return ast.parse(text, mode="eval").body
        if function is intrinsics.alarm:
            return table_call("_alarm")
        if function is intrinsics.vectorising:
            return Static(self.context.roots["schedule"].fused)
        if function is intrinsics.differentiating:
            return Static(self.routine.mode is not Mode.FORWARD)
        if (
            len(values) == 1
            and isinstance(values[0], bool)
            and function in (int, float, fields.real)
        ):
            return Static(int(values[0]) if function is int else float(values[0]))
        if function is getattr:
            return self.attribute(*values)
        if function is intrinsics.unrolled:
            return Static(tuple(range(*values)))
        if function is enumerate or function is zip or function is reversed:
            return Static(tuple(function(*values)))
        if function is range and all(map(_plain, args)):
            return Static(range(*values))
        if function is len or (any(function is f for f in _FOLDED) and all(map(_plain, args))):
            return Static(function(*values))
        return None

    def attribute(self, owner: Any, name: str) -> Value:
        """`owner.name`, for a compile-time `owner`."""
        if isinstance(owner, View):
            return Static(self.context.attribute(owner, name))
        if isinstance(owner, Field) and name == "flat":
            return Static(dataclasses.replace(owner, shape=(owner.count,)))
        if owner is wp and not hasattr(wp, name):  # some built-ins exist only in kernels
            return _built_in(name)
        return Static(self.context.names.attribute(owner, name))

    def visit_Constant(self, node: ast.Constant) -> Value:
        return Static(node.value)

    def visit_Name(self, node: ast.Name) -> Value:
        if node.id in self.bound:
            return self.bound[node.id]
        if node.id in self.variables:
            return ast.Name(variable(node.id))
        if node.id not in self.source.names:
            raise NameError(f"name {node.id!r} is not defined")
        return Static(self.context.names.get(self.source.names, node.id))

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        owner = self.visit(node.value)
        if isinstance(owner, Static) and not isinstance(owner.value, tuple):
            return self.attribute(owner.value, node.attr)
        return ast.Attribute(self.lower(owner), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        owner = self.visit(node.value)
        if isinstance(owner, Static) and isinstance(owner.value, Field):
            return self.load(owner.value, node.slice)
        index = self.visit(node.slice)
        if isinstance(owner, Static) and isinstance(index, Static):
            return Static(owner.value[index.value])
        if isinstance(owner, Static) and isinstance(owner.value, tuple):
            return self.look_up(owner.value, self.lower(index))
        return ast.Subscript(self.lower(owner), self.lower(index))

    def look_up(self, table: tuple[Any, ...], index: ast.expr) -> ast.expr:
        """An entry of a compile-time tuple, at an index known only at run time."""
        first = table[0]
        if isinstance(first, Number) and table == tuple(
            Number(first.index + k) for k in range(len(table))
        ):
            return table_call("_number", ast.BinOp(ast.Constant(first.index), ast.Add(), index))
        if all(type(entry) is int for entry in table):
            step = table[-1] - table[-2] if len(table) > 1 else 0
            if table == tuple(first + step * k for k in range(len(table))):
                scaled = ast.BinOp(index, ast.Mult(), ast.Constant(step))
                return ast.BinOp(scaled, ast.Add(), ast.Constant(first))
            if len(table) <= _SHORT:  # selects vectorise, and need no local memory on a GPU
                result: ast.expr = ast.Constant(first)
                for k, entry in enumerate(table[1:], 1):
                    test = ast.Compare(index, [ast.Eq()], [ast.Constant(k)])
                    result = ast.Call(_built_in("where"), [test, ast.Constant(entry), result], [])
                return result
            length = [ast.keyword("length", ast.Constant(len(table)))]
            vector = ast.Attribute(ast.Name("wp"), "vector")
            return ast.Subscript(ast.Call(vector, list(map(ast.Constant, table)), length), index)
        return ast.Subscript(self.lower(Static(table)), index)

    def visit_Slice(self, node: ast.Slice) -> Value:
        return ast.Slice(*(p and self.runtime(p) for p in (node.lower, node.upper, node.step)))

    def visit_Tuple(self, node: ast.Tuple) -> Value:
        items = [self.visit(item) for item in node.elts]
        names = [item.value for item in items if isinstance(item, Static)]
        if len(names) == len(items) and all(isinstance(name, str) for name in names):
            return Static(tuple(names))
        return ast.Tuple([self.lower(item) for item in items])

    def visit_List(self, node: ast.List | ast.ListComp) -> Value:
        return self.concatenate(self.items(node))

    visit_ListComp = visit_List

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            test = self.truth(node.operand)
            return Static(not test) if isinstance(test, bool) else ast.UnaryOp(node.op, test)
        a = self.visit(node.operand)
        if isinstance(a, Static) and _plain(a):
            return _evaluate(ast.UnaryOp(node.op, _load("a")), a=a)
        return ast.UnaryOp(node.op, self.lower(a))

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        a, b = self.visit(node.left), self.visit(node.right)
        if isinstance(a, Static) and isinstance(b, Static) and _plain(a) and _plain(b):
            return _evaluate(ast.BinOp(_load("a"), node.op, _load("b")), a=a, b=b)
        return ast.BinOp(self.lower(a), node.op, self.lower(b))

    def visit_Compare(self, node: ast.Compare) -> Value:
        if len(node.ops) > 1:
            operands = [node.left, *node.comparators]
            pairs = zip(operands, node.ops, operands[1:], strict=False)
            return self.visit(
                ast.BoolOp(ast.And(), [ast.Compare(a, [o], [b]) for a, o, b in pairs])
            )
        a, b = self.visit(node.left), self.visit(node.comparators[0])
        identity = isinstance(node.ops[0], ast.Is | ast.IsNot)
        if isinstance(a, Static) and isinstance(b, Static) and (identity or _plain(a) & _plain(b)):
            return _evaluate(ast.Compare(_load("a"), node.ops, [_load("b")]), a=a, b=b)
        if identity:  # a run-time value is never None
            return Static(isinstance(node.ops[0], ast.IsNot))
        return ast.Compare(self.lower(a), node.ops, [self.lower(b)])

    def truth(self, node: ast.expr) -> bool | ast.expr:
        """A condition's outcome if it is known now, else its syntax."""
        if isinstance(node, ast.BoolOp):
            return self.combine(node.op, map(self.truth, node.values))
        return self.truth_of(self.visit(node))

    def truth_of(self, test: Value) -> bool | ast.expr:
        if not isinstance(test, Static):
            return test
        if isinstance(test.value, Number):
            return ast.Compare(self.lower(test), [ast.NotEq()], [self.lower(Static(0.0))])
        return bool(test.value)

    def combine(self, op: ast.boolop, tests: Iterable[bool | ast.expr]) -> bool | ast.expr:
        """The `and` or `or` of conditions, up to the first that is known to decide it."""
        decisive = isinstance(op, ast.Or)
        unknown = []
        for test in tests:
            if test is decisive:
                return decisive
            if not isinstance(test, bool):
                unknown.append(test)
        if len(unknown) > 1:
            return ast.BoolOp(op, unknown)
        return unknown[0] if unknown else not decisive

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        """As in Python, `option or default` is one of the two. Run-time operands are conditions."""
        head, *others = node.values
        first, is_or = self.visit(head), isinstance(node.op, ast.Or)
        rest = ast.BoolOp(node.op, others) if len(others) > 1 else others[0]
        test = self.truth_of(first)
        if isinstance(test, bool):
            return first if test is is_or else self.visit(rest)
        second = self.visit(rest)
        if isinstance(first, Static) and not isinstance(rest, ast.Compare):
            chosen, other = (first, second) if is_or else (second, first)
            return ast.IfExp(test, self.lower(chosen), self.lower(other))
        if isinstance(second, Static) and isinstance(second.value, float | Number):
            raise TypeError("`and` and `or` take conditions here: write `a if test else b`")
        both = self.combine(node.op, [test, self.truth_of(second)])
        return Static(both) if isinstance(both, bool) else both

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        test = self.truth(node.test)
        if isinstance(test, bool):
            return self.visit(node.body if test else node.orelse)
        return ast.IfExp(test, self.runtime(node.body), self.runtime(node.orelse))


def variable(name: str) -> str:
    """A local's name in generated code, kept apart from the names that the module defines."""
    return f"{name}_" if name in ("wp", "_t", *TYPE_NAMES.values()) else name
