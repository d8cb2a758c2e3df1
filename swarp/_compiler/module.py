"""Assembles routines and kernels into one Warp module, and builds it."""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import hashlib
import linecache
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import warp as wp

from swarp._compiler import exactness, polynomials, warp_internals
from swarp._compiler.context import Context
from swarp._compiler.memory import PREAMBLE, Memory
from swarp._compiler.routine import Mode, Origin, Routine
from swarp._core.errors import ScenarioError
from swarp._core.intrinsics import BRANCH

Preambles = tuple[str, str]
"""C++ that comes before a module's own, on CUDA and on the CPU."""

# Sizes in operations. A routine up to SMALL is always inlined, and another if its copies add no
# more than GROWTH.
SMALL, GROWTH = 55, 340
# On a GPU, calls cost registers and a stack, so far more is inlined.
GPU_GROWTH = 11_000
VECTOR_GROWTH = 8000
_OPERATIONS = (ast.Call, ast.BinOp, ast.Compare, ast.Subscript, ast.IfExp)

_OPTIONS = {
    "max_unroll": 0,
    "enable_backward": False,  # gradients come from wp.grad
    "fuse_fp": False,  # so that every schedule rounds alike
}
# With inlining as a hint, Clang first simplifies each function, which halves the compile time. Some
# loops then fail to vectorise, so of optimised code only gradients, which take longest, use this.
_HINTED = "-mllvm -inlinehint-threshold=100000"
# LLVM 22.1's register coalescer can take a copy of a vector's first lane for the whole vector. If
# that copy is then spilled, the other lanes come back as zeros. Kernels hardly slow without it.
_FLAGS = "-march=native -w -mllvm -join-liveintervals=false"
_UNROLL = "-mllvm -unroll-threshold=2000 -mllvm -unroll-full-max-count=64"

_PRELUDE = """
import warp as wp
from swarp._compiler.warp_internals import vector_type as _vector_type

real = wp.float{bits}

@wp.func_native("return key * {factor}ull + (wp::uint64)(wp::int64)n;")
def _branch(key: wp.uint64, n: int) -> wp.uint64: ...

# Warp's own has a gradient of NaN wherever the base is not positive.
@wp.func_native(
    "return wp::pow(x, y);",
    "adj_x += y == 0 ? 0 : adj_ret * y * wp::pow(x, y - 1);"
    "adj_y += x > 0 ? adj_ret * wp::log(x) * wp::pow(x, y) : 0;",
)
def _power(x: real, y: real) -> real: ...
"""


class _Lock:
    """Warp's compiler and graph capture keep global state, so one thread builds at a time."""

    held = threading.RLock()

    @classmethod
    def renew(cls) -> None:
        cls.held = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Lock.renew)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Keep the garbage collector from running."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Use Warp alone, without its banner and timings, and without pauses to collect garbage."""
    quiet = wp.LOG_WARNING if wp.config.log_level == wp.LOG_INFO else wp.config.log_level
    with _Lock.held, wp.ScopedLogLevel(quiet), collector_paused():
        try:
            yield
        except ScenarioError as error:  # its message has the line, and our frames would bury it
            raise ScenarioError(*error.args) from None


@functools.cache
def start(*, expect_gpu: bool) -> None:
    """Start Warp. On a machine with no GPU, drop the driver warning that its C library prints."""
    with building(), open(os.devnull, "w") as nowhere:
        stderr = os.dup(2)
        try:
            os.dup2(stderr if expect_gpu else nowhere.fileno(), 2)
            wp.init()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


