"""A run knows the task that it was trained on, and an inherited expert the one it was made for."""

import importlib
import json
import sys
import warnings
from pathlib import Path

import pytest
import torch
from twins import assert_same

import swarp
from swarp import registry
from swarp.cli import main
from swarp.evaluation import has_expert
from swarp.scenarios.navigation import Navigation
from swarp.train import Config, TaskChangedWarning, load_policy, storage, task_changed, train
from swarp.train.fingerprint import difference, fingerprint

pytestmark = pytest.mark.xdist_group("navigation")

TASK = '''
import swarp
from swarp.scenarios.navigation import Navigation

import edited_helpers

STEPS = 1
steps = "a script's own variable"


class Edited(Navigation):
    """It is solved at once."""

    def torch_success(self, s):
        return edited_helpers.reached(s.steps, STEPS)  # a comment

    def draw(self, canvas, state):
        canvas.note("a note")


swarp.register_scenario("edited", Edited)
'''
HELPERS = "def reached(count, least, slack=0):\n    return count + slack >= least\n"


@pytest.fixture
def write_task(tmp_path, monkeypatch):
    """Writes the task's files, with one replacement, and imports them as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        registry._entries().pop("edited", None)
        for name in ("edited", "edited_helpers"):
            sys.modules.pop(name, None)

    def write(old="", new=""):
        assert old in TASK + HELPERS
        forget()
        (tmp_path / "edited.py").write_text(TASK.replace(old, new))
        (tmp_path / "edited_helpers.py").write_text(HELPERS.replace(old, new))
        importlib.invalidate_caches()
        importlib.import_module("edited")

    write()
    yield write
    forget()


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("STEPS = 1", "STEPS = 99", True),
        ("s.steps, STEPS", "s.steps, 2 * STEPS", True),
        (">= least", "> least", True),
        ("slack=0", "slack=10", True),
        ("# a comment", "# another comment\n\n", False),
        ("It is solved at once.", "Other\n    words.", False),
        ("a note", "another note", False),
        ("a script's own variable", "which no hook uses", False),
    ],
)
def test_the_fingerprint_follows_what_the_hooks_use_and_nothing_else(write_task, old, new, matters):
    stored = {"task": fingerprint(Config(scenario="edited"))}
    write_task(old, new)
    change = difference(stored, fingerprint(Config(scenario="edited")))
    assert change == ("the scenario's code" if matters else "")


def test_the_fingerprint_follows_options_and_tables_that_are_read_from_files(tmp_path, monkeypatch):
    (path := tmp_path / "prices.json").write_text("[1.0, 2.0]")

    class Priced(swarp.Scenario):
        price: swarp.Table[swarp.real]

        def table_values(self):
            return {"price": json.loads(path.read_text())}

    monkeypatch.setitem(registry._entries(), "priced", registry._Entry(Priced))
    stored = {"task": fingerprint(Config(scenario="priced"))}

    def change(**options):
        return difference(stored, fingerprint(Config(scenario="priced", env=options)))

    assert change(schedule="phased") == ""
    assert change(n_agents=2, max_steps=7) == "the option n_agents and the option max_steps"
    path.write_text("[1.0, 3.0]")
    assert change() == "the scenario's tables"


def test_resuming_and_evaluating_say_that_the_task_changed(write_task, tiny, tmp_path, capsys):
    run, config = tmp_path / "run", tiny("edited", iterations=2)
    evaluation = ["eval", str(run), "--episodes", "4", "--device", "cpu", "--json"]
    first = train(config, run)
    assert (first.solved, first.solve_rate) == (True, 1)
    with warnings.catch_warnings(action="error", category=TaskChangedWarning):
        again = train(config, run, resume=True)
        main(evaluation)
    assert (again.solved, again.mean_return) == (True, first.mean_return)
    assert json.loads(capsys.readouterr().out)["task_changed"] is False

    write_task("STEPS = 1", "STEPS = 99")
    main(evaluation)
    out, errors = capsys.readouterr()
    assert errors == (
        f"warning: the task is not the one that {run} was trained on: the scenario's code changed\n"
    )
    assert json.loads(out)["task_changed"] is True
    with pytest.warns(TaskChangedWarning, match="the scenario's code changed"):
        later = train(config.replace(max_env_steps=256), run, resume=True)
    assert (later.solved, later.solve_rate, later.env_steps) == (False, 0, 256)


def test_a_run_with_no_fingerprint_is_scored_again_too(write_task, tiny, tmp_path):
    train(config := tiny("edited", iterations=2), run := tmp_path / "run")
    for path in run.glob("*.pt"):
        storage.save(path, {k: v for k, v in storage.load(path).items() if k != "task"})
    write_task("STEPS = 1", "STEPS = 99")
    assert task_changed(run) is None
    assert task_changed(Path(__file__).with_name("format_2")) is None
    assert train(config, run, resume=True).solve_rate == 0


class Extended(Navigation):
    n_agents = 2

    def observe(self, e, i):
        return {"steps": self.steps[e]} | super().observe(e, i)


class Reversed(Extended):
    def observe(self, e, i):
        return super().observe(e, i) | {"to_goal": self.pos[e, i] - self.goal[e, i]}


class Unnamed(Extended):
    def observe(self, e, i):
        return [self.goal[e, i] - self.pos[e, i]]


@pytest.mark.parametrize(("cls", "kept"), [(Extended, True), (Reversed, False), (Unnamed, False)])
def test_an_inherited_expert_needs_the_observation_that_it_was_written_for(cls, kept):
    env = swarp.make(cls, device="cpu", observation_noise=0.1, frame_stack=2)
    assert has_expert(env) == kept


@pytest.mark.parametrize("name", registry.names_with("expert"))
def test_a_subclass_that_changes_nothing_keeps_the_expert(name, monkeypatch):
    same = type("Same", (registry.SCENARIOS[name],), {})
    entry = registry._Entry(same, oracle=registry.companion(registry.make_scenario(name), "oracle"))
    monkeypatch.setitem(registry._entries(), "same", entry)
    assert has_expert(swarp.make(same, device="cpu", backend="torch"))


@pytest.mark.parametrize("scenario", ["giveway", pytest.param("tag", marks=pytest.mark.slow)])
def test_torchs_default_dtype_changes_nothing(scenario, tiny, tmp_path):
    def actions(folder):
        train(tiny(scenario, iterations=1), folder)
        train(tiny(scenario, iterations=2), folder, resume=True)
        return load_policy(folder)(swarp.make(scenario, device="cpu").reset())

    expected = actions(tmp_path / "float32")
    torch.set_default_dtype(torch.float64)
    try:
        assert_same(actions(tmp_path / "float64"), expected)
    finally:
        torch.set_default_dtype(torch.float32)
