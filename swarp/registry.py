"""Scenarios by name, with their experts and oracles. Each is imported when first needed."""

from __future__ import annotations

import functools
import importlib.metadata
import pkgutil
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from swarp.options import suggest
from swarp.scenario import Scenario


@dataclass(frozen=True)
class _Entry:
    scenario: Any
    expert: Any
    oracle: Any


def _resolve(target: Any) -> Any:
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


_BUILT_IN = {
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

ENTRY_POINTS = "swarp.scenarios"


@functools.cache
def _entries() -> dict[str, _Entry]:
    """The built-in scenarios and those that installed packages declare; more may be added."""
    entries = {
        name: _Entry(
            f"swarp.scenarios.{name}:{cls}",
            f"swarp.experts.{name}:expert",
            f"swarp.reference.{name}:{cls}",
        )
        for name, cls in _BUILT_IN.items()
    }
    for point in importlib.metadata.entry_points(group=ENTRY_POINTS):
        if point.name in entries:
            warnings.warn(
                f"{point.value} is left out: the scenario name {point.name!r} is taken",
                stacklevel=2,
            )
        entries.setdefault(point.name, _Entry(point.value, None, None))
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
    _entries()[name] = _Entry(scenario, expert, oracle)


def _label(target: Any) -> str:
    """Equal for a class and its redefinition, as when a notebook cell is run again."""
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


def name_of(scenario: Scenario) -> str:
    """The name under which its class is registered, or else the class's own."""
    names = (
        n for n, entry in _entries().items() if _label(entry.scenario) == _label(type(scenario))
    )
    return next(names, type(scenario).__name__)


def _companion(scenario: Scenario, kind: str) -> Any:
    lineage = type(scenario).__mro__ if kind == "expert" else (type(scenario),)
    for cls in lineage:
        for entry in _entries().values():
            if _label(entry.scenario) == _label(cls) and getattr(entry, kind):
                return getattr(entry, kind)
    return None


def has_companion(scenario: Scenario, kind: str) -> bool:
    return _companion(scenario, kind) is not None


def companion(scenario: Scenario, kind: str) -> Any:
    """The "expert" or "oracle" of a scenario.

    A subclass inherits its parent's expert, which may or may not still solve it. It does not
    inherit an oracle, which would silently run the parent's hooks.
    """
    if not has_companion(scenario, kind):
        name = type(scenario).__name__
        raise ValueError(f"{name} has no {kind}: pass one to register_scenario({kind}=...)")
    return _resolve(_companion(scenario, kind))
