"""The two ways to run a plan, as Warp source.

Fused: one kernel, in which a thread takes a range of envs through every phase.
Phased: a thread for each (env, entity), and a new kernel wherever all threads must wait.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from swarp.compiler.memory import Slot
from swarp.compiler.routine import Mode
from swarp.engine.plan import Plan, Repeat, Stage

_RESTARTING = "_restarting(_t, e)"


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


class Source:
    """Kernels under construction, with the functions that they need."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n\n".join(text.replace("NAME", name) for text, name in self.definitions.items())

    def define(self, stem: str, text: str) -> str:
        """The name of a function defined by `text`, which calls it NAME. Equal texts share one."""
        return self.definitions.setdefault(text, f"{stem}{len(self.definitions)}")

    def call(self, stage: Stage, substep: int | str) -> str:
        """The statement that runs `stage` for entity `i` of env `e`."""
        if stage.mode is Mode.ADJOINT:
            # wp.grad needs a result. The gradients themselves move through the accessors.
            body = f"    {stage.routine.name}(_t, e, i)\n    return real(0.0)"
            head = "@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int):"
            return f"wp.grad({self.define('reverse', head + chr(10) + body)})(_t, e, i)"
        extra = f", {substep}" if "substep" in stage.routine.params else ""
        return f"{stage.routine.name}(_t, e, i{extra})"


def _groups(stages: Sequence[Stage], *, same_size: bool) -> Iterator[list[int]]:
    """Indices of runs of stages that one thread may run back to back."""
    group: list[int] = []
    for k, stage in enumerate(stages):
        split = any(
            stage.races_with(stages[g]) or (same_size and stage.over != stages[g].over) for g in group
        )
        if split:
            yield group
            group = []
        group.append(k)
    if group:
        yield group


def fused(plan: Plan, source: Source) -> str:
    """Define the kernel that runs `plan`, and return its name."""

    def loops(stages: Sequence[Stage], substep: int | str) -> str:
        blocks = []
        for (restarting, rare), run in itertools.groupby(stages, lambda s: (s.restarting, s.rare)):
            members = list(run)
            for group in _groups(members, same_size=True):
                calls = "\n".join(source.call(members[k], substep) for k in group)
                block = f"for i in range({members[group[0]].over}):\n{_indent(calls)}"
                if rare:
                    text = f"@wp.func(inline=False)\ndef NAME(_t: Table, e: int):\n{_indent(block)}"
                    block = f"{source.define('rare', text)}(_t, e)"
                blocks.append(f"if {_RESTARTING}:\n{_indent(block)}" if restarting else block)
        return "\n".join(blocks)

    body, pending = [], list[Stage]()
    for item in plan:
        if isinstance(item, Repeat) and len(item.substeps) > 1:
            body += [loops(pending, 0), f"for s in {item.substeps}:", _indent(loops(item.stages, "s"))]
            pending = []
        else:
            pending += item.stages if isinstance(item, Repeat) else [item]
    each_env = _indent("\n".join([*body, loops(pending, 0)]))
    envs = f"for e in range(int(_t[{Slot.FIRST:d}]), int(_t[{Slot.LAST:d}])):\n{each_env}"
    return source.define("fused", f"@wp.kernel\ndef NAME(_t: Table):\n{_indent(envs)}")


def phased(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the kernels that run `plan`. Returns each launch's kernel and threads an env."""
    flat: list[tuple[Stage, int]] = []
    for item in plan:
        if isinstance(item, Repeat):
            flat += [(stage, substep) for substep in item.substeps for stage in item.stages]
        else:
            flat.append((item, 0))
    launches = []
    for group in _groups([stage for stage, _ in flat], same_size=False):
        width = max(flat[k][0].over for k in group)
        lines = ["thread = wp.tid()", f"e = thread // {width}", f"i = thread % {width}"]
        for stage, substep in (flat[k] for k in group):
            guards = [f"i < {stage.over}"] * (stage.over < width) + [_RESTARTING] * stage.restarting
            call = source.call(stage, substep)
            lines.append(f"if {' and '.join(guards)}:\n{_indent(call)}" if guards else call)
        text = "@wp.kernel(grid_stride=False)\ndef NAME(_t: Table):\n" + _indent("\n".join(lines))
        launches.append((source.define("phase", text), width))
    return launches
