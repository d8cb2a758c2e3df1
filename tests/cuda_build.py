"""Compiles an env's kernels for a GPU, on a machine that need not have one."""

from unittest import mock

import warp as wp

from swarp.compiler.link import building


def compile_for_gpu(env, directory, *, gradient_of=None, ptx=False):
    """The sm_90 binary, or PTX, of an env on one of a GPU's schedules, as bytes.

    `gradient_of` is "step" or "reset" for that backward build. `directory` must be empty.
    """
    assert env.settings.kind != "fused"
    program = env._backend.program
    build = program.backward(gradient_of) if gradient_of else program.forward
    return compile_build(build, directory, ptx=ptx)


def compile_build(build, directory, *, ptx=False):
    module = build.module.warp
    with building(), mock.patch.dict(module.options, optimization_level=None):
        module.mark_modified()
        wp.compile_aot_module(module, arch=90, use_ptx=ptx, module_dir=directory)
    module.mark_modified()
    [path] = directory.rglob("*.ptx" if ptx else "*.cubin")
    code = path.read_bytes()
    for kernel, _ in (launch for plan in build.launches.values() for launch in plan):
        assert f"{kernel}_".encode() in code, f"{path.name} lacks the kernel {kernel}"
    return code
