"""The types of device code, and the annotations that declare per-env data."""

from __future__ import annotations

import enum
import math
import typing
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import warp as wp

# In device code these follow the env's dtype, as do `float` and float literals.
real: TypeAlias = wp.float32
vec2: TypeAlias = wp.vec2f
vec3: TypeAlias = wp.vec3f
vec4: TypeAlias = wp.vec4f


class vec(wp.vec2f):
    """A position or velocity: `vec2` in a planar world, `vec3` in one with flying agents."""


Sim: TypeAlias = Any
"""The `self` of device code: the scenario's options and methods, and every field."""

Discrete: TypeAlias = Any
"""As a return annotation, like `int` or `bool`: the result has no gradient."""

Scalar: TypeAlias = Literal["real", "int32", "int64", "bool"]


class Role(enum.Enum):
    """Who owns a field, and how long its values last."""

    STATE = "state"  # carried between steps; zeroed by a reset
    PARAM = "param"  # carried between steps and episodes
    INPUT = "input"  # given by the caller
    OUTPUT = "output"  # returned to the caller
    SCRATCH = "scratch"  # lives for one step


@dataclass(frozen=True)
class Field:
    """An array shaped `[n_envs, *shape]`, with a last axis of `width` components unless it is 0."""

    name: str
    role: Role
    scalar: Scalar = "real"
    width: int = 0
    shape: tuple[int, ...] = ()
    ragged: bool = False  # the leading axis is not the env, and has any length
    uniform: bool = False  # it is ragged with one row, which every env's index finds
    summary: bool = False  # scratch that is a function of the state
    bounds: tuple[int, int] | None = None  # the least and greatest int that the engine stores
    workspace: bool = False  # scratch that one phase of a whole env fills anew; it has no gradient
    gradient_of: Field | None = None  # it has no memory, and names that field's gradient

    @property
    def count(self) -> int:
        """How many elements one env has. A vector counts as one."""
        return math.prod(self.shape)

    @property
    def axes(self) -> tuple[int, ...]:
        """The tensor's shape after the env axis."""
        return (*self.shape, self.width) if self.width else self.shape

    def nbytes(self, real_size: int) -> int:
        """Bytes that one env's elements take, if a real takes `real_size`."""
        size = {"real": real_size, "int32": 4, "int64": 8, "bool": 1}[self.scalar]
        return size * math.prod(self.axes)


T = TypeVar("T")


class Declared(Generic[T]):
    """Base of the annotations that declare a field."""

    role: ClassVar[Role] = Role.STATE
    axes: ClassVar[tuple[str, ...]] = ()

    if typing.TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...


class PerEnv(Declared[T]):
    """Task state, indexed `[e]`. Assign `sized(...)` for more axes."""


class PerAgent(Declared[T]):
    """Task state, indexed `[e, i]`."""

    axes = ("n_agents",)


class EnvInfo(PerEnv[T]):
    """A value of one step, reported in `info` unless its name starts with an underscore."""

    role = Role.OUTPUT


class AgentInfo(PerAgent[T]):
    """Like `EnvInfo`, indexed `[e, i]`."""

    role = Role.OUTPUT


class Summary(PerEnv[T]):
    """A value that `summarize` computes from the state, and that is kept up to date with it."""

    role = Role.SCRATCH


class Table(Declared[T]):
    """A read-only list that all envs share, indexed `[k]`. `Scenario.table_values` fills it."""

    role = Role.INPUT


class _Axes(tuple[str | int, ...]):
    """What `sized` returns, as opposed to a tuple meant as a default value."""


def sized(*axes: str | int) -> Any:
    """Extra axes of a field, each a number or the name of an integer option or property."""
    return _Axes(axes)


@dataclass(frozen=True)
class Declaration:
    """A field as its annotation declares it, before the sizes of its axes are known."""

    role: Role
    element: Any
    axes: tuple[str | int, ...]

    @classmethod
    def parse(cls, name: str, annotation: Any, default: Any) -> Declaration | None:
        """The field that `annotation` declares, or None if it is an ordinary option."""
        origin = typing.get_origin(annotation) or annotation
        if not (isinstance(origin, type) and issubclass(origin, Declared)):
            return None
        if origin is annotation:
            raise TypeError(
                f"field {name!r} needs the type of its elements, as in {origin.__name__}[real]"
            )
        if not isinstance(default, _Axes | None):
            raise TypeError(f"field {name!r} starts at zero and takes no default: set it in a hook")
        return cls(origin.role, typing.get_args(annotation)[0], (*origin.axes, *(default or ())))

    def field(self, name: str, owner: Any, n_agents: int, dims: int) -> Field:
        """Make the `Field`, looking up the size of each named axis on `owner`."""
        shape = []
        for axis in self.axes:
            size = n_agents if axis == "n_agents" else getattr(owner, str(axis), axis)
            if not isinstance(size, int) or size < 0:
                raise TypeError(
                    f"field {name!r} is sized by {axis!r}, which is neither a count nor the name "
                    "of an integer option or property"
                )
            shape.append(size)
        hidden = self.role is Role.OUTPUT and name.startswith("_")
        role = Role.SCRATCH if hidden else self.role
        elements: dict[Any, tuple[Scalar, int]] = {
            real: ("real", 0),
            float: ("real", 0),
            vec: ("real", dims),
            vec2: ("real", 2),
            vec3: ("real", 3),
            vec4: ("real", 4),
            int: ("int32", 0),
            bool: ("bool", 0),
        }
        if self.element not in elements:
            raise TypeError(
                f"field {name!r} must hold real, vec, vec2, vec3, vec4, int or bool, "
                f"not {self.element!r}"
            )
        summary, ragged = self.role is Role.SCRATCH, self.role is Role.INPUT
        return Field(name, role, *elements[self.element], tuple(shape), ragged, summary=summary)
