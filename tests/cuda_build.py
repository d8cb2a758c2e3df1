"""Compiles an env's kernels for a GPU, on a machine that need not have one."""

import io
import struct
from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import warp as wp
from elftools.elf.elffile import ELFFile

from swarp._compiler.module import building

# Attributes in a cubin's `.nv.info` sections. The annotations mark each spill and each refill.
FRAME_SIZE, REGISTER_COUNT, ANNOTATIONS, SPILL = 0x11, 0x2F, 0x55, 1


class Usage(NamedTuple):
    """The most registers and stack bytes of a thread in any kernel, and the spill instructions."""

    registers: int
    stack: int
    spills: int


def build_of(env, gradient_of=None):
    """The forward build of an env on a GPU's schedule, or that of "step" or "reset" backwards."""
    assert env.schedule != "fused"
    program = env._backend.program
    return program.backward(gradient_of) if gradient_of else program.forward


def compile_module(module, directory, *, arch=90, ptx=False):
    """The binary, or the PTX, of a `Module`, as bytes."""
    with building(), mock.patch.dict(module.warp.options, optimization_level=None):
        module.warp.mark_modified()
        [path] = wp.compile_aot_module(module.warp, arch=arch, use_ptx=ptx, module_dir=directory)
    module.warp.mark_modified()
    return path.read_bytes()


def attributes(cubin):
    """Each attribute of a binary's functions that has a list of words, as (attribute, words)."""
    for section in ELFFile(io.BytesIO(cubin)).iter_sections():
        info, offset = section.data() if section.name.startswith(".nv.info") else b"", 0
        while offset < len(info):
            form, attribute, size = struct.unpack_from("<BBH", info, offset)
            offset += 4
            if form == 4:  # in the other forms, `size` is the value itself
                yield attribute, struct.unpack_from(f"<{size // 4}I", info, offset)
                offset += size


def usage(cubin):
    found = defaultdict(list)
    for attribute, words in attributes(cubin):
        found[attribute].append(words)
    return Usage(
        registers=max(count for _, count in found[REGISTER_COUNT]),
        stack=max(size for _, size in found[FRAME_SIZE]),
        spills=sum(words[::2].count(SPILL) for words in found[ANNOTATIONS]),
    )


def compile_build(build, directory, arch=90):
    """Compile all of a build's kernels, and give their `Usage`."""
    cubin = compile_module(build.module, directory, arch=arch)
    for kernel, _ in (launch for plan in build.launches.values() for launch in plan):
        assert f"{kernel}_".encode() in cubin, f"the binary lacks the kernel {kernel}"
    return usage(cubin)
