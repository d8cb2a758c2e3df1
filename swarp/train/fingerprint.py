"""A fingerprint of a run's task, which tells whether today's task is the one that it trained on."""

from __future__ import annotations

import ast
import contextlib
import ctypes
import dis
import functools
import hashlib
import inspect
import json
import sys
import sysconfig
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import warp as wp
from torch import Tensor

from swarp._core.options import Options, PathLike
from swarp._engine.layout import KernelSettings, Layout
from swarp._engine.misspellings import names_in
from swarp.scenario import Scenario
from swarp.train.config import Config

Fingerprint = dict[str, Any]
"""Digests of a scenario's "code" and "tables", and of each of its "options"."""

NO_PART_OF_THE_TASK = ("backend", "schedule", "info_keys", "draw")
"""The settings, and the hook, that change nothing that a policy meets."""

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class TaskChangedWarning(UserWarning):
    """A run is resumed or evaluated on another task than the one that it was trained on."""


def _digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:16]


def _instructions(code: CodeType) -> list[Any]:
    constants = [_instructions(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return [code.co_code, code.co_names, constants]


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


def _text(function: FunctionType) -> str:
    """A function's code without comments, docstring or layout.

    Source is the same in every version of Python. One typed at a prompt has only its bytecode.
    """
    with contextlib.suppress(OSError, SyntaxError):
        [tree] = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body
        if isinstance(tree, ast.FunctionDef):
            del tree.body[: ast.get_docstring(tree) is not None]
            return ast.unparse(tree)
    return repr(_instructions(function.__code__))


class _Code:
    """Lists a scenario's methods and attributes, and the helpers and constants that they name."""

    def __init__(self, cls: type) -> None:
        self._packages = {base.__module__.partition(".")[0] for base in cls.__mro__[:-1]}
        self._seen: set[Any] = set()

    def _is_the_tasks(self, value: Any) -> bool:
        """Whether a function, class or module is the task's, and not swarp's or a library's."""
        module = inspect.getmodule(value)
        name = module.__name__ if module else ""
        if name.partition(".")[0] == "swarp":
            return name.startswith("swarp.scenario")
        if name.partition(".")[0] in self._packages:
            return True
        if name in sys.builtin_module_names:
            return False
        return not (getattr(module, "__file__", None) or "").startswith(_LIBRARIES)

    def of(self, value: Any) -> Iterator[str]:
        match value:
            case None | bool() | int() | float() | str() | np.generic():
                yield repr(value)
            case np.ndarray():
                yield _digest(value.tobytes())
            case Tensor():
                yield from self.of(value.double().numpy(force=True))
            case tuple() | list() | ctypes.Array():
                for item in value:
                    yield from self.of(item)
            case set() | frozenset():
                yield from sorted(part for item in value for part in self.of(item))
            case Mapping():
                yield from self.of(list(value.items()))
            case Options():
                yield from self.of([type(value), value.options()])
            case property():
                yield from self.of(value.fget)
            case staticmethod() | classmethod():
                yield from self.of(value.__func__)
            case functools.cached_property() | wp.Function():
                yield from self.of(value.func)
            case FunctionType() | type() if self._is_the_tasks(value) and value not in self._seen:
                self._seen.add(value)
                yield from self._class(value) if isinstance(value, type) else self._function(value)
            case _ if wrapped := inspect.getattr_static(value, "__wrapped__", None):
                yield from self.of(wrapped)

    def _class(self, cls: type) -> Iterator[str]:
        # A scenario's options are compared by the values that the run gave them.
        options = cls.hints if issubclass(cls, Scenario) else {}
        for name, member in sorted(vars(cls).items()):
            if not (name.startswith("__") or name in (*options, "hints", *NO_PART_OF_THE_TASK)):
                yield name
                yield from self.of(member)
        yield from self.of(cls.__bases__)

    def _function(self, function: FunctionType) -> Iterator[str]:
        yield _text(function)
        code, outer = function.__code__, function.__globals__
        used = [*inspect.getclosurevars(function).nonlocals.values()]
        used += [outer[name] for name in sorted(outer.keys() & _globals_in(code))]
        for module in [each for each in used if isinstance(each, ModuleType)]:
            if self._is_the_tasks(module):
                names = vars(module).keys() & names_in(code)
                used += [vars(module)[name] for name in sorted(names)]
        yield from self.of([function.__defaults__, function.__kwdefaults__, used])


def fingerprint(config: Config) -> Fingerprint:
    """That of the task which a config names now."""
    scenario, options = config.task(), config.resolved().env
    tables = Layout(scenario, KernelSettings()).tables
    return {
        "code": _digest("\n".join(_Code(type(scenario)).of(type(scenario)))),
        "tables": _digest(
            b"".join(tables[name].astype("<f4").tobytes() for name in sorted(tables))
        ),
        "options": {
            name: _digest(json.dumps(value, sort_keys=True))
            for name, value in options.items()
            if name not in NO_PART_OF_THE_TASK
        },
    }


def difference(file: Mapping[str, Any], now: Fingerprint) -> str | None:
    """What has changed in the task of a run's file, in words. None if it has no fingerprint."""
    if (stored := file.get("task")) is None:
        return None
    ours, theirs = now["options"], stored["options"]
    changes = [f"the option {name}" for name in theirs | ours if ours.get(name) != theirs.get(name)]
    if stored["code"] != now["code"]:
        changes.insert(0, "the scenario's code")
    if stored["tables"] != now["tables"] and not changes:
        changes.append("the scenario's tables")
    return " and ".join(changes)


def warn_of(change: str | None, run_dir: PathLike) -> None:
    if change:
        message = f"the task is not the one that {run_dir} was trained on: {change} changed"
        warnings.warn(message, TaskChangedWarning, stacklevel=1)
