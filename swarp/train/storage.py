"""A run's folder: its config, its checkpoint and its best policy.

Each file is replaced atomically. The `.pt` files hold only tensors and plain data, and are read
without running pickled code.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import torch

from swarp._core.options import PathLike
from swarp.train import migrations
from swarp.train.policy import TrainedPolicy

FORMAT = 3
CONFIG, CHECKPOINT, POLICY = "config.json", "checkpoint.pt", "policy.pt"
_LOCK = ".lock"


def write_atomic(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Replace `path` with what `write` writes. A crash leaves either the old or the new file."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, contents: dict[str, Any]) -> None:
    write_atomic(path, lambda file: torch.save({"format": FORMAT} | contents, file))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any error from reading a damaged or foreign file into a ValueError that names it."""
    try:
        yield
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        if "Weights only load failed" in cause:
            cause = "it holds more than tensors and plain data, and swarp runs no pickled code"
        raise ValueError(f"cannot read {path}: {cause}") from error


def load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no {path}")
    with reading(path):
        with zipfile.ZipFile(path) as archive:  # torch does not check its checksums
            if archive.testzip():
                raise ValueError("it is damaged")
        stored: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = stored["format"]
        if version not in range(1, FORMAT + 1):
            raise ValueError(f"it has format {version!r}, and this swarp reads 1 to {FORMAT}")
        for migrate in (migrations.from_format_1, migrations.from_format_2)[version - 1 :]:
            migrate(stored)
    return stored | {"format": FORMAT}


def check_unused(folder: Path) -> None:
    """Refuse a folder that holds anything."""
    if (folder / CONFIG).exists():
        raise FileExistsError(f"{folder} holds a run: resume it, or choose another folder")
    ours = {_LOCK, f".{CONFIG}.partial"}
    if folder.exists() and not (folder.is_dir() and {p.name for p in folder.iterdir()} <= ours):
        raise FileExistsError(f"{folder} exists and is not an empty folder")


def new_folder(scenario: str) -> Path:
    """Make the first of runs/SCENARIO-1, -2, ... that does not exist."""
    Path("runs").mkdir(exist_ok=True)
    for k in itertools.count(1):
        folder = Path("runs", f"{Path(scenario).name}-{k}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock `folder` against training by other processes. The lock ends with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"another process is training in {folder}") from None
    with lock:
        yield


def load_policy(run_dir: PathLike) -> TrainedPolicy:
    """A run's best policy, as an `nn.Module` that maps observations to greedy actions."""
    path = Path(run_dir, POLICY)
    return policy_of(load(path), path)


def policy_of(stored: dict[str, Any], path: Path) -> TrainedPolicy:
    """The policy that `load` read from `path`."""
    with reading(path):
        return TrainedPolicy.of(stored).requires_grad_(False).eval()
