"""`swarp export`."""

from __future__ import annotations

from pathlib import Path

from swarp import train
from swarp.cli.common import console, load_network


def export(run: Path, file: Path, /) -> None:
    """Write a run's best policy as an ONNX model, which runs without swarp.

    Args:
        run: the folder that `swarp train` wrote.
        file: the .onnx file to write.
    """
    load_network(train.Config.load(run), run)
    train.export(run, file)
    console().print(f"wrote {file}", soft_wrap=True)
