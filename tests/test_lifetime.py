"""Envs that come and go, and commands that are interrupted."""

import gc
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from twins import play, started

from swarp.train import Config, load_policy, train

pytestmark = [
    pytest.mark.xdist_group("navigation"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sends signals"),
]

PATIENCE = 300  # seconds; only a hang reaches it


def footprint():
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


@pytest.mark.slow
def test_a_thousand_envs_leave_no_memory_thread_or_file():
    def churn(count):
        for k in range(count):
            with started(n_envs=400 + k % 7, seed=k, margin=0.05 + k / 1e5) as env:
                play(env, 1)

    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        churn(100)
        memory, *handles = footprint()
        churn(1000)
        later, *left = footprint()
    finally:
        torch.set_num_threads(threads)
    assert later - memory < 8e6  # one env holds 0.6e6
    assert all(now <= before for now, before in zip(left, handles, strict=True))


def interrupted(args, ready):
    """The status and the errors of a program that gets Ctrl-C once it is `ready`."""
    with subprocess.Popen([sys.executable, *args], stderr=subprocess.PIPE, text=True) as process:
        try:
            while not ready():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    return process.returncode, errors


@pytest.mark.slow
def test_ctrl_c_stops_training_and_keeps_its_checkpoint(tmp_path):
    recipe = ["n_envs=8", "steps=8", "width=8", "eval_every=1", "eval_episodes=8"]
    args = ["-m", "swarp", "train", "navigation", "--device", "cpu", "--out", str(tmp_path)]
    args += ["--options", "max_steps=2", "--recipe", *recipe]
    status, errors = interrupted(args, (tmp_path / "policy.pt").exists)
    advice = r".*DeprecationWarning: TorchRL support for torch<.*\n.*warnings\.warn\(\n"
    assert (status, re.sub(advice, "", errors)) == (130, "")
    assert load_policy(tmp_path)(torch.zeros(4, 18)).shape == (4, 2)
    config = Config.load(tmp_path).replace(max_env_steps=64)
    assert train(config, tmp_path, resume=True).env_steps >= 64


STUCK = """
import hashlib, pathlib, sys, threading
from swarp.cli.common import reporting

with reporting():
    threading.Timer(0.5, pathlib.Path(sys.argv[1]).touch).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 640)  # hours in native code
"""


def test_ctrl_c_stops_a_command_in_native_code(tmp_path):
    ready = tmp_path / "ready"
    assert interrupted(["-c", STUCK, str(ready)], ready.exists) == (130, "")
