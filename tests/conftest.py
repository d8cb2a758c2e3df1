import os
from collections import defaultdict

import pytest
import torch
import warp as wp
from hypothesis.internal.conjecture import providers

from swarp import Environment, registry
from swarp._compiler import module, warp_internals
from swarp._compiler.memory import Entry
from swarp._engine.cuda import block_code
from swarp._runtime import seeds

pytest.register_assert_rewrite("twins")

# Hypothesis also draws the literals of whichever modules are loaded, which undoes its fixed seed.
providers._get_local_constants = lambda: providers._local_constants

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


# An env that a test gives no seed draws 0, so that the suite is deterministic.
FRESH_SEED, seeds.fresh_seed = seeds.fresh_seed, lambda: 0


@pytest.fixture
def fresh_seeds(monkeypatch):
    """Let envs that are given no seed draw fresh ones, as they do outside the tests."""
    monkeypatch.setattr(seeds, "fresh_seed", FRESH_SEED)


def pytest_addoption(parser):
    parser.addoption("--worlds", type=int, default=4, help="how many random worlds to draw")
    parser.addoption("--arch", type=int, default=90, help="the GPU that all tasks compile for")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption(
        "--tasks",
        default="navigation,pusht,tag",
        help="the tasks for the tests marked many_builds, with commas, or `all`",
    )
    parser.addoption("--as-shipped", action="store_true", help="optimise every kernel; slower")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    if item.get_closest_marker("many_builds"):
        tasks = item.config.getoption("--tasks").split(",")
        if not {"all", item.callspec.params["name"]}.intersection(tasks):
            pytest.skip("needs its task in --tasks")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


COMPILED_IN = {
    "dtype": torch.float32,
    "schedule": "auto",
    "action_mode": "continuous",
    "frame_skip": 1,
    "info_keys": None,
    "starts": None,
}


def is_a_tasks_usual_build(scenario, settings):
    """Whether it is what `swarp.make(name)` compiles for a built-in task."""
    cls = type(scenario)
    if not cls.__module__.startswith("swarp.scenarios.") or settings.get("use_graph") is True:
        return False
    usual = registry.make_scenario(cls).options()
    options = {k: v for k, v in scenario.options().items() if not isinstance(usual[k], float)}
    return all(v == usual[k] for k, v in options.items()) and all(
        settings.get(name, default) == default for name, default in COMPILED_IN.items()
    )


@pytest.fixture(autouse=True)
def _choose_optimisation(request, monkeypatch):
    """Compiles take most of the time, so an env that does not say gets `optimise=False`.

    The exceptions are tests marked `optimised`, and each task's usual build, which many share.
    """
    marked = request.node.get_closest_marker("optimised")
    if marked or request.config.getoption("--as-shipped") or torch.cuda.is_available():
        return
    make = Environment.__init__

    def quickly(env, scenario, **settings):
        usual = is_a_tasks_usual_build(scenario, settings)
        make(env, scenario, **{"optimise": usual} | settings)

    monkeypatch.setattr(Environment, "__init__", quickly)


CHECKED_PROGRAMS = defaultdict(list)


@pytest.fixture(autouse=True)
def _check_bounds(request, monkeypatch):
    """Build the kernels of a test marked `bounds` with assertions, under names of their own."""
    if request.node.get_closest_marker("bounds") and not request.config.getoption("--as-shipped"):
        monkeypatch.setattr("swarp._engine.program._programs", CHECKED_PROGRAMS)
        monkeypatch.setattr(module, "_PRELUDE", f"{module._PRELUDE}\n# bounds\n")
        monkeypatch.setattr("warp.config.mode", "debug")


# No block kernel reads its table's LAST, so here a zero there reverses the threads.
FIBER = warp_internals.FIBER_INDEX
block_code._CPU_THREADS += f"""
static bool backwards;
#undef THREAD
#define THREAD ((unsigned)(backwards ? THREADS - 1 - {FIBER} : {FIBER}))
#undef BLOCK_INDEX
#define BLOCK_INDEX(tid) (backwards = !WORD({Entry.LAST:d}), tid / THREADS)
"""


@pytest.fixture
def fibers(monkeypatch):
    """Play each thread of a GPU's block as a fiber. `reverse_threads` turns their order round."""
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)
