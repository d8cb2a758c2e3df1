"""What can go wrong only with a GPU, played out with stand-ins for one."""

import contextlib
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import warp as wp
from twins import actions_for, assert_same, play, started

from swarp import SimulationError
from swarp._core.fields import Field, Role
from swarp._engine.buffers import Batch, Fresh
from swarp._engine.queue import CudaQueue, Queue
from swarp.settings import Settings
from swarp.train.capture import WARM_UP, Captured

pytestmark = pytest.mark.xdist_group("navigation")


@pytest.fixture(params=["block", "phased"])
def lagging(request, monkeypatch):
    """An env whose step has found a NaN action in env 3, and whose host has not heard of it.

    It hears when it waits for the device, or when the test calls `catch_up`.
    """
    env = started(schedule=request.param)
    snapshot, backend, heard = env.snapshot(), env._backend, [0]
    sounded, backend._alarm_view = backend._alarm_view, heard

    def catch_up(*_):
        heard[0], sounded[0] = heard[0] | sounded[0], 0

    monkeypatch.setattr(Queue, "wait", catch_up)
    [actions] = actions_for(env, 1)
    actions[3] = torch.nan
    env.step(actions)
    return SimpleNamespace(env=env, snapshot=snapshot, catch_up=catch_up)


WAITING = {
    "reset": lambda env, _: env.reset(),
    "seeded reset": lambda env, _: env.reset(seed=5),
    "restore": lambda env, snapshot: env.restore(snapshot),
    "restore some": lambda env, snapshot: env.restore(snapshot, envs=[3]),
    "close": lambda env, _: env.close(),
}


@pytest.mark.parametrize("call", WAITING.values(), ids=WAITING)
def test_a_call_that_waits_raises_a_late_fault_once(lagging, call):
    with pytest.raises(SimulationError, match=r"non-finite action.* in env 3$"):
        call(lagging.env, lagging.snapshot)
    lagging.env.reset()


def test_reset_at_keeps_a_late_fault_for_the_call_that_hears_of_it(lagging):
    lagging.env.reset_at(torch.ones(5, dtype=torch.bool))
    lagging.catch_up()
    with pytest.raises(SimulationError, match=r"non-finite action.* in env 3$"):
        play(lagging.env, 1)


def test_a_snapshot_does_not_bring_back_a_fault_that_was_raised(lagging):
    env, flawed = lagging.env, lagging.env.snapshot()
    with pytest.raises(SimulationError):
        env.close()
    env.restore(flawed)
    env.state.pos[1] = torch.nan
    play(env, 1)
    with pytest.raises(SimulationError) as caught:
        env.close()
    assert caught.value.envs == [1]


class TwoGpus(threading.local):
    """Torch's view of two GPUs, in which each thread starts on the first."""

    current = 0

    @contextlib.contextmanager
    def device(self, device):
        before, self.current = self.current, device.index
        yield
        self.current = before


@pytest.fixture
def gpus(monkeypatch):
    gpus = TwoGpus()
    for name, value in {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: gpus.current,
        "device": gpus.device,
        "get_device_capability": lambda _: (9, 0),
        "get_device_name": lambda _: "card",
        "get_device_properties": lambda _: SimpleNamespace(multi_processor_count=132),
        "is_current_stream_capturing": lambda: gpus.current == 1,
        "Stream": lambda device: SimpleNamespace(cuda_stream=f"side stream of {device.index}"),
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: gpus.current, raising=False)
    streams = "current stream of {}".format
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", streams, raising=False)
    monkeypatch.setattr(wp, "Stream", lambda device, cuda_stream: (device, cuda_stream))
    monkeypatch.setattr(wp, "get_cuda_device_count", lambda: 2)
    return gpus


