"""Code that the commands share: loading a scenario and its options, and reporting bad input."""

from __future__ import annotations

import ast
import contextlib
import importlib
import sys
import warnings
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from swarp._core.errors import ScenarioError
from swarp.cli.interrupts import interruptible
from swarp.registry import SCENARIOS, scenario_class
from swarp.scenario import Scenario
from swarp.train import Config, TaskChangedWarning
from swarp.train.networks import NETWORKS

_REPORTED = TypeError, ValueError, OSError, ImportError, MemoryError, RuntimeError, ScenarioError


def console() -> Console:
    """A console that prints text as it is."""
    return Console(markup=False, highlight=False, emoji=False)


_REGISTRIES: dict[str, tuple[Container[str], str]] = {
    "scenario": (SCENARIOS, "swarp.register_scenario"),
    "network": (NETWORKS, "swarp.train.register_network"),
}


def register_file(name: str, kind: str = "scenario") -> str:
    """Return a scenario's or a network's name. `NAME.py` is imported, and must register `NAME`."""
    if not name.lower().endswith(".py"):
        return name
    path = Path(name).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {name}")
    sys.path.insert(0, str(path.parent))
    if Path(importlib.import_module(path.stem).__file__ or "") != path:
        raise ValueError(f"Python already has a module {path.stem!r}: rename {name}")
    registered, function = _REGISTRIES[kind]
    if path.stem not in registered:
        raise ValueError(f"{name} must call {function}({path.stem!r}, ...)")
    return path.stem


def load_scenario(name: str) -> type[Scenario]:
    """A registered scenario, or the one in a file."""
    return scenario_class(register_file(name))


def load_run(path: Path) -> Config:
    """A run's config, with its scenario and its network registered."""
    config = Config.load(path)
    _find("scenario", config.scenario, path)
    load_network(config, path)
    return config


def load_network(config: Config, path: Path) -> None:
    """Register the network of the run at `path`."""
    _find("network", config.recipe.get("network", "mlp"), path)


def _find(kind: str, name: str, run: Path) -> None:
    """Register a run's scenario or network, if that is not done yet.

    A run may be untrusted, so it never names a file to import. One that is not registered is looked
    for only in `NAME.py` in the current folder.
    """
    if name in _REGISTRIES[kind][0]:
        return
    file = Path(f"{name}.py")
    if not (
        name.isidentifier() and file.is_file() and f"register_{kind}".encode() in file.read_bytes()
    ):
        otherwise = ", or give that file as the scenario" if kind == "scenario" else ""
        raise ValueError(
            f"{run} has the {kind} {name!r}, which is not registered: run this in the folder of "
            f"its {file.name}{otherwise}"
        )
    register_file(str(file), kind)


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
