"""Terms that many tasks' rewards and observations share."""

from typing import Any

from swarp._core.fields import real
from swarp._core.intrinsics import before


def progress(cost: Any, *args: Any) -> real:
    """How far the method `cost(*args)` has fallen in this step."""
    return before(cost)(*args) - cost(*args)


def mean(field: Any, e: int) -> Any:
    """The mean of `field[e, k]` over every `k`."""
    return sum(field[e, k] for k in range(field.shape[0])) / field.shape[0]
