"""Reads a Python function: its syntax tree and the names it can see."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import warp as wp

from swarp._compiler import warp_internals
from swarp._compiler.routine import Origin
from swarp._core.errors import ScenarioError


@dataclass(frozen=True, eq=False)
class Source:
    """A function before translation."""

    tree: ast.FunctionDef
    file: str
    names: Mapping[str, Any]
    function: Callable[..., Any] | None = None

    @property
    def origin(self) -> Origin:
        """The line of the `def`."""
        return Origin(self.file, self.tree.lineno)


@functools.cache
def read(function: Callable[..., Any]) -> Source:
    """Parse `function`, keeping the line numbers of its file."""
    code = function.__code__  # given the function, inspect would skip a decorator's wrapper
    if code.co_name == "<lambda>":
        where = f"{code.co_filename}:{code.co_firstlineno}"
        raise ScenarioError(f"{where}: device code must be written with `def`")
    try:
        lines, first = inspect.getsourcelines(code)
        tree = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first - 1).body[0]
    except (OSError, SyntaxError):
        tree = None
    # Python finds source by its line number, so it may give some other code.
    if not isinstance(tree, ast.FunctionDef) or tree.name != code.co_name:
        raise ScenarioError(
            f"cannot read the source of {function.__qualname__}: device code must be defined in "
            "a notebook cell, or in a file that has not changed since it was imported"
        )
    args = tree.args
    if starred := args.vararg or args.kwarg:
        raise Origin(code.co_filename, tree.lineno).error(f"device code cannot take *{starred.arg}")
    args.args = [*args.posonlyargs, *args.args, *args.kwonlyargs]
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = {name: cell.cell_contents for name, cell in cells}
    names = ChainMap(closure, function.__globals__, vars(builtins))
    return Source(tree, code.co_filename, names, function)


def bind(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any], caller: Origin
) -> Mapping[str, Any]:
    """Each parameter's argument or default, for a call at `caller`."""
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **keywords)
    except TypeError as error:
        blamed = read(function).origin if caller.is_ours else caller
        count = len(args) + len(keywords)
        raise blamed.error(f"{function.__name__} is given {count} arguments: {error}") from None
    bound.apply_defaults()
    return bound.arguments


def python_function(value: Any) -> Callable[..., Any] | None:
    """The Python function to translate for a callable, or None if Warp should take it as it is.

    An ordinary `@wp.func` is translated too, so that it follows the env's dtype.
    """
    if isinstance(value, wp.Function):
        value = warp_internals.plain_python(value)
    if inspect.isfunction(value) and (value.__module__ or "").partition(".")[0] != "warp":
        return value
    return None
