"""Specialises Python functions into Warp functions.

Whatever is known at compile time (counts, flags, which method or field an argument is) is folded
away. Field accesses become calls of the accessors in `memory.py`, floats follow the dtype, and
each function that is called gets translated in turn.
"""

from __future__ import annotations

import ast
import dataclasses
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from swarp._compiler import components, loops, reductions
from swarp._compiler.context import Context, Method, Number
from swarp._compiler.expressions import Expressions, Static, Value, call, table_call, variable
from swarp._compiler.routine import Access, Mode, Origin, Routine
from swarp._compiler.source import Source, bind, python_function, read
from swarp._core import intrinsics
from swarp._core.fields import Field, Role

MAX_UNROLL = 256
"""Iterations written out so that a loop's gradient is exact; more would take minutes to build."""

_MISTAKES = (TypeError, NameError, AttributeError, LookupError, ValueError, ArithmeticError)
_LOOP_HINT = "write it with sum(), min() or max() over a generator, or in a function `-> int`"


Call = tuple[Callable[..., Any], Mapping[str, Any]]
"""A function, and its arguments by name."""


class Translator:
    """Translates functions for one context, each specialisation once.

    A subclass may compile the same functions differently, by replacing calls and stores.
    """

    entity: ClassVar[str] = ""
    """If not empty, the name of one more parameter of every routine: its phase's entity."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._routines: dict[Any, Routine | None] = {}

    def replace_call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Call:
        """The call to make in place of one in the source."""
        return function, arguments

    def replace_store(self, field: Field, caller: Any) -> Call | None:
        """A call to make in place of `field[e, j] = value`, with those three arguments added."""
        return None

    def function(self, function: Callable[..., Any], mode: Mode, /, **statics: Any) -> Routine:
        """Translate `function`, given the values of its compile-time parameters."""
        return self.routine(read(function), mode, {k: Static(v) for k, v in statics.items()})

    def routine(self, source: Source, mode: Mode, statics: Mapping[str, Static]) -> Routine:
        """Like `function`, from a parsed source."""
        returns = source.tree.returns
        if mode is Mode.ADJOINT and returns and ast.unparse(returns) in ("int", "bool", "Discrete"):
            mode = Mode.REPLAY
        key = (source, mode, tuple((name, repr(value)) for name, value in statics.items()))
        if key in self._routines:
            if (known := self._routines[key]) is None:
                raise TypeError("device code cannot be recursive")
            return known
        self._routines[key] = None
        try:
            stem = f"{source.tree.name.strip('_')}_{mode.value[0]}"
            routine = Routine(self.context.new_name(stem), source.file, mode, source.tree, [])
            routine.function = source.function
            routine.statics = {name: static.value for name, static in statics.items()}
            _Function(self, source, routine, statics).translate()
        finally:
            del self._routines[key]
        self._routines[key] = routine
        return routine


def _names(node: ast.AST) -> frozenset[str]:
    return frozenset(n.id for n in ast.walk(node) if isinstance(n, ast.Name))


def _changeable(value: ast.expr) -> ast.expr:
    """`value` with its bare literals cast, since Warp lets no loop change one."""
    if isinstance(value, ast.Tuple):
        return ast.Tuple([_changeable(item) for item in value.elts])
    return call(type(value.value).__name__, value) if isinstance(value, ast.Constant) else value


def _ends(block: list[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], ast.Return | ast.Continue | ast.Break)


class _Function(Expressions):
    """The translation of one function."""

    def __init__(
        self,
        translator: Translator,
        source: Source,
        routine: Routine,
        statics: Mapping[str, Static],
    ) -> None:
        super().__init__(translator.context, source, routine)
        self.translator = translator
        self.implicit = [translator.entity] if translator.entity else []
        self.bound.update(statics)
        self.assigned = Counter(loops.assignments(source.tree))
        self.stored: set[str] = set()  # fields that may have been written so far
        self.uncertain = 0  # above 0 where a statement may be skipped
        self.loops: list[tuple[ast.For, Origin]] = []
        self.discarded: ast.expr | None = None  # the expression that is a statement by itself

    def translate(self) -> None:
        tree = self.source.tree
        params = [arg for arg in tree.args.args if arg.arg not in self.bound]
        self.routine.params = [variable(arg.arg) for arg in params]
        self.variables = {arg.arg for arg in params} | {
            n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        args = [ast.arg("_t", ast.Name("Table"))]
        args += [ast.arg(name, ast.Name("int")) for name in self.implicit]
        args += [
            ast.arg(variable(arg.arg), self.annotation(self.source, arg) or ast.Name("Any"))
            for arg in params
        ]
        body = self.block(tree.body) or [ast.Pass()]
        signature = ast.arguments([], args, None, [], [], None, [])
        result = ast.FunctionDef(self.routine.name, signature, body, [], None, lineno=tree.lineno)
        self.routine.tree = result
        if self.routine.returns_value and not loops.always_returns(body):
            raise self.source.origin.error(f"{tree.name} does not return a value on every path")
        kept = [loop for loop, origin in reversed(self.loops) if self.settle_loop(loop, origin)]
        if self.routine.mode is Mode.ADJOINT:
            components.Rewriter(self.source.file, kept).visit(result)

    def annotation(self, source: Source, arg: ast.arg) -> ast.expr | None:
        """The Warp type of a parameter, or None if it takes anything."""
        try:
            reader = Expressions(self.context, source, self.routine)
            return reader.runtime(arg.annotation) if arg.annotation else None
        except (NameError, TypeError):
            return None

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for statement in statements:
            self.origin = Origin(self.source.file, statement.lineno)
            try:
                method = getattr(self, f"emit_{type(statement).__name__}", None)
                if method is None:
                    raise TypeError(f"{type(statement).__name__} does not work in device code")
                if isinstance(statement, ast.For | ast.While) and statement.orelse:
                    raise TypeError("a loop in device code cannot have an `else`")
                emitted = method(statement)
            except _MISTAKES as error:
                raise self.origin.error(str(error)) from None
            for each in emitted:
                each.lineno = getattr(each, "lineno", statement.lineno)
            result += emitted
            if _ends(result):
                break
        return result

    def branch(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """A block that may not run. If it can return, neither may what follows."""
        self.uncertain += 1
        result = self.block(statements)
        self.uncertain -= not any(isinstance(n, ast.Return) for s in result for n in ast.walk(s))
        return result

    def emit_Pass(self, node: ast.Pass) -> list[ast.stmt]:
        return []

    def emit_Break(self, node: ast.Break | ast.Continue) -> list[ast.stmt]:
        return [type(node)()]

    emit_Continue = emit_Break

    def emit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        self.discarded = node.value
        result = self.visit(node.value)
        return [] if isinstance(result, Static) else [ast.Expr(result)]

    def emit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return [ast.Return(node.value and self.runtime(node.value))]

    def emit_If(self, node: ast.If) -> list[ast.stmt]:
        test = self.truth(node.test)
        if isinstance(test, bool):
            return self.block(node.body if test else node.orelse)
        before = set(self.stored)
        body = self.branch(node.body)
        returned = bool(body) and isinstance(body[-1], ast.Return)
        in_body, self.stored = (set() if returned else self.stored), before
        orelse = self.branch(node.orelse)
        self.stored |= in_body
        return [ast.If(test, body or [ast.Pass()], orelse)]

    def emit_While(self, node: ast.While) -> list[ast.stmt]:
        if (test := self.truth(node.test)) is False:
            return []
        if self.routine.mode is Mode.ADJOINT:
            raise TypeError(f"a while loop has no exact gradient: {_LOOP_HINT}")
        return [ast.While(ast.Constant(True) if test is True else test, self.branch(node.body), [])]

    def emit_For(self, node: ast.For) -> list[ast.stmt]:
        items = None if isinstance(node.iter, ast.List | ast.Tuple) else self.visit(node.iter)
        if items is None or (isinstance(items, Static) and not isinstance(items.value, range)):
            return self.write_out(node)
        if isinstance(items, Static):
            bounds = (items.value.start, items.value.stop, items.value.step)
            if not items.value:
                return []
            items = call("range", *map(ast.Constant, bounds))
        origin, first = self.origin, len(self.routine.accesses)
        target = ast.Name(variable(ast.unparse(node.target)))
        with self.binding(node.target, target):
            loop = ast.For(target, items, self.branch(node.body) or [ast.Pass()], [])
        inside = self.routine.accesses[first:]
        repeated = loops.shared_by_turns(inside, target.id)
        for access in inside:
            self.check_order(access, repeated)
        if self.routine.mode is Mode.ADJOINT:
            self.loops.append((loop, origin))
        return [loop]

    def write_out(self, node: ast.For) -> list[ast.stmt]:
        """A loop over a compile-time sequence, as one copy of its body an item."""
        if any(isinstance(n, ast.Break | ast.Continue) for n in ast.walk(node)):
            raise TypeError("break and continue need a loop over range()")
        result: list[ast.stmt] = []
        for item in self.items(node.iter):
            with self.binding(node.target, item):
                result += [] if _ends(result) else self.block(node.body)
        return result

    def settle_loop(self, loop: ast.For, origin: Origin) -> bool:
        """Whether a differentiated loop is exact as it stands. If not, have Warp unroll it."""
        if loops.is_safe(loop, self.routine.tree):
            return True
        bounds = [getattr(arg, "value", None) for arg in getattr(loop.iter, "args", [None])]
        fixed = all(isinstance(bound, int) for bound in bounds)
        if not fixed or any(isinstance(node, ast.Break) for node in ast.walk(loop)):
            raise origin.error(f"this loop has no exact gradient: {_LOOP_HINT}")
        if len(range(*bounds)) > MAX_UNROLL:  # type: ignore[arg-type]
            raise origin.error(f"this loop is too long to differentiate: {_LOOP_HINT}")
        loop.body.insert(0, ast.parse(f"_unroll = wp.static({ast.unparse(loop.target)})").body[0])
        return False

    def emit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return self.emit_Assign(ast.Assign([node.target], node.value)) if node.value else []

    def emit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        target, *more = node.targets
        if more:
            raise TypeError("assign one name at a time")
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            names = _names(target)
            plain = all(isinstance(one, ast.Name) for one in target.elts)
            if (
                plain
                and all(self.assigned[name] == 1 for name in names)
                and not names & _names(node.value)
            ):
                pairs = zip(target.elts, node.value.elts, strict=True)
                return [
                    s for one, value in pairs for s in self.emit_Assign(ast.Assign([one], value))
                ]
        value = self.visit(node.value)
        once = isinstance(target, ast.Name) and self.assigned[target.id] == 1
        fresh = variable(ast.unparse(target)) not in self.routine.params
        if once and fresh and isinstance(value, Static) and _bindable(value):
            self.bound[ast.unparse(target)] = value
            return []
        if isinstance(target, ast.Subscript) and (field := self.field_of(target)):
            return [self.store(field, target.slice, self.lower(value))]
        return [ast.Assign([self.place(target)], _changeable(self.lower(value)))]

    def emit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        value, target = self.runtime(node.value), node.target
        if isinstance(target, ast.Subscript) and (field := self.field_of(target)):
            additive = isinstance(node.op, ast.Add | ast.Sub)
            old = self.access(field, target.slice, "load", additive=additive)
            return [self.store(field, target.slice, ast.BinOp(old, node.op, value))]
        place: Any = self.place(target)
        return [ast.AugAssign(place, node.op, value)]

    def field_of(self, target: ast.Subscript) -> Field | None:
        owner = self.visit(target.value)
        return owner.value if isinstance(owner, Static) and isinstance(owner.value, Field) else None

    def place(self, target: ast.expr) -> ast.expr:
        """An assignment's target, which must be a local or part of one."""
        if isinstance(target, ast.Tuple):
            return ast.Tuple([self.place(item) for item in target.elts])
        root = target
        while isinstance(root, ast.Subscript | ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or isinstance(self.visit(root), Static):
            raise TypeError("assign to a local, or to one whole element of a field")
        return self.runtime(target)

    def load(self, field: Field, index: ast.expr) -> ast.expr:
        return self.access(field, index, "load")

    def store(self, field: Field, index: ast.expr, value: ast.expr) -> ast.stmt:
        if field.ragged and field.role is Role.INPUT:
            raise TypeError(f"all envs share {field.name!r}, so it cannot be written")
        kind = "store" if self.routine.mode is Mode.FORWARD else "unstore"
        access = self.access(field, index, kind)
        if instead := self.translator.replace_store(field, self.source.function):
            given = dict(zip(("e", "j", "value"), [*access.args[1:], value], strict=True))
            function, arguments = instead
            return ast.Expr(
                self.lower(self.invoke(read(function), {**arguments, **given}, used=False))
            )
        access.args.append(value)
        return ast.Expr(access)

    def access(self, field: Field, index: ast.expr, kind: str, additive: bool = False) -> ast.Call:
        indices = [
            self.runtime(i) for i in (index.elts if isinstance(index, ast.Tuple) else [index])
        ]
        if len(indices) != 1 + len(field.shape):
            raise TypeError(f"{field.name!r} takes {1 + len(field.shape)} indices, the env first")
        for node, size in zip(indices[1:], field.shape, strict=True):
            if isinstance(node, ast.Constant) and node.value not in range(size):
                raise IndexError(f"index {node.value!r} is outside {field.name!r}, of size {size}")
        entity = self.parameter(indices[1]) if len(indices) > 1 else None
        names = tuple(map(self.index_name, indices))
        store, certain = kind != "load", not self.uncertain
        self.record(Access(field, store, entity, names, self.origin, additive, certain))
        name = f"_{kind}{len(indices)}_{field.name}"
        self.routine.accessors[name] = (field, kind)
        return table_call(name, *indices)

    def parameter(self, node: ast.expr | None) -> str | None:
        """The name of the parameter that `node` is, if it is one and never changes."""
        name = node.id if isinstance(node, ast.Name) else ""
        return name if name in self.routine.params and not self.assigned[name] else None

    def index_name(self, node: ast.expr | None) -> str | None:
        """Like `parameter`, but the variable of a loop around here also counts."""
        looping = isinstance(node, ast.Name) and node in self.bound.values()
        return ast.unparse(node) if node and looping else self.parameter(node)

    def record(self, access: Access) -> None:
        self.check_order(access, self.stored)
        self.routine.accesses.append(access)
        if access.store:
            self.stored.add(access.field.name)

    def check_order(self, access: Access, stored: set[str]) -> None:
        """Adjoint code sees memory as it was before its phase, so it cannot reread a store."""
        stale = not access.store and not access.additive and access.field.name in stored
        if stale and self.routine.mode is not Mode.FORWARD:
            raise access.origin.error(
                f"{access.field.name!r} is read after the same hook wrote it, which has no exact "
                "gradient: keep the value in a local"
            )

    def visit_Call(self, node: ast.Call) -> Value:
        callee = self.visit(node.func)
        function: Any = callee.value if isinstance(callee, Static) else None
        if isinstance(function, Field):
            raise TypeError(f"{function.name!r} is a field: index it, or rename your method")
        if function is super:
            owner = self.constant(ast.Name(self.source.tree.args.args[0].arg))
            return Static(dataclasses.replace(owner, after=self.source.names["__class__"]))
        if any(function is atomic for atomic in intrinsics.ATOMICS):
            element: Any = node.args[0]
            atomic = self.access(self.constant(element.value), element.slice, function.__name__)
            atomic.args.append(self.runtime(node.args[1]))
            return atomic
        if node.args and isinstance(node.args[0], ast.GeneratorExp):
            if node.args[1:] or node.keywords:
                raise TypeError("a reduction takes only a generator")
            return self.reduce(function, node.args[0])
        args = [
            item
            for arg in node.args
            for item in (
                self.items(arg.value) if isinstance(arg, ast.Starred) else [self.visit(arg)]
            )
        ]
        keywords = {str(k.arg): self.visit(k.value) for k in node.keywords}
        if not keywords and (folded := self.fold_call(function, args)):
            return folded
        if getattr(function, "__module__", "") == intrinsics.__name__:
            needs = "a generator" if function.__name__.startswith("arg") else "compile-time numbers"
            raise TypeError(f"{function.__name__}() needs {needs}")
        if isinstance(function, Method):
            function, args = function.function, [Static(function.owner), *args]
        if python := python_function(function):
            arguments = bind(python, args, keywords, self.origin)
            python, arguments = self.translator.replace_call(python, arguments)
            return self.invoke(read(python), arguments, used=node is not self.discarded)
        lowered = [ast.keyword(name, self.lower(value)) for name, value in keywords.items()]
        return ast.Call(self.lower(callee), [self.lower(arg) for arg in args], lowered)

    def reduce(self, reducer: Any, generator: ast.GeneratorExp) -> Value:
        """Call a new function that computes the reduction from the locals that it mentions."""
        tree = reductions.outline(reducer, generator, adjoint=self.routine.mode is Mode.ADJOINT)
        own = {
            ast.unparse(n.target) for n in ast.walk(generator) if isinstance(n, ast.comprehension)
        }
        used = sorted((_names(generator) - own) & (self.variables | self.bound.keys()))
        tree.args.args = [ast.arg(name) for name in used]
        names = ChainMap(reductions.NAMES, self.source.names)  # type: ignore[arg-type]
        source = Source(tree, self.source.file, names)
        return self.invoke(source, {name: self.visit(ast.Name(name)) for name in used})

    def invoke(self, source: Source, arguments: Mapping[str, Any], *, used: bool = True) -> Value:
        """Call a function, specialised for the arguments that are known now."""
        rebound = {
            n.id
            for n in ast.walk(source.tree)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        statics, passed = {}, []
        for arg in source.tree.args.args:
            given = arguments[arg.arg]
            value = given if isinstance(given, Static | ast.expr) else Static(given)
            free = arg.arg not in rebound and not self.annotation(source, arg)
            if isinstance(value, Static) and _bindable(value) and free:
                statics[arg.arg] = value
            else:
                passed.append(self.lower(value))
        callee = self.translator.routine(source, self.routine.mode, statics)
        if used and not callee.returns_value:
            raise source.origin.error(f"{source.tree.name} must return a value")
        match callee.tree.body:
            case [ast.Return(ast.Constant(int(known)))] if all(
                isinstance(p, ast.Name) for p in passed
            ):
                return Static(known)
        self.routine.callees.append(callee)
        actual = dict(zip(callee.params, passed, strict=True))
        stored = set(self.stored)
        for access in callee.accesses:
            self.check_order(access, stored)
            names = tuple(self.index_name(actual.get(name or "")) for name in access.indices)
            entity = self.parameter(actual.get(access.entity or ""))
            # A call with a result may sit in one arm of a conditional expression.
            certain = access.certain and not self.uncertain and not callee.returns_value
            self.routine.accesses.append(
                dataclasses.replace(access, entity=entity, indices=names, certain=certain)
            )
        self.stored |= callee.fields(store=True)
        return table_call(callee.name, *map(ast.Name, self.implicit), *passed)


def _bindable(value: Static) -> bool:
    """Whether a name can be replaced by this constant throughout. Floats stay run-time values."""
    return not isinstance(value.value, float | Number)
