"""`swarp report` and `swarp export`."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from swarp.cli import main
from swarp.train import Config, evaluate, held_out, load_policy, train
from swarp.train.comparison import ALL_TASKS, NORMALISED, Comparison, Run, estimate

pytestmark = pytest.mark.xdist_group("navigation")


def test_the_interquartile_mean_drops_the_ends_and_its_interval_has_the_known_width():
    assert estimate(np.array([-99.0, 0, 1, 2, 3, 6, 7, 99])).mean == 3
    assert np.isnan(estimate(np.array([1.0])).low)
    # The mean of the middle half of n uniform draws has the variance 1 / (6 n).
    _, low, high = estimate(np.linspace(0, 1, 400))
    assert (high - low) / 2 == pytest.approx(1.96 * (6 * 400) ** -0.5, rel=0.08)
    # Seeds are drawn within each task, so the gap between tasks adds no width.
    assert estimate(np.zeros(4), np.ones(4)) == (0.5, 0.5, 0.5)


def made_up(seed, score, steps, recipe, **env):
    config = Config(scenario="navigation", seed=seed, recipe=recipe, env=env)
    curve = np.linspace(0.0, score, len(steps))
    return Run(Path(str(seed)), config, np.array(steps), {"return": curve}, {"return": score})


def test_runs_are_grouped_by_what_differs_and_pooled_over_tasks():
    runs = [
        made_up(seed, n_agents * share, steps, {"critic": critic, "width": 8}, n_agents=n_agents)
        for n_agents in (2, 8)
        for critic, share, steps in (("team", 1.0, [10, 20]), ("agent", 0.25, [10, 20, 30]))
        for seed in (0, 1)
    ]
    comparison = Comparison(runs)
    rows = comparison.summary()
    assert rows[1][:3] == ("navigation n_agents=2", "critic=agent", 2)
    pooled = {method: scores[NORMALISED].mean for task, method, _, scores in rows[4:]}
    assert (rows[4][0], pooled) == (ALL_TASKS, {"critic=team": 1.0, "critic=agent": 0.25})
    assert comparison.marl_eval()["swarp"]["navigation n_agents=8"]["critic=team"]["seed_1"] == {
        "step_1": {"step_count": 10, "return": [0.0]},
        "step_2": {"step_count": 20, "return": [8.0]},
        "step_3": {"step_count": 30, "return": [8.0]},
        "absolute_metrics": {"return": [8.0]},
    }
    with pytest.raises(ValueError, match="the same task, recipe and seed"):
        Comparison([*runs, runs[0]])


def test_seeds_are_trained_resumed_and_reported(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("given.json").write_text(tiny(iterations=2, recipe={"target": None}).to_json())
    main(["train", "--config", "given.json", "--seeds", "3", "--out", "all"])
    assert capsys.readouterr().out.endswith("Next: swarp report all\n")
    with pytest.raises(SystemExit, match="seed-3 holds a run"):
        main(["train", "--config", "given.json", "--seeds", "5", "3", "--out", "all"])
    main(["train", "--resume", "--seeds", "3", "5", "--out", "all"])
    assert Config.load("all/seed-5") == Config.load("all/seed-3").replace(seed=5)
    capsys.readouterr()
    main(["report", "all", "all/seed-3", "--episodes", "4", "--json", "r.json", "--plot", "r.svg"])
    returns = [float(evaluate(f"all/seed-{k}", 4)["policy"].returns.mean()) for k in (3, 5)]
    assert f"{np.mean(returns):.3f} ({min(returns):.3f} to" in capsys.readouterr().out
    seeds = json.loads(Path("r.json").read_text())["swarp"]["giveway"]["ppo"]
    assert seeds["seed_5"]["absolute_metrics"] == {"return": returns[1:], "solve_rate": [0.0]}
    assert "<svg" in Path("r.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "recipe", "env"),
    [
        ("navigation", {}, {}),
        ("navigation", {"network": "attention", "neighbours": 2}, {"action_mode": "discrete"}),
        ("tag", {"network": "gru", "share": "none"}, {}),
    ],
)
def test_an_exported_policy_acts_as_the_loaded_one(tiny, tmp_path, scenario, recipe, env):
    train(tiny(scenario, 2, recipe, env | {"backend": "torch"}), run := tmp_path / "run")
    main(["export", str(run), str(file := tmp_path / "policy.onnx")])
    assert str(Path(__file__).parents[2]).encode() not in file.read_bytes()
    session, policy = onnxruntime.InferenceSession(file), load_policy(run)
    for n_envs, n_agents in ((1, policy.n_agents or 1), (5, None)):
        world = held_out(run, n_envs, device="cpu")
        obs, inputs = world.reset()[:, :n_agents], {}
        if policy.memory_size:
            inputs["memory"] = np.zeros((*obs.shape[:2], policy.memory_size), np.float32)
        policy.reset()
        for _ in range(3):
            actions, *memory = session.run(None, inputs | {"obs": obs.numpy()})
            torch.testing.assert_close(torch.from_numpy(actions), policy(obs))
            inputs = dict(zip(inputs, memory, strict=True))
