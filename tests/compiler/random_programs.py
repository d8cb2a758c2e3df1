"""Writes random programs over the whole language of device code.

A program is a function of `(self, e)` that returns a float. It reads the floats `self.x[e, :]` and
the small ints `self.n[e, :]`, and may add to `self.out[e, :]`. A variable's first letter is its
type: float, int, bool, mixed (a float or an int, by the path taken), vector, a vector that is
written to, tuple of a float and an int, list of three floats, and growing list.
"""

import random
import re

N_FLOATS, N_INTS, N_OUT = 5, 3, 3

HEADER = """import math
import numpy as np
import warp as wp
from swarp import vec2, vec3
from swarp.device import argmax, argmin

HALF, TWO = np.float32(0.5), np.int64(2)
PRIMES, WEIGHTS = (2, 3, 5, 7, 11, 13, 17), [0.5, -1.5, 2.0]
"""

# In a form, a capital letter in braces is any expression of that type. `K` is an index that is
# usually in range, `R` a range, and `C` a comprehension's clauses, whose variable is then in scope.
FORMS = {
    "F": """({F} + {N}); ({N} - {F}); ({F} * {N}); ({N} * {F}); ({N} / (abs({N}) + 1)); (-{F});
        ({F} % 0.75); ({F} % -{P}); ({N} % {P}); ({F} // 0.375); ({N} // -{P}); ({F} ** 2);
        ({P} ** {S}); ({P} ** -2); ({S} ** 3); (2 ** {S}); abs({F}); min({F}, {N});
        max({N}, {F}, 0);
        ({F} if {A} else {N}); (0.1 * {B}); float({N}); ({N} or {F}); ({B} and {F}); math.exp({S});
        math.sin({N}); math.sqrt({P}); math.log({P}); math.log({P}, 2); math.tanh({F}); wp.cos({N});
        math.atan2({N}, {P}); math.hypot({F}, {P}); math.fmod({N}, {P}); math.log1p({P});
        math.expm1({S}); math.fabs({N}); math.pow({P}, {J}); divmod({F}, {P})[1]; round({S}, 1);
        math.prod({L}); math.dist({V}, ({P}, 9)); {V}[{Q}]; {V}.y; ({V} @ {V}); wp.dot({V}, {V});
        sum({V}); max({V}); {T}[0]; {T}[-2]; {L}[{K}]; sum({L}); min({L}); ({L} + {L})[{K} - 3];
        ({L} * 2)[4]; WEIGHTS[{K}]; ({F}, {F}, {N})[{K}]; vec3({V}, {F})[{K}];
        sum({C:N}); sum(({C:F}), {F}); sum([{C:F}]); min(({C:F}), default={F}); sum({C:V}, {V})[0];
        max(({C:N}), default=0.5); [{D:F}][-1]; [{W:F}][{K}]; sum([{W:V}][{Q}]); {H:F};
        dict(a={F}, b={V})["a"]; sum({{"p": {F}, "q": {N}}}.values()); (HALF * {F})""",
    "I": """({I} + {I}); ({I} - {B}); ({J} * {J}); ({I} // 2); ({I} % 3); ({I} % -4); ({I} // -3);
        ({I} // {J}); ({I} % {J}); (-{I}); (~{I}); abs({I}); min({I}, {I}); max({I}, {B}, -1);
        ({I} if {A} else {I}); int(3 * {S}); math.floor(3 * {S}); math.ceil(2 * {S});
        round(4 * {S});
        ({I} or 1); ({I} and {I}); ({I} & 6); ({I} | {J}); ({I} ^ {B}); ({J} << 2); ({I} >> 1);
        (1 << {I} % 4); ({J} ** 2); ({J} ** ({I} % 3)); ({B} + {B}); int({B}); {T}[1]; len({L});
        len({R}); PRIMES[{J}]; (4, 2, 0)[{K}]; divmod({I}, 3)[0]; sum({C:B}); sum({C:J});
        min(({C:I}), default=0); argmin({E:F}); argmax({E:F}); {H:I}; (TWO * {J})""",
    "B": """({N} < {N}); ({F} >= {N}); ({I} == {I}); ({I} != {B}); ({N} < {F} <= {N}); (not {A});
        ({B} and {B}); ({B} or {B}); ({B} & {B}); ({B} ^ {B}); ({B} is True); ({B} is not False);
        ({I} in (1, 3)); ({I} not in [{I}, 0]); ({I} in {R}); bool({A}); any({C:A}); all({C:A});
        any([{A}, {A}]); all(({A}, {A})); (({I}, {I}) == ({I}, 1)); ({B} if {A} else {B});
        ([{F}] is None); {H:B}""",
    "V": """vec2({N}, {F}); vec2({F}); ({V} + {V}); ({V} - 1.0); ({N} + {V}); ({V} * {N});
        (2 * {V});
        ({V} * {V}); ({V} / {P}); (1 / (abs({V}) + 1)); ({V} % 0.75); ({V} // 0.375); ({V} ** 2);
        (-{V}); abs({V}); ({V} if {A} else {V}); vec3({F}, {V})[1:]; vec3({V}, {N})[::-2];
        ({V} + [{F}, {F}]); vec2(*{V}); {H:V}""",
    "T": "({F}, {I}); ({T} if {A} else {T}); ({F}, *{T}[1:]); (({F},) + ({I},)); {H:T}",
    "L": """[{F}, {N}, {F}]; ([{F}] + [{F}, {F}]); ([{F}] * 3); [*{V}, {F}]; {L}[::-1]; list({L});
        [{F} * y for y in {L}]; [y + z for y, z in zip({L}, {L})]; ({L} if {A} else {L})[:];
        [k * y for k, y in enumerate(reversed({L}))]; sorted({L});
        sorted({L}, key=abs, reverse=True); {H:L}""",
    "N": "{F}; {F}; {I}; {B}",
    "A": "{B}; {B}; {I}; {N}",
    "P": "(abs({S}) + 0.3); 1.5; ({S} * {S} + 1.25)",
    "S": "math.sin({F}); math.tanh({N})",
    "J": "({I} % 5 - 2); ({I} % 3 + 1)",
    "K": "({I} % 3); ({I} % 3 - 3); ({I} % 6 - 3); -1; 0; 2; min({I}, 3)",
    "Q": "({I} % 2); -1; 0; ({I} % 4 - 2)",
    "R": """range(3); range(-2, 2); range(3, -3, -2); range(0); range(1, 4); range({J}); range(19);
        range({J}, 3); range({J}, {J} - 3, -1); range(-3, {J}, 2); range(2, -2, {J})""",
}
FORMS = {kind: [form.strip() for form in text.split(";")] for kind, text in FORMS.items()}

