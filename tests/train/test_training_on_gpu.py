"""Training under CUDA graphs."""

import warnings

import pytest
import torch
from twins import assert_same

from swarp.train import Config, capture, evaluate, storage, train
from swarp.train.ranks import ranks_on
from swarp.train.trainer import Trainer

pytestmark = pytest.mark.gpu

PACED = {"recipe": {"pace": 0.2}, "device": "cuda"}


def trained(config, iterations):
    with ranks_on("cuda") as ranks:
        trainer = Trainer(config.resolved(), ranks)
    trainer.start()
    return trainer, [trainer.iterate() for _ in range(iterations)]


@pytest.mark.parametrize(
    ("scenario", "recipe", "env"),
    [
        ("giveway", {"pace": 0.2}, {}),
        ("giveway", {"share": "none"}, {"frame_stack": 2, "frame_skip": 2}),
        ("giveway", {"critic": "state"}, {"schedule": "phased", "action_mode": "discrete"}),
        ("navigation", {"network": "attention", "neighbours": 2}, {}),
        ("Duel", {"network": "gru", "share": "rivals", "self_play": 0.5, "pool_every": 2}, {}),
    ],
)
def test_graphs_train_exactly_as_plain_calls_do(tiny, monkeypatch, scenario, recipe, env):
    config = tiny(scenario, recipe=recipe, env=env, device="cuda")
    captured, rows = trained(config, 6)
    monkeypatch.setattr(capture, "WARM_UP", 10**9)
    plain, expected = trained(config, 6)
    assert all(learner.apply.graph is not None for learner in captured.learners.values())
    assert all(learner.apply.graph is None for learner in plain.learners.values())
    torch.testing.assert_close(rows, expected, rtol=0, atol=0, equal_nan=True)
    assert_same(captured.state_dict()["learners"], plain.state_dict()["learners"])


def test_an_iteration_waits_for_the_device_once(tiny):
    trainer, _ = trained(tiny("navigation", device="cuda"), 4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        trainer.iterate()
        torch.cuda.set_sync_debug_mode("default")
    waits = [(w.filename, w.lineno) for w in caught if "called a synchronizing" in str(w.message)]
    assert len(waits) == 1, waits


def test_a_run_resumes_to_the_same_bits_and_on_the_cpu(tiny, tmp_path):
    train(tiny(iterations=8, **PACED), tmp_path / "whole")
    for iterations in (4, 8):
        train(tiny(iterations=iterations, **PACED), tmp_path / "parts", resume=True)
    pair = (storage.load(tmp_path / name / "checkpoint.pt") for name in ("whole", "parts"))
    assert_same(*(stored["trainer"]["learners"] for stored in pair))
    moved = tiny(iterations=9, **PACED | {"device": "cpu"})
    assert train(moved, tmp_path / "parts", resume=True).env_steps == 9 * 64


def test_a_rank_of_torchruns_trains_over_nccl(tiny, tmp_path, monkeypatch):
    launch = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}
    launch |= {"MASTER_PORT": "0", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    alone = train(tiny(**PACED), tmp_path / "alone")
    for name, value in launch.items():
        monkeypatch.setenv(name, value)
    joined = []
    ranked = train(
        tiny(**PACED),
        tmp_path / "ranked",
        report=lambda _: joined.append(torch.distributed.is_initialized()),
    )
    assert joined == [True] * 6
    assert ranked.mean_return == alone.mean_return


def test_give_way_is_learned(tmp_path):
    train(Config(scenario="giveway", max_env_steps=40_000_000, device="cuda"), tmp_path)
    assert evaluate(tmp_path, device="cuda")["policy"].solve_rate >= 0.99
