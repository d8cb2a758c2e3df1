"""Two ways to run a plan, as Warp source. `blocks.py` has the third.

Fused: one kernel, in which a thread takes a range of envs through every phase.
Phased: a thread for each (env, entity), and a new kernel wherever all threads must wait.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter

from swarp.compiler.memory import Memory, Slot
from swarp.compiler.routine import Mode
from swarp.engine.stages import Plan, Repeat, Stage
from swarp.fields import Field


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")


class Source:
    """Kernels under construction, with the functions that they need."""

    def __init__(self, memory: Memory, fields: Mapping[str, Field], loaded: set[str]) -> None:
        self.memory, self.fields, self.loaded = memory, fields, loaded
        self.definitions: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n\n".join(text.replace("NAME", name) for text, name in self.definitions.items())

    def define(self, stem: str, text: str) -> str:
        """The name of a function defined by `text`, which calls it NAME. Equal texts share one."""
        return self.definitions.setdefault(text, f"{stem}{len(self.definitions)}")

    def wanted(self, stage: Stage) -> list[str]:
        """A test of whether any gradient comes into an adjoint that only writes results."""
        sinks = set(self.memory.differentiable) - self.loaded
        if stage.mode is not Mode.ADJOINT or not stage.stores <= sinks:
            return []
        bases = [
            self.memory.element(self.fields[name], grad=True)[0] for name in sorted(stage.stores)
        ]
        snippet = f"return {' || '.join(bases)};"
        test = self.define(
            "wanted", f"@wp.func_native({snippet!r})\ndef NAME(t: Table) -> bool: ..."
        )
        return [f"{test}(_t)"]

    def kernel(self, stem: str, body: str, threads: int | None = None) -> str:
        """Define a kernel, whose `body` finds the table at `_t`, for blocks of `threads`."""
        head = f"@wp.kernel(grid_stride=False, launch_bounds={threads})\ndef NAME(words: Words):"
        return self.define(stem, f"{head}\n    _t = wp.address_of(words)\n{indent(body)}")


def _call(stage: Stage, substep: int | str) -> str:
    """The statement that calls a stage's routine for entity `i` of env `e`."""
    extra = f", {substep}" if "substep" in stage.routine.params else ""
    return f"{stage.routine.name}(_t, e, i{extra})"


def groups(stages: Sequence[Stage]) -> Iterator[list[int]]:
    """Indices of runs of stages that one thread may run back to back."""
    group: list[int] = []
    for k, stage in enumerate(stages):
        if any(stage.races_with(stages[g]) for g in group):
            yield group
            group = []
        group.append(k)
    if group:
        yield group


def up_to_last_loop(
    plan: Plan, emit: Callable[[Sequence[Stage], int | str], str]
) -> tuple[list[str], list[Stage]]:
    """A kernel's statements, by `emit(stages, substep)`, and the stages after its last loop."""
    body, pending = [], list[Stage]()
    for item in plan:
        if isinstance(item, Repeat) and len(item.substeps) > 1:
            body += [emit(pending, 0), f"for s in {item.substeps}:", indent(emit(item.stages, "s"))]
            pending = []
        else:
            pending += item.stages if isinstance(item, Repeat) else [item]
    return body, pending


def _loop(stages: Sequence[Stage], run: str, source: Source) -> str:
    """C++ that does `run` for each entity `i` of each env `e` in a tile."""
    stage, over = stages[0], stages[0].over
    head = f"const int first = table[{Slot.FIRST:d}], last = table[{Slot.LAST:d}];"
    by_entity = f"const unsigned e = (unsigned)k / {over}u, i = k - e * {over}u; {run};"
    by_env = f"for (int e = k, i = 0; i < {over}; ++i) {run};"
    if stage.where or stage.only:
        # Few entities are marked, so find them 32 at a time. Scratch has room to read past its end.
        marks = source.fields[stage.where or stage.only]
        return f"""{head}
const auto* marks = ({"char" if stage.where else "int"}*)({source.memory.element(marks)[0]});
for (int start = 0, count = (last - first) * {marks.count}; start < count; start += 32) {{
    unsigned marked = 0;
    #pragma clang loop vectorize(enable) unroll(disable)
    for (int lane = 0; lane < 32; ++lane) marked |= (unsigned)(marks[start + lane] != 0) << lane;
    if (count - start < 32) marked &= (1u << (count - start)) - 1;
    for (; marked; marked &= marked - 1) {{
        const int k = first * {marks.count} + start + __builtin_ctz(marked);
        {by_env if stage.where else by_entity}
    }}
}}"""
    # An adjoint adds to the gradient of all that its phase reads, so lanes must not share any.
    if stage.simd and (stage.mode is Mode.FORWARD or not stage.shared):
        return f"""{head}
#pragma clang loop vectorize(assume_safety) interleave(disable)
for (int k = first * {over}; k < last * {over}; ++k) {{ {by_entity} }}"""
    return f"{head}\nfor (int k = first; k < last; ++k) {by_env}"


