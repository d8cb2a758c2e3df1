"""Specialises Python functions into Warp functions.

Whatever is known at compile time (counts, flags, which method or field an argument is) is folded
away. Every other value has a type, which decides what an operator means. Field accesses become
calls of the accessors in `memory.py`, and each function that is called gets translated in turn.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from swarp._compiler import access, bounds, exactness, kinds, merging, vectors
from swarp._compiler.builder import ENTITY, ENV, STREAM, Hints, Line, RetryError, is_set_flag
from swarp._compiler.context import Context
from swarp._compiler.kinds import INT, REAL
from swarp._compiler.routine import Mode, Origin, Routine
from swarp._compiler.source import Source, bind, read, site_of
from swarp._compiler.statements import Statements
from swarp._compiler.values import (
    FOREIGN_LIST,
    NONE,
    Code,
    Static,
    Value,
    as_returned,
    as_value,
    container_kind,
    identities,
    leaves,
    mapped,
    scalar_type,
    signature,
    with_identities,
)
from swarp._core.errors import ScenarioError
from swarp._core.fields import Field

Call = tuple[Callable[..., Any], Mapping[str, Any]]
"""A function, and its arguments by name."""

REPORTS = ("fault", "agent_fault")
"""The fields that checks write. No order of those stores matters."""

MAX_RECURSION = 4
"""A function may call itself this deep, if compile-time values end the recursion."""

_HIDDEN = {ENV.text: "int", ENTITY.text: "int", STREAM: "wp.uint64"}


@dataclass(frozen=True)
class Translation:
    """A routine, the layout of its result, and the hidden parameters that it needs."""

    routine: Routine
    result: Value
    hidden: tuple[str, ...]


class Translator:
    """Translates functions for one context, each specialisation once.

    A subclass may compile the same functions differently, by replacing calls and stores.

    Attributes:
        last_hook: the scenario's function that swarp's own code called last, and so the one to
            blame if that code meets a value that it cannot use.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.last_hook: Origin | None = None
        self._translations: dict[Hashable, Translation] = {}
        self._routines: dict[Hashable, Routine] = {}
        self._open: list[Source] = []

    def replace_call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Call:
        """The call to make in place of one in the source."""
        return function, arguments

    def replace_store(self, field: Field, caller: Any) -> Call | None:
        """A call to make in place of `field[e, j] = value`, with those three arguments added."""
        return None

    def phase(
        self, function: Callable[..., Any], mode: Mode, n_entities: int, /, **statics: Any
    ) -> Translation:
        """Translate a function that a kernel calls, with an env and then an entity."""
        source, entity = read(function), Code("", INT, (0, n_entities - 1))
        given = itertools.chain([ENV, entity], itertools.repeat(Code("", INT)))
        names = [arg.arg for arg in source.tree.args.args]
        arguments = {
            name: Static(statics[name]) if name in statics else next(given) for name in names
        }
        self.last_hook = None
        return self.translation(source, mode, arguments, None, root=True)

    def translation(
        self,
        source: Source,
        mode: Mode,
        arguments: Mapping[str, Value],
        caller: Origin | None,
        *,
        root: bool = False,
    ) -> Translation:
        """Translate a function for arguments like these. `caller` is a scenario's line."""
        if mode is Mode.ADJOINT and source.returns in ("int", "bool", "Discrete"):
            plain = self.translation(source, Mode.REPLAY, arguments, caller)
            floats = [leaf for leaf in leaves(plain.result) if not kinds.is_integral(leaf.type)]
            stores = any(a.store and a.field.scalar == "real" for a in plain.routine.accesses)
            if source.returns == "Discrete" or not (floats or stores):
                return plain
        key = (source, mode, root, tuple(map(signature, arguments.values())))
        if known := self._translations.get(key) or self._translations.get((key, caller)):
            return known
        if self._open.count(source) > MAX_RECURSION:
            raise TypeError(f"device code cannot be recursive past {MAX_RECURSION} calls")
        self._open.append(source)
        try:
            made = self._translate(source, mode, arguments, caller, root)
        finally:
            self._open.pop()
        # A check names the scenario's line, so a routine that has one serves that line alone.
        checked = any(each.field.name in REPORTS for each in made.routine.accesses)
        self._translations[(key, caller) if checked else key] = made
        return made

    def _translate(
        self, source: Source, mode: Mode, given: Mapping[str, Value], caller: Any, root: bool
    ) -> Translation:
        hints = Hints()
        while True:
            try:
                made = _Function(self, source, mode, hints, caller).translate(given, root=root)
                break
            except RetryError:
                continue
        # Arguments that differ only in their bounds often give the same code.
        routine, key = made.routine, (source, mode, made.routine.text)
        if key not in self._routines:
            stem = f"{source.tree.name.strip('_')}_{mode.value[0]}"
            routine.name = self.context.new_name(stem)
            self._routines[key] = routine
        return replace(made, routine=self._routines[key])


