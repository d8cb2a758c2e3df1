"""The block schedule: one launch, in which each CUDA block takes a few envs through every phase.

A block copies what its envs need into shared memory, waits at a barrier wherever the phased
schedule starts a new launch, and writes its results out in whole cache lines. In a rollout it goes
through all the steps, and its state stays in shared memory meanwhile.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from swarp._compiler.memory import Entry, word
from swarp._core.fields import Field, Role
from swarp._engine.kernel_source import Source, fusable_runs, indent, restarts, sections, statements
from swarp._engine.stages import Item, Plan, Repeat, Rounds, Stage, stages_of


class BlockPhases:
    """Statements by which a block's threads take `envs` envs, from `first` on, through stages.

    `capacity` is the most envs that a block may have.
    """

    def __init__(self, source: Source, capacity: int) -> None:
        self.source, self.native, self.capacity = source, source.native, capacity

    def for_each(self, width: int, body: str) -> str:
        """Share `body` out among the threads, for each of `width` entities `i` of each env `e`."""
        count = f"return ({self.capacity * width} + THREADS - 1) / THREADS;"
        task = self.native("task", "return turn * THREADS + THREAD;", "turn", returns="int")
        lines = [
            f"for turn in range({self.native('turns', count, returns='int')}):",
            f"    k = {task}",
            f"    if k < envs * {width}:",
            indent(indent(f"e = first + k // {width}\ni = k % {width}\n{body}")),
        ]
        return "\n".join(lines)

    def together(self, stages: Sequence[Stage], substep: int | str) -> str:
        """Stages that each thread runs back to back, and the barrier after them."""
        width = max(stage.n_entities for stage in stages)
        body = [statements(stage, substep, width, self.source, in_loop=True) for stage in stages]
        return _lines(self.for_each(width, _lines(*body)), self.native("wait", "BLOCK_WAIT;"))

    def in_order(self, stages: Sequence[Stage], substep: int | str) -> str:
        runs = ([stages[k] for k in group] for group in fusable_runs(stages))
        return "\n".join(self.together(run, substep) for run in runs)

    def vote(self, flags: Field, env_mask: str = "") -> tuple[str, str]:
        """Statements, and then a test that all threads answer alike: is any of `flags` set?"""
        tests = [self.source.load(env_mask, "e")] if env_mask else []
        tests.append(self.source.load(flags.name, "e, i" if flags.shape else "e"))
        gather = self.for_each(flags.count, f"if {' and '.join(tests)}:\n    vote = 1")
        test = self.native("any", "return BLOCK_ANY(vote);", "vote", returns="bool")
        return f"vote = int(0)\n{gather}", test

    def rounds(self, item: Rounds) -> str:
        gather, again = self.vote(item.again, item.stages[0].env_mask)
        body = [self.in_order(item.stages, 0), gather, f"if not {again}:\n    break"]
        return f"for _round in range({item.most}):\n" + indent("\n".join(body))

    def section(self, section: Sequence[Item]) -> str:
        match section:
            case [Repeat(substeps, stages)]:
                return f"for s in {substeps}:\n{indent(self.in_order(stages, 's'))}"
            case [Rounds() as item]:
                return self.rounds(item)
        return self.together(list(stages_of(section)), 0)


class _Transfers:
    """Statements that move a block's share of fields into shared memory and out of it."""

    def __init__(self, source: Source) -> None:
        assert source.memory.block is not None
        self.source, self.memory, self.block = source, source.memory, source.memory.block

    def in_shared(self, names: Iterable[str], *roles: Role) -> set[str]:
        """Those of `names` that have one of `roles`, and a copy in shared memory."""
        shared = self.block.offsets.keys() & set(names)
        return {name for name in shared if self.source.fields[name].role in roles}

    def parts(self, name: str) -> tuple[str, str, str, str]:
        """A field's template arguments, and a block's share of it: outside, inside, length."""
        field = self.source.fields[name]
        units = field.count * (field.width or 1)
        unit = {1: "char", 4: "int", 8: "long long"}[field.nbytes(self.memory.real_size) // units]
        outside = f"({unit}*)GLOBAL({self.memory.entry(name)}) + (wp::uint64)BLOCK_FIRST * {units}"
        inside = f"BLOCK_MEMORY + {self.block.offsets[name]}"
        return f"<{unit}, {units * self.block.envs}>", outside, inside, f"envs * {units}"

    def load_shared(self, names: Iterable[str], *, numbers: bool = False) -> str:
        fetches, puts = [], []
        if numbers and (count := self.memory.n_numbers):
            real = self.memory.real
            fetches = [
                f"SharedLoad<{real}, {count}> numbers(({real}*){word(Entry.NUMBERS)}, {count});"
            ]
            puts.append(f"numbers.put((char*){self.memory.numbers});")
        for k, (kind, outside, inside, length) in enumerate(map(self.parts, sorted(names))):
            fetches.append(f"SharedLoad{kind} field{k}({outside}, {length});")
            puts.append(f"field{k}.put({inside});")
        snippet = "\n".join([*fetches, *puts, "BLOCK_WAIT;"])
        return self.source.native("load_shared", snippet, "envs")

    def store_shared(self, names: Iterable[str]) -> str:
        lines = []
        for name in sorted(names):
            kind, outside, inside, length = self.parts(name)
            if name == "final_obs":  # without auto-reset, it is `obs` itself
                lines.append(f"if ({self.memory.entry(name)} != {self.memory.entry('obs')})")
            lines.append(f"store_shared{kind}({outside}, {inside}, {length});")
        return self.source.native("store_shared", "\n".join(lines), "envs") if lines else ""

    def share_table(self) -> str:
        """Copy the kernel's argument into shared memory, and give the copy's address."""
        snippet = f"""
const wp::uint64* given = (const wp::uint64*)t;
BLOCK_BEGIN(tid)
for (unsigned k = THREAD; k < {self.memory.n_entries}; k += THREADS)
    ((wp::uint64*)BLOCK_MEMORY)[k] = given[k];
BLOCK_WAIT;
return (wp::uint64)BLOCK_MEMORY;"""
        return self.source.native("share_table", snippet, "tid", returns="Table")

    def next_rows(self) -> str:
        """Move the table on to the next step's inputs and outputs."""
        fields, size = map(self.source.fields.get, self.memory.external), self.memory.real_size
        moves = [
            f"(wp::uint64&){self.memory.entry(f.name)} += {f.nbytes(size)} * {word(Entry.N_ENVS)};"
            for f in fields
            if f and f.role in (Role.INPUT, Role.OUTPUT) and not f.ragged
        ]
        snippet = f"BLOCK_WAIT; if (THREAD == 0) {{ {' '.join(moves)} }} BLOCK_WAIT;"
        return self.source.native("next_rows", snippet)


def _stores(items: Iterable[Item]) -> set[str]:
    return {name for stage in stages_of(list(items)) for name in stage.stores}


def _lines(*statements: str) -> str:
    return "\n".join(filter(None, statements))


def blocked(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the one kernel that runs `plan`, `Entry.STEPS` times over."""
    moves, memory, native = _Transfers(source), source.memory, source.native
    phases, persistent = BlockPhases(source, moves.block.envs), (Role.STATE, Role.PARAM)
    touched = _stores(plan) | {name for stage in stages_of(plan) for name in stage.loads}
    stepped = moves.in_shared(_stores(item for item in plan if not restarts(item)), *persistent)

    step = []
    for rare, run in itertools.groupby(sections(plan), lambda section: restarts(section[0])):
        run_sections, body = list(run), []
        for section in run_sections:
            final = moves.in_shared(_stores(section) & {"final_obs"}, Role.OUTPUT)
            body += [phases.section(section), moves.store_shared(final)]
        if rare:  # most blocks have no env to restart, and skip all its barriers
            drawn = moves.in_shared(_stores(itertools.chain(*run_sections)), *persistent)
            gather, wanted = phases.vote(source.fields["restart"])
            body = [
                gather,
                f"if {wanted}:",
                indent(_lines(*body, moves.store_shared(drawn - stepped))),
            ]
        step += body
    step.append(moves.store_shared(moves.in_shared(_stores(plan) - {"final_obs"}, Role.OUTPUT)))

    count = f"return wp::min({word(Entry.BLOCK_ENVS)}, {word(Entry.N_ENVS)} - BLOCK_FIRST);"
    place = _lines(
        f"first = {native('first', 'return BLOCK_FIRST;', returns='int')}",
        f"envs = {native('envs', count, returns='int')}",
    )
    body = [
        "tid = wp.tid()",
        f"_t = {moves.share_table()}",
        place,
        source.copy_in("first", "envs", "THREAD", "THREADS", "first", "envs"),
        moves.load_shared(moves.in_shared(touched, Role.INPUT, *persistent), numbers=True),
    ]
    if memory.gradients:
        body += step
    else:
        steps = native("steps", f"return {word(Entry.STEPS)};", returns="int")
        onward = _lines(moves.next_rows(), moves.load_shared(moves.in_shared(touched, Role.INPUT)))
        # Finding its envs again keeps their addresses from being hoisted into registers.
        loop = _lines("if step > 0:", indent(onward), place, *step)
        body += [f"for step in range({steps}):", indent(loop), moves.store_shared(stepped)]
    return [(source.kernel("block", _lines(*body), threads=moves.block.threads), 0)]
