"""The training loop: starting or resuming a run, validation, checkpoints and stopping."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from swarp._core.options import PathLike
from swarp.evaluation import Episodes
from swarp.train import storage
from swarp.train.config import Config
from swarp.train.fingerprint import difference, fingerprint, warn_of
from swarp.train.metrics import Log, Row, tensorboard_writer
from swarp.train.ranks import ranks_on
from swarp.train.storage import CHECKPOINT, CONFIG, POLICY
from swarp.train.trainer import Trainer

CHECKPOINT_SECONDS = 30.0
"""The longest time between checkpoints, unless one iteration takes longer."""

ADJUSTABLE = ("max_minutes", "max_env_steps", "device", "tensorboard")
"""The fields of `Config` that a resumed run may change."""

Report = Callable[[Row], None]


@dataclass(frozen=True)
class Outcome:
    """How far a run has come.

    Attributes:
        solve_rate, mean_return: the scores of its best policy on the validation episodes.
            Where groups may be rivals, the latest policy counts as the best.
        solved: whether that rate is clearly past the recipe's target.
    """

    folder: Path
    env_steps: int = 0
    seconds: float = 0.0
    solve_rate: float = -math.inf
    mean_return: float = -math.inf
    solved: bool = False


def check_same_run(given: Config, stored: Config, folder: Path) -> None:
    def flat(config: Config) -> dict[str, Any]:
        return {"scenario": config.scenario, "seed": config.seed} | config.env | config.recipe

    ours, theirs = flat(given), flat(stored)
    for name in [*ours, *theirs]:
        if ours.get(name) != theirs.get(name):
            raise ValueError(
                f"the run in {folder} has {name}={theirs.get(name)!r}, not {ours.get(name)!r}. "
                f"Resuming may change only {', '.join(ADJUSTABLE)}."
            )


class _Run:
    """A trainer and its folder. Only the first rank touches files."""

    def __init__(self, trainer: Trainer, folder: Path, began: float) -> None:
        self.trainer, self.config, self.ranks = trainer, trainer.config, trainer.ranks
        self.outcome, self._began = Outcome(folder), began
        self._log: Log | None = None
        self._task = fingerprint(self.config)
        self._scores = ["eval/solve_rate", "eval/return"]
        if len(groups := trainer.env.groups.acting) > 1:
            self._scores += [f"eval/{group}/return" for group in groups]

    def open(self, stack: contextlib.ExitStack, resuming: bool) -> None:
        folder, path = self.outcome.folder, self.outcome.folder / CHECKPOINT

        def claim() -> dict[str, Any] | None:
            stack.enter_context(storage.locked(folder))
            if not resuming:
                storage.check_unused(folder)
            elif not path.exists() and (folder / POLICY).exists():
                raise FileNotFoundError(f"there is no {path} to resume from")
            return storage.load(path) if path.exists() else None

        rows: list[Row] = []
        if stored := self.ranks.on_first(claim):
            with storage.reading(path):
                change = difference(stored, self._task)
            self.ranks.on_first(lambda: warn_of(change, folder))
            with storage.reading(path):
                check_same_run(self.config, Config(**stored["config"]).resolved(), path)
                self.trainer.load_state_dict(stored["trainer"])
                self.outcome = Outcome(folder, **stored["outcome"])
                columns = stored["columns"]
                rows = [dict(zip(columns, row, strict=True)) for row in stored["rows"].tolist()]
            self._began -= self.outcome.seconds
            self._score_again(same_task=change == "")

        def begin() -> None:
            text = self.config.to_json().encode()
            storage.write_atomic(folder / CONFIG, lambda file: file.write(text))
            self._log = Log(folder, rows, self.config.tensorboard)
            stack.callback(self._log.close, f"{self.config.scenario}, seed {self.config.seed}")

        self.ranks.on_first(begin)
        if not stored:
            self.trainer.start()
            self.checkpoint()

    def _score_again(self, *, same_task: bool) -> None:
        """Replace the checkpoint's scores by those that the best policy gets now.

        A fingerprint does not cover the simulator itself, so this is done for the same task too.
        """
        path = self.outcome.folder / POLICY
        best = self.ranks.on_first(lambda: storage.load(path) if path.exists() else None)
        if best is None:
            self.outcome = Outcome(path.parent, self.outcome.env_steps, self.outcome.seconds)
        # A policy that was stored after the checkpoint will be found again, and scored then.
        elif not (same_task and best["env_steps"] > self.trainer.env_steps):
            policy = storage.policy_of(best, path)
            self.outcome = self._scored(self.trainer.evaluate(policy))

    def _scored(self, episodes: Episodes) -> Outcome:
        """The outcome if the best policy plays these validation episodes."""
        rate, mean_return = episodes.solve_rate, float(episodes.returns.mean())
        # Solving every episode also counts, for a target that no confidence interval can clear.
        target = self.trainer.recipe.target
        solved = target is not None and (episodes.interval[0] >= target or rate == 1)
        return dataclasses.replace(
            self.outcome, solve_rate=rate, mean_return=mean_return, solved=solved
        )

    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def checkpoint(self) -> None:
        outcome, state = vars(self.outcome).copy(), self.trainer.state_dict()
        path = outcome.pop("folder") / CHECKPOINT
        rows = self._log.rows if self._log else []
        contents = {
            "config": self.config.options(),
            "task": self._task,
            "trainer": state,
            "outcome": outcome,
            "columns": list(rows[0]) if rows else [],
            "rows": torch.tensor([list(row.values()) for row in rows], dtype=torch.float64),
        }
        self.ranks.on_first(lambda: storage.save(path, contents))

    def validate(self) -> Row:
        """Evaluate the policy, and keep it if it is the best so far."""
        episodes, recipe = self.trainer.evaluate(), self.trainer.recipe
        now, best = self._scored(episodes), self.outcome
        better = (now.solve_rate, now.mean_return) > (best.solve_rate, best.mean_return)
        # One rival's gain is another's loss, so no score says which of their policies is better.
        rivals = recipe.self_play or (len(episodes.group_returns) > 1 and recipe.target is None)
        if better or rivals or now.solved:
            self.outcome = now
            origin = {"env_steps": self.trainer.env_steps, "task": self._task}
            contents = self.trainer.policy.stored() | origin
            self.ranks.on_first(lambda: storage.save(best.folder / POLICY, contents))
        rate = now.solve_rate if self.config.has_success() else math.nan
        returns = [float(each.mean()) for each in episodes.group_returns.values()]
        return dict(zip(self._scores, [rate, now.mean_return, *returns], strict=False))

    def out_of_budget(self, spare: float) -> bool:
        """Whether the env-steps are spent, or under `spare` seconds are left."""
        steps, minutes = self.config.max_env_steps or math.inf, self.config.max_minutes or math.inf
        return self.trainer.env_steps >= steps or self.seconds() + spare >= 60 * minutes

    def loop(self, report: Report | None) -> None:
        trainer, saved_at, eval_time = self.trainer, self.seconds(), 0.0
        over = bool(trainer.iteration) and self.ranks.on_first(lambda: self.out_of_budget(0.0))
        while not (over or self.outcome.solved):
            start = self.seconds()
            row = trainer.iterate()
            now = self.seconds()
            # The first rank's clock decides, so that all stop together.
            over = self.out_of_budget(now - start + eval_time)
            over, save_due = self.ranks.gather((over, now - saved_at >= CHECKPOINT_SECONDS))[0]
            scores = dict.fromkeys(self._scores, math.nan)
            if eval_due := over or trainer.iteration % trainer.recipe.eval_every == 0:
                scores = self.validate()
                eval_time = self.seconds() - now
            progress: dict[str, Any] = {"env_steps": trainer.env_steps, "seconds": self.seconds()}
            self.outcome = dataclasses.replace(self.outcome, **progress)
            if self._log:
                self._log.add(row := {"iteration": trainer.iteration} | progress | scores | row)
                if report:
                    report(row)
            if eval_due or save_due:
                self.checkpoint()
                saved_at = self.seconds()


def run(config: Config, out: PathLike | None, resume: bool, report: Report | None) -> Outcome:
    """See `swarp.train.train`."""
    began = time.perf_counter()
    if config.tensorboard:
        tensorboard_writer()
    with ranks_on(config.device) as ranks, contextlib.ExitStack() as stack:
        folder = None if out is None else Path(out).expanduser()
        stored = ranks.on_first(lambda: _stored_config(folder, resume))
        config = _continuing(config, stored, folder) if stored and folder else config.resolved()
        trainer = Trainer(config, ranks)  # before the folder, so that a bad config leaves none
        run_dir = folder or ranks.on_first(lambda: storage.new_folder(config.scenario))
        current = _Run(trainer, run_dir, began)
        current.open(stack, resuming=stored is not None)
        current.loop(report)
        return current.outcome


def _stored_config(folder: Path | None, resume: bool) -> Config | None:
    """That of the run to resume, if any. This refuses a wrong folder before anything compiles."""
    if folder is None:
        if resume:
            raise ValueError("to resume, name the run's folder")
        return None
    if resume and (folder / CONFIG).exists():
        return Config.load(folder)
    storage.check_unused(folder)
    return None


def _continuing(given: Config, stored: Config, folder: Path) -> Config:
    """The resolved config of a resumed run, which keeps its recipe if the defaults have changed."""
    if given.scenario == stored.scenario:
        given = given.replace(recipe=stored.recipe | given.recipe)
    check_same_run(given := given.resolved(), stored.resolved(), folder)
    return given
