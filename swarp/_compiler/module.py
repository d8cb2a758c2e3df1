"""Assembles routines and kernels into one Warp module, and builds it."""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import hashlib
import linecache
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import warp as wp

from swarp._compiler import polynomials, warp_internals
from swarp._compiler.context import Context
from swarp._compiler.memory import PREAMBLE, Memory
from swarp._compiler.routine import Mode, Origin, Routine
from swarp._core.errors import ScenarioError

Preambles = tuple[str, str]
"""C++ that comes before a module's own, on CUDA and on the CPU."""

# Sizes in syntax nodes. A routine up to SMALL is always inlined, and another if its copies add
# no more than GROWTH.
SMALL, GROWTH = 200, 1000
# On a GPU, calls cost registers and a stack, so far more is inlined.
GPU_GROWTH = 40_000
VECTOR_GROWTH = 4000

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
_FLAGS = "-march=native -Wno-pass-failed -mllvm -join-liveintervals=false"
_UNROLL = "-mllvm -unroll-threshold=2000"

_PRELUDE = """
from typing import Any
import warp as wp

real = wp.float{bits}
vec2, vec3, vec4, vec = wp.vec2{s}, wp.vec3{s}, wp.vec4{s}, wp.vec{dims}{s}
quat, mat22, mat33 = wp.quat{s}, wp.mat22{s}, wp.mat33{s}

@wp.func
def _part(x: wp.types.vector(Any, real)):
    return x

@wp.func
def _part(x: quat):
    return vec4(x[0], x[1], x[2], x[3])

# Warp tries these for /, // and %, and its own follow C where they should follow Python.
@wp.func(inline=True)
def div(a: int, b: int):
    return wp.div(real(a), real(b))

@wp.func(inline=True)
def mod(a: int, b: int):
    rest = wp.mod(a, b)
    return wp.where(rest != 0, wp.where((rest ^ b) < 0, rest + b, rest), rest)

@wp.func(inline=True)
def mod(a: real, b: real):
    return a - b * wp.floor(wp.div(a, b))

@wp.func(inline=True)
def floordiv(a: int, b: int):
    return wp.div(a, b) - int(mod(a, b) != wp.mod(a, b))
"""

_SCALAR_PART = """
@wp.func
def _part(x: {scalar}):
    return wp.vector(real(x), length=1)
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
        self.hooks: dict[str, Origin] = {}  # the `def` of each of the author's functions
        cuda_preamble, cpu_preamble = (PREAMBLE + each for each in preambles)
        flags = [_FLAGS, warp_internals.denormal_guard()]
        if unroll:
            flags.append(_UNROLL)
        if hint_inlining or not optimise:
            flags.append(_HINTED)
            cpu_preamble += warp_internals.INLINE_AS_A_HINT
        identity = repr([source, cuda_preamble, cpu_preamble, optimise])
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
            authored = [origin for origin in known if not origin.is_ours]
            cause = re.sub(r"\b_(?:un)?store\d_(\w+)", r"a store to \1", cause)
            if not authored:  # then our code may be at odds with a hook that this line calls
                for name in re.findall(r"\w+", frames[-1].line):
                    if name in self.hooks:
                        wrong = f"this takes or returns the wrong type. {cause}"
                        raise self.hooks[name].error(wrong) from None
            raise (authored or known)[-1].error(cause) from None

    def launch(
        self, kernel: str, dim: int, device: str, args: Sequence[Any], threads: int = 1
    ) -> wp.Launch:
        """Build the module if need be, and record a launch of one of its kernels."""
        with self.compiling():
            launch: wp.Launch = wp.launch(
                self.names[kernel], dim, args, device=device, record_cmd=True, block_dim=threads
            )
        return launch

    def returned_width(self, routine: Routine) -> int:
        """The length of the vector that a routine returns, found without compiling it."""
        with self.compiling():
            width = warp_internals.returned_length(self.names[routine.name], self.warp)
        if width is None:
            raise ScenarioError(f"{routine.name} must return a list or a vector")
        return width


def _inlined(ordered: Sequence[Routine], growth: int) -> set[Routine]:
    """The routines to inline: all but those whose copies would add much to the compile time."""
    sites = Counter(callee for routine in ordered for callee in routine.callees)
    sizes: dict[Routine, int] = {}
    for routine in ordered:
        own = sum(isinstance(node, ast.expr) for node in ast.walk(routine.tree))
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
    suffix = "f" if memory.real_size == 4 else "d"
    parts = [
        _PRELUDE.format(bits=8 * memory.real_size, s=suffix, dims=context.dims),
        memory.prelude(),
    ]
    parts.append(polynomials.SOURCE[memory.real_size])
    parts += [_SCALAR_PART.format(scalar=scalar) for scalar in ("real", "int", "bool")]
    accessors = {name: spec for routine in ordered for name, spec in routine.accessors.items()}
    for name, (field, kind) in accessors.items():
        parts.append(memory.accessor(name, field, kind, sink=field.name not in loaded))

    origins = {}
    inlined = _inlined(ordered, GROWTH if memory.tile or memory.gradients else GPU_GROWTH)
    wide = [each for routine in vectorised for each in routine.closure(set())]
    inlined |= _inlined(list(dict.fromkeys(wide)), VECTOR_GROWTH)
    for routine in ordered:
        text = ast.unparse(ast.fix_missing_locations(routine.tree))
        lines = text.splitlines()
        generated = (n for n in ast.walk(ast.parse(text).body[0]) if isinstance(n, ast.stmt))
        written = (n for n in ast.walk(routine.tree) if isinstance(n, ast.stmt))
        for ours, theirs in zip(generated, written, strict=True):
            origins[routine.name, lines[ours.lineno - 1].strip()] = Origin(
                routine.file, theirs.lineno
            )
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
    heads = {routine.name: Origin(routine.file, routine.tree.lineno) for routine in ordered}
    module.hooks = {name: head for name, head in heads.items() if not head.is_ours}
    return module
