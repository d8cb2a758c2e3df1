"""What is compiled is the code that Python would run, or else it is refused."""

import functools
import math
import os
import pickle
import runpy
import subprocess
import sys
import types

import cloudpickle
import pytest
import torch
from twins import started

import swarp
from swarp import Scenario, ScenarioError
from swarp._compiler.source import read
from swarp._engine.layout import KernelSettings, Layout

GAIN, TUNED = 1.0, types.SimpleNamespace(terms={"bias": [0.0]})


def idle_reward(env):
    return env.step(torch.zeros(5, env.n_agents, 2))[1][0, 0]


def test_device_code_needs_source():
    names = {}
    exec("def reward(self, e, i): return 0.0", names)
    with pytest.raises(ScenarioError, match="cannot read the source of reward"):
        swarp.make(type("Sourceless", (Scenario,), {"reward": names["reward"]}), device="cpu")


def test_a_file_that_changes_after_its_import_does_not_lend_other_code(tmp_path):
    file, text = tmp_path / "hooks.py", "def reward(self, e, i):\n    return 1.0\n"
    file.write_text(text)
    edited = type("Edited", (Scenario,), {"reward": runpy.run_path(str(file))["reward"]})
    file.write_text(f"def penalty(self, e, i):\n    return -1.0\n{text}")
    with pytest.raises(ScenarioError, match="not changed since"):
        swarp.make(edited, device="cpu")


def test_an_edit_within_a_hook_after_its_import_is_refused(tmp_path):
    file, text = tmp_path / "edited.py", "def reward(self, e, i):\n    return 1.0 + i\n"
    file.write_text(text)
    edited = type("Edited", (Scenario,), {"reward": runpy.run_path(str(file))["reward"]})
    file.write_text(text.replace("+", "-"))
    with pytest.raises(ScenarioError, match="not changed since"):
        swarp.make(edited, device="cpu")


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("observation", "observe"),
        ("rewards", "reward"),
        ("done", "terminated"),
        ("reset_world", "reset_env"),
        ("torch_rewards", "torch_reward"),
        ("torch_done", "torch_terminated"),
        ("summarise", "summarize"),
        ("max_steps", "horizon"),
    ],
)
def test_a_member_that_was_meant_as_a_hook_is_refused(name, meant):
    member = 7 if name == "max_steps" else math.hypot
    with pytest.raises(TypeError, match=rf"Slip\.{name} is no hook.*name it {meant}$"):
        swarp.make(type("Slip", (Scenario,), {name: member}), device="cpu")


def test_a_helper_may_have_such_a_name():
    class Helped(Scenario):
        def is_done(self, e):
            return self.steps[e] > 3

        def success(self, e):
            return self.is_done(e)

    assert Layout(Helped(), KernelSettings()).world.n_agents == 4


def test_a_decorator_is_compiled_with_its_hook():
    def doubled(hook):
        @functools.wraps(hook)
        def wrapper(task, env, agent):
            return 2.0 * hook(task, env, agent)

        return wrapper

    class Decorated(Scenario):
        @doubled
        def reward(self, e, i):
            return 1.5

    assert idle_reward(started(Decorated)) == 3.0


def test_a_lambda_is_refused():
    with pytest.raises(ScenarioError, match="written with `def`"):
        swarp.make(type("Terse", (Scenario,), {"reward": lambda self, e, i: 0.0}), device="cpu")


def gain():
    return GAIN


def other_gain():
    return 5.0


class Tuned(Scenario):
    n_agents: int = 1

    def reward(self, e, i):
        return gain() * (1.0 + self.vel[e, i][0]) + TUNED.terms["bias"][0]


def test_a_new_env_has_the_present_globals_and_an_old_one_keeps_its_own(monkeypatch):
    first = started(Tuned)
    assert started(Tuned)._backend.program is first._backend.program
    for space, name, value, reward in (
        (globals(), "GAIN", 2.0, 2.0),
        (globals(), "gain", other_gain, 5.0),
        (TUNED.terms, "bias", [1.0], 6.0),
    ):
        monkeypatch.setitem(space, name, value)
        assert idle_reward(started(Tuned)) == reward

    assert idle_reward(first) == 1.0
    actions = torch.zeros(5, 1, 2, requires_grad=True)
    first.step(actions)[1].sum().backward()
    assert actions.grad[0, 0, 0] == pytest.approx(1.0)


HELPERS = """
from __future__ import annotations
import dataclasses
import warp as wp
import swarp

def halved(x: swarp.real):
    return x // 2

@wp.func
def tripled(x: float):
    return 3.0 * x
"""

TASK = """
class Sent(swarp.Scenario):
    gains: tuple[float, ...] = dataclasses.field(default_factory=lambda: (2.0,))
    n_agents: int = swarp.bounded(1, least=1)
    goal: swarp.PerAgent[swarp.vec2] = swarp.sized(2)

    def reward(self, e, i):
        return super().reward(e, i) + self.gains[0] * tripled(halved(5))
"""

SEND = "import cloudpickle, pathlib\npathlib.Path('sent').write_bytes(cloudpickle.dumps(Sent))\n"

NOTEBOOK = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {[HELPERS, f"%%time{TASK.replace('5', '9')}", f"%%time{TASK}%env A=1", SEND]!r}:
    shell.run_cell(cell).raise_error()
"""


@pytest.mark.slow
@pytest.mark.parametrize("text", [HELPERS + TASK + SEND, NOTEBOOK], ids=["script", "notebook"])
def test_a_scenario_of_another_process_arrives_with_its_source(text, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(text)
    variables = os.environ | {"IPYTHONDIR": str(tmp_path)}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=variables, check=True)
    script.unlink()
    sent = pickle.loads((tmp_path / "sent").read_bytes())
    assert idle_reward(started(sent)) == 12
    assert read(sent.reward.__globals__["halved"]).annotations == {"x": swarp.real}
    with pytest.raises(ValueError, match="n_agents must be at least 1"):
        sent(n_agents=0)


def test_a_class_still_compiles_after_copies_within_its_own_process():
    class Local(Scenario):
        n_agents: int = 1

        def reward(self, e, i):
            return other_gain()

    for _ in range(2):  # each load replaces the methods by copies that name no file
        cloudpickle.loads(cloudpickle.dumps(Local))
    assert idle_reward(started(Local)) == 5
