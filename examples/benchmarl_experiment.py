"""Train MAPPO on a swarp scenario with BenchMARL."""

from pathlib import Path

import tyro
from benchmarl.algorithms import MappoConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import GnnConfig, MlpConfig, SequenceModelConfig

from swarp.interop.benchmarl import SwarpTask


def graph_model(radius: float) -> SequenceModelConfig:
    """Attention over the agents within `radius`, by relative position and velocity; then an MLP."""
    from torch_geometric.nn import GATv2Conv

    gnn = GnnConfig(
        topology="from_pos",
        edge_radius=radius,
        self_loops=True,
        gnn_class=GATv2Conv,
        gnn_kwargs={"residual": True},
        position_key="position",
        pos_features=2,
        velocity_key="velocity",
        vel_features=2,
        exclude_pos_from_node_features=True,
    )
    return SequenceModelConfig([gnn, MlpConfig.get_from_yaml()], intermediate_sizes=[64])


def main(
    scenario: str = "navigation",
    iterations: int = 20,
    n_envs: int = 60,
    steps: int = 100,
    epochs: int = 10,
    device: str = "cpu",
    radius: float | None = None,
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
        radius: make the policy a GNN over agents this near. The manual says what to install.
        video: record each evaluation.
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
        task=SwarpTask(scenario, positions=True) if radius else SwarpTask(scenario),
        algorithm_config=MappoConfig.get_from_yaml(),
        model_config=graph_model(radius) if radius else MlpConfig.get_from_yaml(),
        critic_model_config=MlpConfig.get_from_yaml(),
        seed=0,
        config=config,
    )
    experiment.run()
    return experiment


if __name__ == "__main__":
    tyro.cli(main)
