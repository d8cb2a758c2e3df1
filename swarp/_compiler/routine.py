"""A translated function, and the memory it touches."""

from __future__ import annotations

import ast
import enum
import linecache
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from swarp._core.errors import ScenarioError
from swarp._core.fields import Field

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SCENARIOS, _ENGINE = (f"{_PACKAGE}{name}{os.sep}" for name in ("scenarios", "_engine"))


class Mode(enum.Enum):
    """What a translation is for."""

    FORWARD = "forward"
    ADJOINT = "adjoint"  # differentiated; stores only move gradients
    REPLAY = "replay"  # called by adjoint code for an int or bool; stores do nothing


@dataclass(frozen=True)
class Origin:
    """A line of the author's source."""

    file: str
    line: int

    @property
    def is_trusted(self) -> bool:
        """Whether the line is swarp's own, and not a scenario's. Built-in tasks count as users."""
        return self.file.startswith(_PACKAGE) and not self.file.startswith(_SCENARIOS)

    @property
    def is_engine(self) -> bool:
        """Whether the line is in one of the phases, which call a scenario's hooks."""
        return self.file.startswith(_ENGINE)

    def located(self, message: str) -> str:
        """A message that points at this line."""
        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}: {message}\n    {text}"

    def error(self, message: str) -> ScenarioError:
        return ScenarioError(self.located(message))


@dataclass(frozen=True)
class Access:
    """One load or store."""

    field: Field
    store: bool
    entity: str | None  # the parameter that is the index after `e`, if it is simply one
    indices: tuple[str | None, ...]  # each index that is simply a parameter or a loop's variable
    origin: Origin
    additive: bool = False  # the load half of `+=`, whose value no gradient needs
    certain: bool = False  # outside every branch and loop, and before any early return


@dataclass(eq=False)
class Routine:
    """One function, specialised for its compile-time arguments, as Warp will see it."""

    name: str
    file: str
    mode: Mode
    tree: ast.FunctionDef
    params: list[str]
    function: Callable[..., Any] | None = None  # the Python function, unless the compiler wrote it
    text: str = ""  # the source of `tree`, in which it is called f
    statics: dict[str, Any] = field(default_factory=dict)  # its compile-time arguments
    accesses: list[Access] = field(default_factory=list)
    callees: list[Routine] = field(default_factory=list)
    externals: dict[str, Any] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)  # the source of types and helpers
    accessors: dict[str, tuple[Field, str]] = field(default_factory=dict)

    @property
    def has_statements(self) -> bool:
        """Whether it calls anything for its effect."""
        return any(isinstance(node, ast.Expr) for node in ast.walk(self.tree))

    def fields(self, *, store: bool) -> set[str]:
        """Names of the fields that it or its callees store to, or load from."""
        return {access.field.name for access in self.accesses if access.store == store}

    def closure(self, seen: set[Routine]) -> Iterator[Routine]:
        """Its callees, then itself, leaving out those in `seen`."""
        if self not in seen:
            seen.add(self)
            for callee in self.callees:
                yield from callee.closure(seen)
            yield self
