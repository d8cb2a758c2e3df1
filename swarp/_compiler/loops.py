"""`for` and `while` loops.

A loop over a range runs as a loop if it can. It is written out, one copy of its body a turn, if its
body needs the loop's variable at compile time, if a list grows in it, or if its gradient would not
be exact otherwise.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from swarp._compiler import bounds, exactness, merging, operators, vectors
from swarp._compiler.builder import Builder, Exit, Line, Loop, is_set_flag
from swarp._compiler.kinds import INT
from swarp._compiler.merging import NEW, ConflictError
from swarp._compiler.source import outside_comprehensions
from swarp._compiler.values import (
    FOREIGN_LIST,
    ZERO,
    Code,
    Items,
    Range,
    Static,
    Unusable,
    Value,
    as_items,
    identities,
    is_known,
    leaves,
    mapped,
    scalar_type,
    signature,
    with_identities,
)
from swarp._core.errors import ScenarioError

MAX_UNROLL = 256
"""The most turns of a range that are written out unasked; more would take minutes to build."""

HINT = "write it with sum(), min() or max() over a generator, or in a function `-> int`"

MUTATORS = ("append", "extend", "insert", "pop", "update")
"""The methods that change a list or a dict."""


def as_range(value: Value) -> Range | None:
    if isinstance(value, Static) and isinstance(span := value.value, range):
        return Range(Static(span.start), Static(span.stop), Static(span.step))
    return value if isinstance(value, Range) else None


def known_range(span: Range) -> range | None:
    """The range, if its bounds are known at compile time."""
    parts = [part.value for part in (span.start, span.stop, span.step) if isinstance(part, Static)]
    return range(*parts) if len(parts) == 3 else None


def turns(b: Builder, iterable: Value) -> list[Value]:
    """The item of each turn, which must be known in number at compile time."""
    if not (span := as_range(iterable)):
        return vectors.elements(b, b.evaluated(iterable))
    if (known := known_range(span)) is None:
        raise TypeError("this range must be known at compile time here")
    if len(known) > vectors.MAX_WIDTH:
        raise ValueError(f"{len(known)} turns are too many to write out")
    return [_numbered(b, span, Static(turn), Static(k)) for turn, k in enumerate(known)]


def _numbered(b: Builder, span: Range, turn: Value, item: Value) -> Value:
    if span.numbered is None:
        return item
    return Items(tuple, (_affine(b, span.numbered, Static(1), turn), item))


def _affine(b: Builder, start: Value, step: Value, turn: Value) -> Value:
    offset = turn if step == Static(1) else operators.binary(b, "*", turn, step)
    return offset if start == ZERO else operators.binary(b, "+", start, offset)


def _bounds_of(b: Builder, span: Range) -> bounds.Bounds:
    """The bounds of a loop's variable."""
    if known := known_range(span):
        return bounds.spanning([known[0], known[-1]])
    start, stop, step = (b.lower(part).bounds for part in (span.start, span.stop, span.step))
    low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
    high = start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)
    if step[0] > 0:
        high = max(low, stop[1] - 1)
    elif step[1] < 0:
        low = min(high, stop[0] + 1)
    return low, high


def _item_at(b: Builder, span: Range, turn: Code) -> Value:
    item = b.lower(_affine(b, span.start, span.step, turn))
    foreign = any(leaf.foreign for leaf in leaves(span))
    return _numbered(b, span, turn, replace(item, bounds=_bounds_of(b, span), foreign=foreign))


def emit_for(b: Builder, node: ast.For) -> None:
    iterable = b.evaluated(b.visit(node.iter))
    span = as_range(iterable)
    if span is None:
        b.iterated.append(getattr(iterable, "identities", frozenset()))
        _write_out(b, node, turns(b, iterable))
        b.iterated.pop()
        return
    if span.only is not None:
        turn = b.lower(span.only)
        _take_turn(b, node.target, _item_at(b, span, turn), turn, node.body)
        return
    known = known_range(span)
    roll_back, fits = b.checkpoint(), known is not None and len(known) <= MAX_UNROLL
    if fits and (node in b.hints.written_out or not known):
        _write_out(b, node, turns(b, span))
        return
    if node in b.hints.inexact and not fits:
        problem = "has no exact gradient" if known is None else "is too long to differentiate"
        raise TypeError(f"this loop {problem}: {HINT}")
    try:
        if node in b.hints.inexact:
            # As run-time values, the items round as they do in the forward pass.
            _write_out(b, node, [_lowered(b, item) for item in turns(b, span)])
        else:
            _for_loop(b, node, span)
    except (ScenarioError, TypeError):
        if not fits:
            raise
        roll_back()
        _write_out(b, node, turns(b, span))


def _lowered(b: Builder, item: Value) -> Value:
    if isinstance(item, Items):
        return replace(item, values=tuple(_lowered(b, each) for each in item.values))
    return b.lower(item)


def _take_turn(b: Builder, target: ast.expr, item: Value, turn: Code, body: list[ast.stmt]) -> None:
    b.loops.append(Loop(turn))
    b.assign(target, item)
    b.block(body)
    b.loops.pop()


