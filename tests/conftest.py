import os
from collections import defaultdict

import pytest
import torch
from hypothesis.internal.conjecture import providers

from swarp.compiler import link

pytest.register_assert_rewrite("twins")

# Hypothesis also draws the literals of whichever modules are loaded, which undoes its fixed seed.
providers._get_local_constants = lambda: providers._local_constants

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--worlds", type=int, default=4, help="how many random worlds to draw")
    parser.addoption("--no-bounds", action="store_true", help="run `bounds` tests optimised")


@pytest.fixture(autouse=True)
def _bounds(request, monkeypatch):
    """Build a `bounds` test's kernels in Warp's debug mode, under names of their own."""
    if request.node.get_closest_marker("bounds") and not request.config.getoption("--no-bounds"):
        monkeypatch.setattr("warp.config.mode", "debug")
        monkeypatch.setattr("swarp.engine.program._programs", defaultdict(list))
        monkeypatch.setattr(link, "_PRELUDE", f"{link._PRELUDE}\n# with bounds\n")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
