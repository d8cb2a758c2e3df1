"""`SwarpTask` in real experiments. They run apart, on the older TorchRL that BenchMARL needs."""

import importlib.util
import math
import pickle
import runpy
from pathlib import Path

import imageio.v3 as iio
import pytest
from paid import BUILT_IN, Paid

pytest.importorskip("benchmarl.experiment")

from benchmarl.algorithms import MappoConfig, MasacConfig, QmixConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import GnnConfig, MlpConfig
from torch_geometric.nn import GATv2Conv
from torchrl.envs import check_env_specs

import swarp
from swarp.interop.benchmarl import SwarpTask
from swarp.registry import SUITES

EXAMPLE = Path(__file__).parents[3] / "examples" / "benchmarl_experiment.py"
RADIUS_SEARCHES = ("pyg_lib", "torch_cluster")


class Batches(Callback):
    def __init__(self):
        super().__init__()
        self.kept = []

    def on_batch_collected(self, batch):
        self.kept.append(batch.clone())


class Starts(Callback):
    """Where the first agent is whenever an episode of one step starts."""

    def __init__(self):
        super().__init__()
        self.trained, self.evaluated = [], []

    def on_batch_collected(self, batch):
        self.trained += batch["agents", "observation"][..., 0, 0].flatten().tolist()

    def on_evaluation_end(self, rollouts):
        self.evaluated += [each["agents", "observation"][0, 0, 0].item() for each in rollouts]


def run(task, config, model=None, algorithm=MappoConfig, callback=None):
    mlp = MlpConfig.get_from_yaml
    callbacks = [callback] if callback else []
    experiment = Experiment(
        task, algorithm.get_from_yaml(), model or mlp(), 0, config, mlp(), callbacks
    )
    experiment.run()
    return experiment


def test_the_ported_tasks_are_benchmarls_with_its_keywords_and_defaults():
    from benchmarl.environments import VmasTask

    assert sorted(task.name.lower() for task in VmasTask) == SUITES["vmas"]
    for task in VmasTask:
        config = dict(task.get_from_yaml().config)
        scenario = swarp.make_scenario(f"vmas_{task.name.lower()}")
        assert config.pop("max_steps") == scenario.horizon
        assert config == scenario.keywords()


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_is_a_task(name):
    task = SwarpTask(name, max_steps=7)
    env = task.get_env_fun(2, True, 0, "cpu")()
    check_env_specs(env)
    assert task.max_steps(env) == 7
    assert task.state_spec(env) is None
    groups = env.env.groups.acting
    assert set(task.observation_spec(env).keys(True, True)) == {(g, "observation") for g in groups}
    for name, members in groups.items():
        assert task.action_spec(env)[name, "action"].shape == (len(members.agents), members.act_dim)


@pytest.fixture
def config(tmp_path):
    config = ExperimentConfig.get_from_yaml()
    config.max_n_iters, config.loggers, config.save_folder = 2, [], str(tmp_path)
    config.on_policy_n_envs_per_worker = config.off_policy_n_envs_per_worker = 2
    config.on_policy_collected_frames_per_batch = config.off_policy_collected_frames_per_batch = 12
    config.on_policy_minibatch_size = config.off_policy_train_batch_size = 6
    config.on_policy_n_minibatch_iters = config.off_policy_n_optimizer_steps = 1
    config.evaluation_interval, config.off_policy_memory_size, config.render = 12, 100, False
    return config


@pytest.mark.parametrize("algorithm", [MappoConfig, QmixConfig])
@pytest.mark.parametrize("name", ["tag", "speaker_listener"])
def test_an_experiment_trains_a_policy_for_each_group(name, algorithm, config):
    experiment = run(SwarpTask(name, max_steps=3), config, algorithm=algorithm)
    assert len(experiment.group_policies) == 2
    assert math.isfinite(experiment.mean_return)


@pytest.mark.parametrize("global_state", [False, True])
@pytest.mark.parametrize("algorithm", [MappoConfig, MasacConfig, QmixConfig])
def test_an_experiment_trains_on_whole_episodes(algorithm, global_state, config):
    task, batches = SwarpTask("paid", max_steps=3, global_state=global_state), Batches()
    experiment = run(task, config, algorithm=algorithm, callback=batches)
    assert experiment.mean_return == 3
    assert (experiment.state_spec is not None) == global_state
    assert len(batches.kept) == 2
    for batch in batches.kept:
        assert batch["next", "truncated"][..., 0].tolist() == [[False, False, True] * 2] * 2
        assert not batch["next", "terminated"].any()


