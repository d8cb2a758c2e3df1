"""Compiles random programs, many to a module, and compares them with Python itself.

Python runs the same text with NumPy's arrays as vectors. Gradients are compared with its finite
differences. `python tests/compiler/fuzzing.py FIRST COUNT` runs a long series.
"""

import ast
import math
import re
import runpy
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from random_programs import HEADER, N_FLOATS, N_INTS, N_OUT, program

import swarp
from swarp import EnvInfo, PerEnv, ScenarioError, SimulationError, real, sized, vec2
from swarp._compiler.context import View
from swarp._compiler.module import building
from swarp._compiler.routine import Mode
from swarp._core.intrinsics import differentiating
from swarp._engine.eager.functions import Interpreter
from swarp._engine.eager.numbers import Vector
from swarp._engine.layout import KernelSettings, Layout
from swarp._engine.program import roots, translator_for

INPUTS = 8  # for each program
STEP = 1e-6


class Fuzzed(swarp.Scenario):
    """Each env runs one of the programs."""

    n_agents: int = 1
    gain: float = 1.5
    count: int = 3
    programs: tuple = ()
    smooth: tuple = ()  # whether each is to be differentiated

    which: PerEnv[int]
    x: PerEnv[real] = sized(N_FLOATS)
    n: PerEnv[int] = sized(N_INTS)
    v: PerEnv[vec2]
    result: EnvInfo[real]
    out: EnvInfo[real] = sized(N_OUT)

    def update_env(self, e):
        for k, function in enumerate(self.programs):
            if (self.smooth[k] or not differentiating()) and self.which[e] == k:
                self.result[e] = function(self, e)
                return


def one_program(self, e: int, i: int, function):
    self.result[e] = function(self, e)


class Array(np.ndarray):
    """An array whose items are Python's floats, and which `+=` replaces, as it does a number."""

    def __getitem__(self, index):
        item = super().__getitem__(int(index) if isinstance(index, bool) else index)
        return item if isinstance(item, np.ndarray) else float(item)

    def __setitem__(self, index, value):
        super().__setitem__(int(index) if isinstance(index, bool) else index, value)

    def __iter__(self):
        return iter(self.tolist())

    def __matmul__(self, other):
        return float(np.asarray(self) @ np.asarray(other))

    __iadd__, __isub__, __imul__ = np.ndarray.__add__, np.ndarray.__sub__, np.ndarray.__mul__
    z = property(None, lambda self, value: self.__setitem__(2, value))
    y = property(lambda self: self[1])


def array_of(length):
    return lambda *parts: (np.hstack(parts) * np.ones(length)).view(Array)


PAIR = array_of(2)


class Row:
    """One env's field, as a Python list."""

    def __init__(self, values):
        self.values = list(values)

    def __getitem__(self, index):
        return self.values[index[1]]

    def __setitem__(self, index, value):
        self.values[index[1]] = value


class PairTerms(ast.NodeTransformer):
    """Gives `argmin` and `argmax` their loop's variable beside each term."""

    def visit_Call(self, node):
        if getattr(node.func, "id", "") in ("argmin", "argmax"):
            generator = node.args[0]
            item = ast.Name(generator.generators[0].target.id, ast.Load())
            generator.elt = ast.Tuple([generator.elt, item], ast.Load())
        return self.generic_visit(node)


def as_python(text):
    names = {}
    exec(compile(ast.fix_missing_locations(PairTerms().visit(ast.parse(text))), "", "exec"), names)
    names.update(
        vec2=PAIR,
        vec3=array_of(3),
        wp=SimpleNamespace(cos=math.cos, dot=Array.__matmul__),
        argmin=lambda pairs: min(pairs, key=lambda pair: pair[0], default=(0, -1))[1],
        argmax=lambda pairs: max(pairs, key=lambda pair: pair[0], default=(0, -1))[1],
        HALF=0.5,
        TWO=2,
    )
    return names


def pythons(function, floats, ints, vector=PAIR):
    """The result and the outputs, as one array."""
    x, v, out = (
        Row(floats[:N_FLOATS].tolist()),
        vector(floats[N_FLOATS:].tolist()),
        Row([0.0] * N_OUT),
    )
    host = SimpleNamespace(gain=1.5, count=3, x=x, n=Row(ints.tolist()), v=[v], out=out)
    with np.errstate(all="raise"):
        return np.array([function(host, 0), *out.values], dtype=float)


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    refusals: Counter = field(default_factory=Counter)
    smooth: set = field(default_factory=set)  # the seeds that compiled with their gradient
    differences: list = field(default_factory=list)


def accepted(translator, names, seeds, path, report):
    """The programs that compile, and whether each has a gradient. Refusals must name their line."""
    result = {}
    for seed in seeds:
        for mode in (Mode.FORWARD, Mode.ADJOINT):
            try:
                with building():
                    function = names[f"program_{seed}"]
                    translator.phase(one_program, mode, 1, self=View(), function=function)
            except ScenarioError as error:
                place, _, cause = str(error).partition("\n")[0].partition(": ")
                if not place.startswith(str(path)):
                    report.differences.append((seed, f"a refusal names another file: {error}"))
                report.refusals[re.sub(r"'\w+\d'|`.*?`|-?\d+|program\w+", "_", cause)] += 1
                break
            except Exception as error:
                report.differences.append((seed, f"the compiler raised {error!r}"))
                break
            result[seed] = mode is Mode.ADJOINT
    return result


