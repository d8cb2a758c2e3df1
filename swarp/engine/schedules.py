"""The two ways to run a plan, as Warp source.

Fused: one kernel, in which a thread takes a range of envs through every phase.
Phased: a thread for each (env, entity), and a new kernel wherever all threads must wait.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from swarp.compiler.memory import Memory, Slot
from swarp.compiler.routine import Mode
from swarp.engine.plan import Plan, Repeat, Stage

_RESTARTING = "_restarting(_t, e)"


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


class Source:
    """Kernels under construction, with the functions that they need."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.definitions: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n\n".join(text.replace("NAME", name) for text, name in self.definitions.items())

    def define(self, stem: str, text: str) -> str:
        """The name of a function defined by `text`, which calls it NAME. Equal texts share one."""
        return self.definitions.setdefault(text, f"{stem}{len(self.definitions)}")

    def kernel(self, stem: str, body: str) -> str:
        """Define a kernel, whose `body` finds the table at `_t`."""
        head = "@wp.kernel(grid_stride=False)\ndef NAME(words: Words):"
        return self.define(stem, f"{head}\n    _t = wp.address_of(words)\n{_indent(body)}")

    def call(self, stage: Stage, substep: int | str) -> str:
        """The statement that runs `stage` for entity `i` of env `e`."""
        if stage.mode is Mode.ADJOINT:
            # wp.grad needs a result. The gradients themselves move through the accessors.
            body = f"    {stage.routine.name}(_t, e, i)\n    return real(0.0)"
            head = "@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int):"
            return f"wp.grad({self.define('reverse', head + chr(10) + body)})(_t, e, i)"
        extra = f", {substep}" if "substep" in stage.routine.params else ""
        return f"{stage.routine.name}(_t, e, i{extra})"


def _groups(stages: Sequence[Stage]) -> Iterator[list[int]]:
    """Indices of runs of stages that one thread may run back to back."""
    group: list[int] = []
    for k, stage in enumerate(stages):
        if any(stage.races_with(stages[g]) for g in group):
            yield group
            group = []
        group.append(k)
    if group:
        yield group


def _sweep(stages: Sequence[Stage], source: Source) -> str:
    """Define a function that runs `stages` for every entity of a tile, and return its name.

    The stages' threads are independent, as on a GPU. Warp cannot say so to the compiler, so the
    loop itself is C++. Its private copies of the table and numbers can live in registers.
    """
    memory, over = source.memory, stages[0].over
    body = "\n".join(source.call(stage, "s") for stage in stages)
    head = f"@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int, s: int):\n{_indent(body)}"
    each = source.define("each", f"{head}\nNAME.native_func = 'NAME'")
    if stages[0].restarting:
        loop = f"""
for (unsigned e = table[{Slot.FIRST:d}]; e < table[{Slot.LAST:d}]; ++e)
    if (restarting((wp::uint64)table, e))
        for (unsigned i = 0; i < {over}; ++i) {each}((wp::uint64)table, e, i, s);"""
    elif stages[0].simd:
        loop = f"""
const wp::int32 first = table[{Slot.FIRST:d}] * {over}, last = table[{Slot.LAST:d}] * {over};
#pragma clang loop vectorize(assume_safety) interleave(disable)
for (wp::int32 k = first; k < last; ++k) {{
    const unsigned e = (unsigned)k / {over}u;
    {each}((wp::uint64)table, e, k - e * {over}u, s);
}}"""
    else:
        loop = f"""
for (wp::int32 e = table[{Slot.FIRST:d}], last = table[{Slot.LAST:d}]; e < last; ++e)
    for (wp::int32 i = 0; i < {over}; ++i) {each}((wp::uint64)table, e, i, s);"""
    snippet = f"""
wp::uint64 table[{memory.n_slots}];
{memory.real} numbers[{memory.n_numbers + 1}];
__builtin_memcpy(table, (void*)t, sizeof(table));
__builtin_memcpy(numbers, (void*)table[{Slot.NUMBERS:d}], {memory.n_numbers * memory.real_size});
table[{Slot.NUMBERS:d}] = (wp::uint64)numbers;{loop}"""
    loop = source.define("loop", f"@wp.func_native({snippet!r})\ndef NAME(t: Table, s: int): ...")
    return source.define(
        f"sweep_{stages[0].routine.name}_",
        f"""@wp.func(inline=False)
def NAME(_t: Table, s: int):
    if s < 0 and {_RESTARTING.replace("e)", "0)")}:  # never: this has Warp emit what the loop calls
        {each}(_t, 0, 0, s)
    {loop}(_t, s)""",
    )


def fused(plan: Plan, source: Source) -> str:
    """Define the kernel that runs `plan`, and return its name."""

    def sweeps(stages: Sequence[Stage], substep: int | str) -> str:
        lines = []
        for _, alike in itertools.groupby(stages, lambda s: (s.restarting, s.simd, s.over)):
            run = list(alike)
            for group in _groups(run):
                lines.append(f"{_sweep([run[k] for k in group], source)}(_t, {substep})")
        return "\n".join(lines)

    body, pending = [], list[Stage]()
    for item in plan:
        if isinstance(item, Repeat) and len(item.substeps) > 1:
            body += [sweeps(pending, 0), f"for s in {item.substeps}:", _indent(sweeps(item.stages, "s"))]
            pending = []
        else:
            pending += item.stages if isinstance(item, Repeat) else [item]
    first, last, tile = f"words[{Slot.FIRST:d}]", f"words[{Slot.LAST:d}]", source.memory.tile
    source.define("_", f"@wp.func_native('((wp::uint64*)t)[{Slot.FIRST:d}] = a; ((wp::uint64*)t)[{Slot.LAST:d}] = b;')\ndef _focus(t: Table, a: int, b: int): ...")
    each_tile = _indent("\n".join([f"_focus(_t, e, e + min({tile}, end - e))", *body, sweeps(pending, 0)]))
    return source.kernel("fused", f"end = int({last})\nfor e in range(int({first}), end, {tile}):\n{each_tile}")


def phased(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the kernels that run `plan`. Returns each launch's kernel and threads an env."""
    flat: list[tuple[Stage, int]] = []
    for item in plan:
        if isinstance(item, Repeat):
            flat += [(stage, substep) for substep in item.substeps for stage in item.stages]
        else:
            flat.append((item, 0))
    launches = []
    for group in _groups([stage for stage, _ in flat]):
        width = max(flat[k][0].over for k in group)
        lines = ["thread = wp.tid()", f"e = thread // {width}", f"i = thread % {width}"]
        for stage, substep in (flat[k] for k in group):
            guards = [f"i < {stage.over}"] * (stage.over < width) + [_RESTARTING] * stage.restarting
            call = source.call(stage, substep)
            lines.append(f"if {' and '.join(guards)}:\n{_indent(call)}" if guards else call)
        launches.append((source.kernel("phase", "\n".join(lines)), width))
    return launches
