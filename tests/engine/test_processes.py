"""The kernel cache, threads and forks. Each script runs in a new interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from twins import Beacon, assert_same, play, started

import swarp

pytestmark = pytest.mark.xdist_group("processes")

PATIENCE = 600  # seconds; only a hang reaches it
IMPORTS = "import sys, torch\nfrom twins import *\ntorch.set_num_threads(1)\n"


def run(script, directory, cache=None):
    """What `script` prints. It may not fail, hang or write to stderr."""
    (directory / "script.py").write_text(IMPORTS + script)
    roots = [Path(__file__).parents[1], Path(swarp.__file__).parents[1]]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, roots))}
    variables |= {"WARP_CACHE_PATH": str(cache)} if cache else {}
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def expected(seed=0, **options):
    return play(started(Beacon, n_agents=1, seed=seed, **options), 3)


# Forking before Warp starts saves each process the import of torch.
RACE = """
import multiprocessing

def work(k):
    barrier.wait()
    torch.save(play(started(Beacon, n_agents=1, seed=k), 3), f"{k}.pt")

context = multiprocessing.get_context("fork")
barrier = context.Barrier(8)
children = [context.Process(target=work, args=[k]) for k in range(8)]
[child.start() for child in children]
[child.join() for child in children]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.slow
def test_eight_processes_share_an_empty_cache_in_silence(tmp_path):
    assert run(RACE, tmp_path, tmp_path / "cache") == ""
    assert any((tmp_path / "cache").rglob("*.o"))
    for k in range(8):
        assert_same(torch.load(tmp_path / f"{k}.pt"), expected(k))


THREADS = """
import threading
from concurrent.futures import ThreadPoolExecutor

def work(k):
    barrier.wait()
    env = started(Beacon, n_agents=1, seed=k, use_graph=k % 2 == 1)
    first = play(env, 3)
    for _ in range(50):
        env.reset(seed=k)
        assert_same(play(env, 3), first)
        env.close()
    return first

barrier = threading.Barrier(4)
sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(4) as pool:
    torch.save(list(pool.map(work, range(4))), "threads.pt")
print("still printing", file=sys.__stdout__)
"""


@pytest.mark.slow
def test_four_threads_start_and_run_an_env_each(tmp_path):
    assert run(THREADS, tmp_path, tmp_path / "cache") == "still printing\n"
    assert_same(torch.load(tmp_path / "threads.pt"), [expected(k) for k in range(4)])


FORK = f"""
import os, signal

torch.set_num_threads(2)
env = started(Beacon, n_agents=1, n_envs=2000)
plan = actions_for(env, 3)
env.step(plan[0])
if os.fork() == 0:
    signal.alarm({PATIENCE // 2})
    fresh = started(Beacon, n_agents=1)
    torch.save([env.step(plan[1])[0], play(fresh, 3)], "child.pt")
    os._exit(0)
assert os.wait()[1] == 0
torch.save(env.step(plan[1])[0], "parent.pt")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_goes_on_with_its_parents_threaded_env(tmp_path):
    quiet = "import warnings\nwarnings.filterwarnings('ignore', '.*fork', DeprecationWarning)\n"
    assert run(quiet + FORK, tmp_path) == ""
    obs, fresh = torch.load(tmp_path / "child.pt")
    assert_same(obs, torch.load(tmp_path / "parent.pt"))
    assert_same(fresh, expected())


BROKEN = """
import warp as wp

assert wp._src.context.runtime is None, "importing swarp started Warp"
level = wp.config.log_level

class Broken(Beacon):
    def reward(self, e, i):
        return undefined

for _ in range(3):
    try:
        started(Broken)
    except swarp.ScenarioError as error:
        print(str(error).splitlines()[0].rpartition("script.py")[2])
    play(started(Beacon, n_agents=1), 1)
assert wp.config.log_level == level
"""


@pytest.mark.slow
def test_a_broken_kernel_gives_one_error_on_a_cold_and_a_warm_cache(tmp_path):
    line = (IMPORTS + BROKEN).splitlines().index("        return undefined") + 1
    for _ in range(2):
        printed = run(BROKEN, tmp_path, tmp_path / "cache")
        assert printed == f":{line}: name 'undefined' is not defined\n" * 3
