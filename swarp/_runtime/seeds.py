"""The seeds of the envs' random streams: those that are given, and fresh ones."""

from __future__ import annotations

import secrets
from collections.abc import Sequence, Sized
from typing import Any

import torch
from torch import Tensor

from swarp._runtime.store import StateStore
from swarp.settings import MAX_SEED, check_seed

Seed = int | Sequence[int | None]

UNSEEDED = -1
"""The `seed` field of an env that was given no seed, until its first reset."""


def fresh_seed() -> int:
    """A seed from the operating system, so that forked processes draw different ones too."""
    return secrets.randbelow(MAX_SEED + 1)


class Seeds:
    """Sets and reads the fields that name each env's stream: `seed`, `env_index` and `episode`."""

    def __init__(self, store: StateStore, seed: int | None, env_offset: int) -> None:
        self._store = store
        field = store.current("seed")
        self._indices = env_offset + torch.arange(len(field), device=field.device)
        self._rewind(UNSEEDED if seed is None else seed, self._indices, None)

    def set(self, seed: Seed, mask: Tensor | None = None) -> None:
        """Rewind the random streams of the envs in `mask`, or of all."""
        seed = seed.tolist() if hasattr(seed, "tolist") else seed
        if not isinstance(seed, Sized):
            self._rewind(check_seed(seed), self._indices, mask)
            return
        seeds, n_envs = list(seed), len(self._indices)
        if len(seeds) != n_envs:
            raise ValueError(f"expected one seed or {n_envs}, got {len(seeds)}")
        given = torch.tensor([each is not None for each in seeds], device=self._indices.device)
        numbers = [check_seed(0 if each is None else each) for each in seeds]
        self._rewind(numbers, 0, given if mask is None else given & mask)

    def _rewind(self, seed: Any, env_index: Any, mask: Tensor | None) -> None:
        for name, value in {"seed": seed, "env_index": env_index, "episode": -1}.items():
            old = self._store.current(name)
            new = torch.as_tensor(value, dtype=old.dtype, device=old.device)
            self._store.set(name, new if mask is None else new.where(mask, old))

    def draw_missing(self) -> None:
        """Give one fresh seed to the envs that have none."""
        seeds = self._store.current("seed")
        self._store.set("seed", seeds.masked_fill(seeds == UNSEEDED, fresh_seed()))

    def get(self) -> Seed | None:
        """One seed if the batch shares it, or else each env's. None stands for one not drawn."""
        seeds = [
            None if each == UNSEEDED else each for each in self._store.current("seed").tolist()
        ]
        if len(set(seeds)) == 1 and torch.equal(self._store.current("env_index"), self._indices):
            return seeds[0]
        return seeds
