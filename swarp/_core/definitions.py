"""Finds the `def` of a function, and sends it along when a class is pickled by value.

cloudpickle sends a class of a script or a notebook as bytecode, without the name of its file.
IPython keeps no file for the body of a `%%time` cell. In both cases the function is looked up in
the texts that are known, and a text counts only if it compiles to the function's own bytecode.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import inspect
import io
import linecache
import pkgutil
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import warp as wp

_received: dict[tuple[str, str], None] = {}
"""The file and text of each source that came with a pickled class, oldest first."""


class Definition(NamedTuple):
    """A function's syntax tree, with the line numbers, name and whole text of its file."""

    tree: ast.FunctionDef
    file: str
    text: str


def _instructions(code: CodeType) -> list[Any]:
    """What a function does, without the ways of making a call, which vary with its module."""
    result: list[Any] = [code.co_varnames]
    for each in dis.get_instructions(code):
        name, argument = each.opname.replace("METHOD", "ATTR"), each.argval
        if name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
            argument = None if each.opcode in dis.hasjrel else argument
            inner = _instructions(argument) if isinstance(argument, CodeType) else None
            result.append((name, inner or (type(argument), argument)))
    return result


def _with_nested(code: CodeType) -> list[CodeType]:
    found = [code]
    for each in found:
        found += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
    return found


@functools.lru_cache(maxsize=16)
def _functions_in(text: str) -> list[CodeType]:
    return _with_nested(
        compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    )


def _compiles_to(text: str, code: CodeType) -> bool:
    place = code.co_name, code.co_firstlineno
    alike = [each for each in _functions_in(text) if (each.co_name, each.co_firstlineno) == place]
    return _instructions(code) in map(_instructions, alike)


def _parse(text: str, code: CodeType) -> ast.FunctionDef | None:
    """The `def` at the line where `code` starts, if it has the same name."""
    lines = inspect.getblock(io.StringIO(text).readlines()[code.co_firstlineno - 1 :])
    if not lines:
        return None
    indented = lines[0][0].isspace()  # `textwrap.dedent` would fail on a string at the margin
    outer = ast.parse(f"if True:\n{''.join(lines)}").body[0] if indented else None
    found = outer.body if isinstance(outer, ast.If) else ast.parse("".join(lines)).body
    if not (found and isinstance(found[0], ast.FunctionDef) and found[0].name == code.co_name):
        return None
    return ast.increment_lineno(found[0], code.co_firstlineno - 1 - indented)


def _magic_cells() -> Iterator[tuple[str, str]]:
    """The body of each notebook cell that starts with `%%`, as Python, newest first."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    for file in reversed(list(linecache.cache)):
        first = linecache.getline(file, 1)
        if first.startswith("get_ipython().run_cell_magic("):
            _, _, body = ast.literal_eval(first.partition("run_cell_magic")[2])
            yield f"{file}, below its first line", shell.transform_cell(body)


def _texts(file: str) -> Iterator[tuple[str, str]]:
    """Each file and text in which a function of `file` may be defined, the likeliest first."""
    yield file, "".join(linecache.getlines(file))
    linecache.checkcache(file)
    yield file, "".join(linecache.getlines(file))
    yield from reversed(list(_received))
    yield from _magic_cells()


def find(code: CodeType, *, trusted: bool = False) -> Definition | None:
    """The `def` that `code` was compiled from. The file of `trusted` code is taken as it is."""
    rewritten = not all(name.isidentifier() for name in code.co_names)  # as pytest does to asserts
    for file, text in _texts(code.co_filename):
        with contextlib.suppress(SyntaxError):
            unchecked = (trusted or rewritten) and file == code.co_filename
            if (unchecked or _compiles_to(text, code)) and (tree := _parse(text, code)):
                if not linecache.getlines(file):  # so that an error can quote its line
                    linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
                return Definition(tree, file, text)
    return None


def _is_imported(value: Any, home: str) -> bool:
    """Whether a process imports a class or function, when it gets one of `home` by value."""
    if value.__module__ in (home, "__main__") or value.__module__ not in sys.modules:
        return False
    try:
        return pkgutil.resolve_name(f"{value.__module__}:{value.__qualname__}") is value
    except (AttributeError, ValueError):
        return False


def _referents(value: Any) -> list[Any]:
    """What device code can reach in one move from `value`."""
    match value:
        case FunctionType():
            names = {name for code in _with_nested(value.__code__) for name in code.co_names}
            used = [value.__globals__[name] for name in sorted(names & value.__globals__.keys())]
            cells = [cell for cell in value.__closure__ or () if cell != CellType()]
            enclosed = [cell.cell_contents for cell in cells]
            return [*used, *enclosed, value.__defaults__, value.__kwdefaults__]
        case type():
            return [*value.__bases__, *vars(value).values()]
        case staticmethod() | classmethod() | MethodType():
            return [value.__func__]
        case property():
            return [value.fget]
        case wp.Function() | functools.partial():
            return [value.func]
        case dict():
            return list(value.values())
        case list() | tuple():
            return list(value)
    return [type(value)]


def _functions_of(cls: type) -> list[FunctionType]:
    """The functions that are pickled by value with a class."""
    found: list[Any] = [cls]
    seen = {id(cls)}
    for value in found:
        for each in _referents(value):
            imported = isinstance(each, type | FunctionType) and _is_imported(each, cls.__module__)
            if not imported and id(each) not in seen:
                seen.add(id(each))
                found.append(each)
    return [each for each in found if isinstance(each, FunctionType)]


def _annotation_globals(function: FunctionType, tree: ast.FunctionDef) -> dict[str, Any]:
    """The globals that a signature names. The compiler reads them, though bytecode does not."""
    names = (node.id for node in ast.walk(tree.args) if isinstance(node, ast.Name))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


class Sources:
    """An attribute of a class, whose pickled form is the source of that class's functions."""

    def __init__(self, owner: type) -> None:
        self._owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        texts: dict[tuple[str, str], None] = {}
        names = []
        for function in _functions_of(self._owner):
            if found := find(function.__code__):
                texts[found.file, found.text] = None
                names.append((function, _annotation_globals(function, found.tree)))
        return _receive, (self._owner, list(texts), names)


def _receive(
    owner: type, texts: list[tuple[str, str]], names: list[tuple[FunctionType, dict[str, Any]]]
) -> Sources:
    for file, text in texts:
        _received.pop((file, text), None)
        _received[file, text] = None
    for function, annotated in names:
        function.__globals__.update(annotated)
    return Sources(owner)
