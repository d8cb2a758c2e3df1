"""`swarp list`."""

from __future__ import annotations

import dataclasses
import inspect

from rich.padding import Padding

from swarp.cli.common import console, load_scenario
from swarp.registry import SCENARIOS
from swarp.scenario import Scenario


def defaults(cls: type[Scenario]) -> str:
    return ", ".join(
        spec.name if spec.default is dataclasses.MISSING else f"{spec.name}={spec.default!r}"
        for spec in dataclasses.fields(cls)
    )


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
    for name in SCENARIOS:
        try:
            cls = load_scenario(name)
        except Exception as error:  # one broken plug-in must not hide the rest
            out.print(f"{name}: cannot be loaded: {error!r}\n")
            continue
        summary = " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())
        out.print(f"{name}: {summary}", style="bold")
        out.print(Padding(defaults(cls), (0, 0, 1, 4), expand=False))
