"""One test for each private name of torch's that the engine uses."""

import subprocess
import sys

import pytest
import torch
from tensordict import TensorDict

from swarp._core import torch_internals as internals


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP")
def test_torchs_library_leads_to_its_openmp():
    assert internals.library().omp_get_max_threads() == torch.get_num_threads()


def test_the_quick_allocator_makes_an_ordinary_tensor():
    tensor = internals.allocator(torch.device("cpu"))((2, 3), (3, 1), torch.int32)
    assert (tensor.shape, tensor.dtype, tensor.is_contiguous()) == ((2, 3), torch.int32, True)
    assert tensor.fill_(2).sum() == 12


def test_a_view_counts_as_a_user_of_its_storage():
    tensor, users = torch.zeros(3), internals.storage_use_counter()
    handle = internals.storage_handle(tensor)
    alone = users(handle)
    view = tensor[1:]
    assert users(handle) == alone + 1
    del view
    assert users(handle) == alone


def test_views_share_a_version():
    tensor = torch.ones(3)
    before = internals.version_of(tensor)
    with torch.inference_mode():
        tensor.detach()[1:].neg_()
    assert internals.version_of(tensor) > before


@pytest.mark.parametrize("keep", [False, True])
def test_a_backward_pass_is_seen_and_says_whether_it_keeps_its_graph(keep):
    probes = internals.in_backward_pass, internals.in_backward_pass_or_forward_ad
    seen, x = [], torch.ones((), requires_grad=True)
    x.register_hook(lambda _: seen.extend(f() for f in (*probes, internals.backward_keeps_graph)))
    (2 * x).backward(retain_graph=keep)
    assert seen == [True, True, keep]
    assert not any(probe() for probe in probes)


def test_forward_ad_and_func_transforms_are_seen():
    with torch.autograd.forward_ad.dual_level():
        assert internals.in_backward_pass_or_forward_ad()
    assert torch.func.vmap(lambda x: x * internals.in_func_transform())(torch.ones(1)) == 1
    assert not internals.in_func_transform()


def test_a_change_in_place_is_seen():
    tensor = torch.ones(3).clone()
    assert not internals.was_changed_in_place(tensor)
    tensor[1:].neg_()
    assert internals.was_changed_in_place(tensor)
    assert internals.version_of(tensor) == 1


@pytest.mark.gpu
def test_the_current_gpu_and_stream_are_torchs():
    device, stream = internals.cuda_state_readers()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        assert (device(), stream(device())) == (torch.cuda.current_device(), side.cuda_stream)


WITHOUT_THEM = """
import torch
from tensordict import TensorDict
del torch._C._storage_Use_Count, torch._C._dynamo.guards._empty_strided_cpu
import swarp
"""


def test_importing_swarp_needs_none_of_them():
    subprocess.run([sys.executable, "-c", WITHOUT_THEM], check=True)


def test_an_unchecked_tensordict_is_the_checked_one():
    parts = {"x": torch.arange(6).view(2, 3)}, torch.Size([2]), torch.device("cpu")
    quick = internals.unchecked_tensordict(TensorDict, *parts)
    assert (quick.batch_size, quick.device) == parts[1:]
    assert (quick == TensorDict(*parts)).all()


def test_a_tensordicts_entries_are_its_own_dictionary():
    node = TensorDict({"x": torch.zeros(2)}, [2])
    entries = internals.entries_of(node)
    entries["y"] = entries.pop("x")
    assert list(node.keys()) == ["y"]


def test_an_entry_can_be_set_unchecked():
    node, value = TensorDict({}, [2]), torch.zeros(2)
    internals.set_unchecked(node, "x", value)
    assert node["x"] is value
