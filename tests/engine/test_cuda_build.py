"""The GPU's kernels compile, with or without a GPU here."""

import re

import pytest
from cuda_build import build_of, compile_build, compile_module, usage
from twins import started

from swarp._compiler.module import Module
from swarp._engine import copies

pytestmark = pytest.mark.xdist_group("navigation")

H100_SHARED = 228 * 1024


@pytest.mark.parametrize("n_agents", [4, pytest.param(16, marks=pytest.mark.slow)])
def test_navigation_fills_half_of_an_h100s_threads(tmp_path, n_agents):
    """Eight blocks of 128 need 64 registers a thread at most, and 1 KiB each beside their own."""
    build = build_of(started(schedule="block", n_agents=n_agents))
    registers, stack, spills = compile_build(build, tmp_path)
    assert (registers <= 64, stack, spills) == (True, 0, 0)
    assert build.memory.block.threads == 128
    assert 8 * (build.memory.block.nbytes + 1024) <= H100_SHARED


@pytest.mark.parametrize("schedule", ["phased", "block"])
def test_navigation_keeps_out_of_local_memory_and_stores_whole_vectors(tmp_path, schedule):
    ptx = compile_module(build_of(started(schedule=schedule)).module, tmp_path, ptx=True).decode()
    assert ("ld.shared" in ptx) == (schedule == "block")
    assert ".local" not in ptx
    assert ("st.global.v4" if schedule == "block" else "st.global.v2") in ptx
    assert not re.search(r"\bld\.(v\d\.)?[fu]\d", ptx)  # no load has to find its memory space
    # Nothing that steers the CPU's compiler is left: only a sum may start from zero.
    assert len(re.findall(r"(add|sub)\.rn\.f32.*0f00000000", ptx)) <= 4


@pytest.mark.parametrize("schedule", ["block", pytest.param("phased", marks=pytest.mark.slow)])
@pytest.mark.parametrize("plan", ["step", pytest.param("reset", marks=pytest.mark.slow)])
def test_the_backward_kernels_compile(tmp_path, schedule, plan):
    assert compile_build(build_of(started(schedule=schedule), plan), tmp_path).spills == 0


@pytest.mark.slow
@pytest.mark.parametrize("n_agents", [300, 1024, 1025])
def test_large_teams_compile(tmp_path, n_agents):
    env = started(n_envs=1, n_agents=n_agents, schedule="block" if n_agents <= 1024 else "phased")
    assert compile_build(build_of(env), tmp_path).spills == 0


def test_the_copying_kernel_reads_its_list_in_place(tmp_path):
    assert usage(compile_module(copies.module(), tmp_path))[1:] == (0, 0)


HUNGRY = """
import warp as wp

@wp.func_native('''
float held[64];
_Pragma("unroll") for (int k = 0; k < 64; ++k) held[k] = ((volatile float*)at)[k];
_Pragma("unroll") for (int k = 0; k < 64; ++k) ((volatile float*)at)[k] = held[63 - k];
''')
def mirror(at: wp.uint64): ...

@wp.kernel(launch_bounds=(1024, 2))
def hungry(at: wp.uint64):
    mirror(at)
"""


def test_a_kernel_that_holds_64_floats_in_32_registers_is_seen_to_spill(tmp_path):
    registers, stack, spills = usage(compile_module(Module(HUNGRY, {}), tmp_path))
    assert registers <= 32
    assert stack >= 4 * 32
    assert spills >= 32
