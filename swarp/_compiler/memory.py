"""Where fields live, and the accessors through which kernels reach them.

A kernel's only argument is a table of addresses. Shapes are compiled into the accessors, so an
access costs one multiply-add, and a launch needs no array descriptors.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from swarp._core.fields import Field, Role


class Entry(enum.IntEnum):
    """The table's first entries.

    Fields follow in order of role. In a backward pass, so do their gradients, and then the values
    that those start from.
    """

    FIRST = 0  # the fused schedule's range of envs, and then its tile
    LAST = 1
    SCRATCH = 2
    SCRATCH_GRAD = 3
    N_ENVS = 4
    BLOCK_ENVS = 5  # the block schedule's envs in a block
    STEPS = 6  # and how many steps it takes in this launch
    NUMBERS = 7
    ALARM = 8  # an int32 that the host can read without waiting for the device


PREAMBLE = """
#define WORD(k) ((const wp::uint64*)t)[k]
// A GPU is slower with an address that might also be in shared memory.
#ifdef __CUDA_ARCH__
#define GLOBAL(address) ((char*)__cvta_global_to_generic(address))
#else
#define GLOBAL(address) ((char*)(address))
#endif
template <int Field, typename T> struct Cell { T v; };
struct alignas(16) Chunk { int parts[4]; };

// One thread's share of copying `size` bytes from `start` on. With no source, they become zeros.
static __attribute__((noinline)) CUDA_CALLABLE void copy_bytes(
    wp::uint64 target, wp::uint64 source, wp::uint64 start, wp::uint64 size,
    wp::uint64 thread, wp::uint64 threads
) {
    if (!target || target == source) return;
    char *to = GLOBAL(target + start), *from = GLOBAL(source + start);
#ifndef __CUDA_ARCH__
    if (threads == 1) {
        source ? __builtin_memcpy(to, from, size) : __builtin_memset(to, 0, size);
        return;
    }
#endif
    const bool aligned = ((wp::uint64)to | (wp::uint64)from) % sizeof(Chunk) == 0;
    const wp::uint64 chunks = aligned ? size / sizeof(Chunk) : 0;
    _Pragma("unroll 1") for (wp::uint64 k = thread; k < chunks; k += threads)
        ((Chunk*)to)[k] = source ? ((const Chunk*)from)[k] : Chunk{};
    _Pragma("unroll 1") for (wp::uint64 k = chunks * sizeof(Chunk) + thread; k < size; k += threads)
        to[k] = source ? from[k] : 0;
}

