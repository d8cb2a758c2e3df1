"""What a step returns, described without taking one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

import torch


class Spec(NamedTuple):
    """One output. It is the caller's if "owned", and a "borrowed" one lasts until the next call."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    lifetime: Literal["owned", "borrowed"]


class Schema(NamedTuple):
    """The result of `step`, with a `Spec` in place of each tensor."""

    obs: Spec
    reward: Spec
    terminated: Spec
    truncated: Spec
    info: Mapping[str, Spec]
