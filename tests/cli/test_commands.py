import json
import os
import re
import subprocess
import sys

import pytest

from swarp.benchmark import throughput
from swarp.cli import main
from swarp.cli.common import parse_options
from swarp.scenarios import SCENARIOS
from swarp.scenarios.navigation.oracle import Navigation as NavigationOracle


def python(*args, cwd, **env):
    paths = os.pathsep.join([str(cwd), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": paths} | env
    return subprocess.run([sys.executable, *args], cwd=cwd, env=env, capture_output=True, text=True)


def solve_rate(output):
    return float(re.search(r"solve rate: (\S+)", output)[1])


def test_demo_reports_the_experts_solve_rate(tmp_path):
    done = python("-m", "swarp", "demo", "giveway", "--envs", "64", cwd=tmp_path)
    assert done.stderr == ""
    assert solve_rate(done.stdout) >= 0.95
    assert re.search(r"env-steps/s: [\d,]+", done.stdout)


def test_demo_passes_options_on(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    main(["demo", "giveway", "--envs", "8", "--options", "max_steps=5"])
    assert solve_rate(capsys.readouterr().out) == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["demo", "givewy"], "Did you mean 'giveway'"),
        (["demo", "missing.py"], "no file missing.py"),
        (["demo", "giveway", "--envs", "0"], "n_envs must be at least 1"),
        (["demo", "giveway", "--options", "dificulty=1"], "Did you mean 'difficulty'"),
        (["demo", "giveway", "--options", "difficulty"], "name=value"),
        (["new", "My Task"], "lower-case"),
        (["new", "class"], "no keyword"),
        (["new", "giveway"], "already a scenario"),
        (["new", "random"], "Python module"),
    ],
)
def test_bad_input_gets_one_line(args, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(args)
    assert not list(tmp_path.iterdir())


def test_options_are_literals_or_text():
    pairs = ["a=3", " b = 0.5", "c=force", "d=FALSE", "e={'n_rays': 8}", "f=__import__('os')"]
    expected = {
        "a": 3,
        "b": 0.5,
        "c": "force",
        "d": False,
        "e": {"n_rays": 8},
        "f": "__import__('os')",
    }
    assert parse_options(pairs) == expected


def test_list_shows_every_scenario_and_its_defaults(capsys):
    main(["list"])
    out = capsys.readouterr().out
    assert all(f"{name}: " in out for name in SCENARIOS)
    assert "cannot be loaded" not in out
    assert "use_priority=False" in out
    main(["list", "giveway"])
    assert "Observation" in capsys.readouterr().out


@pytest.mark.slow
def test_a_new_scenario_passes_its_test_and_reaches_every_command(tmp_path):
    main(["new", "my_task", "--directory", str(tmp_path)])
    source = tmp_path / "my_task.py"
    assert len(source.read_text().splitlines()) <= 60
    tested = python("-m", "pytest", "-q", "test_my_task.py", cwd=tmp_path)
    assert tested.returncode == 0, tested.stdout
    assert (
        solve_rate(python("-m", "swarp", "demo", "my_task.py", "--envs", "64", cwd=tmp_path).stdout)
        > 0.9
    )

    metadata = tmp_path / "my_task-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-task\nVersion: 1.0\n")
    points = "[swarp.scenarios]\nmy_task = my_task:MyTask\nbroken = no_such_module:Task\n"
    (metadata / "entry_points.txt").write_text(points)
    listed = python("-m", "swarp", "list", cwd=tmp_path).stdout
    assert "my_task: Each agent reaches" in listed
    assert "broken: cannot be loaded" in listed
    assert (
        "under the expert"
        in python("-m", "swarp", "demo", "my_task", "--envs", "8", cwd=tmp_path).stdout
    )

    source.write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        main(["new", "my_task", "--directory", str(tmp_path)])
    assert source.read_text() == "mine"


@pytest.mark.parametrize("flags", [[], ["--policy"]])
def test_the_benchmark_reports_each_cell_of_its_grid(flags, capsys):
    grid = ["--scenario", "navigation", "giveway", "--envs", "2", "5"]
    throughput.main([*grid, "--seconds", "0", "--json", *flags])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["scenario"], row["n_envs"], row["oracle"]) for row in rows] == [
        (name, n_envs, "ok") for name in ("navigation", "giveway") for n_envs in (2, 5)
    ]
    for row in rows:
        assert row["env_steps_per_s"] == pytest.approx(1e6 * row["n_envs"] / row["step_us"])


def test_the_benchmark_times_nothing_that_disagrees_with_its_oracle(monkeypatch):
    observe = NavigationOracle.observe
    monkeypatch.setattr(NavigationOracle, "observe", lambda self, s: observe(self, s) + 0.1)
    with pytest.raises(SystemExit, match="oracle disagrees"):
        throughput.main(["--envs", "4", "--seconds", "0"])


def test_subpackages_need_no_import_of_their_own(tmp_path):
    code = "import swarp; print(swarp.testing.check_scenario.__name__, *swarp.scenarios.SCENARIOS)"
    assert python("-c", code, cwd=tmp_path).stdout.startswith("check_scenario navigation")
