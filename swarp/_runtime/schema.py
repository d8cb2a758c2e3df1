"""What a step returns, described without taking one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

import torch

Lifetime = Literal["owned", "borrowed"]


class Spec(NamedTuple):
    """One output. An "owned" one is the caller's; a "borrowed" one lasts until the next call."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    lifetime: Lifetime


class Schema(NamedTuple):
    """The result of `step`, with a `Spec` in place of each tensor."""

    obs: Spec
    reward: Spec
    terminated: Spec
    truncated: Spec
    info: Mapping[str, Spec]
