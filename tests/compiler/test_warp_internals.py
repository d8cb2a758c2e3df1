"""One test for each use of Warp's internals, so that an upgrade of Warp names what it broke."""

import ctypes
import platform

import pytest
import warp as wp
from cuda_build import compile_module

from swarp._compiler import warp_internals as internals
from swarp._compiler.module import Module, result_types, start

pytestmark = pytest.mark.xdist_group("internals")

ADJOINT = f"""
float slope = 0, one = 1;
{internals.adjoint_cpp_name("square")}(x, slope, one);
adj_x += slope;
"""

FIBERS = f"""
((int*)at)[{internals.FIBER_INDEX}] = {internals.FIBER_INDEX} + 1;
{internals.FIBER_BARRIER};
((int*)at)[{internals.FIBER_COUNT} + {internals.FIBER_INDEX}] =
    ((int*)at)[{internals.FIBER_COUNT} - 1 - {internals.FIBER_INDEX}];
"""

SOURCE = f"""
import warp as wp

@wp.func_native("*(float*)at = x;")
def put(at: wp.uint64, x: float): ...

@wp.kernel
def seven(at: wp.uint64):
    put(at, 7.0)

@wp.func
def square(x: float):
    return x * x
{internals.fix_cpp_name("square")}

@wp.func_native("return square(x);", {ADJOINT!r})
def square_in_cpp(x: float) -> float: ...

@wp.func
def squared(x: float):
    return 0.0 * square(x) + square_in_cpp(x)

@wp.kernel
def value_and_slope(at: wp.uint64):
    put(at, squared(3.0))
    put(at + wp.uint64(4), wp.grad(squared)(3.0))

@wp.func_native({FIBERS!r})
def mirror(at: wp.uint64): ...

@wp.kernel
def mirrored(at: wp.uint64):
    mirror(at)

@wp.func
def halved(n: int):
    return n // 2
{internals.without_adjoint("halved")}

@wp.func
def scaled(x: float):
    return x * float(halved(6))

@wp.kernel
def slope_past_an_int(at: wp.uint64):
    put(at, wp.grad(scaled)(1.0))

@wp.func
def triple():
    return wp.vec3()

@wp.func
def nothing():
    pass
"""


@pytest.fixture(scope="module")
def built():
    start(expect_gpu=False)
    return Module(SOURCE, {}, optimise=False)


def run(module, kernel, kind=ctypes.c_float, threads=1):
    memory = (kind * 8)()
    module.launch(kernel, threads, "cpu", [ctypes.addressof(memory)], threads).launch()
    return list(memory)


def test_a_launchs_entry_point_takes_its_bounds_and_its_arguments(built):
    launch, results = built.launch("seven", 1, "cpu", [0]), (ctypes.c_float * 2)()
    first, second = (ctypes.c_uint64(ctypes.addressof(results) + 4 * k) for k in range(2))
    function, bounds = internals.entry_point(launch)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(function)(bounds, ctypes.byref(first))
    internals.bound_entry_point(launch)(ctypes.byref(second))
    assert list(results) == [7.0, 7.0]


def test_cpp_can_call_a_function_and_its_adjoint_by_name(built):
    assert run(built, "value_and_slope")[:2] == [9.0, 6.0]


@pytest.mark.usefixtures("fibers")
def test_fibers_know_their_place_and_wait_for_each_other(built):
    assert run(built, "mirrored", ctypes.c_int, threads=4) == [1, 2, 3, 4, 4, 3, 2, 1]


def generated_cuda(module, directory):
    compile_module(module, directory, ptx=True)
    [source] = directory.rglob("*.cu")
    return source.read_text()


def test_a_functions_adjoint_can_be_left_uncalled(built, tmp_path):
    assert run(built, "slope_past_an_int")[0] == 3.0
    source = generated_cuda(built, tmp_path)
    assert "adj_scaled" in source
    assert source.count("adj_halved") == 1  # it is defined, and never called


