"""Any scenario as a BenchMARL task."""

from __future__ import annotations

import functools
import hashlib
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from swarp._core.extras import needs
from swarp.registry import scenario_class
from swarp.scenario import Scenario

with needs("benchmarl"):
    from benchmarl.environments import TaskClass
    from torchrl.data import Composite
    from torchrl.envs import EnvBase, Transform
    from torchrl.record import CSVLogger

    from swarp.interop.torchrl import ResumeEpisodes, SwarpEnv
    from swarp.render import VideoWriter

_CHOSEN_BY_EXPERIMENT = {"n_envs", "seed", "device", "action_mode"}


class SwarpTask(TaskClass):  # type: ignore[misc]
    """A scenario's name or class, with the keywords of `SwarpEnv`.

    The experiment chooses the number of envs, the seed, the device and the kind of actions.
    """

    def __init__(self, scenario: str | type[Scenario], /, **options: Any) -> None:
        scenario_class(scenario)
        if chosen := sorted(options.keys() & _CHOSEN_BY_EXPERIMENT):
            raise TypeError(f"BenchMARL's experiment chooses {', '.join(chosen)}: set it there")
        self.scenario, self.config = scenario, options

    @property
    def name(self) -> str:
        """The scenario and its options, by which BenchMARL files results and tells tasks apart."""
        name = self.scenario if isinstance(self.scenario, str) else self.scenario.__name__
        options = "".join(f"-{key}={value}" for key, value in sorted(self.config.items()))
        if not re.fullmatch(r"[\w.=-]{0,64}", options):  # it would not suit a folder's name
            options = f"-{hashlib.sha256(options.encode()).hexdigest()[:8]}"
        return name + options

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An experiment that swarp 0.3 saved has the scenario under "name"."""
        self.scenario, self.config = state.get("scenario") or state["name"], state["config"]

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any
    ) -> Callable[[], EnvBase]:
        """Each call takes its own range of env indices, and so its own episodes.

        BenchMARL asks for its evaluation and training envs with one seed. It has seeded `random`
        by then, so the ranges are the same whenever an experiment is repeated.
        """
        offset = self.config.get("env_offset", 0) + random.getrandbits(60)
        return functools.partial(
            SwarpEnv,
            self.scenario,
            n_envs=num_envs,
            action_mode="continuous" if continuous_actions else "discrete",
            seed=seed,
            device=device,
            **self.config | {"env_offset": offset},
        )

    def get_env_transforms(self, env: EnvBase) -> list[Transform]:
        return [ResumeEpisodes()]

    def supports_continuous_actions(self) -> bool:
        return True

    def supports_discrete_actions(self) -> bool:
        """Whether each group's agents have the same number of choices. Mixed models may not."""
        cls = scenario_class(self.scenario)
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
        return _group_spec(env, "observation", "position", "velocity")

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

    def log_info(self, batch: Any) -> dict[str, float]:
        """The share of a batch's finished episodes that end in success, or NaN if none ends.

        It replaces BenchMARL's own entry, which is a mean over steps.
        """
        if not scenario_class(self.scenario).has_success:
            return {}
        solved = batch["next", "info", "success"][batch["next", "done"]]
        return {"collection/info/success": float(solved.float().mean())}

    @staticmethod
    def render_callback(experiment: Any, env: EnvBase, data: Any) -> Any:
        """A frame of an evaluation, which the experiment's csv logger will encode with swarp.

        That logger would call `torchvision.io.write_video`, which torchvision no longer has.
        """
        for logger in experiment.logger.loggers:
            if isinstance(logger, CSVLogger):
                folder = Path(logger.experiment.log_dir) / "videos"
                fps = env.env.runtime.steps_per_second
                logger.log_video = functools.partial(_write_video, folder, fps)
        return env.render()


def _write_video(folder: Path, fps: float, name: str, video: Tensor, step: int) -> None:
    """Write `[1, T, 3, H, W]` frames where `CSVLogger.log_video` would."""
    with VideoWriter(folder / f"{name}_{step}.mp4", fps) as writer:
        for frame in video[0].permute(0, 2, 3, 1):
            writer.write(frame.numpy())


def _group_spec(env: EnvBase, key: str, *optional: str) -> Composite | None:
    """One env's observation spec with nothing but each group's given keys, if all have `key`."""
    spec = env.full_observation_spec_unbatched.clone()
    if any(key not in spec[group] for group in env.group_map):
        return None
    for group in env.group_map:
        _only(spec[group], key, *optional)
    return _only(spec, *env.group_map)


def _only(spec: Composite, *keys: str) -> Composite:
    """`spec`, with its other keys deleted."""
    for other in set(spec.keys()) - set(keys):
        del spec[other]
    return spec
