"""Refuses a scenario's methods that were meant as hooks, and that nothing would ever call."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from swarp.scenario import Scenario, Task

GROUP_HOOKS = ("observe", "reward", "script")

ELSEWHERE = {
    **dict.fromkeys(["observation", "observations", "obs", "get_obs"], "observe"),
    **dict.fromkeys(["done", "dones", "is_done", "terminal", "termination"], "terminated"),
    **dict.fromkeys(["reset_world", "reset_world_at"], "reset_env"),
    **dict.fromkeys(["max_steps", "max_cycles"], "horizon"),
    "is_success": "success",
    "make_world": "world",
    "reset_agent": "reset",
}
"""What other simulators call our hooks."""


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code, or code within it, may use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str):  # for `getattr`
            yield constant


def _mentioned(members: Iterable[Any]) -> set[str]:
    """The names that some methods and properties, or the functions that they call, use."""
    unwrapped = (getattr(x, "fget", None) or getattr(x, "func", x) for x in members)
    functions, names = list(filter(inspect.isfunction, unwrapped)), set[str]()
    for function in functions:
        own = set(names_in(function.__code__))
        called = filter(inspect.isfunction, map(function.__globals__.get, own))
        functions += [each for each in called if each not in functions]
        names |= own
    return names


def _meant(name: str, hooks: set[str]) -> str | None:
    prefix = "torch_" if name.startswith("torch_") else ""
    if (known := prefix + ELSEWHERE.get(name.removeprefix(prefix), "?")) in hooks:
        return known
    if name.startswith(tuple(f"{hook}_" for hook in GROUP_HOOKS)):  # perhaps another world's group
        return next(iter(difflib.get_close_matches(name, hooks, 1, 0.92)), None)
    return next(iter(difflib.get_close_matches(name, hooks, 1, 0.85)), None)


def check_hook_names(cls: type[Scenario], groups: Iterable[str]) -> None:
    """Raise TypeError for an unused member whose name is nearly that of a hook."""
    base = Task if issubclass(cls, Task) else Scenario
    hooks = {name for name in dir(base) if not name.startswith("_")} - base.hints.keys()
    hooks |= {"script", *(f"{hook}_{group}" for hook in GROUP_HOOKS for group in groups)}
    own = [each for each in cls.__mro__[:-1] if not each.__module__.startswith("swarp.")]
    for owner in own:
        for name in vars(owner).keys() - hooks - cls.hints.keys() - cls.declared.keys():
            meant = None if name.startswith("_") else _meant(name, hooks)
            if meant and meant not in vars(owner):
                members = (member for each in own for member in vars(each).values())
                if name not in _mentioned(members):
                    raise TypeError(
                        f"{owner.__name__}.{name} is no hook, and nothing uses it: name it {meant}"
                    )
