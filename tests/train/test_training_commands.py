"""`swarp train`, `eval` and `view` on a run, and the examples that train."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from sandbox import sandbox

import swarp.render
from swarp.cli import main
from swarp.evaluation import random_policy
from swarp.scenarios.navigation import Navigation
from swarp.train import Config, held_out, load_policy, save_trajectories
from swarp.train.metrics import Log

pytestmark = pytest.mark.xdist_group("navigation")

EXAMPLES = Path(__file__).parents[2] / "examples"
BRIEF = ["--max-env-steps", "64", "--options", "max_steps=5", "--recipe", "n_envs=8", "steps=8"]
BRIEF += ["eval_episodes=8"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]


def test_runs_get_new_folders_and_can_be_repeated_and_extended(capsys):
    main(["train", "giveway", "--seed", "3", *BRIEF])
    assert capsys.readouterr().out.endswith("Next: swarp eval runs/giveway-1\n")
    main(["train", "--config", "runs/giveway-1/config.json", "--recipe", "gamma=0.5"])
    first, second = Config.load("runs/giveway-1"), Config.load("runs/giveway-2")
    assert second == first.replace(recipe=first.recipe | {"gamma": 0.5})
    assert first.seed == 3
    main(["train", "--resume", "--out", "runs/giveway-1", "--max-env-steps", "128"])
    assert len(Path("runs/giveway-1/metrics.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["train"], "name a scenario"),
        (["train", "givewy"], "Did you mean 'giveway'"),
        (["train", "giveway", "--max-minutes", "0"], "max_minutes must be above"),
        (["train", "giveway", "--seed", "-1"], "seed must be at least"),
        (["train", "giveway", "--device", "tpu"], "device must be"),
        (["train", "giveway", "--recipe", "gama=0.9"], "Did you mean 'gamma'"),
        (["train", "giveway", "--recipe", "n_envs=1", "steps=2"], r"minibatches=\d+ is more"),
        (["train", "giveway", "--recipe", "n_envs=1000000", "steps=4096"], "GiB"),
        (["train", "giveway", "--options", "auto_reset=false"], "cannot set auto_reset"),
        (["train", "giveway", "--recipe", "network=lstm"], "unknown network 'lstm'"),
        (["train", "giveway", "--recipe", "neighbours=2"], "needs network='attention'"),
        (["train", "giveway", "--recipe", "self_play=0.5"], "needs two groups"),
        (["train", "giveway", "--recipe", "share=rivals"], "needs two groups"),
        (["train", "giveway", "--seeds", "1", "1"], "each seed once"),
        (["train", "giveway", "--seeds", "0", "1", "--recipe", "share=rivals"], "needs two"),
        (["report", "."], "there is no run in"),
        (["report", ".", "--plot", "a.gif"], "--plot takes a .png"),
        (["export", ".", "a.onnx"], "not a run"),
        (["eval", "givewy"], "Did you mean 'giveway'"),
        (["eval", "runs/none"], "not a run"),
        (["train", "giveway", "--options", "n_agents=9"], "n_agents must be at most"),
        (["train", "giveway", "--resume"], "name the run's folder"),
        (["train", "--resume", "--out", "nowhere"], "holds a run"),
        (["train", "--config", "nowhere.json"], "there is no nowhere.json"),
        (["eval", "."], "not a run"),
        (["eval", ".", "--episodes", "0"], "episodes must be at least"),
        (["eval", ".", "--trajectories", "no/where.npz"], "a folder that exists"),
        (["view", "."], "not a run"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(args, message, tmp_path):
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(args)
    assert not list(tmp_path.iterdir())


def test_eval_reports_and_saves_the_episodes_that_it_played(learned, capsys):
    saving = ["--trajectories", "t.npz", "--saved-episodes", "5", "--video", "v.gif"]
    main(["eval", str(learned.folder), "--episodes", "5", "--device", "cpu", "--json", *saving])
    report, saved = json.loads(capsys.readouterr().out), np.load("t.npz")
    assert (
        report["policy"]["mean_steps"] == saved["lengths"].mean() < report["random"]["mean_steps"]
    )
    assert report["policy"]["interval"][0] < report["policy"]["solve_rate"] == 1
    assert len(iio.imread("v.gif")) > saved["lengths"][0]
    np.testing.assert_allclose(np.nansum(saved["rewards"], 1).mean(1), saved["returns"], rtol=1e-5)

    env, e = held_out(learned.folder, 5, device="cpu"), int(saved["lengths"].argmin())
    np.testing.assert_array_equal(env.reset(), saved["obs"][:, 0])
    for t in range(steps := saved["lengths"][e]):
        obs = env.step(np.nan_to_num(saved["actions"][:, t]))[0]
    np.testing.assert_array_equal(obs[e], saved["obs"][e, steps])
    np.testing.assert_array_equal(env.state.pos[e], saved["pos"][e, steps])
    assert np.isnan(saved["actions"][e, steps]).all()


class Strained(Navigation):
    """Reports that the solver falls short in every fifth step."""

    def torch_update(self, s):
        s.info["unconverged"] = s.steps % 5 == 0


@pytest.mark.slow
def test_train_and_eval_give_the_share_of_unconverged_steps(capsys):
    swarp.register_scenario("strained", Strained)
    main(["train", "strained", "--out", "run", *[a.replace("steps=8", "steps=10") for a in BRIEF]])
    assert "solver fell short in 20% of the steps" in capsys.readouterr().out
    main(["eval", "run", "--episodes", "4"])
    assert "policy: the physics solver fell short in 20% of the steps" in capsys.readouterr().out


def test_eval_gives_each_groups_return_and_the_tasks_metrics(capsys):
    main(["eval", "tag", "--episodes", "1", "--json", "--options", "max_steps=3", "backend=torch"])
    report = json.loads(capsys.readouterr().out)["expert"]
    env = swarp.make("tag", seed=0, env_offset=2**41, backend="torch")
    policy, obs, rewards, alive = swarp.expert(env), env.reset(), 0, 0
    for _ in range(3):
        obs, reward, _, _, info = env.step(policy(obs))
        rewards, alive = rewards + reward[0], alive + info["alive"].float().mean() / 3
    expected = {"pursuers": float(rewards[:3].mean()), "evaders": float(rewards[3])}
    assert report["group_returns"] == pytest.approx(expected)
    assert report["metrics"]["alive"] == pytest.approx(float(alive))


def test_a_task_with_no_expert_and_no_success_is_judged_by_return(tiny, capsys):
    Path("given.json").write_text(tiny("Duel", 2, env={"action_mode": "discrete"}).to_json())
    main(["train", "--config", "given.json", "--out", "run"])
    main(["eval", "run", "--episodes", "4", "--trajectories", "t.npz"])
    main(["eval", "run", "--against", "run", "--episodes", "4"])
    main(["eval", "Duel", "--episodes", "4", "--options", "action_mode=discrete", "max_steps=2"])
    out = capsys.readouterr().out
    for words in ("the budget is spent", "of blue", "draws", "no expert, so this is random play"):
        assert words in out
    assert "solve" not in out
    assert set(np.unique(np.load("t.npz")["actions"])) <= set(range(9))


def test_trajectories_of_shaped_agents_hold_their_outlines():
    model = swarp.DifferentialDrive(shape=swarp.Box(size=(0.3, 0.1)))
    env = sandbox(swarp.WorldConfig(agents=[model], substeps=1), backend="torch", max_steps=2)
    save_trajectories(env, random_policy(env), "t.npz")
    for name in ("heading", "radius", "outline"):
        np.testing.assert_array_equal(np.load("t.npz")[name][:, 2], env.state[name])


def test_a_resumed_log_takes_new_metrics_and_lacks_old_ones(tmp_path):
    log = Log(tmp_path, [{"a": 1, "b": 2}], tensorboard=False)
    log.add({"c": 5, "a": 3})
    assert Path("metrics.csv").read_text() == "a,b,c\n1,2,\n3,,5\n"
    assert [list(row) for row in log.rows] == [["a", "b", "c"]] * 2


def test_view_plays_the_runs_policy(learned, monkeypatch):
    shown = []
    monkeypatch.setattr(swarp.render.Viewer, "__init__", lambda _, *args, **k: shown.extend(args))
    monkeypatch.setattr(swarp.render.Viewer, "run", lambda _: None)
    main(["view", str(learned.folder)])
    env, policy = shown
    assert torch.equal(policy(obs := env.reset()), load_policy(learned.folder)(obs))


@pytest.mark.slow
def test_a_scenario_in_a_file_trains_and_a_run_cannot_bring_its_own_code(tmp_path):
    def command(*args, cwd=tmp_path):
        code = "import swarp.cli; swarp.cli.main()"
        done = subprocess.run([sys.executable, "-Pc", code, *args], cwd=cwd, capture_output=True)
        return (done.stdout + done.stderr).decode()

    Path("line.py").write_text(
        "import swarp.train, torch\n"
        "swarp.train.register_network('line', lambda a, b, width: torch.nn.Linear(a, b))\n"
    )
    Path("mine.py").write_text(
        "import swarp\nswarp.register_scenario('mine', 'swarp.scenarios.giveway:GiveWay')\n"
    )
    assert "Next" in command("train", "mine.py", "--out", "away/run", *BRIEF, "network=line.py")
    assert "95% interval" in command("eval", "away/run", "--episodes", "4")
    shutil.copy("mine.py", "away/run")
    assert "not registered" in command("eval", "run", cwd=tmp_path / "away")


def test_the_scripts_train_and_evaluate(learned, capsys):
    example("marl_train")("navigation", max_minutes=1e-9, out=Path("run"))
    assert "after 4,096 env-steps" in capsys.readouterr().out
    example("marl_eval")(learned.folder, episodes=16)
    assert "policy: solves 1.000" in capsys.readouterr().out


@pytest.mark.slow
def test_the_plain_torchrl_recipe_learns_navigation():
    with torch.random.fork_rng():
        assert example("pusht_torchrl")("navigation", iterations=15, n_envs=256) >= 0.5


@pytest.mark.slow
def test_gradients_alone_learn_navigation(capsys):
    with torch.random.fork_rng():
        example("diffsim_train")(("navigation",), mappo=False)
    assert float(capsys.readouterr().out.split()[3]) >= 0.98