LEAVES = {
    "F": [*(f"self.x[e, {k}]" for k in range(-2, N_FLOATS)), "0.5", "-1.25", "0.0", "self.gain"],
    "I": [*(f"self.n[e, {k}]" for k in range(N_INTS)), "0", "1", "2", "-3", "self.count"],
    "B": ["(self.x[e, 0] > 0)", "(self.n[e, 0] < 1)", "(self.x[e, 1] < self.x[e, 2])", "True"],
    "V": ["self.v[e]", "vec2(self.x[e, 3], self.x[e, 4])"],
    "T": ["(self.x[e, 1], self.n[e, 1])", "(0.5, 2)"],
    "L": ["[self.x[e, 0], self.x[e, 2], 1.0]", "[self.x[e, y] for y in range(3)]"],
}
SUMMARY = {
    "f": "{}",
    "m": "{}",
    "i": "{}",
    "b": "{}",
    "v": "({0}[0] - 2 * {0}[1])",
    "w": "({0}[0] - 2 * {0}[1] + 3 * {0}[2])",
    "t": "({0}[0] + {0}[1])",
    "l": "({0}[0] - {0}[1] + 2 * {0}[2])",
    "g": "(sum({0}) + len({0}))",
}
TYPE_OF = {"f": "F", "m": "N", "i": "I", "b": "B", "v": "V", "t": "T", "l": "L"}
HOLE = re.compile(r"\{\{|\}\}|\{(\w)(?::(\w))?\}")