def _parsed_function(text: str) -> ast.FunctionDef:
    [tree] = ast.parse(text).body
    assert isinstance(tree, ast.FunctionDef)
    return tree


def _rendered(lines: Sequence[Line], depth: int) -> Iterator[tuple[str, int]]:
    """Each line of source, with the number of the line that it comes from."""
    for line in lines:
        if not line.text:
            yield from _rendered(line.body or [], depth)
            continue
        yield "    " * depth + line.text, line.number
        if line.body is not None:
            inner = list(_rendered(line.body, depth + 1))
            yield from inner or [("    " * (depth + 1) + "pass", line.number)]


class _Function(Statements):
    """One attempt to translate a function."""

    def __init__(
        self,
        translator: Translator,
        source: Source,
        mode: Mode,
        hints: Hints,
        caller: Origin | None,
    ) -> None:
        super().__init__(translator.context, source, mode, hints, caller)
        self.translator = translator

    def translate(self, arguments: Mapping[str, Value], *, root: bool) -> Translation:
        params = []
        for name, value in arguments.items():
            value = mapped(value, lambda leaf, stem=name: self._parameter(leaf, stem))  # type: ignore[misc]
            self.locals[name] = with_identities(value, FOREIGN_LIST)
            params += [f"{leaf}: {self.spell(leaf.type)}" for leaf in leaves(value)]
            if isinstance(value, Static):
                self.routine.statics[name] = value.value
        for name in self.hints.tracked:
            self.locals[is_set_flag(name)] = Static(name in arguments)
        if root:
            starts = zip(_HIDDEN, [*self.routine.params[:2], "wp.uint64(0)"], strict=True)
            self.lines += [Line(f"{name} = {value}", self.number) for name, value in starts]
        self.entity = next(iter(list(self.locals.values())[2:3]), None)
        self.block(self.source.tree.body)
        result = self._finish_returns()

        return Translation(self.routine, result, self._finish_tree(params, root=root))

    def _finish_tree(self, params: list[str], *, root: bool) -> tuple[str, ...]:
        """Parse the lines into the routine's tree. Returns the hidden parameters that it needs."""
        lines = [("def f():", self.source.tree.lineno), *_rendered(self.lines, 1)]
        tree = _parsed_function("\n".join(text for text, _ in lines))
        for statement in (tree, *exactness.statements(tree)):
            statement.lineno = lines[statement.lineno - 1][1]
        used = exactness.remove_dead_code(tree)
        hidden = () if root else tuple(name for name in _HIDDEN if name in used)
        head = ", ".join(["_t: Table", *(f"{name}: {_HIDDEN[name]}" for name in hidden), *params])
        tree.args = _parsed_function(f"def f({head}): ...").args
        for loop, variables in self.carried.items() if self.adjoint else ():
            if not exactness.is_exact(tree, variables):
                self.retry(self.hints.inexact, loop)
        self.routine.tree, self.routine.text = tree, ast.unparse(tree)
        return hidden

    def _parameter(self, leaf: Code, stem: str) -> Code:
        self.routine.params.append(name := self.new_name(stem))
        return replace(leaf, text=name, facts=({}, {}))

    def _finish_returns(self) -> Value:
        """Write every `return`, now that the layout that holds all their values is known."""
        if not self.ended:
            self.returns.append(self.exit_here())
        layout = self.returns[0].value
        for each in self.returns[1:]:
            try:
                layout = merging.join(self, layout, each.value)
            except merging.ConflictError as conflict:
                self.number, name = each.number, self.source.tree.name
                if NONE in (layout, each.value):
                    self.number = self.source.tree.lineno
                    raise self.refusal(f"{name} does not return a value on every path") from None
                raise self.refusal(f"{name} returns {conflict}") from None
        for each in self.returns:
            self.number = each.number
            with self.writing(each.lines):
                codes = merging.fitted(self, each.value, layout)
                self.emit(f"return {', '.join(map(str, codes))}".strip())
        return mapped(layout, lambda leaf: replace(leaf, text="", facts=({}, {})))

    def refusal(self, cause: str) -> ScenarioError:
        if not self.trusted:
            return self.origin.error(cause)
        if self.caller:
            return self.caller.error(cause)
        if hook := self.translator.last_hook:
            return hook.error(f"swarp cannot use what this returns: {cause}")
        return self.origin.error(cause)

    def store(self, field: Field, indices: Sequence[Code], value: Code) -> None:
        if instead := self.translator.replace_store(field, self.source.function):
            given = dict(zip(("e", "j", "value"), [*indices, value], strict=True))
            self.call(instead[0], **instead[1], **given)
        else:
            access.store(self, field, indices, value)

    def call(self, function: Callable[..., Any] | Source, /, *args: Any, **keywords: Any) -> Value:
        if isinstance(function, Source):
            names = [arg.arg for arg in function.tree.args.args]
            return self._invoke(function, dict(zip(names, args, strict=True)), self.stream())
        function, arguments = self.translator.replace_call(function, bind(function, args, keywords))
        return self._invoke(read(function), arguments, "")

    def call_python(
        self, function: Any, args: Sequence[Value], keywords: Mapping[str, Value], node: ast.Call
    ) -> Value:
        source = read(function)
        is_hook = self.trusted and not source.origin.is_trusted
        try:
            arguments = bind(function, args, keywords)
        except TypeError as error:
            raise source.origin.error(str(error)) if is_hook else error from None
        if self.source.origin.is_engine:  # a hook's numbers depend on its name and entity alone
            entity = self.entity if isinstance(self.entity, Code) and self.entity.type is INT else 0
            stream = f"_branch(wp.uint64({site_of(function.__name__)}), {entity})"
        else:
            stream = f"_branch({self.stream()}, {getattr(node, 'site', 0)})"
        function, given = self.translator.replace_call(function, arguments)
        result = self._invoke(read(function), given, stream, node)
        if is_hook:
            self.translator.last_hook = source.origin
            if result == NONE and node is not self.discarded:
                raise source.origin.error(f"{source.tree.name} must return a value")
        return result

    def _argument(self, source: Source, name: str, given: Any) -> Value:
        """An argument. A number is a run-time value if it is a float or its parameter is typed."""
        value = self.floats_lowered(as_value(given))
        kind = kinds.of_class(source.annotations.get(name), self.context.dims)
        if kind and scalar_type(value):
            value = self.convert(value, REAL) if kind is REAL else self.lower(value)
        elif kind and source.origin.is_trusted and container_kind(value):
            value = vectors.flatten(self, value)
        foreign = source.origin.is_trusted and not self.trusted

        def passed(leaf: Code) -> Code:
            integral = kinds.is_integral(leaf.type)
            is_foreign = integral and source.origin.is_trusted and (foreign or leaf.foreign)
            limits = leaf.bounds if leaf.type is INT else bounds.UNKNOWN
            return replace(leaf, bounds=limits, foreign=is_foreign, is_zero=False)

        return mapped(value, passed)

    def _invoke(
        self, source: Source, given: Mapping[str, Any], stream: str, node: ast.Call | None = None
    ) -> Value:
        """Call a function, specialised for what is known of its arguments."""
        names = [arg.arg for arg in source.tree.args.args]
        arguments = {name: self._argument(source, name, given[name]) for name in names}
        caller = (
            (self.caller if self.trusted else self.origin) if source.origin.is_trusted else None
        )
        made = self.translator.translation(source, self.routine.mode, arguments, caller)
        callee, passed = made.routine, [x for value in arguments.values() for x in leaves(value)]
        lists = frozenset().union(*map(identities, arguments.values()))
        result = as_returned(made.result, lists)
        stores = callee.fields(store=True)
        if not stores and not leaves(result) and not callee.has_statements:
            return result

        self._note_accesses(callee, passed)
        hidden = [stream if name == STREAM else name for name in made.hidden]
        text = f"{callee.name}({', '.join(['_t', *hidden, *map(str, passed)])})"
        effect = bool(stores - set(REPORTS))
        alone = node is not None and node is self.discarded
        if effect and not self.hints.in_order and not alone and (node or leaves(result)):
            self.hints.in_order = True
            raise RetryError
        if len(leaves(result)) == 1 and not self.hints.in_order:
            return mapped(result, lambda leaf: replace(leaf, text=text))
        result = merging.with_variables(self, result, source.tree.name)
        targets = ", ".join(map(str, leaves(result)))
        self.emit(f"{targets} = {text}" if targets else text)
        return result

    def _note_accesses(self, callee: Routine, passed: Sequence[Code]) -> None:
        """Take a callee's accesses as this routine's own, under its own names for the indices."""
        self.routine.callees.append(callee)
        pairs = zip(callee.params, passed, strict=True)
        actual = {param: code.text for param, code in pairs if code.text.isidentifier()}
        for each in callee.accesses:
            self.check_order(each, self.stored)
            indices = tuple(actual.get(name or "") for name in each.indices)
            entity = actual.get(each.entity or "")
            entity = entity if entity in self.routine.params else None
            certain = each.certain and not self.uncertain
            self.routine.accesses.append(
                replace(each, entity=entity, indices=indices, certain=certain)
            )
        self.stored |= callee.fields(store=True)
