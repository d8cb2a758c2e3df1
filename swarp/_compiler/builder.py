"""The state of one function's translation, and the means to write its Warp source.

Each generated variable is assigned once, so names can share one freely. The exceptions are those
that join branches, those that a loop carries, and vectors whose components are set in place.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from swarp._compiler import bounds, kinds, warp_internals
from swarp._compiler.context import Context, Number
from swarp._compiler.kinds import BOOL, INT, REAL, Type
from swarp._compiler.routine import Access, Mode, Origin, Routine
from swarp._compiler.source import Source
from swarp._compiler.values import (
    NONE,
    ZERO,
    Code,
    Items,
    Static,
    Unusable,
    Value,
    describe,
    mapped,
    scalar_type,
    static,
    width,
)

ENV = Code("_env", INT, is_env=True)
ENTITY = Code("_entity", INT)
STREAM = "_stream"
"""Hidden parameters: the phase's env and entity, and the key of the calls that lead here."""

MAX_LINES = 20_000
MAX_NUMBERS = 2**17
"""What one function may hold. More would take many minutes to build, or overflow a stack."""

_RESERVED = {"wp", "real", "int", "bool", "range", "abs", "min", "max", "add", "sub", "mul", "div"}
_RESERVED |= {"mod", "floordiv", "pow", "Table", "Words"}

Locals = dict[str, Value | Unusable]


def is_set_flag(name: str) -> str:
    """The hidden local that says whether a tracked one has been set."""
    return f"{name} is set"


@dataclass
class Line:
    """A statement of Warp source, the line that it comes from, and the block under it."""

    text: str
    number: int
    body: list[Line] | None = None


@dataclass
class Hints:
    """What an earlier attempt to translate a function found out.

    Attributes:
        in_order: a call that stores is part of an expression, so no load may wait.
        tracked: the locals that are read where they may be unset.
        written_out: the loops that need one copy of their body for each turn.
        inexact: the loops that need this only for their gradient to be exact.
    """

    in_order: bool = False
    tracked: set[str] = field(default_factory=set)
    written_out: set[ast.AST] = field(default_factory=set)
    inexact: set[ast.AST] = field(default_factory=set)


class RetryError(Exception):
    """Start the function again, with the hints that have just been added."""


@dataclass
class Exit:
    """A place where control leaves a function or a turn of a loop, to be filled in later."""

    lines: list[Line]
    number: int
    locals: Locals
    value: Value = NONE


@dataclass
class Loop:
    """A loop around the code being translated.

    Attributes:
        turn: counts its turns from 0.
        filled: the vectors whose components it sets in place, from turn to turn.
        exits: the ends of its turns.
    """

    turn: Code
    filled: set[str] = field(default_factory=set)
    exits: list[Exit] = field(default_factory=list)


