"""Runs device code as Python.

A function is compiled again by Python under its own file and lines, so that tracebacks and
debuggers show it. It changes only where device code is documented to differ: a call finds what
stands in for Warp's types and passes on the key of random draws, a list meets a number as a
vector, and a vector is a value.
"""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from types import MethodType, ModuleType
from typing import Any

import numpy as np
import warp as wp

from swarp._compiler import kinds, library, warp_internals
from swarp._compiler.operators import OPERATORS
from swarp._compiler.source import Source, python_function, read, site_of
from swarp._core import intrinsics
from swarp._engine.eager import numbers
from swarp._engine.eager.numbers import NotPythonError, Vector, numeric

_OPERATIONS = dict(OPERATORS.values()) | {"/": numbers.divide}
_IN_PLACE: dict[str, Any] = {"+": operator.iadd, "*": operator.imul, "|": operator.ior}


def _branch(key: int, *numbers: int) -> int:
    for number in numbers:
        key = (key * intrinsics.BRANCH + number) % 2**64
    return key


def _binary(symbol: str, a: Any, b: Any, in_place: bool = False) -> Any:
    if any(warp_internals.is_warp_object(x) for x in (a, b)):
        return numbers.through_warp(_OPERATIONS[symbol])(a, b)
    if symbol in ("//", "%") and type(b) is float and not b:
        return a * math.nan
    try:
        return (_IN_PLACE if in_place and symbol in _IN_PLACE else _OPERATIONS)[symbol](a, b)
    except TypeError:
        if numeric(a) is a and numeric(b) is b:
            raise
    return _OPERATIONS[symbol](numeric(a), numeric(b))


def _item(owner: Any, index: Any) -> Any:
    named = isinstance(owner, dict) and all(isinstance(key, str) for key in owner)
    return numbers.from_warp((numeric(owner) if named and type(index) is not str else owner)[index])


def _with_item(owner: Any, index: Any, value: Any) -> Any:
    """`owner` after `owner[index] = value`. A vector or a matrix is copied."""
    if isinstance(owner, Vector):
        changed, cast = list(owner), type(owner[0])
        if isinstance(index, slice):
            changed[index] = Vector([cast(0)] * len(changed[index])) + value
        else:
            changed[index] = cast(value)
        return Vector(changed)
    if warp_internals.is_warp_object(owner):
        owner, value = type(owner)(*numbers.numbers_of(owner)), numbers.to_warp(value)
    owner[index] = value
    return owner


def _sum(terms: Iterable[Any], unfiltered: Iterator[Any]) -> Any:
    """A sum of no vectors is a vector, whose size shows in a term that was left out."""
    if found := list(terms):
        return sum(found)
    try:
        sample = numeric(next(unfiltered, 0))
    except (LookupError, ArithmeticError, ValueError, TypeError):
        sample = 0
    return Vector([0.0] * len(sample)) if isinstance(sample, Vector) else 0


def _first_extreme(sign: int, pairs: Iterable[tuple[Any, int]]) -> int:
    best, found = math.inf, -1
    for term, item in pairs:
        if sign * term < best:
            best, found = sign * term, item
    return found


_INTRINSICS: dict[Any, Callable[..., Any]] = {
    intrinsics.vector: numbers.vector,
    intrinsics.has_nan: lambda v: any(map(math.isnan, v)),
    intrinsics.before: lambda method: MethodType(method.__func__, method.__self__.before),
    intrinsics.unrolled: range,
    intrinsics.argmin: functools.partial(_first_extreme, 1),
    intrinsics.argmax: functools.partial(_first_extreme, -1),
    intrinsics.zero: lambda field: field.zero,
    intrinsics.differentiating: lambda: False,
    intrinsics.vectorising: lambda: False,
    intrinsics.alarm: lambda: None,
    super: lambda cls, owner: owner.past(cls),
    **numbers.PYTHONS,
}


class _KernelOnly(ModuleType):
    """The module `warp`, with the built-ins that otherwise exist only in kernels."""

    def __getattr__(self, name: str) -> Any:
        if name == "matrix":
            return lambda *values, shape: kinds.matrix(shape, wp.float64)(*values)
        return numbers.WARPS[name] if name == "vector" else getattr(wp, name)