def _sweep(stages: Sequence[Stage], source: Source) -> str:
    """Define a function that runs `stages` for every entity of a tile, and return its name.

    The stages' threads are independent, as on a GPU. Warp cannot say so to the compiler, so the
    loop itself is C++. Its private copies of the table and numbers can live in registers.
    """
    memory, adjoint = source.memory, stages[0].mode is Mode.ADJOINT
    body = "\n".join(_call(stage, "s") for stage in stages)
    head = f"@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int, s: int):\n{indent(body)}"
    each = source.define("each", f"{head}\nNAME.native_func = 'NAME'")
    run = f"adj_{each}(t, e, i, s, unused, none, none, none)" if adjoint else f"{each}(t, e, i, s)"
    snippet = f"""
wp::uint64 table[{memory.n_slots}];
{memory.real} numbers[{memory.n_numbers + 1}];
__builtin_memcpy(table, (void*)shared, sizeof(table));
__builtin_memcpy(numbers, (void*)table[{Slot.NUMBERS:d}], {memory.n_numbers * memory.real_size});
table[{Slot.NUMBERS:d}] = (wp::uint64)numbers;
const wp::uint64 t = (wp::uint64)table;
wp::uint64 unused = 0;
int none = 0;
{_loop(stages, run, source)}"""
    # Warp emits all adjoints after all other functions, so a loop over them must be one too.
    snippets = ("return 0;", snippet) if adjoint else (f"{snippet} return 0;",)
    loop = source.define(
        "loop", f"@wp.func_native(*{snippets!r})\ndef NAME(shared: Table, s: int) -> real: ..."
    )
    sweep = source.define(
        f"sweep_{stages[0].routine.name}_",
        f"""@wp.func(inline=False)
def NAME(_t: Table, s: int):
    if int(0) > 0:  # never: this has Warp emit what the loop calls
        {each}(_t, 0, 0, s)
    return {loop}(_t, s)""",
    )
    return f"wp.grad({sweep})" if adjoint else sweep


def fused(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the one kernel that runs `plan`."""

    def sweeps(stages: Sequence[Stage], substep: int | str) -> str:
        lines = []
        for _, alike in itertools.groupby(
            stages, attrgetter("where", "only", "simd", "over", "turn")
        ):
            run = list(alike)
            period, turn = run[0].turn
            for group in groups(run):
                line = f"{_sweep([run[k] for k in group], source)}(_t, {substep})"
                tests = [f"s % {period} == {turn}"] * (period > 1) + source.wanted(run[group[0]])
                lines.append(f"if {' and '.join(tests)}:\n    {line}" if tests else line)
        return "\n".join(lines)

    body, rest = up_to_last_loop(plan, sweeps)
    first, last, tile = f"{Slot.FIRST:d}", f"{Slot.LAST:d}", source.memory.tile
    snippet = f"((wp::uint64*)t)[{first}] = first; ((wp::uint64*)t)[{last}] = last;"
    focus = source.define(
        "focus", f"@wp.func_native({snippet!r})\ndef NAME(t: Table, first: int, last: int): ..."
    )
    body = [f"{focus}(_t, e, e + min({tile}, end - e))", *body, sweeps(rest, 0)]
    tiles = f"end = int(words[{last}])\nfor e in range(int(words[{first}]), end, {tile}):"
    return [(source.kernel("fused", "\n".join([tiles, *map(indent, body)])), 0)]


def statements(
    stage: Stage, substep: int | str, width: int, source: Source, guards: Sequence[str] = ()
) -> str:
    """What thread `i` of the `width` that env `e` has does for a stage."""
    guards = [*guards, *[f"i < {stage.over}"] * (stage.over < width), *source.wanted(stage)]
    if stage.where:
        load = source.memory.accessor("NAME", source.fields[stage.where], "load", sink=False)
        guards.append(f"{source.define('where', load)}(_t, e)")
    call = _call(stage, substep)
    if stage.mode is Mode.ADJOINT:
        # wp.grad needs a result. The gradients themselves move through the accessors.
        head = "@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int, s: int):"
        reverse = source.define("reverse", f"{head}\n    {_call(stage, 's')}\n    return real(0.0)")
        call = f"wp.grad({reverse})(_t, e, i, {substep})"
    return f"if {' and '.join(guards)}:\n{indent(call)}" if guards else call


def phased(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the kernels that run `plan`. Returns each launch's kernel and threads an env."""
    flat: list[tuple[Stage, int]] = []
    for item in plan:
        if isinstance(item, Repeat):
            flat += [
                (stage, s)
                for s in item.substeps
                for stage in item.stages
                if s % stage.turn[0] == stage.turn[1]
            ]
        else:
            flat.append((item, 0))
    launches = []
    for group in groups([stage for stage, _ in flat]):
        width = max(flat[k][0].over for k in group)
        lines = ["thread = wp.tid()", f"e = thread // {width}", f"i = thread % {width}"]
        lines += [statements(*flat[k], width, source) for k in group]
        launches.append((source.kernel("phase", "\n".join(lines)), width))
    return launches
