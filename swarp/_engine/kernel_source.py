"""The Warp source of kernels: what the fused, block and phased schedules share."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from swarp._compiler.memory import Entry, Memory, word
from swarp._compiler.module import Module
from swarp._compiler.routine import Mode
from swarp._core.fields import Field
from swarp._engine.stages import Item, Plan, Repeat, Stage, stages_of


@dataclass(frozen=True)
class Build:
    """A module, its memory, and each plan's launches: a kernel, and its threads for one env.

    `table_kernel` is the phased schedule's kernel that puts the table in device memory.
    """

    module: Module
    memory: Memory
    launches: dict[str, list[tuple[str, int]]]
    loaded: set[str]
    table_kernel: str = ""


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")


class Source:
    """Kernels under construction, with the functions that they need."""

    def __init__(self, memory: Memory, fields: Mapping[str, Field], loaded: set[str]) -> None:
        self.memory, self.fields, self.loaded = memory, fields, loaded
        self.definitions: dict[str, str] = {}
        self.fetches: list[Callable[[int], str]] = []  # see `TileTransfers.prefetches`

    def __str__(self) -> str:
        return "\n\n".join(text.replace("NAME", name) for text, name in self.definitions.items())

    def define(self, stem: str, text: str) -> str:
        """The name of a function defined by `text`, which calls it NAME. Equal texts share one."""
        return self.definitions.setdefault(text, f"{stem}{len(self.definitions)}")

    def native(self, stem: str, snippet: str, *args: str, returns: str = "") -> str:
        """A call of some C++, which finds the table at `t` and the ints `args` by their names."""
        params = "".join(f", {arg}: int" for arg in args)
        head = f"def NAME(t: Table{params})" + (f" -> {returns}" if returns else "")
        name = self.define(stem, f"@wp.func_native({snippet!r})\n{head}: ...")
        return f"{name}({', '.join(['_t', *args])})"

    def load(self, name: str, indices: str) -> str:
        """A load of one element of a field."""
        accessor = self.memory.accessor("NAME", self.fields[name], "load", sink=False)
        return f"{self.define('load', accessor)}(_t, {indices})"

    def n_envs(self) -> str:
        return self.native("n_envs", f"return {word(Entry.N_ENVS)};", returns="int")

    def copy_in(self, first: str, envs: str, thread: str, threads: str, *args: str) -> str:
        """A backward pass's first statement: it copies what it will change, for some envs.

        The four are C++, which may use the kernel's ints `args`.
        """
        lines = [
            f"copy_bytes({target}, {origin}, (wp::uint64){first} * {nbytes}, "
            f"(wp::uint64){envs} * {nbytes}, {thread}, {threads});"
            for target, origin, nbytes in self.memory.working_copies(self.fields)
        ]
        return self.native("copy_in", "\n".join(lines), *args) if lines else ""

    def guards(self, stage: Stage) -> list[str]:
        """For the adjoint of a stage that only writes outputs, a test that one has a gradient."""
        sinks = set(self.memory.differentiable) - self.loaded
        if stage.mode is not Mode.ADJOINT or not stage.stores or not stage.stores <= sinks:
            return []
        bases = [self.memory.entry(name, grad=True) for name in sorted(stage.stores)]
        return [self.native("wanted", f"return {' || '.join(bases)};", returns="bool")]

    def kernel(self, stem: str, body: str, threads: int | None = None) -> str:
        """Define a kernel, whose `body` finds the table at `_t`, for blocks of `threads`."""
        # Asked for one block on a multiprocessor, the compiler does not spill to fit more.
        bounds = (threads, 1) if threads else None
        head = f"@wp.kernel(grid_stride=False, launch_bounds={bounds})\ndef NAME(words: Words):"
        return self.define(stem, f"{head}\n    _t = wp.address_of(words)\n{indent(body)}")


def due(stage: Stage) -> list[str]:
    """A test of the substep `s`, for a stage that runs only in some substeps of its loop."""
    period, turn = stage.turn
    return [f"s % {period} == {turn}"] if period > 1 else []


def call(stage: Stage, substep: int | str) -> str:
    """The statement that calls a stage's routine for entity `i` of env `e`."""
    extra = f", {substep}" if "substep" in stage.routine.params else ""
    return f"{stage.routine.name}(_t, e, i{extra})"


def fusable_runs(stages: Sequence[Stage]) -> Iterator[list[int]]:
    """Indices of runs of stages that one thread may run back to back."""
    group: list[int] = []
    for k, stage in enumerate(stages):
        if any(stage.races_with(stages[g]) for g in group):
            yield group
            group = []
        group.append(k)
    if group:
        yield group


def restarts(item: Item) -> bool:
    """Whether it runs only in the envs that restart."""
    return {stage.env_mask for stage in stages_of([item])} == {"restart"}


def sections(plan: Plan) -> Iterator[Sequence[Item]]:
    """A plan cut at its barriers. A section is one loop, or stages that run back to back."""
    items: list[Item] = []
    for item in plan:
        once = isinstance(item, Repeat) and (len(item.substeps) == 1 or not item.stages)
        items += stages_of([item]) if once else [item]
    for (plain, _), run in itertools.groupby(items, lambda x: (isinstance(x, Stage), restarts(x))):
        if plain:
            stages = list(stages_of(list(run)))
            yield from ([stages[k] for k in group] for group in fusable_runs(stages))
        else:
            yield from ([loop] for loop in run)


def statements(
    stage: Stage, substep: int | str, width: int, source: Source, *, in_loop: bool = False
) -> str:
    """Warp source that runs a stage for entity `i` of env `e`, which has `width` threads."""
    guards = source.guards(stage) + (
        [f"i < {stage.n_entities}"] if stage.n_entities < width else []
    )
    if in_loop:
        guards[:0] = due(stage)
    if stage.env_mask:
        guards.append(source.load(stage.env_mask, "e"))
    line = call(stage, substep)
    if stage.mode is Mode.ADJOINT:
        # wp.grad needs a result. The gradients themselves move through the accessors.
        # In a block's one kernel, inlining them all would take several times as long to compile.
        inline = source.memory.block is None
        head = f"@wp.func(inline={inline})\ndef NAME(_t: Table, e: int, i: int, s: int):"
        reverse = source.define("reverse", f"{head}\n    {call(stage, 's')}\n    return real(0.0)")
        line = f"wp.grad({reverse})(_t, e, i, {substep})"
    return f"if {' and '.join(guards)}:\n{indent(line)}" if guards else line
