"""Time swarp's trainer and BenchMARL's MAPPO to the same return on VMAS's navigation.

Run this where the benchmarl extra and VMAS are installed. Every policy is judged greedily after each
iteration, on the same episodes of `vmas_navigation`. The times leave out imports, compiles, set-up
and those evaluations.
"""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any, Literal

import torch
import tyro
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.envs.utils import ExplorationType, set_exploration_type

from swarp.evaluation import Policy, play
from swarp.interop.benchmarl import SwarpTask
from swarp.train import Config
from swarp.train.ranks import Ranks
from swarp.train.trainer import VALIDATION, Trainer

CONFIG = Config(scenario="vmas_navigation", device="cpu")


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
    "tuned": sizes(512, 16, 1024, 4) | {"lr": 6e-3, "gamma": 0.95},
}


class Finished(Exception):
    """BenchMARL has no other way to stop early."""


class Judge:
    """Keeps a run's time, and ends it once it has reached the goal or the limit."""

    def __init__(self, goal: float, limit: float) -> None:
        self.env = CONFIG.make(n_envs=512, env_offset=VALIDATION, device="cpu")
        self.goal, self.limit = goal, limit
        self.seconds, self.env_steps, self.best = 0.0, 0, -float("inf")

    def start(self) -> None:
        self._since = time.perf_counter()

    def after_iteration(self, policy: Policy, env_steps: int) -> None:
        self.seconds += time.perf_counter() - self._since
        self.env_steps = env_steps
        self.best = max(self.best, float(play(self.env, policy, 0).returns.mean()))
        if self.best >= self.goal or self.seconds > self.limit:
            raise Finished
        self.start()


class Judged(Callback):
    def __init__(self, after_iteration: Callable[[Policy, int], None]) -> None:
        super().__init__()
        self.after_iteration = after_iteration

    def __reduce__(self) -> Any:
        return Callback, ()  # BenchMARL pickles its callbacks, and the judge need not be kept

    def on_train_end(self, training_td: Any, group: str) -> None:
        def greedy(obs: torch.Tensor) -> torch.Tensor:
            agents = TensorDict({"observation": obs}, obs.shape[:2])
            return self.experiment.policy(TensorDict({group: agents}, len(obs)))[group, "action"]

        with set_exploration_type(ExplorationType.DETERMINISTIC):
            self.after_iteration(greedy, self.experiment.total_frames)


def by_swarp(judge: Judge, seed: int) -> None:
    trainer = Trainer(CONFIG.replace(seed=seed).resolved(), Ranks(torch.device("cpu")))
    judge.start()
    trainer.start()
    while True:
        trainer.iterate()
        judge.after_iteration(trainer.policy, trainer.env_steps)


def by_benchmarl(judge: Judge, seed: int, name: str, simulator: str) -> None:
    config, model = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    if name == "tuned":
        model.num_cells, model.activation_class = [64, 64], torch.nn.ReLU
    task = VmasTask.NAVIGATION.get_from_yaml()
    if simulator == "swarp":
        task = SwarpTask(CONFIG.scenario, info_keys=())
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"evaluation": False, "loggers": [], "create_json": False, "save_folder": folder}
        vars(config).update(SETTINGS[name] | quiet | {"max_n_frames": None, "max_n_iters": 10**6})
        callbacks = [Judged(judge.after_iteration)]
        algorithm = MappoConfig.get_from_yaml()
        experiment = Experiment(task, algorithm, model, seed, config, callbacks=callbacks)
        judge.start()
        experiment.run()


def main(
    settings: tuple[Literal["defaults", "example", "tuned"], ...] = ("tuned",),
    simulators: tuple[Literal["vmas", "swarp"], ...] = ("vmas", "swarp"),
    goal: float = 0.95,
    seconds: float = 60.0,
    seeds: tuple[int, ...] = (0, 1, 2),
) -> None:
    """
    Args:
        settings: BenchMARL's own, those of examples/benchmarl_experiment.py, or the best that were
            found for this task, with swarp's small networks.
        simulators: what BenchMARL trains on.
        goal: the return to reach, as the mean over the agents. It levels off near 1.
        seconds: the limit for each run.
    """
    trainers: dict[str, Any] = {"swarp, with its defaults": (by_swarp,)}
    for name in settings:
        for simulator in simulators:
            trainers[f"BenchMARL on {simulator}, {name}"] = (by_benchmarl, name, simulator)
    lines = ["| Trainer | Best return | Env-steps | Median seconds |", "|---|---|---|---|"]
    for label, (run, *arguments) in trainers.items():
        judges = [Judge(goal, seconds) for _ in seeds]
        for judge, seed in zip(judges, seeds, strict=True):
            with contextlib.suppress(Finished):
                run(judge, seed, *arguments)
        returns = ", ".join(f"{judge.best:.3f}" for judge in judges)
        steps = ", ".join(f"{judge.env_steps:,}" for judge in judges)
        median = statistics.median(judge.seconds for judge in judges)
        lines.append(f"| {label} | {returns} | {steps} | {median:.2f} |")
    print(*lines, sep="\n")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
