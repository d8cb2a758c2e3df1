"""The fused schedule: one kernel, in which a thread takes tiles of envs through every phase."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from operator import attrgetter

from swarp._compiler.memory import Entry, Memory, word
from swarp._compiler.routine import Mode
from swarp._compiler.warp_internals import adjoint_cpp_name, fix_cpp_name
from swarp._core.errors import Fault
from swarp._engine.cpu import transpose
from swarp._engine.kernel_source import Source, call, due, fusable_runs, indent
from swarp._engine.stages import Plan, Repeat, Stage, stages_of


def _marked(stage: Stage, run: str, source: Source) -> str:
    """C++ that scans a sparse mask 32 entries at a time. Scratch has room to read past its end."""
    memory, entities, marks = (
        source.memory,
        stage.n_entities,
        source.fields[stage.env_mask or stage.entity_mask],
    )
    count, each = (
        f"(last - first) * {marks.count}",
        f"e = first + k / {entities}u, i = k % {entities}u",
    )
    if marks.name in memory.transposed:
        count, each = (
            str(entities * memory.tile),
            f"e = first + k % {memory.tile}u, i = k / {memory.tile}u",
        )
    found = f"for (int e = first + k, i = 0; i < {entities}; ++i) {run};"
    return f"""
const auto* marks = ({"char" if stage.env_mask else "int"}*)({memory.scratch(marks.name)});
for (int start = 0, count = {count}; start < count; start += 32) {{
    unsigned marked = 0;
    #pragma clang loop vectorize(enable) unroll(disable)
    for (int lane = 0; lane < 32; ++lane) marked |= (unsigned)(marks[start + lane] != 0) << lane;
    if (count - start < 32) marked &= (1u << (count - start)) - 1;
    for (; marked; marked &= marked - 1) {{
        const int k = start + __builtin_ctz(marked);
        {found if stage.env_mask else f"const int {each}; if (e < last) {run};"}
    }}
}}"""


def _across_envs(stage: Stage, run: str, source: Source) -> str:
    """C++ that vectorises across envs. Like agents share a loop, so their branches fold away."""
    width, entities = transpose.WIDTH, stage.n_entities
    fetch = source.fetches.pop()(entities) if source.fetches and entities > 1 else ""
    vector = f"vectorize(assume_safety) vectorize_width({width}) interleave(disable)"
    runs = "".join(
        f"""
    #pragma nounroll
    for (int i = {start}; i < {stop}; ++i) {{
        {fetch}
        #pragma clang loop {vector} unroll(disable)
        for (int e = base; e < base + {width}; ++e) {run};
    }}"""
        for start, stop in itertools.pairwise((0, *stage.cuts, entities))
    )
    return f"""
const int whole = first + ((last - first) & -{width});
#pragma nounroll
for (int base = first; base < whole; base += {width}) {{ {runs} }}
#pragma clang loop vectorize(disable) unroll(disable)
for (int k = whole * {entities}; k < last * {entities}; ++k) {{
    const unsigned e = (unsigned)k / {entities}u, i = k - e * {entities}u; {run};
}}"""


def _loop(stages: Sequence[Stage], run: str, source: Source) -> str:
    """C++ that does `run` for each entity `i` of each env `e` from `first` to `last`."""
    stage, entities = stages[0], stages[0].n_entities
    if stage.env_mask or stage.entity_mask:
        return _marked(stage, run, source)
    if source.memory.transposed and transpose.is_across(stage):
        return _across_envs(stage, run, source)
    # An adjoint adds to the gradient of all that its phase reads, so lanes must not share any.
    if stage.simd and (stage.mode is Mode.FORWARD or not any(each.shared for each in stages)):
        return f"""
#pragma clang loop vectorize(assume_safety) interleave(disable)
for (int k = first * {entities}; k < last * {entities}; ++k) {{
    const unsigned e = (unsigned)k / {entities}u, i = k - e * {entities}u; {run};
}}"""
    return f"for (int e = first; e < last; ++e) for (int i = 0; i < {entities}; ++i) {run};"


def _sweep(stages: Sequence[Stage], source: Source) -> str:
    """Define a function that runs `stages` for every entity of a tile, and return its name.

    The stages' threads are independent, as on a GPU. Warp cannot say so to the compiler, so the
    loop itself is C++. Its private copies of the table and numbers can live in registers.
    """
    memory, adjoint = source.memory, stages[0].mode is Mode.ADJOINT
    body = "\n".join(call(stage, "s") for stage in stages)
    head = f"@wp.func(inline=True)\ndef NAME(_t: Table, e: int, i: int, s: int):\n{indent(body)}"
    each = source.define("each", f"{head}\n{fix_cpp_name('NAME')}")
    run = f"{each}(t, e, i, s)"
    if adjoint:
        run = f"{adjoint_cpp_name(each)}(t, e, i, s, unused, none, none, none)"
    snippet = f"""
