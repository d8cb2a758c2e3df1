"""Train MAPPO on a swarp scenario with BenchMARL."""

from pathlib import Path

import tyro
from benchmarl.algorithms import MappoConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig

from swarp.interop.benchmarl import SwarpTask


def main(
    scenario: str = "navigation",
    iterations: int = 20,
    n_envs: int = 60,
    steps: int = 100,
    epochs: int = 10,
    device: str = "cpu",
    video: bool = False,
    out: Path = Path("runs"),
) -> Experiment:
    """Train MAPPO on a swarp scenario with BenchMARL.

    Args:
        scenario: a name from `swarp list`.
        iterations: rounds of collection and training.
        n_envs: envs stepped together.
        steps: steps of each env in an iteration.
        epochs: passes over an iteration's frames.
        device: where the envs and the networks run.
        video: record each evaluation, which needs the viz extra.
        out: where logs and the last checkpoint go.
    """
    out.mkdir(parents=True, exist_ok=True)
    config = ExperimentConfig.get_from_yaml()
    config.sampling_device = config.train_device = config.buffer_device = device
    config.max_n_iters, config.max_n_frames = iterations, None
    config.on_policy_n_envs_per_worker = n_envs
    config.on_policy_collected_frames_per_batch = n_envs * steps
    config.on_policy_minibatch_size = min(n_envs * steps, 1000)
    config.on_policy_n_minibatch_iters = epochs
    config.lr, config.gamma = 1e-3, 0.9
    config.evaluation_interval = 5 * n_envs * steps
    config.render, config.loggers = video, ["csv"]
    config.save_folder, config.checkpoint_at_end = str(out), True

    experiment = Experiment(
        task=SwarpTask(scenario),
        algorithm_config=MappoConfig.get_from_yaml(),
        model_config=MlpConfig.get_from_yaml(),
        seed=0,
        config=config,
    )
    experiment.run()
    return experiment


if __name__ == "__main__":
    tyro.cli(main)
