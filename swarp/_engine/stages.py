"""A plan: phases, each run for some entities of every env, and loops of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from swarp._compiler.context import View
from swarp._compiler.routine import Access, Mode, Routine
from swarp._compiler.translate import Translator
from swarp._core.fields import Field

REPORTS = ("fault",)  # any thread may write these, and no kernel reads them


@dataclass(frozen=True, eq=False)
class Stage:
    """A phase, run for `n_entities` entities of each env."""

    translator: Translator
    function: Callable[..., None]
    n_entities: int
    statics: dict[str, Any]
    mode: Mode = Mode.FORWARD
    env_mask: str = ""  # a bool scratch field: the phase runs only in envs where it is true
    turn: tuple[int, int] = (1, 0)  # in a `Repeat`, it runs where substep % turn[0] == turn[1]
    entity_mask: str = ""  # a scratch field: the phase does nothing for entities where it is 0
    discrete: bool = False  # what it writes has no gradient, so it has no adjoint
    simd: bool = True  # worth running for several entities at once in a CPU's vector registers
    cuts: tuple[int, ...] = ()  # the entities at which another model or group, and branch, begins
    fusion_group: str = ""  # on the CPU, only stages of the same group share a loop
    reverse: Callable[[], list[Stage]] | None = None  # makes the stages that serve as its adjoint

    @cached_property
    def routine(self) -> Routine:
        phase = self.translator.phase
        return phase(self.function, self.mode, self.n_entities, self=View(), **self.statics).routine

    @property
    def accesses(self) -> list[Access]:
        return [a for a in self.routine.accesses if a.field.name not in REPORTS]

    @cached_property
    def loads(self) -> set[str]:
        return self.routine.fields(store=False) | ({self.env_mask} - {""})

    @cached_property
    def stores(self) -> set[str]:
        return self.routine.fields(store=True)

    @cached_property
    def shared(self) -> set[str]:
        """The fields in which it touches more than its own entity's element."""
        own = self.routine.params[1]
        guard = {self.env_mask} - {""}
        return guard | {a.field.name for a in self.accesses if a.entity != own}

    def races_with(self, other: Stage) -> bool:
        """Whether all threads must finish one of the two before any starts the other."""
        if Mode.ADJOINT in (self.mode, other.mode):
            return True
        common = (self.stores & (other.stores | other.loads)) | (other.stores & self.loads)
        common -= set(REPORTS)
        if self.n_entities == other.n_entities == 1:
            return False
        if self.n_entities == other.n_entities:  # each thread then has the same entity in both
            common &= self.shared | other.shared
        return bool(common)


@dataclass(frozen=True)
class Repeat:
    """Stages run once for each of `substeps`."""

    substeps: range
    stages: Sequence[Stage]


@dataclass(frozen=True)
class Rounds:
    """Stages run until they leave the field `again` false for every entity, or `most` times."""

    stages: Sequence[Stage]
    again: Field
    most: int


Item = Stage | Repeat | Rounds
Plan = list[Item]


def stages_of(plan: Sequence[Item]) -> Iterator[Stage]:
    """Each stage of a plan, once."""
    for item in plan:
        yield from [item] if isinstance(item, Stage) else item.stages
