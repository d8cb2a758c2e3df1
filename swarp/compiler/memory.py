"""Where fields live, and the accessors through which kernels reach them.

A kernel's only argument is a table of addresses. Shapes are compiled into the accessors, so an
access costs one multiply-add, and a launch needs no array descriptors.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable

from swarp.fields import Field, Role


class Slot(enum.IntEnum):
    """The table's first entries. Fields follow in order of role, then their gradients."""

    FIRST = 0  # the fused schedule's env range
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


class Memory:
    """The table's layout for one module.

    Args:
        fields: every field that the module's code may touch.
        real_size: bytes in a float.
        private_scratch: one thread runs a whole env, and reuses one env's worth of scratch.
        gradients: the module runs backwards. Outputs are then scratch, with outside gradients.
    """

    def __init__(
        self, fields: Iterable[Field], real_size: int, *, private_scratch: bool, gradients: bool
    ) -> None:
        self.real_size = real_size
        self.private_scratch = private_scratch
        self.gradients = gradients
        self.external: list[str] = []
        self.differentiable: list[str] = []
        self.offsets: dict[str, int] = {}
        self.scratch_bytes = 0  # for one env
        for field in sorted(fields, key=lambda field: list(Role).index(field.role)):
            if field.role is Role.SCRATCH or (gradients and field.role is Role.OUTPUT):
                self.offsets[field.name] = self.scratch_bytes
                self.scratch_bytes += -(-field.nbytes(real_size) // 16) * 16
            else:
                self.external.append(field.name)
            if gradients and field.scalar == "real" and field.role is not Role.SCRATCH:
                self.differentiable.append(field.name)
        self.n_slots = len(Slot) + len(self.external) + len(self.differentiable)

    def _element(self, field: Field, *, grad: bool) -> tuple[str, str]:
        """C++ for an array's address, and for its element at the accessor's indices."""
        index = "0"
        for axis, size in enumerate(field.shape):
            index = f"({index}) * {size} + (size_t)i{axis}"
        names = self.differentiable if grad else self.external
        if field.name in names:
            slot = len(Slot) + names.index(field.name) + grad * len(self.external)
            base, per_env = f"t.c[{slot}]", True
        else:
            per_env = not self.private_scratch
            scale = f" * t.c[{Slot.N_ENVS:d}]" if per_env else ""
            slot = Slot.SCRATCH_GRAD if grad else Slot.SCRATCH
            base = f"(char*)t.c[{slot:d}] + {self.offsets[field.name]}{scale}"
        scalar = f"wp::float{8 * self.real_size}" if field.scalar == "real" else f"wp::{field.scalar}"
        scalar = scalar.replace("wp::bool", "bool")
        ctype = f"wp::vec_t<{field.width}, {scalar}>" if field.width else scalar
        env = f"(size_t)e * {field.count} + " if per_env else ""
        return base, f"(({ctype}*)({base}))[{env}{index}]"

    def accessor(self, name: str, field: Field, kind: str, *, sink: bool) -> str:
        """Warp source of a `load`, a `store`, or an `unstore`: a store's adjoint alone.

        A `sink` is never loaded, so its gradient is only read and may be the caller's tensor.
        """
        _, element = self._element(field, grad=False)
        checks = f"assert(e >= 0 && e < t.c[{Slot.N_ENVS:d}]); " + "".join(
            f"assert(i{axis} >= 0 && i{axis} < {size}); " for axis, size in enumerate(field.shape)
        )
        forward = {"load": f"return {element};", "store": f"{element} = value;", "unstore": ""}
        adjoint = ""
        if self.gradients and field.scalar == "real" and kind != "store":
            base, grad = self._element(field, grad=True)
            present = f"if ({base}) " if field.name in self.differentiable else ""
            if kind == "load":
                adjoint = f"{present}wp::atomic_add(&{grad}, adj_ret);"
            else:
                clear = "" if sink else f" {grad} = {{}};"
                adjoint = f"{present}{{ adj_value += {grad};{clear} }}"
        params = "t: Table, e: int" + "".join(f", i{axis}: int" for axis in range(len(field.shape)))
        typed = element_type(field)
        signature = f"({params}) -> {typed}" if kind == "load" else f"({params}, value: {typed})"
        return f"@wp.func_native({checks + forward[kind]!r}, {adjoint!r})\ndef {name}{signature}: ..."

    def prelude(self) -> str:
        """Warp source of the table's type and of the accessors of its first entries."""
        number = f"return ((wp::float{8 * self.real_size}*)t.c[{Slot.NUMBERS:d}])[k];"
        return f"""
Table = wp.types.vector({self.n_slots}, wp.uint64)

@wp.func_native({number!r})
def _number(t: Table, k: int) -> real: ...

@wp.func_native("*(volatile int*)t.c[{Slot.ALARM:d}] = 1;")
def _alarm(t: Table): ...
"""
