"""What `self` means in device code: fields, live numbers and compile-time constants."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarp._compiler.names import Names
from swarp._core.errors import FIRST_CHECK
from swarp._core.fields import Field, Role
from swarp._core.options import suggest

Path = tuple[str | int, ...]
"""A root's name, then attribute names and tuple indices."""

SCENARIO: Path = ("scenario",)

TABLE_ROWS = "_table_rows"
"""The root that has the length of each table."""


@dataclass(frozen=True)
class View:
    """A host object, known by where it is found rather than by its values."""

    path: Path = SCENARIO
    before: bool = False  # fields read as they were when the step began
    after: type | None = None  # set by super(): look past this class


@dataclass(frozen=True)
class Method:
    """A function bound to a view."""

    function: Callable[..., Any]
    owner: View


@dataclass(frozen=True)
class Number:
    """A float that kernels load from device memory, so it can change without a compile."""

    index: int


def follow(roots: Mapping[str, Any], path: Path) -> Any:
    """The object at `path`."""
    value = roots[str(path[0])]
    for step in path[1:]:
        value = value[step] if isinstance(step, int) else getattr(value, step)
    return value.item() if isinstance(value, np.generic) else value


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | str | enum.Enum) or inspect.isfunction(value)


def structure(value: Any) -> Any:
    """The part of a host value that gets compiled in."""
    if _is_constant(value):
        return type(value), value
    if isinstance(value, tuple | list):
        return type(value), len(value)
    return value.__func__ if inspect.ismethod(value) else type(value)


class Context:
    """Resolves names for the translator and records what the generated code relies on."""

    def __init__(self, roots: Mapping[str, Any], fields: Mapping[str, Field], dims: int) -> None:
        self.roots = roots
        self.fields = dict(fields)
        self.dims = dims
        self.numbers: dict[Path, int] = {}
        self.assumed: dict[Path, Any] = {}
        self.names = Names()
        self.remembered: dict[Field, Field] = {}
        self.faults: dict[str, int] = {}
        self._externals: list[Any] = []
        self._stems: Counter[str] = Counter()

    def new_name(self, stem: str) -> str:
        """A name that no other generated function has."""
        self._stems[stem] += 1
        return f"{stem}{self._stems[stem]}"

    def external_name(self, value: Any) -> str:
        """The name under which generated code finds a Warp function, struct or constant."""
        if not any(value is known for known in self._externals):
            self._externals.append(value)
        return f"_external{[id(known) for known in self._externals].index(id(value))}"

    def fault_code(self, message: str) -> int:
        """The code that a run-time check reports, from which the host finds its message."""
        return self.faults.setdefault(message, FIRST_CHECK + len(self.faults))

    def option_named_like(self, value: Any) -> Any:
        """For a field, the scenario's numeric option of the same name, or else None."""
        if not isinstance(value, Field):
            return None
        numeric = isinstance(getattr(self.roots["scenario"], value.name, None), int | float)
        return self.lookup((*SCENARIO, value.name)) if numeric else None

    def lookup(self, path: Path, owner: View | None = None) -> Any:
        """The compile-time value that stands for the host object at `path`."""
        value = follow(self.roots, path)
        self.assumed[path] = structure(value)
        if isinstance(value, float):
            return Number(self.numbers.setdefault(path, len(self.numbers)))
        if inspect.ismethod(value):
            return Method(value.__func__, owner or View(path[:-1]))
        if _is_constant(value):
            return value
        if isinstance(value, tuple | list):
            items = [self.lookup((*path, k)) for k in range(len(value))]
            return tuple(items) if isinstance(value, tuple) else items
        return View(path, before=bool(owner and owner.before))

    def attribute(self, view: View, name: str) -> Any:
        """`view.name`. Raises AttributeError with a message meant for the scenario's author."""
        host = follow(self.roots, view.path)
        if view.after is not None:
            method = getattr(super(view.after, host), name)
            return Method(method.__func__, dataclasses.replace(view, after=None))
        if getattr(host, "sees_fields", False):
            if name == "before":
                return dataclasses.replace(view, before=True)
            # A model's or sensor's own attribute wins over a scenario's field of the same name.
            own = view.path != SCENARIO and hasattr(host, name)
            if name in self.fields and (not own or name in getattr(host, "parameters", ())):
                return self.before(self.fields[name]) if view.before else self.fields[name]
            if name != "scenario" and name in self.roots:
                return View((name,))
        if hasattr(type(host), name) or hasattr(host, name):
            return self.lookup((*view.path, name), view)
        known = [key for key in dir(host) if not key.startswith("_")] + list(self.fields)
        nearest = suggest(name, known).partition(" Valid:")[0]
        raise AttributeError(f"{type(host).__name__} has no attribute {name!r}. {nearest}")

    def before(self, field: Field) -> Field:
        """The copy of `field` that is taken when a step begins."""
        if field.ragged:
            return field
        if field.role not in (Role.STATE, Role.PARAM) and not field.summary:
            raise AttributeError(f"{field.name!r} is not kept between steps, so it has no `before`")
        copy = dataclasses.replace(
            field, name=f"before_{field.name}", role=Role.SCRATCH, summary=False
        )
        self.remembered[field] = copy
        return self.add(copy)

    def add(self, field: Field) -> Field:
        """Register a field found to be needed while compiling."""
        if field.name in self.roots["scenario"].declared:
            owner = type(self.roots["scenario"]).__name__
            raise TypeError(f"{owner} cannot declare {field.name!r}: the engine uses that name")
        self.fields[field.name] = field
        return field

    def changed(self, roots: Mapping[str, Any]) -> Path | None:
        """The first path whose structure differs in `roots`, or None if the code still fits."""
        for path, assumed in self.assumed.items():
            if structure(follow(roots, path)) != assumed:
                return path
        return None