def test_evaluation_is_on_unseen_starts_and_repeats_with_the_seed(config):
    config.evaluation_episodes = config.on_policy_n_envs_per_worker
    first, again = Starts(), Starts()
    for starts in (first, again):
        run(SwarpTask("paid", max_steps=1), config, callback=starts)
    assert len({*first.trained, *first.evaluated}) == 24 + 4
    assert (first.trained, first.evaluated) == (again.trained, again.evaluated)


def test_a_resumed_experiment_goes_on_to_new_episodes(config, tmp_path):
    config.checkpoint_at_end, before, after = True, Starts(), Starts()
    run(SwarpTask("paid", max_steps=1), config, callback=before)
    [checkpoint] = tmp_path.rglob("checkpoint_*.pt")
    config.restore_file, config.max_n_iters = str(checkpoint), 3
    run(SwarpTask("paid", max_steps=1), config, callback=after)
    assert len(set(after.trained) - set(before.trained)) == 12 - 2  # each env had begun an episode


@pytest.mark.parametrize(
    ("name", "option", "keys", "topology"),
    [
        ("navigation", "named_observations", ("pos", "vel"), "full"),
        ("tag", "positions", ("position", "velocity"), "full"),
        ("navigation", "named_observations", ("pos", "vel"), "from_pos"),
        ("giveway", "positions", ("position", "velocity"), "from_pos"),
    ],
)
def test_a_gnn_trains_on_positions_and_velocities(name, option, keys, topology, config):
    if topology == "from_pos" and not any(map(importlib.util.find_spec, RADIUS_SEARCHES)):
        pytest.skip(f"PyG needs one of {RADIUS_SEARCHES} for this, and PyPI has a wheel of neither")
    gnn = GnnConfig(
        topology=topology,
        self_loops=True,
        gnn_class=GATv2Conv,
        position_key=keys[0],
        velocity_key=keys[1],
        pos_features=2,
        vel_features=2,
        exclude_pos_from_node_features=True,
        edge_radius=1.0,
    )
    assert math.isfinite(
        run(SwarpTask(name, max_steps=3, **{option: True}), config, gnn).mean_return
    )


def test_the_csv_logger_gets_a_video_of_an_evaluation(config, tmp_path):
    config.loggers, config.render, config.max_n_iters = ["csv"], True, 1
    run(SwarpTask("navigation", max_steps=6), config)
    [video] = tmp_path.rglob("eval_video_0.mp4")
    frames = iio.imread(video, plugin="FFMPEG")
    assert frames.shape == (5, 600, 600, 3)
    assert frames[0].std() > 0


class Early(Paid):
    """Solved at the second step, unless the episode is cut short."""

    def torch_success(self, s):
        return s.steps == 2


def test_each_variant_has_its_own_name_and_share_of_episodes_solved(config):
    config.loggers, config.max_n_iters, solved = ["csv"], 1, {}
    for steps in (1, 3):
        experiment = run(SwarpTask(Early, max_steps=steps), config)
        [log] = experiment.folder_name.rglob("collection_info_success.csv")
        solved[experiment.task_name] = log.read_text().strip()
    assert solved == {"early-max_steps=1": "0,0.0", "early-max_steps=3": "0,1.0"}
    names = {SwarpTask("maze", map=f"maps/{name}.map").name for name in "ab"}
    assert len(names) == 2
    assert not any("/" in name for name in names)


def test_a_task_that_was_saved_under_its_name_alone_loads():
    old = SwarpTask("paid")
    old.__dict__ = {"name": "paid", "config": {"slope": 1.0}}
    assert pickle.loads(pickle.dumps(old)) == SwarpTask("paid", slope=1.0)


def test_the_example_runs_and_its_checkpoint_loads(tmp_path):
    main = runpy.run_path(str(EXAMPLE))["main"]
    experiment = main(iterations=1, n_envs=2, epochs=1, out=tmp_path)
    assert math.isfinite(experiment.mean_return)
    [checkpoint] = tmp_path.rglob("checkpoint_*.pt")
    assert Experiment.reload_from_file(str(checkpoint)).task == SwarpTask("navigation")


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="navigation"):
        SwarpTask("navigaton")
    with pytest.raises(TypeError, match="experiment chooses n_envs"):
        SwarpTask("navigation", n_envs=3)
    assert not SwarpTask("paid", mixed=True).supports_discrete_actions()
