"""A run's folder: what is in it, and that nothing in it is lost."""

import csv
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from twins import assert_same

import swarp
from swarp.train import Config, evaluate, held_out, load_policy, run, storage, train
from swarp.train.trainer import Trainer

pytestmark = pytest.mark.xdist_group("navigation")

PACED = {"pace": 0.2}


def metrics(folder):
    with (folder / "metrics.csv").open(newline="") as file:
        return [row | {"seconds": ""} for row in csv.DictReader(file)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def assert_same_run(ours, theirs):
    assert metrics(ours) == metrics(theirs)
    for name, part in (("policy.pt", ["actors"]), ("checkpoint.pt", ["trainer", "learners"])):
        pair = [storage.load(folder / name) for folder in (ours, theirs)]
        for key in part:
            pair = [each[key] for each in pair]
        assert_same(*pair)


@pytest.fixture(scope="module")
def whole(tiny, tmp_path_factory):
    return train(tiny(recipe=PACED), tmp_path_factory.mktemp("whole")).folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def test_navigation_is_learned_and_training_then_stops(learned):
    assert learned.solved
    assert learned.env_steps < 1_500_000
    rates = {who: played.solve_rate for who, played in evaluate(learned.folder).items()}
    assert rates["policy"] >= 0.99
    assert rates["expert"] >= 0.95
    assert rates["random"] <= 0.01


def test_a_policy_follows_its_input_and_fits_other_teams(learned):
    policy, obs = load_policy(learned.folder), held_out(learned.folder, 3).reset()
    actions = policy(obs)
    assert actions.shape == (3, 4, 2)
    assert not actions.requires_grad
    torch.testing.assert_close(policy(obs[1, :3]), actions[1, :3])
    torch.testing.assert_close(policy(obs.double().cpu().numpy()).float(), actions.cpu())
    assert policy(obs.double()).dtype == torch.float64
    with pytest.raises(ValueError, match=r"ends in \[18\], got torch.float32 \[3, 4, 17\]"):
        policy(obs[..., 1:])


def test_training_validation_and_held_out_episodes_differ(tiny, whole):
    trainer = Trainer(tiny().resolved(), run.ranks_on("cpu").__enter__())
    envs = trainer.env, trainer.eval_env, held_out(whole, 8)
    keys = [env.state.episode_key.cpu() for env in envs if env.reset(0) is not None]
    assert len(torch.cat(keys).unique()) == 24


def test_a_run_writes_its_config_metrics_and_curve(whole):
    assert set(contents(whole)) == {
        *("config.json", "checkpoint.pt", "policy.pt", "metrics.csv", "curve.png")
    }
    config, rows = json.loads((whole / "config.json").read_text()), metrics(whole)
    assert config["env"].keys() >= swarp.make_scenario("giveway").options().keys()
    assert config["recipe"].keys() == swarp.train.Recipe.hints.keys()
    assert [row["env_steps"] for row in rows] == [str(64 * k) for k in range(1, 7)]
    assert [bool(row["eval/solve_rate"]) for row in rows] == [False, True] * 3
    assert 1.5 < float(rows[0]["info/distance"]) < 2
    assert rows[0].keys() >= {"info/collisions", "skipped", "difficulty"}


def test_a_saved_config_repeats_the_run_and_another_seed_does_not(whole, tmp_path):
    generators = torch.get_rng_state()
    assert_same_run(train(Config.load(whole), tmp_path / "again").folder, whole)
    assert metrics(train(Config.load(whole).replace(seed=1), tmp_path / "b").folder) != metrics(
        whole
    )
    assert_same(torch.get_rng_state(), generators)


def test_the_best_policy_is_kept_and_not_the_last(tiny, tmp_path, monkeypatch):
    counts, seen = iter([2, 5, 3]), []

    def judged(trainer):
        seen.append(trainer.policy.actors["agents"].network.first.weight.detach().clone())
        solved = torch.arange(8) < next(counts)
        return swarp.evaluation.Episodes(solved, solved.float(), solved.long(), solved.long())

    monkeypatch.setattr(Trainer, "evaluate", judged)
    assert train(tiny(), tmp_path).solve_rate == 5 / 8
    assert_same(
        storage.load(tmp_path / "policy.pt")["actors"]["agents"]["network.first.weight"], seen[1]
    )


@pytest.mark.parametrize("stop", [1, 3, 6])
def test_an_interrupted_run_resumes_to_the_same_bits(tiny, whole, tmp_path, stop):
    def interrupt(row):
        if row["iteration"] == stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tiny(recipe=PACED), tmp_path, report=interrupt)
    redone = []
    train(tiny(recipe=PACED), tmp_path, resume=True, report=lambda r: redone.append(r["iteration"]))
    assert redone[0] == (stop - 1) // 2 * 2 + 1
    assert_same_run(tmp_path, whole)