def _parsed(text: str, like: ast.AST, **parts: ast.expr) -> Any:
    """A statement from `text` at the place of `like`, with `parts` in place of their names."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    tree = ast.parse(text).body[0]
    for node in ast.walk(tree):
        ast.copy_location(node, like)
    return Fill().visit(tree)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: Source) -> None:
        self.source, self.count = source, 0
        self.turns: list[str] = []

    def new_name(self, stem: str) -> str:
        self.count += 1
        return f"_{stem}{self.count}"

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func).rpartition(".")[2]
        generator = node.args[0] if len(node.args) == 1 and not node.keywords else None
        if isinstance(generator, ast.GeneratorExp) and name in ("argmin", "argmax"):
            item = ast.Name(ast.unparse(generator.generators[0].target), ast.Load())
            generator.elt = ast.Tuple([generator.elt, item], ast.Load())
        if isinstance(generator, ast.GeneratorExp) and name == "sum":
            unfiltered = copy.deepcopy(generator)
            for clause in unfiltered.generators:
                clause.iter = _parsed("[*A] or [0]", node, A=clause.iter).value
                clause.ifs = []
            node.args, node.func = [generator, unfiltered], ast.Name("_sum", ast.Load())
        self.generic_visit(node)
        if self.source.origin.is_engine:
            entity = [arg.arg for arg in self.source.tree.args.args[2:3]]
            text = f"_hook(CALLEE, {', '.join(entity)})"
        else:
            text = (
                f"_callee(CALLEE, _key, {', '.join([*self.turns, str(getattr(node, 'site', 0))])})"
            )
        node.func = _parsed(
            text, node.func if hasattr(node.func, "lineno") else node, CALLEE=node.func
        ).value
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        text = f"_binary({OPERATORS[type(node.op)][0]!r}, A, B)"
        return _parsed(text, node, A=self.visit(node.left), B=self.visit(node.right)).value

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        node.operand = self.visit(node.operand)
        if isinstance(node.op, ast.USub):
            node.operand = _parsed("_numeric(A)", node, A=node.operand).value
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return _parsed("_item(A, _index[K])", node, A=node.value, K=node.slice).value

    def _owner_and_index(self, target: ast.expr) -> tuple[ast.expr, ast.expr] | None:
        if isinstance(target, ast.Subscript):
            return self.visit(target.value), self.visit(target.slice)
        if isinstance(target, ast.Attribute) and target.attr in tuple("xyzw"):
            return self.visit(target.value), ast.Constant("xyzw".index(target.attr))
        return None

    def _setting(self, target: Any, owner: ast.expr, index: ast.expr, value: ast.expr) -> Any:
        text = "A[K] = V"
        if isinstance(target.value, ast.Name) and target.value.id in self.source.locals:
            text = f"{target.value.id} = _with_item(A, _index[K], V)"
        return _parsed(text, target, A=owner, K=index, V=value)

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        """A target that is part of something takes its value through a name of its own."""
        node.value, later = self.visit(node.value), list[ast.stmt]()

        def plain(target: ast.expr) -> ast.expr:
            if isinstance(target, ast.Tuple | ast.List):
                target.elts = list(map(plain, target.elts))
            elif later or (isinstance(target, ast.Subscript | ast.Attribute)):
                if isinstance(target, ast.Starred):
                    return target
                name = self.new_name("value")
                value = ast.Name(name, ast.Load())
                if place := self._owner_and_index(target):
                    later.append(self._setting(target, *place, value))
                else:
                    later.append(ast.copy_location(ast.Assign([target], value), node))
                return ast.Name(name, ast.Store())
            return target

        node.targets = list(map(plain, node.targets))
        return [node, *later]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        symbol, value = OPERATORS[type(node.op)][0], self.visit(node.value)
        if not (place := self._owner_and_index(node.target)):
            name = ast.unparse(node.target)
            return [_parsed(f"{name} = _binary({symbol!r}, {name}, V, True)", node, V=value)]
        owner, index = self.new_name("owner"), self.new_name("index")
        first = _parsed(f"{owner}, {index} = A, _index[K]", node, A=place[0], K=place[1])
        new = _parsed(f"_binary({symbol!r}, _item({owner}, {index}), V)", node, V=value).value
        whole, part = (ast.Name(name, ast.Load()) for name in (owner, index))
        return [first, self._setting(node.target, whole, part, new)]

    def _count_turns(self, loop: ast.For | ast.comprehension) -> None:
        iterable = self.visit(loop.iter)
        loop.iter = _parsed("_enumerate(A)", loop.iter, A=iterable).value
        self.turns.append(self.new_name("turn"))
        loop.target = ast.Tuple([ast.Name(self.turns[-1], ast.Store()), loop.target], ast.Store())

    def _visit_all(self, nodes: list[Any]) -> list[Any]:
        results = (self.visit(node) for node in nodes)
        return [node for each in results for node in (each if isinstance(each, list) else [each])]

    def visit_For(self, node: ast.For) -> ast.stmt:
        self._count_turns(node)
        node.body = self._visit_all(node.body)
        self.turns.pop()
        node.orelse = self._visit_all(node.orelse)
        return node

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.turns.append(turn := self.new_name("turn"))
        self.generic_visit(node)
        self.turns.pop()
        node.test = _parsed(f"(({turn} := {turn} + 1), A)[1]", node.test, A=node.test).value
        return [_parsed(f"{turn} = -1", node), node]

    def visit_ListComp(self, node: Any) -> Any:
        for clause in node.generators:
            self._count_turns(clause)
            clause.ifs = self._visit_all(clause.ifs)
        for name in {"elt", "key", "value"}.intersection(node._fields):
            setattr(node, name, self.visit(getattr(node, name)))
        del self.turns[-len(node.generators) :]
        return node

    visit_GeneratorExp = visit_DictComp = visit_SetComp = visit_ListComp


class _Globals(dict[str, Any]):
    """A function's view of its module, read when each name is first used."""

    def __init__(self, source: Source, helpers: dict[str, Any]) -> None:
        super().__init__(helpers, __name__=source.names.get("__name__"))
        self.names = source.names

    def __missing__(self, name: str) -> Any:
        value = self.names[name]
        return self.setdefault(
            name, _KernelOnly("warp") if value is wp else numbers.from_warp(value)
        )


