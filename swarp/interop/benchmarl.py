"""Any scenario as a BenchMARL task."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from swarp._core.extras import needs
from swarp.registry import scenario_class

with needs("benchmarl"):
    from benchmarl.environments import TaskClass
    from torchrl.data import Composite
    from torchrl.envs import EnvBase

    from swarp.interop.torchrl import SwarpEnv

_CHOSEN_BY_EXPERIMENT = {"n_envs", "seed", "device", "action_mode"}


class SwarpTask(TaskClass):  # type: ignore[misc]
    """A registered scenario, with the keywords of `SwarpEnv`.

    The experiment chooses the number of envs, the seed, the device and the kind of actions.
    """

    def __init__(self, scenario: str, /, **options: Any) -> None:
        if not isinstance(scenario, str):
            raise TypeError(f"expected the name of a registered scenario, got {scenario!r}")
        scenario_class(scenario)
        if chosen := sorted(options.keys() & _CHOSEN_BY_EXPERIMENT):
            raise TypeError(f"BenchMARL's experiment chooses {', '.join(chosen)}: set it there")
        super().__init__(scenario, options)

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any
    ) -> Callable[[], EnvBase]:
        return functools.partial(
            SwarpEnv,
            self.name,
            n_envs=num_envs,
            action_mode="continuous" if continuous_actions else "discrete",
            seed=seed or 0,
            device=device,
            **self.config,
        )

    def supports_continuous_actions(self) -> bool:
        return True

    def supports_discrete_actions(self) -> bool:
        """Whether each group's agents have the same number of choices. Mixed models may not."""
        cls = scenario_class(self.name)
        scenario = cls(**{name: value for name, value in self.config.items() if name in cls.hints})
        world = scenario.world()
        choices = world.choices(2)
        return all(len(set(choices[first:stop])) <= 1 for first, stop, _ in world.spans)

    def max_steps(self, env: EnvBase) -> int:
        steps: int = -(-env.env.max_steps // env.env.settings.frame_skip)
        return steps

    def has_render(self, env: EnvBase) -> bool:
        return True

    def group_map(self, env: EnvBase) -> dict[str, list[str]]:
        return dict(env.group_map)

    def observation_spec(self, env: EnvBase) -> Composite:
        return _group_spec(env, "observation")

    def info_spec(self, env: EnvBase) -> Composite | None:
        return _group_spec(env, "info")

    def state_spec(self, env: EnvBase) -> Composite | None:
        spec = env.full_observation_spec_unbatched
        return _only(spec.clone(), "state") if "state" in spec else None

    def action_spec(self, env: EnvBase) -> Composite:
        return env.full_action_spec_unbatched

    def action_mask_spec(self, env: EnvBase) -> None:
        return None

    @staticmethod
    def env_name() -> str:
        return "swarp"


def _group_spec(env: EnvBase, key: str) -> Composite | None:
    """One env's observation spec with nothing but each group's `key`, if they have that."""
    spec = env.full_observation_spec_unbatched.clone()
    if any(key not in spec[group] for group in env.group_map):
        return None
    for group in env.group_map:
        _only(spec[group], key)
    return _only(spec, *env.group_map)


def _only(spec: Composite, *keys: str) -> Composite:
    """`spec`, with its other keys deleted."""
    for other in set(spec.keys()) - set(keys):
        del spec[other]
    return spec
