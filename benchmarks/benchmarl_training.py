"""Time BenchMARL's MAPPO on swarp's navigation, until it is solved as `swarp train` requires.

Run this where the benchmarl extra is installed. Evaluations and imports are left out of the time.
"""

import contextlib
import tempfile
import time
from typing import Any, Literal

import torch
import tyro
from benchmarl.algorithms import MappoConfig
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.envs.utils import ExplorationType, set_exploration_type

import swarp
from swarp.evaluation import play
from swarp.interop.benchmarl import SwarpTask
from swarp.train import Config

RECIPE = Config(scenario="navigation").hyperparameters()


def sizes(n_envs: int, steps: int, minibatch: int, epochs: int) -> dict[str, int]:
    return {
        "on_policy_n_envs_per_worker": n_envs,
        "on_policy_collected_frames_per_batch": n_envs * steps,
        "on_policy_minibatch_size": minibatch,
        "on_policy_n_minibatch_iters": epochs,
    }


SETTINGS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "example": sizes(60, 100, 1000, 10) | {"lr": 1e-3, "gamma": 0.9},
    "swarp": sizes(
        RECIPE.n_envs,
        RECIPE.steps,
        RECIPE.n_envs * RECIPE.steps // RECIPE.minibatches,
        RECIPE.epochs,
    )
    | {"lr": RECIPE.learning_rate, "gamma": RECIPE.gamma},
}


class Finished(Exception):
    """BenchMARL has no other way to stop early."""


class Judge(Callback):
    """Evaluates after each iteration, and ends the experiment when it is solved or out of time."""

    def __init__(self, limit: float) -> None:
        super().__init__()
        self.limit, self.seconds, self.rate, self.since = limit, 0.0, 0.0, time.perf_counter()

    def on_train_end(self, training_td: Any, group: str) -> None:
        self.seconds += time.perf_counter() - self.since
        env = swarp.make("navigation", n_envs=1024, env_offset=2**40, device="cpu", seed=0)

        def greedy(obs: torch.Tensor) -> torch.Tensor:
            agents = TensorDict({"observation": obs}, obs.shape[:2])
            return self.experiment.policy(TensorDict({group: agents}, len(obs)))[group, "action"]

        with set_exploration_type(ExplorationType.DETERMINISTIC):
            episodes = play(env, greedy, 0)
        self.rate = max(self.rate, episodes.solve_rate)
        if episodes.interval[0] >= RECIPE.target or self.seconds > self.limit:
            raise Finished
        self.since = time.perf_counter()


def main(
    settings: tuple[Literal["defaults", "example", "swarp"], ...] = (
        "defaults",
        "example",
        "swarp",
    ),
    seconds: float = 400.0,
    seed: int = 0,
) -> None:
    """
    Args:
        settings: BenchMARL's own, those of examples/benchmarl_experiment.py, or swarp's recipe
            with its small networks.
        seconds: the limit for each.
    """
    for name in settings:
        config, model = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
        if name == "swarp":
            model.num_cells, model.activation_class = [RECIPE.width] * 2, torch.nn.ReLU
        with tempfile.TemporaryDirectory() as folder:
            quiet = {
                "evaluation": False,
                "loggers": [],
                "create_json": False,
                "save_folder": folder,
            }
            vars(config).update(
                SETTINGS[name] | quiet | {"max_n_frames": None, "max_n_iters": 10**6}
            )
            judge, task = Judge(seconds), SwarpTask("navigation", info_keys=())
            algorithm = MappoConfig.get_from_yaml()
            experiment = Experiment(task, algorithm, model, seed, config, callbacks=[judge])
            with contextlib.suppress(Finished):
                experiment.run()
        steps = experiment.total_frames
        print(f"{name}: best {judge.rate:.3f} after {judge.seconds:.0f} s, {steps:,} env-steps")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