class Interpreter:
    """Calls device code as Python, in a world of `dims` dimensions."""

    def __init__(self, dims: int) -> None:
        self.dims = dims
        self._functions: dict[Any, Callable[..., Any]] = {}

    def callee(self, function: Any, key: int = 0, *branches: int) -> Any:
        """What to call in place of `function`, from the site and the turns of loops `branches`."""
        if isinstance(function, MethodType):
            return functools.partial(
                self.callee(function.__func__, key, *branches), function.__self__
            )
        if function is intrinsics.call_site:
            return lambda: np.uint64(_branch(key, *branches[:-1]))
        function = library.map_ if function is map else function
        if function is sorted:
            return functools.partial(self._sorted, _branch(key, *branches))
        if function in _INTRINSICS:
            return _INTRINSICS[function]
        if (python := python_function(function)) and python.__module__ not in _STAND_INS:
            if python not in self._functions:
                self._functions[python] = self._rewritten(python)
            return functools.partial(self._functions[python], _key=_branch(key, *branches))
        if function not in (int, float, bool) and (kind := kinds.of_class(function, self.dims)):
            return numbers.constructor(kind)
        if name := warp_internals.builtin_name(function):
            return numbers.WARPS.get(name) or numbers.through_warp(function)
        if isinstance(function, wp.Function):
            raise NotPythonError(f"{function.key}() runs only when it is compiled")
        return function

    def _sorted(self, stream: int, items: Any, *, key: Any = None, reverse: bool = False) -> Any:
        return sorted(items, key=key and self.callee(key, stream), reverse=reverse)

    def hook(self, function: Any, entity: Any = 0) -> Any:
        """What one of the engine's phases calls in place of `function`."""
        key = site_of(getattr(function, "__name__", ""))
        return self.callee(function, key, entity if type(entity) is int else 0)

    def _rewritten(self, function: Any) -> Callable[..., Any]:
        source = read(function)
        tree = copy.deepcopy(source.tree)
        tree.body = _Rewriter(source)._visit_all(tree.body)
        tree.decorator_list, tree.returns = [], None
        tree.args = _arguments(function)
        module = ast.fix_missing_locations(ast.Module([tree], []))
        helpers = _HELPERS | {"_callee": self.callee, "_hook": self.hook}
        made: dict[str, Any] = {}
        exec(
            compile(module, source.file, "exec", dont_inherit=True), _Globals(source, helpers), made
        )
        plain = made[tree.name]
        plain.__defaults__, plain.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return plain  # type: ignore[no-any-return]


def _arguments(function: Any) -> ast.arguments:
    """A function's parameters without annotations or defaults, and the keyword `_key`."""
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    bare = [inspect.Parameter(each.name, each.kind) for each in parameters]
    bare.append(inspect.Parameter("_key", inspect.Parameter.KEYWORD_ONLY))
    signature = inspect.Signature(sorted(bare, key=lambda each: each.kind))
    return ast.parse(f"def f{signature}: ...").body[0].args  # type: ignore[attr-defined, no-any-return]


_STAND_INS = (__name__, numbers.__name__)

_HELPERS = {
    "_binary": _binary,
    "_item": _item,
    "_with_item": _with_item,
    "_sum": _sum,
    "_numeric": numeric,
    "_index": np.s_,
    "_enumerate": enumerate,
}
