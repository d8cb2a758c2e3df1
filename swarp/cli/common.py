"""Code that the commands share: loading a scenario and its options, and reporting bad input."""

from __future__ import annotations

import ast
import contextlib
import importlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from swarp._core.errors import ScenarioError
from swarp.cli.interrupts import interruptible
from swarp.registry import SCENARIOS, scenario_class
from swarp.scenario import Scenario
from swarp.train import Config, TaskChangedWarning

_REPORTED = TypeError, ValueError, OSError, ImportError, MemoryError, RuntimeError, ScenarioError


def console() -> Console:
    """A console that prints text as it is."""
    return Console(markup=False, highlight=False, emoji=False)


def register_file(name: str) -> str:
    """Return a scenario's name. Given `NAME.py`, import that file, which must register `NAME`."""
    if not name.lower().endswith(".py"):
        return name
    path = Path(name).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {name}")
    sys.path.insert(0, str(path.parent))
    if Path(importlib.import_module(path.stem).__file__ or "") != path:
        raise ValueError(f"Python already has a module {path.stem!r}: rename {name}")
    if path.stem not in SCENARIOS:
        raise ValueError(f"{name} must call swarp.register_scenario({path.stem!r}, ...)")
    return path.stem


def load_scenario(name: str) -> type[Scenario]:
    """A registered scenario, or the one in a file."""
    return scenario_class(register_file(name))


def load_run(path: Path) -> Config:
    """A run's config, with its scenario registered.

    A run may be untrusted, so it never names a file to import. An unregistered scenario is looked
    for only in `NAME.py` in the current folder.
    """
    config = Config.load(path)
    if (name := config.scenario) not in SCENARIOS:
        file = Path(f"{name}.py")
        found = name.isidentifier() and file.is_file() and b"register_scenario" in file.read_bytes()
        if not found:
            raise ValueError(
                f"{path} is a run of {name!r}, which is not registered: run this in the folder "
                f"of its {file.name}, or give that file as the scenario"
            )
        register_file(str(file))
    return config


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """Parse `name=value` strings into keywords. A value is a Python literal, or else a string."""
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or name in options:
            raise ValueError(f"give each option once, as name=value: got {pair!r}")
        try:
            literal = text.lower() in ("true", "false", "none")
            options[name] = ast.literal_eval(text.capitalize() if literal else text)
        except (ValueError, SyntaxError):
            options[name] = text
    return options


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show each warning about a run's task once, as one line with no source code."""
    shown, usual = set(), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is not TaskChangedWarning:
            usual(message, category, *place, **more)
        elif str(message) not in shown:
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """End a command with one line, not a traceback, when its input is bad or it is interrupted."""
    try:
        with interruptible(), _plain_warnings():
            yield
    except _REPORTED as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"error: {error}")


def unconverged_note(share: float) -> str:
    return f"the physics solver fell short in {100 * share:.3g}% of the steps"
