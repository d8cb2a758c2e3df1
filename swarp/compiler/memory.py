"""Where fields live, and the accessors through which kernels reach them.

A kernel's only argument is a table of addresses. Shapes are compiled into the accessors, so an
access costs one multiply-add, and a launch needs no array descriptors.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from swarp.fields import Field, Role


class Slot(enum.IntEnum):
    """The table's first entries. Fields follow in order of role, then their gradients."""

    FIRST = 0  # the fused schedule's range of envs, and then its tile
    LAST = 1
    SCRATCH = 2
    SCRATCH_GRAD = 3
    N_ENVS = 4
    NUMBERS = 5
    ALARM = 6  # an int32 that the host can read without waiting for the device


SCALAR_TYPES = {"real": "real", "int32": "int", "int64": "wp.int64", "bool": "bool"}


def element_type(field: Field) -> str:
    """The Warp type of one element, as source."""
    scalar = SCALAR_TYPES[field.scalar]
    return f"wp.types.vector({field.width}, {scalar})" if field.width else scalar


def word(slot: int) -> str:
    """C++ for an entry of the table at `t`."""
    return f"((const wp::uint64*)t)[{slot:d}]"


@dataclass(frozen=True)
class Block:
    """A CUDA block's size, and where in its shared memory each field is, after the numbers."""

    threads: int
    envs: int
    offsets: Mapping[str, int]
    nbytes: int


class Memory:
    """The table's layout for one module.

    Args:
        fields: every field that the module's code may touch.
        real_size: bytes in a float.
        n_numbers: how many live numbers there are.
        tile: if a thread takes this many envs at a time, it reuses scratch for just those.
        block: if blocks of threads take envs, what each keeps in its shared memory.
        gradients: the module runs backwards. Outputs are then scratch, with outside gradients.
    """

    def __init__(
        self,
        fields: Iterable[Field],
        real_size: int,
        n_numbers: int,
        *,
        tile: int | None,
        block: Block | None = None,
        gradients: bool,
    ) -> None:
        self.real_size, self.real = real_size, f"wp::float{8 * real_size}"
        self.n_numbers = n_numbers
        self.tile, self.block = tile, block
        self.shared = block.offsets if block else {}
        self.gradients = gradients
        self.external: list[str] = []
        self.differentiable: list[str] = []
        self.offsets: dict[str, int] = {}
        self.scratch_bytes = 0  # for one env
        for field in sorted(fields, key=lambda field: list(Role).index(field.role)):
            if field.role is Role.SCRATCH or (gradients and field.role is Role.OUTPUT):
                if field.name not in self.shared:
                    self.offsets[field.name] = self.scratch_bytes
                    self.scratch_bytes += -(-field.nbytes(real_size) // 16) * 16
            else:
                self.external.append(field.name)
            if gradients and field.scalar == "real" and field.role is not Role.SCRATCH:
                self.differentiable.append(field.name)
        self.n_slots = len(Slot) + len(self.external) + len(self.differentiable)

    def slot(self, name: str) -> str:
        """C++ for the address of an external field."""
        return word(len(Slot) + self.external.index(name))

    def element(self, field: Field, *, grad: bool = False) -> tuple[str, str]:
        """C++ for an array's address, and for its element at the accessor's indices."""
        index = "(unsigned)e - BLOCK_FIRST" if field.name in self.shared else "(unsigned)e"
        for axis, size in enumerate(field.shape):
            index = f"({index}) * {size}u + (unsigned)i{axis}"
        names = self.differentiable if grad else self.external
        shift = ""
        if field.name in self.shared:
            base = f"BLOCK_MEMORY + {self.shared[field.name]}"
        elif field.name in names:
            base = word(len(Slot) + names.index(field.name) + grad * len(self.external))
        else:
            scratch = word(Slot.SCRATCH_GRAD if grad else Slot.SCRATCH)
            base = f"{scratch} + {self.offsets[field.name]} * {self.tile or word(Slot.N_ENVS)}"
            shift = f" - {word(Slot.FIRST)} * {field.count}" if self.tile else ""
        return base, f"(({self.ctype(field)}*)({base}){shift})[(wp::int32)({index})]"

    def ctype(self, field: Field) -> str:
        """The C++ type of one element."""
        scalar = {"real": self.real, "bool": "bool"}.get(field.scalar, f"wp::{field.scalar}")
        return f"wp::vec_t<{field.width}, {scalar}>" if field.width else scalar

    def accessor(self, name: str, field: Field, kind: str, *, sink: bool) -> str:
        """Warp source of a `load`, a `store`, an atomic, or an `unstore`: a store's adjoint alone.

        A `sink` is never loaded, so its gradient is only read and may be the caller's tensor.
        """
        _, element = self.element(field)
        checks = "" if field.ragged else f"assert(e >= 0 && e < {word(Slot.N_ENVS)}); "
        checks += "".join(
            f"assert(i{axis} >= 0 && i{axis} < {size}); " for axis, size in enumerate(field.shape)
        )
        forward = {
            "load": f"return {element};",
            "store": f"{element} = value;",
            "unstore": "",
            "count_up": f"return wp::atomic_add(&{element}, value);",
            "raise_to": f"auto& v = {element}; return value > v ? wp::atomic_max(&v, value) : v;",
        }
        if field.width:  # whole-vector moves would stop LLVM vectorising the loop around them
            parts = [f"c[{k}]" for k in range(field.width)]
            copies = "".join(f" r.{c} = v.{c};" for c in parts)
            forward["load"] = f"auto& v = {element}; {self.ctype(field)} r;{copies} return r;"
            forward["store"] = f"auto& v = {element};" + "".join(
                f" v.{c} = value.{c};" for c in parts
            )
        if sink and field.role is Role.SCRATCH:  # the compiler then drops what computes the value
            forward["store"] = ""
        adjoint = ""
        if self.gradients and field.scalar == "real" and kind in ("load", "unstore"):
            base, grad = self.element(field, grad=True)
            present = f"if ({base}) " if field.name in self.differentiable else ""
            if kind == "load":
                adjoint = f"{present}wp::atomic_add(&{grad}, adj_ret);"
            else:
                clear = "" if sink else f" {grad} = {{}};"
                adjoint = f"{present}{{ adj_value += {grad};{clear} }}"
        params = "t: Table, e: int" + "".join(f", i{axis}: int" for axis in range(len(field.shape)))
        typed = element_type(field)
        signature = f"({params})" if kind == "load" else f"({params}, value: {typed})"
        signature += "" if kind.endswith("store") else f" -> {typed}"
        return (
            f"@wp.func_native({checks + forward[kind]!r}, {adjoint!r})\ndef {name}{signature}: ..."
        )

    def prelude(self) -> str:
        """Warp source of the table's type and of the accessors of its first entries."""
        number = (
            f"return (({self.real}*){'BLOCK_MEMORY' if self.block else word(Slot.NUMBERS)})[k];"
        )
        return f"""
Words = wp.types.vector({self.n_slots}, wp.uint64)
Table = wp.uint64  # the address of the kernel's Words

@wp.func_native({number!r})
def _number(t: Table, k: int) -> real: ...

@wp.func_native("*(volatile int*){word(Slot.ALARM)} = 1;")
def _alarm(t: Table): ...
"""