// Warp's range() returns its counter and its step in one register, and LLVM leaves them packed.
namespace wp {
struct unpacked_range : range_t {
    CUDA_CALLABLE unpacked_range(int stop) : unpacked_range(0, stop) {}
    CUDA_CALLABLE unpacked_range(int first, int stop, int by = 1) {
        start = i = first, end = stop, step = by;
    }
};
}
#define range(...) unpacked_range(__VA_ARGS__)
"""

UNROLLED_WIDTH = 64
"""Code for a vector of up to this many numbers has a statement for each, and not a loop."""

SCALAR_TYPES = {"real": "real", "int32": "int", "int64": "wp.int64", "bool": "bool"}


def element_type(field: Field) -> str:
    """The Warp type of one element, as source."""
    scalar = SCALAR_TYPES[field.scalar]
    return f"_vector_type({field.width}, {scalar})" if field.width else scalar


def word(entry: int) -> str:
    """C++ for an entry of the table at `t`."""
    return f"WORD({entry:d})"


@dataclass(frozen=True)
class Block:
    """A CUDA block's threads, its most envs, their agents, and each field's place in its memory."""

    threads: int
    envs: int
    team: int
    offsets: Mapping[str, int]
    nbytes: int


class Memory:
    """The table's layout for one module.

    Args:
        fields: every field that the module's code may touch.
        real_size: bytes in a float.
        n_numbers: how many live numbers there are.
        tile: if a thread takes this many envs at a time, it reuses scratch for just those.
        transposed: the fields that it then keeps there transposed, with the env as their last axis.
        block: if blocks of threads take envs, what each keeps in its shared memory.
        gradients: the module runs backwards. Outputs are then scratch, with outside gradients.
        overwritten: the fields that it then stores to. It works on copies of them in scratch.
    """

    def __init__(
        self,
        fields: Collection[Field],
        real_size: int,
        n_numbers: int,
        *,
        tile: int = 0,
        transposed: Iterable[str] = (),
        block: Block | None = None,
        gradients: bool,
        overwritten: Collection[str] = (),
    ) -> None:
        self.real_size, self.real = real_size, f"wp::float{8 * real_size}"
        self.n_numbers = n_numbers
        self.tile, self.transposed, self.block = tile, set(transposed), block
        self.shared = block.offsets if block else {}
        self.gradients = gradients
        self.names = [field.name for field in fields]
        self.external: list[str] = []
        self.differentiable: list[str] = []
        self.copied: list[str] = []
        self.offsets: dict[str, int] = {}
        self.scratch_bytes = 0  # for one env
        stored = (field for field in fields if not field.gradient_of)
        for field in sorted(stored, key=lambda field: list(Role).index(field.role)):
            inner = field.role is Role.SCRATCH or (gradients and field.role is Role.OUTPUT)
            self.external += [] if inner else [field.name]
            if not inner and field.name in overwritten and field.name not in self.transposed:
                self.copied.append(field.name)
            in_scratch = inner or field.name in self.transposed or field.name in self.copied
            if field.name == "final_obs" and field.name in self.transposed and not gradients:
                self.offsets[field.name] = self.offsets["obs"]  # it is stored before any reset
            elif in_scratch and field.name not in self.shared:
                self.offsets[field.name] = self.scratch_bytes
                self.scratch_bytes += -(-field.nbytes(real_size) // 16) * 16
            if gradients and field.scalar == "real" and field.role is not Role.SCRATCH:
                self.differentiable.append(field.name)
        self.n_entries = len(Entry) + len(self.external) + 2 * len(self.differentiable)

    def entry(self, name: str, *, grad: bool = False) -> str:
        """C++ for the address of an external field, or of its gradient."""
        names = self.differentiable if grad else self.external
        return word(len(Entry) + grad * len(self.external) + names.index(name))

    def scratch(self, name: str, *, grad: bool = False) -> str:
        """C++ for the address of a field in scratch, or of its gradient there."""
        start = word(Entry.SCRATCH_GRAD if grad else Entry.SCRATCH)
        return f"GLOBAL({start}) + {self.offsets[name]} * {self.tile or word(Entry.N_ENVS)}"

    def working_copies(self, fields: Mapping[str, Field]) -> Iterator[tuple[str, str, int]]:
        """What a backward pass copies first: C++ for the target and source, and an env's bytes."""
        for name in self.copied:
            nbytes = fields[name].nbytes(self.real_size)
            tile = f" - {word(Entry.FIRST)} * {nbytes}" if self.tile else ""
            yield f"(wp::uint64)({self.scratch(name)}){tile}", self.entry(name), nbytes
        for k, name in enumerate(self.differentiable, self.n_entries - len(self.differentiable)):
            yield self.entry(name, grad=True), word(k), fields[name].nbytes(self.real_size)

    def element(self, field: Field, *, grad: bool = False) -> tuple[str, int]:
        """C++ for the address of the accessor's element, and the distance between its parts."""
        if field.gradient_of:
            return self.element(field.gradient_of, grad=True)
        width, cell = field.width or 1, self.cell(field, grad=grad)
        pointer = f"({cell}*)"
        if field.name in self.transposed:
            index = "0l"
            for axis, size in enumerate(field.shape):
                index = f"({index}) * {size} + i{axis}"
            column = f"({index}) * {width * self.tile} + ((long)e - (long){word(Entry.FIRST)})"
            return f"{pointer}({self.scratch(field.name, grad=grad)}) + ({column})", self.tile
        index = "(unsigned)e - BLOCK_FIRST" if field.name in self.shared else "(unsigned)e"
        reused = field.workspace and self.tile and not self.gradients  # by all of a tile's envs
        index = "0u" if reused or field.uniform else index
        for axis, size in enumerate(field.shape):
            index = f"({index}) * {size}u + (unsigned)i{axis}"
        if field.name in self.shared:
            base = f"{pointer}(BLOCK_MEMORY + {self.shared[field.name]})"
        elif field.name in (self.differentiable if grad else {*self.external} - {*self.copied}):
            base = f"{pointer}GLOBAL({self.entry(field.name, grad=grad)})"
        else:
            base = f"{pointer}({self.scratch(field.name, grad=grad)})"
            base += (
                f" - {word(Entry.FIRST)} * {field.count * width}"
                if self.tile and not reused
                else ""
            )
        return f"(({cell}(*)[{width}])({base}))[(wp::int32)({index})]", 1

    def cell(self, field: Field, *, grad: bool) -> str:
        """A C++ type of its own for a field's components, so that no other field can alias them."""
        name = "obs" if field.name == "final_obs" else field.name
        return f"Cell<{2 * self.names.index(name) + grad}, {self.ctype(field)}>"

    def ctype(self, field: Field) -> str:
        """The C++ type of one component."""
        return {"real": self.real, "bool": "bool"}.get(field.scalar, f"wp::{field.scalar}")

    def accessor(self, name: str, field: Field, kind: str, *, sink: bool) -> str:
        """Warp source of a `load`, a `store`, an atomic, or an `unstore`: a store's adjoint alone.

        A `sink` is never loaded, so its gradient is only read and may be the caller's tensor.
        """
        address, stride = self.element(field)
        # Whole-vector moves would stop LLVM vectorising the loop around them.
        parts = [(f"p[{k * stride}].v", f".c[{k}]") for k in range(field.width)] or [("p->v", "")]
        each = ""
        if field.width > UNROLLED_WIDTH:
            parts = [(f"p[k * {stride}].v", ".c[k]")]
            each = f'_Pragma("nounroll") for (int k = 0; k < {field.width}; ++k) '
        checks = "" if field.ragged else f"assert(e >= 0 && e < {word(Entry.N_ENVS)}); "
        checks += "".join(
            f"assert(i{axis} >= 0 && i{axis} < {size}); " for axis, size in enumerate(field.shape)
        )
        ctype = (
            f"wp::vec_t<{field.width}, {self.ctype(field)}>" if field.width else self.ctype(field)
        )
        # Two floats that are only moved get packed into one value, which LLVM cannot vectorise.
        packed = self.tile and field.scalar == "real" and field.width > 0 and not field.workspace
        anew = " + 0" if packed else ""
        forward = {
            "load": f"{ctype} r; {each}{''.join(f'r{c} = {p}{anew}; ' for p, c in parts)}return r;",
            "store": each + " ".join(f"{p} = value{c};" for p, c in parts),
            "unstore": "",
            "count_up": "return wp::atomic_add(&p->v, value);",
            "exchange": "return wp::atomic_exch(&p->v, value);",
            "raise_to": "return value > p->v ? wp::atomic_max(&p->v, value) : p->v;",
        }[kind]
        if sink and kind == "store" and field.role is Role.SCRATCH:
            forward = ""  # the compiler then drops what computes the value
        adjoint = ""
        differentiable = field.scalar == "real" and not (field.workspace or field.gradient_of)
        if self.gradients and differentiable and kind in ("load", "unstore"):
            if kind == "load":
                add = "{} += {};" if self.tile else "wp::atomic_add(&{}, {});"
                adds = [add.format(p, f"adj_ret{c}") for p, c in parts]
            else:
                adds = [f"adj_value{c} += {p};" for p, c in parts]
                adds += [] if sink else [f"{p} = 0;" for p, _ in parts]
            adjoint = f"auto* p = {self.element(field, grad=True)[0]}; {each}{{ {' '.join(adds)} }}"
            # A transposed gradient that nobody wants is never stored, so it needs no guard.
            unguarded = field.name in self.transposed and kind == "load"
            if field.name in self.differentiable and not unguarded:
                adjoint = f"if ({self.entry(field.name, grad=True)}) {{ {adjoint} }}"
        forward = (
            f"{checks}auto* p = {address}; {self._aligned(field)}{forward}" if forward else checks
        )
        params = "t: Table, e: int" + "".join(f", i{axis}: int" for axis in range(len(field.shape)))
        typed = element_type(field)
        signature = f"({params})" if kind == "load" else f"({params}, value: {typed})"
        signature += "" if kind.endswith("store") else f" -> {typed}"
        return f"@wp.func_native({forward!r}, {adjoint!r})\ndef {name}{signature}: ..."

    def _aligned(self, field: Field) -> str:
        """An alignment promise that lets a GPU store vectors. Only outputs are surely aligned."""
        step = math.gcd(field.width * self.real_size, 16)
        ours = field.role is Role.OUTPUT and field.scalar == "real" and not self.gradients
        if not ours or not field.width or step == self.real_size or self.tile or self.block:
            return ""
        promise = f"p = (decltype(p))__builtin_assume_aligned(p, {step});"
        return f"\n#ifdef __CUDA_ARCH__\n{promise}\n#endif\n"

    @property
    def numbers(self) -> str:
        """C++ for the address of the live numbers. A block keeps them after its table."""
        start = f"GLOBAL({word(Entry.NUMBERS)})"
        if self.block:
            start = f"BLOCK_MEMORY + {8 * self.n_entries}"
        return f"(({self.real}*)({start}))"

    def prelude(self) -> str:
        """Warp source of the table's type and of the accessors of its first entries."""
        return f"""
Words = wp.types.vector({self.n_entries}, wp.uint64)
Table = wp.uint64  # the address of the kernel's Words

@wp.func_native("return {self.numbers}[k];")
def _number(t: Table, k: int) -> real: ...

@wp.func_native("*(volatile int*){word(Entry.ALARM)} = 1;")
def _alarm(t: Table): ...

@wp.func_native("", "adj_value += 1;")
def _seed_gradient(t: Table, value: real): ...

@wp.func_native("return {2.0 ** (-23 if self.real_size == 4 else -52)!r};")
def _epsilon() -> real: ...
"""