class Builder:
    """`translate.py` adds the methods that are abstract here.

    Attributes:
        locals: the value of each Python local at this point.
        lines: the block being written.
        ended: whether that block has returned, or has left the turn of a loop.
        stored: the fields that may have been written so far.
        uncertain: above 0 where a statement may be skipped.
        in_place: the generated vectors whose components are set in place.
        carried: for each run-time loop, the generated variables that it changes.
        iterated: the identities of the lists that the loops around here run through.
        statement_value: the expression that the present statement assigns, returns or discards.
        discarded: the last expression that was a statement by itself.
        caller: the scenario's line that led here, in swarp's own device code.
    """

    def __init__(
        self, context: Context, source: Source, mode: Mode, hints: Hints, caller: Origin | None
    ) -> None:
        self.context, self.source, self.hints, self.caller = context, source, hints, caller
        self.routine = Routine("", source.file, mode, source.tree, [], source.function)
        self.trusted = source.origin.is_trusted
        self.number = source.tree.lineno
        self.locals: Locals = {}
        self.lines: list[Line] = []
        self.ended = False
        self.stored: set[str] = set()
        self.uncertain = 0
        self.loops: list[Loop] = []
        self.returns: list[Exit] = []
        self.in_place: set[str] = set()
        self.carried: dict[ast.AST, set[str]] = {}
        self.iterated: list[frozenset[object]] = []
        self.statement_value: ast.expr | None = None
        self.discarded: ast.expr | None = None
        self._names = set(_RESERVED)
        self._n_lines = self._n_numbers = 0

    def visit(self, node: ast.expr) -> Value:
        """Translate an expression, which may turn out to be known now."""
        raise NotImplementedError

    def truth(self, node: ast.expr) -> bool | Code:
        """Translate a condition, which is a Python bool if it is known now."""
        raise NotImplementedError

    def block(self, statements: list[ast.stmt]) -> None:
        """Translate statements into `lines`."""
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Value, *, own_scope: bool = False) -> None:
        """Assign to a target, which with `own_scope` is a comprehension's."""
        raise NotImplementedError

    def call(self, function: Callable[..., Any] | Source, /, *args: Any, **keywords: Any) -> Value:
        """Call a device function that the compiler itself provides or has written."""
        raise NotImplementedError

    @property
    def origin(self) -> Origin:
        return Origin(self.source.file, self.number)

    @property
    def adjoint(self) -> bool:
        return self.routine.mode is Mode.ADJOINT

    def retry(self, hint: set[Any], entry: Any) -> NoReturn:
        """Add to one of the hints, and start the function again."""
        hint.add(entry)
        raise RetryError

    def stream(self) -> str:
        """The key of the calls and the turns of loops that lead here."""
        key = STREAM
        for loop in self.loops:
            key = f"_branch({key}, {loop.turn})"
        return key

    def new_name(self, stem: str) -> str:
        """A variable's name, which is `stem` if that is free. Only the module's start with `_`."""
        stem = re.sub(r"[^A-Za-z0-9_]", "", stem).lstrip("_0123456789") or "part"
        name, count = stem, len(self._names)
        while name in self._names:
            name, count = f"{stem}_{count}", count + 1
        self._names.add(name)
        return name

    def emit(self, text: str, body: list[Line] | None = None) -> None:
        self._n_lines += 1
        if self._n_lines > MAX_LINES:
            raise ValueError("this is too long to compile, once its loops are written out")
        self.lines.append(Line(text, self.number, body))

    def exit_here(self, value: Value = NONE) -> Exit:
        """Leave a gap in the block, for the assignments that come before a jump."""
        gap: list[Line] = []
        self.emit("", gap)
        return Exit(gap, self.number, dict(self.locals), value)

    @contextlib.contextmanager
    def writing(self, lines: list[Line]) -> Iterator[list[Line]]:
        """Write to another block for a while."""
        outer, self.lines = self.lines, lines
        try:
            yield lines
        finally:
            self.lines = outer

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back all that is translated from now on."""
        names = "locals ended stored uncertain loops returns carried iterated number"
        state = {name: copy.copy(getattr(self, name)) for name in names.split()}
        lists: list[list[Any]] = [self.lines, self.routine.accesses, self.routine.callees]
        lengths = [len(each) for each in lists]

        def roll_back() -> None:
            vars(self).update({name: copy.copy(value) for name, value in state.items()})
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]

        return roll_back

    def variable(self, code: Code, stem: str = "") -> Code:
        """A new variable that holds `code`. Warp lets no loop change a bare literal."""
        self._n_numbers += width(code)
        if self._n_numbers > MAX_NUMBERS:
            raise ValueError("this makes more copies of long vectors than a thread has room for")
        name, literal = self.new_name(stem), code.is_constant and code.type is not REAL
        self.emit(f"{name} = {self.spell(code.type)}({code})" if literal else f"{name} = {code}")
        return replace(code, text=name)

    def named(self, code: Code, stem: str = "") -> Code:
        """`code`, evaluated now, so that it can be used again or later."""
        simple = code.is_constant or (code.text.isidentifier() and code.text not in self.in_place)
        return code if simple else self.variable(code, stem)

    def reusable(self, code: Code) -> Code:
        """Like `named`, for uses within one statement."""
        return code if code.text.isidentifier() else self.named(code)

    def evaluated(self, value: Value, stem: str = "") -> Value:
        """`named`, for every leaf of a value."""
        return mapped(self.floats_lowered(value), lambda leaf: self.named(leaf, stem))

    def floats_lowered(self, value: Value) -> Value:
        """A float in a variable is a run-time value, so that its arithmetic follows the dtype."""
        if isinstance(value, Items):
            return replace(value, values=tuple(map(self.floats_lowered, value.values)))
        is_field = isinstance(value, Static) and value.option is not None
        return self.lower(value) if scalar_type(value) is REAL and not is_field else value

    def spell(self, kind: Type) -> str:
        """The name of a type in generated code."""
        name, definition = kinds.spell(kind) or (self.external(kind), "")
        if definition:
            self.routine.definitions[name] = definition
        return name

    def external(self, value: Any) -> str:
        """The name in generated code of a function, struct or constant that Warp understands."""
        name = self.context.external_name(value)
        self.routine.externals[name] = value
        return name

    def lower(self, value: Value) -> Code:
        """A number, vector or matrix as a run-time value."""
        if isinstance(value, Code):
            return value
        known = None
        if isinstance(value, Static):
            known = value.value if value.option is None else value.option
        if isinstance(known, Number):
            return Code(f"_number(_t, {known.index})", REAL)
        if isinstance(known, float):
            text = (
                repr(known) if math.isfinite(known) else re.sub("(inf|nan)", r"wp.\1", str(known))
            )
            return Code(f"real({text})", REAL, is_zero=not known)
        if isinstance(known, bool):
            return Code(str(known), BOOL, (int(known), int(known)))
        if isinstance(known, int):
            known = int(known)
            if not bounds.holds(bounds.UNKNOWN, known):
                raise OverflowError(f"{known} does not fit the 32-bit integers of device code")
            return Code(
                f"({known})" if known < 0 else str(known), INT, (known, known), is_zero=not known
            )
        if kind := self._type_of_array(known):
            numbers = np.asarray(known).flatten().tolist()
            parts = [self.convert(static(x), warp_internals.scalar_of(kind)).text for x in numbers]
            return Code(f"{self.spell(kind)}({', '.join(parts)})", kind)
        raise TypeError(f"expected a number or a vector here, got {describe(value)}")

    def _type_of_array(self, known: Any) -> Type | None:
        if not isinstance(known, np.ndarray):
            return kinds.of_class(type(known), self.context.dims)
        scalar = {"f": REAL, "i": INT, "u": INT, "b": INT}.get(known.dtype.kind)
        if not scalar or known.ndim not in (1, 2) or not known.size:
            return None
        return kinds.vector(len(known), scalar) if known.ndim == 1 else kinds.matrix(known.shape)

    def convert(self, value: Value, kind: Type) -> Code:
        """A number as one of the scalar type `kind`."""
        if not scalar_type(value):
            raise TypeError(f"expected {kinds.describe(kind)} here, got {describe(value)}")
        if isinstance(value, Static) and isinstance(value.value, int) and kind not in (BOOL, INT):
            if kind is REAL:
                return self.lower(Static(float(value.value)))
            return Code(f"{self.spell(kind)}({int(value.value)})", kind)
        code = self.lower(value)
        if code.type is kind:
            return code
        if code.type is BOOL and code.is_constant:
            return self.convert(Static(int(code.text == "True")), kind)
        if kind is BOOL:
            return Code(f"({code} != {self.convert(ZERO, code.type)})", BOOL)
        known = bounds.intersection((0, 1), code.bounds) if code.type is BOOL else bounds.UNKNOWN
        known = known if kind is INT else bounds.UNKNOWN
        return Code(f"{self.spell(kind)}({code})", kind, known, foreign=code.foreign)

    def is_numeric(self, value: Value) -> bool:
        """Whether it is a number, a vector or a matrix."""
        if isinstance(value, Static) and not scalar_type(value):
            return bool(self._type_of_array(value.value))
        return isinstance(value, Static | Code)

    def zero(self, kind: Type) -> Code:
        if kinds.is_scalar(kind):
            return self.convert(Static(False), kind)
        return Code(f"{self.spell(kind)}()", kind)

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