def test_cuda_variables_start_at_zero(built, tmp_path):
    source = generated_cuda(built, tmp_path)
    assert "wp::float32 var_0{};" in source
    assert "wp::float32 var_0;" not in source


def test_inlining_is_forced_through_the_macro_that_we_replace(tmp_path):
    source = "import warp as wp\n@wp.func(inline=True)\ndef one():\n    return 1\n"
    module = Module(f"{source}@wp.kernel\ndef use():\n    one()\n", {}, optimise=False)
    macro = internals.INLINE_AS_A_HINT.split()[1]
    assert any(
        macro in line for line in generated_cuda(module, tmp_path).split("\n") if "one" in line
    )


def test_a_functions_types_are_known_without_a_compile(built):
    types = [internals.returned_types(built.names[n], built.warp) for n in ("triple", "nothing")]
    assert [list(map(internals.dimensions, each)) for each in types] == [[(3,)], []]


def test_a_type_shows_its_shape_and_its_numbers():
    kinds = wp.int32, wp.vec3d, wp.mat22f, wp.quatf
    assert list(map(internals.dimensions, kinds)) == [(), (3,), (2, 2), (4,)]
    assert list(map(internals.scalar_of, kinds)) == [wp.int32, wp.float64, wp.float32, wp.float32]


def test_a_long_vector_has_one_type_however_warp_comes_by_it():
    kind = internals.vector_type(int("300"), wp.float32)
    [summed] = result_types("a + a * 2.0", {"a": kind}, {})
    assert result_types("wp.dot(a, b)", {"a": kind, "b": summed}, {}) == (wp.float32,)


def test_an_error_names_its_function_and_line():
    source = "import warp as wp\n@wp.func\ndef wrong():\n    return wp.vec2() + 1\n"
    module = Module(source, {})
    with pytest.raises(Exception, match="wrong") as caught:
        internals.returned_types(module.names["wrong"], module.warp)
    frames, cause = internals.parse_error(caught.value)
    assert frames == [("wrong", "return wp.vec2() + 1")]
    assert "add" in cause


def test_a_plain_function_is_told_from_a_native_one(built):
    assert internals.plain_python(built.names["triple"]).__name__ == "triple"
    assert internals.plain_python(built.names["put"]) is None
    assert internals.plain_python(wp.dot) is None


def test_warps_own_objects_are_recognised_and_named():
    assert all(map(internals.is_warp_object, [wp.dot, wp.vec3f, wp.vec3f()]))
    assert not any(map(internals.is_warp_object, [len, 1.0, pytest]))
    assert [internals.builtin_name(each) for each in (wp.dot, wp.int64)] == ["dot", ""]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Warp has that guard on x86-64 alone")
def test_our_cpu_flags_keep_warps_guard_against_denormals(built):
    assert "undef-reg-clearance" in internals.denormal_guard()
    assert internals.denormal_guard() in wp.get_module_options(built.warp)["cpu_compiler_flags"]


@pytest.mark.parametrize(("suffix", "size"), [(".o", 0), (".o", 500), (".meta", 0)])
def test_a_file_of_the_kernel_cache_that_was_cut_short_is_compiled_again(
    suffix, size, tmp_path, monkeypatch
):
    start(expect_gpu=False)
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path))
    source = SOURCE.partition("@wp.func\ndef square")[0]
    module = Module(f"{source}# a module of its own for {suffix} and {size}\n", {})
    result = ctypes.c_float()
    module.launch("seven", 1, "cpu", [ctypes.addressof(result)])
    [file] = (each for each in internals.cached_files(module.warp) if each.suffix == suffix)
    file.write_bytes(file.read_bytes()[:size])
    module.warp.unload()
    module.launch("seven", 1, "cpu", [ctypes.addressof(result)]).launch()
    assert result.value == 7
    assert file.stat().st_size > size
