"""The GPU's kernels compile, with or without a GPU here."""

import pytest
from cuda_build import compile_for_gpu
from twins import started

pytestmark = pytest.mark.xdist_group("navigation")

ELF = b"\x7fELF"


def test_the_backward_kernels_compile(tmp_path):
    env = started(schedule="phased")
    assert compile_for_gpu(env, tmp_path, gradient_of="step").startswith(ELF)


@pytest.mark.parametrize("schedule", ["phased", "block"])
def test_navigation_keeps_out_of_local_memory_and_stores_whole_vectors(tmp_path, schedule):
    ptx = compile_for_gpu(started(schedule=schedule), tmp_path, ptx=True)
    assert b"ld.global" in ptx
    assert (b"ld.shared" in ptx) == (schedule == "block")
    assert b".local" not in ptx
    assert b"st.global.v" in ptx
