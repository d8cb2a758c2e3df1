"""Two ranks on the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from twins import assert_same

from swarp.train import storage, train
from swarp.train.ranks import Ranks
from swarp.train.trainer import Trainer

pytestmark = pytest.mark.xdist_group("navigation")


def torchrun(*args):
    with socket.create_server(("127.0.0.1", 0)) as free:
        where = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *where]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([*command, *args], env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_ranks_share_the_envs_and_keep_equal_networks(tiny, tmp_path):
    config = tiny(iterations=4, recipe={"pace": 0.2, "eval_episodes": 7})
    (tmp_path / "given.json").write_text(config.to_json())
    torchrun(Path(__file__).with_name("two_ranks.py"), tmp_path)
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert [first["envs"].tolist(), second["envs"].tolist()] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert not torch.equal(first["noise"], second["noise"])
    assert_same(first["learner"], second["learner"])
    assert first["row"]["reward"] == pytest.approx(float(first["reward"] + second["reward"]) / 2)
    assert_same(
        storage.load(tmp_path / "resumed/checkpoint.pt")["trainer"]["learners"][0], first["learner"]
    )
    assert {path.name for path in tmp_path.glob("refused*")} == {"refused0", "refused1"}
    assert len((tmp_path / "run/metrics.csv").read_text().splitlines()) == 5
    alone = train(config.replace(max_env_steps=320), tmp_path / "run", resume=True)
    assert alone.env_steps == 320


@pytest.mark.slow
def test_the_command_runs_under_torchrun_and_speaks_once(tiny, tmp_path):
    (tmp_path / "given.json").write_text(tiny(iterations=2).to_json())
    args = ["train", "--config", tmp_path / "given.json", "--out", tmp_path / "run"]
    assert torchrun("-m", "swarp", *args).count("128 env-steps\nNext") == 1
    state = storage.load(tmp_path / "run/checkpoint.pt")["trainer"]["env"]["state"]
    assert state["env_index"].tolist() == list(range(8))


def test_envs_that_do_not_divide_are_refused(tiny):
    ranks = Ranks(torch.device("cpu"))
    ranks.count = 3
    with pytest.raises(ValueError, match="n_envs=8 must be a multiple of the 3 ranks"):
        Trainer(tiny().resolved(), ranks)
