"""Compares runs as a paper would: interquartile means over seeds, with bootstrap intervals."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from swarp._core.extras import needs
from swarp._core.options import PathLike
from swarp.evaluation import play
from swarp.train import storage
from swarp.train.assessment import held_out, task_changed
from swarp.train.config import Config

Array = NDArray[np.float64]

RESAMPLES = 2000
MAX_POINTS = 100
"""The most points of a curve."""

ALL_TASKS, NORMALISED = "all tasks", "normalised_return"
NO_PART_OF_A_METHOD = ("minutes", "eval_every", "eval_episodes")


class Estimate(NamedTuple):
    """An interquartile mean, and its 95% interval, which is NaN for a single seed."""

    mean: Any
    low: Any
    high: Any


def estimate(*strata: Array) -> Estimate:
    """Pool each task's `[..., seeds]` scores. The bootstrap draws seeds within each task."""

    def interquartile_mean(*samples: Array, axis: int = -1) -> Any:
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    mean = interquartile_mean(*strata)
    if min(each.shape[-1] for each in strata) < 2:
        return Estimate(mean, mean * np.nan, mean * np.nan)
    resampled = stats.bootstrap(
        strata,
        interquartile_mean,
        n_resamples=RESAMPLES,
        axis=-1,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return Estimate(mean, *resampled.confidence_interval)


@dataclass(frozen=True)
class Run:
    """One seed's results.

    Attributes:
        steps, curves: the env-steps of each validation, and its scores.
        final: the same scores of its best policy, on held-out episodes.
    """

    folder: Path
    config: Config
    steps: Array
    curves: dict[str, Array]
    final: dict[str, float]

    @classmethod
    def load(cls, folder: Path, episodes: int, device: str | None) -> Run:
        config, policy = Config.load(folder), storage.load_policy(folder)
        stored = storage.load(path := folder / storage.CHECKPOINT)
        task_changed(folder)
        played = play(held_out(folder, episodes, device=device), policy, 0)
        final = {"return": float(played.returns.mean())}
        if config.has_success():
            final["solve_rate"] = played.solve_rate
        with storage.reading(path):
            columns = dict(zip(stored["columns"], stored["rows"].numpy().T, strict=True))
            validated = ~np.isnan(columns["eval/return"])
            curves = {name: columns[f"eval/{name}"][validated] for name in final}
            if not validated.any():
                raise ValueError("it has no evaluation yet")
        return cls(folder, config, columns["env_steps"][validated], curves, final)

    def curve(self, metric: str, steps: Array) -> Array:
        """Its scores at other env-steps. A run that has stopped keeps its last score."""
        return np.asarray(np.interp(steps, self.steps, self.curves[metric]))


def find_runs(paths: Iterable[PathLike]) -> list[Path]:
    """The runs in some folders, at any depth. Each is listed once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        runs = sorted(file.parent for file in path.rglob(storage.CHECKPOINT))
        if not runs:
            raise FileNotFoundError(f"there is no run in {path}")
        found |= {run.resolve(): run for run in runs}
    return list(found.values())


def _varying(families: Iterable[Sequence[Mapping[str, Any]]]) -> list[str]:
    """The names whose values differ within any one family."""
    names: dict[str, None] = {}
    for family in families:
        for name in (name for each in family for name in each):
            if any(each.get(name) != family[0].get(name) for each in family):
                names[name] = None
    return list(names)


def _label(values: Mapping[str, Any], names: Iterable[str]) -> str:
    return " ".join(f"{name}={values.get(name)}" for name in names)


class Comparison:
    """Runs by task and method. Options that differ tell tasks apart, and recipes methods.

    Attributes:
        tasks: for each task and method, its runs in the order of their seeds.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        by_task: dict[str, list[Run]] = defaultdict(list)
        for run in runs:
            kin = [each.config.env for each in runs if each.config.scenario == run.config.scenario]
            options = _label(run.config.env, _varying([kin]))
            by_task[f"{run.config.scenario} {options}".strip()].append(run)
        differing = _varying([run.config.recipe for run in each] for each in by_task.values())
        names = [name for name in differing if name not in NO_PART_OF_A_METHOD]
        self.tasks: dict[str, dict[str, list[Run]]] = {task: {} for task in by_task}
        for task, own in by_task.items():
            for run in sorted(own, key=lambda run: run.config.seed):
                seeds = self.tasks[task].setdefault(_label(run.config.recipe, names) or "ppo", [])
                if seeds and seeds[-1].config.seed == run.config.seed:
                    raise ValueError(
                        f"{seeds[-1].folder} and {run.folder} have the same task, recipe and seed, "
                        "so they are one sample: leave one out"
                    )
                seeds.append(run)

    @classmethod
    def of(
        cls, paths: Iterable[PathLike], episodes: int = 1024, device: str | None = None
    ) -> Comparison:
        """Read the runs in some folders, and play `episodes` held-out episodes with each."""
        return cls([Run.load(folder, episodes, device) for folder in find_runs(paths)])

    def _runs(self, task: str) -> list[Run]:
        return [run for runs in self.tasks[task].values() for run in runs]

    def summary(self) -> list[tuple[str, str, int, dict[str, Estimate]]]:
        """Rows of a task, a method, its number of runs, and its held-out scores.

        Each method that was run on all of several tasks gets one more row, which pools its returns
        after scaling each task's to span 0 to 1.
        """
        rows = []
        pooled: dict[str, list[Array]] = defaultdict(list)
        for task, methods in self.tasks.items():
            every = np.hstack([[r.final["return"], *r.curves["return"]] for r in self._runs(task)])
            for method, runs in methods.items():
                scores = {name: np.array([r.final[name] for r in runs]) for name in runs[0].final}
                rows.append((task, method, len(runs), {k: estimate(v) for k, v in scores.items()}))
                pooled[method].append((scores["return"] - every.min()) / (np.ptp(every) or 1.0))
        for method, strata in pooled.items():
            if 1 < len(strata) == len(self.tasks):
                count = sum(map(len, strata))
                rows.append((ALL_TASKS, method, count, {NORMALISED: estimate(*strata)}))
        return rows

    def _steps(self, task: str) -> Array:
        """Evenly spaced env-steps for a task's curves. Every task has as many."""
        count = max(len(run.steps) for each in self.tasks for run in self._runs(each))
        first, last = (max(run.steps[end] for run in self._runs(task)) for end in (0, -1))
        return np.linspace(first, last, min(count, MAX_POINTS)).round()

    def marl_eval(self) -> dict[str, Any]:
        """The results in the form that the marl-eval package reads."""
        runs = [run for task in self.tasks for run in self._runs(task)]
        metrics = [name for name in runs[0].final if all(name in run.final for run in runs)]

        def entry(run: Run, steps: Array) -> dict[str, Any]:
            curves = {name: run.curve(name, steps) for name in metrics}
            points = {
                f"step_{k + 1}": {"step_count": int(count)} | {m: [curves[m][k]] for m in metrics}
                for k, count in enumerate(steps)
            }
            return points | {"absolute_metrics": {name: [run.final[name]] for name in metrics}}

        tasks = {
            task: {
                method: {f"seed_{run.config.seed}": entry(run, self._steps(task)) for run in own}
                for method, own in methods.items()
            }
            for task, methods in self.tasks.items()
        }
        return {"swarp": tasks}

    def save_json(self, path: PathLike) -> None:
        """Write `marl_eval()` to a file."""
        text = json.dumps(self.marl_eval(), indent=2) + "\n"
        storage.write_atomic(Path(path), lambda file: file.write(text.encode()))

    def save_plot(self, path: PathLike) -> None:
        """Draw each task's validation curves, in the format that the file's suffix names."""
        with needs("train"):
            from matplotlib.figure import Figure
        methods = list(dict.fromkeys(method for each in self.tasks.values() for method in each))
        n_columns = max(len(self._runs(task)[0].final) for task in self.tasks)
        figure = Figure(figsize=(5 * n_columns, 3 * len(self.tasks)), layout="constrained")
        for row, task in enumerate(self.tasks):
            steps = self._steps(task)
            for column, metric in enumerate(self._runs(task)[0].final):
                axes = figure.add_subplot(len(self.tasks), n_columns, row * n_columns + column + 1)
                for method, runs in self.tasks[task].items():
                    mean, *band = estimate(np.stack([r.curve(metric, steps) for r in runs], -1))
                    colour = f"C{methods.index(method)}"
                    axes.plot(steps, mean, ".-", color=colour, label=method.replace("$", r"\$"))
                    axes.fill_between(steps, *band, color=colour, alpha=0.2, linewidth=0)
                axes.set_title(task, parse_math=False)
                axes.set(xlabel="env-steps", ylabel=metric.replace("_", " "))
                axes.legend(fontsize=8)
                axes.grid(alpha=0.3)
        kind = Path(path).suffix[1:].lower()
        storage.write_atomic(Path(path), lambda file: figure.savefig(file, format=kind, dpi=110))
