"""What every command shares: naming a scenario and its options, and reporting bad input."""

from __future__ import annotations

import ast
import contextlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from swarp.errors import ScenarioError
from swarp.registry import SCENARIOS, scenario_class
from swarp.scenario import Scenario


def console() -> Console:
    """A console that prints text as it is."""
    return Console(markup=False, highlight=False, emoji=False)


def load_scenario(name: str) -> type[Scenario]:
    """A registered scenario, or the one in a file: `NAME.py` must register `NAME`."""
    if name.lower().endswith(".py"):
        path = Path(name).resolve()
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {name}")
        sys.path.insert(0, str(path.parent))
        if Path(importlib.import_module(path.stem).__file__ or "") != path:
            raise ValueError(f"Python already has a module {path.stem!r}: rename {name}")
        if path.stem not in SCENARIOS:
            raise ValueError(f"{name} must call swarp.register_scenario({path.stem!r}, ...)")
        name = path.stem
    return scenario_class(name)


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """Keywords from `name=value` texts. A value is a Python literal, or else a string."""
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
def reporting() -> Iterator[None]:
    """End a command with one line, not a traceback, when its input is bad or it is interrupted."""
    try:
        yield
    except (
        TypeError,
        ValueError,
        OSError,
        ImportError,
        MemoryError,
        RuntimeError,
        ScenarioError,
    ) as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
