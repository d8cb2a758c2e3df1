"""The shape of a CUDA block: its threads, its envs, and the fields in its shared memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from swarp._compiler.memory import Block
from swarp._core.fields import Field, Role
from swarp._engine.kernel_source import sections
from swarp._engine.stages import REPORTS, Plan, Rounds, stages_of

WARP = 32

MAX_TEAM = 1024
"""The largest team that the block schedule takes by default: the most threads in a block."""

THREADS = 128
"""A block's threads, unless one team needs more."""

MAX_THREADS = 512
"""More would leave each thread under 128 registers, so a larger team's threads take two turns."""

MAX_BACKWARD_THREADS = 256
"""An adjoint may need all of a thread's 255 registers."""

MAX_SHARED = 48 * 1024
"""The shared memory that every card gives a block."""

SHARED_SCALARS = 64
"""Floats of shared memory for each thread. More would leave room for too few blocks."""

Moments = set[tuple[int, int]]
"""When a field holds a value that is needed: each moment is a plan and one of its sections."""


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _aligned(envs: int) -> int:
    """At most `envs`. In multiples of four envs, every field of floats is whole 16-byte chunks."""
    return envs - envs % 4 if envs > 16 else max(envs, 1)


def envs_per_block(block: Block, n_envs: int, multiprocessors: int) -> int:
    """Few enough to give each multiprocessor a block, and enough to fill a warp."""
    envs = max(-(-n_envs // multiprocessors), WARP // block.team)
    return min(block.envs, _round_up(envs, 4) if envs > 2 else envs)


def _lifetimes(fields: Mapping[str, Field], plans: Iterable[Plan]) -> dict[str, Moments]:
    """Scratch lives from its first use to its last, an output on to the end, and state always."""
    lifetimes = defaultdict[str, Moments](set)
    for p, plan in enumerate(plans):
        used = [
            {name for stage in stages_of(section) for name in stage.loads | stage.stores}
            for section in sections(plan)
        ]
        for name in set().union(*used):
            moments = [k for k, names in enumerate(used) if name in names]
            role = fields[name].role
            first = moments[0] if role in (Role.SCRATCH, Role.OUTPUT) else 0
            last = moments[-1] if role is Role.SCRATCH else len(used)
            lifetimes[name] |= {(p, k) for k in range(first, last + 1)}
    return lifetimes


def _worth_sharing(fields: Mapping[str, Field], plans: Sequence[Plan]) -> list[Field]:
    """The fields that gain from shared memory, those that gain most first.

    They are the observation, what threads read of each other, the rest of what every step reads,
    outputs whose rows are too wide for one store, and last the scratch of contacts and resets.
    """
    stages = [stage for plan in plans for stage in stages_of(plan)]
    always = [stage for stage in stages if not (stage.env_mask or stage.entity_mask)]
    common = {name for stage in always for name in stage.loads & stage.shared}
    common |= {stage.env_mask for stage in stages if stage.env_mask}
    stored = {fields[name] for stage in always for name in stage.stores}
    usual = common | {name for stage in always for name in stage.loads}
    usual |= {field.name for field in stored if field.role is Role.OUTPUT and field.width > 2}
    rare = {name for stage in stages for name in stage.loads if fields[name].role is Role.SCRATCH}
    rare |= {item.again.name for plan in plans for item in plan if isinstance(item, Rounds)}

    def rank(name: str) -> tuple[bool, bool, bool, int, str]:
        return name != "obs", name not in common, name not in usual, fields[name].nbytes(4), name

    ranked = sorted((usual | rare) - {"final_obs", *REPORTS}, key=rank)
    return [fields[name] for name in ranked if not fields[name].ragged]


def _allocate(
    sizes: Mapping[str, int], lifetimes: Mapping[str, Moments], start: int, room: int
) -> dict[str, int]:
    """First fit, in order. Fields that never live at the same moment may have the same bytes."""
    offsets: dict[str, int] = {}
    for name, size in sizes.items():
        rivals = [other for other in offsets if lifetimes[other] & lifetimes[name]]
        offset = start
        for other in sorted(rivals, key=offsets.__getitem__):
            if offset + size > offsets[other]:
                offset = max(offset, offsets[other] + sizes[other])
        if offset + size <= room:
            offsets[name] = offset
    return offsets


def forward_block(
    fields: Mapping[str, Field], plans: Sequence[Plan], n_agents: int, real_size: int, header: int
) -> Block:
    """The blocks that run `plans`, whose shared memory starts with `header` other bytes."""
    start = _round_up(header, 16)
    obs_bytes = fields["obs"].nbytes(real_size) if "obs" in fields else 0
    envs = _aligned(THREADS // n_agents)
    while start + envs * obs_bytes > MAX_SHARED * 3 // 4 and envs // 2 * n_agents >= WARP:
        envs = _aligned(envs // 2)
    threads = min(_round_up(envs * n_agents, WARP), MAX_THREADS)
    budget = max(threads * SHARED_SCALARS * real_size, envs * obs_bytes * 4 // 3)

    sizes = {
        field.name: _round_up(envs * field.nbytes(real_size), 16)
        for field in _worth_sharing(fields, plans)
    }
    offsets = _allocate(sizes, _lifetimes(fields, plans), start, min(MAX_SHARED, start + budget))
    nbytes = max([start, *(offsets[name] + sizes[name] for name in offsets)])
    if "obs" in offsets:  # it leaves before a reset changes `obs`
        offsets["final_obs"] = offsets["obs"]
    return Block(threads, envs, n_agents, offsets, nbytes)


def backward_block(n_agents: int, header: int) -> Block:
    """The blocks of a gradient, whose adjoints find fields and gradients in global memory."""
    envs = _aligned(THREADS // n_agents)
    threads = min(_round_up(envs * n_agents, WARP), MAX_BACKWARD_THREADS)
    return Block(threads, envs, n_agents, {}, _round_up(header, 16))
