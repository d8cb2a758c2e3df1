import os

import pytest
import torch
from hypothesis.internal.conjecture import providers

pytest.register_assert_rewrite("twins")

# Hypothesis also draws the literals of whichever modules are loaded, which undoes its fixed seed.
providers._get_local_constants = lambda: providers._local_constants

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