def run(env, which, floats, ints):
    """Each env's result and outputs, and the envs that failed a check."""
    env.reset()
    env.state.which, env.state.n = which, ints
    env.state.x, env.state.v = floats[:, :N_FLOATS], floats[:, N_FLOATS:]
    try:
        info, failed = env.step(torch.zeros(env.n_envs, 1, 2))[4], []
    except SimulationError as error:
        info, failed = error.result[4], error.envs
    return torch.cat([info["result"][:, None], info["out"]], 1), set(failed)


def judge(function, floats, ints, direction, weights, ours, failed, slope):
    """What Python finds of one input: a word if all is well, or else a sentence."""
    try:
        wanted = pythons(function, floats, ints)
    except (IndexError, NameError, ValueError, ArithmeticError) as error:
        must_fail = isinstance(error, IndexError) or "integer" in str(error)
        if must_fail and not failed:
            return f"no check failed, where Python raises {error!r}"
        return "errors" if failed else "undefined"
    try:
        ahead, behind = (pythons(function, floats + s * direction, ints) for s in (STEP, -STEP))
    except (IndexError, NameError, ValueError, ArithmeticError):
        return "ties"
    scale = 1 + np.abs(wanted).max()
    if scale > 1e6 or np.abs(ahead + behind - 2 * wanted).max() > 1e-9 * scale:
        return "ties"
    if failed:
        return f"a check failed, where Python gives {wanted}"
    if not np.allclose(ours, wanted, 0, 1e-10 * scale):
        return f"it gives {ours}, and Python {wanted}"
    if slope is None:
        return "values"
    for step in (STEP, STEP / 32):  # the smaller is for functions that wave too fast for the other
        ahead, behind = (pythons(function, floats + s * direction, ints) for s in (step, -step))
        expected = (ahead - behind) @ weights / (2 * step)
        if abs(slope - expected) < 1e-5 * (scale + abs(expected)):
            return "gradients"
    return f"its slope is {slope}, and Python's {expected}"


def fuzz(seeds, folder, report=None, write=program, **settings):
    """Compare the programs that `write` gives for `seeds`, in one compile."""
    report, path = report or Report(), Path(folder) / f"programs_{seeds[0]}.py"
    path.write_text(text := HEADER + "".join(map(write, seeds)))
    names, python = runpy.run_path(str(path)), as_python(text)
    layout = Layout(Fuzzed(), KernelSettings())
    translator = translator_for(layout, roots(layout, "fused", auto_reset=False))
    chosen = accepted(translator, names, seeds, path, report)
    report.counts.update(programs=len(seeds), compiled=len(chosen), smooth=sum(chosen.values()))
    report.smooth |= {seed for seed in chosen if chosen[seed]}
    functions, n_envs = [names[f"program_{seed}"] for seed in chosen], INPUTS * len(chosen)
    options = {"programs": tuple(functions), "smooth": tuple(chosen.values()), "device": "cpu"}

    def same_translator(layout, host):  # it has the programs already, which saves a fifth
        translator.context.roots = host
        return translator

    with mock.patch("swarp._engine.program.translator_for", same_translator):
        env = swarp.make(Fuzzed, n_envs=n_envs, dtype=torch.float64, **options, **settings)
    interpreter = Interpreter(dims=2)

    random = np.random.default_rng(seeds[0])
    floats, direction = random.uniform(-2, 2, (2, n_envs, N_FLOATS + 2))
    ints, weights = random.integers(-3, 4, (n_envs, N_INTS)), random.uniform(1, 2, 1 + N_OUT)
    given, which = torch.tensor(floats, requires_grad=True), torch.arange(n_envs) // INPUTS
    ours, failed = run(env, which, given, torch.tensor(ints))
    [gradient] = torch.autograd.grad((ours @ torch.tensor(weights)).sum(), given)
    slopes = (gradient.numpy() * direction).sum(1)
    for e, seed in enumerate(np.repeat(list(chosen), INPUTS).tolist()):
        inputs = python[f"program_{seed}"], floats[e], ints[e], direction[e], weights
        slope = slopes[e] if chosen[seed] else None
        verdict = judge(*inputs, ours[e].detach().numpy(), e in failed, slope)
        if verdict in ("values", "gradients") and e % INPUTS == 0:
            eager = pythons(interpreter.callee(names[f"program_{seed}"]), *inputs[1:3], Vector)
            if not np.allclose(eager, pythons(*inputs[:3]), 1e-10, 1e-10):
                verdict = f"eager mode gives {eager}, and Python {pythons(*inputs[:3])}"
        if " " in verdict:
            report.differences.append((seed, f"{verdict}, at {floats[e]} and {ints[e]}"))
        else:
            report.counts[verdict] += 1
    return report


def main(first, count, batch=400):
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for k, start in enumerate(range(first, first + count, batch)):
            known = len(report.differences)
            seeds = range(start, min(start + batch, first + count))
            fuzz(seeds, folder, report, optimise=k % 25 == 24)
            for seed, difference in dict(report.differences[known:]).items():
                print(f"{seed}: {difference}{program(seed)}")
            print(seeds.stop, dict(report.counts), flush=True)
    print(*(f"{n:6} {cause}" for cause, n in report.refusals.most_common()), sep="\n")
    return f"{len(dict(report.differences))} programs differ" if report.differences else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
