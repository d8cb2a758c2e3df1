import os
from collections import defaultdict

import pytest
import torch
import warp as wp
from hypothesis.internal.conjecture import providers

from swarp.compiler import link
from swarp.compiler.memory import Slot
from swarp.engine import block_code

pytest.register_assert_rewrite("twins")

# Hypothesis also draws the literals of whichever modules are loaded, which undoes its fixed seed.
providers._get_local_constants = lambda: providers._local_constants

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--worlds", type=int, default=4, help="how many random worlds to draw")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--as-shipped", action="store_true", help="optimise every kernel; slower")


BUILD = link.Module.__init__


def pytest_configure(config):
    """Compiles take most of the time, so optimise only the CPU's usual kernels: fused, in float32.

    Comparing them with the other schedules then tests the optimiser too.
    """

    def quickly(module, source, externals, preambles=("", ""), **options):
        quick = "real = wp.float64" in source or "def fused" not in source
        quick |= wp.config.mode == "debug"
        cuda, cpu = preambles
        BUILD(module, source, externals, (cuda, cpu + link.HINTS * quick), **options)
        wp.set_module_options({"optimization_level": 0 if quick else None}, module.warp)

    if not (config.getoption("--as-shipped") or torch.cuda.is_available()):
        link.Module.__init__ = quickly


# No block kernel reads its table's LAST, so here a zero there reverses the threads.
REVERSIBLE = f"""
static bool backwards;
#undef THREAD
#define THREAD ((unsigned)(backwards ? THREADS - 1 - WP_TILE_THREAD_IDX : WP_TILE_THREAD_IDX))
#undef BLOCK_INDEX
#define BLOCK_INDEX(tid) (backwards = !WORD({Slot.LAST:d}), tid / THREADS)
"""
block_code._CPU_THREADS += REVERSIBLE

PROGRAMS = {"bounds": defaultdict(list), "optimised": defaultdict(list)}


@pytest.fixture(autouse=True)
def _marked_builds(request, monkeypatch):
    """Build a marked test's kernels in its own way, under names of their own."""
    for mark, programs in PROGRAMS.items():
        if request.node.get_closest_marker(mark) and not request.config.getoption("--as-shipped"):
            monkeypatch.setattr("swarp.engine.program._programs", programs)
            monkeypatch.setattr(link, "_PRELUDE", f"{link._PRELUDE}\n# {mark}\n")
            if mark == "bounds":
                monkeypatch.setattr("warp.config.mode", "debug")
            else:
                monkeypatch.setattr(link.Module, "__init__", BUILD)


@pytest.fixture
def fibers(monkeypatch):
    """Play each thread of a GPU's block as a fiber. `reverse_threads` turns their order round."""
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
