"""Reads a Python function: its syntax tree and the names it can see."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import zlib
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import warp as wp

from swarp._compiler import warp_internals
from swarp._compiler.routine import Origin
from swarp._core import definitions
from swarp._core.errors import ScenarioError

_LIBRARIES = {"warp", "numpy", "torch", "statistics", "random", "copy"}
"""Their functions are not device code, so the line that calls one is the one to refuse."""


@dataclass(frozen=True, eq=False)
class Source:
    """A function before translation."""

    tree: ast.FunctionDef
    file: str
    names: Mapping[str, Any]
    function: Callable[..., Any] | None = None

    @functools.cached_property
    def origin(self) -> Origin:
        """The line of the `def`."""
        return Origin(self.file, self.tree.lineno)

    @functools.cached_property
    def locals(self) -> set[str]:
        """The names that it binds, other than in a comprehension."""
        stores = (n for n in outside_comprehensions(self.tree) if isinstance(n, ast.Name))
        assigned = {name.id for name in stores if isinstance(name.ctx, ast.Store)}
        return assigned | {arg.arg for arg in self.tree.args.args}

    @functools.cached_property
    def indexed(self) -> set[str]:
        """The names of which it assigns a part."""
        parts = (n for n in ast.walk(self.tree) if isinstance(n, ast.Subscript | ast.Attribute))
        return {getattr(part.value, "id", "") for part in parts if isinstance(part.ctx, ast.Store)}

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        """The annotation of each parameter, where it can be evaluated."""
        result = {}
        for arg in self.tree.args.args:
            with contextlib.suppress(Exception):
                result[arg.arg] = eval(ast.unparse(arg.annotation), {}, self.names)  # type: ignore[arg-type]
        return result

    @functools.cached_property
    def returns(self) -> str:
        """The text of its return annotation."""
        return ast.unparse(self.tree.returns) if self.tree.returns else ""


def outside_comprehensions(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but without the variables of comprehensions, which have their own scope."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.comprehension) and child is node.target):
            yield from outside_comprehensions(child)


def site_of(label: str) -> int:
    """The number that stands for a call site or a hook in the key of a random draw."""
    return zlib.crc32(label.encode()) >> 1


def _number_calls(tree: ast.FunctionDef) -> None:
    """Give each call a `site`, from its callee's name and how many such calls come before it.

    Edits to other lines thus leave a draw's numbers as they were.
    """
    seen: Counter[str] = Counter()
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda call: (call.end_lineno, call.end_col_offset)):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        seen[name] += 1
        call.site = site_of(f"{name} {seen[name]}")  # type: ignore[attr-defined]
        if name == "super" and not call.args and tree.args.args:
            given = ("__class__", tree.args.args[0].arg)
            call.args = [ast.copy_location(ast.Name(each, ast.Load()), call) for each in given]


@functools.cache
def read(function: Callable[..., Any]) -> Source:
    """Parse `function`, keeping the line numbers of its file."""
    code = function.__code__  # given the function, inspect would skip a decorator's wrapper
    if code.co_name == "<lambda>":
        where = f"{code.co_filename}:{code.co_firstlineno}"
        raise ScenarioError(f"{where}: device code must be written with `def`")
    found = definitions.find(code, trusted=Origin(code.co_filename, 0).is_trusted)
    if found is None:
        raise ScenarioError(
            f"cannot read the source of {function.__qualname__}: device code must be defined in "
            "a notebook cell, or in a file that has not changed since it was imported"
        )
    tree, args = found.tree, found.tree.args
    args.args = [*args.posonlyargs, *args.args, *args.kwonlyargs]
    args.args += filter(None, [args.vararg, args.kwarg])
    _number_calls(tree)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = {name: cell.cell_contents for name, cell in cells}
    names = ChainMap(closure, function.__globals__, vars(builtins))
    return Source(tree, found.file, names, function)


_signature = functools.cache(functools.partial(inspect.signature, follow_wrapped=False))


def bind(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Each parameter's argument or default."""
    try:
        bound = _signature(function).bind(*args, **keywords)
    except TypeError as error:
        count = len(args) + len(keywords)
        raise TypeError(f"{function.__name__} is given {count} arguments: {error}") from None
    bound.apply_defaults()
    return bound.arguments


def python_function(value: Any) -> Callable[..., Any] | None:
    """The Python function to translate for a callable, or None if Warp should take it as it is.

    An ordinary `@wp.func` is translated too, so that it follows the env's dtype.
    """
    if isinstance(value, wp.Function):
        value = warp_internals.plain_python(value)
    if inspect.isfunction(value) and (value.__module__ or "").partition(".")[0] not in _LIBRARIES:
        return value
    return None
