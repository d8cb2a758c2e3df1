"""Scenarios by name, with their companions (expert, oracle and goals). All are imported lazily.

A built-in task is a line of `BUILT_IN`, and a folder of that name in `swarp/scenarios`. Its
`__init__.py` holds the scenario. It may also have `expert.py` with a function `expert`, `oracle.py`
and `goals.py` with a class named as the scenario is, and a training `recipe.toml`.
"""

from __future__ import annotations

import functools
import importlib.metadata
import pkgutil
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from swarp._core.options import suggest
from swarp.scenario import Scenario

Companion = Literal["expert", "oracle", "goals"]


@dataclass(frozen=True)
class _Entry:
    """A registered scenario. Each member is the object itself, or its "module:attribute"."""

    scenario: Any
    expert: Any = None
    oracle: Any = None
    goals: Any = None


def _resolve(target: Any) -> Any:
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


BUILT_IN = {
    "navigation": "Navigation",
    "giveway": "GiveWay",
    "caging": "Caging",
    "shepherding": "Shepherding",
    "pusht": "PushT",
    "quadrotor": "Hover",
    "transport": "Transport",
    "formation": "Formation",
    "flocking": "Flocking",
    "discovery": "Discovery",
    "sampling": "Sampling",
    "maze": "Maze",
    "balance": "Balance",
    "joint_passage": "JointPassage",
    "tag": "Tag",
    "speaker_listener": "SpeakerListener",
}

_PARTICLE_TASKS = """simple_adversary simple_crypto simple_push simple_reference
    simple_speaker_listener simple_spread simple_tag simple_world_comm"""

SUITES = {
    "mpe": f"simple {_PARTICLE_TASKS}".split(),
    "vmas": f"""balance ball_passage ball_trajectory buzz_wire discovery dispersion dropout flocking
    football give_way joint_passage joint_passage_size multi_give_way navigation passage
    reverse_transport sampling {_PARTICLE_TASKS} transport wheel wind_flocking""".split(),
}
"""The tasks ported from each other package. "vmas_give_way" is `scenarios.vmas.GiveWay`."""

PORTED = {
    f"{suite}_{task}": f"swarp.scenarios.{suite}:{task.title().replace('_', '')}"
    for suite, tasks in SUITES.items()
    for task in tasks
}

ENTRY_POINTS = "swarp.scenarios"

_FOLDERS = Path(__file__).with_name("scenarios")


def _built_in_entry(name: str, cls: str) -> _Entry:
    companions = {
        kind: f"swarp.scenarios.{name}.{kind}:{attribute}"
        for kind, attribute in {"expert": "expert", "oracle": cls, "goals": cls}.items()
        if (_FOLDERS / name / f"{kind}.py").exists()
    }
    return _Entry(f"swarp.scenarios.{name}:{cls}", **companions)


def built_in_recipes() -> dict[str, dict[str, Any]]:
    """The contents of each built-in task's `recipe.toml`."""
    files = {name: _FOLDERS / name / "recipe.toml" for name in BUILT_IN}
    return {
        name: tomllib.loads(file.read_text(encoding="utf-8"))
        for name, file in files.items()
        if file.exists()
    }


@functools.cache
def _entries() -> dict[str, _Entry]:
    """The built-in scenarios and those that installed packages declare; more may be added."""
    entries = {name: _built_in_entry(name, cls) for name, cls in BUILT_IN.items()}
    entries |= {name: _Entry(target) for name, target in PORTED.items()}
    for point in importlib.metadata.entry_points(group=ENTRY_POINTS):
        if point.name in entries:
            warnings.warn(
                f"{point.value} is left out: the scenario name {point.name!r} is taken",
                stacklevel=2,
            )
        entries.setdefault(point.name, _Entry(point.value))
    return entries


class _Scenarios(Mapping[str, type[Scenario]]):
    def __getitem__(self, name: str) -> type[Scenario]:
        scenario: type[Scenario] = _resolve(_entries()[name].scenario)
        return scenario

    def __contains__(self, name: object) -> bool:
        return name in _entries()

    def __iter__(self) -> Iterator[str]:
        return iter(list(_entries()))

    def __len__(self) -> int:
        return len(_entries())

    def __repr__(self) -> str:
        return f"SCENARIOS({', '.join(self)})"


SCENARIOS: Mapping[str, type[Scenario]] = _Scenarios()
"""Every registered scenario's class, by name."""


def register_scenario(
    name: str, scenario: type[Scenario] | str, *, expert: Any = None, oracle: Any = None
) -> None:
    """Make a scenario available by name. Each object may be given as "module:attribute".

    Args:
        expert: takes an env and returns its policy, a function from observations to actions.
        oracle: a `swarp.reference.Oracle` subclass, which `backend="torch"` runs.
    """
    if not isinstance(scenario, str):
        scenario_class(scenario)
    if name in _entries() and _label(_entries()[name].scenario) != _label(scenario):
        raise ValueError(f"{name!r} is already {_label(_entries()[name].scenario)}")
    known = _entries().get(name, _Entry(scenario))
    _entries()[name] = replace(known, scenario=scenario, expert=expert, oracle=oracle)


def _label(target: Any) -> str:
    """A class's "module:name", which survives its redefinition when a notebook cell is rerun."""
    return target if isinstance(target, str) else f"{target.__module__}:{target.__qualname__}"


def scenario_class(scenario: Any) -> type[Scenario]:
    """The class that a name or a class stands for."""
    if isinstance(scenario, str):
        if scenario not in SCENARIOS:
            raise ValueError(f"unknown scenario {scenario!r}. {suggest(scenario, SCENARIOS)}")
        scenario = SCENARIOS[scenario]
    if isinstance(scenario, type) and issubclass(scenario, Scenario):
        return scenario
    raise TypeError(f"expected a scenario's name or a Scenario subclass, got {scenario!r}")


def make_scenario(scenario: str | type[Scenario], /, **options: Any) -> Scenario:
    """A scenario with its options checked, ready for `Environment`."""
    return scenario_class(scenario)(**options)


def _entries_of(cls: type) -> dict[str, _Entry]:
    """The entries that register a class, by name."""
    return {n: entry for n, entry in _entries().items() if _label(entry.scenario) == _label(cls)}


def name_of(scenario: Scenario) -> str:
    """The name under which a scenario's class is registered, or else the name of the class."""
    return next(iter(_entries_of(type(scenario))), type(scenario).__name__)


def names_with(kind: Companion) -> list[str]:
    """The names of the scenarios that have a companion of this kind."""
    return [name for name, entry in _entries().items() if getattr(entry, kind)]


def _own(cls: type, kind: Companion) -> Any:
    return next(filter(None, (getattr(entry, kind) for entry in _entries_of(cls).values())), None)


def owner_of(scenario: Scenario, kind: Companion) -> Any:
    """The scenario's class or the nearest base for which a companion is registered, or None."""
    classes = (type(scenario),) if kind == "oracle" else type(scenario).__mro__
    return next((cls for cls in classes if _own(cls, kind)), None)


def has_companion(scenario: Scenario, kind: Companion) -> bool:
    return owner_of(scenario, kind) is not None


def companion(scenario: Scenario, kind: Companion) -> Any:
    """A scenario's expert, oracle or goals.

    A subclass inherits its parent's goals, and its expert, of which `evaluation.has_expert` says
    whether it still suits. It does not inherit an oracle, which would run the parent's hooks.
    """
    if not has_companion(scenario, kind):
        name = type(scenario).__name__
        raise ValueError(f"{name} has no {kind}: pass one to register_scenario({kind}=...)")
    return _resolve(_own(owner_of(scenario, kind), kind))