@pytest.mark.slow
def test_a_run_is_locked_until_it_is_killed_and_then_resumes(tiny, tmp_path):
    endless = tiny(iterations=10**6, recipe={"eval_every": 1})
    (tmp_path / "given.json").write_text(endless.to_json())
    folder, reference = tmp_path / "run", tmp_path / "reference"
    command = ["-m", "swarp", "train", "--config", tmp_path / "given.json", "--out", folder]
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        try:
            while not ((folder / "metrics.csv").exists() and len(metrics(folder)) > 3):
                assert process.poll() is None
                time.sleep(0.05)
            with pytest.raises(RuntimeError, match="another process"):
                train(endless, folder, resume=True)
        finally:
            process.kill()
    saved = storage.load(folder / "checkpoint.pt")["trainer"]["iteration"]
    assert saved >= len(metrics(folder)) - 1
    bounded = endless.replace(max_env_steps=64 * (saved + 2))
    assert_same_run(train(bounded, folder, resume=True).folder, train(bounded, reference).folder)


def test_a_slow_run_is_saved_between_evaluations(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0.0)
    saved = []

    def look(row):
        saved.append(storage.load(tmp_path / "checkpoint.pt")["trainer"]["iteration"])

    train(tiny(iterations=3, recipe={"eval_every": 100}), tmp_path, report=look)
    assert saved == [0, 1, 2]


def test_time_runs_out_with_a_policy_and_stays_spent(tiny, tmp_path):
    config = tiny(iterations=10**6, max_minutes=1e-9)
    assert train(config, tmp_path).env_steps == train(config, tmp_path, resume=True).env_steps == 64
    assert load_policy(tmp_path)(torch.zeros(30)).shape == (2,)


def test_a_failed_write_leaves_the_old_file(copy, monkeypatch):
    def fail(contents, file):
        file.write(b"half")
        raise OSError("no space left")

    before = contents(copy)
    monkeypatch.setattr(torch, "save", fail)
    with pytest.raises(OSError, match="no space"):
        storage.save(copy / "checkpoint.pt", {})
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("changes", "resume", "message"),
    [
        ({}, False, "holds a run"),
        ({"seed": 1}, True, "has seed=0, not 1"),
        ({"env": {"n_agents": 3}}, True, "has n_agents=4, not 3"),
        ({"recipe": {"pace": 0.3}}, True, "has pace=0.2, not 0.3"),
        ({"scenario": "navigation"}, True, "has scenario='giveway'"),
    ],
)
def test_a_run_is_never_overwritten(tiny, copy, changes, resume, message):
    before = contents(copy)
    with pytest.raises((FileExistsError, ValueError), match=message):
        train(tiny(**{"recipe": PACED} | changes), copy, resume=resume)
    assert contents(copy) == before


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_of_other_files_is_refused(tiny, tmp_path, resume):
    (tmp_path / "metrics.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "metrics.csv"):
        with pytest.raises(FileExistsError, match="not an empty folder"):
            train(tiny(), out, resume=resume)
    assert contents(tmp_path) == {"metrics.csv": b"mine"}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def flip_a_weight(path):
    stored, data = storage.load(path), path.read_bytes()
    actor = (
        stored["actors"]["agents"]
        if "actors" in stored
        else stored["trainer"]["learners"][0]["actor"]
    )
    place = data.index(actor["network.first.weight"].numpy().tobytes())
    path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])