@pytest.mark.parametrize("thread", ["main", "another"])
@pytest.mark.parametrize("index", [0, 1])
def test_work_lands_on_the_envs_gpu_and_the_current_one_stays(gpus, monkeypatch, index, thread):
    queue, seen = CudaQueue(torch.device("cuda", index)), []

    def as_warp_does(stream):
        seen.append((gpus.current, stream))
        gpus.current = index  # and it does not put the old one back

    monkeypatch.setattr(wp, "capture_launch", lambda graph, stream: as_warp_does(stream))
    monkeypatch.setattr(wp, "ScopedCapture", mock.MagicMock())

    def work():
        launch, after = SimpleNamespace(launch=as_warp_does), []
        for call, argument in (
            (queue.launch, launch),
            (queue.replay, None),
            (queue.capture, [launch]),
        ):
            call(argument)
            after.append(gpus.current)
        return after, queue.capturing()

    with ThreadPoolExecutor(1) as pool:
        after, capturing = work() if thread == "main" else pool.submit(work).result()
    assert after == [0, 0, 0]
    assert capturing == (index == 1)
    streams = [f"{which} stream of {index}" for which in ("current", "current", "side")]
    assert seen == [(index, (f"cuda:{index}", stream)) for stream in streams]


def test_outputs_are_allocated_on_the_envs_gpu(gpus, monkeypatch):
    device, where = torch.device("cuda", 1), []
    monkeypatch.setattr(Batch, "queue", CudaQueue(device))

    def empty(*spec):
        where.append(gpus.current)
        return torch.empty_strided(*spec[:2], dtype=spec[2])

    monkeypatch.setattr(torch._C._dynamo.guards, "_empty_strided_cuda", empty)
    outputs = Fresh(Batch(3, torch.float32, device), [Field("x", Role.OUTPUT, width=2)], 4)
    [tensor], addresses = outputs.take()
    assert (where, gpus.current, list(addresses)) == ([1], 0, [tensor.data_ptr()])
    assert (tensor.shape, tensor.is_contiguous()) == ((4, 3, 2), True)


@pytest.mark.usefixtures("gpus")
def test_a_gpu_runs_one_launch_wherever_a_team_fits_a_block():
    for settings in (Settings(), Settings(use_graph=True), Settings(device="cuda:1")):
        assert [settings.kind_for(n) for n in (1, 1024, 1025)] == ["block", "block", "phased"]
        assert (settings.torch_device.type, settings.graph) == ("cuda", True)


UNSEEN = {
    "ROCm": {"torch.version.hip": "6.4"},
    "capability 7.0.*Turing": {"torch.cuda.get_device_capability": lambda _: (7, 0)},
    "supports CUDA 12.8.*R580": {
        "warp.get_cuda_device_count": lambda: 0,
        "warp.get_cuda_driver_version": lambda: (12, 8),
    },
    "no CUDA driver": {
        "warp.get_cuda_device_count": lambda: 0,
        "warp.get_cuda_driver_version": lambda: None,
    },
}


@pytest.mark.parametrize("cause", UNSEEN)
@pytest.mark.usefixtures("gpus")
def test_a_gpu_that_warp_cannot_use_gives_the_cpu_or_the_cause(monkeypatch, cause):
    for target, value in UNSEEN[cause].items():
        monkeypatch.setattr(target, value)
    with pytest.warns(UserWarning, match=f"runs on the CPU.*{cause}"):
        env = started(device=None)
    assert_same(play(env, 2), play(started(), 2))
    with pytest.raises(RuntimeError, match=f"device='cuda' cannot be used.*{cause}"):
        started(device="cuda")
    assert Settings(backend="torch").torch_device.type == "cuda"


@pytest.mark.usefixtures("gpus")
def test_no_garbage_is_collected_while_the_trainer_captures(monkeypatch):
    for name in ("Stream", "stream", "current_stream", "CUDAGraph", "graph"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    collecting = []
    captured = Captured(lambda: collecting.append(gc.isenabled()), torch.device("cuda", 0))
    for _ in range(WARM_UP + 2):
        captured()
    assert collecting == [True] * WARM_UP + [False]
    assert gc.isenabled()
