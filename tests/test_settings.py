"""What `make` accepts and refuses."""

import os

import numpy as np
import pytest
import torch

import swarp
from swarp._engine.buffers import Batch
from swarp.settings import Settings


@pytest.mark.parametrize(
    ("typo", "nearest"),
    [("num_envs", "n_envs"), ("autoreset", "auto_reset"), ("n_agent", "n_agents")],
)
def test_an_unknown_keyword_names_the_nearest(typo, nearest):
    with pytest.raises(TypeError, match=f"no option '{typo}'. Did you mean '{nearest}'"):
        swarp.make("navigation", **{typo: 1})


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("n_envs", 0, ValueError),
        ("n_envs", 2.0, TypeError),
        ("n_envs", True, TypeError),
        ("n_envs", 2**31 - 1, ValueError),
        ("n_agents", 0, ValueError),
        ("seed", -1, ValueError),
        ("seed", "0", TypeError),
        ("max_steps", 0, ValueError),
        ("env_offset", -1, ValueError),
        ("auto_reset", "no", TypeError),
        ("copy", None, TypeError),
        ("dtype", torch.float16, ValueError),
        ("dtype", "float32", TypeError),
        ("device", "gpu", ValueError),
        ("device", "meta", ValueError),
        ("device", "cuda:99", RuntimeError),
        ("use_graph", "yes", ValueError),
        ("backend", "jax", ValueError),
        ("schedule", "blocks", ValueError),
        ("substeps", 0, ValueError),
        ("dt", -0.1, ValueError),
        ("dt", 0.0, ValueError),
        ("max_speed", float("inf"), ValueError),
    ],
)
def test_a_bad_value_is_named_at_make(name, value, error):
    with pytest.raises(error, match=name):
        swarp.make("navigation", **{name: value})


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
@pytest.mark.parametrize("device", ["cuda", "cuda:0", torch.device("cuda")])
def test_cuda_is_refused_where_there_is_none(device):
    with pytest.raises(RuntimeError, match="0 CUDA devices"):
        swarp.make("navigation", device=device)


def test_the_fused_schedule_has_no_graph():
    with pytest.raises(ValueError, match="without a graph"):
        Settings(device="cpu", schedule="fused", use_graph=True)


def test_a_batch_too_large_for_memory_is_refused_before_it_is_allocated():
    with pytest.raises(MemoryError, match="n_envs=1000000 needs"):
        Settings(device="cpu", n_envs=10**6).check_size(1, 2**40)


def test_observations_and_their_stacks_count_before_anything_is_allocated(monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 2**12, "SC_PHYS_PAGES": 2**24}.get)
    monkeypatch.setattr(Batch, "empty", lambda *_: pytest.fail("a field was allocated"))
    with pytest.raises(MemoryError, match=r"n_envs=1000000 needs .* has 64 GiB"):
        swarp.make("navigation", n_envs=10**6, frame_stack=256, device="cpu")


def test_the_stack_of_a_torch_hooks_observation_counts_too(monkeypatch):
    class Wide(swarp.scenarios.SCENARIOS["navigation"]):
        def torch_observe(self, s):
            return s.obs.repeat(1, 1, 100)

    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 2**12, "SC_PHYS_PAGES": 2**12}.get)
    swarp.make(Wide, n_envs=4, device="cpu")
    with pytest.raises(MemoryError, match="n_envs=4 needs"):
        swarp.make(Wide, n_envs=4, frame_stack=256, device="cpu")


@pytest.mark.parametrize(
    ("options", "kind", "graph"),
    [
        ({}, "fused", False),
        ({"use_graph": True}, "phased", True),
        ({"schedule": "phased"}, "phased", False),
        ({"schedule": "block"}, "block", False),
    ],
)
def test_the_cpus_schedule_follows_the_settings(options, kind, graph):
    settings = Settings(device="cpu", **options)
    assert (settings.kind, settings.graph) == (kind, graph)


def test_numpy_scalars_are_accepted():
    settings = Settings(n_envs=np.int64(3), seed=np.uint32(4), auto_reset=np.True_)
    assert settings == Settings(n_envs=3, seed=4, auto_reset=True)
    assert (type(settings.n_envs), type(settings.auto_reset)) == (int, bool)


def test_an_option_named_like_a_setting_is_not_swallowed():
    class Seeded(swarp.Scenario):
        seed: int = 0

    with pytest.raises(TypeError, match="'seed'"):
        swarp.make(Seeded, seed=1, backend="torch")
