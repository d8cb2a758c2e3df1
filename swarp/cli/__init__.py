"""The `swarp` command."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tyro

from swarp.cli.common import reporting
from swarp.cli.demo import demo
from swarp.cli.evaluate import evaluate
from swarp.cli.export import export
from swarp.cli.listing import list_scenarios
from swarp.cli.new import new
from swarp.cli.report import report
from swarp.cli.train import train
from swarp.cli.view import view


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. With PYTHONDEVMODE=1, errors keep their tracebacks."""
    commands: dict[str, Callable[..., None]] = {
        "demo": demo,
        "train": train,
        "eval": evaluate,
        "report": report,
        "export": export,
        "list": list_scenarios,
        "new": new,
        "view": view,
    }
    with reporting():
        tyro.extras.subcommand_cli_from_dict(commands, prog="swarp", args=args)
