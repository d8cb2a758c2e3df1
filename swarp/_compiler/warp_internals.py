"""Every use of Warp that its public API does not promise.

`tests/compiler/test_warp_internals.py` has a test of each, so an upgrade of Warp names what broke.
"""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import warp as wp

# C++ macros of Warp's headers. On the CPU, a block's threads are fibers.
FIBER_INDEX = "WP_TILE_THREAD_IDX"
FIBER_COUNT = "WP_TILE_BLOCK_DIM"
FIBER_BARRIER = "WP_TILE_SYNC()"
INLINE_AS_A_HINT = "#undef WP_FORCEINLINE\n#define WP_FORCEINLINE inline\n"


def denormal_guard() -> str:
    """The default CPU flag by which Warp keeps slow denormals out of unused vector lanes.

    A module's own flags replace all of Warp's, so they must include this one again.
    """
    flags = (wp.config.cpu_compiler_flags or "").split()
    return " ".join(flag for flag in flags if "undef-reg-clearance" in flag)


def fix_cpp_name(name: str) -> str:
    """Source that gives the Warp function `name` that same name in C++."""
    return f"{name}.native_func = '{name}'"


def adjoint_cpp_name(name: str) -> str:
    """The C++ function that takes the arguments of `name`, and then a gradient for each."""
    return f"adj_{name}"


def without_adjoint(name: str) -> str:
    """Source that keeps Warp from calling the adjoint of the function `name`."""
    return f"{name}.is_differentiable = False"


def builtin_name(value: Any) -> str:
    """The name of one of Warp's built-in functions, or else an empty string."""
    return value.key if isinstance(value, wp.Function) and not value.func else ""


def dimensions(kind: Any) -> tuple[int, ...]:
    """The shape of a type: empty for a scalar."""
    return tuple(getattr(kind, "_shape_", ()))


def scalar_of(kind: Any) -> Any:
    """The type of the numbers that a type is made of."""
    return getattr(kind, "_wp_scalar_type_", kind)


@functools.cache
def _same_int(number: int) -> int:
    return number


@functools.cache
def vector_type(length: int, scalar: Any) -> Any:
    """The type of a vector, also if it is longer than 256.

    Warp compares lengths with `is`, and caches a type for each way of asking for it. Asking in
    every way now makes them all hold the same int.
    """
    length, scalar = _same_int(length), {int: wp.int32, bool: wp.bool}.get(scalar, scalar)
    wp.types.vector(length, dtype=scalar)
    wp.types.vector(length=length, dtype=scalar)
    return wp.types.vector(length, scalar)


def is_warp_object(value: Any) -> bool:
    """Whether it is a function, a type or a value of Warp's, which generated code can refer to."""
    return type(value).__module__.startswith("warp") or hasattr(value, "_wp_scalar_type_")


def plain_python(function: wp.Function) -> Callable[..., Any] | None:
    """The Python function of a `@wp.func` that has no C++, custom gradient or overload."""
    if not function.func:  # one of Warp's built-ins
        return None
    special = function.native_snippet or function.custom_grad_func or function.custom_replay_func
    overloaded = len(function.user_overloads | function.user_templates) > 1
    return None if special or overloaded else function.func


def returned_types(function: wp.Function, module: Any) -> tuple[Any, ...]:
    """The types that a function of `module` returns, found without compiling it."""
    function.build(None, module.options)
    return tuple(variable.type for variable in function.adj.return_var or ())


class Frame(NamedTuple):
    """A line of Warp source, and the function that it is in."""

    function: str
    line: str


def parse_error(error: Exception) -> tuple[list[Frame], str]:
    """The calls that led to an error in generating code, outermost first, and its cause."""
    text = ";".join(map(str, error.args))
    found = list(re.finditer(r'function "(\w+)" at [^\n]*\n([^\n]*)\n;?', text))
    cause = text[found[-1].end() :] if found else text
    return [Frame(match[1], match[2].strip()) for match in found], cause


def zero_cuda_locals(module: Any) -> None:
    """Have every scalar variable of a module's CUDA source start at zero.

    Warp merges branches by selecting between variables of which only one is set. The GPU's compiler
    keeps the unset ones live around every enclosing loop, which doubles a kernel's registers.
    """

    def generate(options: Any, is_cpu: bool) -> tuple[Any, ...]:
        source, *rest = type(module)._run_codegen(module, options, is_cpu)
        if not is_cpu:
            source = re.sub(r"(?m)^( *(?:wp::\w+|bool) var_\d+);$", r"\1{};", source)
        return source, *rest

    module._run_codegen = generate


def cached_files(module: Any) -> list[Path]:
    """The files of a module in the kernel cache, for every device."""
    return list(Path(wp.config.kernel_cache_dir or "").glob(f"wp_{module.name}_{'?' * 7}/*"))


def entry_point(launch: wp.Launch) -> tuple[int, int]:
    """The addresses of a CPU launch's C function and of its bounds.

    The function takes a pointer to those bounds, and one to the kernel's arguments.
    """
    function = ctypes.cast(launch.hooks.forward, ctypes.c_void_p).value or 0
    return function, ctypes.addressof(launch.bounds)


def bound_entry_point(launch: wp.Launch, *arguments: Any) -> Callable[..., None]:
    """That function with its bounds given, which spares the checks of `launch.launch()`."""
    return functools.partial(launch.hooks.forward, ctypes.byref(launch.bounds), *arguments)
