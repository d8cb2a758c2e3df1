"""`swarp list`."""

from __future__ import annotations

import dataclasses
import inspect

from rich.padding import Padding

from swarp.cli.common import console, load_scenario
from swarp.registry import PORTED, SCENARIOS, SUITES
from swarp.scenario import Scenario


def defaults(cls: type[Scenario]) -> str:
    return ", ".join(
        spec.name if spec.default is dataclasses.MISSING else f"{spec.name}={spec.default!r}"
        for spec in dataclasses.fields(cls)
    )


def summary(cls: type[Scenario]) -> str:
    return " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())


def list_scenarios(scenario: str | None = None, /) -> None:
    """Show every scenario with its options and their defaults, or describe one in full.

    Args:
        scenario: the scenario to describe in full.
    """
    out = console()
    if scenario:
        cls = load_scenario(scenario)
        out.print(inspect.cleandoc(cls.__doc__ or ""), soft_wrap=True)
        out.print(f"\nOptions: {defaults(cls)}")
        return
    for name in (name for name in SCENARIOS if name not in PORTED):
        try:
            cls = load_scenario(name)
        except Exception as error:  # one broken plug-in must not hide the rest
            out.print(f"{name}: cannot be loaded: {error!r}\n")
            continue
        out.print(f"{name}: {summary(cls)}", style="bold")
        out.print(Padding(defaults(cls), (0, 0, 1, 4), expand=False))
    for suite, tasks in SUITES.items():
        out.print(f"Equal to {suite.upper()}'s; `swarp list NAME` has the options", style="bold")
        for name in (f"{suite}_{task}" for task in tasks):
            out.print(Padding(f"{name}: {summary(SCENARIOS[name])}", (0, 0, 0, 4), expand=False))
        out.print()
