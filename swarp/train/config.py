"""The configuration that determines a training run, and its JSON form."""

from __future__ import annotations

import dataclasses
import enum
import json
from pathlib import Path
from typing import Any

from swarp._core.options import Options, PathLike, bounded
from swarp.environment import Environment, make
from swarp.registry import SCENARIOS, make_scenario, register_scenario, scenario_class
from swarp.scenario import Scenario
from swarp.settings import MAX_SEED, Settings
from swarp.train.migrations import config_from_format_1
from swarp.train.networks import NETWORKS, register_network
from swarp.train.recipes import ON_CUDA, Recipe, names_of, recipe_of
from swarp.train.storage import CONFIG

FORMAT = 2
MAX_BYTES = 2**24

SETTINGS = (
    "max_steps",
    "end_on_success",
    "action_mode",
    "action_bins",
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
        scenario: a registered name, or a `Scenario` class, which is replaced by its name. One that
            has none is registered under the name of the class.
        env: the scenario's options, and any of the `SETTINGS` of `make`.
        recipe: fields of `Recipe` that override the scenario's own recipe. Its `network` may be a
            class, which is registered in the same way.
        seed: determines the episodes, the initial weights and the exploration noise.
        max_minutes: the time limit, summed over resumptions. With a target, the recipe has one.
        max_env_steps: a limit on env-steps. Unlike a time limit, it is exactly reproducible. With
            no target and neither limit, it is the recipe's `anneal_steps`.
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

    def __init__(self, **options: Any) -> None:
        if isinstance(options.get("scenario"), type):
            options["scenario"] = _scenario_name(options["scenario"])
        recipe = options.get("recipe")
        if isinstance(recipe, dict) and callable(recipe.get("network")):
            options["recipe"] = recipe | {"network": _network_name(recipe["network"])}
        super().__init__(**options)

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
        Recipe(**recipe_of(self.scenario) | self.recipe)

    def has_success(self) -> bool:
        """Whether the task can be solved, and is not only judged by its return."""
        return scenario_class(self.scenario).has_success

    def hyperparameters(self) -> Recipe:
        """The scenario's recipe for this run's device and budget, with this run's changes."""
        values = recipe_of(self.scenario)
        if "n_envs" not in self.recipe and Settings(device=self.device).torch_device.type == "cuda":
            values = values | ON_CUDA
        if not self.has_success():
            if self.recipe.get("target") is not None:
                raise ValueError(f"{self.scenario} has no success, so it takes only target=None")
            values = values | {"target": None}
        recipe = Recipe(**values | self.recipe)
        if recipe.target is None and self.max_env_steps and "anneal_steps" not in self.recipe:
            return recipe.replace(anneal_steps=self.max_env_steps)
        return recipe

    def task(self) -> Scenario:
        """The run's scenario, with its options."""
        own = {name: value for name, value in self.env.items() if name not in SETTINGS}
        return make_scenario(self.scenario, **own)

    def action_settings(self) -> tuple[str, int]:
        """The run's `action_mode` and `action_bins`."""
        mode, bins = (self.env.get(k, getattr(Settings, k)) for k in ("action_mode", "action_bins"))
        return mode, bins

    def resolved(self) -> Config:
        """The same run with every default written out, as plain data."""
        env = self.env | self.task().options()
        recipe = self.hyperparameters()
        written = self.replace(env=_plain("env", env), recipe=recipe.options())
        if recipe.target is not None:
            return written.replace(max_minutes=self.max_minutes or recipe.minutes)
        limited = self.max_minutes or self.max_env_steps
        return written if limited else written.replace(max_env_steps=recipe.anneal_steps)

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
            if (version := stored.pop("format", FORMAT)) == 1:
                config_from_format_1(stored)
            elif version != FORMAT:
                raise ValueError(f"it has format {version!r}, and this swarp reads 1 to {FORMAT}")
            return cls(**stored)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"cannot read {file}: {error}") from None


def _scenario_name(cls: type) -> str:
    name = next(iter(names_of(scenario_class(cls))), cls.__name__)
    if SCENARIOS.get(name) is not cls:  # it is new, or a notebook has defined it again
        register_scenario(name, cls)
    return name


def _network_name(network: Any) -> str:
    name = next((name for name, each in NETWORKS.items() if each is network), None)
    if name is None:
        register_network(name := getattr(network, "__name__", type(network).__name__), network)
    return name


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
