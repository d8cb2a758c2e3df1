"""Train PPO on any scenario, and evaluate, compare, load and export what it learned."""

from __future__ import annotations

from typing import TYPE_CHECKING

from swarp._core.options import PathLike
from swarp.train.assessment import evaluate, held_out, match, save_trajectories, task_changed
from swarp.train.config import Config
from swarp.train.fingerprint import TaskChangedWarning
from swarp.train.networks import register_network
from swarp.train.onnx_export import export
from swarp.train.policy import TrainedPolicy
from swarp.train.recipes import RECIPES, Recipe
from swarp.train.storage import load_policy

if TYPE_CHECKING:
    from swarp.train.run import Outcome, Report

__all__ = [
    "RECIPES",
    "Config",
    "Recipe",
    "TaskChangedWarning",
    "TrainedPolicy",
    "evaluate",
    "export",
    "held_out",
    "load_policy",
    "match",
    "register_network",
    "save_trajectories",
    "task_changed",
    "train",
]


def train(
    config: Config,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    report: Report | None = None,
) -> Outcome:
    """Train until the solve rate is clearly past the target, or the budget runs out.

    The target is the recipe's; without one, the budget is spent. This needs the `train` extra.

    Args:
        out: a new or empty folder; by default runs/SCENARIO-N.
        resume: if `out` holds this run, continue from its checkpoint. What the config's recipe
            leaves out is then the stored run's. The best policy so far is scored again, and a
            `TaskChangedWarning` says if the task has changed.
        report: called with each iteration's metrics, on the first rank.
    """
    from swarp.train.run import run

    return run(config, out, resume, report)
