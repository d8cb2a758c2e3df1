"""The configuration that determines a training run, and its JSON form."""

from __future__ import annotations

import dataclasses
import enum
import json
from pathlib import Path
from typing import Any

from swarp._core.options import Options, PathLike, bounded
from swarp.environment import Environment, make
from swarp.registry import make_scenario
from swarp.scenario import Scenario
from swarp.settings import MAX_SEED, Settings
from swarp.train.recipes import RECIPES, Recipe
from swarp.train.storage import CONFIG

FORMAT = 1
MAX_BYTES = 2**24

SETTINGS = (
    "max_steps",
    "end_on_success",
    "frame_skip",
    "frame_stack",
    "info_keys",
    "backend",
    "schedule",
)
"""The settings of `make` that a run may choose. The trainer decides the others."""


class Config(Options):
    """A training run.

    Attributes:
        scenario: a registered name.
        env: the scenario's options, and any of the `SETTINGS` of `make`.
        recipe: fields of `Recipe` that override the scenario's own recipe.
        seed: determines the episodes, the initial weights and the exploration noise.
        max_minutes: the time limit, summed over resumptions; by default the recipe's.
        max_env_steps: a limit on env-steps. Unlike a time limit, it is exactly reproducible.
        device: CUDA if there is one, else the CPU.
        tensorboard: also write the metrics for TensorBoard.
    """

    scenario: str
    env: dict[str, Any] = dataclasses.field(default_factory=dict)
    recipe: dict[str, Any] = dataclasses.field(default_factory=dict)
    seed: int = bounded(0, least=0, most=MAX_SEED)
    max_minutes: float | None = bounded(None, above=0.0)
    max_env_steps: int | None = bounded(None, least=1)
    device: str | None = None
    tensorboard: bool = False

    def check(self) -> None:
        for name in ("env", "recipe"):
            if not isinstance(getattr(self, name), dict):
                raise TypeError(f"{name} must map names to values, got {getattr(self, name)!r}")
        if refused := (self.env.keys() & Settings.hints.keys()) - set(SETTINGS):
            raise ValueError(
                f"a run's env cannot set {refused.pop()}; of make's settings it takes "
                f"{', '.join(SETTINGS)}. n_envs is in the recipe, and seed and device are the "
                "run's own."
            )
        self.hyperparameters()

    def hyperparameters(self) -> Recipe:
        """The scenario's recipe, with this run's changes."""
        return Recipe(**RECIPES.get(self.scenario, {}) | self.recipe)

    def task(self) -> Scenario:
        """The run's scenario, with its options."""
        own = {name: value for name, value in self.env.items() if name not in SETTINGS}
        return make_scenario(self.scenario, **own)

    def resolved(self) -> Config:
        """The same run with every default written out, as plain data."""
        env = self.env | self.task().options()
        recipe = self.hyperparameters()
        return self.replace(
            env=_plain("env", env),
            recipe=recipe.options(),
            max_minutes=self.max_minutes or recipe.minutes,
        )

    def make(self, **settings: Any) -> Environment:
        """The run's env at full difficulty."""
        return make(self.scenario, **self.env | settings)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | self.options(), indent=2) + "\n"

    @classmethod
    def load(cls, path: PathLike) -> Config:
        """Read a config file, or that of a run's folder."""
        file = Path(path, CONFIG) if Path(path).is_dir() else Path(path)
        if not file.is_file():
            raise FileNotFoundError(f"there is no {file}: {path} is not a run or its config")
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"{file} is not a config: it is over {MAX_BYTES // 2**20} MiB")
        try:
            stored = json.loads(file.read_bytes(), object_pairs_hook=_refuse_duplicates)
            if not isinstance(stored, dict):
                raise ValueError("it must be a JSON object")
            if (version := stored.pop("format", FORMAT)) != FORMAT:
                raise ValueError(f"it has format {version!r}, and this swarp reads {FORMAT}")
            return cls(**stored)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"cannot read {file}: {error}") from None


def _refuse_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, value in pairs:
        if name in result:
            raise ValueError(f"it gives {name!r} twice")
        result[name] = value
    return result


def _plain(name: str, value: Any) -> Any:
    """Convert an option to JSON data, from which `coerce` can rebuild it."""
    if isinstance(value, Options):
        value = value.options()
    if isinstance(value, dict):
        return {key: _plain(key, each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(name, each) for each in value]
    if isinstance(value, enum.Enum):
        return value.value
    if not isinstance(value, str | float | int | None):
        raise TypeError(f"a run cannot save {name}={value!r}: options must be plain data")
    return value
