"""The base class of an agent's dynamics model."""

from __future__ import annotations

import inspect
import math
from functools import cached_property
from typing import Any, ClassVar

from swarp._core.fields import Sim, real, vec2
from swarp._core.maths import direction
from swarp._core.options import bounded
from swarp._world.shapes import Shape, Solid

Limit = tuple[str, bool]


def signed(option: str) -> Limit:
    """An action slot in [-option, option], where `option` names a float option."""
    return option, True


def unsigned(option: str) -> Limit:
    """An action slot in [0, option], where `option` names a float option."""
    return option, False


class Dynamics(Solid):
    """An agent: a disc, a ball or a `shape`, and its equations of motion.

    A model gives `actions`, one `signed` or `unsigned` limit a slot, and the device function
    `rates(self, e, i, u, *state)`. Its parameters after `u` name the state fields that it moves,
    and it returns their time derivatives as a list, in that order. Without `vel` among them the
    model is kinematic: its velocity is the rate of `pos`.

    Each float option becomes a field of that name, read as `self.mass[e, i]`.

    Attributes:
        shape: its outline, with x along its heading. Contacts then turn it, and `radius` is set to
            that of the circle around it.
        wheeled: a class attribute. The ground then holds it to the motion that `rates` gives, with
            a force of up to `friction` times its weight.
    """

    sees_fields: ClassVar[bool] = True
    dims: ClassVar[int] = 2
    wheeled: ClassVar[bool] = False
    actions: ClassVar[Any] = ()
    rates: ClassVar[Any]

    radius: float = bounded(0.05, above=0.0)
    mass: float = bounded(1.0, above=0.0)
    max_speed: float = bounded(1.0, above=0.0)
    friction: float = bounded(0.0, least=0.0)
    shape: Shape | None = None

    @property
    def is_servo(self) -> bool:
        """Whether its action is a velocity that it tracks with at most `max_force`."""
        return False

    @property
    def outline(self) -> tuple[float, float, float, float]:
        """Its core's half sizes, its rounding and its radius of gyration, each over `radius`."""
        if (shape := self.shape) is None:
            return 0.0, 0.0, 1.0, math.sqrt(0.5)
        (x, y), gyration = shape.core, math.sqrt(shape.polar_moment / shape.area)
        size = shape.bound
        return x / size, y / size, shape.rounding / size, gyration / size

    def spin_drag(self: Sim, e: int, i: int) -> real:
        """Device code: the rate in 1/s at which a spin that `rates` does not move decays."""
        return real(0.0)

    def begin(self: Sim, e: int, i: int) -> None:
        """Device code: set the state that does not start an episode at zero."""

    def control_step(self: Sim, e: int, i: int, u: Any) -> Any:
        """Device code: a controller that turns the action into the `u` of all a step's substeps.

        It may write the agent's own state.
        """
        return u

    @property
    def has_control(self) -> bool:
        return type(self).control_step is not Dynamics.control_step

    def constrain(self: Sim, e: int, i: int, name: Any, value: Any) -> Any:
        """Device code: the value to keep for the state field `name` after a substep.

        It never sees `pos`, and sees `vel` only under soft contacts.
        """
        return value

    def facing(self: Sim, e: int, i: int) -> vec2:
        """Device code: the unit vector in the plane along which sensors look ahead."""
        return direction(self.heading[e, i])

    @cached_property
    def parameters(self) -> dict[str, float | int]:
        """The options that are per-env fields."""
        return {
            name: value
            for name, value in self.options().items()
            if isinstance(value, float) or name in Solid.hints
        }

    @cached_property
    def kind(self) -> tuple[Any, ...]:
        """A key that is equal for agents that run the same compiled code."""
        fields = {*self.parameters, "shape"}
        return (type(self), *(item for item in self.options().items() if item[0] not in fields))

    @cached_property
    def state(self) -> tuple[str, ...]:
        """The fields that `rates` moves."""
        return tuple(inspect.signature(self.rates).parameters)[3:]

    @cached_property
    def spans(self) -> tuple[tuple[str, int, int], ...]:
        """Each state field's name, and its start and stop in the packed state vector."""
        widths = {"pos": self.dims, "vel": self.dims, "heading": 1, "spin": 1}
        for name, declaration in self.declared.items():
            widths[name] = declaration.field(name, self, 1, self.dims).width or 1
        spans, start = [], 0
        for name in self.state:
            if name not in widths:
                raise TypeError(
                    f"{type(self).__name__}.rates takes {name!r}, which is none of "
                    f"{', '.join(widths)}: declare it, as in `{name}: PerAgent[real]`"
                )
            spans.append((name, start, start := start + widths[name]))
        return tuple(spans)

    def check(self) -> None:
        if shape := self.shape:
            if shape != shape.replace(pos=(0, 0), angle=0, **Solid().options()) or not shape.area:
                raise ValueError(
                    f"an agent's shape needs some area, and takes only its sizes: got {shape}"
                )
            object.__setattr__(self, "radius", shape.bound)
        name = type(self).__name__
        if not hasattr(self, "rates") or "pos" not in self.state or not self.spans:
            raise TypeError(f"{name} needs a method rates(self, e, i, u, pos, ...)")
        if any(limit not in self.parameters for limit, _ in self.actions):
            raise TypeError(f"{name}.actions must list signed() or unsigned() of float options")