DAMAGE = {
    "not a zip": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "is not a zip": lambda path: path.write_bytes(pickle.dumps(Trap(path.parent / "ran"))),
    "no pickled code": lambda path: torch.save({"format": Trap(path.parent / "ran")}, path),
    "format 4": lambda path: torch.save(storage.load(path) | {"format": 4}, path),
    "it lacks": lambda path: torch.save({"format": 1}, path),
    "damaged": flip_a_weight,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_foreign_file_is_refused_by_name(tiny, copy, message):
    for name in ("policy.pt", "checkpoint.pt"):
        DAMAGE[message](copy / name)
    before = contents(copy)
    with pytest.raises(ValueError, match=f"policy.pt: .*{message}"):
        load_policy(copy)
    with pytest.raises(ValueError, match=f"checkpoint.pt: .*{message}"):
        train(tiny(iterations=8, recipe=PACED), copy, resume=True)
    assert contents(copy) == before


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_a_stored_run_plays_and_resumes(tmp_path, stored):
    folder = shutil.copytree(Path(__file__).parent / stored, tmp_path / "run")
    assert evaluate(folder, 256)["policy"].solve_rate >= 0.6
    config = Config.load(folder)
    assert config.hyperparameters().optimizer == "adam"
    # As a script does that names only the scenario, and whose defaults have since changed.
    longer = config.replace(recipe={}, max_env_steps=config.max_env_steps + 1, max_minutes=1e6)
    assert train(longer, folder, resume=True).env_steps > config.max_env_steps
    *_, before, after = metrics(folder)
    assert float(after["eval/solve_rate"]) >= 0.6
    for name in (name for name in after if name.endswith("value_loss")):
        assert float(after[name]) < 2 * float(before[name])


def test_each_weight_of_a_stored_run_keeps_its_own_moments():
    path = Path(__file__).parent / "format_2/checkpoint.pt"
    trainer = Trainer(Config.load(path.parent).resolved(), run.ranks_on("cpu").__enter__())
    trainer.load_state_dict(storage.load(path)["trainer"])
    old, learner = torch.load(path)["trainer"]["learners"][1], trainer.learners["listener"]
    names = ("low", "high", "normalizer")
    weights = [w for name, w in old["actor"].items() if not name.startswith(names)]
    weights += old["critic"].values()
    assert [w.shape for w in weights] == [each["exp_avg"].shape for each in old["adam"].values()]
    assert_same(learner.optimizer.weights, torch.cat([w.flatten() for w in weights]))
    squares = [each["exp_avg_sq"].flatten() for each in old["adam"].values()]
    assert_same(learner.optimizer.state_dict()["square"], torch.cat(squares))


@pytest.mark.xdist_group("tag")
def test_each_group_has_a_policy_and_resumes_bit_for_bit(tiny, tmp_path):
    whole = train(tiny("tag"), tmp_path / "whole").folder
    train(tiny("tag", iterations=4), tmp_path / "cut")
    train(tiny("tag"), tmp_path / "cut", resume=True)
    assert_same_run(tmp_path / "cut", whole)
    actors = storage.load(whole / "policy.pt")["actors"]
    widths = {name: actor["network.first.weight"].shape[1] for name, actor in actors.items()}
    assert widths == {"pursuers": 21, "evaders": 13}
    actions = load_policy(whole)(swarp.make("tag", n_envs=2, device="cpu").reset())
    assert actions.any(-1).tolist() == [[True, True, True, True, False]] * 2


def test_tensorboard_gets_the_same_metrics(tiny, tmp_path):
    train(tiny(iterations=2, tensorboard=True), tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("reward")
    expected = [(int(row["env_steps"]), float(row["reward"])) for row in metrics(tmp_path)]
    assert [(e.step, pytest.approx(e.value, rel=1e-4)) for e in events] == expected


def test_nested_options_survive_the_config_file(tmp_path):
    lidar = swarp.Lidar(n_rays=5, walls=False)
    path = tmp_path / "config.json"
    path.write_text(Config(scenario="navigation", env={"lidar": lidar}).resolved().to_json())
    assert swarp.make_scenario("navigation", **Config.load(path).env).lidar == lidar


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_reads_as_editors_save_it(whole, tmp_path, encoding):
    text = "\n\n" + (whole / "config.json").read_text().replace("  ", "\t")
    (tmp_path / "config.json").write_text(text, encoding, newline="\r\n")
    assert Config.load(tmp_path) == Config.load(whole)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1"),
        ("[]", "a JSON object"),
        ("[" * 10**5, "recursion"),
        ('{"format": 3}', "format 3"),
        ('{"Scenario": "giveway"}', "Did you mean 'scenario'"),
        ('{"scenario": "giveway", "seed": 1, "seed": 2}', "'seed' twice"),
        ('{"scenario": "giveway", "recipe": {"gamma": 2}}', "gamma must be at most"),
        ('{"scenario": "giveway", "env": []}', "env must map"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_config_is_refused_with_its_name(tmp_path, text, message):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(ValueError, match=f"mine.json: .*{message}"):
        Config.load(tmp_path / "mine.json")
