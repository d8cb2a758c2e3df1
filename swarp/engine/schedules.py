"""What the schedules share, and the phased one. `fused.py` and `blocks.py` have the others.

Phased: a thread for each (env, entity), and a new kernel wherever all threads must wait.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence

from swarp.compiler.memory import Memory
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
        self.fetches: list[Callable[[int], str]] = []  # for loops to come: see `staging.Traffic`

    def __str__(self) -> str:
        return "\n\n".join(text.replace("NAME", name) for text, name in self.definitions.items())

    def define(self, stem: str, text: str) -> str:
        """The name of a function defined by `text`, which calls it NAME. Equal texts share one."""
        return self.definitions.setdefault(text, f"{stem}{len(self.definitions)}")

    def native(self, stem: str, snippet: str, *args: str, returns: str = "None") -> str:
        """A call of some C++, which finds the table at `t` and the ints `args` by their names."""
        params = "".join(f", {arg}: int" for arg in args)
        head = f"def NAME(t: Table{params})" + f" -> {returns}" * (returns != "None")
        name = self.define(stem, f"@wp.func_native({snippet!r})\n{head}: ...")
        return f"{name}({', '.join(['_t', *args])})"

    def wanted(self, stage: Stage) -> list[str]:
        """A test of whether any gradient comes into an adjoint that only writes results."""
        sinks = set(self.memory.differentiable) - self.loaded
        if stage.mode is not Mode.ADJOINT or not stage.stores <= sinks:
            return []
        bases = [self.memory.slot(name, grad=True) for name in sorted(stage.stores)]
        return [self.native("wanted", f"return {' || '.join(bases)};", returns="bool")]

    def kernel(self, stem: str, body: str, threads: int | None = None) -> str:
        """Define a kernel, whose `body` finds the table at `_t`, for blocks of `threads`."""
        head = f"@wp.kernel(grid_stride=False, launch_bounds={threads})\ndef NAME(words: Words):"
        return self.define(stem, f"{head}\n    _t = wp.address_of(words)\n{indent(body)}")


def call(stage: Stage, substep: int | str) -> str:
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


def statements(
    stage: Stage, substep: int | str, width: int, source: Source, guards: Sequence[str] = ()
) -> str:
    """What thread `i` of the `width` that env `e` has does for a stage."""
    guards = [*guards, *[f"i < {stage.over}"] * (stage.over < width), *source.wanted(stage)]
    if stage.where:
        load = source.memory.accessor("NAME", source.fields[stage.where], "load", sink=False)
        guards.append(f"{source.define('where', load)}(_t, e)")
    line = call(stage, substep)
    if stage.mode is Mode.ADJOINT:
        # wp.grad needs a result. The gradients themselves move through the accessors.
        head = "@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int, s: int):"
        reverse = source.define("reverse", f"{head}\n    {call(stage, 's')}\n    return real(0.0)")
        line = f"wp.grad({reverse})(_t, e, i, {substep})"
    return f"if {' and '.join(guards)}:\n{indent(line)}" if guards else line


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