class Writer:
    """Writes one program, with its helpers."""

    def __init__(self, seed):
        self.random, self.name = random.Random(seed), f"program_{seed}"
        self.helpers, self.scope, self.count = [], [], 0
        self.nesting = self.loops = 0
        self.result, self.read_only = "F", set()

    def new(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def variables(self, letters):
        return [name for name in self.scope if name[0] in letters]

    def expression(self, kind, depth):
        if kind in LEAVES and (depth <= 0 or self.random.random() < 0.15):
            letters = {"F": "fm", "I": "ik"}.get(kind, kind.lower())
            names = self.variables(letters)
            if kind == "F":
                names += [f"{name}[{self.random.randint(-3, 2)}]" for name in self.variables("w")]
            return self.random.choice(
                names if names and self.random.random() < 0.7 else LEAVES[kind]
            )
        return self.fill(self.random.choice(FORMS[kind]), depth - (kind in LEAVES))

    def fill(self, form, depth=1):
        def hole(match):
            kind, inner = match.groups()
            if not kind:
                return match[0][0]
            if kind == "H":
                return self.call(inner, depth)
            if not inner:
                return self.expression(kind, depth)
            text = self.comprehension(kind, inner, depth)
            return f"({text})" if form.startswith("sum({C:V}") else text

        return HOLE.sub(hole, form)

    def comprehension(self, style, kind, depth):
        """`C` may have a filter and two clauses, `E` a filter, `D` neither, and `W` is wide."""
        outer, clauses = list(self.scope), ""
        for _ in range(1 + (style == "C" and self.random.random() < 0.15)):
            fixed = {"D": "range(-1, 2)", "W": "range(-2, 17)"}
            items, name = fixed.get(style) or self.expression("R", 0), self.new("k")
            self.scope.append(name)
            clauses += f" for {name} in {items}"
            if style in "CE" and self.random.random() < 0.4:
                clauses += f" if {self.expression('A', min(depth, 1))}"
        text = self.expression(kind, max(depth, 1)) + clauses
        self.scope = outer
        return text

    def call(self, kind, depth):
        """A call of a new helper. Its annotations need not be true, as Python ignores them."""
        if self.nesting > 1 or len(self.helpers) > 1:
            return self.expression(kind, 0)
        params = [
            self.new(self.random.choice("ffimbvtl")) for _ in range(self.random.randint(1, 2))
        ]
        args = [self.expression(TYPE_OF[name[0]], depth) for name in params]
        if self.random.random() < 0.3:
            args[-1] = f"{params[-1]}={args[-1]}"
        notes = {"f": ": float", "i": ": int", "b": ": bool", "v": ": vec2", "m": ": int"}
        typed = [name + notes.get(name[0], "") * (self.random.random() < 0.4) for name in params]
        returns = self.random.choice(["", "", " -> int", " -> bool", " -> float"])
        name = f"{self.name}_{self.new('helper')}"
        outer = self.scope, self.loops, self.result
        self.scope, self.loops, self.result = [*params], 0, kind
        self.read_only = self.read_only | set(params)
        self.nesting += 1
        body = [*self.block(self.random.randint(0, 2), 1), f"return {self.expression(kind, 1)}"]
        self.nesting -= 1
        self.scope, self.loops, self.result = outer
        self.helpers.append(function(f"{name}(self, e, {', '.join(typed)}){returns}", body))
        return f"{name}(self, e, {', '.join(args)})"

    def value_for(self, name, depth=2):
        if name[0] == "w":
            return self.fill("vec3({V}, {F})")
        if name[0] == "g":
            return self.fill("[{F}]")
        text = self.expression(TYPE_OF[name[0]], self.random.randint(0, depth))
        if name[0] == "l" and self.random.random() < 0.9:
            return f"list({text})"  # a list with two names cannot be changed
        return f"{text} % 7 - 3" if name[0] in "ik" and self.loops else text

    def declaration(self):
        name = self.new(self.random.choice("fffiimbvvwtlg"))
        line = f"{name} = {self.value_for(name)}"
        self.scope.append(name)
        return [line]

    def change(self):
        names = [name for name in self.scope if name[0] != "k" or self.random.random() < 0.3]
        if not names:
            return self.declaration()
        name = self.random.choice(names)
        twin = self.random.choice(self.variables(name[0]))
        forms = {
            "f": "X += {N}; X -= {F}; X *= {S}; X = min(X, {F}); X = X * 0.5 + {F}; X /= {P}; "
            "X, Y = Y, X; X, Y = Y, X + Y; X = Y = {F}; X, Y = {V}; X, _ = {T}; X, *_, Y = {L}",
            "m": "X += {N}; X = 0; X, Y = Y, X",
            "i": "X += {B}; X -= 1; X %= 3; X //= 2; X, Y = Y, X; _, X = {T}",
            "k": "X += 1; X = {J}",
            "b": "X = not X; X = X or {B}; X &= {B}",
            "v": "X += {V}; X *= {S}; X -= 0.5; X, Y = Y, X; X = Y",
            "w": "X[{K}] = {N}; X[{K}] += {F}; X[{K}] *= {S}; X[0:2] = {V}; X.z = {F}; "
            "X[0], X[1] = X[1], X[0]; X = X * {S}",
            "t": "X, Y = Y, X; X = (X[0] * {S}, Y[1])",
            "l": "X[{K}] = {F}; X[{K}] += {N}; X[0], X[2] = X[2], X[0]; X = X[1:] + [{F}]",
            "g": "X.append({F}); X += [{F}]; X = X + [{N}]; X.extend({V}); X[0] *= {S}",
        }[name[0]].split("; ")
        if name[0] in "lg" and name in self.read_only:
            return [f"{name} = list({name})"]
        if name[0] != "k" and self.random.random() < 0.25:
            return [f"{name} = {self.value_for(name)}"]
        form = re.sub(r"\bY\b", twin, re.sub(r"\bX\b", name, self.random.choice(forms)))
        return [self.fill(form, self.random.randint(0, 2))]

    def nested(self, head, depth, variables=(), *, loop=False, first=()):
        outer = list(self.scope)
        self.scope += variables
        self.loops += loop
        body = [*first, *self.block(self.random.randint(1, 3), depth - 1)]
        self.loops -= loop
        if self.random.random() < 0.93:  # else later code may read what was perhaps never set
            self.scope = outer
        return [head, *(f"    {line}" for line in body)]

    def statement(self, depth):
        pick = self.random.random()
        if pick < 0.1:
            return self.declaration()
        if pick < 0.15:
            return [self.fill(f"self.out[e, {{K}}] {self.random.choice(['=', '+='])} {{F}}")]
        if pick < 0.2 or (self.loops and pick < 0.3):
            exits = [
                f"return {{{self.result}}}",
                *["continue", "continue", "break"] * bool(self.loops),
            ]
            return [self.fill("if {A}:"), self.fill(f"    {self.random.choice(exits)}")]
        if pick < 0.6 or depth <= 0:
            return self.change()
        if pick < 0.75:
            lines = self.nested(self.fill("if {A}:"), depth)
            if self.random.random() < 0.2:
                lines += self.nested(self.fill("elif {B}:"), depth)
            return lines + (self.nested("else:", depth) if self.random.random() < 0.5 else [])
        k, f = self.new("k"), self.new("f")
        if pick < 0.78:
            head = self.fill(f"while _{k} < 3 and {{A}}:")
            return [f"_{k} = 0", *self.nested(head, depth, loop=True, first=[f"_{k} += 1"])]
        head, variables = self.random.choice(
            [
                *[(f"for {k} in {{R}}:", [k])] * 5,
                (f"for {k} in reversed({{R}}):", [k]),
                (f"for {k}, {k}0 in enumerate({{R}}):", [k, f"{k}0"]),
                (f"for {f} in {{V}}:", [f]),
                (f"for {k}, {f} in enumerate({{L}}[:]):", [k, f]),
                (f"for {f}, {k} in ({{T}}, {{T}}):", [k, f]),
            ]
        )
        return self.nested(self.fill(head, 0), depth, variables, loop=True)

    def block(self, length, depth):
        return [line for _ in range(length) for line in self.statement(depth)]

    def program(self):
        body = [line for _ in range(self.random.randint(1, 3)) for line in self.declaration()]
        body += self.block(self.random.randint(1, 3), 2)
        terms = [SUMMARY.get(name[0], "{}").format(name) for name in self.scope]
        scales = [self.random.choice(["", "0.5 * ", "self.x[e, 0] * "]) for _ in terms]
        body.append(f"return 0.0 + {' + '.join(map(str.__add__, scales, terms))}")
        return "".join([*self.helpers, function(f"{self.name}(self, e)", body)])


def function(head, body):
    return f"\n\ndef {head}:\n" + "".join(f"    {line}\n" for line in body)


def program(seed):
    """The source of the function `program_SEED`, after that of its helpers."""
    return Writer(seed).program()
