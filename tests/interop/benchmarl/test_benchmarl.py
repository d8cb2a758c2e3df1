"""`SwarpTask` in real experiments. They run apart, on the older TorchRL that BenchMARL needs."""

import math
import runpy
from pathlib import Path

import pytest
from paid import BUILT_IN

pytest.importorskip("benchmarl.experiment")

from benchmarl.algorithms import MappoConfig, MasacConfig, QmixConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from torchrl.envs import check_env_specs

from swarp.interop.benchmarl import SwarpTask

EXAMPLE = Path(__file__).parents[3] / "examples" / "benchmarl_experiment.py"


class Batches(Callback):
    def __init__(self):
        super().__init__()
        self.kept = []

    def on_batch_collected(self, batch):
        self.kept.append(batch.clone())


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
    task = SwarpTask(name, max_steps=3)
    experiment = Experiment(task, algorithm.get_from_yaml(), MlpConfig.get_from_yaml(), 0, config)
    experiment.run()
    assert len(experiment.group_policies) == 2
    assert math.isfinite(experiment.mean_return)


@pytest.mark.parametrize("global_state", [False, True])
@pytest.mark.parametrize("algorithm", [MappoConfig, MasacConfig, QmixConfig])
def test_an_experiment_trains_on_whole_episodes(algorithm, global_state, config):
    task, batches = SwarpTask("paid", max_steps=3, global_state=global_state), Batches()
    experiment = Experiment(
        task, algorithm.get_from_yaml(), MlpConfig.get_from_yaml(), 0, config, callbacks=[batches]
    )
    experiment.run()
    assert experiment.mean_return == 3
    assert (experiment.state_spec is not None) == global_state
    assert len(batches.kept) == 2
    for batch in batches.kept:
        assert batch["next", "truncated"][..., 0].tolist() == [[False, False, True] * 2] * 2
        assert not batch["next", "terminated"].any()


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