class Module:
    """Generated Warp source, loaded as a Python module. `source` is there to be read.

    Args:
        optimise: if False, the code compiles sooner and runs several times slower.
        unroll: write short loops out on the CPU, so that the loops around them vectorise.
        hint_inlining: on the CPU, leave it to the optimiser to inline what is marked so.
    """

    def __init__(
        self,
        source: str,
        externals: dict[str, Any],
        preambles: Preambles = ("", ""),
        *,
        optimise: bool = True,
        unroll: bool = False,
        hint_inlining: bool = False,
    ) -> None:
        self.source = source
        self.origins: dict[tuple[str, str], Origin] = {}  # by function and generated line
        cuda_preamble, cpu_preamble = (PREAMBLE + each for each in preambles)
        flags = [_FLAGS, warp_internals.denormal_guard()]
        if unroll:
            flags.append(_UNROLL)
        if hint_inlining or not optimise:
            flags.append(_HINTED)
            cpu_preamble += warp_internals.INLINE_AS_A_HINT
        identity = repr([source, cuda_preamble, cpu_preamble, optimise, flags])
        name = f"swarp_{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        filename = f"<{name}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        self.names: dict[str, Any] = {"__name__": name, **externals}
        with building():
            self.warp = wp.get_module(name)
            warp_internals.zero_cuda_locals(self.warp)
            options = {
                "optimization_level": None if optimise else 0,
                "cpu_compiler_flags": " ".join(flags),
                "extra_build_options": wp.ModuleBuildOptions(
                    extra_cuda_preamble=cuda_preamble, extra_cpu_preamble=cpu_preamble
                ),
            }
            wp.set_module_options(_OPTIONS | options, self.warp)
            exec(compile(source, filename, "exec", dont_inherit=True), self.names)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Turn Warp's errors in generated code into errors at the author's line."""
        try:
            with building():
                yield
        except Exception as error:
            frames, cause = warp_internals.parse_error(error)
            origins = [self.origins.get(frame) for frame in frames]
            known = [origin for origin in origins if origin]
            if not known:
                raise
            authored = [origin for origin in known if not origin.is_trusted]
            raise (authored or known)[-1].error(cause) from None

    def launch(
        self, kernel: str, dim: int, device: str, args: Sequence[Any], threads: int = 1
    ) -> wp.Launch:
        """Build the module if need be, and record a launch of one of its kernels."""
        options = {"device": device, "record_cmd": True, "block_dim": threads}
        record: Callable[[], wp.Launch] = functools.partial(
            wp.launch, self.names[kernel], dim, args, **options
        )
        with self.compiling():
            try:
                return record()
            except Exception:
                # Warp trusts any file in its cache, also one that a crash or a full disk cut short.
                # An error of another kind comes again at once, since Warp remembers failed builds.
                for file in warp_internals.cached_files(self.warp):
                    file.unlink(missing_ok=True)
            return record()


def result_types(
    expression: str, params: Mapping[str, Any], names: Mapping[str, Any]
) -> tuple[Any, ...] | None:
    """The types of what a Warp expression gives, or None if Warp refuses it.

    `params` are the types of its variables, and `names` the other objects that it mentions.
    """
    signature = ", ".join(f"{name}: _type_{name}" for name in params)
    types = {f"_type_{name}": kind for name, kind in params.items()}
    for statement in (f"return {expression}", f"x, y = {expression}\n    return x, y", expression):
        source = f"# {params} {names}\n@wp.func\ndef probe({signature}):\n    {statement}\n"
        with contextlib.suppress(Exception), building():
            module = Module(source, {"wp": wp, **types, **names})
            return warp_internals.returned_types(module.names["probe"], module.warp)
    return None


def _inlined(ordered: Sequence[Routine], growth: int) -> set[Routine]:
    """The routines to inline: all but those whose copies would add much to the compile time."""
    sites = Counter(callee for routine in ordered for callee in routine.callees)
    sizes: dict[Routine, int] = {}
    for routine in ordered:
        own = sum(isinstance(node, _OPERATIONS) for node in ast.walk(routine.tree))
        size = own + sum(sizes.get(callee, 0) for callee in routine.callees)
        if size <= SMALL or (sites[routine] - 1) * size <= growth:
            sizes[routine] = size
    return set(sizes)


def build_module(
    context: Context,
    routines: Iterable[Routine],
    kernels: str,
    memory: Memory,
    loaded: set[str],
    preambles: Preambles = ("", ""),
    vectorised: Sequence[Routine] = (),
) -> Module:
    """A module of `routines`, all that they call, and the source `kernels`.

    `loaded` names the fields that anything loads. Loops over the `vectorised` routines can be so
    only if all that they call is inlined.
    """
    seen: set[Routine] = set()
    ordered = [each for routine in routines for each in routine.closure(seen)]
    parts = [_PRELUDE.format(bits=8 * memory.real_size, factor=BRANCH), memory.prelude()]
    parts.append(polynomials.SOURCE[memory.real_size])
    parts += {name: text for each in ordered for name, text in each.definitions.items()}.values()
    accessors = {name: spec for routine in ordered for name, spec in routine.accessors.items()}
    for name, (field, kind) in accessors.items():
        parts.append(memory.accessor(name, field, kind, sink=field.name not in loaded))

    origins = {}
    inlined = _inlined(ordered, GROWTH if memory.tile or memory.gradients else GPU_GROWTH)
    wide = [each for routine in vectorised for each in routine.closure(set())]
    inlined |= _inlined(list(dict.fromkeys(wide)), VECTOR_GROWTH)
    for routine in ordered:
        text = routine.text.replace("def f(", f"def {routine.name}(", 1)
        lines = (line.strip() for line in text.splitlines()[1:] if line.strip() != "else:")
        for line, statement in zip(lines, exactness.statements(routine.tree), strict=True):
            origins[routine.name, line] = Origin(routine.file, statement.lineno)
        parts.append(f"@wp.func(inline={routine in inlined})\n{text}")
        if routine.mode is Mode.REPLAY:
            parts.append(warp_internals.without_adjoint(routine.name))

    externals = {name: value for routine in ordered for name, value in routine.externals.items()}
    module = Module(
        "\n\n".join([*parts, kernels]),
        externals,
        preambles,
        optimise=context.lookup(("kernel_settings", "optimise")),
        unroll=bool(vectorised),
        hint_inlining=memory.gradients,
    )
    module.origins = origins
    return module