wp::uint64 table[{memory.n_entries}];
{memory.real} numbers[{memory.n_numbers + 1}];
__builtin_memcpy(table, (void*)shared, sizeof(table));
__builtin_memcpy(numbers, (void*)table[{Entry.NUMBERS:d}], {memory.n_numbers * memory.real_size});
table[{Entry.NUMBERS:d}] = (wp::uint64)numbers;
const wp::uint64 t = (wp::uint64)table;
wp::uint64 unused = 0;
int none = 0;
const int first = table[{Entry.FIRST:d}], last = table[{Entry.LAST:d}];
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


def _find_nans(source: Source) -> str:
    """C++ that gives a fault to each env of the tile that has none yet, and observes a NaN."""
    memory, size = source.memory, math.prod(source.fields["obs"].axes)
    return f"""
const long first = {word(Entry.FIRST)}, count = ({word(Entry.LAST)} - first) * {size};
const auto* seen = (const {memory.real}*){memory.entry("obs")} + first * {size};
int* faults = (int*){memory.entry("fault")} + first;
int found = 0;
#pragma clang loop vectorize(enable) interleave_count(4)
for (long k = 0; k < (count + 1) / 2; ++k)
    found |= -__builtin_isunordered(seen[k], seen[count / 2 + k]);
#pragma clang loop vectorize(disable) unroll(disable)
for (long k = 0; found && k < count; ++k)
    if (seen[k] != seen[k] && !faults[k / {size}]) faults[k / {size}] = {Fault.OBSERVATION:d};"""


def _raise_alarm(memory: Memory) -> str:
    """C++ that tells the host if any env of the tile has a fault."""
    return f"""
const int* faults = (const int*){memory.entry("fault")};
int any = 0;
for (long e = {word(Entry.FIRST)}; e < (long){word(Entry.LAST)}; ++e) any |= faults[e];
if (any) *(volatile int*){word(Entry.ALARM)} = 1;"""


def fused(plan: Plan, source: Source) -> list[tuple[str, int]]:
    """Define the one kernel that runs `plan`."""

    def sweeps(stages: Sequence[Stage], substep: int | str) -> str:
        lines = []
        for _, alike in itertools.groupby(
            stages,
            attrgetter(
                "env_mask", "entity_mask", "simd", "n_entities", "turn", "cuts", "fusion_group"
            ),
        ):
            run = list(alike)
            for group in fusable_runs(run):
                line = f"{_sweep([run[k] for k in group], source)}(_t, {substep})"
                tests = due(run[0]) + source.guards(run[group[0]])
                lines.append(f"if {' and '.join(tests)}:\n    {line}" if tests else line)
        return "\n".join(lines)

    memory, stages = source.memory, list(stages_of(plan))
    transfers = transpose.TileTransfers(memory, source.fields)
    source.fetches = transfers.prefetches(stages)
    body, rest = [], list[Stage]()
    for item in plan:
        if isinstance(item, Repeat) and len(item.substeps) > 1:
            body += [
                sweeps(rest, 0),
                f"for s in {item.substeps}:",
                indent(sweeps(item.stages, "s")),
            ]
            rest = []
        else:
            rest += stages_of([item])

    def move(snippet: str) -> str:
        return source.native("move", snippet) if "<" in snippet else ""

    if memory.gradients:
        body += [sweeps(rest, 0), move(transfers.store_gradients(stages, source.loaded))]
    else:  # the tile is stored before its resets, and after them only the envs that restarted
        seam = next((k for k, stage in enumerate(rest) if stage.env_mask == "restart"), len(rest))
        later, observes = rest[seam:], any("final_obs" in stage.stores for stage in stages)
        body += [
            sweeps(rest[:seam], 0),
            move(transfers.store_tile(stages[: len(stages) - len(later)])),
            source.native("find_nans", _find_nans(source)) if observes else "",
            sweeps(later, 0),
            move(transfers.store_tile([stage for stage in later if not stage.env_mask])),
        ]
        if memory.transposed and later:
            body.append(
                move(transfers.store_restarted([stage for stage in later if stage.env_mask]))
            )
        if any("fault" in stage.stores for stage in stages):
            body.append(source.native("raise_alarm", _raise_alarm(memory)))
    first, last = f"{Entry.FIRST:d}", f"{Entry.LAST:d}"
    focus = f"((wp::uint64*)t)[{first}] = e; ((wp::uint64*)t)[{last}] = stop;"
    head = [f"stop = e + min({memory.tile}, end - e)", source.native("focus", focus, "e", "stop")]
    head.append(source.copy_in("e", "(stop - e)", "0", "1", "e", "stop"))
    lines = filter(None, [*head, move(transfers.load_tile(stages)), *body])
    tiles = f"end = int(words[{last}])\nfor e in range(int(words[{first}]), end, {memory.tile}):"
    return [(source.kernel("fused", "\n".join([tiles, *map(indent, lines)])), 0)]