def _jumps(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """The `break` and `continue` statements that belong to the loop around `statements`."""
    for node in statements:
        if isinstance(node, ast.Break | ast.Continue):
            yield node
        elif isinstance(node, ast.If):
            yield from _jumps([*node.body, *node.orelse])


def _flag(loop: ast.AST, name: str) -> str:
    return f"_{name}_{id(loop)}"


def _without_jumps(loop: ast.For) -> list[ast.stmt]:
    """A loop's body, in which a jump only sets flags: to skip the turn's rest, and to stop."""
    skip, stop = _flag(loop, "skip"), _flag(loop, "stop")

    def parsed(text: str, like: ast.AST) -> list[ast.stmt]:
        tree = ast.parse(text)
        for node in ast.walk(tree):
            ast.copy_location(node, like)
        return tree.body

    def rewrite(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        for k, node in enumerate(statements):
            if isinstance(node, ast.Break | ast.Continue):
                flags = f"{skip} = {stop}" if isinstance(node, ast.Break) else skip
                return [*statements[:k], *parsed(f"{flags} = True", node)]
            if isinstance(node, ast.If) and any(_jumps([node])):
                changed, [rest] = copy.copy(node), parsed(f"if not {skip}: pass", node)
                changed.body, changed.orelse = rewrite(node.body), rewrite(node.orelse)
                assert isinstance(rest, ast.If)
                rest.body = rewrite(statements[k + 1 :])
                return [*statements[:k], changed, rest]
        return list(statements)

    if not any(_jumps(loop.body)):
        return loop.body
    return [*parsed(f"{skip} = False", loop), *rewrite(loop.body)]


def _write_out(b: Builder, node: ast.For, items: Sequence[Value]) -> None:
    body, stop = _without_jumps(node), _flag(node, "stop")
    b.locals[stop] = Static(False)
    for turn, item in enumerate(items):

        def take_turn(item: Value = item, turn: int = turn) -> None:
            _take_turn(b, node.target, item, b.lower(Static(turn)), body)

        stopped = b.locals[stop]
        if b.ended or stopped == Static(True):
            break
        if isinstance(stopped, Code):
            merging.branch(b, stopped, lambda: None, take_turn)
        else:
            take_turn()
    b.locals.pop(stop, None)


def _for_loop(b: Builder, node: ast.For, span: Range) -> None:
    first, name = len(b.routine.accesses), b.new_name(ast.unparse(node.target))
    body = _without_jumps(node) if b.adjoint else node.body
    foreign = any(leaf.foreign for leaf in leaves(span))
    start, stop, step = (b.lower(part) for part in (span.start, span.stop, span.step))
    header = f"for {name} in range({start}, {stop}, {step}):"
    variable = Code(name, INT, _bounds_of(b, span), foreign=foreign)
    turn = variable
    if (span.start, span.step) != (ZERO, Static(1)):
        turn = Code(f"wp.div({name} - {start}, {step})", INT)
    if known := known_range(span):
        turn = replace(turn, bounds=(0, len(known) - 1))

    def write_body() -> str:
        b.assign(node.target, _numbered(b, span, turn, variable))
        b.block(body)
        return header

    exits = len(b.returns)
    _run_time_loop(b, node, turn, write_body)
    leaves_early = any(isinstance(jump, ast.Break) for jump in _jumps(node.body))
    if b.adjoint and (leaves_early or len(b.returns) > exits):
        b.retry(b.hints.inexact, node)
    inside = b.routine.accesses[first:]
    repeated = exactness.shared_by_turns(inside, name)
    for access in inside:
        b.check_order(access, repeated)


def emit_while(b: Builder, node: ast.While) -> None:
    roll_back = b.checkpoint()
    test = b.truth(node.test)
    roll_back()
    if test is False:
        return
    if b.adjoint:
        raise TypeError(f"a while loop has no exact gradient: {HINT}")
    count, endless = b.variable(b.lower(Static(-1)), "turn"), False

    def write_body() -> str:
        nonlocal endless
        b.emit(f"{count} = {count} + 1")
        test = b.truth(node.test)
        endless = test is True
        if test is not True:
            b.emit(f"if not {test}:", [Line("break", b.number)])
        if isinstance(test, Code):
            merging.assume(b, test.facts[0])
        b.block(node.body)
        return "while True:"

    _run_time_loop(b, node, Code(count.text, INT), write_body)
    b.ended = endless and not any(isinstance(jump, ast.Break) for jump in _jumps(node.body))


def emit_jump(b: Builder, node: ast.Break | ast.Continue) -> None:
    b.loops[-1].exits.append(b.exit_here())
    b.emit(type(node).__name__.lower())
    b.ended = True


def _changed_names(loop: ast.AST) -> tuple[list[str], set[str]]:
    """The locals that a loop changes, and those of them that it assigns whole."""
    whole, partly = [], []
    for node in outside_comprehensions(loop):
        match node:
            case ast.Name(name, ast.Store()):
                whole.append(name)
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                partly.append(name)
            case ast.Attribute(ast.Name(name), method, use):
                partly += [name] if isinstance(use, ast.Store) or method in MUTATORS else []
    return list(dict.fromkeys([*whole, *partly])), set(whole)


def _loosened(b: Builder, value: Value) -> Value:
    """The layout of a value that a loop may change: no number in it stays known."""
    if items := as_items(value):
        return replace(items, values=tuple(_loosened(b, item) for item in items.values))
    if is_known(value) and b.is_numeric(value):
        value = b.lower(value)
    return mapped(value, lambda x: Code(NEW, x.type, foreign=x.foreign, is_zero=x.is_zero))


def _widened(
    b: Builder, node: ast.AST, name: str, layout: Value | Unusable, exits: Sequence[Exit]
) -> Value | Unusable:
    """The layout that also holds what a local is at the end of each turn."""
    values = [layout, *(each.locals.get(name) for each in exits)]
    if problem := merging.unusable(b, name, values):
        return replace(problem, loop=node) if problem.reason else problem
    result, *rest = (value for value in values if isinstance(value, Value))
    try:
        for value in rest:
            result = merging.join(b, result, value)
    except ConflictError as conflict:
        return Unusable(str(conflict).replace("path", "turn of a loop"), node)
    shared = any(
        identities(each.locals.get(name, Unusable())) & identities(other)
        for each in exits
        for other_name, other in each.locals.items()
        if other_name != name
    )
    result = _loosened(b, result)
    return with_identities(result, FOREIGN_LIST) if shared else result


def _settled(old: Value | Unusable, new: Value | Unusable) -> bool:
    if isinstance(old, Unusable) or isinstance(new, Unusable):
        return type(old) is type(new)
    shared = [bool(identities(each) & FOREIGN_LIST) for each in (old, new)]
    return signature(old) == signature(new) and shared[0] == shared[1]


def _run_time_loop(b: Builder, node: ast.AST, turn: Code, write_body: Callable[[], str]) -> None:
    """Translate a loop's body, again with wider types until they hold for every turn.

    `write_body` returns the loop's first line.
    """
    names, whole = _changed_names(node)
    names += [is_set_flag(name) for name in names if name in b.hints.tracked]
    filled = set()
    layouts: dict[str, Value | Unusable] = {}
    for name in names:
        value = b.locals.get(name, Unusable())
        if name not in whole and isinstance(value, Code) and not scalar_type(value):
            outer = any(value.text in loop.filled for loop in b.loops)
            if value.text not in b.in_place or (b.adjoint and not outer):
                b.locals[name] = value = b.variable(value, name)
                b.in_place.add(value.text)
            filled.add(value.text)
        else:
            layouts[name] = value if isinstance(value, Unusable) else _loosened(b, value)

    roll_back, first, returns = b.checkpoint(), len(b.routine.accesses), len(b.returns)
    while True:
        for name, layout in layouts.items():
            before = b.locals.get(name)
            b.locals[name] = layout
            if not isinstance(layout, Unusable):
                b.locals[name] = variables = merging.with_variables(b, layout, name)
                merging.move(b, before if isinstance(before, Value) else None, variables)
        outside, loop = dict(b.locals), Loop(turn, filled)
        b.loops.append(loop)
        b.uncertain += 1
        with b.writing([]) as lines:
            header = write_body()
            loop.exits += [] if b.ended else [b.exit_here()]
        b.loops.pop()
        wider = {name: _widened(b, node, name, old, loop.exits) for name, old in layouts.items()}
        if all(_settled(layouts[name], wider[name]) for name in layouts):
            break
        layouts = wider
        roll_back()

    carried = {name: value for name in layouts if isinstance(value := outside[name], Value)}
    for each in loop.exits:
        with b.writing(each.lines):
            _carry(b, each, carried)
    b.number = getattr(node, "lineno", b.number)
    b.emit(header, lines)
    b.carried[node] = b.carried.get(node, set()).union(filled, *map(_variables, carried.values()))
    b.locals, b.ended = outside, False
    for name, layout in wider.items():
        unusable = isinstance(layout, Unusable)
        b.locals[name] = layout if unusable else with_identities(carried[name], identities(layout))
    b.stored |= {access.field.name for access in b.routine.accesses[first:] if access.store}
    b.uncertain -= len(b.returns) == returns


def _variables(value: Value) -> set[str]:
    return {leaf.text for leaf in leaves(value)}


def _carry(b: Builder, end: Exit, carried: dict[str, Value]) -> None:
    """Assign a loop's variables for its next turn. All values are read before any is set."""
    moves, targets = [], set[str]().union(*map(_variables, carried.values()))
    for name, variables in carried.items():
        value = end.locals.get(name)
        codes = merging.fitted(b, value if isinstance(value, Value) else None, variables)
        for leaf, code in zip(leaves(variables), codes, strict=True):
            if leaf.text != code.text:
                moves.append((leaf, b.variable(code) if code.text in targets else b.named(code)))
    for leaf, code in moves:
        merging.move(b, code, leaf)
