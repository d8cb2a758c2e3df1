"""Frozen, checked option records: the base of scenarios, models, shapes and sensors."""

from __future__ import annotations

import dataclasses
import difflib
import enum
import inspect
import math
import numbers
import os
import types
import typing
from collections.abc import Collection, Iterable, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from swarp._core.definitions import Sources
from swarp._core.fields import Declaration

PathLike = str | os.PathLike[str]

_ACCEPTED: dict[type, Any] = {int: numbers.Integral, float: numbers.Real, bool: (bool, np.bool_)}


def suggest(name: str, valid: Iterable[str]) -> str:
    """A "did you mean" hint for an error: the valid name closest to `name`, then all of them."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.0)
    return f"Did you mean {nearest[0]!r}? Valid: {', '.join(names)}." if nearest else ""


def check_option_names(owner: str, names: Iterable[str], valid: Collection[str]) -> None:
    for name in names:
        if name not in valid:
            raise TypeError(f"{owner} has no option {name!r}. {suggest(name, valid)}")


def bounded(
    default: Any = dataclasses.MISSING,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
) -> Any:
    """Declare an option's default and range. `least` and `most` are inclusive; `above` is not."""
    limits = {"least": least, "above": above, "most": most}
    return dataclasses.field(default=default, metadata=limits)


def only(value: Any) -> Any:
    """Declare an option that another library has, of which just this value is supported."""
    return dataclasses.field(default=value, metadata={"only": True})


def check_range(
    name: str,
    value: float,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
) -> None:
    """Raise ValueError unless `value` is in range."""
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if above is not None and value <= above:
        raise ValueError(f"{name} must be above {above}, got {value}")
    if most is not None and value > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")


def _finite(value: float) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # an integer too large for a float
        return False


def coerce(name: str, value: Any, hint: Any) -> Any:
    """Convert `value` to the type `hint`, or raise an error that names the option."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        if value is None and type(None) in args:
            return None
        errors: list[Exception] = []
        for arg in (arg for arg in args if arg is not type(None)):
            try:
                return coerce(name, value, arg)
            except (TypeError, ValueError) as error:
                errors.append(error)
        # Prefer a ValueError: it comes from the member of the union whose type did match.
        raise next((error for error in errors if isinstance(error, ValueError)), errors[-1])
    if origin is Literal:
        if value not in args:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, args))}, got {value!r}")
        return args[args.index(value)]
    if origin in (tuple, Sequence):
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise TypeError(f"{name} must be a sequence, got {value!r}")
        items = tuple(value)
        hints = args if origin is tuple and args[-1] is not ... else args[:1] * len(items)
        if len(hints) != len(items):
            raise ValueError(f"{name} must have {len(hints)} entries, got {len(items)}")
        return tuple(coerce(name, item, each) for item, each in zip(items, hints, strict=True))
    if hint is Any or not isinstance(hint, type):
        return value
    if issubclass(hint, Options) and isinstance(value, dict):
        return hint(**value)
    if issubclass(hint, enum.Enum):
        choices = Literal[tuple(member.value for member in hint)]  # type: ignore[valid-type]
        return hint(coerce(name, getattr(value, "value", value), choices))
    accepted = _ACCEPTED.get(hint, hint)
    if not isinstance(value, accepted) or (isinstance(value, bool) and hint in (int, float)):
        raise TypeError(f"{name} must be {hint.__name__}, got {value!r}")
    if hint is float and not _finite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    convert: Any = hint
    return convert(value) if hint in _ACCEPTED else value


def _is_missing(default: Any) -> bool:
    """Whether an option has no default. A class that was pickled by value has its own `MISSING`."""
    return isinstance(default, type(dataclasses.MISSING))


def _parameter(spec: dataclasses.Field[Any]) -> inspect.Parameter:
    default = ... if callable(spec.default_factory) else spec.default
    parameter = inspect.Parameter(spec.name, inspect.Parameter.KEYWORD_ONLY)
    return parameter if _is_missing(default) else parameter.replace(default=default)


class Options:
    """A frozen keyword-only dataclass whose values are checked against their annotations.

    Annotations such as `PerAgent[vec2]` declare device fields, not options; they are collected
    in `declared`. Override `check` for conditions that involve several options.
    """

    declared: ClassVar[dict[str, Declaration]] = {}
    hints: ClassVar[dict[str, Any]] = {}
    _pickled_source: ClassVar[Sources]
    __signature__: ClassVar[inspect.Signature]  # what `help` and the manual show
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        own = inspect.get_annotations(cls, eval_str=True)
        bases = [base for base in reversed(cls.__mro__[1:]) if issubclass(base, Options)]
        cls.declared = {k: v for base in bases for k, v in base.declared.items()}
        cls.hints = {k: v for base in bases for k, v in base.hints.items()}
        for name, annotation in list(own.items()):
            if declaration := Declaration.parse(name, annotation, vars(cls).get(name)):
                cls.declared[name] = declaration
                del own[name]
        # `n_agents = 8` in a subclass is a new default, even without an annotation.
        own |= {name: hint for name, hint in cls.hints.items() if name in vars(cls).keys() - own}
        inherited = getattr(cls, "__dataclass_fields__", {})
        for name in own.keys() & inherited.keys() & vars(cls).keys():
            if not isinstance(default := vars(cls)[name], dataclasses.Field):
                setattr(cls, name, bounded(default, **inherited[name].metadata))
        cls.__annotations__ = own
        dataclasses.dataclass(cls, frozen=True, kw_only=True, init=False)
        cls.hints = {f.name: (cls.hints | own)[f.name] for f in dataclasses.fields(cls)}
        cls.__signature__ = inspect.Signature([*map(_parameter, dataclasses.fields(cls))])
        cls._pickled_source = Sources(cls)

    def __init__(self, **options: Any) -> None:
        kind = type(self).__name__
        check_option_names(kind, options, self.hints)
        for spec in dataclasses.fields(self):
            value = options.get(spec.name, spec.default)
            if _is_missing(value):
                if not callable(spec.default_factory):
                    raise TypeError(f"{kind} needs the option {spec.name!r}")
                value = spec.default_factory()
            if spec.metadata.get("only"):
                if value != spec.default:
                    raise ValueError(
                        f"{kind} supports only {spec.name}={spec.default!r}, got {value!r}"
                    )
                object.__setattr__(self, spec.name, spec.default)
                continue
            value = coerce(spec.name, value, self.hints[spec.name])
            for item in value if isinstance(value, tuple) else (value,):
                if item is not None and spec.metadata:
                    check_range(spec.name, item, **spec.metadata)
            object.__setattr__(self, spec.name, value)
        self.check()

    def check(self) -> None:
        """Raise ValueError if the options contradict each other."""

    def options(self) -> dict[str, Any]:
        """Every option by name, as it was given."""
        derived = vars(self).get("_derived", ())
        return {name: None if name in derived else getattr(self, name) for name in self.hints}

    def derive(self, name: str, value: Any) -> None:
        """In `check`, give an option that is None its `value`. `replace` then derives it anew."""
        if getattr(self, name) is None:
            vars(self).update({name: value, "_derived": {name, *vars(self).get("_derived", ())}})

    def replace(self, **options: Any) -> Self:
        """A checked copy with some options changed."""
        return type(self)(**(self.options() | options))
