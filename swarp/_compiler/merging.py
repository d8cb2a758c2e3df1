"""Joins the values that a name has on different paths, promoting numbers as Python would."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from swarp._compiler import bounds, kinds, vectors
from swarp._compiler.builder import Builder, Line, Locals
from swarp._compiler.kinds import BOOL, INT
from swarp._compiler.values import (
    NONE,
    Code,
    Facts,
    Items,
    Packed,
    Static,
    Unusable,
    Value,
    as_items,
    container_kind,
    describe,
    leaves,
    mapped,
    scalar_type,
    signature,
    width,
)
from swarp._compiler.warp_internals import scalar_of

NEW = ""
"""In a layout, the text of a leaf that needs a new variable."""


class ConflictError(TypeError):
    """Two values have no common type."""


def _join_leaves(a: Code, b: Code) -> Code:
    if kinds.is_scalar(a.type) and kinds.is_scalar(b.type):
        kind = kinds.common(a.type, b.type)
    elif kinds.is_vector(a.type) and kinds.is_vector(b.type) and width(a) == width(b):
        kind = kinds.vector(width(a), kinds.common(scalar_of(a.type), scalar_of(b.type)))
    elif any(x.is_zero and kinds.is_vector(y.type) for x, y in ((a, b), (b, a))):
        kind = a.type if b.is_zero else b.type
    elif (kind := a.type) is not b.type:
        raise ConflictError(f"{describe(a)} on one path and {describe(b)} on another")
    ends = [end for x in (a, b) for end in ((0, 1) if x.type is BOOL else x.bounds)]
    same = a.text == b.text and a.type is b.type and (a.text.isidentifier() or a.is_constant)
    return Code(
        a.text if same else NEW,
        kind,
        bounds.spanning(ends) if kind is INT else bounds.UNKNOWN,
        a.is_env and b.is_env,
        a.foreign or b.foreign,
        a.is_zero and b.is_zero,
    )


def join(b: Builder, one: Value, other: Value) -> Value:
    """The layout that holds either value."""
    if isinstance(one, Static) and isinstance(other, Static) and signature(one) == signature(other):
        return one
    first, second = as_items(one), as_items(other)
    if first and second and (first.kind, first.keys) == (second.kind, second.keys):
        try:
            pairs = zip(first.values, second.values, strict=True)
            values = tuple(join(b, *pair) for pair in pairs)
            return replace(first, values=values, identities=first.identities | second.identities)
        except (ConflictError, ValueError):
            pass
    if isinstance(one, Packed) and isinstance(other, Packed) and signature(one) == signature(other):
        joined = _join_leaves(one.vector, other.vector)
        return Packed(joined, one.period, one.identities | other.identities)
    containers = {container_kind(one), container_kind(other)}
    if containers == {None}:
        try:
            return _join_leaves(b.lower(one), b.lower(other))
        except TypeError:
            pass
    elif containers <= {list, None} and width(one) == width(other) > 0:
        if isinstance(one, Packed) != isinstance(other, Packed) and _unpacks(one, other):
            return join(b, *(vectors.container(b, each) or each for each in (one, other)))
        vector = Code(NEW, kinds.vector(width(one)))
        if containers == {list}:
            return Packed(vector, None)
        if not (scalar_type(one) or scalar_type(other)):
            return vector
    raise ConflictError(f"{describe(one)} on one path and {describe(other)} on another")


def _unpacks(*lists: Value) -> bool:
    return all(as_items(x) or (isinstance(x, Packed) and x.period) for x in lists)


def fitted(b: Builder, value: Value | None, layout: Value) -> list[Code]:
    """A value for each leaf of `layout`, taken from `value`. Without one, they are zeros."""
    if value is None:
        return [b.zero(leaf.type) for leaf in leaves(layout)]
    if isinstance(layout, Items):
        items = vectors.container(b, value)
        assert items
        pairs = zip(items.values, layout.values, strict=True)
        return [code for pair in pairs for code in fitted(b, *pair)]
    if not isinstance(layout, Code | Packed):
        return leaves(value)
    kind = leaves(layout)[0].type
    if kinds.is_scalar(kind):
        return [b.convert(value, kind)]
    if scalar_type(value):
        return [b.zero(kind)]
    if kinds.is_vector(kind):
        return [vectors.flatten(b, value, scalar_of(kind))]
    return [b.lower(value)]


def with_variables(b: Builder, layout: Value, stem: str) -> Value:
    """`layout`, with a name for each leaf that needs a new variable."""
    return mapped(layout, lambda leaf: replace(leaf, text=leaf.text or b.new_name(stem)))


def move(b: Builder, value: Value | None, target: Value) -> None:
    """Assign `value` to the variables of `target`."""
    for leaf, code in zip(leaves(target), fitted(b, value, target), strict=True):
        if leaf.text != code.text and not leaf.is_constant:
            literal = code.is_constant and kinds.is_integral(code.type)
            b.emit(f"{leaf} = {b.spell(code.type)}({code})" if literal else f"{leaf} = {code}")


def assuming(value: Value, facts: Facts) -> Value:
    """`value`, with the bounds that hold under a condition."""

    def narrow(leaf: Code) -> Code:
        if leaf.text not in facts:
            return leaf
        return replace(leaf, bounds=bounds.intersection(leaf.bounds, facts[leaf.text]))

    return mapped(value, narrow) if facts else value


def assume(b: Builder, facts: Facts) -> None:
    for name, value in b.locals.items():
        if isinstance(value, Code):
            b.locals[name] = assuming(value, facts)


@dataclass
class Arm:
    """One side of a run-time condition, once translated."""

    lines: list[Line]
    locals: Locals
    stored: set[str]
    ended: bool
    value: Value


def arm(b: Builder, facts: Facts, translate: Callable[[], Value | None]) -> Arm:
    """Translate code that may not run, and leave the builder as it was."""
    outer = b.locals, b.stored
    b.locals, b.stored = dict(b.locals), set(b.stored)
    assume(b, facts)
    b.uncertain += 1
    with b.writing([]) as lines:
        value = translate() or NONE
    b.uncertain -= 1
    result = Arm(lines, b.locals, b.stored, b.ended, value)
    (b.locals, b.stored), b.ended = outer, False
    return result


def emit_if(b: Builder, test: Code, yes: Arm, no: Arm) -> None:
    b.emit(f"if {test}:", yes.lines)
    if no.lines:
        b.emit("else:", no.lines)


def merge(b: Builder, values: Sequence[Value | None], arms: Sequence[Arm], stem: str) -> Value:
    """The value that is `values[k]` after `arms[k]`. None stands for zeros."""
    given = [value for value in values if value is not None]
    layout = functools.reduce(functools.partial(join, b), given)
    if len(given) < len(values):
        layout = mapped(layout, lambda leaf: Code(NEW, leaf.type))
    target = with_variables(b, layout, stem)
    for value, each in zip(values, arms, strict=True):
        with b.writing(each.lines):
            move(b, value, target)
    return target


def merge_locals(b: Builder, arms: Sequence[Arm]) -> Locals:
    """The locals after any of `arms`."""
    merged: Locals = {}
    for name in dict.fromkeys(name for each in arms for name in each.locals):
        values = [each.locals.get(name) for each in arms]
        if (problem := unusable(b, name, values)) or all(x is values[0] for x in values):
            merged[name] = problem or values[0] or Unusable()
            continue
        try:
            usable = [None if isinstance(x, Unusable) else x for x in values]
            merged[name] = merge(b, usable, arms, name)
        except ConflictError as conflict:
            merged[name] = Unusable(str(conflict))
    return merged


def unusable(b: Builder, name: str, values: Sequence[Value | Unusable | None]) -> Unusable | None:
    """Why a local that has `values` on several paths cannot be read, if it cannot."""
    for value in values:
        if isinstance(value, Unusable) and value.reason:
            return value
    unset = [value is None or isinstance(value, Unusable) for value in values]
    return Unusable() if all(unset) or (any(unset) and name not in b.hints.tracked) else None


def branch(b: Builder, test: Code, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    """An `if` statement with a run-time condition."""
    returns, number = len(b.returns), b.number
    arms = [arm(b, *each) for each in zip(test.facts, (then, otherwise), strict=True)]
    b.number = number
    going_on = [each for each in arms if not each.ended]
    b.stored = b.stored.union(*(each.stored for each in going_on))
    b.uncertain += len(b.returns) > returns  # what follows a return may not run either
    if going_on:
        b.locals = merge_locals(b, going_on)
    emit_if(b, test, *arms)
    b.ended = not going_on


def either(b: Builder, test: Code, *arms: Arm) -> Value:
    """A conditional expression: the value of the first arm where `test` holds, else the second."""
    b.stored = b.stored.union(*(each.stored for each in arms))
    try:
        layout = join(b, arms[0].value, arms[1].value)
    except ConflictError as conflict:
        raise TypeError(f"this is {conflict}") from None
    if isinstance(layout, Code) and not any(each.lines for each in arms):
        options = []
        for each in arms:
            with b.writing(each.lines):
                options += fitted(b, each.value, layout)
        if not any(each.lines for each in arms):
            return replace(layout, text=f"({options[0]} if {test} else {options[1]})")
        arms = tuple(replace(each, value=x) for each, x in zip(arms, options, strict=True))
    result = merge(b, [each.value for each in arms], arms, "chosen")
    emit_if(b, test, *arms)
    return result


def select(b: Builder, test: Code, one: Value, other: Value) -> Value:
    """One of two values that are both computed, without a branch."""
    one, other = assuming(one, test.facts[0]), assuming(other, test.facts[1])
    try:
        layout = join(b, one, other)
    except ConflictError:
        raise TypeError(f"cannot choose between {describe(one)} and {describe(other)}") from None
    test = b.reusable(test) if len(leaves(layout)) > 1 else test
    pairs = zip(fitted(b, one, layout), fitted(b, other, layout), strict=True)
    texts = (f"wp.where({test}, {yes}, {no})" for yes, no in pairs)
    return mapped(layout, lambda leaf: replace(leaf, text=next(texts)))


def both(a: Facts, b: Facts) -> Mapping[str, bounds.Bounds]:
    """What holds where two sets of facts do."""
    return {**a, **{name: bounds.intersection(a.get(name, b[name]), b[name]) for name in b}}
